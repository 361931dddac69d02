"""The rules of `verify`. Each `why` says what ONNX Runtime does, and a test holds that against it."""

from ortintrospect._semantics import releases
from ortintrospect.findings import Rule

# Loading and registering

NOT_A_LIBRARY = Rule(
    "not-a-library",
    "error",
    "The file is damaged, or is not a shared library that this machine can load, so registering it fails.",
    "Build a shared library for this platform. `verify --no-load` reads one for any other.",
)
MISSING_DEPENDENCY = Rule(
    "missing-dependency",
    "error",
    "The loader cannot find a shared library that this one needs, so registering it fails.",
    "Install the dependency, or pass `--stub-missing` on a machine that is not meant to have it.",
)
SYSTEM_TOO_OLD = Rule(
    "system-too-old",
    "error",
    "The library needs a newer glibc or libstdc++ than this machine has, so registering it fails here.",
    "Use a newer system, or build the library on an older one, such as a manylinux image.",
)
UNDEFINED_SYMBOL = Rule(
    "undefined-symbol",
    "error",
    "The library uses a symbol that nothing defines, so registering it fails.",
    "Link what defines the symbol, or name the Python module that loads it with `--import`.",
)
NO_ENTRY_POINT = Rule(
    "no-entry-point",
    "error",
    "The library does not export `RegisterCustomOps` under that plain name, so registering it fails.",
    'Declare the function `extern "C"` and export it, or name another with `--entry`.',
)
REGISTRATION_FAILS = Rule(
    "registration-fails",
    "error",
    "The entry point returns an error or throws, so registering the library fails.",
    "Remove the cause that the library's message names.",
)
REGISTRATION_CRASHES = Rule(
    "registration-crashes",
    "error",
    "The library crashes or exits while it is loaded or registered, and takes the application with it.",
    "Register the library under a debugger.",
)
REGISTRATION_HANGS = Rule(
    "registration-hangs",
    "error",
    "Loading or registering the library does not return in time.",
    "Find what it waits for or, if it is only slow, raise `--timeout`.",
)
SECOND_REGISTRATION = Rule(
    "second-registration",
    "error",
    "Registering on a second `SessionOptions` in one process fails, gives fewer ops or spoils the first."
    " An application with two models does that.",
    "Build the domains once, keep them until the library is unloaded, and add them on every call.",
)
REGISTRATION_GROWS = Rule(
    "registration-grows",
    "warning",
    "A second registration gives more kernels than the first. Sessions still load, with kernels that never"
    " run, and the list grows with every call.",
    "Fill a static domain only once, with `std::call_once` for instance.",
)
LINKS_ONNXRUNTIME = Rule(
    "links-onnxruntime",
    "warning",
    "The library loads only where that `libonnxruntime` or `onnxruntime.dll` is found. In an application with"
    " another build, such as a Python wheel, it brings a second runtime into the process, and calls can reach"
    " either.",
    "Drop the link. Define `ORT_API_MANUAL_INIT` and call `Ort::InitApi` with the API that the entry point"
    " is given.",
)

# Domains

NO_OPS = Rule(
    "no-ops",
    "error",
    "The library registers without error but supplies no op, so every model that needs one fails to load.",
    "Add the ops to a domain, and the domain to the session options. For ops written in Python, name their"
    " module with `--import`.",
)
DOMAIN_NOT_ADDED = Rule(
    "domain-not-added",
    "error",
    "A domain is filled but never added to the session options, so its ops do not exist.",
    "Call `AddCustomOpDomain` for it.",
)
DOMAIN_ADDED_TWICE = Rule(
    "domain-added-twice",
    "error",
    "One domain name is added more than once. Registering succeeds, and then every model fails to load.",
    "Put all ops of a domain name in one `OrtCustomOpDomain`, and add it once.",
    breaks_every_model=True,
)
DOMAIN_CLASH = Rule(
    "domain-clash",
    "warning",
    "Two libraries claim one domain. Each works alone; with both on one `SessionOptions`, every model fails"
    " to load.",
    "Give each library its own domain, or never register them together.",
)
RESERVED_DOMAIN = Rule(
    "reserved-domain",
    "error",
    'ONNX Runtime reads a node\'s domain `ai.onnx` as "", so it never finds an op registered as `ai.onnx`.',
    "Use a domain of your own.",
)
SHADOWS_BUILTIN = Rule(
    "shadows-builtin",
    "warning",
    "The op has the domain and name of a built-in op and silently replaces it, in every model. Nodes with"
    " types that only the built-in op takes no longer load.",
    "Rename the op, or move it to a domain of your own.",
)

# The OrtCustomOp struct

