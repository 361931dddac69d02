"""What each release of ONNX Runtime has built in, for releases that are not installed.

`python -m history.record` in tests/ writes the data from the releases' own wheels. Its first line has each
release's limits. Each further line has an op's name, the releases that have the op in that form, and the op.
"""

import functools
import json
import lzma
from collections.abc import Container, Mapping
from dataclasses import replace
from importlib import resources
from typing import NamedTuple

from ortintrospect._runtime.catalogs import Catalog
from ortintrospect._semantics import releases
from ortintrospect._util import Named
from ortintrospect.errors import InputError
from ortintrospect.library import Library
from ortintrospect.manifest.conversion import from_json
from ortintrospect.schema import BUILTIN, Attribute, Op

FILE = "builtins.tsv.xz"


class VersionLimits(NamedTuple):
    """The newest versions that one release reads."""

    ir_version: int
    opsets: Mapping[str, int]  # by domain. One that it does not list has no limit.


@functools.cache
def _lines() -> list[str]:
    return lzma.decompress((resources.files(__package__) / FILE).read_bytes()).decode().splitlines()


@functools.cache
def limits() -> Mapping[int, VersionLimits]:
    """Give the limits of each release that is recorded, the oldest first."""
    return {int(release): VersionLimits(**each) for release, each in json.loads(_lines()[0]).items()}


def require(runtime: str) -> int:
    """Read a version as a release. Raises `InputError` unless that is recorded."""
    known = f"The known ones are {', '.join(f'1.{each}' for each in limits())}."
    try:
        release = releases.parse(runtime)
    except InputError as error:
        raise InputError(error.cause, f"{error.remedy} {known}") from None
    if release not in limits():
        raise InputError(f"The ops of ONNX Runtime 1.{release} are not known.", f"{known} Install any other.")
    return release


def catalog_at(release: int, libraries: tuple[Library, ...], names: Container[str] | None = None) -> Catalog:
    """List the libraries' ops with the release's own, or with those of them that have one of the `names`.

    Only the CPU's kernels are known.
    """
    rows = (line.split("\t", 2) for line in _lines()[1:])
    wanted = (row for row in rows if names is None or row[0] in names)
    ops = (_to_op(text) for _, having, text in wanted if str(release) in having.split())
    return Catalog(libraries, tuple(ops), f"1.{release}")


@functools.cache
def _to_op(text: str) -> Op:
    fields = json.loads(text)
    # A manifest allows only the types of attributes that a custom op can read.
    attributes = Named(Attribute(**each) for each in fields.pop("attributes"))
    return replace(from_json(Op, fields), attributes=attributes, origin=BUILTIN)
