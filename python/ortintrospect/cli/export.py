"""`ortintrospect export`: an operator reference, written from the binaries."""

from __future__ import annotations

import sys

import click

from ortintrospect import _scan as scanner
from ortintrospect._ort.catalog import catalog
from ortintrospect._render import console as output
from ortintrospect._render import html as page
from ortintrospect._render import markdown
from ortintrospect._util.writing import replacing
from ortintrospect.cli import options
from ortintrospect.library import Libraries

_FORMATS = {"markdown": markdown.render, "html": page.render}


@click.command("export")
@click.argument("targets", nargs=-1, metavar="TARGET...")
@click.option(
    "--format", "form", type=click.Choice(list(_FORMATS)), help="Default: html for -o *.html, else markdown."
)
@click.option("-o", "--output", "path", metavar="OUT", help="Write this file instead of printing.")
@click.option("--builtins", is_flag=True, help="Add the installed ONNX Runtime's own ops.")
@click.option("--title", default="Operator reference", show_default=True, help="The page's title.")
@options.probing
@options.loading
@click.pass_context
def command(
    ctx: click.Context,
    /,
    targets: tuple[str, ...],
    form: str | None,
    path: str | None,
    builtins: bool,
    title: str,
    no_probe: bool,
    examples: tuple[str, ...],
    entry: str | None,
    imports: tuple[str, ...],
    stub_missing: bool,
    timeout: float,
) -> None:
    """Write an operator reference in Markdown, or as one searchable HTML page.

    TARGET is a library, a manifest, a wheel, a folder or an installed package.
    """
    if not targets and not builtins:
        raise click.UsageError("Give a TARGET, or --builtins.")
    scanned = Libraries()
    if targets:
        scanned = scanner.scan_each(
            targets,
            probe=not no_probe,
            examples=examples,
            entry=entry,
            imports=imports,
            timeout=timeout,
            stub_missing=stub_missing,
        )
    for failure in scanned.failures:
        print(f"error: {failure.error}", file=sys.stderr)
    if scanned.failures and not scanned:
        ctx.exit(2)
    known = catalog(*scanned, builtins=builtins, timeout=timeout).with_docs()
    if known.kernels_unknown:
        output.warn(f"The built-in ops' kernels are unknown: {known.kernels_unknown}.")
    form = form or ("html" if (path or "").lower().endswith((".html", ".htm")) else "markdown")
    content = _FORMATS[form](known, title, [failure.name for failure in scanned.failures]).encode()
    if path in (None, "-"):
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    else:
        with replacing(str(path)) as file:
            file.write(content)
    ctx.exit(2 if scanned.failures else 0)
