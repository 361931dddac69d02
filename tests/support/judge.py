"""What real ORT does with a library, found with none of our scanning and none of our rules.

register: `register_custom_ops_library`. unused: a session for a model without the library's ops.
used: a session for a model with one. run: one run, then release of the session.
again: registering on a second SessionOptions, after which both must still give a session.
"""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

_UNRELATED = {"name": "Neg", "domain": "", "opset": 17, "inputs": [1], "outputs": [1], "attributes": {}}


def node_of(case):
    """The terms of a node for the case's first op."""
    from support.nodes import element_number

    steps = case.steps if any(verb == "op" for verb, _ in case.steps) else [("op", "Foo"), ("add_op", "")]
    own = steps[: steps.index(("add_op", ""))]
    said = dict(own)
    if case.node:
        sides = [[element_number(word) for word in side.split()] for side in case.node.split("->")]
    else:
        sides = [[int(text.split()[0]) for verb, text in own if verb == side] for side in ("input", "output")]
        sides = [[number if 0 < number < 14 else 1 for number in side] for side in sides]
        sides = sides if "opsets" in said else [[1], [1]]
    domain = said.get("domain", "test.ops")
    opset = case.opset or (int(said.get("opsets", "1").split()[0]) if domain not in ("", "ai.onnx") else 17)
    required = [text.split()[-1] for verb, text in own if verb == "attribute" and text.startswith("f r")]
    return {
        "name": said["op"],
        "domain": domain,
        "opset": opset,
        "inputs": sides[0],
        "outputs": sides[1],
        "attributes": dict.fromkeys(required, 1.0),
    }


@contextmanager
def judging():
    """Gives `judge(paths, node) -> (the stage that failed or None, the first number written)`.

    A stage that is still running after `seconds` has failed.
    """
    folders = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(folders), "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", __name__], env=environment, **pipes) as server:
        pickle.dump(_model(_UNRELATED), server.stdin)
        server.stdin.flush()

        def judge(paths, node, seconds=3):
            pickle.dump(([str(path) for path in paths], _model(node), node["inputs"], seconds), server.stdin)
            server.stdin.flush()
            return pickle.load(server.stdout)

        yield judge


def _model(node):
    """The bytes of a model with the node. The server gets these, so that it need not import onnx."""
    from onnx import TensorProto, helper

    from ortintrospect import TensorType
    from support import nodes

    inputs, outputs = (
        [TensorType(f"tensor({TensorProto.DataType.Name(number).lower()})", shape) for number in node[side]]
        for side, shape in (("inputs", (1, 1)), ("outputs", None))
    )
    attributes = [helper.make_attribute(*item) for item in node["attributes"].items()]
    return nodes.model(node["domain"], node["name"], inputs, outputs, attributes, node["opset"])


def _load(options, model):
    import onnxruntime

    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _stages(unrelated, paths, model, input_types):
    """Yields each stage's name before it starts, and the number written."""
    import numpy as np
    import onnxruntime

    first, second = onnxruntime.SessionOptions(), onnxruntime.SessionOptions()
    yield "register"
    for path in paths:
        first.register_custom_ops_library(path)
    yield "unused"
    _load(first, unrelated)
    yield "used"
    session = _load(first, model)
    yield "run"
    dtypes = {1: "float32", 6: "int32", 7: "int64", 8: "str", 11: "float64"}
    feeds = {f"input{i}": np.ones((1, 1), dtypes[number]) for i, number in enumerate(input_types)}
    yield session.run(None, feeds)[0].item()
    del session
    yield "again"
    for path in paths:
        second.register_custom_ops_library(path)
    _load(second, model)
    _load(first, model)
    yield None


def _serve():
    import onnxruntime

    replies = os.fdopen(os.dup(1), "wb")
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    unrelated = pickle.load(sys.stdin.buffer)
    _load(onnxruntime.SessionOptions(), unrelated)
    while sys.stdin.buffer.peek(1):
        *request, seconds = pickle.load(sys.stdin.buffer)
        ours, theirs = os.pipe()
        if os.fork() == 0:
            try:
                signal.setitimer(signal.ITIMER_REAL, seconds)
                for event in _stages(unrelated, *request):
                    os.write(theirs, pickle.dumps(event))
            finally:
                os._exit(0)
        os.close(theirs)
        events = []
        with os.fdopen(ours, "rb") as stream:
            while stream.peek(1):
                events.append(pickle.load(stream))
        os.wait()
        numbers = [event for event in events if isinstance(event, int | float)]
        stages = [event for event in events if not isinstance(event, int | float)]
        pickle.dump((stages[-1], numbers[0] if numbers else None), replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
