"""Reading a binary of any platform without loading it. A parser is imported when a file needs it."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, cast, overload

from ortintrospect import limits
from ortintrospect._binary.image import (
    BUILD_AGAIN,
    DamagedError,
    Image,
    OtherKindError,
    UnreadableError,
    require_size,
)
from ortintrospect._binary.kinds import HEAD_SIZE, FileKind, kind_of
from ortintrospect._semantics import entry_names
from ortintrospect._util import encode, has_controls

if TYPE_CHECKING:
    from ortintrospect._binary.elf import ElfReader
    from ortintrospect._binary.pe import PeReader

# Why a file is no library: words that complete "It is ...", and the remedy.
Problem = tuple[str, str]

_ARCHIVE = "an archive, not a shared library", "Unpack it, and give the folder. A wheel ends in .whl."
_MODEL = "an ONNX model, not a library", "For a model, use `ortintrospect model show` or `check`."
# What is given in place of a library by mistake, on any system.
OTHER_FILES: dict[FileKind, Problem] = {
    FileKind.EMPTY: ("empty, not a shared library", BUILD_AGAIN),
    FileKind.GIT_LFS_POINTER: ("a Git LFS pointer, not a shared library", "Fetch it with `git lfs pull`."),
    FileKind.GIT_ANNEX_POINTER: (
        "a git-annex pointer, not a shared library",
        "Fetch it with `git annex get`.",
    ),
    **dict.fromkeys((FileKind.ZIP, FileKind.GZIP, FileKind.OTHER_ARCHIVE), _ARCHIVE),
    **dict.fromkeys((FileKind.ONNX_MODEL, FileKind.ORT_MODEL), _MODEL),
}

_FORMAT_NAMES = {FileKind.ELF: "ELF", FileKind.PE: "PE", FileKind.MACH_O: "Mach-O"}
_LIBRARY_NAME = re.compile(r"(?i)\.(so(\.\d+)*|dll|pyd|dylib|jnilib)$")
_CHUNK = 4 * limits.MIB
_DISTINCT = 6  # the length from which a name at the end of a longer string is unlikely to be chance


def has_library_name(path: str) -> bool:
    """Whether it is named like a shared library of any platform."""
    folder, name = os.path.split(path)
    if name.startswith("._"):  # macOS keeps a file's attributes under such a name
        return False
    return bool(_LIBRARY_NAME.search(name)) or os.path.basename(folder) == f"{name}.framework"


def library_stem(path: str) -> str:
    """The part of its name that a library's builds for all platforms share: `ops` for libops.so."""
    return os.path.basename(path).casefold().removeprefix("lib").partition(".")[0]


def read_images(path: str, file: BinaryIO) -> tuple[Image, ...]:
    """Read the shared library that is open as `file`. Raises `UnreadableError` for any other file."""
    kind = kind_of(head := file.read(HEAD_SIZE))
    if not kind.is_binary:
        raise _explain_other_file(path, kind, head)
    with mapped(file, kind) as data:
        if kind is FileKind.MACH_O:
            from ortintrospect._binary import macho

            return macho.read_images(path, data)
        reader = _reader(kind, path, data)
        reader.check_library()
        if kind is FileKind.ELF:  # A download that was cut short loses the sections first.
            require_size(len(data), cast("ElfReader", reader).sections_end)
        return (reader.image(),)


def read_image(path: str, kind: FileKind) -> Image | None:
    """Read a library or a program in ELF or PE, as `kind` says. Returns None if that fails."""
    with suppress(OSError, UnreadableError), open_binary(path, kind) as reader:
        return reader.image()
    return None


def architecture_of(path: str, kind: FileKind) -> str | None:
    """The architecture of a file in ELF or PE, as `kind` says, even if only its start is left."""
    with suppress(OSError, UnreadableError), open_binary(path, kind) as reader:
        return reader.architecture
    return None


@overload
def open_binary(path: str, kind: Literal[FileKind.ELF]) -> AbstractContextManager[ElfReader]: ...
@overload
def open_binary(path: str, kind: Literal[FileKind.PE]) -> AbstractContextManager[PeReader]: ...
@overload
def open_binary(path: str, kind: FileKind | None = None) -> AbstractContextManager[ElfReader | PeReader]: ...
@contextmanager
def open_binary(path: str, kind: FileKind | None = None) -> Iterator[Any]:
    """Open an ELF or a PE file, or only one of that `kind`. Raises `OSError` or `UnreadableError`.

    Whatever damage makes the reader raise in the block becomes a `DamagedError`.
    """
    with open(path, "rb") as file:
        found = kind_of(file.read(HEAD_SIZE))
        if found not in ([kind] if kind else [FileKind.ELF, FileKind.PE]):
            raise OtherKindError("of another format")
        with mapped(file, found) as data:
            yield _reader(found, path, data)


