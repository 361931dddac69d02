"""A DLL's table of imports: `verify --no-load` reports a damaged one, and passes what the loader takes."""

import struct

import pytest

import ortintrospect
from ortintrospect._binary import read_images
from support.foreign import X64, X86, dll

SECTION, IN_FILE, SIZE = 0x1000, 0x200, 0x200  # of the one section that `dll` writes
NAME, TABLE, NOWHERE = SECTION + 0x100, SECTION + 0x180, 0x7000_0000


def importing(names_at, addresses_at, entries, at=TABLE, machine=X64):
    """A DLL that imports from a.dll, with `entries` at the address `at`. Zeros follow the file in memory."""
    content = bytearray(dll(imports=["a.dll"], machine=machine))

    def put(address, data):
        start = address - SECTION + IN_FILE
        content[start : start + len(data)] = data

    descriptor = content.index(b"a.dll\0") + 6 - IN_FILE + SECTION
    put(descriptor, struct.pack("<I", names_at))
    put(descriptor + 16, struct.pack("<I", addresses_at))
    put(NAME, b"\0\0go\0")
    put(at, struct.pack(f"<{len(entries)}{'I' if machine == X86 else 'Q'}", *entries))
    struct.pack_into("<I", content, content.index(b".text") + 8, 2 * SIZE)
    return content


LAST = SECTION + SIZE - 16
SOUND = {
    "both tables": importing(TABLE, TABLE, [NAME, 1 << 63 | 7]),
    "32 bits": importing(TABLE, TABLE, [NAME, 1 << 31 | 7], machine=X86),
    "no table of names": importing(0, TABLE, [NAME, 1 << 63 | 7]),
    "a table of names outside the image": importing(NOWHERE, TABLE, [NAME, 1 << 63 | 7]),
    "a table whose end is not in the file": importing(LAST, LAST, [NAME, 1 << 63 | 7], at=LAST),
}
DAMAGED = {
    "both tables outside the image": importing(NOWHERE, NOWHERE, []),
    "a name outside the image": importing(TABLE, TABLE, [NOWHERE]),
}


def findings(path, content):
    path.write_bytes(content)
    return ortintrospect.verify(path, load=False).findings


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_table_is_read(tmp_path, case):
    path = tmp_path / "ops.dll"
    assert not findings(path, SOUND[case])
    with path.open("rb") as file:
        (image,) = read_images(str(path), file)
    assert [(each.library, each.symbol) for each in image.imports] == [("a.dll", "go"), ("a.dll", 7)]


@pytest.mark.parametrize("case", DAMAGED)
def test_a_damaged_table_is_reported(tmp_path, case):
    (finding,) = findings(tmp_path / "ops.dll", DAMAGED[case])
    assert finding.rule == "not-a-library"
    assert "damaged" in finding.message


def test_a_mixed_mode_assembly_with_the_entry_point_is_a_library(tmp_path):
    assert not findings(tmp_path / "ops.dll", dll(imports=["mscoree.dll"], managed=True))
