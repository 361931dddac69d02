"""What the fixtures `ort_library`, `ort_op` and `ort_contract` do. They need only a scan.

A test's libraries come from its marker, or else the command line, or else the ini file.
"""

from __future__ import annotations  # pytest 6 has no `pytest.Config`.

import inspect
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pytest

from ortintrospect._api import diff, scan, scan_all
from ortintrospect._docs import docs_file
from ortintrospect._features.diff import DiffReport
from ortintrospect._lint import Policy, read_baseline, read_settings
from ortintrospect._util import Protected, StrPath, printable, protecting_inputs
from ortintrospect.errors import Error
from ortintrospect.findings import Report
from ortintrospect.library import Library, Target
from ortintrospect.manifest import load_manifest, save_manifest

_NONE_NAMED = (
    "No custom-op library is named. Pass --ort-library=PATH, set ort_library in pytest's ini file, "
    "or mark the test with @pytest.mark.ort_library(PATH)."
)
_UPDATE = "run pytest with --ort-update-contract and commit the result"


@dataclass(frozen=True, eq=False)
class Selection:
    """The scanned libraries of a test, or the reason why there are none.

    A `problem` fails only the tests that use the libraries. Raised during collection, it would stop all.
    """

    libraries: tuple[Library, ...] = ()
    problem: str = ""
    inputs: Protected = field(default_factory=dict)  # the files that the scan read
    options: Mapping[str, Any] = field(default_factory=dict)  # of the marker

    @property
    def timeout(self) -> float | None:
        return self.options.get("timeout")

    def require(self) -> tuple[Library, ...]:
        """Return the libraries, or fail the test."""
        if self.problem:
            pytest.fail(self.problem, pytrace=False)
        return self.libraries


class Selector:
    """Finds and scans the libraries of each test. Equal requests share one scan for the whole run."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._scans: list[tuple[object, Selection]] = []  # options need not be hashable
        given, folder = config.getoption("ort_library"), config.invocation_params.dir
        if not given:
            given, folder = config.getini("ort_library"), _ini_folder(config)
        self._default = [_locate(name, folder) for name in given]
        self._policy: Policy | None = None
        self.settings_files: Protected = {}

    def policy(self) -> Policy:
        """Return the project's waivers, `strict` and baseline. A mistake in them fails the test."""
        if self._policy is None:
            try:
                with protecting_inputs() as self.settings_files:
                    settings = read_settings(start=self._config.rootpath)
                    baseline = read_baseline(self._baseline_path() or settings.baseline)
            except Error as error:
                raise pytest.fail.Exception(str(error), pytrace=False) from None
            self._policy = Policy(
                (), baseline, settings.strict, settings.waivers, notes_project_waivers=False
            )
        return self._policy

    def _baseline_path(self) -> str | None:
        """Return the baseline that the command line names, or else the ini file."""
        if given := self._config.getoption("ort_baseline"):
            return os.path.join(self._config.invocation_params.dir, given)
        if given := self._config.getini("ort_baseline"):
            return os.path.join(_ini_folder(self._config), given)
        return None

    def select(self, test: pytest.Item) -> Selection:
        """Return the scanned libraries of a test: those of its marker, or else the default ones."""
        marker = test.get_closest_marker("ort_library")
        if marker is None:
            return self._scan_once(self._default, {})
        marked = [_locate(name, _folder_of(test), self._config.rootpath) for name in marker.args]
        return self._scan_once(marked or self._default, dict(marker.kwargs))

    def library(self, parameter: tuple[Selection, int] | None) -> Library:
        """Return the library that `parametrize` chose for a test, or else the default one."""
        selection, index = parameter or (self._scan_once(self._default, {}), 0)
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

    def _scan_once(self, targets: list[Target], options: dict[str, Any]) -> Selection:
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
        with protecting_inputs() as inputs:
            libraries = scan_all(targets, **options)
        if libraries.failures:
            raise libraries.failures[0].error
        return Selection(tuple(libraries), inputs=inputs, options=options)
    except Error as error:
        return Selection(problem=f"{type(error).__name__}: {error}")


class Contract:
    """The `ort_contract` fixture: compares a test's libraries with a manifest."""

    def __init__(self, test: pytest.Item, selector: Selector) -> None:
        selection = selector.select(test)
        self._test, self._libraries, self._policy = test, selection.require(), selector.policy()
        self._timeout, self._inputs = selection.timeout, selection.inputs | selector.settings_files
        self._options = selection.options
        self.called = False

    def __call__(
        self, path: StrPath | None = None, *, rtol: float | None = None, atol: float | None = None
    ) -> Report:
        """Fail if the libraries break the manifest at `path`. The report holds the harmless changes."""
        __tracebackhide__ = True
        self.called = True
        manifest = self._manifest_path(path)
        try:
            if self._test.config.getoption("ort_update_contract"):
                libraries = self._for_contract(manifest)
                with protecting_inputs(self._inputs):
                    save_manifest(libraries, manifest)
            if not os.path.exists(manifest):
                pytest.fail(f"The contract {manifest} is missing. To write it, {_UPDATE}.", pytrace=False)
            docs = self._options.get("docs") or docs_file(None, self._test.config.rootpath)
            report = diff(manifest, self._libraries, timeout=self._timeout, docs=docs, rtol=rtol, atol=atol)
            report = self._policy.apply(report)
        except Error as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if isinstance(report, DiffReport):
            report = replace(report, rewrite=_UPDATE)
        if not report.ok:
            pytest.fail(f"The contract {manifest} is broken.\n\n{report}", pytrace=False)
        return report

    def _for_contract(self, manifest: str) -> Sequence[Library]:
        """Give the libraries to write. If the contract has results, the new one gets them too."""
        has_results = False
        with suppress(Error):  # It is missing, or is being rewritten because it is broken.
            has_results = any(library.has_results for library in load_manifest(manifest))
        if has_results and not self._options.get("run"):
            return scan_all(self._libraries, **{**self._options, "run": True})
        return self._libraries

    def _manifest_path(self, path: StrPath | None) -> str:
        """Find the manifest beside the test or in pytest's root folder. By default the ini file names it."""
        config = self._test.config
        if path is None:
            return os.path.join(_ini_folder(config), config.getini("ort_contract"))
        places = [os.path.join(folder, path) for folder in (_folder_of(self._test), config.rootpath)]
        # A new file goes where its folder is.
        usable = [*filter(os.path.exists, places), *(p for p in places if os.path.isdir(os.path.dirname(p)))]
        return (usable or places)[0]


def _ini_folder(config: pytest.Config) -> Path:
    return config.inipath.parent if config.inipath else config.rootpath


def _folder_of(test: pytest.Item) -> Path:
    """Return the folder of the test's file. pytest 6 has only `fspath`."""
    return Path(getattr(test, "path", None) or test.fspath).parent


def _locate(name: Target, *folders: Path) -> Target:
    """Resolve a path against the first of `folders` that has it.

    A package's name or a `Library` stays as it is.
    """
    if not isinstance(name, str | os.PathLike):
        return name
    places = [os.path.join(folder, name) for folder in folders]
    return next(filter(os.path.lexists, places), places[0] if os.sep in os.fspath(name) else name)
