"""Seeded random damage to valid models: the static check against real ORT.

tests/fuzz/damaged_models.py runs any number of seeds.
"""

import random
import re

import pytest

from ortintrospect import check
from support import damage, models, sound_models, verdicts

pytestmark = pytest.mark.runtime
# What only ORT can find, as docs/check.md says: a built-in op's own inference refuses the node.
INFERENCE = re.compile(r"\[(Shape|Type)InferenceError\]")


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
    agreed = set()
    for seed in seeds:
        path, done = damage.damaged(seed, tmp_path / str(seed))
        verdict = verdicts.compare(path)
        if verdict.agrees:
            agreed.add(seed)
        else:
            assert verdict.refusal, (seed, done, verdict)
            assert verdict.has_doubt or INFERENCE.search(verdict.refusal), (seed, done, verdict)
    assert len(agreed) >= 0.96 * len(seeds)
