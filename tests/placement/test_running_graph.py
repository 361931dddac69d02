"""The graph that is shown is the one that runs. The judge is ORT's profile of a real run."""

import json
from collections import Counter

import numpy as np
import onnxruntime
import pytest

from ortintrospect import InputError, ModelError, catalog, placement, read_model
from ortintrospect._features.placement.reasons import Reasons
from support import models
from support.cli import run_cli
from support.plugins import PROVIDER, needs_plugin_ops, needs_plugins, plugin
from support.scripted import domain, make, op

CPU, AZURE = "CPUExecutionProvider", "AzureExecutionProvider"
LEVELS = onnxruntime.GraphOptimizationLevel

# Gemm and Sigmoid are fused above the basic level, and Erf has no float16 kernel.
FUSED = """
g (float[2, 2] x) => (float16[2, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
  a = Gemm(x, w)  b = Sigmoid(a)  c = Relu(b)  d = Softmax(c)
  e = Cast<to = 10>(d)  f = Flatten(e)  g = Erf(f)  y = Flatten(g)
}
"""
# The plugin takes Relu, Neg and Abs. `b` also goes past the second partition.
CHAINS = """
g (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
  a = Neg(x)  b = Relu(a)
  c = Gemm(b, w)  d = Sigmoid(c)
  e = Abs(d)  f = Identity(e)  g = Neg(f)
  h = HardSwish(g)  y = Add(h, b)
}
"""


def profiled(session, feeds):
    """The provider and op type of each node of a run."""
    session.run(None, feeds)
    with open(session.end_profiling()) as file:
        events = [event["args"] for event in json.load(file) if event["name"].endswith("_kernel_time")]
    return Counter((event["provider"], event["op_name"]) for event in events)


def profiling(folder, level=LEVELS.ORT_ENABLE_ALL):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    options.graph_optimization_level = level
    return options


def shown(found):
    return Counter((node.provider, node.op_type) for node in found.nodes if node.provider)


@pytest.mark.runtime
def test_the_default_is_the_graph_of_a_default_session(tmp_path):
    path = models.save(tmp_path, FUSED)
    real = profiled(
        onnxruntime.InferenceSession(path, profiling(tmp_path), [CPU]), {"x": np.ones((2, 2), np.float32)}
    )
    document = json.loads(run_cli("placement", path, "--json").stdout)
    assert document["ops"] == {CPU: {op_type: number for (_, op_type), number in real.items()}}
    assert (document["counts"], document["level"]) == ({CPU: real.total()}, "all")
    assert "FusedGemm" in document["ops"][CPU] and 'level "all"' in document["checked"][0]
    assert document["inserted"] == {"casts": real[CPU, "Cast"] - 1, "copies": 0} != {"casts": 0, "copies": 0}
    assert (document["partitions"], document["crossings"]) == ({CPU: 1}, [])


@pytest.mark.runtime
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "level"), [("disabled", LEVELS.ORT_DISABLE_ALL), ("basic", LEVELS.ORT_ENABLE_BASIC)]
)
def test_a_level_is_given_or_is_a_live_sessions(tmp_path, name, level):
    session = onnxruntime.InferenceSession(models.save(tmp_path, FUSED), profiling(tmp_path, level), [CPU])
    real = profiled(session, {"x": np.ones((2, 2), np.float32)})
    for found in placement(session), placement(tmp_path / "model.onnx", level=name):
        assert (shown(found), found.level) == (real, name)
        assert f"casts  {real[CPU, 'Cast'] - 1} of the {real[CPU, 'Cast']} that run" in found.overview
        assert all(f'level "{name}"' in text.replace("\\", "") for text in (found.overview, found.to_dot()))


def test_an_unknown_level():
    with pytest.raises(InputError, match="disabled, basic"):
        placement(models.parse(FUSED), level="fast")


@pytest.mark.slow
def test_minilm(tmp_path):
    session = onnxruntime.InferenceSession(models.minilm(), profiling(tmp_path), [CPU])
    feeds = {each.name: np.ones((1, 8), np.int64) for each in session.get_inputs()}
    assert shown(placement(models.minilm())) == profiled(session, feeds)