NULL_OP = Rule(
    "null-op",
    "error",
    "A null pointer is added as an op or a domain. Registering succeeds, and then loading any model crashes.",
    "Construct the object before adding it.",
    breaks_every_model=True,
)
NULL_NAME = Rule(
    "null-name",
    "error",
    "`GetName` returns null. Registering succeeds, and then every model fails to load.",
    "Return a string that lives as long as the library.",
    breaks_every_model=True,
)
EMPTY_NAME = Rule(
    "empty-name",
    "warning",
    "An op's name is empty, which no valid node can ask for. The other ops work.",
    "Return the op's name from `GetName`.",
)
NULL_CALLBACK = Rule(
    "null-callback",
    "error",
    "A callback that ONNX Runtime calls without a check is null, so the process crashes.",
    "Set every callback that the struct's `version` has.",
)
DANGLING_OP = Rule(
    "dangling-op",
    "error",
    "An op, its name or its domain does not outlive the entry point. ONNX Runtime keeps only pointers, and"
    " follows them when it loads any model.",
    "Keep ops, names and domains in static storage, and release them only when the library is unloaded.",
    breaks_every_model=True,
)
BROKEN_CALLBACK = Rule(
    "broken-callback",
    "error",
    "A callback that describes an op crashes, hangs or throws. ONNX Runtime calls it for every model.",
    "Have the callback return a constant, and check that the op outlives the entry point.",
    breaks_every_model=True,
)
ABSURD_COUNT = Rule(
    "absurd-count",
    "error",
    "An op reports an impossible version, name, or number of inputs, outputs or index pairs, so loading any"
    " model fails. A library past the limits of a scan is reported so too.",
    "Initialise the whole `OrtCustomOp`, and return the real counts.",
    breaks_every_model=True,
)
STRUCT_TOO_OLD = Rule(
    "struct-too-old",
    "error",
    "`OrtCustomOp.version` is below 8. ONNX Runtime calls the characteristic callbacks of version 8 all the"
    " same, so it reads past the end of a struct that old and crashes on any model. A longer struct survives"
    " with its newer fields ignored, and recent releases refuse version 0.",
    "Rebuild with newer headers, and set `version` to `ORT_API_VERSION`.",
    breaks_every_model=True,
)
STRUCT_TOO_NEW = Rule(
    "struct-too-new",
    "warning",
    "`OrtCustomOp.version` is above that of any known release. Releases before"
    f" 1.{releases.TOLERATES_NEWER_OPS} fail to load a model that uses the op.",
    "Set `version` to the `ORT_API_VERSION` of the oldest release that you support.",
)

# Signatures

VARIADIC_NOT_LAST = Rule(
    "variadic-not-last",
    "error",
    "A variadic input or output is not the last. Registering succeeds, and then every model fails to load.",
    "Move it to the end.",
    breaks_every_model=True,
)
VARIADIC_NEEDS_VERSION = Rule(
    "variadic-needs-version",
    "error",
    "An op of `version` below 14 marks a parameter as variadic. Registering succeeds, and then every model"
    " fails to load.",
    "Set `version` to 14 or more, with the arity and homogeneity callbacks.",
    breaks_every_model=True,
)
UNTYPED_OUTPUT = Rule(
    "untyped-output",
    "error",
    "A required output has no type, and the op has neither exactly one untyped input nor a shape function to"
    " take it from. Registering succeeds, and then every model fails to load.",
    "Give the output a type or, for ONNX Runtime"
    f" 1.{releases.SHAPE_FUNCTION_GIVES_TYPES} and later, set its type in a shape function.",
    breaks_every_model=True,
)
UNSUPPORTED_TYPE = Rule(
    "unsupported-type",
    "error",
    "An element type is unknown, or is one that ONNX Runtime has no tensors of. Registering succeeds, and"
    " then every model fails to load.",
    "Return an `ONNXTensorElementDataType` other than the complex ones.",
    breaks_every_model=True,
)
UNKNOWN_PROVIDER = Rule(
    "unknown-provider",
    "warning",
    "A kernel names a provider that ONNX Runtime does not have. Unless a plugin supplies it, the kernel is"
    " never found.",
    "Return the provider's full name, or null for the CPU.",
)
EMPTY_OPSET_RANGE = Rule(
    "empty-opset-range",
    "warning",
    "A kernel's first opset is above its last. ONNX Runtime ignores the last, and runs the kernel for every"
    " opset from the first.",
    "Correct `GetStartVersion` or `GetEndVersion`.",
)
OPSET_TOO_HIGH = Rule(
    "opset-too-high",
    "error",
    "An op starts above opset 1000, the last of a custom domain. Registering succeeds, and then every model"
    " fails to load.",
    "Number the op's versions from 1 to 1000.",
    breaks_every_model=True,
)

