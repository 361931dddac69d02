"""Plugin execution providers in `verify`, `check` and `scan --run`, held against ONNX Runtime."""

import subprocess
import sys

import numpy as np
import pytest

import ortintrospect
from ortintrospect._semantics import needs
from support import models, real, scans
from support.building import build
from support.plugins import PROVIDER, needs_plugin_ops, needs_plugins, plugin
from support.runtime import RELEASE

OPSETS = {"": 17, "test.plugin": 1}
OWN_OP = "g (float[2] x) => (float[2] y) { a = Neg(x) y = test.plugin.Twice(a) }"
BUILT_IN = "g (float[2] x) => (float[2] y) { y = Relu(x) }"

NULLS = ("GetName", "GetVendor", "GetVersion", "GetSupportedDevices", "CreateEp", "ReleaseEp")
# What a scan sees: by the macro of idle_provider.c, the rule and some words of the message.
SEEN = {
    "NO_RELEASE": ("incomplete-plugin", "ReleaseEpFactory"),
    **{
        f"FAULT=factory.{name} = NULL": ("incomplete-plugin", f"{name} is null")
        for name in (*NULLS, "CreateDataTransfer", "GetVendorId")
    },
    **{
        f"FAULT=factory.{name} = (void*)gives_null": ("incomplete-plugin", f"{name} returns null")
        for name in NULLS[:3]
    },
    "FAULT=if (room < 5) return fails()": ("registration-fails", "out of order"),
    "FAULT=*count = 5": ("registration-fails", "more factories"),
    "FAULT=*out = NULL": ("registration-fails", "factory is null"),
    "FAULT=*out = NULL, *count = 0": ("no-ops", "no factory"),
}
NEED_ORT = {
    "FAULT=factory.GetSupportedDevices = (void*)fails": ("runtime-failure", "registering it fails"),
    "FAULT=factory.GetSupportedDevices = (void*)crashes": ("runtime-failure", "SIGABRT"),
    "FAULT=factory.CreateDataTransfer = (void*)fails": ("runtime-failure", "out of order"),
    "FAULT=factory.CreateEp = (void*)fails": ("plugin-does-not-start", "out of order"),
    "FAULT=provider.GetCapability = NULL": ("runtime-failure", "making a session"),
    "FAULT=on_release = crashes": ("runtime-failure", "unregistering it"),
}


@pytest.mark.runtime
@needs_plugins
def test_a_plugin_without_a_device_does_not_keep_ort_from_judging_a_model():
    model = models.parse("g (float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }")
    assert rules_of(ortintrospect.check(model, plugin("NO_DEVICE", "NO_OPS"))) == {"load-fails"}


@needs_plugins
def test_a_plugin_that_cannot_be_registered_fails_a_static_check():
    report = ortintrospect.check(models.parse(BUILT_IN), build("idle_provider.c", "NO_RELEASE"), static=True)
    assert [(each.rule, each.severity) for each in report.findings] == [("faulty-library", "error")]


def test_a_plugin_needs_the_api_that_it_asks_for_although_a_scan_sees_no_use_of_it():
    assert scans.scanned("idle_provider.c").minimum_runtime.release == "1.23"


def rules_of(report):
    return {finding.rule for finding in report.findings}


def assert_only_errors(cases):
    paths = [build("idle_provider.c", macro, name=f"lib{index}.so") for index, macro in enumerate(cases)]
    report = ortintrospect.verify(paths, probe=False)
    for path, (rule, words) in zip(paths, cases.values(), strict=True):
        (finding,) = (each for each in report.findings if each.subject == path.name)
        assert (finding.rule, finding.severity) == (rule, "error") and words in finding.message
    return report


@pytest.fixture(scope="module")
def taker():
    return scans.scan(plugin())


