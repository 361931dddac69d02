"""The sizes past which input is refused or cut. docs/limits.md lists them for users."""

MIB = 1 << 20

DEFAULT_TIMEOUT = 60.0  # seconds that one step of a worker may take
OPS = 100_000  # kernels in one library
PARAMETERS = 1_024  # inputs, or outputs, of one op
NAME_LENGTH = 4_096  # bytes in a name that a library gives
MESSAGE_LENGTH = 2_000  # characters kept of a library's error message
CAPTURED_OUTPUT = 64 * 1024  # bytes kept, from the end, of what a library prints
MANIFEST_SIZE = 256 * MIB
DOCS_SIZE = 16 * MIB
WHEEL_SIZE = 16_384 * MIB  # unpacked
WHEEL_ENTRIES = 200_000
GRAPH_NESTING = 64
METADATA_SIZE = 64 * MIB  # of a file of entries
INPUT_FILE_SIZE = 256 * MIB  # of a file whose bytes or text are a model's input
USES = 500  # different uses of one op with which `check` calls its code

TRIALS = 2_000  # calls of one kernel's constructor, or of one shape function
ATTRIBUTES = 1_000  # of one kernel, that each add to those
TRIAL_SECONDS = 2.0
EXAMPLE_SECONDS = 20.0  # for a trial of an op with examples, which may be large
TRIAL_FILE_SIZE = 64 * MIB
TRIAL_MEMORY = 1_024 * MIB

RUN_SECONDS = 1.0  # for one run of a kernel on generated input
HANG_SECONDS = 10.0  # for the second try, after which it counts as a hang
KERNEL_SECONDS = 60.0  # for all runs of one kernel
SEARCH_SECONDS = 10.0  # for the mutants of one kernel
FURTHER_SECONDS = 86_400  # that `verify --for` takes
RUNAWAY_MEMORY = 300 * MIB  # that a run on a tiny input may fill
RUN_MEMORY = 512 * MIB  # that a process which runs kernels may gain
MODEL_MEMORY = 8_192 * MIB  # the same for a whole model, beyond four times its weights
COMPARED_BYTES = 64 * MIB  # of one run's outputs
RECORDED_BYTES = 64 * 1024  # of the inputs of a working call in a manifest
RECORDED_ELEMENTS = 256  # in the inputs, and in the outputs, of a call whose results a contract keeps
KEPT_SESSIONS = 32  # that `load_ops` keeps for one library
EXAMPLE_NODES = 24  # different ones of one op, that are run
DOCUMENTED_ELEMENTS = 1 << 22  # of an input that is generated in the shape of a docs file
HIGHEST_RANK = 5  # of a generated input
