"""Opening input files, and reading the text files that people save."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ortintrospect._util.errors import InputError, LimitError, MissingFileError
from ortintrospect._util.guard import StrPath, protect

_MIB = 1 << 20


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


encoding_of = json.detect_encoding


def read_text(path: StrPath, limit: int) -> str:
    """Read a file of at most `limit` bytes in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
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
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{os.fspath(path)} is not {error.encoding} text (at byte {error.start}).", "Save it as UTF-8."
        ) from None
