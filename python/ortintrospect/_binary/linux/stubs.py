"""Stubs for a library's missing dependencies, so that it loads without them."""

import ctypes
import os
import tempfile
from collections.abc import Callable

from ortintrospect._binary.elf import Elf, Import
from ortintrospect._binary.linux.dependencies import Dependencies, find_dependencies
from ortintrospect._binary.linux.elf_writer import stub_library
from ortintrospect._binary.linux.later_loads import find_named, find_neighbours
from ortintrospect._util import encode
from ortintrospect.errors import LoadError


def load_stubs(path: str, scratch: Callable[[], str]) -> tuple[str, ...]:
    """Load a stub for each dependency of `path` that is missing, and return their names.

    The loader takes an object that it already has for a dependency with the same SONAME. They are loaded
    locally, so whatever the process exports, our OrtGetApiBase above all, comes before them.
    """
    dependencies = find_dependencies(path)
    if not dependencies.missing:
        return ()
    # A stub cannot be added to once it is loaded, so it is made for all that may come to need it.
    named = find_named(dependencies)
    names = tuple(dict.fromkeys(name for load in (dependencies, *named) for name in load.missing))
    loads = [dependencies, *named, *find_neighbours(path, dependencies)]
    libraries = [elf for load in loads for elf in load.found.values()]
    imports = dict.fromkeys(symbol for library in libraries for symbol in library.imports)
    for name in names:
        versions = {version for elf in libraries for file, version in elf.versions.values() if file == name}
        symbols = [symbol for symbol in imports if symbol.file == name]
        for load in loads:  # These name no file, and any will do: one load has one scope.
            if name == next((each for each in names if each in load.missing), None):
                symbols += _undefined(load, list(load.found.values()) if load is dependencies else libraries)
        _load(name, stub_library(name, sorted(versions), list(dict.fromkeys(symbols))), scratch())
    return tuple(sorted(map(os.path.basename, names)))  # a manifest holds no absolute path


def _undefined(dependencies: Dependencies, scope: list[Elf]) -> list[Import]:
    """The imports that nothing defines. A stub must never hide a real definition later in the scope."""
    process = ctypes.CDLL(None)
    dlsym = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)(("dlsym", process))
    handles = [library._handle for library in (process, *dependencies.loaded)]
    return [
        symbol
        for library in dependencies.found.values()
        for symbol in library.imports
        if symbol.file is None
        and not any(symbol.name in elf.exports for elf in scope)
        and not any(dlsym(handle, encode(symbol.name)) for handle in handles)
    ]


def _load(name: str, image: bytes, folder: str) -> None:
    try:
        descriptor, path = tempfile.mkstemp(".so", "stub-", folder)
        with open(descriptor, "wb") as file:
            file.write(image)
        ctypes.CDLL(path, os.RTLD_LOCAL)
    except OSError as error:
        raise LoadError(
            f"Cannot load a stub for {name}: {error}.",
            "Set TMPDIR to a folder that has room and is not mounted noexec.",
        ) from None
