"""Sound and faulty op libraries, each with what real ORT does with it and the rule that should say so.

Unless a case says otherwise it has one CPU op, `test.ops::Foo(float) -> float`, which writes 42.
The stages are those of support/judge.py.
"""

from dataclasses import dataclass

from support.scripted import domain, make, only, op, step

CUDA = "CUDAExecutionProvider"
V2 = "CreateKernelV2 KernelComputeV2"


@dataclass(frozen=True)
class Case:
    steps: list
    fails: str | None = None  # the first stage that fails in ORT
    rule: str | None = None  # None: verify has no error and no warning
    writes: int | None = 42  # where ORT runs the node
    node: str | None = None  # its signature, if not the first op's
    opset: int | None = None
    since: int = 17  # the first release that behaves so
    variant: str | None = None


def _one(*arguments, **terms):
    return domain(op(*arguments, **terms))


def _two(first, second):
    return domain(op(first, writes=1), op(second, writes=2))


def _reused(more):
    return step("reuse_domain") + more + step("add_domain")


_PLAIN = _one()
_ALPHA = [("alpha", "float", "required"), ("axis", "int", -1)]
_OLD, _NEW = op(opsets=(1, 2), writes=1), op(opsets=(3, 4), writes=3)
_BAR = domain(op(name="Bar"), name="test.more")

SOUND = {
    "plain": Case(_PLAIN),
    "overloads": Case(domain(op("float float -> float"), op("double double -> double"))),
    "cpu_cuda": Case(domain(op(provider=CUDA, writes=7), op())),
    "cuda_only": Case(domain(op(name="Bar"), op(provider=CUDA))),
    "optional_io": Case(_one("float float? -> float float?")),
    "optional_before_required": Case(_one("float? float -> float")),
    "variadic": Case(_one("any... -> float", arity=(2, 1)), node="float float -> float"),
    "variadic_mixed": Case(_one("any... -> any...", homogeneous=(0, 0)), node="float int64 -> float"),
    "negative_arity": Case(_one("float... -> float", arity=(-1, 1))),
    "variadic_of_none": Case(_one("float float... -> float", arity=(0, 1))),
    "any_type": Case(_one("any -> any")),
    "any_output_optional": Case(_one("float -> float any?"), node="float -> float"),
    "any_output_infer_fn": Case(_one("float -> any", shape=True), since=22),
    "any_after_typed": Case(domain(op(), op("any -> any")), node="double -> double"),
    "no_inputs": Case(_one("-> float")),
    "strings": Case(_one("string -> int64")),
    "version_range": Case(_one(opsets=(3, 5))),
    "start_0": Case(_one(opsets=(0, 5)), opset=1),
    "two_domains": Case(_PLAIN + domain(op(), name="test.more")),
    "spare_domain": Case(_PLAIN + domain(name="test.spare")),
    "default_domain": Case(domain(op(), name="")),
    "microsoft_domain": Case(domain(op(), name="com.microsoft")),
    "attrs": Case(_one(attributes=_ALPHA)),
    "shape_infer": Case(_one(shape=True)),
    "shape_infer_fails": Case(_one(shape=True, quirk="shape_fails")),
    "shape_needs_matrix": Case(_one(shape=True, quirk="shape_needs_matrix")),
    "v8_guard": Case(_one(version=8, guard=12)),
    "v12_overloads": Case(domain(op(version=12), op("double -> double", version=12))),
    "only_v1_callbacks": Case(_one(null=V2)),
    "only_v2_callbacks": Case(_one(null="CreateKernel KernelCompute")),
    "unused_callbacks_null": Case(_one(null="GetVariadicInputMinArity GetStartVersion GetEndVersion")),
    "inplace": Case(_one(version=18, inplace="near"), since=18),
    "noisy": Case(step("print", '{"noise": true}') + _PLAIN),
    "version_24": Case(_one(version=24), since=24),
    "api_24": Case(step("api", 24) + _PLAIN, since=24),
    "api_of_host": Case(step("api", "host") + _PLAIN),
    "api_with_fallback": Case(step("api", 99) + step("api_or", 17) + _PLAIN),
    "calls_api_18": Case(_one(quirk="create_calls_18"), since=18),
    "int4": Case(_one("float int4? -> float"), node="float -> float", since=19),
    "more_ops_from_20": Case(_PLAIN + only("release", 20, _BAR)),
    "domain_kept": Case(only("call", "first", _PLAIN) + only("call", "later", _reused([]))),
}