# Overloads

OVERLOAD_MISMATCH = Rule(
    "overload-mismatch",
    "error",
    "Kernels of one name differ in more than types: in their number of parameters, or in optional or variadic"
    " terms. Registering succeeds, and then every model fails to load.",
    "Give all kernels of one name the same parameters, whatever their provider and opsets, or use two names.",
    breaks_every_model=True,
)
CONFLICTING_KERNELS = Rule(
    "conflicting-kernels",
    "error",
    "Two kernels claim the same provider, opsets and types, in a way that ONNX Runtime notices. Registering"
    " succeeds, and then every model fails to load.",
    "Remove one of them.",
    breaks_every_model=True,
)
UNREACHABLE_KERNEL = Rule(
    "unreachable-kernel",
    "warning",
    "An earlier kernel takes the same inputs. ONNX Runtime chooses by inputs alone and takes the first match,"
    " so the later kernel never runs.",
    "Remove it, register it before a more general kernel, or give it another name.",
)
SEVERAL_OPSET_RANGES = Rule(
    "several-opset-ranges",
    "warning",
    "Kernels of one name are for different opsets. ONNX Runtime keeps one version of a custom op, the first"
    " kernel's, so a model of another opset silently runs the wrong kernel or fails to load.",
    "Give the new version its own name or domain, or let one kernel serve all opsets.",
)

# Shape functions

KERNEL_NEVER_LOADS = Rule(
    "kernel-never-loads",
    "error",
    "The op's shape function gives an output another type than the kernel has. From"
    f" 1.{releases.SHAPE_FUNCTION_SETS_TYPES} ONNX Runtime takes that type, and then finds no kernel for the"
    " node. That matters where overloads differ in that output's type.",
    "Have the first kernel's shape function set each output's type, from the inputs' types.",
)
SYMBOLIC_SIZE_REFUSED = Rule(
    "symbolic-size-refused",
    "warning",
    f"The shape function passes a size below -1. From 1.{releases.CHECKS_SIZES} ONNX Runtime refuses it, and"
    " the output has no shape, nor a type unless it has only one. Then this is a note.",
    "Call `SetDimensions` with -1 for a symbolic dimension, and `SetSymbolicDimensions` with its name.",
)
STRING_READ_DIFFERS = Rule(
    "string-read-differs",
    "warning",
    "The shape function's result depends on whether `ReadOpAttr` counts a NUL after a string, which it does"
    f" only before 1.{releases.STRINGS_WITHOUT_NUL}.",
    "Read into a zeroed buffer that is one byte longer, and take the text up to its first NUL.",
)
MISSING_OUTPUT_CRASHES = Rule(
    "missing-output-crashes",
    "warning",
    f"The shape function sets an output that the node lacks. Before 1.{releases.CHECKS_OUTPUT_INDEX}, that"
    " crashes ONNX Runtime as it loads. It is an error if a node with every output does so too.",
    f"Set only the outputs that every node has, or require ONNX Runtime 1.{releases.CHECKS_OUTPUT_INDEX}.",
)
BLANK_INPUT_CRASHES = Rule(
    "blank-input-crashes",
    "warning",
    "The op has a shape function and an optional input. Before"
    f' 1.{releases.SHAPE_FUNCTION_TAKES_BLANKS}, a node that gives "" for an input of such an op crashes ONNX'
    " Runtime as it loads.",
    "Register the shape function only from that release on, or end each node's inputs before a blank one.",
)

# Constructors

ABSENT_ATTRIBUTE_CRASH = Rule(
    "absent-attribute-crash",
    "warning",
    "The constructor crashes when a node lacks an attribute, so such a model ends the application.",
    "Check the status, and return an error from `CreateKernelV2` or use a default.",
)
ABSENT_ATTRIBUTE_UNINITIALISED = Rule(
    "absent-attribute-uninitialised",
    "warning",
    "The constructor leaves an attribute's value uninitialised when a node lacks it. The model loads, and"
    " computes with whatever was in memory.",
    "Give the member a default, or return an error.",
)

# Releases, and the installed runtime

