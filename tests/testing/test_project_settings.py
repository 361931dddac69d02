"""The fixtures `opcheck` and `ort_contract` follow the project's settings and its baseline."""

import json

import numpy as np
import pytest

import ortintrospect
from support import kernels, scans
from support.scripted import domain, make, op


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return lambda *arguments: pytester.runpytest_inprocess("-p", "ortintrospect", *arguments)


@pytest.mark.slow
def test_opcheck(pytester, run):
    known = ortintrospect.opcheck(kernels.scanned(), "ChangesInput", np.ones((2, 3), np.float32))
    (pytester.path / "known.json").write_text(json.dumps(known.to_json()))
    pytester.makepyprojecttoml("""
        [tool.ortintrospect]
        strict = true
        baseline = "known.json"
        waive = ["writes-out-of-bounds:WritesPastEnd", "kernel-hangs"]
    """)
    pytester.makepyfile("""
        import numpy as np

        X = np.ones((2, 3), np.float32)

        def test_waivers(opcheck):
            report = opcheck("WritesPastEnd", X)
            assert report.strict and report.waived and not report.findings
            assert not opcheck("WritesPastEnd", X, _waive=())

        def test_baseline(opcheck):
            report = opcheck("ChangesInput", X, _strict=False, _waive="memory-grows")
            assert report.accepted and not report.strict
            assert [finding.rule for finding in report.findings] == ["unused-waiver"]
            assert not opcheck("ChangesInput", X, _baseline=None)
    """)
    run(f"--ort-library={kernels.path()}").assert_outcomes(passed=2)


def test_ort_contract(pytester, run):
    old, new = scans.scan(make(domain(op(), op(name="Bar")))), make(domain(op()))
    ortintrospect.save_manifest([old], pytester.path / "ort-contract.json")
    known = ortintrospect.diff(old, scans.scan(new))
    (pytester.path / "known.json").write_text(json.dumps(known.to_json()))
    pytester.makepyfile("def test_it(ort_contract): pass")
    run(f"--ort-library={new}").assert_outcomes(failed=1)
    pytester.makeini("[pytest]\nort_baseline = known.json")
    run(f"--ort-library={new}").assert_outcomes(passed=1)
    result = run(f"--ort-library={new}", "--ort-baseline=absent.json")
    assert result.ret == 1 and "absent.json does not exist" in result.stdout.str()
