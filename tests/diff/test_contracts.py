"""`diff`: each kind of change, what real ORT then does with the old model, and what is merely unknown."""

import copy
import itertools
import json
from dataclasses import replace

import pytest

import ortintrospect
from ortintrospect import Parameter
from ortintrospect._features.diff.signature_changes import compare_signatures
from ortintrospect.library import Factory
from support import scans
from support.cases import CUDA, Case, library
from support.judge import judging, node_of
from support.ops import make_op
from support.rules import rule_ids
from support.scripted import domain, make, op


def reads(*attribute):
    return op(attributes=[attribute], quirk="writes_attribute")


FLOATS = "float float -> float"
MIXED = {"homogeneous": (0, 1)}
# The old op, the new op, the rule, and the terms of a node that shows the break. None: no node does on a CPU.
BREAKS = {
    "op_gone": (op() + op(name="Bar"), op(name="Bar"), "op-removed", {}),
    "cpu_gone": (op() + op(provider=CUDA), op(provider=CUDA), "provider-removed", {}),
    "cuda_gone": (op() + op(provider=CUDA), op(), "provider-removed", None),
    "input_retyped": (op(), op("double -> float"), "type-removed", {}),
    "output_retyped": (op(), op("float -> double"), "type-removed", {}),
    "overload_gone": (op() + op("double -> double"), op("double -> double"), "type-removed", {}),
    "any_narrowed": (op("any -> any"), op("double -> double"), "type-removed", {}),
    "overloads_crossed": (
        op(FLOATS) + op("double double -> float"),
        op("float double -> float") + op("double float -> float"),
        "type-removed",
        {},
    ),
    "type_moved_to_cuda": (
        op() + op("double -> double"),
        op(provider=CUDA) + op("double -> double"),
        "type-removed",
        {},
    ),
    "overloads_reordered": (op() + op("float -> double"), op("float -> double") + op(), "type-removed", {}),
    "output_follows_input": (op("float -> int64"), op("any -> any"), "type-removed", {}),
    "merged_into_variadic": (op("float int64 -> float"), op("any... -> float"), "type-removed", {}),
    "starts_later": (op(), op(opsets=(2, None)), "opset-removed", {}),
    "ends_earlier": (op(opsets=(1, 5)), op(opsets=(1, 3)), "opset-removed", None),
    "gains_an_end": (op(), op(opsets=(1, 3)), "opset-removed", None),
    "later_kernel_gone": (op(opsets=(1, 2)) + op(opsets=(3, 4)), op(opsets=(1, 2)), "opset-removed", None),
    "new_input": (op(), op(FLOATS), "parameter-required", {}),
    "new_output": (op(), op("float -> float float"), "parameter-required", {}),
    "new_variadic": (op(), op("float float... -> float"), "arity-narrowed", {}),
    "input_required": (op("float float? -> float"), op(FLOATS), "parameter-required", {"inputs": [1]}),
    "input_gone": (op("float float? -> float"), op(), "arity-narrowed", {}),
    "output_gone": (op("float -> float float?"), op(), "arity-narrowed", {}),
    "no_longer_variadic": (op("float... -> float"), op(), "arity-narrowed", {"inputs": [1, 1]}),
    "minimum_raised": (op("float... -> float"), op("float... -> float", arity=(2, 1)), "arity-narrowed", {}),
    "becomes_variadic_of_two": (op(), op("float... -> float", arity=(2, 1)), "arity-narrowed", {}),
    "before_variadic": (op("float... -> float"), op("float float... -> float"), "arity-narrowed", {}),
    "homogeneous": (
        op("any... -> float", **MIXED),
        op("any... -> float"),
        "arity-narrowed",
        {"inputs": [1, 7]},
    ),
    "new_attribute": (op(), reads("a", "int", "required"), "attribute-required", {}),
    "attribute_required": (reads("a", "int", 1), reads("a", "int", "required"), "attribute-required", {}),
    "retyped": (
        reads("a", "float", 1),
        reads("a", "int", 1),
        "attribute-retyped",
        {"attributes": {"a": 5.0}},
    ),
    "unread": (reads("a", "int", 1), op(), "attribute-removed", {"attributes": {"a": 5}}),
    "default": (reads("a", "float", 0.5), reads("a", "float", 0.25), "default-changed", {}),
}
ADDITIONS = {
    "op": (op(), op() + op(name="Bar")),
    "provider": (op(), op() + op(provider=CUDA)),
    "overload": (op(), op("double -> double") + op()),
    "to_any": (op(), op("any -> any")),
    "optional_input": (op(), op("float int64? -> float")),
    "optional_output": (op(), op("float -> float float?")),
    "input_made_optional": (op(FLOATS), op("float float? -> float")),
    "to_variadic": (op(FLOATS), op("float... -> float", arity=(2, 1))),
    "variadic_of_none": (op(), op("float float... -> float", arity=(0, 1))),
    "minimum_lowered": (op("float -> float...", arity=(1, 1)), op("float -> float...", arity=(1, 0))),
    "heterogeneous": (op("any... -> float"), op("any... -> float", **MIXED)),
    "starts_earlier": (op(opsets=(3, 5)), op(opsets=(1, 5))),
    "ends_later": (op(opsets=(3, 5)), op(opsets=(3, None))),
    "attribute": (op(), op(attributes=[("a", "int", 1)])),
    "attribute_made_optional": (reads("a", "float", "required"), reads("a", "float", 2)),
    "shape_function": (op(), op(shape=True)),
}


