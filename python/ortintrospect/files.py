"""Reading the text files that people save, and writing files so that a failure loses nothing."""

from __future__ import annotations

import codecs
import os
import stat
from contextlib import contextmanager, suppress

from ortintrospect.errors import InputError, LimitError, MissingFileError
from ortintrospect.limits import MIB

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import BinaryIO

StrPath = str | os.PathLike[str]

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@contextmanager
def reading(path: StrPath) -> Iterator[BinaryIO]:
    """Open a file, or say why that is not possible."""
    try:
        file = open(path, "rb")  # noqa: SIM115 - only the opening is guarded
    except FileNotFoundError:
        raise MissingFileError(f"There is no file {os.fspath(path)}.", "Check the path.") from None
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        raise MissingFileError(f"Cannot read {os.fspath(path)}: {why}.", "Give a readable file.") from None
    with file:
        yield file


def encoding_of(head: bytes) -> str:
    """The encoding that a text file's first bytes point to."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if len(head) >= 2 and head[:2].count(0) == 1:
        return "utf-16-le" if head[0] else "utf-16-be"
    return "utf-8-sig"


def read_text(path: StrPath, limit: int) -> str:
    """A file in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, of at most `limit` bytes."""
    raw = bytearray()
    with reading(path) as file:
        size = os.fstat(file.fileno()).st_size
        while size <= limit and (chunk := file.read(MIB)):
            raw += chunk
            size = max(size, len(raw))
    if size > limit:
        raise LimitError(
            f"{os.fspath(path)} is larger than the limit of {limit // MIB} MiB.",
            "Check that it is the file you meant.",
        )
    try:
        return raw.decode(encoding_of(bytes(raw[:4])))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{os.fspath(path)} is not {error.encoding} text (at byte {error.start}).", "Save it as UTF-8."
        ) from None


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Write a file beside `path` and rename it into place, keeping the mode and following a symlink."""
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".ortintrospect-{os.urandom(6).hex()}.tmp")
    try:
        old = os.stat(path) if os.path.exists(path) else None
        if old and not stat.S_ISREG(old.st_mode):  # /dev/stdout must not be renamed over
            with open(path, "wb") as stream:
                yield stream
            return
        with open(temporary, "xb") as file:
            if old:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise InputError(
            f"Cannot write {os.fspath(path)}: {error.strerror}. Nothing was changed.",
            "Check that the folder exists, is writable and has room.",
        ) from None
    finally:
        with suppress(OSError):
            os.unlink(temporary)
