"""The rules of `verify --run` and `opcheck`.

A fault that proves damage is an error on any input, for ORT has let that input through. The other faults are
errors only on the user's own input, and those that may be meant never are.
"""

from collections.abc import Iterable

from ortintrospect.findings import Finding, Rule

RULES = (
    KERNEL_CRASHES := Rule(
        "kernel-crashes",
        "error",
        "A kernel ends the process on some input, and the application with it.",
        "Check ranks, sizes and values before using them, and return an error status for the wrong ones.",
    ),
    KERNEL_HANGS := Rule(
        "kernel-hangs",
        "warning",
        "A kernel does not return on some input.",
        "Make each loop end, and release locks on every path. If it is only slow, raise the timeout.",
    ),
    OPTIONAL_IS_NEEDED := Rule(
        "optional-is-needed",
        "warning",
        "A kernel crashes on a node without an input or output that it declares optional. Such a node loads.",
        "Declare it required, or test for it.",
    ),
    READS_OUT_OF_BOUNDS := Rule(
        "reads-out-of-bounds",
        "error",
        "A kernel reads outside a tensor or a heap block. It gets other data, and only sometimes crashes.",
        "Check that the shapes agree and that indices are in range, and check each loop's bounds.",
    ),
    WRITES_OUT_OF_BOUNDS := Rule(
        "writes-out-of-bounds",
        "error",
        "A kernel writes outside a tensor or a heap block. In an application it silently damages other data.",
        "Check the output's shape and element size against what is written, and check each loop's bounds.",
    ),
    OUTPUT_NOT_WRITTEN := Rule(
        "output-not-written",
        "error",
        "A kernel leaves an output, or some of it, unwritten. ONNX Runtime does not clear that memory.",
        "Write every element of every output, on every path.",
    ),
    UNINITIALISED_RESULT := Rule(
        "uninitialised-result",
        "error",
        "A result depends on what memory held before the kernel got it.",
        "Clear outputs before adding to them. Initialise locals and buffers, and read none past its end.",
    ),
    INPUT_CHANGED := Rule(
        "input-changed",
        "error",
        "A kernel changes an input that it does not declare as aliased. Other nodes then read the change.",
        'Work on a copy, or on the output. "May be in place" does not allow a write to the input.',
    ),
    WRONG_IN_PLACE := Rule(
        "wrong-in-place",
        "error",
        "A kernel lets an output share an input's memory, and then computes something else.",
        "Read each element before it is overwritten, or drop the pair from `GetMayInplace` or `GetAliasMap`.",
    ),
    OUTPUT_NOT_TEXT := Rule(
        "output-not-text",
        "warning",
        "A kernel makes a string that is not UTF-8, as ONNX requires. In Python the whole run then raises.",
        "Cut strings only between characters, and give other bytes as a uint8 tensor.",
    ),
    DEPENDS_ON_EARLIER_RUNS := Rule(
        "depends-on-earlier-runs",
        "warning",
        "The same input gives another result after other runs. This is never an error, for it may be meant.",
        "Keep what belongs to one run in local variables. If the op is meant to have state, waive this.",
    ),
    RESULT_VARIES := Rule(
        "result-varies",
        "warning",
        "The same input gives another result in each process. This is never an error, for it may be meant.",
        "Look for a clock, an address or a race of its own threads. If the op is random, waive this.",
    ),
    NOT_THREAD_SAFE := Rule(
        "not-thread-safe",
        "error",
        "A kernel goes wrong when threads run one session at once, which ONNX Runtime allows.",
        "Keep scratch data in local variables, or guard members and statics with a lock.",
    ),
    RACES_WITHIN_CALL := Rule(
        "races-within-call",
        "warning",
        "A result depends on the timing of the call's own threads, as in `ParallelFor` or OpenMP.",
        "Give each thread its own sum or buffer, and join them in order. If any order will do, waive this.",
    ),
    DEPENDS_ON_OTHER_NODES := Rule(
        "depends-on-other-nodes",
        "warning",
        "A node's result changes when the model has another node of the op, with other attributes.",
        "Keep attributes in the kernel, not in a static. If nodes are meant to share state, waive this.",
    ),
    MEMORY_RUNS_AWAY := Rule(
        "memory-runs-away",
        "warning",
        "What a tiny input holds makes a kernel fill hundreds of megabytes. That can end the process.",
        "Make each loop advance, and check a size from a header against the data that is there.",
    ),
    OUTPUT_MISMATCH := Rule(
        "output-mismatch",
        "warning",
        "An output's shape or type is not what the op's shape function says. ONNX Runtime plans with that.",
        "Make the shape function and the kernel agree.",
    ),
    MEMORY_GROWS := Rule(
        "memory-grows",
        "warning",
        "Memory grows with each run of the same input, with each refusal, or with each session.",
        "Release what a run allocates, statuses and `OrtTensorTypeAndShapeInfo` included.",
    ),
    SANITIZER_REPORT := Rule(
        "sanitizer-report",
        "error",
        "The sanitizer that the library is built with reports a fault.",
        "Fix the fault at the place that the report names.",
    ),
    KERNELS_DISAGREE := Rule(
        "kernels-disagree",
        "warning",
        "An op's kernels for two types of float, or for a device and the CPU, compute different things.",
        "Find out which is right, for example with `--reference`. If they are meant to differ, waive this.",
    ),
    KERNEL_NOT_RUN := Rule(
        "kernel-not-run",
        "warning",
        "A kernel whose provider is here did not run, so nothing is known of its faults.",
        "Give `--example` a model that uses the op, or test it with `opcheck` and waive this.",
    ),
    NO_KERNEL_RAN := Rule(
        "no-kernel-ran",
        "error",
        "Kernels were to be run, and none was.",
        "Remove the causes that the other findings and the `not checked` lines name, or leave out `--run`.",
    ),
    CALL_REFUSED := Rule(
        "call-refused",
        "error",
        "ONNX Runtime or the kernel refuses the call given to `opcheck`, so nothing was checked on it.",
        "Give inputs and attributes that the op accepts.",
    ),
)

REFERENCE_RULES = (
    WRONG_RESULT := Rule(
        "wrong-result",
        "error",
        "A kernel computes something else than its reference. It is a warning if that shows only on NaN,"
        " infinity or an empty tensor.",
        "Correct the kernel or the reference. Have either refuse an input that the op is not meant for.",
    ),
    REFERENCE_NOT_COMPARED := Rule(
        "reference-not-compared",
        "warning",
        "No call of an op could be compared with its reference, or that hangs or lacks an output.",
        "Have the reference take the inputs in order and the attributes as keywords, and return each output.",
    ),
)

_WORST_FIRST = [WRITES_OUT_OF_BOUNDS.id, READS_OUT_OF_BOUNDS.id, KERNEL_CRASHES.id]


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Order the kernels' faults: those on a valid-looking or every input, then writes, reads and crashes.

    All other findings come before them, as they are.
    """

    def rank(finding: Finding) -> tuple[bool, bool, int]:
        if finding.reproduction is None:
            return False, False, 0
        place = _WORST_FIRST.index(finding.rule) if finding.rule in _WORST_FIRST else len(_WORST_FIRST)
        return True, not (finding.input_looks_valid or finding.on_every_input), place

    return sorted(findings, key=rank)
