"""Telling memory that runs away from a large workspace, and from a request that is never used."""

from collections.abc import Sequence

from ortintrospect import limits
from ortintrospect._fuzz import faults, variations
from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.examiner import Examiner
from ortintrospect._fuzz.faults import FaultKind, KernelFault
from ortintrospect._process import RunWithoutCap
from ortintrospect._runtime import Declared, OrtFailure, locate
from ortintrospect._util import BlockedError
from ortintrospect.errors import Stage
from ortintrospect.schema import CPU

_MOST_CONTROLS = 2


def check_runaway(examiner: Examiner, call: Call, working: Sequence[Call]) -> KernelFault | None:
    """Find out whether a call fills memory, while one with only other contents returns without doing so.

    Those contents are taken from the `working` calls.
    """
    # A sanitizer writes its own records of a block, even of one that the kernel never touches.
    if call.kernel.provider != CPU or examiner.runner.file.preload:
        return None
    try:
        for each in dict.fromkeys((variations.smallest(call), call)):
            failure = _run_without_cap(examiner, each)
            if failure and failure.ending and failure.ending.stage is Stage.FILLING_MEMORY:
                alike = sorted(working, key=lambda other: other.attributes != call.attributes)
                controls = (_with_contents_of(each, other) for other in alike[:_MOST_CONTROLS])
                if all(_run_without_cap(examiner, control) for control in controls):
                    return None
                place = locate(failure.ending, [examiner.runner.file.path])
                return KernelFault(FaultKind.MEMORY_RUNS_AWAY, faults.MemoryFilled(), each, place=place)
    except BlockedError:
        pass
    finally:
        examiner.runner.restart()
    return None


def _with_contents_of(call: Call, other: Call) -> Call:
    """Give a call another's values in its own shapes. A vector of bytes is a file, and keeps its length.

    A table or a vocabulary in an attribute counts as contents too.
    """
    tables = [name for name, value in call.attributes.items() if isinstance(value, str) and "\n" in value]
    attributes = {name: value for name, value in call.attributes.items() if name not in tables}
    shapes = {index: array.shape for index, array in call.given() if (array.itemsize, array.ndim) != (1, 1)}
    return other.with_attributes(attributes).with_shapes(shapes)


def _run_without_cap(examiner: Examiner, call: Call) -> OrtFailure | None:
    runner = examiner.runner
    runner.restart()
    request = RunWithoutCap(limits.EXAMPLE_SECONDS, call.feeds, limits.RUNAWAY_MEMORY)
    return runner.open_plainly(call, Declared.SHAPES) or runner.ask(request)
