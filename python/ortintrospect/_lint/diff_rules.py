"""The rules of `diff` and `verify --against`. An error is a change that can break an existing model."""

from ortintrospect.findings import Rule

ACCEPT = "If the break is intended, rewrite the contract."
RECORD = "Rewrite the contract to keep it from now on."

RULES = (
    LIBRARY_REMOVED := Rule(
        "library-removed",
        "error",
        "A library of the contract has no counterpart, so models that use its ops no longer load.",
        f"Give every library of the contract. {ACCEPT}",
    ),
    DOMAIN_REMOVED := Rule(
        "domain-removed",
        "error",
        "A domain is gone, so models that use its ops no longer load.",
        f"Register the ops under the old domain too. {ACCEPT}",
    ),
    OP_REMOVED := Rule(
        "op-removed",
        "error",
        "An op is gone, so models that use it no longer load.",
        f"Keep the op under its old name. {ACCEPT}",
    ),
    PROVIDER_REMOVED := Rule(
        "provider-removed",
        "error",
        "An op has lost all its kernels for a provider, so a session with only that provider fails to load.",
        f"Keep the provider's kernels. {ACCEPT}",
    ),
    TYPE_REMOVED := Rule(
        "type-removed",
        "error",
        "No kernel has a combination of types that one had, so nodes with those types no longer load.",
        f"Keep the old kernel beside the new one. {ACCEPT}",
    ),
    OPSET_REMOVED := Rule(
        "opset-removed",
        "error",
        "An opset is no longer served. Below the op's first opset a model fails to load; above its last, it"
        " runs a kernel that was not made for it.",
        f"Keep the old range of opsets. {ACCEPT}",
    ),
    PARAMETER_REQUIRED := Rule(
        "parameter-required",
        "error",
        "An input or output that nodes could leave out is now required, so those nodes no longer load.",
        f"Make it optional, and put new parameters last. {ACCEPT}",
    ),
    ARITY_NARROWED := Rule(
        "arity-narrowed",
        "error",
        "An op takes fewer inputs or outputs, or its variadic terms are stricter, so some nodes no longer"
        " load.",
        f"Keep accepting what was accepted. {ACCEPT}",
    ),
    ATTRIBUTE_REQUIRED := Rule(
        "attribute-required",
        "error",
        "An attribute that nodes could leave out is now required, so those nodes no longer load.",
        f"Give it a default that keeps the old behaviour. {ACCEPT}",
    ),
    ATTRIBUTE_RETYPED := Rule(
        "attribute-retyped",
        "error",
        "An attribute is read as another type. To the kernel an old node lacks it, so the node fails to load"
        " or silently gets the default.",
        f"Read the old type too, or use a new name. {ACCEPT}",
    ),
    ATTRIBUTE_REMOVED := Rule(
        "attribute-removed",
        "error",
        "An attribute is no longer read, so a node's value for it is silently ignored.",
        f"Keep reading it. {ACCEPT}",
    ),
    VALUE_REFUSED := Rule(
        "attribute-value-refused",
        "error",
        "A string that an attribute took is now refused as an unknown word is, so nodes with it fail.",
        f"Keep accepting it. {ACCEPT}",
    ),
    DEFAULT_CHANGED := Rule(
        "default-changed",
        "error",
        "An attribute's default has changed, so nodes that leave it out may silently compute something else.",
        f"Keep the old default. {ACCEPT}",
    ),
    RUNTIME_RAISED := Rule(
        "minimum-runtime-raised",
        "error",
        "The library needs a newer ONNX Runtime than before, so it stops working with the releases between.",
        f"Build with the older headers. {ACCEPT}",
    ),
    SHAPE_FUNCTION_REMOVED := Rule(
        "shape-function-removed",
        "warning",
        "An op has lost its shape function, so the shapes of its outputs are no longer inferred.",
        f"Keep the function. {ACCEPT}",
    ),
    OP_ADDED := Rule("op-added", "note", "An op is new. No existing model uses it.", RECORD),
    OP_EXTENDED := Rule(
        "op-extended",
        "note",
        "An op takes more than before: a provider, type, opset, optional parameter or attribute.",
        RECORD,
    ),
    RUNTIME_LOWERED := Rule(
        "minimum-runtime-lowered", "note", "The library works with older releases than before.", RECORD
    ),
)

# Between two models, an error is a change that can break a program that ran the old one.
_REVIEW = "Check that the change is intended."

MODEL_RULES = (
    INPUT_BROKEN := Rule(
        "input-broken",
        "error",
        "An input is gone, is newly required, has another type or takes fewer shapes, so old calls can fail.",
        "Keep the old inputs, or change the programs that run the model.",
    ),
    OUTPUT_BROKEN := Rule(
        "output-broken",
        "error",
        "An output is gone, has moved, or has another type, rank or size, so its readers can fail.",
        "Keep the old outputs and put new ones last, or change the programs that run the model.",
    ),
    METADATA_REMOVED := Rule(
        "metadata-removed",
        "warning",
        "A metadata entry is gone, so a program that reads it can fail.",
        "To copy the entries back, run `ortintrospect model set NEW --from OLD`.",
    ),
    INTERFACE_CHANGED := Rule(
        "interface-changed", "note", "An input or output has changed, and old calls still fit.", _REVIEW
    ),
    METADATA_CHANGED := Rule(
        "metadata-changed", "note", "A metadata entry is new, or it or the header has changed.", _REVIEW
    ),
    OPSET_CHANGED := Rule(
        "opset-changed",
        "note",
        "The IR version or an imported opset has changed, so the model may need another runtime or library.",
        "`ortintrospect check` says whether the new model loads.",
    ),
    OP_COUNT_CHANGED := Rule("op-count-changed", "note", "An op has more or fewer nodes.", _REVIEW),
)
