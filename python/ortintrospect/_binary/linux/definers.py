"""Which file defines a library's entry point, found without loading any. It may be a dependency."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from ortintrospect._binary.elf import Elf, read_elf, search_folders
from ortintrospect._semantics import entry_names

Reader = Callable[[str], Elf | None]


def find_definer(path: str, entry: str | None, read: Reader = read_elf) -> tuple[str, str] | None:
    """The entry point's name, and the file that has it."""
    for name in entry_names(entry):
        for file, elf in _load_order(path, read):
            if name in elf.exports:
                return name, file
    return None


def find_entry(path: str, entry: str | None) -> str | None:
    found = find_definer(path, entry)
    return found[0] if found else None


def fronts_and_parts(
    libraries: Iterable[str], exporters: Sequence[str], entry: str | None
) -> tuple[list[str], list[str]]:
    """The libraries to scan although a dependency has their entry point, and the exporters not to scan.

    One that merely links an exporter has that one's ops. But an exporter that needs symbols of the library
    that links it is only a part of that.
    """
    read = functools.cache(read_elf)
    by_real_path = {os.path.realpath(file): file for file in exporters}
    fronts, parts = [], []
    for file in libraries:
        if file in exporters or (found := find_definer(file, entry, read)) is None or found[1] == file:
            continue
        front, definer = read(file) or Elf(), read(found[1]) or Elf()
        exporter = by_real_path.get(os.path.realpath(found[1]))
        is_part = any(symbol.name in front.exports and not symbol.file for symbol in definer.imports)
        if exporter is None or is_part:
            fronts.append(file)
        if exporter and is_part:
            parts.append(exporter)
    return fronts, parts


def _load_order(path: str, read: Reader) -> Iterator[tuple[str, Elf]]:
    """The library and its dependencies, except those in the system's folders."""
    queue: list[tuple[str, tuple[str, ...]]] = [(path, ())]
    seen = set()
    for file, inherited in queue:
        if (elf := read(file)) is None:
            continue
        yield file, elf
        rpath = (*elf.rpath, *inherited)
        for name in elf.needed:
            if name not in seen:
                seen.add(name)
                places = [os.path.join(folder, name) for folder in search_folders(elf, rpath)]
                found = filter(os.path.isfile, [name] if "/" in name else places)
                queue += [(os.path.normpath(place), rpath) for place in found][:1]
