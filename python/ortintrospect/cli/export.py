"""`ortintrospect export`: an operator reference, written from the binaries."""

import sys

import click

from ortintrospect._ort.catalog import catalog
from ortintrospect._render import console, html, markdown
from ortintrospect._scan.options import ScanOptions
from ortintrospect._scan.scans import scan_each
from ortintrospect._util.writing import replacing
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword

_FORMATS = {"markdown": markdown.render, "html": html.render}


@click.command("export")
@click.argument("targets", nargs=-1, metavar="TARGET...")
@click.option(
    "--format", "form", type=click.Choice(list(_FORMATS)), help="Default: html for -o *.html, else markdown."
)
@click.option("-o", "--output", "path", metavar="OUT", help="Write this file instead of printing.")
@click.option("--builtins", is_flag=True, help="Add the installed ONNX Runtime's own ops.")
@click.option("--title", default="Operator reference", show_default=True, help="The page's title.")
@options.loading_and_probing
def command(
    targets: tuple[str, ...], form: str | None, path: str | None, builtins: bool, title: str, **how: Keyword
) -> None:
    """Write an operator reference in Markdown, or as one searchable HTML page.

    TARGET is a library, a manifest, a wheel, a folder or an installed package.
    """
    if not targets and not builtins:
        raise click.UsageError("Give a TARGET, or --builtins.")
    scanned = scan_each(targets, ScanOptions(**how))
    for failure in scanned.failures:
        print(f"error: {failure.error}", file=sys.stderr)
    if scanned.failures and not scanned:
        sys.exit(2)
    known = catalog(*scanned, builtins=builtins, timeout=how["timeout"]).with_docs()
    if known.kernels_unknown:
        console.warn(f"The built-in ops' kernels are unknown: {known.kernels_unknown}.")
    form = form or ("html" if (path or "").lower().endswith((".html", ".htm")) else "markdown")
    content = _FORMATS[form](known, title, [failure.name for failure in scanned.failures]).encode()
    if path in (None, "-"):
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    else:
        with replacing(str(path)) as file:
            file.write(content)
    sys.exit(2 if scanned.failures else 0)
