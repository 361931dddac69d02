"""What comparing the results of two releases costs, and how large a contract with results is."""

import sys

from measuring import measure, time_ratio

import ortintrospect
from ortintrospect.manifest import dumps
from support import real


def table() -> list[tuple[str, str, str, bool]]:
    """Each row's subject, result, target, and whether that is met."""
    tool, new = [sys.executable, "-m", "ortintrospect"], "onnxruntime_extensions"
    old = str(real.wheel("onnxruntime-extensions==0.12.0"))
    costs = measure([*tool, "diff", old, new], [*tool, "verify", new], rounds=5, statuses=(0, 1))
    size = len(dumps(ortintrospect.scan(new, run=True)))
    return [
        time_ratio("diff of two releases / verify, onnxruntime-extensions", *costs, 25).cells,
        ("contract with results, onnxruntime-extensions", f"{size / 1e6:.2f} MB", "1 MB", size <= 1e6),
    ]
