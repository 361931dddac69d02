"""The installed Python packages: which one a file belongs to, their libraries, and ONNX Runtime's release.

No package is imported. The installers' records are read directly: every scan asks for its file's package, and
importlib.metadata, which parses each record whole, would need longer for the answer than the scan takes.
"""

import csv
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from ortintrospect._binary.formats import open_binary
from ortintrospect._binary.image import UnreadableError
from ortintrospect._binary.kinds import FileKind
from ortintrospect._binary.system import loader
from ortintrospect._semantics import releases
from ortintrospect._util import decode
from ortintrospect.library import Package

_HEADERS = 64 * 1024  # bytes of METADATA, which starts with the name and the version


def owner(path: str) -> Package | None:
    """Find the package, in a folder above the file, that lists it with the size that it has."""
    for file in dict.fromkeys((os.path.abspath(path), os.path.realpath(path))):
        name = os.path.normcase(os.path.basename(file))
        for info in _infos_above(file):
            sizes = {os.path.normcase(each): size for each, size in _listed(info, name)}
            if (size := sizes.get(os.path.normcase(file))) is not None and _was_built_with(file, size):
                return _package(info)
    return None


def of_wheel(folder: str) -> Package | None:
    """The package of the wheel that is unpacked in `folder`."""
    infos = _infos(folder)
    return _package(infos[0]) if len(infos) == 1 else None


def installed(name: str) -> Package | None:
    """The package of this Python that has that name, in any spelling."""
    info = _installed().get(_canonical(name))
    return _package(info) if info else None


def installed_libraries() -> Iterator[tuple[Package, list[str]]]:
    """Each package of this Python that has shared libraries, with their paths."""
    for info in _installed().values():
        files = [file for file, _ in _listed(info, *loader.SUFFIXES) if loader.LIBRARY_NAME.search(file)]
        if files and (package := _package(info)):
            yield package, files


def is_same_name(one: Package | None, other: Package | None) -> bool:
    return bool(one and other and _canonical(one.name) == _canonical(other.name))


def installed_or_newest() -> int:
    """The minor number of the installed ONNX Runtime or, without one, of the newest that we know.

    The package's own file is read, for its distribution has many names and may be shadowed.
    """
    with suppress(OSError, ValueError):
        if (spec := importlib.util.find_spec("onnxruntime")) and spec.origin:
            with open(spec.origin, "rb") as file:
                if match := re.search(rb"^__version__ = .1\.(\d+)", file.read(), re.MULTILINE):
                    return int(match[1])
    return releases.NEWEST


def _was_built_with(path: str, size: str) -> bool:
    """Whether the file has the size in its record, if any. Some wheels' DLLs are signed afterwards."""
    with suppress(OSError, UnreadableError):
        if size in ("", str(os.path.getsize(path))):
            return True
        with open_binary(path, FileKind.PE) as dll:
            return size == str(dll.unsigned_size())
    return False


def _installed() -> dict[str, str]:
    """Each package's .dist-info folder, by its name. The first on the path hides the others."""
    found: dict[str, str] = {}
    for folder in sys.path:
        for info in _infos(os.path.abspath(folder)):
            found.setdefault(_canonical_name(info), info)
    return found


def _infos_above(path: str) -> Iterator[str]:
    """The .dist-info folders beside each folder above the file. One with that folder's name comes first."""
    while path != (parent := os.path.dirname(path)):
        name, path = _canonical(os.path.basename(path)), parent
        yield from sorted(_infos(parent), key=lambda info: _canonical_name(info) != name)


def _infos(folder: str) -> list[str]:
    """The .dist-info folders in `folder`."""
    try:
        return sorted(
            os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".dist-info")
        )
    except OSError:
        return []


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _canonical_name(info: str) -> str:
    return _canonical(os.path.basename(info).partition("-")[0])


def _read(info: str, name: str, size: int = -1) -> str:
    if os.path.isfile(path := os.path.join(info, name)):
        with suppress(OSError), open(path, "rb") as file:
            return decode(file.read(size))
    return ""


def _listed(info: str, *parts: str) -> Iterator[tuple[str, str]]:
    """The path and size of each file whose line in RECORD holds one of `parts`, after `normcase`."""

    def holds(text: str) -> bool:
        text = os.path.normcase(text)
        return any(part in text for part in parts)

    if not holds(record := _read(info, "RECORD")):
        return
    with suppress(csv.Error):
        for row in csv.reader(filter(holds, record.splitlines())):
            if len(row) == 3:
                yield os.path.normpath(os.path.join(os.path.dirname(info), row[0])), row[2]


def _package(info: str) -> Package | None:
    text = _read(info, "METADATA", _HEADERS)
    name, version = (re.search(rf"(?im)^{key}: *(\S+)", text) for key in ("Name", "Version"))
    return Package(_canonical(name[1]), version[1]) if name and version else None
