"""Holds the static check against the installed ONNX Runtime, on seeded random damage to valid models.

python tests/fuzz/damaged_models.py 0 5000  # the first seed, and how many

It prints each disagreement, and fails if a model that loads got an error.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import damage, verdicts

if __name__ == "__main__":
    first, number = map(int, sys.argv[1:])
    outcomes = Counter()
    for seed in range(first, first + number):
        with tempfile.TemporaryDirectory() as folder:
            path, done = damage.damaged(seed, Path(folder))
            verdict = verdicts.compare(path)
        outcomes[verdict.outcome] += 1
        if not verdict.agrees:
            print(f"seed {seed}, {done}: {verdict}")
    print(dict(outcomes))
    sys.exit(bool(outcomes["false error"]))
