"""Telling ELF, PE and Mach-O apart, and reading any of them. A parser is imported when a file needs it."""

import mmap
import os
import re
from typing import BinaryIO

from ortintrospect._binary.elf_header import MAGIC
from ortintrospect._binary.image import DamagedError, Image, OtherKindError, UnreadableError
from ortintrospect._binary.other_files import describe_other_file
from ortintrospect._util import MACH_O, STATIC_LIBRARY, has_controls

_LIBRARY_NAME = re.compile(r"(?i)\.(so(\.\d+)*|dll|pyd|dylib|jnilib)$")
_FIRST_CLASS_VERSION = 45  # A Java class starts like a fat file, with its version for the count of slices.


def has_library_name(path: str) -> bool:
    folder, name = os.path.split(path)
    if name.startswith("._"):  # macOS keeps a file's attributes under such a name
        return False
    return bool(_LIBRARY_NAME.search(name)) or os.path.basename(folder) == f"{name}.framework"


def format_of(head: bytes) -> str | None:
    if head.startswith(MAGIC):
        return "ELF"
    if head.startswith(b"MZ"):
        return "PE"
    is_class = head.startswith(b"\xca\xfe") and int.from_bytes(head[4:8], "big") >= _FIRST_CLASS_VERSION
    return "Mach-O" if head.startswith(MACH_O) and not is_class else None


def read_images(path: str, file: BinaryIO) -> tuple[Image, ...]:
    """Of the file that is open at `path`. Raises `UnreadableError` unless it is a shared library."""
    head = file.read(256)
    if (kind := format_of(head)) is None:
        raise _no_binary(path, head)
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            return _parse(kind, path, data)
        except (UnreadableError, ImportError):
            raise
        except Exception:  # None of the parsers has one error for damage.
            raise DamagedError(f"truncated or damaged: its {kind} headers cannot be read") from None


def _parse(kind: str, path: str, data: mmap.mmap) -> tuple[Image, ...]:
    if kind == "ELF":
        from ortintrospect._binary import elf_image

        return (elf_image.read_image(path, data),)
    if kind == "PE":
        from ortintrospect._binary import pe

        return (pe.read_image(data),)
    from ortintrospect._binary import macho

    return macho.read_images(path, data)


def _no_binary(path: str, head: bytes) -> UnreadableError:
    if head.startswith(STATIC_LIBRARY):
        return OtherKindError("a static library")
    if re.match(rb"\s*(/\*|(INPUT|GROUP|OUTPUT_FORMAT)\s*\()", head):
        return OtherKindError("a linker script")
    # An archive keeps a link as a file that holds the target's path.
    target = head.decode("utf-8", "replace")
    if not has_controls(target) and os.path.isfile(os.path.join(os.path.dirname(path), target)):
        return OtherKindError(f"the text of a link to {target}")
    if known := describe_other_file(head):
        return DamagedError(*known)
    return DamagedError(
        "not a shared library: it has no ELF, PE or Mach-O header",
        "If it is meant to be one, build or download it again.",
    )
