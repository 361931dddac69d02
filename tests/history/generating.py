"""Seeded random op sets, and random nodes for them. Nothing here knows what any release does."""

import random
from typing import NamedTuple

from ortintrospect._model import CustomNode, serialize, unrelated_model
from ortintrospect._util import Named
from ortintrospect._util.elements import C_NUMBERS
from ortintrospect.schema import Op
from ortintrospect.values import TensorType
from support import scripted

_IR_8 = b"\x08\x08"  # In protobuf, a later field replaces an earlier one. 1.14 reads no newer IR.
UNRELATED = unrelated_model() + _IR_8
_OP = Op("test.ops", "Foo", 1, Named(), Named())
_SHAPE_FUNCTIONS = (True, True, "own_type", "minus_two", "null_names", "counts_text")
_NODES = 6


class Use(NamedTuple):
    """A node. An empty type leaves a value out, and `?` leaves an output's type to ONNX Runtime."""

    inputs: list[str]
    outputs: list[str]
    opset: int
    shape: tuple = (2,)
    text: str | None = None

    def model(self):
        inputs = [TensorType(f"tensor({kind})", self.shape) if kind else None for kind in self.inputs]
        outputs = [
            TensorType(None if kind == "?" else f"tensor({kind})") if kind else None for kind in self.outputs
        ]
        attributes = {} if self.text is None else {"text": self.text}
        return serialize(CustomNode(_OP, inputs, outputs, attributes), opset=self.opset) + _IR_8


class Case(NamedTuple):
    name: str
    kernels: list[tuple[str, dict]]  # the arguments of `scripted.op`
    uses: list[Use]

    def library(self):
        ops = (scripted.op(signature, **terms) for signature, terms in self.kernels)
        return scripted.make(scripted.step("api", "host") + scripted.domain(*ops))


def case(seed):
    """Most are plain but for one or two things, for one fault would hide the others."""
    dice, elements = random.Random(seed), list(C_NUMBERS)
    rare = elements[seed % len(elements)]
    kinds = dice.choice([["float", "double"], ["float", "double", "any"], ["any", "any", "float"], [rare]])
    marks = [_marks(dice, dice.choice([1, 1, 1, 2, 2, 3] + [0] * is_input)) for is_input in (True, False)]
    shared = {
        "version": dice.choice([8, 12, 13, 16, 18, 24, 99, *[14] * 9, *[17] * 9]),
        "arity": (dice.choice([0, 1, 1, 2]), dice.choice([0, 1, 1, 2])),
        "homogeneous": (dice.choice([0, 1, 1]), dice.choice([0, 1, 1])),
    }
    if dice.random() < 0.3:
        shared.update(shape=dice.choice(_SHAPE_FUNCTIONS), version=17)
    is_variadic = any("..." in side for side in marks)
    if not is_variadic and dice.random() < 0.5:  # as the C++ API has them
        shared.update(arity=(1, 1), homogeneous=(1, 1))
    if shared["version"] < 14 or (not is_variadic and dice.random() < 0.2):
        shared["null"] = " ".join(name for name in scripted.FIELDS if "Variadic" in name)
    kernels = []
    for _ in range(dice.choice([1, 1, 1, 2, 2, 3])):
        sides = (" ".join(dice.choice(kinds) + mark for mark in side) for side in marks)
        kernels.append((" -> ".join(sides), {**shared, **_oddities(dice)}))
    return Case(f"seed {seed}", kernels, [_use(dice, dice.choice(kernels), rare) for _ in range(_NODES)])


def _marks(dice, number):
    marks = [dice.choice(["", "", "", "?"]) for _ in range(number)]
    if marks and dice.random() < 0.25:
        marks[-1] = "..."
    return marks


def _oddities(dice):
    choices = {
        "opsets": dice.choice([(1, 2), (2, 3), (3, None)]),
        "provider": "CUDAExecutionProvider",
        "quirk": "cpu_input",
        "inplace": "near",
        "alias": "near",
    }
    return {name: value for name, value in choices.items() if dice.random() < 0.06}


def _use(dice, kernel, rare):
    """Mostly a node that suits the kernel."""
    signature, terms = kernel
    filler = dice.choice(["float", "double", rare, rare])
    inputs, outputs = (_values(dice, side.split(), filler) for side in signature.split("->"))
    outputs = [dice.choice([kind, "?"]) if kind else "" for kind in outputs]
    if not any(outputs):
        outputs[:1] = ["?"]
    opset = dice.choice([terms.get("opsets", (1,))[0]] * 4 + [1, 3])
    return Use(inputs, outputs, opset, dice.choice([(2,), ("N", 3)]), dice.choice(["a", "ab"]))


def _values(dice, words, filler):
    values = []
    for word in words:
        kind = word.rstrip("?.").replace("any", filler)
        for _ in range(dice.choice([0, 1, 1, 2, 2, 3]) if word.endswith("...") else 1):
            is_blank = dice.random() < (0.4 if word.endswith("?") else 0.02)
            values.append("" if is_blank else dice.choices([kind, "float", "float16"], [25, 1, 1])[0])
    while values and not values[-1] and dice.random() < 0.6:
        values.pop()
    return values
