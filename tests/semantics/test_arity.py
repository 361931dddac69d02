"""`infer_shapes`, `run_op`, `check` and the schemas agree with real ORT on how many inputs a node needs."""

import numpy as np
import pytest

import ortintrospect
from ortintrospect import TensorType
from ortintrospect._model import CustomNode, serialize
from ortintrospect._runtime import to_arrays
from support import models, scans
from support.scripted import domain, make, op

pytestmark = pytest.mark.runtime

# Each op's inputs, and the minimum arity that it declares for variadic ones.
SIGNATURES = [
    ("float float...", 0),
    ("float float...", 1),
    ("float...", 3),
    ("float float? float...", 0),
    ("float float?", 1),
]
NUMBERS = range(1, 5)
VALUE = TensorType("tensor(float)", (1,))


@pytest.fixture(scope="module")
def library():
    ops = (
        op(f"{inputs} -> float", f"Op{index}", arity=(min_arity, 1), shape=True)
        for index, (inputs, min_arity) in enumerate(SIGNATURES)
    )
    return scans.scan(make(domain(*ops)))


def accepts(function, *arguments):
    try:
        function(*arguments)
    except ortintrospect.InputError:
        return False
    return True


def passes_check(nodes, library):
    """Whether `check` finds no error in each of the nodes, which share one model."""
    model = serialize(*nodes)
    findings = ortintrospect.check(model, library, static=True).findings
    errors = [finding for finding in findings if finding.severity == "error"]
    graph = ortintrospect.read_model(model).graph
    assert all(finding.nodes for finding in errors)
    return [all(graph.label(index) not in each.nodes for each in errors) for index in range(len(nodes))]


@pytest.mark.parametrize("index", range(len(SIGNATURES)), ids=[f"{a}-{b}" for a, b in SIGNATURES])
def test_the_fewest_inputs(library, tmp_path, index):
    foo, model = library[f"Op{index}"], tmp_path / "model.onnx"
    nodes = [CustomNode(foo, [VALUE] * number, [VALUE]) for number in NUMBERS]
    loading = []
    for node in nodes:
        model.write_bytes(serialize(node))
        loading.append(models.refusal(model, library.path) is None)
    assert passes_check(nodes, library) == loading
    assert [accepts(foo.infer_shapes, [[1]] * number) for number in NUMBERS] == loading
    assert [accepts(to_arrays, foo, [np.ones(1, np.float32)] * number) for number in NUMBERS] == loading
    (schema,) = (each for each in ortintrospect.get_all_operator_schema(library) if each.name == foo.name)
    assert schema.min_input == loading.index(True) + 1