UNRELEASED_API = Rule(
    "unreleased-api",
    "error",
    "The library needs an API version above that of any known release. `GetApi` returns null for it, and"
    " registering fails or crashes.",
    "Ask `GetApi` for the oldest version that has what you use. If the release exists, install it or name it"
    " with `--runtime`.",
)
RUNTIME_TOO_OLD = Rule(
    "runtime-too-old",
    "error",
    "The library does not work with the release given as `--runtime`, or with a later one.",
    "Build with the headers of that release and use only what it has, or raise `--runtime`.",
)
RUNTIME_UNKNOWN = Rule(
    "runtime-unknown",
    "error",
    "`--runtime` is given, but the library's oldest release is unknown, or the release is older than any"
    " that was measured. So the question has no answer.",
    "Verify the library itself, with probing. If that gives no answer either, verify with that release"
    " installed, and leave out `--runtime`.",
)
FEWER_OPS_AT_RUNTIME = Rule(
    "fewer-ops-at-runtime",
    "warning",
    "The library works with the release given as `--runtime`, but registers fewer ops there.",
    "Raise `--runtime` if models need those ops.",
)
INSTALLED_RUNTIME_TOO_OLD = Rule(
    "installed-runtime-too-old",
    "warning",
    "The library needs a newer release than the one installed here, which therefore confirms nothing.",
    "Install the release that it needs, or a later one.",
)
RUNTIME_FAILURE = Rule(
    "runtime-failure",
    "error",
    "The installed ONNX Runtime fails with the library, or can load no node of a kernel, and no other"
    " rule says why.",
    "Repeat that step with ONNX Runtime under a debugger.",
)
KERNEL_NOT_CONFIRMED = Rule(
    "kernel-not-confirmed",
    "note",
    "No known attribute values or constant inputs construct the kernel, so no node of it was loaded.",
    "Pass `--example MODEL`, with a model that uses the op.",
)
INCOMPLETE_SCAN = Rule(
    "incomplete-scan",
    "warning",
    "The library needs something of its host that a scan does not imitate. It may work in ONNX Runtime, with"
    " ops that no rule has seen.",
    "Test it with a model, and please report the message to ortintrospect.",
)
STUBBED_DEPENDENCY = Rule(
    "stubbed-dependency",
    "note",
    "Stubs replaced missing dependencies. ONNX Runtime cannot load the library here, so it confirms"
    " nothing, and constructors met functions that do nothing.",
    "Verify once more on a machine that has the dependencies.",
)

# Plugin execution providers, and what a library takes from its host

API_NOT_LINKED = Rule(
    "api-not-linked",
    "error",
    "The library uses `OrtGetApiBase` and links nothing that defines it. It loads only in a program that"
    " exports that symbol, and ONNX Runtime's Python package does not.",
    "Define `ORT_API_MANUAL_INIT` before including `onnxruntime_cxx_api.h` in every file, and call"
    " `Ort::InitApi` with the API that the entry point is given.",
    breaks_every_model=True,
)
OPS_DEPEND_ON_BUILD = Rule(
    "ops-depend-on-build",
    "note",
    "The library asks which providers ONNX Runtime has, so it may register other ops in another build. A scan"
    " always answers as the `onnxruntime` package does: Azure and the CPU.",
    "Register every kernel. ONNX Runtime ignores those for a provider that a session lacks.",
)
INCOMPLETE_PLUGIN = Rule(
    "incomplete-plugin",
    "error",
    "A plugin execution provider lacks `ReleaseEpFactory`, or its factory lacks a callback or a text that"
    " ONNX Runtime uses without a check. Registering it, or making a session with it, fails or crashes.",
    'Export `ReleaseEpFactory` as `extern "C"`, set the callback, and return no null text.',
    breaks_every_model=True,
)
PLUGIN_DOES_NOT_START = Rule(
    "plugin-does-not-start",
    "error",
    "A plugin execution provider offers a device, and then no session can be made with that device and the"
    " provider's default options.",
    "Offer only devices that work. If the provider needs options, waive this and give them to `check`.",
)

# All of the above. They need no option.
RULES = tuple(value for value in globals().values() if isinstance(value, Rule))

# With `--docs`

DOCS_DRIFT = Rule(
    "docs-drift",
    "warning",
    "The docs file describes an op, a parameter or an attribute that the library does not have in that form,"
    " so its readers write nodes that fail or that do something else.",
    "Correct the docs file, or the library.",
)
UNDOCUMENTED = Rule(
    "undocumented",
    "note",
    "The library has an op or an attribute that its docs file does not mention.",
    "`ortintrospect docs LIB -o FILE` adds the blanks for it.",
)

DOCS_RULES = (DOCS_DRIFT, UNDOCUMENTED)
# What these find depends on the release that --runtime names.
RUNTIME_RULES = (
    RUNTIME_TOO_OLD,
    RUNTIME_UNKNOWN,
    FEWER_OPS_AT_RUNTIME,
    BLANK_INPUT_CRASHES,
    MISSING_OUTPUT_CRASHES,
)
