"""The rules of `diff` and `verify --against`. An error is a change that can break an existing model."""

from dataclasses import dataclass, field

from ortintrospect.findings import Rule, Severity

ACCEPT = "If the break is intended, rewrite the contract."
RECORD = "Rewrite the contract to keep it from now on."


@dataclass(frozen=True)
class BreakingRule(Rule):
    """A rule for a change that can break a model. Its remedy is `fix`, followed by `ACCEPT`."""

    fix: str = field(kw_only=True)  # how the library's author avoids the break


def _breaking(id: str, severity: Severity, why: str, fix: str) -> BreakingRule:
    return BreakingRule(id, severity, why, f"{fix} {ACCEPT}", fix=fix)


RULES: tuple[Rule, ...] = (
    LIBRARY_REMOVED := _breaking(
        "library-removed",
        "error",
        "A library of the contract has no counterpart, so models that use its ops no longer load.",
        "Give every library of the contract.",
    ),
    DOMAIN_REMOVED := _breaking(
        "domain-removed",
        "error",
        "A domain is gone, so models that use its ops no longer load.",
        "Register the ops under the old domain too.",
    ),
    OP_REMOVED := _breaking(
        "op-removed",
        "error",
        "An op is gone, so models that use it no longer load.",
        "Keep the op under its old name.",
    ),
    PROVIDER_REMOVED := _breaking(
        "provider-removed",
        "error",
        "An op has lost all its kernels for a provider, so a session with only that provider fails to load.",
        "Keep the provider's kernels.",
    ),
    TYPE_REMOVED := _breaking(
        "type-removed",
        "error",
        "No kernel has a combination of types that one had, so nodes with those types no longer load.",
        "Keep the old kernel beside the new one.",
    ),
    OPSET_REMOVED := _breaking(
        "opset-removed",
        "error",
        "An opset is no longer served. Below the op's first opset a model fails to load; above its last, it"
        " runs a kernel that was not made for it.",
        "Keep the old range of opsets.",
    ),
    PARAMETER_REQUIRED := _breaking(
        "parameter-required",
        "error",
        "An input or output that nodes could leave out is now required, so those nodes no longer load.",
        "Make it optional, and put new parameters last.",
    ),
    ARITY_NARROWED := _breaking(
        "arity-narrowed",
        "error",
        "An op takes fewer inputs or outputs, or its variadic terms are stricter, so some nodes no longer"
        " load.",
        "Keep accepting what was accepted.",
    ),
    ATTRIBUTE_REQUIRED := _breaking(
        "attribute-required",
        "error",
        "An attribute that nodes could leave out is now required, so those nodes no longer load.",
        "Give it a default that keeps the old behaviour.",
    ),
    ATTRIBUTE_RETYPED := _breaking(
        "attribute-retyped",
        "error",
        "An attribute is read as another type. To the kernel an old node lacks it, so the node fails to load"
        " or silently gets the default.",
        "Read the old type too, or use a new name.",
    ),
    ATTRIBUTE_REMOVED := _breaking(
        "attribute-removed",
        "error",
        "An attribute is no longer read, so a node's value for it is silently ignored.",
        "Keep reading it.",
    ),
    VALUE_REFUSED := _breaking(
        "attribute-value-refused",
        "error",
        "A string that an attribute took is now refused as an unknown word is, so nodes with it fail.",
        "Keep accepting it.",
    ),
    DEFAULT_CHANGED := _breaking(
        "default-changed",
        "error",
        "An attribute's default has changed, so nodes that leave it out may silently compute something else.",
        "Keep the old default.",
    ),
    RESULT_CHANGED := _breaking(
        "result-changed",
        "error",
        "The same call gives other values, shapes or types. It is a warning if that shows only on NaN,"
        " infinity or an empty tensor.",
        "Compute what the old build did, or give the new behaviour another name, opset or attribute.",
    ),
    CALL_FAILS := _breaking(
        "call-now-fails",
        "error",
        "A call that worked is refused, or now has a fault such as a crash. It is a warning if that shows"
        " only on NaN, infinity or an empty tensor.",
        "Keep accepting such calls.",
    ),
    RUNTIME_RAISED := _breaking(
        "minimum-runtime-raised",
        "error",
        "The library needs a newer ONNX Runtime than before, so it stops working with the releases between.",
        "Build with the older headers, and avoid what `verify --runtime` names for the older release.",
    ),
    CUDA_ARCHITECTURE_REMOVED := _breaking(
        "cuda-architecture-removed",
        "error",
        "The library has lost its code for some GPUs. It is a warning if an earlier GPU's serves them.",
        "Keep the architecture in `-gencode` or `CMAKE_CUDA_ARCHITECTURES`.",
    ),
    DEMANDS_RAISED := _breaking(
        "demands-raised",
        "warning",
        "The library needs a newer glibc, libstdc++ or VC runtime than before, or another instruction set. It"
        " is a note if ONNX Runtime itself needs as much.",
        "Build it in the same image and with the same `-march` as before.",
    ),
    SHAPE_FUNCTION_REMOVED := _breaking(
        "shape-function-removed",
        "warning",
        "An op has lost its shape function, so the shapes of its outputs are no longer inferred.",
        "Keep the function.",
    ),
    OP_ADDED := Rule("op-added", "note", "An op is new. No existing model uses it.", RECORD),
    OP_EXTENDED := Rule(
        "op-extended",
        "note",
        "An op takes more than before: a provider, type, opset, optional parameter or attribute.",
        RECORD,
    ),
    CALL_WORKS := Rule(
        "call-now-works", "note", "A call that was refused, or had a fault, now works.", RECORD
    ),
    RUNTIME_LOWERED := Rule(
        "minimum-runtime-lowered", "note", "The library works with older releases than before.", RECORD
    ),
)

RESULT_RULES = (RESULT_CHANGED, CALL_FAILS, CALL_WORKS)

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
