"""`ortintrospect scan`: what is in a library."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

import click

from ortintrospect._output import (
    apart,
    clean,
    describe_blocked,
    has_untried_optionals,
    print_error,
    print_heading,
    print_op,
    print_ops,
    print_text,
    warn,
)
from ortintrospect._scan import ScanOptions, describe_skipped, scan_each
from ortintrospect._semantics import needs
from ortintrospect._util import count, did_you_mean, inert_json, near, printable
from ortintrospect.cli import options
from ortintrospect.cli.docs_warnings import warn_of_drift
from ortintrospect.cli.options import Keyword
from ortintrospect.errors import InputError, UnknownOpError
from ortintrospect.library import Library
from ortintrospect.schema import Op


@click.command(
    "scan",
    epilog=options.examples(
        "scan libcustom.so", "scan libcustom.so --op Foo --run", "scan libcustom.so -o ops.json"
    ),
)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option("--op", "names", multiple=True, metavar="NAME", help="Show only this op, in full.")
@click.option("-o", "--output", metavar="FILE", help="Also save the manifest to this file.")
@click.option("--run", is_flag=True, help="Run the kernels, and record which parameters and ranks they need.")
@click.option("--keep-examples", is_flag=True, help="Let the manifest hold the values of --example models.")
@options.seed
@options.docs
@options.loading_and_probing
@options.as_json
def command(
    targets: tuple[str, ...],
    names: tuple[str, ...],
    output: str | None,
    run: bool,
    seed: int,
    as_json: bool,
    **how: Keyword,
) -> None:
    """List the ops of custom-op libraries.

    This runs their code. TARGET is a library, a manifest, a wheel, a folder or an installed package.
    """
    scanned = scan_each(targets, scanning := ScanOptions(**how))
    for failure in scanned.failures:
        print_error(failure.error)
    for line in describe_skipped(scanned.skipped):
        warn(line)
    warn_of_drift(scanning, scanned)
    libraries = _only(scanned, names) if names and scanned else list(scanned)
    if run:
        from ortintrospect._fuzz import with_runs

        libraries = [with_runs(library, scanning, seed) for library in libraries]
    for library in libraries:
        for doubt in _doubts(library):
            warn(f"{library.name} {doubt}.")
        for gap in describe_blocked(library.ops):
            warn(f"{library.name}: not checked: {gap}")
        for gap in library.not_run:
            warn(f"{library.name}: not {gap}")
    if output and not scanned.failures:  # before stdout, whose reader may leave early
        from ortintrospect.manifest import save_manifest

        save_manifest(libraries, output)
    if as_json and libraries:
        from ortintrospect.manifest import dumps

        print(inert_json(dumps(libraries)), end="")
    elif names:
        _print_in_full(libraries, run)
    else:
        for library in apart(libraries):
            _print_library(library)
    if not as_json and has_untried_optionals(op for library in libraries for op in library.ops):
        scope, hint = (" on an op that did not run", "") if run else ("", " --run finds out.")
        print_text(f"\nA ?{scope} is only declared optional: the kernel may need the value even so.{hint}")
    if output and scanned.failures:
        raise InputError(
            f"{output} was not written, because a scan failed.", "Fix or leave out that library."
        )
    if scanned.failures:
        sys.exit(2)


def _only(libraries: Sequence[Library], names: Sequence[str]) -> list[Library]:
    def spellings(op: Op) -> tuple[str, str]:
        return op.name, f"{op.domain}::{op.name}"

    known = [spelling for library in libraries for op in library.ops for spelling in spellings(op)]
    for name in names:
        if name not in known:
            remedy = did_you_mean(near(name, known)) or "Leave out --op to list them."
            raise UnknownOpError(f"There is no op {name}.", remedy)
    kept = (
        replace(each, ops=tuple(op for op in each if set(spellings(op)) & set(names))) for each in libraries
    )
    return [library for library in kept if library.ops]


def _print_in_full(libraries: Sequence[Library], was_run: bool) -> None:
    from ortintrospect._output import usage_snippet

    for library, op in apart((each, op) for each in libraries for op in each.ops):
        print_op(op)
        print()
        print_heading("In Python")
        print(usage_snippet(library, op, was_run=was_run))


def _doubts(library: Library) -> Iterator[str]:
    if library.unanswered_calls:
        calls = ", ".join(library.unanswered_calls)
        yield f"called {calls}, which ortintrospect does not implement, so its list of ops may be short"
    if library.asks_for_providers:
        yield "asks for the providers, so a build with others than Azure and the CPU may get other ops"
    if library.unlinked:
        yield "uses OrtGetApiBase unlinked, as without ORT_API_MANUAL_INIT, so Python cannot register it"
    for domain in library.domain_objects:
        if domain.kernels and not domain.times_added:
            yield f"filled the domain '{domain.name}' but never added it, so no runtime sees its ops"
    for op in library.ops:
        for missing in dict.fromkeys(name for kernel in op.kernels for name in kernel.missing_callbacks):
            yield f"has a null {missing} in {op.qualified_name}, which ONNX Runtime will call"


def _print_library(library: Library) -> None:
    print_heading(library.summary)
    if library.package:
        print_text(printable(f"From the package {library.package}"))
    for factory in library.factories:
        name, vendor, version = (
            text or "unknown" for text in (factory.name, factory.vendor, factory.version)
        )
        facts = f"vendor {vendor}, version {version}, API {factory.api_version}"
        print_text(
            printable(f"Plugin execution provider {name}: {facts}, {count(len(factory.domains), 'domain')}")
        )
    if (need := needs.of_library(library)) and (library.ops or library.factories):
        print_text(f"Needs {needs.in_words(need)}")
    if library.stubbed:
        print_text(printable(f"Loaded with stubs for {', '.join(library.stubbed)}"))
    if library.doc:
        print_text("\n" + printable(clean(library.doc), keep="\n"), hanging=0)
    by_domain: dict[str, list[Op]] = {}
    for op in library.ops:
        by_domain.setdefault(op.domain, []).append(op)
    for domain, ops in by_domain.items():
        print()
        print_heading(f"{domain or '(default domain)'}: {count(len(ops), 'op')}")
        print_ops(sorted(ops, key=lambda op: op.name))
    if library.ops:
        marks = (
            "* required attribute, ... there may be more" if library.probed else "Attributes were not probed"
        )
        print_text(f"\n{marks}. --op NAME shows an op in full.")
