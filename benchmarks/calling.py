"""A repeated call through `load_ops`, against `session.run` on a model of the same node."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnxruntime
from measuring import Row
from onnx import TensorProto, helper

import ortintrospect

_ROUNDS = 15


def run() -> Iterator[Row]:
    from support.building import example_library

    library = ortintrospect.scan(example_library())
    session = _plain_session(library)
    for work, size, isolated, calls, limit in (
        ("a call in the caller, 32 bytes", 8, False, 2000, 2),
        ("an isolated call, 16 MB", 4 << 20, True, 10, 3),
    ):
        x = np.ones(size, np.float32)
        with ortintrospect.load_ops(library, isolated=isolated) as ops:
            ours, theirs = _take_turns(
                lambda ops=ops, x=x: ops.Foo(x, alpha=3.0),
                lambda x=x: session.run(None, {"x": x}),
                calls=calls,
            )
        detail = f"{ours * 1e6:,.1f} µs / {theirs * 1e6:,.1f} µs"
        yield Row(f"{work} / session.run", detail, ours / theirs, limit)


def _plain_session(library: ortintrospect.Library) -> Any:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"]) for name in "xy")
    graph = helper.make_graph([library["Foo"].make_node(["x"], ["y"], alpha=3.0)], "foo", [x], [y])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("my.domain", 1)]
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(library.path)
    model = helper.make_model(graph, ir_version=9, opset_imports=opsets)
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _take_turns(*functions: Callable[[], object], calls: int) -> list[float]:
    """The median seconds of one call of each. The first round warms up."""
    rounds = [[_time(function, calls) for function in functions] for _ in range(_ROUNDS + 1)][1:]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _time(function: Callable[[], object], calls: int) -> float:
    result = function()
    start = time.perf_counter()
    for _ in range(calls):
        result = function()  # Each result is held during the next call, as in a user's loop.
    seconds = time.perf_counter() - start
    del result
    return seconds / calls
