"""The model commands on 1 GB of weights, and `check --static` on many nodes."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from measuring import Row, measure, memory_ratio, time_ratio
from onnx import helper, numpy_helper

CLI = [sys.executable, "-m", "ortintrospect"]
QUIET = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh"]
SESSION = "import sys, onnxruntime; print(onnxruntime.InferenceSession(sys.argv[1]).get_inputs())"
UNOPTIMISED = """
import sys, onnxruntime
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
onnxruntime.InferenceSession(sys.argv[1], options)
"""
LOAD_AND_SAVE = """
import sys, onnx
model = onnx.load(sys.argv[1])
onnx.helper.set_model_props(model, {"key": "value"})
onnx.save(model, sys.argv[2])
"""
WIDTH = 2048
MANY = 100_000  # nodes


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [*_weights(Path(folder)), *_nodes(Path(folder)), _blocks(Path(folder))]


def _weights(folder: Path) -> list[Row]:
    model, copy = folder / "large.onnx", folder / "copy.onnx"
    random = np.random.default_rng(0)
    weights = [numpy_helper.from_array(random.random((WIDTH, WIDTH), np.float32), f"w{i}") for i in range(64)]
    _save(model, [helper.make_node("MatMul", [f"v{i}", f"w{i}"], [f"v{i + 1}"]) for i in range(64)], weights)
    show, session, set_, recipe, cp, check = measure(
        [*CLI, "model", "show", model],
        [sys.executable, "-c", SESSION, model],
        [*QUIET, *CLI, "model", "set", model, "key=value", "-o", copy],
        [sys.executable, "-c", LOAD_AND_SAVE, model, copy],
        ["sh", "-c", 'cp "$0" "$1" && sync "$1"', model, copy],
        [*CLI, "check", "--static", model],
        rounds=3,
    )
    peaks = {"model show": show, "model set": set_, "check --static": check}
    return [
        time_ratio("model show on 1 GB / opening a session", show, session, 0.5),
        time_ratio("model set on 1 GB / onnx.load and onnx.save", set_, recipe, 0.5),
        time_ratio("model set on 1 GB / cp and sync", set_, cp, 2),
        *(
            Row(f"{name} on 1 GB, peak memory", "", cost.megabytes, 150, " MB")
            for name, cost in peaks.items()
        ),
    ]


def _nodes(folder: Path) -> list[Row]:
    paths = {size: folder / f"{size}.onnx" for size in (MANY, 10_000)}
    for size, path in paths.items():  # No two nodes have equal attributes.
        nodes = [
            helper.make_node("LeakyRelu", [f"v{i}"], [f"v{i + 1}"], f"node{i}", alpha=i / size)
            for i in range(size)
        ]
        _save(path, nodes, [])
    many, few, session = measure(
        *([*CLI, "check", "--static", path] for path in paths.values()),
        [sys.executable, "-c", UNOPTIMISED, paths[MANY]],
        rounds=3,
    )
    work = "check --static, 100,000 nodes"
    return [
        time_ratio(f"{work} / ORT loading them", many, session, 1),
        time_ratio(f"{work} / 10,000, time", many, few, 12),
        memory_ratio(f"{work} / 10,000, memory", many, few, 12),
    ]


def _blocks(folder: Path) -> Row:
    """As an exporter writes them: with long names, initializers, and a declared type for each value."""
    nodes: list[onnx.NodeProto] = []
    weights = []

    def add(op: str, *others: str, **attributes: float) -> None:
        i = len(nodes)
        name = f"/model/layers.{i // 5}/{op}"
        nodes.append(helper.make_node(op, [f"v{i}", *others], [f"v{i + 1}"], name, **attributes))

    def weight(*shape: int) -> str:
        weights.append(numpy_helper.from_array(np.ones(shape, np.float32), f"model.weights.{len(weights)}"))
        return weights[-1].name

    width = 16
    for first in range(0, MANY, 5):
        add("LayerNormalization", weight(width), epsilon=1e-5)
        add("MatMul", weight(width, width))
        add("Mul", weight(width))
        add("Softmax", axis=-1)
        add("Add", f"v{first}")
    _save(path := folder / "blocks.onnx", nodes, weights, width, declared=range(1, MANY))
    check, session = measure(
        [*CLI, "check", "--static", path], [sys.executable, "-c", UNOPTIMISED, path], rounds=3
    )
    return time_ratio("check --static, 100,000 nodes in blocks / ORT loading them", check, session, 1)


def _save(
    path: Path,
    nodes: list[onnx.NodeProto],
    weights: list[onnx.TensorProto],
    width: int = WIDTH,
    declared: Sequence[int] = (),
) -> None:
    x, y, *values = (
        helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [1, width])
        for i in (0, len(nodes), *declared)
    )
    graph = helper.make_graph(nodes, "benchmark", [x], [y], weights, value_info=values)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
