"""What the rules and the real runtime add to a scan, and what reading a binary's demands adds to that."""

import sys

from measuring import Row, measure, time_ratio

_VERIFY = "import ortintrospect; assert ortintrospect.verify('onnxruntime_extensions')"
_WITHOUT_DEMANDS = (
    "import ortintrospect._binary as b; b.read_demands = lambda _: None; b.read_linked = lambda _: ()"
)


def run() -> list[Row]:
    tool = [sys.executable, "-m", "ortintrospect"]
    verify, scan = measure(
        *([*tool, name, "onnxruntime_extensions"] for name in ("verify", "scan")), rounds=7
    )
    programs = (_VERIFY, f"{_WITHOUT_DEMANDS}; {_VERIFY}")
    reading, without = measure(*([sys.executable, "-c", each] for each in programs), rounds=21)
    return [
        time_ratio("verify / scan, onnxruntime-extensions", verify, scan, 3),
        time_ratio("verify / the same without reading its demands", reading, without, 1.1),
    ]
