from .builds import (
    DefaultTrial as DefaultTrial,
    OpPair as OpPair,
    PairRun as PairRun,
    compare_builds as compare_builds,
)
from .calls import Call as Call
from .comparing import (
    Comparison as Comparison,
    Mismatch as Mismatch,
    MismatchKind as MismatchKind,
    NotCompared as NotCompared,
)
from .coverage import Coverage as Coverage
from .examples import Example as Example, Sample as Sample
from .faults import (
    FaultKind as FaultKind,
    KernelFault as KernelFault,
    OutputNeverMade as OutputNeverMade,
    OutputNotMade as OutputNotMade,
    PaddingOverwritten as PaddingOverwritten,
    ProcessEnded as ProcessEnded,
    StrayAccess as StrayAccess,
)
from .given_inputs import GivenInputs as GivenInputs, InputSources as InputSources, read_inputs as read_inputs
from .library_run import (
    Depth as Depth,
    LibraryRunInterrupted as LibraryRunInterrupted,
    OpFuzzer as OpFuzzer,
    OpRun as OpRun,
    SkipReason as SkipReason,
    open_fuzzer as open_fuzzer,
    run_library as run_library,
)
from .model_comparison import Doubt as Doubt, ModelComparison as ModelComparison, Verdict as Verdict
from .model_failures import Blame as Blame, FailureSearch as FailureSearch, failure_of as failure_of
from .model_inputs import is_edge as is_edge, other_values as other_values, starting_inputs as starting_inputs
from .model_wording import (
    describe_divergence as describe_divergence,
    describe_doubts as describe_doubts,
    model_script as model_script,
)
from .own_results import OwnResults as OwnResults, judge_results as judge_results
from .recording import all_with_runs as all_with_runs, as_run as as_run, with_runs as with_runs
from .references import Reference as Reference, read_references as read_references
from .reproduction import comparison_script as comparison_script, reproduction_script as reproduction_script
from .result_wording import (
    describe_difference as describe_difference,
    describe_mismatch as describe_mismatch,
    kernel_types as kernel_types,
)
from .telling import Range as Range, telling_arrays as telling_arrays
from .tolerance import Aspect as Aspect, Difference as Difference, find_difference as find_difference
from .wording import (
    describe_failure as describe_failure,
    describe_fault as describe_fault,
    name_kernels as name_kernels,
    skipped_checks as skipped_checks,
    subject_of as subject_of,
    why_not_run as why_not_run,
)
