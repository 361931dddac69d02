"""Which Python package a file belongs to, by the records that installers keep. No package is imported.

Every scan asks this, and importlib.metadata would need longer for the answer than the scan takes.
"""

import csv
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from ortintrospect._binary.system import header, names
from ortintrospect._util import decode
from ortintrospect.library import Package

_HEADERS = 64 * 1024  # bytes of METADATA, which starts with the name and the version


def owner(path: str) -> Package | None:
    """The package, in a folder above the file, that lists it with the size that it has."""
    for file in dict.fromkeys((os.path.abspath(path), os.path.realpath(path))):
        folder, name = file, os.path.normcase(os.path.basename(file))
        while folder != (parent := os.path.dirname(folder)):
            below, folder = _canonical(os.path.basename(folder)), parent
            for info in sorted(_infos(folder), key=lambda info: _canonical_name(info) != below):
                sizes = {os.path.normcase(each): size for each, size in _listed(info, name)}
                with suppress(OSError):
                    if sizes.get(os.path.normcase(file)) in ("", *map(str, header.built_sizes(file))):
                        return _package(info)
    return None


def of_wheel(folder: str) -> Package | None:
    """The package of the wheel that is unpacked in `folder`."""
    infos = _infos(folder)
    return _package(infos[0]) if len(infos) == 1 else None


def installed(name: str) -> Package | None:
    info = _installed().get(_canonical(name))
    return _package(info) if info else None


def installed_libraries() -> Iterator[tuple[Package, list[str]]]:
    """Each package of this Python that has shared libraries, with their paths."""
    for info in _installed().values():
        files = [file for file, _ in _listed(info, *names.SUFFIXES) if names.LIBRARY_NAME.search(file)]
        if files and (package := _package(info)):
            yield package, files


def is_same_name(one: Package | None, other: Package | None) -> bool:
    return bool(one and other and _canonical(one.name) == _canonical(other.name))


def _installed() -> dict[str, str]:
    """By name. As for an import, the first on the path hides the others."""
    found: dict[str, str] = {}
    for folder in sys.path:
        for info in _infos(os.path.abspath(folder)):
            found.setdefault(_canonical_name(info), info)
    return found


def _infos(folder: str) -> list[str]:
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
