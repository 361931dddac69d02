"""Which file defines a DLL's entry point. GetProcAddress searches no dependency, but follows a forward."""

import os
from collections.abc import Iterable, Sequence

from ortintrospect._binary.windows.contents import exports_of, read_dll
from ortintrospect._semantics import entry_names


def find_entry(path: str, entry: str | None) -> str | None:
    exports = exports_of(path)
    return next((name for name in entry_names(entry) if name in exports), None)


def fronts_and_parts(
    libraries: Iterable[str], exporters: Sequence[str], entry: str | None
) -> tuple[list[str], list[str]]:
    """The libraries to scan although they export no entry point, which are none, and the exporters not to.

    One that merely forwards its entry point to an exporter beside it has that one's ops.
    """
    targets = {os.path.normcase(file): _forwarded_to(file, entry) for file in exporters}
    definers = {file for file, target in targets.items() if target is None}
    return [], [file for file in exporters if targets[os.path.normcase(file)] in definers]


def _forwarded_to(path: str, entry: str | None) -> str | None:
    """The file beside it to which it passes on its entry point under the same name."""
    image, name = read_dll(path), find_entry(path, entry)
    if image is None or name is None or name not in image.forwards:
        return None
    library, symbol = image.forwards[name]
    return os.path.normcase(os.path.join(os.path.dirname(path), library)) if symbol == name else None
