"""`ortintrospect export`: an operator reference or typed wrappers, written from the binaries."""

import os
import sys

import click

from ortintrospect._binary import names
from ortintrospect._features import export as _export
from ortintrospect._output import console
from ortintrospect._runtime import catalog
from ortintrospect._scan import ScanOptions, scan_each
from ortintrospect.cli import options
from ortintrospect.cli.docs_warnings import warn_of_drift
from ortintrospect.cli.options import Keyword


@click.command(
    "export",
    epilog=options.examples(
        "export libcustom.so --docs ops.toml -o ops.html",
        "export libcustom.so --format python -o custom_ops.py",
    ),
)
@click.argument("targets", nargs=-1, metavar="TARGET...")
@click.option(
    "--format",
    "form",
    type=click.Choice(_export.FORMATS),
    help="Default: by the suffix of OUT, else markdown.",
)
@click.option("-o", "--output", "path", metavar="OUT", help="Write this file instead of printing.")
@click.option("--builtins", is_flag=True, help="Add the installed ONNX Runtime's own ops.")
@click.option("--title", help="The page's title. Default: the docs file's, or Operator reference.")
@options.docs
@options.loading_and_probing
def command(
    targets: tuple[str, ...],
    form: str | None,
    path: str | None,
    builtins: bool,
    title: str | None,
    **how: Keyword,
) -> None:
    """Write an operator reference, or typed Python wrappers.

    The reference is Markdown, or one searchable HTML page. TARGET is a library, a manifest, a wheel, a
    folder or an installed package.
    """
    if not targets and not builtins:
        raise click.UsageError("Give a TARGET, or --builtins.")
    form = _export.choose_format(form, path, builtins)
    scanned = scan_each(targets, scanning := ScanOptions(**how))
    for failure in scanned.failures:
        console.print_error(failure.error)
    if scanned.failures and not scanned:
        sys.exit(2)
    warn_of_drift(scanning, scanned)
    known = catalog(*scanned, builtins=builtins, timeout=how["timeout"])
    if known.kernels_unknown:
        console.warn(f"The built-in ops' kernels are unknown: {known.kernels_unknown}.")
    content = _export.render(known, form, title, [failure.name for failure in scanned.failures])
    if path is None or path == "-":
        console.print_file(content)
    else:
        _export.save(content, path)
        stem = os.path.basename(path).removesuffix(".py")
        rival = stem + names.MODULE_SUFFIX
        if form == "python" and any(library.name == rival for library in scanned):
            console.warn(f"Beside {rival}, `import {stem}` finds the library. Give the module another name.")
    sys.exit(2 if scanned.failures else 0)
