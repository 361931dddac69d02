"""`ortintrospect ops`: list and search built-in and custom ops."""

import sys
from collections.abc import Sequence

import click

from ortintrospect._output import console, print_op, print_ops
from ortintrospect._runtime import Catalog, catalog
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._util import did_you_mean, near, printable
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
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
def command(
    pattern: str, libraries: tuple[str, ...], no_builtins: bool, as_json: bool, **how: Keyword
) -> None:
    """List and search ONNX, contrib and custom ops.

    PATTERN is part of a name, or a glob like 'com.microsoft::*Attention'. An op that it names exactly is
    shown in full.
    """
    if no_builtins and not libraries:
        raise click.UsageError("--no-builtins leaves nothing to list without --lib.")
    filters = {name: how.pop(name) for name in ("all_versions", "domain", "provider", "opset", "in_docs")}
    known = catalog(*resolve(libraries, ScanOptions(**how)), builtins=not no_builtins, timeout=how["timeout"])
    if known.kernels_unknown:
        console.warn(f"The built-in ops' kernels are unknown: {known.kernels_unknown}.")
    ops = known.search(pattern, **filters)
    if as_json or filters["in_docs"] or _named(ops, pattern):
        ops = known.with_docs().search(pattern, **filters)
    if not ops:
        console.print_text(
            printable(_nothing(known, pattern, filters["domain"], filters["provider"])), file=sys.stderr
        )
    if as_json:
        console.print_json(known.to_json(ops))
    elif ops:
        _print(ops, pattern, known.kernels_unknown)


def _named(ops: Sequence[Op], pattern: str) -> list[Op]:
    """The ops to show in full: those that the pattern names, or else its only match."""
    if not pattern:
        return []
    wanted = pattern.removeprefix("ai.onnx::").removeprefix("::")
    named = [op for op in ops if op.qualified_name == wanted] or [op for op in ops if op.name == wanted]
    return named or list(ops if len(ops) == 1 else ())


def _print(ops: Sequence[Op], pattern: str, kernels_unknown: str | None) -> None:
    named = _named(ops, pattern)
    for op in console.apart(named):
        print_op(op, kernels_unknown)
    shown = set(map(id, named))
    if others := [op for op in ops if id(op) not in shown]:
        if named:
            print()
            console.print_heading("Other matches")
        print_ops(others, origin=True)


def _nothing(known: Catalog, pattern: str, domain: str | None, provider: str | None) -> str:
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
