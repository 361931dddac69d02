"""The libraries that a library may load while it runs, guessed from the files. Runs in a worker."""

import glob
import mmap
import os
import re
from collections.abc import Iterator

from ortintrospect._binary.elf import Elf, search_folders
from ortintrospect._binary.linux.dependencies import Dependencies, find_dependencies
from ortintrospect._util import decode, encode

_LONGEST_PATH = 4096
_HEAD = 1 << 20  # The names of a library's dependencies come early in its file.


def find_named(first: Dependencies) -> list[Dependencies]:
    """Those whose file's name is a string in the library, in what lacks a dependency, or in one another."""
    loads, seen = [first], set(map(os.path.realpath, first.found))
    for load in loads:
        namers = {next(iter(load.found)), *(why.needed_by for why in load.missing.values())}
        for file in (file for namer in sorted(namers) for file in _named_files(namer, load.found[namer])):
            if os.path.realpath(file) not in seen:
                seen.add(os.path.realpath(file))
                if (later := find_dependencies(file)).found:
                    loads.append(later)
    return loads[1:]


def find_neighbours(path: str, first: Dependencies) -> list[Dependencies]:
    """Those in the library's folder that need one of its missing dependencies."""
    names = list(map(encode, first.missing))
    files = sorted(glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "*.so*")))
    return [find_dependencies(file) for file in files if file not in first.found and _mentions(file, names)]


def _named_files(path: str, elf: Elf) -> list[str]:
    folders = (os.path.dirname(path), os.getcwd(), *search_folders(elf, elf.rpath))
    files = []
    for name in _library_names(path):
        if name not in elf.needed:
            places = [name, *(os.path.join(folder, name.lstrip("/")) for folder in folders)]
            files += [os.path.abspath(place) for place in places if os.path.isfile(place)]
    return files


def _library_names(path: str) -> Iterator[str]:
    """The strings that end as a library's file does."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        endings = [found.end() for found in re.finditer(rb"\.so[.0-9]*(?=\0)", content)]
        texts = [content[max(0, end - _LONGEST_PATH) : end] for end in endings]
    for text in texts:
        yield decode(re.split(rb"[\0-\x1f]", text)[-1]).removeprefix("$ORIGIN").removeprefix("%s")


def _mentions(path: str, names: list[bytes]) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        head = file.read(_HEAD)
    return any(name in head for name in names)
