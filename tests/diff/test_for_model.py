"""`diff --model`: it keeps whatever may affect the model's nodes, and says what it left out."""

import functools
import itertools
import json
import pickle
from dataclasses import replace

import pytest

import ortintrospect
from ortintrospect import Library, Parameter
from ortintrospect._semantics import arity
from ortintrospect.errors import InputError, ModelError
from ortintrospect.library import Factory
from support import models, scans
from support.cases import CUDA, library
from support.cli import run_cli
from support.ops import make_op
from support.scripted import domain, make, op

VALUES = "float[1] x, double[1] d, int64[1] n, bool c"


def model(nodes, functions="", opset=1, of="test.ops"):
    """The output `y` is a float. In `nodes`, `Foo` is the op of the domain `of`."""
    text = f"g ({VALUES}) => (float[1] y) {{ {nodes} }}\n{functions}".replace("Foo", f"{of}.Foo")
    return models.parse(text, {"": 17, of: opset, "local": 1})


def function(signature, nodes):
    return f'<domain: "local", opset_import: ["test.ops": 1]> F {signature} {{ {nodes} }}'


def scan(*steps):
    return scans.scan(make(domain(*steps)))


def reads(*attribute):
    return op(attributes=[attribute])


static_diff = functools.partial(ortintrospect.diff, static=True)  # test_model_results.py runs the models.


def rules_for(old, new, given):
    return [finding.rule for finding in static_diff(old, new, model=given).findings]


PLAIN, TWO = "y = Foo(x)", "y = Foo(x, x)"
DOUBLE = "t = Foo(d) y = Cast<to=1>(t)"
# The old op, the new op, the rule, a node that the change reaches, and one that it does not.
CHANGES = {
    "type": (op() + op("double -> double"), op(), "type-removed", DOUBLE, PLAIN),
    "any_narrowed": (op("any -> float"), op(), "type-removed", "y = Foo(d)", PLAIN),
    "combination": (
        op("float float -> float") + op("float double -> float") + op("double float -> float"),
        op("float double -> float") + op("double float -> float"),
        "type-removed",
        TWO,
        "y = Foo(x, d)",
    ),
    "merged_into_variadic": (
        op("float int64? -> float"),
        op("any... -> float"),
        "type-removed",
        "y = Foo(x, n)",
        PLAIN,
    ),
    "input_required": (
        op("float float? -> float"),
        op("float float -> float"),
        "parameter-required",
        PLAIN,
        TWO,
    ),
    "input_gone": (op("float float? -> float"), op(), "arity-narrowed", TWO, PLAIN),
    "output_gone": (op("float -> float float?"), op(), "arity-narrowed", "y, z = Foo(x)", PLAIN),
    "minimum": (op("float... -> float"), op("float... -> float", arity=(2, 1)), "arity-narrowed", PLAIN, TWO),
    "homogeneous": (
        op("any... -> float", homogeneous=(0, 1)),
        op("any... -> float"),
        "arity-narrowed",
        "y = Foo(x, n)",
        TWO,
    ),
    "required": (
        reads("a", "int", 1),
        reads("a", "int", "required"),
        "attribute-required",
        PLAIN,
        "y = Foo<a=1>(x)",
    ),
    "new_attribute": (op(), reads("a", "int", "required"), "attribute-required", PLAIN, "y = Foo<a=1>(x)"),
    "unread": (reads("a", "int", 1), op(), "attribute-removed", "y = Foo<a=1>(x)", PLAIN),
    "retyped": (
        reads("a", "float", 1),
        reads("a", "int", 1),
        "attribute-retyped",
        "y = Foo<a=2.0>(x)",
        PLAIN,
    ),
    "default": (reads("a", "int", 1), reads("a", "int", 2), "default-changed", PLAIN, "y = Foo<a=1>(x)"),
    "now_read": (op(), reads("a", "int", 1), "op-extended", "y = Foo<a=3>(x)", PLAIN),
    "new_input": (op(), op("float float? -> float"), "op-extended", TWO, PLAIN),
    "new_type": (op(), op() + op("double -> double"), "op-extended", DOUBLE, PLAIN),
}


@pytest.fixture(scope="module")
def changes():
    """The old and the new library for each change. Each has its own domain, so two scans serve all."""
    both = [
        scans.scan(make([each for name, row in CHANGES.items() for each in domain(row[side], name=name)]))
        for side in (0, 1)
    ]
    return {name: [replace(side, ops=(side[f"{name}::Foo"],)) for side in both] for name in CHANGES}


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.slow
def test_a_change_is_kept_only_for_the_nodes_that_it_reaches(changes, name):
    rule, reached, spared = CHANGES[name][2:]
    assert rule in rules_for(*changes[name], model(reached, of=name))
    report = static_diff(*changes[name], model=model(spared, of=name))
    assert report.ok and rule not in [finding.rule for finding in report.findings]


