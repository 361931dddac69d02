"""Random signatures and random nodes: the static check and real ORT must agree on each."""

import random

import onnx
import pytest
from onnx import helper

from ortintrospect import check, scan
from support import models
from support.loaded import shared_workers  # noqa: F401
from support.scripted import domain, make, op

pytestmark = [pytest.mark.runtime, pytest.mark.usefixtures("shared_workers")]
TYPES = {name: getattr(onnx.TensorProto, name.upper()) for name in ("float", "double", "float16", "int64")}


def random_library(dice):
    sides = [[dice.choice(["", "", "?"]) for _ in range(dice.randint(1, 2))] for _ in range(2)]
    for side in sides:
        side[-1] = dice.choice([side[-1], side[-1], "..."])
    terms = {
        key: (dice.randint(0, most), dice.randint(0, most))
        for key, most in (("arity", 2), ("homogeneous", 1))
    }

    def signature():
        words = (
            [dice.choice(["float", "float", "double", "any"]) + option for option in side] for side in sides
        )
        return " -> ".join(map(" ".join, words))

    return make(domain(*(op(signature(), **terms) for _ in range(dice.randint(1, 2))))), map(len, sides)


def random_model(dice, inputs, outputs):
    """An empty type leaves a value out, and `?` leaves its type to inference."""
    ins = dice.choices(
        ["float", "double", "float16", "int64", ""], [6, 2, 1, 1, 1], k=inputs + dice.choice([0, 0, 0, 1, -1])
    )
    outs = ["?", *dice.choices(["?", "float", "double", ""], k=outputs - dice.choice([1, 1, 1, 0]))]
    x, y = ({f"{side}{i}": kind for i, kind in enumerate(kinds)} for side, kinds in (("x", ins), ("y", outs)))
    names = ([name if kind else "" for name, kind in side.items()] for side in (x, y))
    nodes = [helper.make_node("Foo", *names, domain="test.ops"), helper.make_node("Shape", ["y0"], ["shape"])]
    given, declared, result = (
        [
            helper.make_tensor_value_info(name, TYPES[kind], [1])
            for name, kind in side.items()
            if kind in TYPES
        ]
        for side in (x, y, {"shape": "int64"})
    )
    imports = [helper.make_opsetid(*item) for item in models.OPSETS.items()]
    graph = helper.make_graph(nodes, "g", given, result, value_info=declared)
    return helper.make_model(graph, ir_version=8, opset_imports=imports)


@pytest.mark.parametrize("seed", range(8))
def test_random_nodes(seed, tmp_path):
    dice = random.Random(seed)
    file, (inputs, outputs) = random_library(dice)
    library = scan(file, probe=False)  # It has no attributes.
    for _ in range(10):
        path = models.save(tmp_path, model := random_model(dice, inputs, outputs))
        refusal, report = models.refusal(path, file), check(path, library, static=True)
        assert report.ok == (refusal is None), (library.ops, onnx.printer.to_text(model), refusal, report)