@pytest.fixture(scope="module")
def judge():
    with judging() as judge:
        yield judge


@pytest.fixture(scope="module")
def changes():
    """The findings for each pair. Every pair has a domain of its own, so two scans serve for all."""
    pairs = {**BREAKS, **ADDITIONS}
    old, new = (
        make([s for name, pair in pairs.items() for s in domain(pair[side], name=name)]) for side in (0, 1)
    )
    findings = ortintrospect.diff(old, new, static=True).findings
    return {name: [f for f in findings if f.op.startswith(f"{name}::")] for name in pairs}


@pytest.mark.runtime
@pytest.mark.parametrize("name", BREAKS)
def test_a_break_is_an_error(changes, judge, name):
    old, new, rule, terms = BREAKS[name]
    assert {finding.rule for finding in changes[name] if finding.severity != "note"} == {rule}
    if terms is not None:
        node = {**node_of(Case(domain(old))), **terms}
        before, after = (judge([make(domain(steps))], node) for steps in (old, new))
        assert before[0] is None and after != before


@pytest.mark.runtime
@pytest.mark.parametrize("name", ADDITIONS)
def test_an_addition_is_a_note(changes, judge, name):
    assert {finding.severity for finding in changes[name]} == {"note"}
    node = node_of(Case(domain(ADDITIONS[name][0])))
    before, after = (judge([make(domain(steps))], node) for steps in ADDITIONS[name])
    assert before == after and before[0] is None


def test_every_change_of_arity():
    """It is a break just when the new op refuses some node that the old one took."""

    def accepted(terms):
        """A node is a tuple that says which values are present. A number is a variadic minimum."""
        fixed = [term for term in terms if isinstance(term, str)]
        counts = range(len(fixed) + terms[-1], 6) if len(fixed) < len(terms) else range(len(fixed) + 1)
        return {
            node
            for size in counts
            for node in itertools.product([True, False], repeat=size)
            if node[-1:] != (False,)
            and all(node[len(fixed) :])
            and all(node[i : i + 1] == (True,) for i, term in enumerate(fixed) if term == "single")
        }

    def with_inputs(terms):
        rest = ((term,) if isinstance(term, str) else ("variadic", term, True) for term in terms)
        return make_op("d", "Foo", [Parameter("", ("any",), *each) for each in rest])

    heads = [head for size in range(3) for head in itertools.product(["single", "optional"], repeat=size)]
    signatures = [head + tail for head in heads for tail in [(), (0,), (1,), (2,)]]
    for old, new in itertools.product(signatures, repeat=2):
        changes = compare_signatures(with_inputs(old), with_inputs(new))
        breaks = bool(accepted(old) - accepted(new))
        assert any(change.severity == "error" for change in changes) == breaks, (old, new)


def rules_of(old, new):
    return {finding.rule for finding in ortintrospect.diff(old, new, static=True).findings}


