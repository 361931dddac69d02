"""Reading aarch64 code, which works on any machine, and a processor that has no reader."""

import random
import struct

import ortintrospect
from ortintrospect._worker.search import library_memory
from ortintrospect._worker.search.aarch64 import ArmReader, ConstantUse, decode
from support.building import example_library

START = 0x10000


def machine_code(listing):
    """Each line has an instruction as GNU as encodes it, and then its text."""
    return b"".join(struct.pack("<I", int(line.split()[0], 16)) for line in listing.strip().splitlines())


def values(use, listing):
    return [each.value for each in decode(START, machine_code(listing)) if each.use is use]


def test_addresses_are_followed_until_their_register_changes():
    listing = """
        d0000001  adrp x1, .+0x2000
        f0fffff3  adrp x19, .-0x1000
        91006022  add x2, x1, #0x18
        f9401023  ldr x3, [x1, #0x20]
        10000044  adr x4, .+8
        94000000  bl .
        91002020  add x0, x1, #8
        91002260  add x0, x19, #8
        f94003f3  ldr x19, [sp]
        91004260  add x0, x19, #16
    """
    assert values(ConstantUse.ADDRESS, listing) == [0x12018, 0x10018, 0xF008]
    assert values(ConstantUse.READ, listing) == [0x12020]


def test_numbers_are_put_together():
    listing = """
        d2834280  mov x0, #0x1a14
        128000c1  mov w1, #-7
        f2b7d320  movk x0, #0xbe99, lsl #16
        f2c00380  movk x0, #0x1c, lsl #32
        3200f3e2  mov w2, #0x55555555
        b24043e3  mov x3, #0x1ffff
        a9017fe3  stp x3, xzr, [sp, #16]
    """
    assert values(ConstantUse.LOADED, listing) == [123456789012, -7, 0x55555555, 0x1FFFF]
    assert values(ConstantUse.STORED, listing) == [0x1FFFF, 0]


def test_comparisons():
    listing = """
        d10083ff  sub sp, sp, #32
        f101341f  cmp x0, #77
        31000c1f  cmn w0, #3
        fa450820  ccmp x1, #5, #0, eq
        52827102  mov w2, #5000
        6b02001f  cmp w0, w2
        51404803  sub w3, w0, #0x12, lsl #12
        710d1463  subs w3, w3, #0x345
    """
    assert values(ConstantUse.COMPARED, listing) == [77, -3, 5, 5000, 0x12345]


def test_floats():
    listing = """
        1e2a1000  fmov s0, #0.25
        1e711001  fmov d1, #-3.0
        0f026462  movi v2.2s, #0x43, lsl #24
        4f03f703  fmov v3.4s, #1.5
    """
    raw = struct.pack("4I", *values(ConstantUse.FLOAT, listing))
    assert struct.unpack("4f", raw) == (0.25, -3, 128, 1.5)


def test_the_pieces_of_a_word_keep_their_offsets(monkeypatch):
    listing = """
        b9400001  ldr w1, [x0]
        528c2cc2  mov w2, #0x6166
        72ac6dc2  movk w2, #0x636e, lsl #16
        6b02003f  cmp w1, w2
        39401000  ldrb w0, [x0, #4]
        7101e41f  cmp w0, #0x79
    """
    monkeypatch.setattr(library_memory, "segments", lambda: [(START, memoryview(machine_code(listing)))])
    assert ArmReader().text_pieces(START).compared == {0: {b"fanc": None}, 4: {b"y": None}}


def test_any_bytes_can_be_decoded():
    assert decode(START, random.Random(0).randbytes(100_001))


def test_without_a_reader_a_list_of_attributes_is_not_called_complete(tmp_path, monkeypatch):
    (tmp_path / "other_machine.py").write_text(
        "from ortintrospect._worker.search import constants\n"
        "constants.instruction_reader = constants.InstructionReader"
    )
    monkeypatch.syspath_prepend(tmp_path)
    foo = ortintrospect.scan(example_library(), imports=["other_machine"])["Foo"]
    assert foo.attributes["alpha"].default == 0.5
    assert not foo.attributes_complete and "cannot be read on this machine" in foo.incomplete_reason
