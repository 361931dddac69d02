"""The options of every function that loads a library."""

from __future__ import annotations

import copy
import glob
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypedDict, cast

from ortintrospect import _docs, _model
from ortintrospect._util import StrPath, protect, to_permissions
from ortintrospect.errors import InputError

if TYPE_CHECKING:
    from ortintrospect.schema import Op

Example: TypeAlias = "Mapping[str, object] | _model.ModelLike"


class LoadKeywords(TypedDict, total=False):
    """The `**options` of a public function that loads libraries, for the user's type checker."""

    entry: str | None
    imports: str | Iterable[str]
    stub_missing: bool
    docs: StrPath | None
    allow_network: bool
    allow_write: StrPath | Iterable[StrPath]


class ScanKeywords(LoadKeywords, total=False):
    """The `**options` of a public function that takes all of `scan`'s."""

    probe: bool
    examples: Example | Sequence[Example] | None
    timeout: float | None
    memory: int | None
    keep_examples: bool


class ScanOptions:
    """The checked keywords of a scan, which `ortintrospect.scan` describes. It also reads the docs file."""

    def __init__(
        self,
        *,
        probe: bool = True,
        examples: Example | Sequence[Example] | None = None,
        entry: str | None = None,
        imports: str | Iterable[str] = (),
        timeout: float | None = None,
        stub_missing: bool = False,
        memory: int | None = None,
        docs: StrPath | None = None,
        keep_examples: bool = False,
        allow_network: bool = False,
        allow_write: StrPath | Iterable[StrPath] = (),
    ) -> None:
        if memory is not None and (not isinstance(memory, int) or not 0 < memory < 1 << 40):
            raise InputError(f"The memory cap is {memory!r}.", "Give a whole number of MiB above zero.")
        self.probe = probe
        self.example_sources = _as_list(examples)
        self.entry = entry
        self.imports = (imports,) if isinstance(imports, str) else tuple(imports)
        _protect_modules(self.imports)
        self.timeout = timeout
        self.stub_missing = stub_missing
        self.memory = memory
        self.keep_examples = keep_examples
        self.permissions = to_permissions(allow_network, allow_write)
        self.docs = None if docs is None else _docs.read_docs(docs)
        self.should_probe: Callable[[Op], bool] = lambda _: True

    def for_ops(self, names: Iterable[str]) -> ScanOptions:
        """A copy with which only the ops of these names are probed."""
        wanted = frozenset(names)
        return self.probing_only(lambda op: op.name in wanted)

    def probing_only(self, should_probe: Callable[[Op], bool]) -> ScanOptions:
        options = copy.copy(self)
        options.should_probe = should_probe
        return options

    def without_probing(self) -> ScanOptions:
        options = copy.copy(self)
        options.probe, options.example_sources = False, []
        return options

    def for_loaded(self, *, probe: bool) -> ScanOptions:
        """A copy for the libraries that ORT has loaded, which it enters only by the standard names."""
        options = copy.copy(self)
        options.entry, options.probe = None, probe
        return options

    def without_docs(self) -> ScanOptions:
        options = copy.copy(self)
        options.docs = None
        return options


def _as_list(examples: Example | Sequence[Example] | None) -> list[Example]:
    if isinstance(examples, list | tuple):
        return list(examples)
    return [] if examples is None else [cast("Example", examples)]


def _protect_modules(modules: Iterable[str]) -> None:
    """Keep the command from writing over the modules that a worker is to import, or their packages."""
    for module, folder in itertools.product(modules, (*sys.path, ".")):
        for stem in itertools.accumulate([folder, *module.split(".")], os.path.join):
            if stem != folder:
                protect([f"{stem}.py", *glob.glob(f"{glob.escape(stem)}/*.py")])
