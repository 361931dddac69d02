"""The English for faults, failed calls and kernels that were not run. The search itself never reads it."""

from collections.abc import Iterable, Iterator, Sequence

from ortintrospect import limits
from ortintrospect._fuzz import faults
from ortintrospect._fuzz.examiner import Examination
from ortintrospect._fuzz.faults import FaultKind, KernelFault, OmittedValue, SkippedTrial
from ortintrospect._fuzz.library_run import OpRun, SkipReason
from ortintrospect._process import Repeated
from ortintrospect._util import count, element_name, hide, last_words, some
from ortintrospect.findings import Check, SkippedCheck
from ortintrospect.schema import Op

_LONGEST_FAILURE = 160  # characters
_SKIPPED_TRIALS = {
    SkippedTrial.BOUNDS: (
        "the bounds of some tensors",
        "they could not be fenced, for their element type, their device or a limit on addresses (ulimit -v)",
    ),
    SkippedTrial.RESULTS: ("the results", "they are too large to compare"),
    SkippedTrial.FURTHER_FAULTS: ("further faults", "there are many, or some showed only once"),
    SkippedTrial.SOME_INPUTS: ("some inputs", "the time for a kernel ran out; a longer timeout gives more"),
    SkippedTrial.INPUTS_AFTER_HANGS: ("some inputs", "several before them did not finish in time"),
    SkippedTrial.REPEATING_SLOW_RUNS: ("threads and leaks", "the kernel is too slow"),
    SkippedTrial.GROWTH: ("leaks", "the kernel is too slow"),
    SkippedTrial.SESSION_GROWTH: ("leaks from the sessions", "making one is too slow, or each run leaks"),
    SkippedTrial.DEVICE_GROWTH: (
        "leaks from the sessions, and on the GPU,",
        "the CUDA provider keeps memory of its own",
    ),
    SkippedTrial.REPEATING_FAULTY_RUNS: (
        "uninitialised results, state, threads and leaks",
        "no input was found without a crash or a stray access",
    ),
    SkippedTrial.REPEATING_FAILED: ("threads and leaks", "a call that had worked failed when repeated"),
    SkippedTrial.COMPARISONS: ("the results in threads", "its runs differ even in one thread"),
    SkippedTrial.IN_PLACE: ("an output in an input's memory", "such a run could not be made, or compared"),
    SkippedTrial.HISTORY: ("state between runs", "another fault hides it"),
    SkippedTrial.ATTRIBUTES: (
        "other attributes",
        "one may name a file or a port, and the kernel is let use those",
    ),
    SkippedTrial.BLOCKED_MUTANTS: (
        "some attributes and inputs",
        "with those it tries to write a file or use the network",
    ),
    SkippedTrial.OTHER_NODES: (
        "state between the nodes",
        "several in one model do not run, or differ anyway",
    ),
    SkippedTrial.INTERRUPTED: ("the rest of the checks", "the run was interrupted"),
}
_REPETITIONS = {Repeated.RUN: "run", Repeated.REFUSED_RUN: "refusal", Repeated.SESSION: "session"}


def describe_fault(fault: KernelFault) -> str:
    """Say on which call the kernel does what, and where in its code."""
    omitted = list(map(_omitted_value, fault.without))
    message = f"On {fault.call}"
    if omitted:
        has_more = fault.call.size or fault.call.attributes
        message = f"{message} without" if has_more else "Without"
        message += f" its optional {omitted[0]}"
    if fault.earlier:
        message += f" after {some(map(str, fault.earlier), 2)}"
    if fault.beside:
        message += ", while other threads run the session"
    if fault.neighbour:
        message += f", beside a node on {fault.neighbour}"
    if (constants := fault.call.weights) and fault.input not in constants:
        message += f", with {some(map(_input, constants))} constant"
    if fault.is_unaligned:
        message += ", at an address that is aligned only for one element"
    if fault.shared:
        output = fault.call.made[fault.shared.output]
        message += f", with output {output} in the memory of {_input(fault.shared.input)}"
    if fault.repeated and fault.failure:
        message += f", after some {_REPETITIONS[fault.repeated]}s"
    place = f" in {fault.place}" if fault.place else ""
    message += f", the {'constructor' if fault.is_in_constructor else 'kernel'} {_symptom(fault)}{place}."
    if fault.before_refusal:
        message += " It then refuses the call."
    if omitted[1:]:
        message += f" The same goes for {some(omitted[1:], 8)}."
    return message + (last_words(fault.failure.printed) if fault.failure else "")


def _omitted_value(value: OmittedValue) -> str:
    return f"{value.side} {value.position}" + (' (as "")' if value.only_if_blank else "")


