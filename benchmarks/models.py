"""The model commands on 1 GB of weights, and `check --static` on many nodes."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from measuring import Row, measure, memory_ratio, time_ratio
from onnx import helper, numpy_helper

CLI = [sys.executable, "-m", "ortintrospect"]
QUIET = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh"]
SESSION = "import sys, onnxruntime; print(onnxruntime.InferenceSession(sys.argv[1]).get_inputs())"
LOAD_AND_SAVE = """
import sys, onnx
model = onnx.load(sys.argv[1])
onnx.helper.set_model_props(model, {"key": "value"})
onnx.save(model, sys.argv[2])
"""
WIDTH = 2048


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [*_weights(Path(folder)), *_nodes(Path(folder))]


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
    paths = {size: folder / f"{size}.onnx" for size in (100_000, 10_000)}
    for size, path in paths.items():  # No two nodes are equal, so that none is judged from memory.
        nodes = [
            helper.make_node("LeakyRelu", [f"v{i}"], [f"v{i + 1}"], f"node{i}", alpha=i / size)
            for i in range(size)
        ]
        _save(path, nodes, [])
    many, few = measure(*([*CLI, "check", "--static", path] for path in paths.values()), rounds=3)
    work = "check --static, 100,000 nodes / 10,000"
    return [time_ratio(f"{work}, time", many, few, 12), memory_ratio(f"{work}, memory", many, few, 12)]


def _save(path: Path, nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto]) -> None:
    x, y = (
        helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [1, WIDTH]) for i in (0, len(nodes))
    )
    graph = helper.make_graph(nodes, "benchmark", [x], [y], weights)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