@contextmanager
def mapped(file: BinaryIO, kind: FileKind) -> Iterator[mmap.mmap]:
    """Map a binary. Whatever damage makes a reader raise in the block becomes a `DamagedError`."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            yield data
        except (UnreadableError, ImportError):
            raise
        except Exception:  # None of the parsers has one error for damage.
            what = f"truncated or damaged: its {_FORMAT_NAMES[kind]} headers cannot be read"
            raise DamagedError(what) from None


def _reader(kind: FileKind, path: str, data: mmap.mmap) -> ElfReader | PeReader:
    if kind is FileKind.ELF:
        from ortintrospect._binary.elf import ElfReader

        return ElfReader(path, data)
    from ortintrospect._binary.pe import PeReader

    return PeReader(data)


def _explain_other_file(path: str, kind: FileKind, head: bytes) -> UnreadableError:
    if kind is FileKind.STATIC_LIBRARY:
        return OtherKindError("a static library")
    if kind is FileKind.LINKER_SCRIPT:
        return OtherKindError("a linker script")
    if (target := _link_text(head)) and _leads_to_a_file(os.path.dirname(path), target):
        return OtherKindError(f"the text of a link to {target}")
    if kind in OTHER_FILES:
        return DamagedError(*OTHER_FILES[kind])
    return DamagedError(
        "not a shared library: it has no ELF, PE or Mach-O header",
        "If it is meant to be one, build or download it again.",
    )


def _link_text(head: bytes) -> str | None:
    """Read a file as a link. pip, and git on Windows, write a link as a file with its target's path."""
    text = head.decode("utf-8", "replace")
    return None if has_controls(text) else text


def _leads_to_a_file(folder: str, target: str) -> bool:
    """Whether a path leads to a file, if each folder on the way may be the text of a link too."""
    *folders, name = target.split("/")
    place = os.sep if target.startswith("/") else folder
    for part in folders:
        parent, place = place, os.path.join(place, part)
        if os.path.isfile(place):
            with suppress(OSError), open(place, "rb") as file:
                place = os.path.join(parent, _link_text(file.read(HEAD_SIZE)) or part)
    return os.path.isfile(os.path.join(place, name))


def is_op_library(path: str, kind: FileKind) -> bool:
    """Whether it exports a standard entry point and is not ONNX Runtime. Most other files are not parsed."""
    if not os.path.isfile(path):
        return False
    with suppress(OSError, UnreadableError), open_binary(path, kind) as reader:
        if any(map(reader.may_export, entry_names(None))):
            exports = reader.image().exports
            return not exports.isdisjoint(entry_names(None)) and "OrtGetApiBase" not in exports
    return False


def held_strings(path: str, whole: Collection[str], endings: Collection[str] = ()) -> set[str]:
    """Find which of the names are C strings in a library's data, to guess what it registers.

    One of `endings` may also be the end of a longer string, for linkers merge those.
    """
    found: set[str] = set()
    must_be_whole = {name: len(name) < _DISTINCT for name in endings} | dict.fromkeys(whole, True)
    try:
        for chunk in _data_chunks(path):
            sought = must_be_whole.keys() - found
            found.update(name for name in sought if _holds(chunk, name, must_be_whole[name]))
    except (OSError, ValueError, UnreadableError):  # A damaged offset may be too large to seek to.
        return set()
    return found


def _holds(data: bytes, name: str, must_be_whole: bool) -> bool:
    """Whether the name is a C string there. A whole one follows a NUL, a number or a table, and no text."""
    if (string := encode(name) + b"\0") not in data:
        return False
    pattern = b"%b(?<=[^ -~]%b)" % (re.escape(string), re.escape(string))
    return not must_be_whole or bool(re.search(pattern, data))


def _data_chunks(path: str) -> Iterator[bytes]:
    """Read the data sections in pieces, which overlap by the length of a name."""
    with open_binary(path) as reader:
        sections = reader.data_sections()
    with open(path, "rb") as file:
        for start, size in sections:
            for at in range(0, min(size, os.fstat(file.fileno()).st_size), _CHUNK):
                file.seek(start + at)
                yield (b"" if at else b"\0") + file.read(min(_CHUNK + limits.NAME_LENGTH, size - at))
