"""Opening input files, and reading the text files that people save."""

import codecs
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ortintrospect._util.errors import InputError, LimitError, MissingFileError
from ortintrospect._util.guard import StrPath, protect

_MIB = 1 << 20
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
        protect([file.fileno()])
        yield file


def remove_quietly(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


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
        while size <= limit and (chunk := file.read(_MIB)):
            raw += chunk
            size = max(size, len(raw))
    if size > limit:
        raise LimitError(
            f"{os.fspath(path)} is larger than the limit of {limit // _MIB} MiB.",
            "Check that it is the file you meant.",
        )
    try:
        return raw.decode(encoding_of(bytes(raw[:4])))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{os.fspath(path)} is not {error.encoding} text (at byte {error.start}).", "Save it as UTF-8."
        ) from None


def parse_toml(text: str, parse_float: Callable[[str], object] = float) -> dict[str, object]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    document: dict[str, object] = tomllib.loads(text, parse_float=parse_float)
    return document