@pytest.mark.runtime
@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CHANGES if CHANGES[name][2] != "op-extended"])
def test_the_real_runtime_loads_what_is_spared(name, tmp_path):
    before, after, rule, reached, spared = CHANGES[name]
    old, new = make(domain(before)), make(domain(after))
    path = models.save(tmp_path, model(spared))
    assert (models.refusal(path, old), models.refusal(path, new)) == (None, None)
    if rule not in ("attribute-removed", "attribute-retyped", "default-changed"):  # These are silent.
        path = models.save(tmp_path, model(reached))
        assert models.refusal(path, old) is None and models.refusal(path, new)


@pytest.mark.slow
def test_every_change_of_arity():
    """Of the nodes that the old op took, it fails just those that the new one refuses."""

    def with_inputs(terms):
        rest = ((term,) if isinstance(term, str) else ("variadic", term, False) for term in terms)
        inputs = [Parameter("", ("any",), *each) for each in rest]
        return Library("lib.so", (make_op("test.ops", "Foo", inputs),))

    def takes(side, names):
        return arity.takes_inputs(side.ops[0], [name or None for name in names])

    heads = [head for size in range(3) for head in itertools.product(["single", "optional"], repeat=size)]
    sides = [with_inputs(head + tail) for head in heads for tail in [(), (0,), (2,)]]
    for size in range(4):
        for names in itertools.product(["x", ""], repeat=size):
            proto = model("y = Foo(x)")
            proto.graph.node[0].input[:] = [*names, "x"]
            read = ortintrospect.read_model(proto)
            for old, new in itertools.product(sides, repeat=2):
                if takes(old, [*names, "x"]):
                    report = static_diff(old, new, model=read)
                    assert report.ok == takes(new, [*names, "x"]), (old.ops, new.ops, names)


def test_what_the_model_does_not_show_is_kept():
    typed = scan(op() + op("double -> double")), scan(op())
    assert "type-removed" in rules_for(*typed, model("t = Neg(x) y = Foo(t)"))
    assert rules_for(scan(op() + op(provider=CUDA)), scan(op()), model(PLAIN)) == ["provider-removed"]
    default = scan(reads("a", "int", 1)), scan(reads("a", "int", 2))
    referring = function("<b> (p) => (q)", "q = Foo<a: int = @b>(p)")
    assert rules_for(*default, model("y = local.F(x)", referring)) == ["default-changed"]
    required = scan(op("float float? -> float")), scan(op("float float -> float"))
    passing_on = function("(p, r) => (q)", "q = Foo(p, r)")
    assert rules_for(*required, model("y = local.F(x)", passing_on)) == ["parameter-required"]


def test_a_node_that_gets_the_default_without_seeming_to():
    old = scan(reads("a", "int", 1))
    assert rules_for(old, scan(reads("a", "int", 2)), model("y = Foo<a=1.0>(x)")) == ["default-changed"]
    assert rules_for(old, scan(reads("a", "float", 2)), model(PLAIN)) == ["attribute-retyped"]


def test_opsets():
    old = scan(op(opsets=(1, 5)))
    for new, reached, spared in ((op(opsets=(3, 5)), 2, 3), (op(opsets=(1, 3)), 4, 3)):
        assert rules_for(old, scan(new), model(PLAIN, opset=reached)) == ["opset-removed"]
        assert rules_for(old, scan(new), model(PLAIN, opset=spared)) == []
    # The model's nodes ran the first kernel, whatever their opset, and now run the other.
    versions = scan(op(opsets=(1, 2)) + op(opsets=(3, 5))), scan(op(opsets=(3, 5)))
    assert rules_for(*versions, model(PLAIN, opset=4)) == ["opset-removed"]


@pytest.mark.slow
def test_a_refused_string():
    old, new = scans.scanned("rebuilt.cc"), scans.scanned("rebuilt.cc", "CHANGED")
    (attribute,) = (each for each in old["Choices"].attributes if "max" in each.accepted)
    other = next(word for word in attribute.accepted if word != "max")
    for word, is_kept in (("max", True), ("MAX", True), (other, False)):
        given = model(f'y = test.ops.Choices<{attribute.name}="{word}">(x)')
        assert ("attribute-value-refused" in rules_for(old, new, given)) == is_kept


