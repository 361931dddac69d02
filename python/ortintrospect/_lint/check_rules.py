"""The rules about a model: those of `check` and of `placement`."""

from ortintrospect.findings import Rule

RULES = (
    # Which op a node means
    MISSING_LIBRARY := Rule(
        "missing-library",
        "error",
        "The model uses a custom op, and the library that supplies it was not given. `LD_PRELOAD` loads a"
        " library, but does not register it.",
        "Give the library with `--lib`, and register it in the session's options.",
    ),
    UNKNOWN_OP := Rule(
        "unknown-op",
        "error",
        'Nothing defines the op, so loading fails with "is not a registered function/op".',
        "Correct the node's domain or op type, or add the library that has the op.",
    ),
    UNCONFIRMED_OP := Rule(
        "unconfirmed-op",
        "warning",
        "The ONNX standard lacks the op, and ONNX Runtime, which adds ops of its own, is not installed.",
        "Install ONNX Runtime and check again.",
    ),
    OP_NOT_IN_OPSET := Rule(
        "op-not-in-opset",
        "error",
        "The op does not exist, or is deprecated, at the opset that the model imports.",
        "Import an opset that has the op.",
    ),
    MISSING_OPSET_IMPORT := Rule(
        "missing-opset-import",
        "warning",
        "The model does not import a node's domain. ONNX Runtime takes the newest opset; other tools refuse.",
        "Add the domain to the model's `opset_import`.",
    ),
    FUNCTION_HIDDEN := Rule(
        "function-hidden",
        "warning",
        "A local function has the name of a registered op. The op is used, and the function is not.",
        "To have the function used, rename it and its calls. Otherwise remove it.",
    ),
    BUILTIN_REPLACED := Rule(
        "builtin-replaced",
        "warning",
        "A library has an op of a built-in op's name. Its signature replaces the built-in one for all nodes.",
        "Move the library's op to a domain of its own.",
    ),
    # Signatures and kernels
    WRONG_ARITY := Rule(
        "wrong-arity",
        "error",
        "The node has too few or too many inputs or outputs, or leaves out one that is required.",
        "Give the node the inputs and outputs that the op takes.",
    ),
    WRONG_TYPE := Rule(
        "wrong-type",
        "error",
        "An input has a type that the op does not take, or an output is declared with another than it gives.",
        "Add a Cast, or correct the declared type.",
    ),
    UNTYPED_VALUE := Rule(
        "untyped-value",
        "error",
        "ONNX Runtime cannot infer an output's type, and the model does not declare it.",
        "Declare the output's type in the graph's `value_info`.",
    ),
    NO_KERNEL := Rule(
        "no-kernel",
        "error",
        "The op exists, but no single kernel serves the node's types and opset on the session's providers.",
        "Cast the values to a kernel's types, or use a provider that has a kernel.",
    ),
    BLANK_INPUT := Rule(
        "blank-input",
        "error",
        'The node gives "" for an input of an op that has a shape function, which crashes older releases.',
        "Upgrade ONNX Runtime, or give the input.",
    ),
    CPU_KERNEL_ONLY := Rule(
        "cpu-kernel-only",
        "note",
        "A custom op has no kernel for the provider that was asked for, so its nodes run on the CPU.",
        "Get a build of the library that has a kernel for that provider, if speed matters here.",
    ),
    KERNEL_VERSION := Rule(
        "kernel-version",
        "warning",
        "The kernel that will run was written for other opsets than the one that the model imports.",
        "Import an opset in the kernel's range, or register one kernel version for each op name.",
    ),
    SHAPE_CONFLICT := Rule(
        "shape-conflict",
        "warning",
        "The op's shape function refuses the node, or gives another shape than the model declares.",
        "Correct the declared shape, or the node's inputs.",
    ),
    # Attributes
    MISSING_ATTRIBUTE := Rule(
        "missing-attribute",
        "error",
        "The node lacks an attribute that the op requires.",
        "Add the attribute to the node.",
    ),
    INVALID_ATTRIBUTE := Rule(
        "invalid-attribute",
        "error",
        "An attribute has the wrong type and the op cannot do without it, or a built-in op does not have it.",
        "Correct the attribute's name or type.",
    ),
    IGNORED_ATTRIBUTE := Rule(
        "ignored-attribute",
        "warning",
        "An optional attribute has the wrong type, so the kernel silently does without it.",
        "Give the attribute the type that the kernel reads.",
    ),
    UNREAD_ATTRIBUTE := Rule(
        "unread-attribute",
        "warning",
        "The kernel never asks for this attribute, so it has no effect.",
        "Remove the attribute.",
    ),
    UNSET_ATTRIBUTE := Rule(
        "unset-attribute",
        "warning",
        "The node lacks an attribute for which the kernel has no default, so it computes with garbage.",
        "Add the attribute to the node.",
    ),
    NODE_REFUSED := Rule(
        "node-refused",
        "error",
        "The kernel's constructor fails, or the op's code crashes, with the node's attributes and inputs.",
        "Correct what the op's message names.",
    ),
    # The model as a whole
    BROKEN_GRAPH := Rule(
        "broken-graph",
        "error",
        "A value is undefined, a name is missing or repeated, or the nodes are unsorted or in a cycle.",
        "Correct the graph, or export the model again.",
    ),
    BROKEN_TENSOR := Rule(
        "broken-tensor",
        "error",
        "A tensor's data does not fit its type and shape, or its sparse indices do not fit its values.",
        "Correct the tensor, or export the model again.",
    ),
    EXTERNAL_DATA := Rule(
        "external-data",
        "error",
        "A file of weights is missing, short, outside the model's folder, or wrongly described, or holds a"
        " constant that shape inference must read.",
        "Put the whole file beside the model.",
    ),
    CONTEXT_FILE := Rule(
        "context-file",
        "error",
        "The file with an EPContext node's compiled graph is missing, or outside the model's folder.",
        "Put the file that the provider wrote with the model beside it, under that name.",
    ),
    BAD_METADATA := Rule(
        "bad-metadata",
        "warning",
        "A metadata entry is not UTF-8, so Python cannot read the metadata, or the stamp is damaged.",
        "Set or remove the entry with `ortintrospect model set`.",
    ),
    UNSUPPORTED_VERSION := Rule(
        "unsupported-version",
        "error",
        "ONNX Runtime does not read the model's IR version, one of its opsets, or a type of its values.",
        "Upgrade ONNX Runtime, or export the model for an older version.",
    ),
    LIBRARIES_CLASH := Rule(
        "libraries-clash",
        "error",
        "Two of the libraries register the same domain, so no session can have both.",
        "Give only one of them.",
    ),
    FAULTY_LIBRARY := Rule(
        "faulty-library",
        "error",
        "A library has a fault that `verify` reports, and that keeps this model, or any, from loading.",
        "Run `ortintrospect verify` on the library.",
    ),
    UNUSED_LIBRARY := Rule(
        "unused-library", "note", "The model uses no op of the library.", "Leave the library out."
    ),
    OTHER_PACKAGE_VERSION := Rule(
        "other-package-version",
        "note",
        "A library is from another version of its package than the model's stamp names.",
        "Compare the two with `ortintrospect diff`, or stamp the model again.",
    ),
    PROCESSOR_SPECIFIC := Rule(
        "processor-specific",
        "warning",
        "Nodes of `com.microsoft.nchwc` tie a model to the vector width of the processor that optimised it.",
        "Ship the original model, or save it at ORT_ENABLE_EXTENDED, and let each machine optimise the rest.",
    ),
    NEEDED_PARAMETER := Rule(
        "needed-parameter",
        "warning",
        "The node leaves out an input or output that is declared optional, and that the kernel needs or may.",
        "Give the node that input or output. An output need not be used.",
    ),
    UNSEEN_RANK := Rule(
        "unseen-rank",
        "note",
        "An input has a rank at which `scan --run` did not see the op work.",
        "Run the model with `check --run`.",
    ),
    LOAD_FAILS := Rule(
        "load-fails",
        "error",
        "ONNX Runtime fails, crashes or hangs when it loads the model.",
        "If the message names a cause, remove that. `ortintrospect verify` finds the faults of a library.",
    ),
)