def _symptom(fault: KernelFault) -> str:
    """Give the words that follow "The kernel"."""
    tensor, repetition = _tensor(fault), _REPETITIONS[fault.repeated or Repeated.RUN]
    match fault.symptom:
        case faults.ProcessEnded(how, by_signal, on_release):
            when = " when its session is released after a run" if on_release else ""
            return f"{'crashes' if by_signal else 'ends the process'} with {how}{when}"
        case faults.GpuFaulted(error):
            return f"crashes on the GPU with {error}"
        case faults.RunTimedOut(seconds):
            return f"does not return within {seconds:g} seconds"
        case faults.RunRefused(text):
            return f'refuses with "{text[-200:].rstrip(".")}"'
        case faults.SanitizerTripped():
            return "trips its sanitizer"
        case faults.StrayAccess(is_write, is_before, is_stale, is_heap):
            verb = {True: "writes", False: "reads", None: "reads or writes"}[is_write]
            if is_stale:
                return f"{verb} {'a heap block that is freed' if is_heap else 'a tensor of an earlier run'}"
            side = "before the start" if is_before else "past the end"
            return f"{verb} {side} of {tensor or 'an output or a scratch buffer'}"
        case faults.PaddingOverwritten(is_heap=True):
            return f"writes outside {tensor}"
        case faults.PaddingOverwritten(_, is_scratch):
            unnamed = "a scratch buffer" if is_scratch else "an output or a scratch buffer"
            where = "outside" if fault.is_on_gpu else "past the end of"
            return f"writes {where} {tensor or unnamed}"
        case faults.InputOverwritten():
            return f"changes {tensor}"
        case faults.OutputNotMade():
            return f"returns without making {tensor}"
        case faults.OutputNeverMade():
            return f"returns without making {tensor}, and no other call makes it"
        case faults.ElementsUnwritten(number, total):
            part = "all" if number == total else f"{number:,} of the {total:,} elements"
            return f"leaves {part} of {tensor} unwritten"
        case faults.WrongOutputType(declared, predicted):
            return f"declares {tensor} as {declared} where its shape function says {predicted}"
        case faults.WrongOutputShape(actual, predicted):
            return f"gives {tensor} the shape {list(actual)} where its shape function says {list(predicted)}"
        case faults.OutputFollowsFill():
            return f"computes {tensor} from uninitialised memory"
        case faults.OutputFollowsMargins():
            return f"computes {tensor} from the memory outside an input"
        case faults.SuccessFollowsFill():
            return "works or fails by what uninitialised memory holds"
        case faults.OutputAlwaysDiffers():
            return f"gives another {tensor} from one process to the next"
        case faults.OutputFollowsHistory():
            return f"gives another {tensor} than in a new process"
        case faults.OutputSometimesDiffers():
            return f"gives another {tensor}"
        case faults.OutputDiffersInPlace():
            return f"gives another {tensor} than with two buffers"
        case faults.OutputIsNotText():
            return "gives a string that is not UTF-8"
        case faults.MemoryKept(size):
            rounded = int(float(f"{size:.1g}"))  # The measure differs a little from one time to the next.
            return f"keeps about {count(rounded, 'byte')} from each {repetition}"
        case faults.MemoryFilled():
            return f"fills more than {limits.RUNAWAY_MEMORY // limits.MIB} MiB of memory"
        case faults.OutputFollowsOtherNodes():
            return f"gives another {tensor} than alone"
        case faults.OutputFollowsOwnThreads():
            return f"gives another {tensor} from run to run, unless its threads share one processor"
        case faults.MemoryCapReached():
            return f"keeps memory from each {repetition}, up to our cap"


def _tensor(fault: KernelFault) -> str | None:
    """Name the input, output or heap block that a fault is about, if it is about one."""
    if fault.is_on_heap:
        return "one of its heap blocks"
    if fault.input:
        return ("the constant " if fault.input in fault.call.weights else "") + _input(fault.input)
    return None if fault.output is None else f"output {fault.call.made[fault.output]}"


def subject_of(fault: KernelFault) -> str | None:
    """Name what tells a fault from others of its kind, for the kinds that have no place in the code."""
    if fault.kind is FaultKind.MEMORY_GROWS:
        return _REPETITIONS[fault.repeated or Repeated.RUN]
    if fault.kind is FaultKind.INPUT_CHANGED and fault.input:
        return _input(fault.input)
    is_about_output = fault.kind in (
        FaultKind.OUTPUT_NOT_WRITTEN,
        FaultKind.OUTPUT_MISMATCH,
        FaultKind.WRONG_IN_PLACE,
    )
    return _tensor(fault) if is_about_output else None


def _input(name: str) -> str:
    return name.replace("input", "input ")


