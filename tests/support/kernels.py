"""The libraries whose kernels compute, and small models that use them."""

import dataclasses
import json
import subprocess
import sys

import onnx
import onnx.parser

from support import scans
from support.building import build

# Each faulty op of run.cc, with the rule that it trips.
USUAL_FAULTS = {
    "CrashesOnEmpty": "kernel-crashes",
    "NeedsOptionalInput": "optional-is-needed",
    "NeedsOptionalOutput": "optional-is-needed",
    "WritesPastEnd": "writes-out-of-bounds",
    "LeavesTail": "output-not-written",
    "NeverZeroes": "uninitialised-result",
    "ChangesInput": "input-changed",
    "TrustsShapes": "reads-out-of-bounds",
    "ContradictsShapeFunction": "output-mismatch",
    "KeepsState": "depends-on-earlier-runs",
    "SharesScratch": "not-thread-safe",
}


def path(source="run.cc", *flags):
    return build(source, flags=["-g", "-pthread", *flags])


def scanned(source="run.cc", *flags):
    return scans.scan(path(source, *flags))


def only(library, *names):
    """A scan with just these ops, so that a test runs no others."""
    return dataclasses.replace(library, ops=tuple(op for op in library.ops if op.name in names))


def found(report):
    return sorted(
        (finding.op.rpartition("::")[2], finding.rule, finding.severity) for finding in report.findings
    )


def model(text):
    opsets = '"" : 18, "cases" : 1, "ai.onnx.contrib" : 1'
    return onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{opsets}]> g {text}")


# Runs each script in a fork, which saves importing the three packages again, and prints how each ended.
RUN_SCRIPTS = """
import json, os, runpy, signal, sys, traceback
import numpy, onnx, onnxruntime

def ending(path):
    if os.fork() == 0:
        try:
            runpy.run_path(path, run_name="__main__")
        except BaseException as error:
            traceback.print_exc()
            os._exit(1 if isinstance(error, AssertionError) else 2)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    return signal.Signals(-status).name if status < 0 else ("passed", "AssertionError", "other error")[status]

print(json.dumps([ending(path) for path in sys.argv[1:]]))
"""


def assert_scripts_end(folder, findings, endings):
    """Run the reproduction scripts of the ops in `endings`, with nothing but ONNX Runtime."""
    for op in endings:
        assert "ortintrospect" not in findings[op].reproduction.replace("ortintrospect-tests", "")
        (folder / f"{op}.py").write_text(findings[op].reproduction)
    command = [sys.executable, "-c", RUN_SCRIPTS, *(f"{op}.py" for op in endings)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    assert dict(zip(endings, json.loads(done.stdout), strict=True)) == endings, done.stderr
