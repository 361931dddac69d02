"""A scan must not take the machine, the moment or one of its own caps for a fact about the library."""

import os

import pytest

import ortintrospect
from ortintrospect._scan import probing
from ortintrospect.manifest import dumps
from support import kernels, scans
from support.building import build
from support.cli import run_cli

WORKSPACES = ("NewWorkspace", "MallocWorkspace", "MappedWorkspace")


@pytest.fixture(scope="module")
def library():
    return scans.scanned("unsteady.cc")


def test_only_a_default_that_holds_elsewhere_is_one(library):
    defaults = {op.name: op.attributes["n"].default for op in library}
    assert {name: value for name, value in defaults.items() if value is not None} == {"Steady": 7}


def test_a_tick_of_the_clock_costs_no_default_whenever_it_comes():
    library = ortintrospect.scan(build("unsteady.cc", "CLOCKS_ONLY"))
    defaults = {op.name: (op.attributes["n"].default, op.attributes["m"].default) for op in library}
    assert len(defaults) == 64 and {name: each for name, each in defaults.items() if each != (7, 9)} == {}


def test_no_default_is_put_down_to_a_variable_that_another_op_reads(library):
    assert [op.name for op in library if op.attributes["n"].from_environment] == []


def test_nothing_is_required_or_faulty(library):
    assert [
        (op.name, each) for op in library for each in op.attributes if each.required or each.when_absent
    ] == []


def test_the_manifest_has_no_process_id_and_is_the_same_on_one_processor(library):
    assert library["NoDevice"].incomplete_reason == "the constructor said: no device 0 for process ..."
    first = [min(os.sched_getaffinity(0))]
    done = run_cli("scan", library.path, "--json", preexec_fn=lambda: os.sched_setaffinity(0, first))
    assert done.stdout == dumps(library)


def test_a_contract_from_a_larger_machine_holds(library, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("HAVE_DEVICE", "1")
        larger = ortintrospect.scan(library.path, memory=8192)
    assert [larger[name].attributes["n"].default for name in WORKSPACES] == [2048] * 3
    assert larger["DefaultDevice"].attributes["n"].accepted == ("cpu", "cuda")
    assert all(ortintrospect.diff(*sides, static=True).ok for sides in ((larger, library), (library, larger)))


@pytest.mark.parametrize("memory", [0, 1.5, "1G"])
def test_a_bad_memory_cap(memory):
    with pytest.raises(ortintrospect.InputError, match="MiB"):
        ortintrospect.scan(build("unsteady.cc"), memory=memory)


@pytest.mark.slow
def test_a_slow_default_proves_nothing_until_the_timeout_is_raised():
    path = build("unsteady.cc", "WARMUP_ONLY")
    usual, raised = (ortintrospect.scan(path, timeout=each)["Warmup"].attributes["n"] for each in (None, 20))
    assert (usual.required, usual.when_absent, raised.required, raised.default) == (None, None, False, -5)


def test_check_probes_only_the_ops_that_the_model_uses(monkeypatch):
    probed = []

    def spy(library, result, *options, original=probing.with_probe_result):
        probed.extend(kernel.name for kernel in result.kernels)
        return original(library, result, *options)

    monkeypatch.setattr(probing, "with_probe_result", spy)
    model = kernels.model("(float[2] x) => (float[2] y) { y = cases.Steady<m=1>(x) }")
    (finding,) = ortintrospect.check(model, build("unsteady.cc"), static=True).findings
    assert (finding.rule, probed) == ("unread-attribute", ["Steady"])
