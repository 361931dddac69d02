"""What running kernels finds, how many of real libraries it can feed, and what it costs."""

import sys

from measuring import measure, time_ratio

import ortintrospect
from support import kernels, real


def table() -> list[tuple[str, str, str, bool]]:
    """Each row's subject, result, target, and whether that is met."""
    findings = {(op, rule) for op, rule, _ in kernels.found(ortintrospect.verify(kernels.path(), run=True))}
    faults = set(kernels.USUAL_FAULTS.items())
    found, false = len(findings & faults), len(findings - faults)
    rows = [
        ("faults found in run.cc", f"{found} of {len(faults)}", "all", found == len(faults)),
        ("false alarms in run.cc", str(false), "0", not false),
    ]
    for name, least in (("onnxruntime-extensions", 40), ("mmdeploy", 4)):
        ops = ortintrospect.scan(real.library(name), run=True).ops
        working = len({op.name for op in ops if any(kernel.working_call for kernel in op.kernels)})
        measured = f"{working} of {len({op.name for op in ops})}"
        rows.append((f"ops with a working call, {name}", measured, str(least), working >= least))
    verify = [sys.executable, "-m", "ortintrospect", "verify", "onnxruntime_extensions"]
    # The library has faults, so with --run the status is 1.
    costs = measure([*verify, "--run"], verify, rounds=5, statuses=(0, 1))
    return [*rows, time_ratio("verify --run / verify, onnxruntime-extensions", *costs, 25).cells]
