"""A library's dependencies, direct and indirect, as this process would find them. Runs in a worker."""

import ctypes
import os
import re
import subprocess
from dataclasses import dataclass, field

from ortintrospect._binary.elf import Elf, library_path, read_elf, search_folders
from ortintrospect._util import decode


@dataclass(frozen=True)
class Missing:
    needed_by: str
    folders: tuple[str, ...]  # searched before the loader's cache and the system's folders


@dataclass
class Dependencies:
    found: dict[str, Elf] = field(default_factory=dict)  # by path; what loading would add, the library first
    loaded: list[ctypes.CDLL] = field(default_factory=list)  # those that this process has already
    missing: dict[str, Missing] = field(default_factory=dict)


def find_dependencies(path: str) -> Dependencies:
    """dlopen stops at the first missing dependency, so the loader is asked for all, as by ldd."""
    result = Dependencies()
    library, python = read_elf(path), read_elf(os.path.realpath("/proc/self/exe"))
    if library is None or python is None or python.interpreter is None:
        return result
    # The program's RPATH (conda's Python has one) serves every library that has no RUNPATH.
    places = _trace(python.interpreter, path, (*(() if library.runpath else python.rpath), *library_path()))
    result.found[path] = library
    queue, seen = [(path, library, python.rpath)], set()
    for needer, elf, inherited in queue:
        rpath = (*elf.rpath, *inherited)
        for name in elf.needed:
            if name in seen:
                continue
            seen.add(name)
            if handle := _already_loaded(name):
                result.loaded.append(handle)
            elif name in places and places[name] is None:
                result.missing[name] = Missing(needer, search_folders(elf, rpath))
            elif (place := places.get(name)) and (dependency := read_elf(place)):
                result.found[place] = dependency
                queue.append((place, dependency, rpath))
    return result


def _trace(loader: str, path: str, folders: tuple[str, ...]) -> dict[str, str | None]:
    """Where the loader finds each name, or None where it does not. No code of the library runs."""
    environment = {**os.environ, "LD_TRACE_LOADED_OBJECTS": "1", "LD_LIBRARY_PATH": ":".join(folders)}
    listing = subprocess.run([loader, path], env=environment, capture_output=True, check=False).stdout
    places: dict[str, str | None] = {}
    for line in re.finditer(
        r"^\t(.+?)(?: => not found|(?: => (.+))? (\(0x[0-9a-f]+\)))$", decode(listing), re.M
    ):
        name, place, address = line.groups()
        places.setdefault(name, (place or name) if address else None)
    return places


def _already_loaded(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD)
    except (OSError, UnicodeError):
        return None