def test_changes_to_a_whole_library():
    plain, two, shaped, late = (
        scans.scan(library(name)) for name in ("plain", "two_domains", "shape_infer", "api_24")
    )
    plugin = replace(plain, factories=(Factory("MyEp", None, None, 24),))
    found = [
        (rules_of(two, plain), "domain-removed"),
        (rules_of(plain, two), "op-added"),
        (rules_of(plain, late), "minimum-runtime-raised"),
        (rules_of(late, plain), "minimum-runtime-lowered"),
        (rules_of(shaped, plain), "shape-function-removed"),
        (rules_of([plain, two], [two]), "library-removed"),
        (rules_of(plugin, plain), "provider-removed"),
    ]
    assert [rules for rules, _ in found] == [{rule} for _, rule in found]
    elsewhere = ("op-extended", "attribute-value-refused")  # the second in test_replay.py
    elsewhere += ("result-changed", "call-now-fails", "call-now-works")  # in tests/results
    elsewhere += ("demands-raised", "cuda-architecture-removed")  # in tests/verify/test_machines.py
    tripped = {*elsewhere, *(rule for _, rule in found), *(each[2] for each in BREAKS.values())}
    assert tripped == rule_ids("diff")
    assert not rules_of([plain, two], [replace(two, name="b.so"), replace(plain, name="a.so")])


def test_what_was_not_probed_is_never_a_break():
    probed, unprobed = scans.scan(library("attrs")), scans.scan(library("attrs"), probe=False)
    for report in (ortintrospect.diff(probed, unprobed), ortintrospect.diff(unprobed, probed)):
        assert not report.findings and len(report.not_checked) == 3


TYPES = ["tensor(float)", "tensor(double)"]
MINIMAL = {
    "domain": "test.ops",
    "name": "Foo",
    "since_version": 3,
    "inputs": [{"name": "Input0", "types": TYPES, "option": "single"}],
    "outputs": [{"name": "Output0", "types": TYPES, "option": "single"}],
    "attributes": [{"name": "alpha", "type": "float", "required": False, "default": 0.5}],
    "attributes_complete": True,
    "kernels": [{"provider": "CPUExecutionProvider", "inputs": [kind], "outputs": [kind]} for kind in TYPES],
}


@pytest.fixture
def manifest(tmp_path):
    def write(name, edit=lambda op: None, encoding="utf-8"):
        edit(edited := copy.deepcopy(MINIMAL))
        text = json.dumps({"format": 1, "libraries": [{"name": name, "ops": [edited]}]}, indent=1)
        (tmp_path / name).write_text(text, encoding, newline="\r\n")
        return tmp_path / name

    return write


def alpha(**changes):
    return lambda op: op["attributes"][0].update(changes)


def test_a_minimal_manifest_against_its_library(manifest):
    terms = {"opsets": (3, 5), "attributes": [("alpha", "float", 0.5)]}
    scanned = ortintrospect.scan(make(domain(op(**terms), op("double -> double", **terms))))
    contract = manifest("misnamed.so", encoding="utf-16")
    assert not rules_of(contract, scanned) and not rules_of(scanned, contract)


@pytest.mark.parametrize(
    ("edit", "rule"),
    [
        (lambda op: op["kernels"].pop(), "type-removed"),
        (lambda op: op["inputs"][0].update(types=TYPES[:1]), "type-removed"),
        (lambda op: op.update(since_version=4), "opset-removed"),
        (lambda op: op["attributes"].clear(), "attribute-removed"),
        (alpha(required=True, default=None), "attribute-required"),
        (alpha(default={"float": "nan"}), "default-changed"),
    ],
)
def test_breaks_between_minimal_manifests(manifest, edit, rule):
    new = manifest("new", edit)
    assert rules_of(manifest("old"), new) == {rule}
    assert not rules_of(new, new)


@pytest.mark.parametrize(
    "edit",
    [
        alpha(default=None),
        alpha(required=None),
        alpha(type=None, default=None),
        lambda op: op.update(attributes=[], attributes_complete=False),
        lambda op: op.pop("kernels"),
    ],
)
def test_unknown_on_either_side_is_no_break(manifest, edit):
    known, unknown = manifest("known"), manifest("unknown", edit)
    assert ortintrospect.diff(known, unknown).ok and ortintrospect.diff(unknown, known).ok


def test_an_attribute_that_may_always_have_been_required(manifest):
    new = manifest("new", alpha(required=True, default=None))
    for edit in (alpha(required=None), lambda op: op.update(attributes=[], attributes_complete=False)):
        report = ortintrospect.diff(manifest("old", edit), new)
        assert report.ok and any("alpha" in line or "Foo" in line for line in report.not_checked)