@pytest.fixture(scope="module")
def sides():
    """Foo and Bar are removed, Kept stays, and New is added."""
    return scan(op(), op(name="Bar"), op(name="Kept")), scan(op(name="Kept"), op(name="New"))


def test_nodes_in_subgraphs_and_functions(sides):
    branch = "b () => (float[1] t) { t = Foo(x) }"
    other = "e () => (float[1] v) { v = Neg(u) }"
    nodes = f"u = local.F(x) y = If(c) <then_branch = {branch}, else_branch = {other}>"
    report = static_diff(*sides, model=model(nodes, function("(p) => (q)", "q = test.ops.Bar(p)")))
    assert {finding.op: finding.nodes for finding in report.findings} == {
        "test.ops::Foo": ("#1 (y)/then_branch/#0 (t)",),
        "test.ops::Bar": ("local::F/#0 (q)",),
    }
    assert report.not_checked == ("the results: --static runs no kernel",)
    assert pickle.loads(pickle.dumps(report)) == report


def test_a_path_bytes_or_a_proto(sides, tmp_path):
    proto = model(PLAIN)
    path = models.save(tmp_path, proto)
    for given in (proto, proto.SerializeToString(), path, ortintrospect.read_model(path)):
        assert rules_for(*sides, given) == ["op-removed"]


def test_changes_to_a_whole_library():
    plain, two, late = (scans.scan(library(name)) for name in ("plain", "two_domains", "api_24"))
    (other,) = (each for each in two.ops if each.domain != "test.ops")
    assert rules_for(plain, late, model(PLAIN)) == ["minimum-runtime-raised"]
    assert rules_for(two, plain, model(PLAIN)) == []
    using = model(PLAIN)
    using.graph.node[0].domain, using.graph.node[0].op_type = other.domain, other.name
    (finding,) = static_diff(two, plain, model=using).findings
    assert finding.rule == "domain-removed" and finding.message.endswith(f"The model uses {other.name}.")
    second = replace(two, name="second.so", ops=(other,))
    assert rules_for([plain, second], [plain], using) == ["library-removed"]
    assert rules_for([plain, second], [plain], model(PLAIN)) == []
    plugin = replace(plain, factories=(Factory("MyEp", None, None, 24),))
    report = static_diff(plugin, plain, model=model("y = Neg(x)"))
    assert not report.ok and "how the plugin execution provider runs model" in report.not_checked


def test_what_was_not_checked_is_about_the_model():
    path = make(domain(op(), op(name="Bar")))
    report = static_diff(path, path, model=model("t = Foo(x) y = other.Op(t)"), probe=False)
    said = "\n".join(report.not_checked)
    assert "Foo" in said and "Bar" not in said and "neither side has: other::Op" in said


def test_nothing_to_check_is_an_error(sides, tmp_path):
    with pytest.raises(InputError, match=r"uses no op of either side.*test\.ops::Other"):
        static_diff(*sides, model=model("y = test.ops.Other(x)"))
    with pytest.raises(InputError, match="--model is for comparing libraries"):
        static_diff(model(PLAIN), model(PLAIN), model=model(PLAIN))
    with pytest.raises(ModelError, match="shared library"):
        static_diff(*sides, model=library("plain"))


def test_the_command(sides, tmp_path):
    manifests = tmp_path / "old.json", tmp_path / "new.json"
    for side, manifest in zip(sides, manifests, strict=True):
        ortintrospect.save_manifest(side, manifest)

    def run(nodes, *options):
        path = models.save(tmp_path, model(nodes))
        return run_cli("diff", *manifests, "--model", path, *options, cwd=tmp_path)

    done = run("y = test.ops.Kept(x)", "--waive", "op-removed:Bar")
    assert done.returncode == 0 and "unused-waiver" not in done.stdout
    assert "Left out as not affecting it: 3 changes (2 errors, 1 note)." in done.stdout
    done = run(PLAIN)
    assert done.returncode == 1 and "1 node: #0 (y)" in done.stdout and "Bar" not in done.stdout
    report = json.loads(run(PLAIN, "--json").stdout)
    assert [each["nodes"] for each in report["findings"]] == [["#0 (y)"]]
    assert "2 changes" in report["checked"][-1]
    done = run("y = Neg(x)")
    assert done.returncode == 2 and "uses no op of either side" in done.stderr


def test_a_constant_nodes_type_is_known_without_a_declaration():
    old, new = scan(op() + op("double -> double")), scan(op())
    assert rules_for(old, new, model("k = Constant<value = float[1] {1}>() y = Foo(k)")) == []
    used = "k = Constant<value = double[1] {1}>() t = Foo(k) y = Cast<to=1>(t)"
    assert "type-removed" in rules_for(old, new, model(used))
