"""`ortintrospect docs`: the skeleton of a docs file."""

import sys

import click

from ortintrospect._docs import new_skeleton, write_skeleton
from ortintrospect._output import print_file, print_text
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._util import count, printable
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword


@click.command(
    "docs", epilog=options.examples("docs libcustom.so -o ops.toml", "docs libcustom.so --run -o ops.toml")
)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option("-o", "--output", metavar="FILE", help="Write this file. If it exists, only add what it lacks.")
@click.option("--run", is_flag=True, help="Run the kernels, to fill in which inputs are required.")
@options.seed
@options.loading_and_probing
def command(targets: tuple[str, ...], output: str | None, run: bool, seed: int, **how: Keyword) -> None:
    """Write a docs file with blanks for names and descriptions.

    TARGET is a library, a manifest, a wheel, a folder or an installed package. Other commands take the
    file as --docs.
    """
    libraries = resolve(targets, scanning := ScanOptions(**how))
    if run:
        from ortintrospect._fuzz import with_runs

        libraries = tuple(with_runs(library, scanning, seed) for library in libraries)
    if output is None or output == "-":
        print_file(new_skeleton(libraries))
    else:
        added = write_skeleton(libraries, output)
        print_text(f"Added {count(added, 'entry', 'entries')} to {printable(output)}.", file=sys.stderr)
