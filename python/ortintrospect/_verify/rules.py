"""The rules of `verify`. Each `why` says what ONNX Runtime does, and a test holds that against it."""

from __future__ import annotations

from ortintrospect.findings import Rule, Severity

_rules: list[Rule] = []


def _rule(name: str, severity: Severity, why: str, remedy: str) -> Rule:
    _rules.append(Rule(name, severity, why, remedy))
    return _rules[-1]


# Loading and registering

NOT_A_LIBRARY = _rule(
    "not-a-library",
    "error",
    "The file is not a shared library that this machine can load, so registering it fails.",
    "Build a shared library for this platform.",
)
MISSING_DEPENDENCY = _rule(
    "missing-dependency",
    "error",
    "The loader cannot find a shared library that this one needs, so registering it fails.",
    "Install the dependency, or pass `--stub-missing` on a machine that is not meant to have it.",
)
UNDEFINED_SYMBOL = _rule(
    "undefined-symbol",
    "error",
    "The library uses a symbol that nothing defines, so registering it fails.",
    "Link what defines the symbol, or name the Python module that loads it with `--import`.",
)
NO_ENTRY_POINT = _rule(
    "no-entry-point",
    "error",
    "The library does not export `RegisterCustomOps` under that plain name, so registering it fails.",
    'Declare the function `extern "C"` and export it, or name another with `--entry`.',
)
REGISTRATION_FAILS = _rule(
    "registration-fails",
    "error",
    "The entry point returns an error or throws, so registering the library fails.",
    "Remove the cause that the library's message names.",
)
REGISTRATION_CRASHES = _rule(
    "registration-crashes",
    "error",
    "The library crashes or exits while it is loaded or registered, and takes the application with it.",
    "Register the library under a debugger.",
)
REGISTRATION_HANGS = _rule(
    "registration-hangs",
    "error",
    "Loading or registering the library does not return in time.",
    "Find what it waits for or, if it is only slow, raise `--timeout`.",
)
SECOND_REGISTRATION = _rule(
    "second-registration",
    "error",
    "Registering on a second `SessionOptions` in one process fails, gives fewer ops or spoils the first."
    " An application with two models does that.",
    "Build the domains once, keep them until the library is unloaded, and add them on every call.",
)
REGISTRATION_GROWS = _rule(
    "registration-grows",
    "warning",
    "A second registration gives more kernels than the first. Sessions still load, with kernels that never"
    " run, and the list grows with every call.",
    "Fill a static domain only once, with `std::call_once` for instance.",
)
LINKS_ONNXRUNTIME = _rule(
    "links-onnxruntime",
    "warning",
    "The library loads only where that `libonnxruntime` is found. In an application with another build, such"
    " as a Python wheel, it brings a second runtime into the process, and calls can reach either.",
    "Drop the link. Define `ORT_API_MANUAL_INIT` and call `Ort::InitApi` with the API that the entry point"
    " is given.",
)

# Domains

NO_OPS = _rule(
    "no-ops",
    "error",
    "The library registers without error but supplies no op, so every model that needs one fails to load.",
    "Add the ops to a domain, and the domain to the session options. For ops written in Python, name their"
    " module with `--import`.",
)
DOMAIN_NOT_ADDED = _rule(
    "domain-not-added",
    "error",
    "A domain is filled but never added to the session options, so its ops do not exist.",
    "Call `AddCustomOpDomain` for it.",
)
DOMAIN_ADDED_TWICE = _rule(
    "domain-added-twice",
    "error",
    "One domain name is added more than once. Registering succeeds, and then every model fails to load.",
    "Put all ops of a domain name in one `OrtCustomOpDomain`, and add it once.",
)
DOMAIN_CLASH = _rule(
    "domain-clash",
    "warning",
    "Two libraries claim one domain. Each works alone; with both on one `SessionOptions`, every model fails"
    " to load.",
    "Give each library its own domain, or never register them together.",
)
RESERVED_DOMAIN = _rule(
    "reserved-domain",
    "error",
    'ONNX Runtime reads a node\'s domain `ai.onnx` as "", so it never finds an op registered as `ai.onnx`.',
    "Use a domain of your own.",
)
SHADOWS_BUILTIN = _rule(
    "shadows-builtin",
    "warning",
    "The op has the domain and name of a built-in op and silently replaces it, in every model. Nodes with"
    " types that only the built-in op takes no longer load.",
    "Rename the op, or move it to a domain of your own.",
)

# The OrtCustomOp struct

