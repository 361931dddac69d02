"""`infer_shapes`, `run_op`, `check` and the schemas agree with real ORT on how many inputs a node needs."""

import numpy as np
import pytest

import ortintrospect
from ortintrospect import TensorType
from ortintrospect._model import CustomNode, serialize
from ortintrospect._runtime import to_arrays
from support import models
from support.scripted import domain, make, op

pytestmark = pytest.mark.runtime


def accepts(function, *arguments):
    try:
        function(*arguments)
    except ortintrospect.InputError:
        return False
    return True


@pytest.mark.parametrize(
    ("inputs", "min_arity"),
    [
        ("float float...", 0),
        ("float float...", 1),
        ("float...", 3),
        ("float float? float...", 0),
        ("float float?", 1),
    ],
)
def test_the_fewest_inputs(tmp_path, inputs, min_arity):
    path = make(domain(op(f"{inputs} -> float", arity=(min_arity, 1), shape=True)))
    library = ortintrospect.scan(path)
    foo, value, model = library["Foo"], TensorType("tensor(float)", (1,)), tmp_path / "model.onnx"
    loading = []
    for number in range(1, 5):
        model.write_bytes(serialize(CustomNode(foo, [value] * number, [value])))
        loading.append(loads := models.refusal(model, path) is None)
        assert ortintrospect.check(model, library, static=True).ok == loads
        assert accepts(foo.infer_shapes, [[1]] * number) == loads
        assert accepts(to_arrays, foo, [np.ones(1, np.float32)] * number) == loads
    assert ortintrospect.get_all_operator_schema(library)[-1].min_input == loading.index(True) + 1
