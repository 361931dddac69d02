"""Stubs for a DLL's missing dependencies, so that it loads without them. Runs in a worker."""

import ctypes
import glob
import os
import tempfile
from collections.abc import Callable

from ortintrospect._binary.pe import Symbol
from ortintrospect._binary.windows.dependencies import find_dependencies, key_of, read_links
from ortintrospect._binary.windows.names import LIBRARY_NAME
from ortintrospect._binary.windows.pe_writer import stub_library
from ortintrospect.errors import LoadError


def load_stubs(path: str, scratch: Callable[[], str]) -> tuple[str, ...]:
    """Load a stub for each dependency of `path` that is missing, and return their names.

    The loader takes a module that it already has for a dependency with the same base name. The native core
    redirects every import of OrtGetApiBase, so a stub's is never called.
    """
    dependencies = find_dependencies(path)
    # An import that has a folder in its name would not be served by a stub.
    missing = {key: each.name for key, each in dependencies.missing.items() if key == os.path.basename(key)}
    if not missing:
        return ()
    # A stub cannot be added to once it is loaded, so it also serves the DLLs that may be loaded later.
    files = glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "*"))
    neighbours = [read_links(file) for file in files if LIBRARY_NAME.search(file)]
    symbols: dict[str, dict[Symbol, None]] = {key: {} for key in missing}
    for links in filter(None, (*dependencies.found.values(), *neighbours)):
        for name, imported in links.imports.items():
            symbols.get(key_of(name), {}).update(dict.fromkeys(imported))
    for key, name in missing.items():
        _load(key, stub_library(name, symbols[key]), scratch())
    return tuple(sorted(missing.values()))


def _load(name: str, image: bytes, folder: str) -> None:
    try:
        path = os.path.join(tempfile.mkdtemp(prefix="stub-", dir=folder), name)
        with open(path, "wb") as file:
            file.write(image)
        ctypes.CDLL(path)
    except OSError as error:
        raise LoadError(
            f"Cannot load a stub for {name}: {error}.",
            "Set TEMP to a folder that has room, and from which DLLs may be loaded.",
        ) from None
