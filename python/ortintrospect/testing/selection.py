"""Which libraries a test is about: from its marker, the command line or the ini file."""

from __future__ import annotations

import inspect
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from ortintrospect._api import scan, scan_all
from ortintrospect._util import guard, printable
from ortintrospect.errors import Error
from ortintrospect.library import Library, Target

_NONE_NAMED = (
    "No custom-op library is named. Pass --ort-library=PATH, set ort_library in pytest's ini file, "
    "or mark the test with @pytest.mark.ort_library(PATH)."
)


@dataclass(frozen=True, eq=False)
class Selection:
    """`problem` is kept for the tests that use it: raised during collection, it would stop them all."""

    libraries: tuple[Library, ...] = ()
    problem: str = ""
    timeout: float | None = None
    inputs: guard.Protected = field(default_factory=dict)  # the files that the scan read

    def require(self) -> tuple[Library, ...]:
        if self.problem:
            pytest.fail(self.problem, pytrace=False)
        return self.libraries


def ini_folder(config: pytest.Config) -> Path:
    return config.inipath.parent if config.inipath else config.rootpath


def folder_of(test: pytest.Item) -> Path:
    """The folder of the test's file. pytest 6 has only `fspath`."""
    return Path(getattr(test, "path", None) or test.fspath).parent


def locate(name: Target, *folders: Path) -> Target:
    """A path under the first of `folders` that has it. A package's name or a Library stays as it is."""
    if not isinstance(name, str | os.PathLike):
        return name
    places = [os.path.join(folder, name) for folder in folders]
    return next(filter(os.path.lexists, places), places[0] if os.sep in os.fspath(name) else name)


class Selector:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._scans: list[tuple[object, Selection]] = []  # options need not be hashable
        given, folder = config.getoption("ort_library"), config.invocation_params.dir
        if not given:
            given, folder = config.getini("ort_library"), ini_folder(config)
        self._default = [locate(name, folder) for name in given]

    def select(self, test: pytest.Item) -> Selection:
        marker = test.get_closest_marker("ort_library")
        if marker is None:
            return self._scan(self._default, {})
        marked = [locate(name, folder_of(test), self._config.rootpath) for name in marker.args]
        return self._scan(marked or self._default, dict(marker.kwargs))

    def library(self, parameter: tuple[Selection, int] | None) -> Library:
        selection, index = parameter or (self._scan(self._default, {}), 0)
        return selection.require()[index]

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        """Give the test a run for each op, or each library.

        `ort_library` has session scope, so that fixtures of any scope can use it. It cannot see markers,
        and learns of any library but the default one through its parameter.
        """
        selection = self.select(metafunc.definition)
        libraries = selection.libraries
        cases: list[tuple[dict[str, object], str]] = []
        is_default = len(libraries) <= 1 and not metafunc.definition.get_closest_marker("ort_library")
        for index, library in enumerate(libraries or [Library("no-library", ())]):
            chosen: dict[str, object] = {} if is_default else {"_ort_library": (selection, index)}
            if "_ort_op" not in metafunc.fixturenames:
                cases.append((chosen, library.name))
                continue
            prefix = f"{library.name}-" if len(libraries) > 1 else ""
            labels = [prefix + op.qualified_name for op in library.ops] or [library.name]
            cases += [({**chosen, "_ort_op": place}, label) for place, label in enumerate(labels)]
        if names := list(cases[0][0]):
            parameters = [pytest.param(*values.values(), id=printable(label)) for values, label in cases]
            metafunc.parametrize(names, parameters, indirect=True, scope=None if is_default else "session")

    def _scan(self, targets: list[Target], options: dict[str, Any]) -> Selection:
        key = ([id(target) if isinstance(target, Library) else target for target in targets], options)
        known = next((selection for other, selection in self._scans if other == key), None)
        if known is None:
            known = _scan(targets, options)
            self._scans.append((key, known))
        return known


def _scan(targets: list[Target], options: dict[str, Any]) -> Selection:
    if not targets:
        return Selection(problem=_NONE_NAMED)
    allowed = list(inspect.signature(scan).parameters)[1:]
    if unknown := [name for name in options if name not in allowed]:
        return Selection(
            problem=f"The ort_library marker has no {unknown[0]}=; it takes {', '.join(allowed)}."
        )
    try:
        with guard.protecting_inputs() as inputs:
            libraries = scan_all(targets, **options)
        if libraries.failures:
            raise libraries.failures[0].error
        return Selection(tuple(libraries), timeout=options.get("timeout"), inputs=inputs)
    except Error as error:
        return Selection(problem=f"{type(error).__name__}: {error}")
