"""Models with the library that they use, whether real ORT loads them, and the rules that should say so."""

from dataclasses import dataclass, field

from support import models
from support.cases import CASES, CUDA
from support.scripted import domain, make, op

LIBRARIES = {
    **{name: case.steps for name, case in CASES.items()},
    "several_attributes": domain(
        op(attributes=[("alpha", "float", "required"), ("mode", "string", "required"), ("axis", "int", -1)])
    ),
    "cuda_double": domain(op(), op("double -> double", provider=CUDA)),
    "variadic_outputs": domain(op("float -> float...", arity=(1, 2))),
    "mixed_outputs": domain(
        *(op(each, homogeneous=(1, 0)) for each in ("float -> float...", "int64 -> any..."))
    ),
    "overlapping_versions": domain(op(), op(opsets=(3, None))),
    "shape_crashes_on_vector": domain(op(shape=True, quirk="shape_needs_matrix")),
}


@dataclass(frozen=True)
class ModelCase:
    library: str | None
    text: str  # the graph, without its name, and any functions
    loads: bool
    rules: str = ""  # of the errors and warnings, sorted
    opsets: dict = field(default_factory=dict)  # over the usual ones; None drops one
    needs_code: bool = False  # A manifest cannot tell.
    since: int = 17  # the first release of ORT that behaves so

    def library_path(self):
        return self.library and make(LIBRARIES[self.library], f"lib{self.library}.so")

    def model(self):
        opsets = {**models.OPSETS, "local": 1, **self.opsets}
        return models.parse(f"g {self.text}", {name: v for name, v in opsets.items() if v is not None})


def _graph(body, inputs="float[1] x", outputs="float[1] y"):
    return f"({inputs}) => ({outputs}) {{ {body} }}"


def _function(body, head="F(a) => (b)", name="local"):
    return f' <domain: "{name}", opset_import: ["": 17, "test.ops": 1, "local": 1]> {head} {{ {body} }}'


def _if(then, otherwise="q = Neg(x)", condition="c"):
    return (
        f"y = If<then_branch = t () => (float[1] p) {{ {then} }},"
        f" else_branch = e () => (float[1] q) {{ {otherwise} }}>({condition})"
    )


def _foo(attributes):
    return _graph(f"y = test.ops.Foo<{attributes}>(x)")


def _ok(library, text, rules="", **more):
    return ModelCase(library, text, True, rules, **more)


def _bad(library, text, rules, **more):
    return ModelCase(library, text, False, rules, **more)


FOO = _graph("y = test.ops.Foo(x)")
_DOUBLE = {"inputs": "double[1] x", "outputs": "double[1] y"}
_COND = "float[1] x, bool c"
_TRUE = "k = Constant<value = bool {1}>() "
_CALL, _CALL_ON = _graph("y = local.F(x)"), _graph("t = local.F(x) y = Neg(t)")
_FOO_INSIDE = _function("b = test.ops.Foo(a)")
_BY_REFERENCE = _function("b = test.ops.Foo<alpha: float = @k>(a)", "F<k>(a) => (b)")