NULL_OP = _rule(
    "null-op",
    "error",
    "A null pointer is added as an op or a domain. Registering succeeds, and then loading any model crashes.",
    "Construct the object before adding it.",
)
NULL_NAME = _rule(
    "null-name",
    "error",
    "`GetName` returns null. Registering succeeds, and then every model fails to load.",
    "Return a string that lives as long as the library.",
)
EMPTY_NAME = _rule(
    "empty-name",
    "warning",
    "An op's name is empty, which no valid node can ask for. The other ops work.",
    "Return the op's name from `GetName`.",
)
NULL_CALLBACK = _rule(
    "null-callback",
    "error",
    "A callback that ONNX Runtime calls without a check is null, so the process crashes.",
    "Set every callback that the struct's `version` has.",
)
DANGLING_OP = _rule(
    "dangling-op",
    "error",
    "An op, its name or its domain does not outlive the entry point. ONNX Runtime keeps only pointers, and"
    " follows them when it loads any model.",
    "Keep ops, names and domains in static storage, and release them only when the library is unloaded.",
)
BROKEN_CALLBACK = _rule(
    "broken-callback",
    "error",
    "A callback that describes an op crashes, hangs or throws. ONNX Runtime calls it for every model.",
    "Have the callback return a constant, and check that the op outlives the entry point.",
)
ABSURD_COUNT = _rule(
    "absurd-count",
    "error",
    "An op reports an impossible version, name, or number of inputs, outputs or index pairs, so loading any"
    " model fails. A library past the limits of a scan is reported so too.",
    "Initialise the whole `OrtCustomOp`, and return the real counts.",
)
STRUCT_TOO_OLD = _rule(
    "struct-too-old",
    "error",
    "`OrtCustomOp.version` is below 8. ONNX Runtime calls the characteristic callbacks of version 8 all the"
    " same, so it reads past the end of a struct that old and crashes on any model. A longer struct survives"
    " with its newer fields ignored, and recent releases refuse version 0.",
    "Rebuild with newer headers, and set `version` to `ORT_API_VERSION`.",
)
STRUCT_TOO_NEW = _rule(
    "struct-too-new",
    "warning",
    "`OrtCustomOp.version` is above that of any known release. Recent releases accept that; 1.26 and older"
    " fail to load a model that uses the op.",
    "Set `version` to the `ORT_API_VERSION` of the oldest release that you support.",
)

# Signatures

VARIADIC_NOT_LAST = _rule(
    "variadic-not-last",
    "error",
    "A variadic input or output is not the last. Registering succeeds, and then every model fails to load.",
    "Move it to the end.",
)
VARIADIC_NEEDS_VERSION = _rule(
    "variadic-needs-version",
    "error",
    "An op of `version` below 14 marks a parameter as variadic. Registering succeeds, and then every model"
    " fails to load.",
    "Set `version` to 14 or more, with the arity and homogeneity callbacks.",
)
UNTYPED_OUTPUT = _rule(
    "untyped-output",
    "error",
    "A required output has no type, and the op has neither exactly one untyped input nor a shape function to"
    " take it from. Registering succeeds, and then every model fails to load.",
    "Give the output a type, or set its type in a shape function.",
)
UNSUPPORTED_TYPE = _rule(
    "unsupported-type",
    "error",
    "An element type is unknown, or is one that ONNX Runtime has no tensors of. Registering succeeds, and"
    " then every model fails to load.",
    "Return an `ONNXTensorElementDataType` other than the complex ones.",
)
UNKNOWN_PROVIDER = _rule(
    "unknown-provider",
    "warning",
    "A kernel names a provider that ONNX Runtime does not have. Unless a plugin supplies it, the kernel is"
    " never found.",
    "Return the provider's full name, or null for the CPU.",
)
EMPTY_OPSET_RANGE = _rule(
    "empty-opset-range",
    "warning",
    "A kernel's first opset is above its last. ONNX Runtime ignores the last, and runs the kernel for every"
    " opset from the first.",
    "Correct `GetStartVersion` or `GetEndVersion`.",
)
OPSET_TOO_HIGH = _rule(
    "opset-too-high",
    "error",
    "An op starts above opset 1000, the last of a custom domain. Registering succeeds, and then every model"
    " fails to load.",
    "Number the op's versions from 1 to 1000.",
)

# Overloads

