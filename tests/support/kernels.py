"""The libraries whose kernels compute, and small models that use them."""

import dataclasses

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