def describe_failure(outcome: Examination, *, in_full: bool = False) -> str:
    """Say why a call did not work. `in_full` adds a fault's call and place."""
    failure = outcome.failure
    if outcome.faults:
        fault = outcome.faults[0]
        return describe_fault(fault) if in_full else f"The kernel {_symptom(fault)}."
    if failure is None:
        return ""
    if failure.runtime_bug:
        return f"{failure.runtime_bug}."
    if failure.is_out_of_memory:
        return "It passes our cap on memory."
    if failure.ending:
        return f"{'Running' if outcome.has_loaded else 'Loading'} it {failure}"
    return f"It is refused: {failure.error.text}"


def skipped_checks(results: Sequence[OpRun]) -> list[SkippedCheck]:
    """Say what was not tried, with one entry for all the kernels that share a reason."""
    groups: dict[tuple[Check, str, str], list[tuple[Op, int]]] = {}
    for result in results:
        for index, what, why in _not_tried(result):
            check = Check.VARIATIONS if index in result.ran else Check.RUN_KERNEL
            groups.setdefault((check, what, why), []).append((result.op, index))
    return [
        SkippedCheck(
            check,
            why,
            what=f"{what} {name_kernels(kernels)}",
            ops=tuple(dict.fromkeys(op.qualified_name for op, _ in kernels)),
        )
        for (check, what, why), kernels in groups.items()
    ]


def _not_tried(result: OpRun) -> Iterator[tuple[int, str, str]]:
    """Give the overload, what was not done, and why."""
    for index in result.skipped:
        if index in result.ran:
            yield index, "other inputs, threads and leaks of", "no input was found that works (try --example)"
        else:
            yield index, "running", why_not_run(result, index)
    for index in result.blocked:
        what = "further inputs, threads and leaks of" if index in result.runs else "running"
        yield index, what, why_not_run(result, index)
    for index, run in result.runs.items():
        if result.api_use.bug:
            yield index, "some inputs of", str(result.api_use.bug)
        for trial, (what, why) in _SKIPPED_TRIALS.items():
            if trial in run.skipped_trials or (run.corpus and trial in run.corpus.skipped_trials):
                yield index, f"{what} of", why
    if result.nodes_left_out:
        why = (
            f"at most {limits.EXAMPLE_NODES} run, and none that misfits the op or uses a function's attribute"
        )
        for index in range(len(result.op.kernels)):
            yield index, f"{count(result.nodes_left_out, 'node')} in the examples of", why


def why_not_run(result: OpRun, index: int) -> str:
    """Say why an overload did not run."""
    if index in result.blocked:
        return f"it {result.blocked[index].describe()}"
    skipped, kernel, secrets = result.skipped[index], result.op.kernels[index], result.secrets
    match skipped.reason:
        case SkipReason.OP_HAS_ERRORS:
            return "the op has errors"
        case SkipReason.PLUGIN_UNUSABLE:
            return f"the plugin {skipped.detail}"
        case SkipReason.PROVIDER_MISSING:
            return f"{skipped.detail} here has no {kernel.provider}"
        case SkipReason.PROVIDER_FAILS:
            return f"{kernel.provider} does not start here"
        case SkipReason.UNREACHABLE:
            return "no node can reach the kernel"
        case SkipReason.TYPE_WITHOUT_DTYPE:
            return f"neither numpy nor an installed ml_dtypes has {element_name(skipped.detail)}"
        case SkipReason.NO_OUTPUTS:
            return "ONNX Runtime runs no model without outputs"
        case SkipReason.NO_ATTRIBUTE_VALUES:
            return "no attribute values were found that the constructor accepts (try --example)"
        case SkipReason.INTERRUPTED:
            return "the run was interrupted"
        case SkipReason.RUNTIME_CRASHES:
            return skipped.detail
        case SkipReason.NO_WORKING_INPUT:
            closest = "No node reaches it."
            if skipped.closest:
                closest = hide(describe_failure(skipped.closest), secrets)
            if len(closest) > _LONGEST_FAILURE:
                closest = "..." + closest[-_LONGEST_FAILURE:]
            return f"no input was found that works (try --example). The closest: {closest}"


def name_kernels(kernels: Iterable[tuple[Op, int]]) -> str:
    """List kernels, each given as an op and an overload. An op that two domains share is named once."""
    return ", ".join(dict.fromkeys(_kernel_name(op, index) for op, index in kernels))


def _kernel_name(op: Op, index: int) -> str:
    if len(op.kernels) == 1:
        return op.name
    kernel = op.kernels[index]
    words = [*dict.fromkeys(map(element_name, kernel.inputs))]
    if len(op.providers) > 1:
        words.append(kernel.provider.removesuffix("ExecutionProvider"))
    return f"{op.name}({' '.join(words)})"
