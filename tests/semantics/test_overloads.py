"""Random sets of overloads: the rules and real ORT agree on whether they load, and on which kernel runs."""

import random
from collections import Counter

import pytest

import ortintrospect
from ortintrospect._lint import check_op
from ortintrospect._semantics import kernels
from ortintrospect._util import element_name
from ortintrospect._util.elements import NUMBERS
from ortintrospect.schema import CPU
from support.judge import judging
from support.rules import listed_rules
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
            f"{' '.join(words[:-1])} -> float {words[-1]}",
            name,
            writes=number,
            provider=rng.choice([CPU, CPU, CPU, CUDA]),
            version=rng.choice([12, 14, 17, 17, 17]),
            opsets=rng.choice([(1, None), (1, None), (1, None), (1, 2), (2, 3), (3, None)]),
        )
    return steps


def nodes_for(scanned, kernel):
    """The nodes that may reach the kernel: each type for an untyped output, and no optional one."""
    inputs = [NUMBERS[element_name(kind).replace("any", "int64")] for kind in kernel.inputs]
    last = element_name(kernel.outputs[-1])
    endings = [[NUMBERS[name]] for name in (("int64", "float", "double") if last == "any" else (last,))]
    if scanned.outputs[-1].option == "optional":
        endings.append([])
    terms = {"domain": scanned.domain, "name": scanned.name, "opset": scanned.since_version, "attributes": {}}
    return [{**terms, "inputs": inputs, "outputs": [NUMBERS["float"], *ending]} for ending in endings]


def test_the_rules_predict_ort():
    rng = random.Random(0)
    scripts = {f"Op{number}": random_op(rng, f"Op{number}") for number in range(60)}
    verdicts = Counter()
    with judging() as judge:
        for scanned in ortintrospect.scan(make(domain(*scripts.values())), probe=False):
            found = {finding.rule for finding in check_op(scanned, [CPU, CUDA], 99)}
            breaks_every_model = any(listed_rules()[rule]["breaks_every_model"] for rule in found)
            usable = kernels.usable(scanned)
            alone = [make(domain(scripts[scanned.name]))]
            for number, kernel in enumerate(scanned.kernels):
                stages, written = zip(
                    *(judge(alone, node) for node in nodes_for(scanned, kernel)), strict=True
                )
                assert ("unused" in stages) == breaks_every_model, scanned.kernels
                if breaks_every_model or kernel.provider != CPU:
                    continue
                is_usable = any(kernel is other for other in usable)
                assert is_usable == (number in written), (
                    number,
                    scanned.signature,
                    *map(str, scanned.kernels),
                )
                assert is_usable or found, scanned.kernels
                verdicts[is_usable] += 1
    assert verdicts[True] >= 20 and verdicts[False] >= 10
