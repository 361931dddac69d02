"""What went wrong in a call, and the reading of it from a run's ending or from what the run left."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ortintrospect._lint import run_rules as rules
from ortintrospect._process import Cause, Observation, Stray
from ortintrospect._runtime import INFERRED, Call, OrtFailure, locate
from ortintrospect._semantics import arity, shapes_conflict
from ortintrospect._util import ANY, Source, count, last_words, sanitizer_report, some
from ortintrospect.errors import Stage
from ortintrospect.findings import Rule
from ortintrospect.values import TensorType


@dataclass(frozen=True, eq=False)
class KernelFault:
    rule: Rule
    what: str  # words that follow "The kernel"
    call: Call
    failure: OrtFailure | None = None  # with the trace, and what was printed
    input: str | None = None  # the feed that it is about
    output: int | None = None  # or the place of the output among those that a run returns
    is_before: bool = False  # An access was before the tensor, not after it.
    expected: TensorType | None = None  # what the shape function says of `output`
    may_be_harmless: bool = False  # So it stays a warning, even on the user's input.
    earlier: tuple[Call, ...] = ()  # It shows only after these ran in the same session.
    beside: tuple[Call, ...] = ()  # or while these run in other threads
    without: tuple[str, ...] = ()  # the optional value that the call lacks, then others that are needed too


def from_failure(call: Call, failure: OrtFailure, seconds: float) -> KernelFault | None:
    """None for a refusal, which is correct behaviour, and for what our own caps cause."""
    ending = failure.ending
    if fault := from_sanitizer(call, failure):
        return fault
    if ending is None or failure.is_out_of_memory:
        return None
    if ending.cause is Cause.TIMEOUT:
        what = f"does not return within {seconds:g} seconds"
        return None if call.may_be_slow else KernelFault(rules.KERNEL_HANGS, what, call, failure)
    if ending.trace.stray:
        return _from_stray(call, failure, ending.trace.stray)
    what = (
        f"crashes with {ending.how}"
        if ending.cause is Cause.SIGNAL
        else f"ends the process with {ending.how}"
    )
    if ending.stage is Stage.RELEASING_SESSION:
        what += " when its session is released after a run"
    return KernelFault(rules.KERNEL_CRASHES, what, call, failure)


def from_sanitizer(call: Call, failure: OrtFailure) -> KernelFault | None:
    report = sanitizer_report(failure.printed)
    if not report or "out of memory" in report[0] or "out-of-memory" in report[0]:
        return None
    return KernelFault(rules.SANITIZER_REPORT, "trips its sanitizer", call, failure)


def _from_stray(call: Call, failure: OrtFailure, stray: Stray) -> KernelFault:
    rule = rules.WRITES_OUT_OF_BOUNDS if stray.is_write else rules.READS_OUT_OF_BOUNDS
    verb = {True: "writes", False: "reads", None: "reads or writes"}[stray.is_write]
    if stray.is_stale:
        return KernelFault(rule, f"{verb} a tensor of an earlier run", call, failure)
    name = list(call.feeds)[stray.owner] if stray.owner >= 0 else None
    side = "before the start" if stray.offset < 0 else "past the end"
    what = f"{verb} {side} of {_input_words(name) if name else 'an output or a scratch buffer'}"
    return KernelFault(rule, what, call, failure, input=name, is_before=stray.offset < 0)


def from_observation(call: Call, seen: Observation) -> Iterator[KernelFault]:
    for name, place in seen.overruns:
        tensor = (
            _input_words(name) if name else "a scratch buffer" if place is None else output_words(call, place)
        )
        yield KernelFault(
            rules.WRITES_OUT_OF_BOUNDS, f"writes past the end of {tensor}", call, input=name, output=place
        )
    shared = {f"input{index}" for index, _ in (*call.kernel.aliases, *call.kernel.may_inplace)}
    for name in seen.changed:
        if name not in shared:
            yield KernelFault(rules.INPUT_CHANGED, f"changes {_input_words(name)}", call, input=name)
    for place, (index, shape) in enumerate(zip(call.made, seen.shapes, strict=True)):
        if shape is None and arity.at(call.op.outputs, index).option != "optional":
            yield KernelFault(
                rules.OUTPUT_NOT_WRITTEN, f"returns without making output {index}", call, output=place
            )


def type_mismatches(call: Call, predicted: Sequence[TensorType]) -> Iterator[KernelFault]:
    for place, index in enumerate(call.made):
        said = predicted[index].type if index < len(predicted) else None
        if said not in (None, ANY) and call.outputs[index] not in (said, ANY, INFERRED):
            what = f"declares output {index} as {call.outputs[index]} where its shape function says {said}"
            # ORT ignores that where the op has just one type for the output, and otherwise refuses the node.
            yield KernelFault(
                rules.OUTPUT_MISMATCH,
                what,
                call,
                output=place,
                expected=predicted[index],
                may_be_harmless=True,
            )


def shape_mismatches(call: Call, predicted: Sequence[TensorType], seen: Observation) -> Iterator[KernelFault]:
    for place, (index, shape) in enumerate(zip(call.made, seen.shapes, strict=True)):
        if (
            index < len(predicted)
            and shape is not None
            and shapes_conflict(said := predicted[index].shape, shape)
        ):
            what = f"gives output {index} the shape {list(shape)}"
            what += f" where its shape function says {list(said or ())}"
            yield KernelFault(
                rules.OUTPUT_MISMATCH, what, call, output=place, expected=TensorType(None, said)
            )


def unwritten(call: Call, place: int, number: int, size: int) -> KernelFault:
    what = f"leaves {number:,} of the {count(size, 'element')} of {output_words(call, place)} unwritten"
    return KernelFault(rules.OUTPUT_NOT_WRITTEN, what, call, output=place)


def output_words(call: Call, place: int) -> str:
    return f"output {call.made[place]}"


def _input_words(name: str) -> str:
    return name.replace("input", "input ")


def describe(fault: KernelFault, file: Source) -> str:
    ending = fault.failure and fault.failure.ending
    place = locate(ending, [file.path]) if ending else ""
    message = f"On {fault.call}"
    if fault.without:
        has_more = fault.call.size or fault.call.attributes
        message = f"{message} without" if has_more else "Without"
        message += f" its optional {fault.without[0]}"
    if fault.earlier:
        message += f" after {some(map(str, fault.earlier), 2)}"
    if fault.beside:
        message += ", while other threads run the session"
    message += f", the kernel {fault.what}{place}."
    if fault.without[1:]:
        message += f" The same goes for {some(fault.without[1:], 8)}."
    return message + (last_words(fault.failure.printed) if fault.failure else "")
