"""`ortintrospect scan` and `docs`: what is in a library, and the skeleton of a docs file for it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import click

import ortintrospect
from ortintrospect import _docs, _fuzz, _output
from ortintrospect._scan import ScanOptions, describe_skipped, resolve, scan_each
from ortintrospect._util import count, did_you_mean, inert_json, near, printable
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
from ortintrospect.errors import InputError, UnknownOpError

if TYPE_CHECKING:  # A scan imports the data model while its worker starts.
    from ortintrospect.library import Libraries, Library
    from ortintrospect.schema import Op

_MOST_DRIFT_WARNINGS = 5


@click.command(
    "scan",
    epilog=options.examples(
        "scan libcustom.so", "scan libcustom.so --op Foo --run", "scan libcustom.so -o ops.json"
    ),
)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option("--op", "names", multiple=True, metavar="NAME", help="Show only this op, in full.")
@click.option("-o", "--output", metavar="FILE", help="Also save the manifest to this file.")
@click.option("--run", is_flag=True, help="Run the kernels, and record what they need and compute.")
@click.option("--keep-examples", is_flag=True, help="Let the manifest hold the values of --example models.")
@options.seed
@options.docs
@options.loading_and_probing
@options.as_json
def scan(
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
        _output.print_error(failure.error)
    for line in describe_skipped(scanned.skipped):
        _output.warn(line)
    warn_of_drift(scanning, scanned)
    libraries = _with_only(scanned, names) if names and scanned else list(scanned)
    if run:
        libraries = [_fuzz.with_runs(library, scanning, seed) for library in libraries]
    for library in libraries:
        for warning in _output.scan_warnings(library):
            _output.warn(warning)
    if output and not scanned.failures:  # before stdout, whose reader may leave early
        ortintrospect.save_manifest(libraries, output)
    if as_json and libraries:
        from ortintrospect.manifest import dumps  # A plain scan is timed, and does without it.

        print(inert_json(dumps(libraries)), end="")
    elif names:
        _print_in_full(libraries, run)
    else:
        for library in _output.with_blank_lines(libraries):
            _output.print_library(library)
    if not as_json and _output.has_untried_optionals(op for library in libraries for op in library.ops):
        scope, hint = (" on an op that did not run", "") if run else ("", " --run finds out.")
        _output.print_text(
            f"\nA ?{scope} is only declared optional: the kernel may need the value even so.{hint}"
        )
    if output and scanned.failures:
        raise InputError(
            f"{output} was not written, because a scan failed.", "Fix or leave out that library."
        )
    if scanned.failures:
        sys.exit(2)


def _with_only(libraries: Sequence[Library], names: Sequence[str]) -> list[Library]:
    """Keep only the ops with these names, and the libraries that have one. Each name must be known."""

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
    for library, op in _output.with_blank_lines((each, op) for each in libraries for op in each.ops):
        _output.print_op(op)
        print()
        _output.print_heading("In Python")
        print(_output.usage_snippet(library, op, was_run=was_run))


def warn_of_drift(scanning: ScanOptions, libraries: Libraries) -> None:
    """Warn of the parts of the docs file that contradict the libraries, and so are not used."""
    if not scanning.docs or not libraries or libraries.failures:
        return
    ops = [op for library in libraries for op in library.ops]
    if scanning.docs.ops and not any(map(scanning.docs.about, ops)):
        _output.warn(f"{scanning.docs.path} describes none of these ops, and is not used.")
        return
    found = list(_docs.contradictions(scanning.docs, ops))
    for drift in found[:_MOST_DRIFT_WARNINGS]:
        _output.warn(drift.message)
    if (more := len(found) - _MOST_DRIFT_WARNINGS) > 0:
        _output.warn(f"`ortintrospect verify` lists {count(more, 'more place')} where it has drifted.")


@click.command(
    "docs", epilog=options.examples("docs libcustom.so -o ops.toml", "docs libcustom.so --run -o ops.toml")
)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option("-o", "--output", metavar="FILE", help="Write this file. If it exists, only add what it lacks.")
@click.option("--run", is_flag=True, help="Run the kernels, to fill in which inputs are required.")
@options.seed
@options.loading_and_probing
def docs(targets: tuple[str, ...], output: str | None, run: bool, seed: int, **how: Keyword) -> None:
    """Write a docs file with blanks for names and descriptions.

    TARGET is a library, a manifest, a wheel, a folder or an installed package. Other commands take the
    file as --docs.
    """
    libraries = resolve(targets, scanning := ScanOptions(**how))
    if run:
        libraries = tuple(
            _fuzz.with_runs(library, scanning, seed, keeps_results=False) for library in libraries
        )
    if output is None or output == "-":
        _output.print_file(_docs.new_skeleton(libraries))
    else:
        added = _docs.write_skeleton(libraries, output)
        _output.print_text(
            f"Added {count(added, 'entry', 'entries')} to {printable(output)}.", file=sys.stderr
        )
