"""`export`: a reference page or a module of wrappers, written from the binaries."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ortintrospect import _output
from ortintrospect._runtime import Catalog, catalog
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._util import StrPath, protecting_inputs
from ortintrospect._writing import replacing
from ortintrospect.errors import InputError
from ortintrospect.library import Targets

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ortintrospect._scan import ScanKeywords

FORMATS = ("markdown", "html", "python")
_SUFFIXES = {".html": "html", ".htm": "html", ".py": "python"}


def export(
    lib: Targets = (),
    output: StrPath | None = None,
    *,
    format: str | None = None,
    builtins: bool = False,
    title: str | None = None,
    **options: Unpack[ScanKeywords],
) -> str:
    """Write an operator reference in "markdown" or "html", or a "python" module of typed wrappers.

    The text is returned, and written to `output` if there is one, whose suffix gives the default format.
    `builtins` adds the installed ONNX Runtime's own ops to a reference. `options` are those of `scan`.
    """
    chosen = choose_format(format, output, builtins)
    with protecting_inputs():
        libraries = resolve(lib, how := ScanOptions(**options))
        if not libraries and not builtins:
            raise InputError("There is nothing to export.", "Give a library, or builtins=True.")
        content = render(catalog(*libraries, builtins=builtins, timeout=how.timeout), chosen, title)
        if output is not None:
            with replacing(output) as file:
                file.write(content.encode())
    return content


def choose_format(given: str | None, output: StrPath | None, builtins: bool) -> str:
    """Return the format that was given, or else the one that the output's suffix stands for."""
    chosen = given or _SUFFIXES.get(os.path.splitext(output or "")[1].lower(), "markdown")
    if chosen not in FORMATS:
        raise InputError(f"There is no format {chosen}.", f"Give one of {', '.join(FORMATS)}.")
    if builtins and chosen == "python":
        raise InputError("Wrappers are written only for the ops of libraries.", "Leave out --builtins.")
    return chosen


def render(known: Catalog, format: str, title: str | None, unread: Sequence[str] = ()) -> str:
    """Write the catalog in one of `FORMATS`. `unread` names the libraries that could not be scanned."""
    if format == "python":
        return _output.render_wrappers(known.libraries, title)
    renderer = _output.render_html if format == "html" else _output.render_markdown
    return renderer(known.with_docs(), title, unread)
