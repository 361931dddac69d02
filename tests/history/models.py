"""Holds `check --runtime` and a model's oldest release against the releases themselves.

    cd tests && python -m history.models [FOLDER]...

The models are onnx's tests of single nodes, those that come with ONNX Runtime's wheel, and every .onnx file
in the folders, such as onnxruntime/test/testdata of its source. A model that a release refuses for its IR
version alone tells little, so each is tried as it is and with the lowest IR version that it may have.
"""

import argparse
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import onnx
import onnxruntime
from onnx.backend.test.case.node import collect_testcases

import ortintrospect
from history import runtimes
from ortintrospect._model import lowest_ir_version
from ortintrospect._runtime import recorded

RELEASES = list(recorded.limits())
_SHOWN = 400


def _write_models(folders, scratch):
    with warnings.catch_warnings(action="ignore"):
        for case in collect_testcases():
            onnx.save(case.model, scratch / f"{case.name}.onnx")
    folders = [Path(onnxruntime.__file__).parent / "datasets", *folders]
    paths = sorted(path for folder in (scratch, *folders) for path in folder.rglob("*.onnx"))
    for number, path in enumerate(paths):
        with suppress(ortintrospect.Error):  # Some of ORT's are no models, on purpose.
            model = ortintrospect.read_model(path)
            yield path
            if (lowest := max(lowest_ir_version(model).number, 9)) < model.ir_version:
                (copy := scratch / "lowered" / str(number) / path.name).parent.mkdir(parents=True)
                ortintrospect.set_metadata(path, ir_version=lowest, output=copy)
                yield copy


def _judge(path):
    """The oldest release that `check` names, and its first error for each release."""
    reports = [ortintrospect.check(path, runtime=f"1.{each}", static=True) for each in RELEASES]
    return reports[0].oldest_runtime, [next(map(str, report.failing), None) for report in reports]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        paths = list(_write_models(parser.parse_args().folders, Path(scratch)))
        with ThreadPoolExecutor(2) as pool:
            requests = [(None, list(map(str, paths)))]
            answers = [each[0] for _, each in pool.map(lambda each: runtimes.ask(each, requests), RELEASES)]
        with ProcessPoolExecutor(2) as pool:
            verdicts = list(pool.map(_judge, paths, chunksize=20))
    counts = Counter()
    for path, (oldest, errors), *real in zip(paths, verdicts, *answers, strict=True):
        loads = [isinstance(each, list) for each in real]
        wrong = {}
        for release, error, answer, has_loaded in zip(RELEASES, errors, real, loads, strict=True):
            kind = "agree" if has_loaded == (error is None) else "false errors" if error else "missed"
            counts[kind] += 1
            wrong.setdefault(kind, []).append((release, error or answer))
        for kind in wrong.keys() - {"agree"}:
            print(
                kind, path.name, [each for each, _ in wrong[kind]], wrong[kind][-1][1][:_SHOWN].split("\n")[0]
            )
        if any(loads):
            counts["oldest right" if oldest == f"1.{RELEASES[loads.index(True)]}" else "oldest wrong"] += 1
    print(f"{len(paths):,} models on {len(RELEASES)} releases: {dict(counts)}")
    return 1 if counts["false errors"] else 0


if __name__ == "__main__":
    sys.exit(main())
