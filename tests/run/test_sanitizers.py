"""A library built with AddressSanitizer needs no variable set."""

import numpy as np
import pytest

import ortintrospect
from support import kernels
from support.kernels import found, only, scanned

pytestmark = pytest.mark.slow

ASAN = "faulty_kernels.cc", "-fsanitize=address"
X = np.ones(3, np.float32)


def test_the_scan_is_that_of_a_plain_build():
    plain, sanitized = scanned("faulty_kernels.cc"), scanned(*ASAN)
    assert sanitized.ops == plain.ops
    assert sanitized["Activation"].attributes["mode"].accepted == ("gelu", "relu", "tanh")


def test_a_run_shows_the_start_of_the_report():
    report = ortintrospect.verify(only(scanned(*ASAN), "OverrunsScratch", "PeakScale"), run=True)
    assert found(report) == [
        ("OverrunsScratch", "sanitizer-report", "error"),
        ("PeakScale", "depends-on-earlier-runs", "warning"),
    ]
    (message,) = [finding.message for finding in report.findings if finding.rule == "sanitizer-report"]
    assert (
        "AddressSanitizer: heap-buffer-overflow / READ of size 4" in message
        and "faulty_kernels.cc:" in message
    )


def test_a_lack_of_memory_is_no_crash():
    library = only(scanned("look_guilty.cc", "-fsanitize=address"), "WorkspaceInOneMode", "ReservesFirst")
    report = ortintrospect.verify(library, run=True)
    assert (report.findings, report.kernels_run) == ((), 2)


@pytest.mark.runtime
def test_the_fixtures(request):
    """Neither the arena nor ORT's padding hides an overflow of two bytes."""
    request.node.add_marker(pytest.mark.ort_library(kernels.path(*ASAN), probe=False))
    run_op = request.getfixturevalue("run_op")
    assert run_op("PeakScale", X)[0].tolist() == [1, 1, 1]
    with pytest.raises(ortintrospect.CrashError, match="HalfAbs") as caught:
        run_op("HalfAbs", np.ones(7, np.float16))
    assert "It printed:\n  | ERROR: AddressSanitizer: " in str(caught.value)
    with pytest.raises(ortintrospect.InputError, match="LD_PRELOAD"):
        request.getfixturevalue("ort_session_options")