FAULTY = {
    # Loading
    "mangled_entry": Case(_PLAIN, "register", "no-entry-point", variant="mangled"),
    "other_entry": Case(_PLAIN, "register", "no-entry-point", variant="other_entry"),
    "missing_dependency": Case(_PLAIN, "register", "missing-dependency", variant="libabsent.so.1"),
    "undefined_symbol": Case(_PLAIN, "register", "undefined-symbol", variant="undefined"),
    "truncated": Case(_PLAIN, "register", "not-a-library", variant="truncated"),
    "links_ort": Case(_PLAIN, None, "links-onnxruntime", variant="libonnxruntime.so.1"),
    "error_status": Case(step("return", "no licence found"), "register", "registration-fails"),
    "crash": Case(step("crash"), "register", "registration-crashes"),
    "abort": Case(_PLAIN + step("abort"), "register", "registration-crashes"),
    "exit_0": Case(step("exit", 0), "register", "registration-crashes"),
    "endless_loop": Case(step("hang"), "register", "registration-hangs"),
    "api_99": Case(step("api", 99) + _PLAIN, "register", "unreleased-api"),
    "second_call_fails": Case(
        only("call", "later", step("return", "already registered")) + _PLAIN, "again", "second-registration"
    ),
    "second_call_crashes": Case(
        only("call", "later", step("crash")) + _PLAIN, "again", "second-registration"
    ),
    "second_call_skips": Case(only("call", "first", _PLAIN), "again", "second-registration"),
    "second_call_releases": Case(
        only("call", "later", step("release_domain", "earlier")) + _PLAIN, "again", "second-registration"
    ),
    "second_call_grows": Case(
        only("call", "first", _PLAIN) + only("call", "later", _reused(op())),
        None,
        "registration-grows",
    ),
    "second_call_grows_v12": Case(
        only("call", "first", _one(version=12)) + only("call", "later", _reused(op(version=12))),
        "again",
        "second-registration",
    ),
    "second_call_adds_both": Case(
        only("call", "later", _reused([])) + _PLAIN, "again", "second-registration"
    ),
    "only_for_ort": Case(
        only("ort", "", _PLAIN + step("return")) + step("return", "unknown host"), None, "incomplete-scan"
    ),
    # Domains
    "empty": Case([], "used", "no-ops"),
    "empty_domain": Case(domain(), "used", "no-ops"),
    "domain_not_added": Case(domain(op(), added=0), "used", "domain-not-added"),
    "one_domain_not_added": Case(domain(op(), added=0) + _BAR, "used", "domain-not-added"),
    "domain_twice": Case(domain(op(), added=2), "unused", "domain-added-twice"),
    "domain_split": Case(_PLAIN + domain(op(name="Bar")), "unused", "domain-added-twice"),
    "empty_domain_twice": Case(_PLAIN + domain(name="x", added=2), "unused", "domain-added-twice"),
    "ai_onnx_domain": Case(domain(op(), name="ai.onnx"), "used", "reserved-domain"),
    "shadow_builtin": Case(domain(op(name="Relu"), name=""), None, "shadows-builtin"),
    "shadow_contrib": Case(domain(op(name="Gelu"), name="com.microsoft"), None, "shadows-builtin"),
    "shadow_ml": Case(domain(op(name="Binarizer"), name="ai.onnx.ml"), None, "shadows-builtin"),
    # Structs
    "null_op": Case(domain(op(), step("add_null")), "unused", "null-op"),
    "null_name": Case(_one(null_name=True), "unused", "null-name"),
    "empty_name": Case(domain(op(), op(name="")), None, "empty-name"),
    "op_on_stack": Case(_one(on_stack=True), "unused", "dangling-op"),
    "op_freed": Case(domain(op(), step("free_op")), "unused", "dangling-op"),
    "op_unmapped": Case(domain(op(guard=26), step("unmap_op")), "unused", "dangling-op"),
    "domain_released": Case(_PLAIN + step("release_domain"), "unused", "dangling-op"),
    "type_callback_crashes": Case(_one(quirk="type_crashes"), "unused", "broken-callback"),
    "absurd_inputs": Case(_one(quirk="absurd_inputs"), "unused", "absurd-count"),
    "absurd_outputs": Case(_one(quirk="absurd_outputs"), "unused", "absurd-count"),
    "null_provider_fn": Case(_one(null="GetExecutionProviderType"), "unused", "null-callback"),
    "null_characteristic_fn": Case(_one(null="GetInputCharacteristic"), "unused", "null-callback"),
    **{
        f"null_{field}": Case(_one("float... -> float...", null=field), "unused", "null-callback")
        for field in (
            *("GetName", "GetInputType", "GetInputTypeCount", "GetOutputType", "GetOutputTypeCount"),
            *("GetOutputCharacteristic", "GetInputMemoryType"),
            *(
                f"GetVariadic{side}{what}"
                for side in ("Input", "Output")
                for what in ("MinArity", "Homogeneity")
            ),
        )
    },
    "null_release_inplace": Case(
        _one(version=18, inplace="near", null="ReleaseMayInplace"), "unused", "null-callback", since=18
    ),
    "null_release_alias": Case(
        _one(version=18, alias="near", null="ReleaseAliasMap"), "unused", "null-callback", since=18
    ),
    "null_create_fn": Case(_one(null="CreateKernel CreateKernelV2"), "used", "null-callback"),
    "null_create_v15": Case(_one(version=15, null="CreateKernel"), "used", "null-callback"),
    "null_compute_fn": Case(_one(null="KernelCompute KernelComputeV2"), "run", "null-callback"),
    "null_destroy_fn": Case(_one(null="KernelDestroy"), "run", "null-callback"),
    "v7_garbage": Case(_one(version=7, garbage=10), "unused", "struct-too-old"),
    "v7_guard": Case(_one(version=7, guard=10), "unused", "struct-too-old"),
    "v1_guard": Case(_one(version=1, guard=10), "unused", "struct-too-old"),
    "v7_claims_optional": Case(_one("float float? -> float", version=7), None, "struct-too-old"),
    "version_0": Case(_one(version=0), "used", "struct-too-old", since=32),
    "version_99": Case(_one(version=99), None, "struct-too-new", since=32),
    # Signatures
    "variadic_input_not_last": Case(_one("float... float -> float"), "unused", "variadic-not-last"),
    "variadic_output_not_last": Case(_one("float -> float... float"), "unused", "variadic-not-last"),
    "variadic_input_v13": Case(_one("float... -> float", version=13), "unused", "variadic-needs-version"),
    "variadic_output_v8": Case(_one("float -> float...", version=8), "unused", "variadic-needs-version"),
    "any_output_no_source": Case(_one("float -> any"), "unused", "untyped-output"),
    "any_output_two_sources": Case(_one("any any -> any"), "unused", "untyped-output"),
    "any_output_merged_sources": Case(
        domain(op("any float -> any"), op("double any -> any")), "unused", "untyped-output"
    ),
    "bad_type": Case(_one("99 -> float"), "unused", "unsupported-type"),
    "bad_output_type": Case(_one("float -> -1"), "unused", "unsupported-type"),
    "bad_overload_type": Case(_two("float -> float", "99 -> float"), "unused", "unsupported-type"),
    "complex_type": Case(_one("complex64 -> float"), "unused", "unsupported-type"),
    "bad_provider": Case(_one(provider="CPU"), "used", "unknown-provider"),
    "provider_case": Case(_one(provider="CpuExecutionProvider"), "used", "unknown-provider"),
    "provider_empty": Case(_one(provider=""), "used", "unknown-provider"),
    "start_above_end": Case(_one(opsets=(5, 3)), None, "empty-opset-range"),
    "start_1001": Case(_one(opsets=(1001, None)), "unused", "opset-too-high"),
    # Overloads
    **{
        name: Case(_two(*signatures), "unused", "overload-mismatch")
        for name, signatures in {
            "overload_fewer_inputs": ("float float -> float", "double -> double"),
            "overload_more_inputs": ("float -> float", "double double -> double"),
            "overload_fewer_outputs": ("float -> float float", "double -> double"),
            "overload_more_outputs": ("float -> float", "double -> double double"),
            "overload_optional_differs": ("float float -> float", "double double? -> double"),
            "overload_optional_first": ("float float? -> float", "double double -> double"),
            "overload_optional_output": ("float -> float float", "double -> double double?"),
            "overload_variadic_differs": ("float -> float", "double... -> double"),
            "overload_variadic_output": ("float -> float...", "double -> double"),
        }.items()
    },
    **{
        name: Case(
            domain(op("float... -> float..."), op("double... -> double...", **terms)),
            "unused",
            "overload-mismatch",
        )
        for name, terms in {
            "overload_arity_differs": {"arity": (2, 1)},
            "overload_output_arity": {"arity": (1, 2)},
            "overload_homogeneity": {"homogeneous": (0, 1)},
            "overload_output_homogeneity": {"homogeneous": (1, 0)},
        }.items()
    },
    "overload_by_provider": Case(
        domain(op(), op("float float -> float", provider=CUDA)), "unused", "overload-mismatch"
    ),
    "versions_differ_in_inputs": Case(
        domain(_OLD, op("float float -> float", opsets=(3, 4))), "unused", "overload-mismatch"
    ),
    "overload_output_only": Case(_two("float -> float", "float -> double"), None, "unreachable-kernel", 1),
    "typed_after_any": Case(_two("any -> any", "float -> float"), None, "unreachable-kernel", 1),
    "duplicate_op": Case(_two("float -> float", "float -> float"), None, "unreachable-kernel", 1),
    "duplicate_op_v12": Case(domain(op(version=12), op(version=12)), "unused", "conflicting-kernels"),
    "duplicate_no_inputs": Case(_two("-> float", "-> float"), "unused", "conflicting-kernels"),
    "duplicate_memory_differs": Case(domain(op(), op(quirk="cpu_input")), "unused", "conflicting-kernels"),
    "any_overlaps_v12": Case(
        domain(op(version=12), op("any -> any", version=12)), "unused", "conflicting-kernels"
    ),
    "two_versions": Case(domain(_OLD, _NEW), None, "several-opset-ranges", 1, opset=3),
    "two_versions_new_first": Case(domain(_NEW, _OLD), None, "several-opset-ranges", 3),
    "overload_starts_later": Case(
        domain(op(), op("double -> double", opsets=(2, None))),
        "used",
        "several-opset-ranges",
        node="double -> double",
        opset=2,
    ),
    # Kernels
    "crash_without_attribute": Case(
        _one(attributes=[("n", "int", "crash")]), "used", "absent-attribute-crash"
    ),
    "uninitialised_attribute": Case(
        _one(attributes=[("n", "int", "uninitialised")], quirk="writes_attribute"),
        None,
        "absent-attribute-uninitialised",
        writes=None,
    ),
    "needs_password": Case(
        _one(attributes=[("password", "string", "secret")]), "used", "kernel-not-confirmed"
    ),
    "needs_constant": Case(_one(quirk="create_needs_constant"), "used"),
    "create_crashes": Case(_one(quirk="create_crashes"), "used", "runtime-failure"),
    "create_fails": Case(_one(quirk="create_fails"), "used", "runtime-failure"),
    "create_crashes_in_ort": Case(_one(quirk="create_crashes_in_ort"), "used", "runtime-failure"),
    "create_fails_in_ort": Case(_one(quirk="create_fails_in_ort"), "used", "runtime-failure"),
    "shape_crashes": Case(_one(shape=True, quirk="shape_crashes"), "used", "runtime-failure"),
    "destroy_crashes": Case(_one(quirk="destroy_crashes"), "run", "runtime-failure"),
    "register_fails_in_ort": Case(
        only("ort", "", step("return", "no")) + _PLAIN, "register", "runtime-failure"
    ),
    "no_ops_in_ort": Case(only("ort", "", step("return")) + _PLAIN, "used", "runtime-failure"),
    "breaks_models_in_ort": Case(_PLAIN + only("ort", "", step("add_null")), "unused", "runtime-failure"),
    "again_fails_in_ort": Case(
        step("if_ort") + only("call", "later", step("return", "no")) + _PLAIN, "again", "runtime-failure"
    ),
}

CASES = {**SOUND, **FAULTY}


def library(name):
    """The path of `lib<name>.so`. It is cached: copy it before changing it."""
    return make(CASES[name].steps, f"lib{name}.so", CASES[name].variant)
