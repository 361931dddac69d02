"""Usage: python benchmarks/run.py [TOPIC]...

Prints each figure beside its target as a Markdown table, and fails if one is missed. Needs the `test`
extra and an otherwise idle machine.
"""

import importlib
import sys
from pathlib import Path

TOPICS = ("accuracy", "scanning", "verifying", "running", "comparing", "calling", "models", "pytest_startup")


def rows(topic: str) -> list[tuple[str, str, str, bool]]:
    module = importlib.import_module(topic)
    return module.table() if hasattr(module, "table") else [row.cells for row in module.run()]


def main(topics: list[str]) -> int:
    if unknown := set(topics) - set(TOPICS):
        sys.exit(f"There is no topic {min(unknown)}. Choose from {', '.join(TOPICS)}.")
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    print("| What | Measured | Target |\n|---|---|---|")
    missed = False
    for topic in topics or TOPICS:
        for what, measured, target, is_met in rows(topic):
            print(f"| {what} | {measured} | {target}{'' if is_met else ' (missed)'} |", flush=True)
            missed |= not is_met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
