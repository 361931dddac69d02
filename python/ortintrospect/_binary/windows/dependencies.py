"""A DLL's dependencies, direct and indirect, as this process would find them. Runs in a worker.

The loader names none that it misses, so its search is repeated here. Delay-loaded DLLs are left out.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ortintrospect._binary import pe
from ortintrospect._binary.windows import loader
from ortintrospect._binary.windows.header import find_problem, is_for_this_machine


@dataclass(frozen=True)
class Missing:
    name: str
    needed_by: str
    unusable: str | None  # a clause about a file of that name that cannot be loaded


@dataclass
class Dependencies:
    """A DLL's name is a key in the form that `key_of` gives it."""

    found: dict[str, pe.Links] = field(default_factory=dict)  # by path; what loading would add, the DLL first
    files: dict[str, str] = field(default_factory=dict)  # the path for each name
    loaded: dict[str, int] = field(default_factory=dict)  # the modules that this process has already
    missing: dict[str, Missing] = field(default_factory=dict)


def key_of(name: str) -> str:
    return name.lower() if "." in name else f"{name.lower()}.dll"


def find_dependencies(path: str) -> Dependencies:
    result = Dependencies(files={key_of(os.path.basename(path)): path})
    folders, windows = loader.search_folders(path), os.path.normcase(loader.windows_folder() + os.sep)
    queue = [path]
    for needer in queue:
        if (links := read_links(needer)) is None:
            continue
        result.found[needer] = links
        for name in links.imports:
            if (key := key_of(name)) in result.files or key in result.loaded or key in result.missing:
                continue
            if module := loader.find_loaded(name):
                result.loaded[key] = module
                continue
            place, unusable = _search(name if "." in name else key, folders)
            if place:
                result.files[key] = place
                queue.append(place)
            # Windows' own DLLs may import an API set that this edition leaves empty.
            elif not (loader.is_api_set(name) and os.path.normcase(needer).startswith(windows)):
                result.missing[key] = Missing(name, needer, unusable)
    return result


def find_undefined(dependencies: Dependencies) -> Iterator[tuple[str, pe.Symbol, str]]:
    """The file that imports it, the symbol, and the file that lacks it."""
    for user, links in dependencies.found.items():
        for name, symbols in links.imports.items():
            if module := dependencies.loaded.get(key_of(name)):
                absent = (symbol for symbol in symbols if not loader.address_of(module, symbol))
                yield from ((user, symbol, loader.file_of(module)) for symbol in absent)
            elif other := dependencies.found.get(file := dependencies.files.get(key_of(name), "")):
                yield from ((user, symbol, file) for symbol in symbols if symbol not in other.exports)


def read_links(path: str) -> pe.Links | None:
    try:
        with open(path, "rb") as file, pe.parsed(file) as dll:
            return pe.read_links(dll)
    except Exception:  # pefile has no one error for damage
        return None


def _search(name: str, folders: Sequence[str]) -> tuple[str | None, str | None]:
    """The first file of that name that can be loaded, or else what is wrong with the first that cannot."""
    unusable = None
    for place in filter(os.path.isfile, (os.path.join(folder, name) for folder in folders)):
        try:
            with open(place, "rb") as file:
                is_program = place.lower().endswith(".exe") and is_for_this_machine(file)
                file.seek(0)
                if is_program or (problem := find_problem(place, file)) is None:
                    return place, None
        except OSError as error:
            problem = f"unreadable: {error.strerror}", ""
        unusable = unusable or f"{place} is {problem[0]}"
    return None, unusable
