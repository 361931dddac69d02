"""`infer_shapes`, `run_op`, `check` and the schemas agree with real ORT on how many inputs a node needs."""

import numpy as np
import pytest

import ortintrospect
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


def model_with(name, numbers):
    """A model with a node of the op for each number of inputs."""
    outputs = ", ".join(f"float[1] y{number}" for number in numbers)
    nodes = " ".join(f"y{number} = test.ops.{name}({', '.join('x' * number)})" for number in numbers)
    return models.parse(f"g (float[1] x) => ({outputs}) {{ {nodes} }}")


def passes_check(name, library):
    """Whether `check` finds no error with each number of inputs. The nodes share one model."""
    model = model_with(name, NUMBERS)
    findings = ortintrospect.check(model, library, static=True).findings
    errors = [finding for finding in findings if finding.severity == "error"]
    graph = ortintrospect.read_model(model).graph
    assert all(finding.nodes for finding in errors)
    return [all(graph.label(index) not in each.nodes for each in errors) for index in range(len(NUMBERS))]


@pytest.mark.parametrize("index", range(len(SIGNATURES)), ids=[f"{a}-{b}" for a, b in SIGNATURES])
def test_the_fewest_inputs(library, tmp_path, index):
    foo, loading = library[f"Op{index}"], []
    for number in NUMBERS:
        model = models.save(tmp_path, model_with(foo.name, [number]))
        loading.append(models.refusal(model, library.path) is None)
    assert passes_check(foo.name, library) == loading
    assert [accepts(foo.infer_shapes, [[1]] * number) for number in NUMBERS] == loading
    assert [accepts(to_arrays, foo, [np.ones(1, np.float32)] * number) for number in NUMBERS] == loading
    (schema,) = (each for each in ortintrospect.get_all_operator_schema(library) if each.name == foo.name)
    assert schema.min_input == loading.index(True) + 1
