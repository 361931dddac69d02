"""Options that several commands share."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from ortintrospect import limits
from ortintrospect._util import guard

F = TypeVar("F", bound=Callable[..., Any])


def _protect_modules(_: click.Context, __: click.Parameter, modules: tuple[str, ...]) -> tuple[str, ...]:
    """Only a worker opens these inputs, so the guard has to be told of them."""
    stems = [os.path.join(folder, *name.split(".")) for name in modules for folder in (*sys.path, ".")]
    guard.protect(stem + ending for stem in stems for ending in (".py", "/__init__.py"))
    return modules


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
    "--import",
    "imports",
    multiple=True,
    metavar="MODULE",
    callback=_protect_modules,
    help="Import this Python module before loading.",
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
