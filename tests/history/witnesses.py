"""For each row of the table, a small case that the random ones turned up. A short run needs these."""

from history.generating import Case, Use
from ortintrospect._semantics.releases import ANY_TAKES, TENSORS_OF
from support.scripted import FIELDS

_NO_TERMS = " ".join(name for name in FIELDS if "Variadic" in name)


def _case(name, signatures, *uses, version=14, **terms):
    return Case(name, [(each, {"version": version, **terms}) for each in signatures.split(";")], list(uses))


def _use(signature, shape=(2,), text=None):
    inputs, outputs = ([word.strip("_") for word in side.split()] for side in signature.split("->"))
    return Use(inputs, outputs, 1, shape, text)


WITNESSES = [
    _case("typed_overloads", "float -> float; double -> double"),
    _case("output_without_source", "float -> float any?"),
    _case("cpu_input", "float -> float", quirk="cpu_input"),
    _case("overloads_without_terms", "float -> float; double -> double", null=_NO_TERMS),
    _case("overloads_with_other_terms", "float -> float; double -> double", arity=(0, 0)),
    _case("variadic_output_overloads", "float -> float...; double -> double...", arity=(1, 2)),
    _case("source_in_a_later_overload", "float -> any; any -> any"),
    _case("two_untyped_outputs", "any -> any any"),
    _case("output_as_source", "float -> any? any"),
    _case("overloads_without_inputs", " -> float; -> double"),
    _case("mixed_outputs", "double -> any float...; any -> any double...", homogeneous=(0, 0)),
    Case("aliases", [(" -> float", {"version": 18}), (" -> any", {"version": 18, "inplace": "near"})], []),
    _case("variadic", "any... -> any", _use("float float -> ?"), _use("float _ float -> float")),
    _case("shape_function_chooses", "double -> float; double -> double", version=17, shape=True),
    _case("shape_function_sets_type", "any -> any", _use("float -> ?"), version=17, shape="own_type"),
    _case("type_from_shape_function", "float -> any", version=17, shape=True),
    _case("symbolic", "any -> any", _use("float -> int64", ("N", 3)), version=17, shape="minus_two"),
    _case("string", "any -> any", _use("float -> ?", text="a"), version=17, shape="counts_text"),
    _case("null_names", "float -> float", version=17, shape="null_names"),
    _case("blank", "float float? float -> float", _use("float _ float -> ?"), version=17, shape=True),
    _case("missing_output", "float -> float float?", _use("float -> ?"), version=17, shape="two_outputs"),
    _case("newer_op", "float -> float", version=99),
    _case("any", "any -> any", *(_use(f"{element} -> ?") for element in ANY_TAKES)),
    *(_case(element, f"{element} -> {element}") for element in TENSORS_OF),
]