@pytest.mark.slow
def test_a_faulty_plugin_is_an_error_without_ort(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert_only_errors(SEEN)


@pytest.mark.runtime
@pytest.mark.slow
@needs_plugins
def test_ort_agrees_and_finds_the_rest():
    report = assert_only_errors(SEEN | NEED_ORT)
    # No session here chooses its providers by a policy, which is where GetVendorId is called.
    explained = sum(rule == "incomplete-plugin" for rule, _ in SEEN.values()) - 1
    assert sum("agrees" in line for line in report.checked) == explained


@pytest.mark.runtime
def test_a_sound_plugin_is_registered_or_the_runtime_is_too_old():
    report = ortintrospect.verify(build("idle_provider.c"), probe=False, strict=True)
    assert report.ok
    if needs_plugins.args[0]:
        assert any("too old to register" in line for line in report.not_checked)
    else:
        assert any("devices here: IdleExecutionProvider on" in line for line in report.checked)


def test_a_manifest_keeps_what_a_factory_lacks(tmp_path):
    library = ortintrospect.scan(build("idle_provider.c", "NO_RELEASE"), probe=False)
    ortintrospect.save_manifest([library], tmp_path / "plugin.json")
    assert rules_of(ortintrospect.verify(tmp_path / "plugin.json")) == {"incomplete-plugin"}


@pytest.mark.runtime
@pytest.mark.slow
@needs_plugin_ops
def test_a_plugins_own_kernel_is_loaded_and_run(taker):
    report = ortintrospect.verify(taker, run=True, strict=True)
    assert report.ok and not report.findings
    assert any("a node for 1 of 1 kernel" in line for line in report.checked)
    assert ortintrospect.scan(taker, run=True)["Twice"].kernels[0].working_call


@pytest.mark.runtime
@pytest.mark.slow
@needs_plugin_ops
def test_the_script_for_a_plugins_fault_reproduces_it(taker):
    (finding,) = ortintrospect.opcheck(taker, "Twice", np.float32([1234])).findings
    assert subprocess.run([sys.executable, "-c", finding.reproduction]).returncode == -6


@pytest.mark.runtime
@pytest.mark.slow
@needs_plugin_ops
def test_a_plugin_without_a_device_is_not_at_fault(tmp_path):
    library = scans.scan(plugin("NO_DEVICE"))
    model = models.save(tmp_path, OWN_OP, opsets=OPSETS)
    for report, rules in (
        (ortintrospect.verify(library, run=True), ["no-kernel-ran"]),  # It was asked to run them.
        (ortintrospect.check(model, library, run=True), []),
        (ortintrospect.check(model, library, providers=PROVIDER), []),
    ):
        assert [finding.rule for finding in report.findings] == rules
        assert any("finds no device here" in line for line in report.not_checked)


@pytest.mark.runtime
@needs_plugin_ops
def test_check_takes_a_given_plugin_for_its_provider(taker, tmp_path):
    model = models.save(tmp_path, OWN_OP, opsets=OPSETS)
    assert not ortintrospect.check(model, taker, static=True).findings
    report = ortintrospect.check(model, taker)
    assert not report.findings and any(f"loads the model with {PROVIDER}" in line for line in report.checked)


@pytest.mark.runtime
@pytest.mark.slow
@needs_plugin_ops
def test_check_with_providers_that_are_asked_for(taker, tmp_path):
    model = models.save(tmp_path, OWN_OP, opsets=OPSETS)
    for library, provider in ((taker, "test:skip=Neg"), (plugin(provider=None), "Mine")):
        report = ortintrospect.check(model, library, providers=provider, run=True)
        assert not report.findings and any("runs the model" in line for line in report.checked)
    assert rules_of(ortintrospect.check(model, taker, providers="cpu")) == {"no-kernel"}


@pytest.mark.runtime
@pytest.mark.slow
@needs_plugins
def test_check_finds_a_plugin_that_the_caller_has_registered(tmp_path):
    script = """if True:
        import sys, onnxruntime, ortintrospect
        onnxruntime.register_execution_provider_library("Mine", sys.argv[1])
        print(ortintrospect.check(sys.argv[2], providers="Mine", strict=True))
    """
    command = [sys.executable, "-c", script, plugin("NO_OPS", provider=None), models.save(tmp_path, BUILT_IN)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if RELEASE == 23:
        assert "does not say from which file" in done.stderr
    else:
        assert done.returncode == 0, done.stderr
        assert (
            "loads the model with Mine" in done.stdout and "ok: 0 errors, 0 warnings, 0 notes" in done.stdout
        )


@pytest.mark.runtime
@pytest.mark.slow
@needs_plugins
@pytest.mark.parametrize("requirement", ["onnxruntime-ep-openvino==1.8.1", "onnxruntime-ep-webgpu==0.4.0"])
def test_real_plugins(requirement, tmp_path):
    library = scans.scan(real.unpacked(requirement))
    if needs.of_library(library).release > RELEASE:
        pytest.skip("the plugin needs a newer release")
    report = ortintrospect.verify(library)
    assert not report.findings and any("unregistering" in line for line in report.checked)
    assert not ortintrospect.check(models.save(tmp_path, BUILT_IN), library).findings


@needs_plugin_ops
def test_a_plugin_may_call_itself_cuda():
    report = ortintrospect.verify(plugin(provider="CUDAExecutionProvider"), run=True)
    assert report.kernels_run == 1 and report.ok
