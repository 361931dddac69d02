"""`ortintrospect model show`, `set`, `stamp` and `annotate`."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress

import click

from ortintrospect._features.stamp import stamp_model
from ortintrospect._model import (
    MetadataEdit,
    apply_edit,
    entries_from_words,
    read_entry_file,
    read_model,
    reading_problems,
)
from ortintrospect._output import print_json, print_text, warn
from ortintrospect._util import count, printable
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
from ortintrospect.errors import ModelWarning

_output = click.option(
    "-o", "--output", metavar="OUT", help="Write a copy with its external data, and leave MODEL as it is."
)


@click.group(
    "model",
    epilog=options.examples(
        "model show model.onnx",
        "model set model.onnx author=Kim",
        "model annotate model.onnx --lib libcustom.so -o out.onnx",
    ),
)
def command() -> None:
    """Show a model, change its metadata, or annotate its shapes."""


@command.command(epilog=options.examples("model show model.onnx", "model show model.ort --json"))
@click.argument("model")
@options.as_json
def show(model: str, as_json: bool) -> None:
    """Print inputs, outputs, opsets, metadata, ops and weights.

    It needs no runtime and no library.
    """
    found = read_model(model)
    if as_json:
        print_json(found.to_json())
    else:
        print_text(str(found), hanging=4)
    for problem in reading_problems(found):
        warn(problem)


@command.command(
    "set",
    epilog=options.examples(
        "model set model.onnx author=Kim --version 3",
        "model set model.onnx --from metadata.json -o release.onnx",
    ),
)
@click.argument("model")
@click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
@click.option(
    "--from",
    "files",
    multiple=True,
    metavar="FILE",
    help="Take entries from JSON, TOML, another model or the output of `model show --json`.",
)
@click.option("--with-header", is_flag=True, help="With --from a model: take its header's fields too.")
@click.option("--replace", is_flag=True, help="Drop all present entries first.")
@click.option("--remove", multiple=True, metavar="KEY", help="Drop this entry.")
@click.option("--description", metavar="TEXT", help="Set the header's description (doc_string).")
@click.option("--producer", metavar="NAME", help="Set the header's producer.")
@click.option("--producer-version", metavar="TEXT", help="Set the producer's version.")
@click.option("--domain", metavar="NAME", help="Set the header's domain, like com.example.")
@click.option("--version", metavar="N", help="Set the model's version, a whole number.")
@click.option("--ir-version", metavar="N", help="Set the IR version, if the model uses nothing newer.")
@_output
def set_(
    model: str,
    words: tuple[str, ...],
    files: tuple[str, ...],
    with_header: bool,
    replace: bool,
    remove: tuple[str, ...],
    output: str | None,
    **fields: str | None,
) -> None:
    """Add, change or remove metadata entries and header fields.

    All other bytes stay as they are.
    """
    entries = entries_from_words(words)
    if "ir_version" in entries:  # Nobody means an entry by that.
        if fields["ir_version"] is not None:
            raise click.UsageError("ir_version= and --ir-version cannot both be given.")
        fields["ir_version"] = entries.pop("ir_version")
    given = [name for name, value in fields.items() if value is not None]
    if not (words or files or replace or remove or given):
        raise click.UsageError("Give KEY=VALUE, --from, --remove, --replace or a field like --description.")
    read = [read_entry_file(file) for file in files]
    if with_header and all(file.header is None for file in read):
        raise click.UsageError("--with-header needs --from a model, or the output of `model show --json`.")
    with _printing_warnings():
        written = apply_edit(MetadataEdit(read, entries, fields, replace, remove, with_header), model, output)
    also = ", and its header is set" if given or with_header else ""
    _tell(f"{output or model} has {count(len(written), 'metadata entry', 'metadata entries')}{also}.")


@command.command(epilog=options.examples("model stamp model.onnx --lib libcustom.so"))
@click.argument("model")
@options.libraries
@_output
@options.loading
def stamp(model: str, libraries: tuple[str, ...], output: str | None, **how: Keyword) -> None:
    """Record in the metadata which libraries the model needs."""
    if not libraries:
        raise click.UsageError("Give at least one --lib.")
    with _printing_warnings():
        written = stamp_model(model, libraries, output=output, **how)
    for name, ops in written.items():
        _tell(f"{output or model} needs {name} for {', '.join(ops)}.")


@command.command(
    epilog=options.examples(
        "model annotate model.onnx --lib libcustom.so -o out.onnx",
        "model annotate a.onnx --lib ops --docs ops.toml -o b.onnx",
    )
)
@click.argument("model")
@options.libraries
@click.option("-o", "--output", metavar="OUT", required=True, help="Where to write the copy.")
@options.dims
@options.docs
@options.as_json
@options.confining
@options.loading
def annotate(model: str, libraries: tuple[str, ...], output: str, as_json: bool, **how: Keyword) -> None:
    """Write a copy with types, shapes and input names.

    They come from the libraries' shape functions, so that tools like onnxsim and Netron see past custom ops.
    It says where inference stopped, and why.
    """
    from ortintrospect._features.annotate import annotate_model

    with redirect_stdout(sys.stderr) if _is_stdout(output) else nullcontext():
        with _printing_warnings():
            annotation = annotate_model(model, libraries, output, **how)
        if as_json:
            print_json(annotation.to_json())
        else:
            print_text(str(annotation))


def _is_stdout(path: str) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(os.stat(path), os.fstat(1)) and not os.path.samefile(path, os.devnull)
    return False


def _tell(message: str) -> None:
    """Print a message on stderr, because the model itself may be going to stdout."""
    print_text(printable(message), file=sys.stderr)


@contextmanager
def _printing_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ModelWarning)
        yield
    for each in caught:
        warn(str(each.message))
