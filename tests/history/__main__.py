"""Holds the table of `_semantics/releases.py` against the releases themselves.

    cd tests && python -m history [--cases N] [--first SEED] [RELEASE]...

Each release is installed and given the same seeded random op sets and nodes. The oldest runtime that a scan
finds must be right on all of them, and from 1.17 so must the verdict and the types of `check --static`.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

from history import generating, runtimes
from history.predicting import Prediction
from history.witnesses import WITNESSES
from ortintrospect._semantics import releases

_SHOWN = 40


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("releases", nargs="*", type=releases.parse, help="default: each from 1.14 on")
    parser.add_argument("--cases", type=int, default=1000, help="how many random op sets")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    arguments = parser.parse_args()
    chosen = sorted({*(arguments.releases or range(releases.OLDEST, releases.NEWEST)), releases.NEWEST})

    seeds = range(arguments.first, arguments.first + arguments.cases)
    cases = [*WITNESSES, *map(generating.case, seeds)]
    # The work is in other processes. Installing mostly waits for downloads, so it runs beside the scans.
    with ThreadPoolExecutor(2) as pool, ThreadPoolExecutor(2) as installing:
        installed = installing.map(runtimes.install, chosen)
        predictions = list(pool.map(Prediction, cases))
        list(installed)
        requests = [(each.path, each.models) for each in predictions]
        replies = pool.map(lambda release: runtimes.ask(release, requests), chosen)
        versions, answers = zip(*replies, strict=True)
        by_case = [dict(zip(chosen, given, strict=True)) for given in zip(*answers, strict=True)]
        results = list(pool.map(Prediction.disagreements, predictions, by_case))

    found = [(case, *each) for case, result in zip(cases, results, strict=True) for each in result]
    for case, release, text in found[:_SHOWN]:
        print(f"{case.name}, 1.{release}: {case.kernels}\n  {text[:600]}")
    models = sum(len(each.models) for each in predictions)
    print(
        f"{len(predictions)} op sets and {models} models on {', '.join(versions)}: {len(found)} disagreements"
    )
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
