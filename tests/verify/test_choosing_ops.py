"""`verify --op`: the ops that are left out are not touched, and raise no alarm."""

import pytest

import ortintrospect
from ortintrospect import InputError
from support import kernels, scans
from support.cli import run_cli
from support.scripted import domain, make, op

CRASHES = [("n", "int", "crash")]


def faulty():
    """A library in which every op has one finding."""
    ours = domain(*(op(name=name, attributes=CRASHES) for name in ("Foo", "Food", "Bar")))
    return make(ours + domain(op(attributes=CRASHES), name="more"))


def found(report):
    return [(finding.rule, finding.op) for finding in report.findings]


@pytest.mark.parametrize(
    ("patterns", "chosen"),
    [
        ("Foo", ["test.ops::Foo", "more::Foo"]),
        (["more::*", "Bar"], ["test.ops::Bar", "more::Foo"]),
        ("!Foo*", ["test.ops::Bar"]),
        (["!test.ops::Foo", "F*"], ["test.ops::Food", "more::Foo"]),
    ],
)
def test_only_the_chosen_ops_get_findings(patterns, chosen):
    report = ortintrospect.verify(faulty(), op=patterns)
    assert sorted(finding.op for finding in report.findings) == sorted(chosen)
    (line,) = (line for line in report.not_checked if "left out by --op" in line)
    assert line.count("::") == 4 - len(chosen)


@pytest.mark.parametrize(
    ("patterns", "words"),
    [
        (["Foo", "Barr"], "Did you mean Bar?"),
        (["!more::foo"], "Did you mean more::Foo"),
        (["Z*"], "The ops are"),
        (["Bar", "!B*"], "No op is left"),
        (["!"], "is not a pattern"),
    ],
)
def test_a_mistake_is_refused(patterns, words):
    done = run_cli("verify", faulty(), *(f"--op={pattern}" for pattern in patterns))
    assert done.returncode == 2 and words in done.stderr


def test_it_needs_loading():
    with pytest.raises(InputError, match="--op"):
        ortintrospect.verify(faulty(), op="Foo", load=False)


def test_what_breaks_the_whole_library_stays():
    steps = domain(op(), op("float... float -> float", "Bar")) + domain(op(), name="lost", added=0)
    report = ortintrospect.verify(make(steps), op="Foo")
    assert found(report) == [("domain-not-added", None), ("variadic-not-last", "test.ops::Bar")]


def test_a_library_without_a_chosen_op_is_sound():
    other = make(domain(op(name="Other"), name="other"), "libother.so")
    assert found(ortintrospect.verify([faulty(), other], op="Other")) == []


def test_waivers_for_the_others_are_not_unused():
    waive = ["absent-attribute-crash:Bar", "no-ops:Absent", "absent-attribute-crash:Food"]
    (note,) = ortintrospect.verify(scans.scan(faulty()), op="Food", waive=waive).findings
    assert "no-ops:Absent" in note.message


def test_a_contract_is_compared_for_the_chosen_ops():
    kept = op(name="Newer", quirk="create_calls_18")
    old = domain(op(), kept, op(name="Gone"), op(name="Changed")) + domain(op(name="Lost"), name="lost")
    new = make(domain(op(), kept, op(name="Added"), op("double -> double", "Changed")))
    contract = scans.scan(make(old))
    assert found(ortintrospect.verify(new, contract, op="Foo")) == []
    assert found(ortintrospect.verify(new, contract, op="Gone")) == [("op-removed", "test.ops::Gone")]


def test_a_docs_file_is_compared_for_the_chosen_ops(tmp_path):
    (docs := tmp_path / "ops.toml").write_text('[ops.Foo]\ninputs = []\n[ops.Bar]\ndoc = "Bar."\n')
    report = ortintrospect.verify(faulty(), op="more::Foo", docs=docs, waive="absent-attribute-crash")
    assert found(report) == [("docs-drift", "more::Foo"), ("undocumented", "more::Foo")]


@pytest.mark.runtime
def test_only_the_chosen_kernels_run():
    report = ortintrospect.verify(kernels.scanned(), op="SoundScale", run=True, strict=True)
    assert report and any("ran 1 of 1" in line for line in report.checked)
