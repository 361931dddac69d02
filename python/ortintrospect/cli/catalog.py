"""`ortintrospect ops` and `export`: searching the catalog of ops, and writing it out."""

import os
import sys
from collections.abc import Sequence

import click

from ortintrospect._binary import loader
from ortintrospect._features.export import FORMATS, choose_format, render
from ortintrospect._output import (
    print_error,
    print_file,
    print_heading,
    print_json,
    print_op,
    print_ops,
    print_text,
    warn,
    with_blank_lines,
)
from ortintrospect._runtime import Catalog, catalog
from ortintrospect._scan import ScanOptions, resolve, scan_each
from ortintrospect._util import did_you_mean, near, printable
from ortintrospect._writing import replacing
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
from ortintrospect.cli.scanning import warn_of_drift
from ortintrospect.library import Library
from ortintrospect.schema import Op


@click.command("ops", epilog=options.examples("ops Attention", "ops --lib libcustom.so --no-builtins"))
@click.argument("pattern", default="")
@options.libraries
@click.option("--all-versions", is_flag=True, help="List every version of an op, not only the newest.")
@click.option("--domain", metavar="NAME", help="Only this domain; ai.onnx is the default one.")
@click.option("--provider", metavar="NAME", help="Only ops with a kernel for this provider, like cpu.")
@click.option("--opset", type=click.IntRange(min=0), metavar="N", help="The ops as they are in this opset.")
@click.option("--in-docs", is_flag=True, help="Search the ops' documentation too.")
@click.option("--no-builtins", is_flag=True, help="Only the libraries' ops. Needs no ONNX Runtime.")
@options.docs
@options.loading_and_probing
@options.as_json
def ops(pattern: str, libraries: tuple[str, ...], no_builtins: bool, as_json: bool, **how: Keyword) -> None:
    """List and search ONNX, contrib and custom ops.

    PATTERN is part of a name, or a glob like 'com.microsoft::*Attention'. An op that it names exactly is
    shown in full.
    """
    if no_builtins and not libraries:
        raise click.UsageError("--no-builtins leaves nothing to list without --lib.")
    filters = {name: how.pop(name) for name in ("all_versions", "domain", "provider", "opset", "in_docs")}
    known = _make_catalog(resolve(libraries, ScanOptions(**how)), not no_builtins, how["timeout"])
    found = known.search(pattern, **filters)
    if as_json or filters["in_docs"] or _named(found, pattern):
        found = known.with_docs().search(pattern, **filters)
    if not found:
        message = _explain_no_match(known, pattern, filters["domain"], filters["provider"])
        print_text(printable(message), file=sys.stderr)
    if as_json:
        print_json(known.to_json(found))
    elif found:
        _print_matches(found, pattern, known.kernels_unknown)


def _named(ops: Sequence[Op], pattern: str) -> list[Op]:
    """Pick the ops to show in full: those that the pattern names exactly, or else its only match."""
    if not pattern:
        return []
    wanted = pattern.removeprefix("ai.onnx::").removeprefix("::")
    named = [op for op in ops if op.qualified_name == wanted] or [op for op in ops if op.name == wanted]
    return named or list(ops if len(ops) == 1 else ())


def _print_matches(ops: Sequence[Op], pattern: str, kernels_unknown: str | None) -> None:
    named = _named(ops, pattern)
    for op in with_blank_lines(named):
        print_op(op, kernels_unknown)
    shown = set(map(id, named))
    if others := [op for op in ops if id(op) not in shown]:
        if named:
            print()
            print_heading("Other matches")
        print_ops(others, origin=True)


def _explain_no_match(known: Catalog, pattern: str, domain: str | None, provider: str | None) -> str:
    """Say which of the filters left no op, with a suggestion if there is one."""
    if domain is not None and not known.search(domain=domain):
        message, similar = f"No op is in the domain {domain}.", near(domain, ("ai.onnx", *known.domains))
    elif provider is not None and not known.search(provider=provider, all_versions=True):
        providers = dict.fromkeys(name for op in known.all_versions for name in op.providers)
        message, similar = f"No op is known to have a kernel for {provider}.", list(providers)
    elif known.search(pattern):
        message, similar = "No op passes all the filters.", []
    else:
        message = f"No op matches {pattern}." if pattern else "There are no ops."
        similar = known.suggest(pattern)
    return f"{message} {did_you_mean(similar)}".strip()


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
    type=click.Choice(FORMATS),
    help="Default: by the suffix of OUT, else markdown.",
)
@click.option("-o", "--output", "path", metavar="OUT", help="Write this file instead of printing.")
@click.option("--builtins", is_flag=True, help="Add the installed ONNX Runtime's own ops.")
@click.option("--title", help="The page's title. Default: the docs file's, or Operator reference.")
@options.docs
@options.loading_and_probing
def export(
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
    form = choose_format(form, path, builtins)
    scanned = scan_each(targets, scanning := ScanOptions(**how))
    for failure in scanned.failures:
        print_error(failure.error)
    if scanned.failures and not scanned:
        sys.exit(2)
    warn_of_drift(scanning, scanned)
    known = _make_catalog(scanned, builtins, how["timeout"])
    content = render(known, form, title, [failure.name for failure in scanned.failures])
    if path is None or path == "-":
        print_file(content)
    else:
        with replacing(path) as file:
            file.write(content.encode())
        stem = os.path.basename(path).removesuffix(".py")
        rival = stem + loader.MODULE_SUFFIX
        if form == "python" and any(library.name == rival for library in scanned):
            warn(f"Beside {rival}, `import {stem}` finds the library. Give the module another name.")
    sys.exit(2 if scanned.failures else 0)


def _make_catalog(libraries: Sequence[Library], builtins: bool, timeout: float | None) -> Catalog:
    known = catalog(*libraries, builtins=builtins, timeout=timeout)
    if known.kernels_unknown:
        warn(f"The built-in ops' kernels are unknown: {known.kernels_unknown}.")
    return known
