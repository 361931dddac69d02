"""Scanning onnxruntime-extensions, and generated libraries of growing size."""

import sys
from pathlib import Path

from measuring import Row, measure, memory_ratio, time_ratio

from support import real
from support.building import build

_REGISTER = "import sys, onnxruntime; onnxruntime.SessionOptions().register_custom_ops_library(sys.argv[1])"
_SCAN = "import sys, ortintrospect; ortintrospect.scan(sys.argv[1], probe={})"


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
    generated = (
        ["env", f"COUNT={count}", *command, build("entry.cc"), "--json"] for count in (10_000, 1_000)
    )
    large, small = measure(*generated, rounds=3)
    wide = (["env", f"WIDTH={width}", *command, build("hidden.cc", "WIDE_ONLY")] for width in (400, 100))
    wider, narrower = measure(*wide, rounds=5)
    return [
        time_ratio("signatures from Python / ORT registering", plain, theirs, 0.6),
        time_ratio("signatures from the CLI / ORT registering", listed, theirs, 1.0),
        time_ratio("scan with attributes / ORT registering", probed, theirs, 2),
        time_ratio("400 attributes on one op / 100", wider, narrower, 4),
        time_ratio("10,000 ops / 1,000, time", large, small, 12),
        memory_ratio("10,000 ops / 1,000, memory", large, small, 12),
    ]