OVERLOAD_MISMATCH = _rule(
    "overload-mismatch",
    "error",
    "Kernels of one name differ in more than types: in their number of parameters, or in optional or variadic"
    " terms. Registering succeeds, and then every model fails to load.",
    "Give all kernels of one name the same parameters, whatever their provider and opsets, or use two names.",
)
CONFLICTING_KERNELS = _rule(
    "conflicting-kernels",
    "error",
    "Two kernels claim the same provider, opsets and types, in a way that ONNX Runtime notices. Registering"
    " succeeds, and then every model fails to load.",
    "Remove one of them.",
)
UNREACHABLE_KERNEL = _rule(
    "unreachable-kernel",
    "warning",
    "An earlier kernel takes the same inputs. ONNX Runtime chooses by inputs alone and takes the first match,"
    " so the later kernel never runs.",
    "Remove it, register it before a more general kernel, or give it another name.",
)
SEVERAL_OPSET_RANGES = _rule(
    "several-opset-ranges",
    "warning",
    "Kernels of one name are for different opsets. ONNX Runtime keeps one version of a custom op, the first"
    " kernel's, so a model of another opset silently runs the wrong kernel or fails to load.",
    "Give the new version its own name or domain, or let one kernel serve all opsets.",
)

# Constructors

ABSENT_ATTRIBUTE_CRASH = _rule(
    "absent-attribute-crash",
    "warning",
    "The constructor crashes when a node lacks an attribute, so such a model ends the application.",
    "Check the status, and return an error from `CreateKernelV2` or use a default.",
)
ABSENT_ATTRIBUTE_UNINITIALISED = _rule(
    "absent-attribute-uninitialised",
    "warning",
    "The constructor leaves an attribute's value uninitialised when a node lacks it. The model loads, and"
    " computes with whatever was in memory.",
    "Give the member a default, or return an error.",
)

# Releases, and the installed runtime

UNRELEASED_API = _rule(
    "unreleased-api",
    "error",
    "The library needs an API version above that of any known release. `GetApi` returns null for it, and"
    " registering fails or crashes.",
    "Ask `GetApi` for the oldest version that has what you use. If the release exists, install it or name it"
    " with `--runtime`.",
)
RUNTIME_TOO_OLD = _rule(
    "runtime-too-old",
    "error",
    "The library does not work with the release given as `--runtime`.",
    "Build with the headers of that release and use only what it has, or raise `--runtime`.",
)
RUNTIME_UNKNOWN = _rule(
    "runtime-unknown",
    "error",
    "`--runtime` is given, but the library's oldest release is unknown, so the question has no answer.",
    "Verify the library itself, with probing. If that gives no answer either, verify with that release"
    " installed, and leave out `--runtime`.",
)
FEWER_OPS_AT_RUNTIME = _rule(
    "fewer-ops-at-runtime",
    "warning",
    "The library works with the release given as `--runtime`, but registers fewer ops there.",
    "Raise `--runtime` if models need those ops.",
)
INSTALLED_RUNTIME_TOO_OLD = _rule(
    "installed-runtime-too-old",
    "warning",
    "The library needs a newer release than the one installed here, which therefore confirms nothing.",
    "Upgrade onnxruntime, or build with older headers.",
)
RUNTIME_FAILURE = _rule(
    "runtime-failure",
    "error",
    "The installed ONNX Runtime fails with the library, and no other rule says why.",
    "Repeat that step with ONNX Runtime under a debugger.",
)
KERNEL_NOT_CONFIRMED = _rule(
    "kernel-not-confirmed",
    "note",
    "No known attribute values or constant inputs construct the kernel, so no node of it was loaded.",
    "Pass `--example MODEL`, with a model that uses the op.",
)
INCOMPLETE_SCAN = _rule(
    "incomplete-scan",
    "warning",
    "The library needs something of its host that a scan does not imitate. It may work in ONNX Runtime, with"
    " ops that no rule has seen.",
    "Test it with a model, and please report the message to ortintrospect.",
)
STUBBED_DEPENDENCY = _rule(
    "stubbed-dependency",
    "note",
    "Stand-ins replaced missing dependencies. ONNX Runtime cannot load the library here, so it confirms"
    " nothing, and constructors met functions that do nothing.",
    "Verify once more on a machine that has the dependencies.",
)

RULES = tuple(_rules)

# Those that account for a scanned library's failure on a model with none of its ops.
BREAK_EVERY_MODEL = frozenset(
    rule.id
    for rule in (
        DOMAIN_ADDED_TWICE, STRUCT_TOO_OLD, VARIADIC_NOT_LAST, VARIADIC_NEEDS_VERSION, UNTYPED_OUTPUT,
        UNSUPPORTED_TYPE, OPSET_TOO_HIGH, OVERLOAD_MISMATCH, CONFLICTING_KERNELS,
    )
)  # fmt: skip
