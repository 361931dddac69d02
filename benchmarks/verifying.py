"""What the rules and the real runtime add to a scan."""

import sys

from measuring import Row, measure, time_ratio


def run() -> list[Row]:
    tool = [sys.executable, "-m", "ortintrospect"]
    verify, scan = measure(
        *([*tool, name, "onnxruntime_extensions"] for name in ("verify", "scan")), rounds=7
    )
    return [time_ratio("verify / scan, onnxruntime-extensions", verify, scan, 3)]
