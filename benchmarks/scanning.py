"""Scanning onnxruntime-extensions, and generated libraries of growing size."""

import sys
import tempfile
from pathlib import Path

from measuring import Cost, Row, measure, memory_ratio, time_ratio

from support import real
from support.building import build

_REGISTER = "import sys, onnxruntime; onnxruntime.SessionOptions().register_custom_ops_library(sys.argv[1])"
_SCAN = "import sys, ortintrospect; ortintrospect.scan(sys.argv[1], probe={})"
_SCAN_WITH_MODULE = "import sys, ortintrospect; ortintrospect.scan(sys.argv[1], imports=sys.argv[2])"
# No option turns confinement off, so a module that the worker imports does.
_MODULES = {"confined": "", "unconfined": "from ortintrospect import _native; _native.confine = lambda *_: 0"}


def _with_and_without_confinement(library: Path) -> list[Cost]:
    with tempfile.TemporaryDirectory() as folder:
        for name, code in _MODULES.items():
            Path(folder, f"{name}.py").write_text(code)
        scans = ([sys.executable, "-c", _SCAN_WITH_MODULE, library, name] for name in _MODULES)
        return measure(*scans, rounds=41, cwd=folder)


def run() -> list[Row]:
    path, python = real.library("onnxruntime-extensions"), [sys.executable, "-c"]
    command = [Path(sys.executable).with_name("ortintrospect"), "scan"]
    theirs, plain, listed, probed = measure(
        [*python, _REGISTER, path],
        [*python, _SCAN.format(False), path],
        [*command, path, "--no-probe"],
        [*python, _SCAN.format(True), path],
        rounds=41,
    )
    confined, unconfined = _with_and_without_confinement(path)
    generated = ([*command, build("entry.cc", f"COUNT={count}"), "--json"] for count in (10_000, 1_000))
    large, small = measure(*generated, rounds=3)
    wide = (["env", f"WIDTH={width}", *command, build("hidden.cc", "WIDE_ONLY")] for width in (400, 100))
    wider, narrower = measure(*wide, rounds=5)
    return [
        time_ratio("signatures from Python / ORT registering", plain, theirs, 1),
        time_ratio("signatures from the CLI / ORT registering", listed, theirs, 1.25),
        time_ratio("scan with attributes / ORT registering", probed, theirs, 3),
        time_ratio("scan with attributes, confined / unconfined", confined, unconfined, 1.1),
        time_ratio("400 attributes on one op / 100", wider, narrower, 4),
        time_ratio("10,000 ops / 1,000, time", large, small, 12),
        memory_ratio("10,000 ops / 1,000, memory", large, small, 12),
    ]
