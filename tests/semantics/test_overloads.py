"""Random sets of overloads: the rules and real ORT agree on whether they load, and on which kernel runs."""

import random

import pytest

import ortintrospect
from ortintrospect._semantics import kernels as overloads
from ortintrospect._util.elements import NUMBERS, element_name
from ortintrospect._verify import op_checks
from ortintrospect._verify import rules as library_rules
from ortintrospect.schema import CPU
from support.judge import judging
from support.scripted import domain, make, op

pytestmark = pytest.mark.runtime

CUDA = "CUDAExecutionProvider"


def random_op(rng, name):
    inputs = rng.choice([0, 1, 1, 2, 2])
    marks = [rng.choice(["", "", "", "", "?", "..."]) for _ in range(inputs + 1)]
    steps = []
    for number in range(rng.choice([2, 2, 3])):
        words = [
            rng.choice(["float", "float", "double", "double", "any"]) + (mark if rng.random() < 0.95 else "")
            for mark in marks
        ]
        steps += op(
            f"{' '.join(words[:-1])} -> {words[-1]}",
            name,
            writes=number,
            provider=rng.choice([CPU, CPU, CPU, CUDA]),
            version=rng.choice([12, 14, 17, 17, 17]),
            opsets=rng.choice([(1, None), (1, None), (1, None), (1, 2), (2, 3), (3, None)]),
        )
    return steps


def node_for(scanned, kernel):
    inputs, outputs = (
        [NUMBERS[element_name(kind).replace("any", "int64")] for kind in side]
        for side in (kernel.inputs, kernel.outputs)
    )
    terms = {"domain": scanned.domain, "name": scanned.name, "opset": scanned.since_version, "attributes": {}}
    return {**terms, "inputs": inputs, "outputs": outputs}


def test_the_rules_predict_ort():
    rng = random.Random(0)
    scripts = {f"Op{number}": random_op(rng, f"Op{number}") for number in range(60)}
    with judging() as judge:
        for scanned in ortintrospect.scan(make(domain(*scripts.values())), probe=False):
            found = {finding.rule for finding in op_checks.check(scanned, [CPU, CUDA], 99)}
            usable = overloads.usable(scanned)
            alone = [make(domain(scripts[scanned.name]))]
            for number, kernel in enumerate(scanned.kernels):
                stage, written = judge(alone, node_for(scanned, kernel))
                assert (stage == "unused") == bool(found & library_rules.BREAK_EVERY_MODEL), scanned.kernels
                if stage != "unused" and not any(kernel is other for other in usable):
                    assert found and written != number, scanned.kernels