MODELS = {
    # Names and opsets
    "plain": _ok("plain", FOO),
    "no_library": _bad(None, FOO, "missing-library"),
    "wrong_domain": _bad("plain", _graph("y = other.Foo(x)"), "unknown-op", opsets={"other": 1}),
    "no_domain": _bad("plain", _graph("y = Foo(x)"), "unknown-op"),
    "case_typo": _bad("plain", _graph("y = test.ops.foo(x)"), "unknown-op"),
    "builtin_typo": _bad(None, _graph("y = relu(x)"), "unknown-op"),
    "opset_import_missing": _ok("plain", FOO, "missing-opset-import", opsets={"test.ops": None}),
    "ml_import_missing": _ok(None, _graph("y = ai.onnx.ml.Binarizer(x)"), "missing-opset-import"),
    "opset_0": _bad("plain", FOO, "op-not-in-opset", opsets={"test.ops": 0}),
    "opset_1000": _ok("plain", FOO, opsets={"test.ops": 1000}),
    "opset_1001": _bad("plain", FOO, "op-not-in-opset unsupported-version", opsets={"test.ops": 1001}),
    "opset_below_range": _bad("version_range", FOO, "op-not-in-opset", opsets={"test.ops": 2}),
    "opset_in_range": _ok("version_range", FOO, opsets={"test.ops": 5}),
    "opset_above_range": _ok("version_range", FOO, "kernel-version", opsets={"test.ops": 6}),
    "opset_wants_newer_kernel": _ok("two_versions", FOO, "kernel-version", opsets={"test.ops": 3}),
    "opset_wants_first_kernel": _ok("two_versions", FOO, opsets={"test.ops": 2}),
    "opset_wants_open_kernel": _ok("overlapping_versions", FOO, "kernel-version", opsets={"test.ops": 3}),
    "opset_wants_older_kernel": _bad("two_versions_new_first", FOO, "op-not-in-opset"),
    "overload_starts_later": _bad(
        "overload_starts_later", _graph("y = test.ops.Foo(x)", **_DOUBLE), "no-kernel", opsets={"test.ops": 2}
    ),
    "op_of_newer_opset": _bad(None, _graph("y = Mish(x)"), "op-not-in-opset"),
    "deprecated_op": _bad(None, _graph("y = Upsample(x, x)"), "op-not-in-opset"),
    "opset_of_the_future": _bad(None, _graph("y = Neg(x)"), "unsupported-version", opsets={"": 99}),
    # Types
    "wrong_input_type": _bad("plain", _graph("y = test.ops.Foo(x)", "double[1] x"), "wrong-type"),
    "wrong_computed_type": _bad(
        "plain", _graph("t = Cast<to = 7>(x) u = Neg(t) y = test.ops.Foo(u)"), "wrong-type"
    ),
    "wrong_constant_type": _bad(
        "plain", _graph("t = Constant<value_ints = [1]>() y = test.ops.Foo(t)"), "wrong-type"
    ),
    "wrong_output_type": _bad("plain", _graph("y = test.ops.Foo(x)", outputs="double[1] y"), "wrong-type"),
    "wrong_type_downstream": _bad(
        "strings", _graph("t = test.ops.Foo(x) y = Sin(t)", "string[1] x"), "wrong-type"
    ),
    "sequence_for_any": _bad("any_type", _graph("y = test.ops.Foo(x)", "seq(float[1]) x"), "wrong-type"),
    "any_type": _ok("any_type", _graph("t = test.ops.Foo(x) y = Neg(t)", **_DOUBLE)),
    "any_type_changes": _bad("any_type", _graph("y = test.ops.Foo(x)", "double[1] x"), "wrong-type"),
    "type_from_shape_function": _ok(
        "any_output_infer_fn", _graph("t = test.ops.Foo(x) y = Neg(t)"), since=23
    ),
    "second_overload": _ok("overloads", _graph("t = test.ops.Foo(x, x) y = Neg(t)", **_DOUBLE)),
    "overloads_crossed": _bad(
        "overloads", _graph("y = test.ops.Foo(x, d)", "float[1] x, double[1] d"), "no-kernel"
    ),
    "overload_by_output": _bad(
        "overload_output_only", _graph("y = test.ops.Foo(x)", outputs="double[1] y"), "wrong-type"
    ),
    "variadic_of_two_types": _bad(
        "variadic", _graph("y = test.ops.Foo(x, d)", "float[1] x, double[1] d"), "wrong-type"
    ),
    "variadic_mixed": _ok("variadic_mixed", _graph("y = test.ops.Foo(x, d)", "float[1] x, double[1] d")),
    "variadic_output_untyped": _bad(
        "variadic_mixed", _graph("s, t = test.ops.Foo(x) y = Neg(t)"), "untyped-value"
    ),
    "mixed_outputs_declared": _ok(
        "mixed_outputs", _graph("y, t = test.ops.Foo(x)", outputs="float[1] y, int64[1] t"), since=20
    ),
    "mixed_output_untyped": _bad(
        "mixed_outputs", _graph("t = test.ops.Foo(x) y = Neg(t)"), "untyped-value", since=20
    ),
    "optional_output_untyped": _bad("any_output_optional", _graph("y, t = test.ops.Foo(x)"), "untyped-value"),
    "builtin_of_two_types": _bad(None, _graph("y = Add(x, d)", "float[1] x, double[1] d"), "wrong-type"),
    # Arity
    "too_few_inputs": _bad("overloads", FOO, "wrong-arity"),
    "too_many_inputs": _bad("plain", _graph("y = test.ops.Foo(x, x)"), "wrong-arity"),
    "too_many_outputs": _bad("plain", _graph("y, z = test.ops.Foo(x)"), "wrong-arity"),
    "required_input_blank": _bad("overloads", _graph('y = test.ops.Foo(x, "")'), "wrong-arity"),
    "optional_input_blank": _ok("optional_io", _graph('t = test.ops.Foo(x, "") y = Neg(t)')),
    "optional_first_blank": _ok("optional_before_required", _graph('y = test.ops.Foo("", x)')),
    "optional_first_dropped": _bad("optional_before_required", FOO, "wrong-arity"),
    "variadic_too_few": _bad("variadic", FOO, "wrong-arity"),
    "variadic_blank": _bad("variadic", _graph('y = test.ops.Foo(x, "", x)'), "wrong-arity", since=20),
    "variadic_of_none": _ok("variadic_of_none", FOO),
    "variadic_outputs_too_few": _bad("variadic_outputs", FOO, "wrong-arity"),
    "builtin_too_few": _bad(None, _graph("y = Add(x)"), "wrong-arity"),
    # Attributes
    "attrs": _ok("attrs", _foo("alpha = 1.0, axis = 0")),
    "attr_missing": _bad("attrs", FOO, "missing-attribute"),
    "attr_misspelt": _bad("attrs", _foo("alhpa = 1.0"), "missing-attribute unread-attribute"),
    "attr_wrong_type": _bad("attrs", _foo("alpha = 1"), "invalid-attribute"),
    "attr_as_list": _bad("attrs", _foo("alpha = [1.0]"), "invalid-attribute"),
    "attrs_all_wrong": _bad(
        "several_attributes",
        _foo("mode = 1, axis = 1.0"),
        "ignored-attribute invalid-attribute missing-attribute",
    ),
    "optional_attr_wrong_type": _ok("attrs", _foo('alpha = 1.0, axis = "0"'), "ignored-attribute"),
    "attr_unknown": _ok("attrs", _foo("alpha = 1.0, axes = 0"), "unread-attribute"),
    "attr_missing_crashes": _bad("crash_without_attribute", FOO, "missing-attribute"),
    "attr_uninitialised": _ok("uninitialised_attribute", FOO, "unset-attribute"),
    "attr_value_refused": _bad("needs_password", _foo('password = "guess"'), "node-refused", needs_code=True),
    "attr_value_accepted": _ok("needs_password", _foo('password = "open sesame"')),
    "constant_given": _ok(
        "needs_constant", _graph("k = Constant<value = float[1] {1}>() y = test.ops.Foo(k)")
    ),
    "constant_missing": _bad("needs_constant", FOO, "node-refused", needs_code=True),
    "constructor_crashes": _bad("create_crashes", FOO, "node-refused", needs_code=True),
    "builtin_attr_missing": _bad(None, _graph("y = Concat(x, x)"), "missing-attribute"),
    "builtin_attr_unknown": _bad(None, _graph("y = Elu<alhpa = 1.0>(x)"), "invalid-attribute"),
    "builtin_attr_wrong_type": _bad(None, _graph("y = Elu<alpha = 1>(x)"), "invalid-attribute"),
    "builtin_attr_unchecked": _ok(None, _graph("y = LayerNormalization<z = 1>(x, x)"), "unread-attribute"),
    # Shapes
    "shape_agrees": _ok("shape_infer", _graph("y = test.ops.Foo(x)", "float[n, 2] x", "float[5, m] y")),
    **{
        name: _ok("shape_infer", _graph(body, outputs=outputs), "shape-conflict", needs_code=True)
        for name, body, outputs in (
            ("shape_conflict", "y = test.ops.Foo(x)", "float[7] y"),
            ("rank_conflict", "y = test.ops.Foo(x)", "float[1, 1] y"),
            ("computed_shape_conflict", "t = Concat<axis = 0>(x, x) y = test.ops.Foo(t)", "float[1] y"),
        )
    },
    "shape_function_fails": _ok("shape_infer_fails", FOO, "shape-conflict", needs_code=True),
    "shape_function_crashes": _bad("shape_crashes_on_vector", FOO, "node-refused", needs_code=True),
    # Subgraphs and functions
    "in_if": _ok("plain", _graph(_if("p = test.ops.Foo(x)"), _COND)),
    "wrong_outer_type": _bad("plain", _graph(_if("p = test.ops.Foo(c)"), _COND), "wrong-type"),
    "unknown_in_dead_branch": _bad(
        "plain", _graph(_TRUE + _if("p = Neg(x)", "q = test.ops.Bar(x)", "k")), "unknown-op"
    ),
    "no_kernel_in_live_branch": _bad(
        "cuda_only", _graph(_TRUE + _if("p = test.ops.Foo(x)", condition="k")), "no-kernel"
    ),
    "in_function": _ok("plain", _CALL + _FOO_INSIDE),
    "in_function_untyped": _bad("plain", _CALL_ON + _FOO_INSIDE, "untyped-value"),
    "in_function_untyped_later": _bad(
        "plain", _CALL_ON + _function("t = test.ops.Foo(a) b = Neg(t)"), "untyped-value"
    ),
    "in_function_then_cast": _ok("plain", _CALL_ON + _function("t = test.ops.Foo(a) b = Cast<to = 1>(t)")),
    "in_function_then_added": _ok("plain", _CALL_ON + _function("t = test.ops.Foo(a) b = Add(a, t)")),
    "in_nested_function": _ok(
        "plain", _graph("y = local.G(x)") + _FOO_INSIDE + _function("b = local.F(a)", "G(a) => (b)")
    ),
    "in_function_wrong_type": _bad(
        "plain", _graph("y = local.F(x)", "double[1] x") + _FOO_INSIDE, "wrong-type"
    ),
    "unknown_in_function": _bad("plain", _CALL + _function("b = test.ops.Bar(a)"), "unknown-op"),
    "unknown_in_unused_function": _ok("plain", FOO + _function("b = test.ops.Bar(a)")),
    "attr_by_reference": _ok("attrs", _graph("y = local.F<k = 1.0>(x)") + _BY_REFERENCE),
    "attr_by_reference_missing": _bad("attrs", _CALL + _BY_REFERENCE, "missing-attribute"),
    "function_named_like_op": _ok(
        "plain", FOO + _function("b = Neg(a)", "Foo(a) => (b)", "test.ops"), "function-hidden"
    ),
    "function_too_many_inputs": _bad(
        None, _graph("y = local.F(x, x)") + _function("b = Neg(a)"), "wrong-arity"
    ),
    "function_not_imported": _bad(
        None, _CALL + _function("b = Neg(a)"), "op-not-in-opset", opsets={"local": None}
    ),
    "function_calls_itself": _bad(None, _CALL + _function("b = local.F(a)"), "broken-graph"),
    # Providers and built-in ops
    "cuda_only": _bad("cuda_only", FOO, "no-kernel"),
    "cuda_only_for_the_type": _bad("cuda_double", _graph("y = test.ops.Foo(x)", **_DOUBLE), "no-kernel"),
    "misspelt_provider": _bad("bad_provider", FOO, "no-kernel"),
    "builtin_replaced": _ok("shadow_builtin", _graph("y = Relu(x)"), "builtin-replaced"),
    "builtin_other_type": _bad(
        "shadow_builtin", _graph("y = Relu(x)", **_DOUBLE), "builtin-replaced wrong-type"
    ),
    "builtin_kernel_for_other_types": _bad(
        None, _graph("y = Conv(x, x)", "double[1,1,1] x", "double[1,1,1] y"), "no-kernel"
    ),
    "plugin_with_a_schema": _bad(
        None, _graph("n, y, s, c = EfficientNMS_TRT(x, x)"), "missing-attribute no-kernel"
    ),
    "builtin_through_casts": _ok(None, _graph("y = Sin(x)", "float16[1] x", "float16[1] y")),
    "builtin_expanded": _ok(None, _graph("y = HardSwish(x)")),
    # Wiring
    "unsorted": _ok("plain", _graph("y = test.ops.Foo(t) t = Neg(x)")),
    "unsorted_wrong_type": _bad("plain", _graph("y = test.ops.Foo(t) t = Shape(x)"), "wrong-type"),
    "undefined_input": _bad(None, _graph("y = Neg(nothing)"), "broken-graph"),
    "undefined_output": _bad(None, _graph("z = Neg(x)"), "broken-graph"),
    "defined_twice": _bad(None, _graph("y = Neg(x) y = Abs(x)"), "broken-graph"),
    "named_twice": _bad(None, _graph("[n] t = Neg(x) [n] y = Abs(t)"), "broken-graph"),
    "cycle": _bad(None, _graph("t = Add(x, y) y = Neg(t)"), "broken-graph"),
}
