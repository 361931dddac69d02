"""Seeded random damage to valid models: the static check against real ORT.

tests/fuzz/damaged_models.py runs any number of seeds.
"""

import random

import pytest

from ortintrospect import check
from ortintrospect._semantics import releases
from support import damage, models, sound_models, verdicts
from support.runtime import RELEASE

pytestmark = [pytest.mark.runtime, pytest.mark.usefixtures("no_installed_libraries")]

# Every wrong verdict among the seeds: what we say, words of ORT's refusal, and why we cannot do better.
WRONG = {
    # Only a built-in op's own inference refuses these, and the static check does not import onnx for it.
    191: ("missed", "Op (Concat) [ShapeInferenceError] All inputs to Concat must have same rank"),
    437: ("missed", "Op (Concat) [ShapeInferenceError] axis must be in"),
    510: ("only a warning", "Op (Concat) [TypeInferenceError] Input 0 expected to have type"),
    # A function reads a value of the main graph. That loads unless the reading op's inference needs its type.
    481: ("only a warning", "(op_type:Mul, node name: scale): [TypeInferenceError]"),
    # ORT refuses an input without a name, and takes one with an empty name. The reader sees both as empty.
    269: ("only a warning", "Graph ctor should have created NodeArg"),
}
if RELEASE < releases.CHECKS_NODES_AS_WRITTEN:
    # A Constant takes an outer value's name. The checker of that release sees some Constants, and not others.
    WRONG[449] = ("only a warning", "single static assignment")
# A sparse tensor lacks values, and ORT reads past their end. Whether it crashes is a matter of luck.
UNDEFINED = {597} if RELEASE < releases.VALIDATES_SPARSE else set()


@pytest.mark.parametrize("name", sound_models.TEXTS)
def test_the_models_are_sound_before_the_damage(name, tmp_path):
    for seed in range(2):
        path = models.save(tmp_path, sound_models.make(name, random.Random(seed), tmp_path))
        assert models.refusal(path) is None
        assert check(path, static=True).findings == ()


@pytest.mark.parametrize(
    "seeds", [range(50), pytest.param(range(50, 600), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_random_damage(seeds, tmp_path):
    wrong = {}
    for seed in seeds:
        path, _ = damage.damaged(seed, tmp_path / str(seed))
        verdict = verdicts.compare(path)
        if seed in UNDEFINED:
            assert (verdict.errors, verdict.has_doubt) == ("", True)
        elif not verdict.agrees:
            wrong[seed] = verdict
    assert wrong.keys() == WRONG.keys() & set(seeds), wrong
    for seed, verdict in wrong.items():
        outcome, words = WRONG[seed]
        assert verdict.outcome == outcome and words in verdict.refusal, (seed, verdict)