# The first three are more severe when they show on the user's own inputs.
RUN_RULES = (
    RUN_FAILS := Rule(
        "run-fails",
        "warning",
        "The model loads, and a node then returns an error, crashes or hangs.",
        "Correct the node or its kernel. If made-up inputs are to blame, give real ones with `--input`.",
    ),
    SHAPE_DIFFERS := Rule(
        "output-shape-differs",
        "warning",
        "An output of the model or of a custom op has another shape than the model declares. ONNX Runtime"
        " plans with that one, and so do the model's users.",
        "Correct the declared shape, or remove it.",
    ),
    NOT_FINITE := Rule(
        "output-not-finite",
        "note",
        "An output holds NaN, or only infinities, although the inputs are finite. A warning on your inputs.",
        "Look for a division by zero, an overflow or a bad weight. Rule out made-up inputs with `--input`.",
    ),
    OPTIMISER_DIFFERS := Rule(
        "optimiser-changes-result",
        "error",
        "The model gives other results with ONNX Runtime's graph optimisations than without them.",
        "Lower the session's `graph_optimization_level`, use another release of ONNX Runtime, or change the"
        " nodes that it fuses.",
    ),
    PROVIDER_DIFFERS := Rule(
        "provider-changes-result",
        "error",
        "The model gives other results on the session's first provider than on the CPU.",
        "Correct that provider's kernel, keep the node off it, or have it compute with more precision."
        " If the difference is acceptable, allow it with `--rtol` and `--atol`.",
    ),
)

PLACEMENT_RULES = (
    PROVIDER_UNAVAILABLE := Rule(
        "provider-unavailable",
        "error",
        "A provider that was asked for is not in this build of ONNX Runtime, which goes on without it.",
        "Give the provider's plugin with `--lib`, or replace ONNX Runtime by the build that has it.",
    ),
    PROVIDER_FAILS := Rule(
        "provider-fails",
        "error",
        "A provider that was asked for is in the build but does not start. ONNX Runtime goes on without it.",
        "Check the provider's options, device, driver and shared libraries.",
    ),
    PROVIDER_IDLE := Rule(
        "provider-idle",
        "error",
        "A provider that was asked for started and took no node, although `get_providers()` lists it.",
        "Leave the provider out, or change the model to ops and types that it supports.",
    ),
)
