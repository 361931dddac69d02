"""Whether a file is a shared library for this machine, from its headers alone.

This runs before every load, so it does without pyelftools, whose import takes longer than a scan.
"""

import os
import stat
import struct
from typing import BinaryIO

from ortintrospect._util.files import reading
from ortintrospect.errors import MissingFileError, NotALibraryError, explain_os_error

MAGIC = b"\x7fELF"
HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
TAG = struct.Struct("<QQ")
ET_DYN = 3
PT_LOAD, PT_DYNAMIC = 1, 2
MACHINES = {
    3: "x86", 8: "MIPS", 20: "PowerPC", 21: "ppc64", 22: "s390x", 40: "ARM", 62: "x86-64", 164: "Hexagon",
    183: "aarch64", 190: "CUDA devices", 243: "RISC-V", 258: "LoongArch",
}  # fmt: skip

DF_1_PIE = 0x8000000
NO_LOAD = "`ortintrospect verify --no-load` checks a library of any platform by reading it."

_DT_FLAGS_1 = 0x6FFFFFFB
_GIVE_LIBRARY = "Give the shared library (.so) that holds the ops."
_LINK_SHARED = "Link it as a shared library (-shared -fPIC)."
_GET_LINUX = f"Give the Linux build (.so) of the library. {NO_LOAD}"
_COPY_AGAIN = "Build or download it again."
_MODEL = ("an ONNX model, not a library", "For a model, use `ortintrospect model show` or `check`.")
MACH_O = (
    b"\xcf\xfa\xed\xfe",
    b"\xce\xfa\xed\xfe",
    b"\xfe\xed\xfa",
    b"\xca\xfe\xba\xbe",
    b"\xca\xfe\xba\xbf",
)
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh")

# First bytes, what they mean, and the remedy.
_OTHER_FILES: tuple[tuple[bytes | tuple[bytes, ...], str, str], ...] = (
    (b"MZ", "a Windows binary", _GET_LINUX),
    (MACH_O, "a macOS binary", _GET_LINUX),
    ((b"!<arch>\n", b"!<thin>\n"), "a static library", _LINK_SHARED),
    (_ARCHIVES, "an archive, not a shared library", "Unpack it, and give the folder. A wheel ends in .whl."),
    (b"version https://git-lfs", "a Git LFS pointer, not a shared library", "Fetch it with `git lfs pull`."),
)


def check_file(path: str) -> None:
    """Raise unless the loader can map `path`. It dies of SIGBUS on a truncated file, so it is not asked."""
    if os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode):  # opening a FIFO would block
        raise MissingFileError(f"{path} is not a regular file.", _GIVE_LIBRARY)
    with reading(path) as file:
        head = file.read(HEADER.size)
        problem = _elf_problem(head, file) if head.startswith(MAGIC) else _other_file(head)
    if problem:
        raise NotALibraryError(f"{path} is {problem[0]}.", problem[1])


def host_machine() -> int:
    """The ELF number of this process's architecture."""
    try:
        with open("/proc/self/exe", "rb") as file:
            return int(HEADER.unpack(file.read(HEADER.size))[2])
    except OSError as error:
        raise explain_os_error(error) from None


def architecture(head: bytes) -> str:
    machine = _machine(head)
    name = MACHINES.get(machine, f"ELF machine {machine}")
    return ("32-bit " if head[4] == 1 else "") + ("big-endian " if head[5] == 2 else "") + name


def is_for_this_machine(head: bytes) -> bool:
    return len(head) >= 20 and head[4] != 1 and head[5] != 2 and _machine(head) == host_machine()


def _machine(head: bytes) -> int:
    return int.from_bytes(head[18:20], "big" if head[5] == 2 else "little")


def _other_file(head: bytes) -> tuple[str, str]:
    return describe_other_file(head) or ("not a shared library: it has no ELF header", _GIVE_LIBRARY)


def describe_other_file(head: bytes) -> tuple[str, str] | None:
    """What a file that is not ELF is, and the remedy."""
    if not head:
        return "empty, not a shared library", _COPY_AGAIN
    # A ModelProto starts with ir_version, a small number, and then one of its other fields.
    is_model = (
        len(head) > 2 and head[0] == 0x08 and head[1] < 0x40 and head[2] in b"\x12\x1a\x22\x28\x32\x3a\x42"
    )
    if is_model or head[4:8] == b"ORTM":
        return _MODEL
    known = ((what, remedy) for start, what, remedy in _OTHER_FILES if head.startswith(start))
    return next(known, None)


def _elf_problem(head: bytes, file: BinaryIO) -> tuple[str, str] | None:
    size = os.fstat(file.fileno()).st_size

    def truncated(needed: int) -> tuple[str, str]:
        return f"truncated: it has {size:,} bytes, and its headers need at least {needed:,}", _COPY_AGAIN

    if size < HEADER.size:
        return truncated(HEADER.size)
    _, kind, _, _, _, table, _, _, _, entry_size, entries, *_ = HEADER.unpack(head)
    if problem := _foreign_machine(head):
        return problem
    if kind != ET_DYN:
        what = {1: "an object file", 2: "an executable", 4: "a core dump"}.get(kind, f"of ELF type {kind}")
        return f"{what}, not a shared library", _LINK_SHARED if kind == 1 else _GIVE_LIBRARY
    if entry_size != SEGMENT.size:
        return "damaged: its program headers have the wrong size", _COPY_AGAIN
    if (end := table + entries * entry_size) > size:
        return truncated(end)
    file.seek(table)
    segments = [(s[0], s[2], s[5]) for s in SEGMENT.iter_unpack(file.read(entries * entry_size))]
    ends = (start + length for role, start, length in segments if role in (PT_LOAD, PT_DYNAMIC) and length)
    if (end := max(ends, default=0)) > size:
        return truncated(end)
    dynamic = next(
        ((start, length) for role, start, length in segments if role == PT_DYNAMIC and length), None
    )
    if dynamic is None:
        return "not a shared library: it has no dynamic section (debug information, perhaps)", _GIVE_LIBRARY
    file.seek(dynamic[0])
    tags = TAG.iter_unpack(file.read(min(dynamic[1] // TAG.size, 4096) * TAG.size))
    if any(tag == _DT_FLAGS_1 and value & DF_1_PIE for tag, value in tags):
        return "an executable, not a shared library", _GIVE_LIBRARY
    return None


def _foreign_machine(head: bytes) -> tuple[str, str] | None:
    if is_for_this_machine(head):
        return None
    theirs, here = architecture(head), MACHINES.get(host_machine(), f"ELF machine {host_machine()}")
    return (
        f"built for another architecture: {theirs}, where this machine is {here}",
        f"Give a build for {here}, or scan it on its own architecture and bring the manifest here. {NO_LOAD}",
    )
