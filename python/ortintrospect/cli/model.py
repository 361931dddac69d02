"""`ortintrospect model show`, `set` and `stamp`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

from ortintrospect._model import entries, inspection
from ortintrospect._model.metadata import set_metadata
from ortintrospect._model.reading import read_model
from ortintrospect._render.console import print_json, warn
from ortintrospect._stamp import stamp_model
from ortintrospect._util.text import count, printable, spelt
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
from ortintrospect.errors import ModelWarning

_output = click.option("-o", "--output", metavar="OUT", help="Write a copy, and leave MODEL as it is.")


@click.group("model")
def command() -> None:
    """Show what is in a model, or change its metadata."""


@command.command()
@click.argument("model")
@options.as_json
def show(model: str, as_json: bool) -> None:
    """Print inputs, outputs, opsets, metadata, ops and weights. Needs no runtime and no library."""
    found = read_model(model)
    if as_json:
        print_json(spelt(inspection.document(found)))
    else:
        print(found)
    for problem in inspection.problems(found):
        warn(problem)


@command.command("set")
@click.argument("model")
@click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--from", "files", multiple=True, metavar="FILE", help="Take entries from a JSON or TOML file.")
@click.option("--replace", is_flag=True, help="Drop all present entries first.")
@click.option("--remove", multiple=True, metavar="KEY", help="Drop this entry.")
@_output
def set_(
    model: str,
    words: tuple[str, ...],
    files: tuple[str, ...],
    replace: bool,
    remove: tuple[str, ...],
    output: str | None,
) -> None:
    """Add, change or remove metadata entries. All other bytes stay as they are."""
    if not (words or files or replace or remove):
        raise click.UsageError("Give KEY=VALUE, --from, --remove or --replace.")
    values = {key: value for file in files for key, value in entries.from_file(file).items()}
    values.update(entries.from_words(words))
    with _printing_warnings():
        written = set_metadata(model, values, replace=replace, remove=remove, output=output)
    _tell(f"{output or model} has {count(len(written), 'metadata entry', 'metadata entries')}.")


@command.command()
@click.argument("model")
@options.libraries
@_output
@options.loading
def stamp(model: str, libraries: tuple[str, ...], output: str | None, **how: Keyword) -> None:
    """Record in the metadata which libraries and ops the model needs."""
    if not libraries:
        raise click.UsageError("Give at least one --lib.")
    with _printing_warnings():
        written = stamp_model(model, libraries, output=output, **how)
    for name, ops in written.items():
        _tell(f"{output or model} needs {name} for {', '.join(ops)}.")


def _tell(message: str) -> None:
    """On stderr, because the model itself may be going to stdout."""
    click.echo(printable(message), err=True)


@contextmanager
def _printing_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ModelWarning)
        yield
    for each in caught:
        warn(str(each.message))