@pytest.mark.runtime
@needs_plugins
def test_a_plugins_partitions_and_crossings(tmp_path):
    found = placement(models.parse(CHAINS), "test", plugin())
    assert (found.ok, found.counts[PROVIDER], dict(found.partitions)) == (True, 4, {PROVIDER: 2, CPU: 2})
    assert [(each.value, each.target, len(each.consumers)) for each in sorted(found.crossings, key=str)] == [
        ("b", CPU, 2),
        ("d", PROVIDER, 1),
        ("g", CPU, 2),  # HardSwish is expanded.
    ]
    assert f"{PROVIDER} -> {CPU}  2 values: b, g" in found.overview
    assert found.to_dot().count("color=red") == 5 and "before later fusions" in found.to_dot()


@pytest.mark.runtime
@needs_plugins
@pytest.mark.slow
def test_a_live_session_with_a_plugin(tmp_path):
    onnxruntime.register_execution_provider_library("placed", str(plugin()))
    try:
        options = profiling(tmp_path)
        devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
        options.add_provider_for_devices(devices, {})
        session = onnxruntime.InferenceSession(models.save(tmp_path, CHAINS), options)
        real, found = profiled(session, {"x": np.ones((2, 2), np.float32)}), placement(session)
        del session, options, devices
    finally:
        onnxruntime.unregister_execution_provider_library("placed")
    on_cpu = {op_type: number for (provider, op_type), number in real.items() if provider == CPU}
    assert (dict(found.ops[CPU]), found.partitions[PROVIDER]) == (on_cpu, real.total() - sum(on_cpu.values()))


@needs_plugins
@pytest.mark.slow
def test_a_plugin_that_is_idle_has_no_device_or_is_not_asked_for():
    model = models.parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    assert [each.rule for each in placement(model, "test:skip=Neg", plugin()).findings] == ["provider-idle"]
    (failure,) = placement(model, "test", plugin("NO_DEVICE")).findings
    assert (failure.rule, "no device" in failure.message) == ("provider-fails", True)
    assert PROVIDER in placement(model, None, plugin()).report.not_checked[0]


@needs_plugins
@pytest.mark.slow
def test_a_plugin_that_takes_any_name_does_not_pass_for_a_missing_provider():
    found = placement(models.parse(CHAINS), ["cuda", "Mine"], plugin(provider=None))
    assert (found.used, [each.rule for each in found.findings]) == (("Mine", CPU), ["provider-unavailable"])


@pytest.mark.slow
def test_a_provider_that_must_wait_has_two_partitions_although_they_are_connected():
    library = make(domain(op("float float -> float", provider=AZURE), name="split.ops"), "libwaits.so")
    body = "a = split.ops.Foo(x, x)  b = Gemm(a, a)  c = Relu(b)  y = split.ops.Foo(a, c)"
    model = models.parse(f"g (float[2, 2] x) => (float[2, 2] y) {{ {body} }}", {"": 17, "split.ops": 1})
    found = placement(model, "azure", library)
    assert (dict(found.partitions), [each.value for each in found.crossings]) == (
        {AZURE: 2, CPU: 1},
        ["a", "c"],
    )


@pytest.mark.slow
def test_the_opsets_at_which_a_provider_has_a_kernel(tmp_path):
    """In a CPU build only the CPU lists kernels. It has a double Gemm from opset 7, and none before."""

    def saved(opset):
        text = "g (double[2, 2] x) => (double[2, 2] y) { y = Gemm(x, x, x) }"
        return models.save(tmp_path, text, f"{opset}.onnx", opsets={"": opset})

    model = read_model(saved(6))
    reason = Reasons(model, catalog()).of(model.graph.nodes[0], CPU)
    assert reason == "has no kernel at opset 6, only at 7 or later"
    assert "Could not find an implementation" in models.refusal(saved(6)) and not models.refusal(saved(7))


@needs_plugins
def test_a_providers_name_may_have_a_dot():
    found = placement(models.parse(CHAINS), f"{PROVIDER}.AUTO", plugin(provider=f"{PROVIDER}.AUTO"))
    assert found.used == (f"{PROVIDER}.AUTO", CPU) and not found.findings


@pytest.mark.runtime
@needs_plugin_ops
def test_crossings_after_a_plugins_own_op():
    text = "g (float[2] x) => (float[2] y) { a = Neg(x) b = test.plugin.Twice(a) y = Sigmoid(b) }"
    model = models.parse(text, {"": 17, "test.plugin": 1})
    assert [each.value for each in placement(model, "test", plugin()).crossings] == ["b"]
    with pytest.raises(ModelError, match=f"--provider {PROVIDER}"):
        placement(model, None, plugin())
