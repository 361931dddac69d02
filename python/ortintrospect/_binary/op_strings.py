"""Guessing from a library's bytes which names it registers."""

import os
import re
from collections.abc import Collection, Iterator

from ortintrospect import limits
from ortintrospect._binary.system import contents
from ortintrospect._util import encode

_CHUNK = 4 * limits.MIB
_DISTINCT = 6  # the length from which a name at the end of a longer string is unlikely to be chance


def held_strings(path: str, whole: Collection[str], endings: Collection[str] = ()) -> set[str]:
    """Which names are C strings in its data. A linker may keep one of `endings` inside a longer one."""
    found: set[str] = set()
    names = {name: len(name) < _DISTINCT for name in endings} | dict.fromkeys(whole, True)
    try:
        for chunk in _chunks(path):
            found.update([name for name in names.keys() - found if _holds(chunk, name, names[name])])
    except Exception:  # No parser has one error for damage.
        return set()
    return found


def _holds(data: bytes, name: str, is_whole: bool) -> bool:
    """A whole string may follow a number or a table, rather than the end of another."""
    if (string := encode(name) + b"\0") not in data:
        return False
    return not is_whole or bool(re.search(b"%b(?<=[^ -~]%b)" % (re.escape(string), re.escape(string)), data))


def _chunks(path: str) -> Iterator[bytes]:
    """They overlap by the length of a name."""
    with open(path, "rb") as file:
        for start, size in contents.data_sections(file):
            for at in range(0, min(size, os.fstat(file.fileno()).st_size), _CHUNK):
                file.seek(start + at)
                yield (b"" if at else b"\0") + file.read(min(_CHUNK + limits.NAME_LENGTH, size - at))
