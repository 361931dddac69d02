"""The files that `verify --no-load` reads, and which of a package's libraries are meant to hold ops."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ortintrospect._binary import (
    DamagedError,
    Image,
    UnreadableError,
    format_of,
    has_library_name,
    mangled_entry,
    read_images,
)
from ortintrospect._semantics import entry_names
from ortintrospect._util import reading
from ortintrospect.errors import MissingFileError

_SCOPED = re.compile(r"_ZN|\?\w+@\w")  # as Itanium and MSVC mangle it


@dataclass(frozen=True)
class Binary:
    path: str
    images: tuple[Image, ...] = ()
    problem: UnreadableError | None = None  # why it has none


class Binaries:
    """Reads each file once. `files` are those of a package, among which dependencies are looked for."""

    def __init__(self, files: Iterable[str] = ()) -> None:
        self._read: dict[str, Binary] = {}
        self._by_name: dict[str, list[str]] = {}
        for file in files:
            self._by_name.setdefault(os.path.basename(file).casefold(), []).append(file)

    def read(self, path: str) -> Binary:
        if path not in self._read:
            with reading(path) as file:
                try:
                    self._read[path] = Binary(path, read_images(path, file))
                except UnreadableError as problem:
                    self._read[path] = Binary(path, problem=problem.with_traceback(None))
        return self._read[path]

    def find(self, path: str, image: Image, dependency: str) -> tuple[str, Image] | None:
        """A dependency of the same platform: where the library says, beside it, or in its package."""
        name = base_name(dependency)
        nearby = [os.path.join(folder, name) for folder in (*image.folders, os.path.dirname(path))]
        for file in filter(os.path.isfile, (*nearby, *self._by_name.get(name.casefold(), ()))):
            try:
                images = self.read(file := os.path.normpath(file)).images
            except MissingFileError:
                continue
            for other in images:
                if other.platform == image.platform:
                    return file, other
        return None

    def load_order(self, path: str, image: Image) -> list[tuple[str, Image]]:
        """The library, and those of its direct and indirect dependencies that are found."""
        order, seen = [(path, image)], set()
        for file, each in order:
            for name in each.dependencies:
                if name not in seen and (found := self.find(file, each, name)):
                    order.append(found)
                seen.add(name)
        return order

    def definer(self, path: str, image: Image, symbol: str) -> str | None:
        """The file in which the loader finds `symbol`. dlsym searches dependencies; GetProcAddress not."""
        if symbol in image.exports:
            return path
        searched = () if image.format == "PE" else self.load_order(path, image)
        return next((file for file, each in searched if symbol in each.exports), None)


def base_name(dependency: str) -> str:
    return re.split(r"[/\\]", dependency)[-1]


def libraries_among(files: Iterable[str], binaries: Binaries) -> Iterator[Binary]:
    """The shared libraries, whatever their names, and the damaged files that are named like one."""
    for file in files:
        if has_library_name(file) or _starts_like_binary(file):
            binary = binaries.read(file)
            if binary.images or (isinstance(binary.problem, DamagedError) and has_library_name(file)):
                yield binary


def op_libraries(libraries: list[Binary], binaries: Binaries, entry: str | None) -> list[Binary]:
    """Those that have the entry point or should have it. A damaged one counts, since it may be either."""
    names = entry_names(entry)
    sound = [
        (each.path, image) for each in libraries for image in each.images if image.exports.intersection(names)
    ]
    # What an op library links may well have a C++ function of the same name.
    parts = {file for path, image in sound for file, _ in binaries.load_order(path, image)[1:]}
    mangled = [
        (each.path, image)
        for each in libraries
        for image in each.images
        if each.path not in parts and _has_mangled_entry(image, entry)
    ]
    platforms: dict[str, set[str]] = {}
    for path, image in (*sound, *mangled):
        platforms.setdefault(_stem(path), set()).add(image.platform)

    def is_another_build(library: Binary) -> bool:
        """ops.dll is one of libops.so, unless its platform already has an op library of that name."""
        known = platforms.get(_stem(library.path))
        return bool(known and library.path not in parts and library.images[0].platform not in known)

    chosen = {path for path, _ in (*sound, *mangled)}
    return [each for each in libraries if each.problem or each.path in chosen or is_another_build(each)]


def _has_mangled_entry(image: Image, entry: str | None) -> bool:
    """A function in a namespace or class may share the name by chance, so it must take ORT's types."""
    likely = (name for name in image.exports if "Ort" in name or not _SCOPED.match(name))
    return mangled_entry(likely, entry) is not None


def _starts_like_binary(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return format_of(file.read(8)) is not None
    except OSError:
        return False


def _stem(path: str) -> str:
    return os.path.basename(path).casefold().removeprefix("lib").partition(".")[0]
