"""Options that several commands share."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from ortintrospect import limits
from ortintrospect._docs import docs_file
from ortintrospect._util import printable

F = TypeVar("F", bound=Callable[..., object])

Keyword = Any  # an option's value that is passed on as a keyword; click has checked its type


def _docs_of_project(context: click.Context, _: click.Parameter, given: str | None) -> str | None:
    """Return the docs file that --docs names, or else the one in the project's settings.

    click handles the options that were given first, so --config and --no-load are known by now.
    """
    if given is None and not context.params.get("no_load"):
        return docs_file(context.params.get("config"))
    return given or None


def _parse_inputs(
    _: click.Context, __: click.Parameter, given: tuple[str, ...]
) -> list[str | dict[str, str]]:
    """Split each NAME=VALUE. Anything else is a file or a folder that names its inputs by itself."""
    sources: list[str | dict[str, str]] = []
    for text in given:
        name, equals, value = text.partition("=")
        sources.append({name: value} if name and equals and not os.path.exists(text) else text)
    return sources


def _parse_dims(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, int]:
    sizes = {}
    for text in given:
        found = re.fullmatch(r"(.+)=([0-9]{1,18})", text)
        if not found or found[1] in sizes:
            raise click.BadParameter(
                f"{printable(text)}: write NAME=N with a whole number, once for each name."
            )
        sizes[found[1]] = int(found[2])
    return sizes


def examples(*commands: str) -> str:
    """Make the end of a command's --help. `\\b` keeps click from wrapping it."""
    return "\n".join(["\b", "Examples:", *(f"  ortintrospect {command}" for command in commands)])


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
libraries = click.option(
    "--lib", "libraries", multiple=True, metavar="LIB", help="A library, manifest, wheel, folder or package."
)
docs = click.option(
    "--docs",
    metavar="FILE",
    callback=_docs_of_project,
    help="A docs file with names and descriptions. [default: from pyproject.toml]",
)
providers = click.option(
    "--provider",
    "providers",
    multiple=True,
    metavar="NAME[:key=value,...]",
    help="An execution provider of the session. Repeat it in order of preference.",
)
seed = click.option(
    "--seed",
    type=int,
    default=0,
    show_default=True,
    metavar="N",
    help="Choose the made-up inputs on which kernels run.",
)
inputs = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="[NAME=]VALUE",
    callback=_parse_inputs,
    help="An input of the model: a .npy, .npz or .pb file, a text, or any file for its bytes.",
)
dims = click.option(
    "--dim",
    "dims",
    multiple=True,
    metavar="NAME=N",
    callback=_parse_dims,
    help="Set the size of a named dimension of the model's inputs.",
)
_PROBING = (
    click.option(
        "--no-probe",
        "probe",
        is_flag=True,
        callback=lambda _, __, is_given: not is_given,
        help="Read signatures only, and skip the attributes.",
    ),
    click.option(
        "--example",
        "examples",
        multiple=True,
        metavar="MODEL",
        help="Take attribute values from a model's nodes; with --run, their inputs too.",
    ),
    click.option(
        "--memory",
        type=click.IntRange(min=1),
        metavar="MIB",
        help=f"Memory for one trial of a constructor. [default: {limits.TRIAL_MEMORY // limits.MIB}]",
    ),
)
_CONFINING = (
    click.option(
        "--allow-network", is_flag=True, help="Let code that runs on made-up values use the network."
    ),
    click.option(
        "--allow-write",
        multiple=True,
        metavar="DIR",
        help="Let code that runs on made-up values write in this folder.",
    ),
)
_TOLERANCES = (
    click.option(
        "--rtol",
        type=float,
        metavar="SHARE",
        help="Let a float differ by this share of its size. [default: by its type]",
    ),
    click.option(
        "--atol",
        type=float,
        metavar="AMOUNT",
        help="Let a float differ by this much more. [default: what rounding the inputs causes]",
    ),
)
_LOADING = (
    click.option("--entry", metavar="SYMBOL", help="The entry point, if it is not RegisterCustomOps."),
    click.option(
        "--import",
        "imports",
        multiple=True,
        metavar="MODULE",
        help="Import this Python module before loading.",
    ),
    click.option(
        "--stub-missing", is_flag=True, help="Replace missing dependencies, such as CUDA, with stubs."
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(min=0, min_open=True),
        metavar="SECONDS",
        help=f"Time limit for each call into the library. [default: {limits.DEFAULT_TIMEOUT:g}, and"
        f" {limits.TRIAL_SECONDS:g} for a trial of a constructor]",
    ),
)


def add(command: F, options: Sequence[Callable[[F], F]]) -> F:
    """Add the options to a command, in this order."""
    for option in reversed(options):
        command = option(command)
    return command


def loading(command: F) -> F:
    """Add the options of a command that loads a library. It gets them as the keywords of `scan`."""
    return add(command, _LOADING)


def confining(command: F) -> F:
    """Add the options of a command that runs foreign code on made-up values."""
    return add(command, _CONFINING)


def tolerances(command: F) -> F:
    """Add the options of a command that compares results."""
    return add(command, _TOLERANCES)


def loading_and_probing(command: F) -> F:
    """Add all the options of a scan."""
    return add(command, (*_PROBING, *_CONFINING, *_LOADING))
