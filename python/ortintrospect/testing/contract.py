"""The `ort_contract` fixture."""

from __future__ import annotations

import os
from dataclasses import replace

import pytest

from ortintrospect._api import diff
from ortintrospect._features.diff import DiffReport
from ortintrospect._lint import apply_waivers, read_settings
from ortintrospect._util import StrPath, protecting_inputs
from ortintrospect.errors import Error
from ortintrospect.findings import Report
from ortintrospect.manifest import save_manifest
from ortintrospect.testing.selection import Selection, folder_of, ini_folder

_UPDATE = "run pytest with --ort-update-contract and commit the result"


class Contract:
    def __init__(self, test: pytest.Item, selection: Selection) -> None:
        self._test, self._libraries = test, selection.require()
        self._timeout, self._inputs = selection.timeout, selection.inputs
        self.called = False

    def __call__(self, path: StrPath | None = None) -> Report:
        """Fail if the libraries break the manifest at `path`. The report holds the harmless changes."""
        __tracebackhide__ = True
        self.called = True
        manifest = self._locate(path)
        try:
            if self._test.config.getoption("ort_update_contract"):
                with protecting_inputs(self._inputs):
                    save_manifest(self._libraries, manifest)
            if not os.path.exists(manifest):
                pytest.fail(f"The contract {manifest} is missing. To write it, {_UPDATE}.", pytrace=False)
            settings = read_settings(start=self._test.config.rootpath)
            report = diff(manifest, self._libraries, strict=settings.strict, timeout=self._timeout)
            report = apply_waivers(report, settings.waivers, quiet_about=settings.waivers)
        except Error as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if isinstance(report, DiffReport):
            report = replace(report, rewrite=_UPDATE)
        if not report.ok:
            pytest.fail(f"The contract {manifest} is broken.\n\n{report}", pytrace=False)
        return report

    def _locate(self, path: StrPath | None) -> str:
        config = self._test.config
        if path is None:
            return os.path.join(ini_folder(config), config.getini("ort_contract"))
        places = [os.path.join(folder, path) for folder in (folder_of(self._test), config.rootpath)]
        # A new file goes where its folder is.
        usable = [*filter(os.path.exists, places), *(p for p in places if os.path.isdir(os.path.dirname(p)))]
        return (usable or places)[0]
