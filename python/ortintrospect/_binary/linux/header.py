"""Whether a file is a shared library for this machine, from its headers alone.

This runs before every load, so it does without pyelftools, whose import takes longer than a scan.
"""

import os
from typing import BinaryIO

from ortintrospect._binary.elf_header import (
    DF_1_PIE,
    ET_DYN,
    HEADER,
    MACHINES,
    MAGIC,
    PT_DYNAMIC,
    PT_LOAD,
    SEGMENT,
    TAG,
    architecture,
    machine_of,
)
from ortintrospect._binary.other_files import (
    COPY_AGAIN,
    NO_LOAD,
    Problem,
    describe_other_file,
    describe_other_machine,
    require_library,
)
from ortintrospect._util import MACH_O, STATIC_LIBRARY
from ortintrospect.errors import explain_os_error

_DT_FLAGS_1 = 0x6FFFFFFB
_GIVE_LIBRARY = "Give the shared library (.so) that holds the ops."
_LINK_SHARED = "Link it as a shared library (-shared -fPIC)."
_GET_LINUX = f"Give the Linux build (.so) of the library. {NO_LOAD}"


def check_file(path: str) -> None:
    """Raise unless the loader can map `path`. It dies of SIGBUS on a truncated file, so it is not asked."""
    require_library(path, _problem, _GIVE_LIBRARY)


def is_for_this_machine(file: BinaryIO) -> bool:
    head = file.read(HEADER.size)
    return head.startswith(MAGIC) and _is_for_this_machine(head)


def built_sizes(path: str) -> tuple[int, ...]:
    """The sizes that its package may have recorded."""
    return (os.path.getsize(path),)


def host_machine() -> int:
    """The ELF number of this process's architecture."""
    try:
        with open("/proc/self/exe", "rb") as file:
            return int(HEADER.unpack(file.read(HEADER.size))[2])
    except OSError as error:
        raise explain_os_error(error) from None


def _is_for_this_machine(head: bytes) -> bool:
    return len(head) >= 20 and head[4] != 1 and head[5] != 2 and machine_of(head) == host_machine()


def _problem(file: BinaryIO) -> Problem | None:
    head = file.read(HEADER.size)
    if head.startswith(MAGIC):
        return _elf_problem(head, file)
    if head.startswith(b"MZ"):
        return "a Windows binary", _GET_LINUX
    if head.startswith(MACH_O):
        return "a macOS binary", _GET_LINUX
    if head.startswith(STATIC_LIBRARY):
        return "a static library", _LINK_SHARED
    return describe_other_file(head) or ("not a shared library: it has no ELF header", _GIVE_LIBRARY)


def _elf_problem(head: bytes, file: BinaryIO) -> Problem | None:
    size = os.fstat(file.fileno()).st_size

    def truncated(needed: int) -> Problem:
        return f"truncated: it has {size:,} bytes, and its headers need at least {needed:,}", COPY_AGAIN

    if size < HEADER.size:
        return truncated(HEADER.size)
    _, kind, _, _, _, table, _, _, _, entry_size, entries, *_ = HEADER.unpack(head)
    if not _is_for_this_machine(head):
        here = MACHINES.get(host_machine(), f"ELF machine {host_machine()}")
        return describe_other_machine(architecture(head), here)
    if kind != ET_DYN:
        what = {1: "an object file", 2: "an executable", 4: "a core dump"}.get(kind, f"of ELF type {kind}")
        return f"{what}, not a shared library", _LINK_SHARED if kind == 1 else _GIVE_LIBRARY
    if entry_size != SEGMENT.size:
        return "damaged: its program headers have the wrong size", COPY_AGAIN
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
