"""Options that several commands share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from ortintrospect import limits
from ortintrospect.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
timeout = click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=limits.DEFAULT_TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    help="How long foreign code may take over one step.",
)
libraries = click.option(
    "--lib", "libraries", multiple=True, metavar="LIB", help="A library, manifest, wheel, folder or package."
)
providers = click.option(
    "--provider",
    "providers",
    multiple=True,
    metavar="NAME[:key=value,...]",
    help="An execution provider of the session. Repeat it in order of preference.",
)
no_probe = click.option("--no-probe", is_flag=True, help="Read signatures only, and skip the attributes.")
entry = click.option("--entry", metavar="SYMBOL", help="The entry point, if it is not RegisterCustomOps.")
imports = click.option(
    "--import", "imports", multiple=True, metavar="MODULE", help="Import this Python module before loading."
)
examples = click.option(
    "--example",
    "examples",
    multiple=True,
    metavar="MODEL",
    help="Take attribute values from a model's nodes.",
)
stub_missing = click.option(
    "--stub-missing", is_flag=True, help="Replace missing dependencies, such as CUDA, with stand-ins."
)


def probing(command: F) -> F:
    return no_probe(examples(command))


def loading(command: F) -> F:
    return entry(imports(stub_missing(timeout(command))))


def refuse_overwriting(output: str, inputs: Iterable[str]) -> None:
    if os.path.exists(output) and any(
        os.path.exists(each) and os.path.samefile(output, each) for each in inputs
    ):
        raise InputError(f"{output} is also an input. Nothing was changed.", "Write to another file.")
