"""A contract's values on the new library: real breaks are found, and a scan's own gaps are no break."""

import json
from dataclasses import replace
from importlib import resources

import jsonschema
import pytest

import ortintrospect
from ortintrospect._features.diff.replay import Replayer
from ortintrospect._process import FoundAttribute, OpCallback, Replayed, SearchResult
from ortintrospect._scan.probing import readings_of
from ortintrospect._util import Blocked, FrozenMap, Named
from ortintrospect.findings import Check
from ortintrospect.library import MinimumRuntime
from ortintrospect.manifest import dumps, loads
from ortintrospect.schema import Reading
from support import scans


@pytest.fixture(scope="module")
def library():
    return scans.scanned("rebuilt.cc")


@pytest.fixture(scope="module")
def changed():
    return scans.scanned("rebuilt.cc", "CHANGED")


def diff(old, new, **options):
    """Compare without results. These kernels are only constructed."""
    report = ortintrospect.diff(old, new, static=True, **options)
    return replace(
        report, skipped_checks=tuple(c for c in report.skipped_checks if c.check is not Check.RESULTS)
    )


def stored(library):
    return loads(dumps(library))[0]


def only(library, name, **changes):
    return replace(library, ops=(replace(library[name], **changes),))


def edited(library, op, name, **changes):
    """One op as another search might have seen it. Without `changes`, that missed the attribute."""
    attributes = (replace(each, **changes) if each.name == name else each for each in library[op].attributes)
    kept = Named(each for each in attributes if changes or each.name != name)
    return only(library, op, attributes=kept, attributes_complete=True)


def with_kernels(library, **changes):
    ops = (replace(op, kernels=tuple(replace(each, **changes) for each in op.kernels)) for op in library.ops)
    return replace(library, ops=tuple(ops))


def read_under(library, name, **values):
    return with_kernels(library, readings=FrozenMap({name: Reading(FrozenMap(values))}))


def errors(report):
    return sorted((f.op.removeprefix("test.ops::"), f.rule) for f in report.findings if f.severity == "error")


def is_open(report, subject):
    return report.ok and any(subject in line for line in report.not_checked)


def test_the_manifest_holds_only_what_the_example_does_not_say(library, changed):
    assert library["Flag"].kernels[0].readings is None
    assert library["Branches"].kernels[0].readings["t"] == Reading(FrozenMap({"kind": "smooth"}))
    single, double = (kernel.readings for kernel in changed["Overloaded"].kernels)
    assert (single["eps"].default, double["eps"].default, double["bias"].is_read) == (0.25, 0.125, False)
    assert stored(changed) == changed
    schema = json.loads((resources.files("ortintrospect.manifest") / "schema.json").read_text())
    jsonschema.validate(json.loads(dumps(changed)), schema)


@pytest.mark.parametrize("word", ["/opt/models/lp", "lp" * 1000], ids=["path", "large"])
def test_a_path_or_a_large_value_is_no_context(word):
    found = FoundAttribute(("float",), context={"norm": ("string", word)})
    result = SearchResult({"p": found}, None, {}, (), None, frozenset(), ())
    attribute = ortintrospect.Attribute("p", "float")
    assert readings_of({OpCallback.CONSTRUCTOR: result}, [(attribute, None)]) == {"p": Reading(values=None)}


def test_real_breaks(library, changed):
    report = diff(stored(library), changed)
    assert errors(report) == [
        ("Branches", "attribute-removed"),
        ("Branches", "attribute-required"),
        ("Choices", "attribute-value-refused"),
        ("Emptied", "default-changed"),
        ("Locked", "attribute-required"),
        ("Overloaded", "attribute-removed"),
        ("Overloaded", "attribute-required"),
        ("Overloaded", "default-changed"),
        ("Renamed", "attribute-removed"),
        ("Renamed", "attribute-required"),
        ("Retired", "attribute-value-refused"),
        ("Taciturn", "attribute-required"),
    ]
    said = {(finding.op, finding.rule): finding.message for finding in report.findings}
    assert 'no longer takes "max"' in said["test.ops::Choices", "attribute-value-refused"]
    default = said["test.ops::Overloaded", "default-changed"]
    assert "was 0.25 and is now 0.125" in default and "(double)" in default and " may " in default


def test_a_new_attribute_that_an_accepted_word_needs(library, changed):
    before = edited(library, "Branches", "radius")
    assert ("Branches", "attribute-required") in errors(diff(before, only(changed, "Branches")))
    assert diff(before, only(library, "Branches")).ok


def test_verify_replays_too(library, changed):
    report = ortintrospect.verify(only(changed, "Choices"), against=stored(only(library, "Choices")))
    assert ("Choices", "attribute-value-refused") in errors(report)


def test_a_contract_without_readings_is_replayed_with_what_it_has(library, changed):
    contract = with_kernels(stored(library), readings=None)
    assert not diff(contract, library).findings
    assert not diff(with_kernels(stored(changed), readings=None), changed).findings
    found = errors(diff(contract, changed))
    assert {("Branches", "attribute-removed"), ("Overloaded", "default-changed")} <= set(found)
    missed = edited(library, "Branches", "t")
    assert not diff(only(contract, "Branches"), missed).findings


def test_between_manifests_only_what_the_example_shows_is_a_break(library, changed):
    report = diff(stored(library), stored(changed))
    assert errors(report) == [
        ("Overloaded", "attribute-removed"),
        ("Overloaded", "default-changed"),
        ("Renamed", "attribute-removed"),
        ("Renamed", "attribute-required"),
    ]
    assert all(subject in "".join(report.not_checked) for subject in ("Branches.t", 'Choices.mode="max"'))


def test_an_attribute_that_the_new_search_missed(library):
    p = ortintrospect.Attribute("p", "float", False, 3.0)
    new = edited(library, "InlinedCompare", "p")
    old = read_under(
        only(new, "InlinedCompare", attributes=Named([*new.ops[0].attributes, p])), "p", norm="lp"
    )
    assert not diff(old, new).findings
    assert is_open(diff(old, stored(new)), "still reads InlinedCompare.p")
    elsewhere = read_under(old, "p", norm="l1")
    assert errors(diff(elsewhere, new)) == [("InlinedCompare", "attribute-removed")]


def test_manifests_whose_examples_take_different_ways(library):
    old = with_kernels(
        only(stored(library), "Branches"), example=FrozenMap({"kind": "smooth"}), readings=None
    )
    new = with_kernels(edited(old, "Branches", "t"), example=FrozenMap({"kind": "plain"}))
    assert is_open(diff(old, new), "still reads Branches.t")


def test_a_string_that_the_new_search_missed(library):
    new = edited(library, "Choices", "mode", accepted=("sum",))
    report = diff(only(library, "Choices"), new)
    assert not report.findings and not report.not_checked


def test_an_attribute_that_the_new_search_took_for_required(library):
    new = edited(library, "Flag", "on", required=True, default=None)
    assert not diff(only(library, "Flag"), new).findings


def test_one_default_in_two_spellings(library):
    new = edited(library, "Flag", "on", default=1)
    report = diff(edited(library, "Flag", "on", default=3), new)
    assert not report.findings and not report.not_checked
    report = diff(edited(library, "Flag", "on", default=0), new)
    assert errors(report) == [("Flag", "default-changed")]


def test_two_strings_that_the_example_knows_neither_of(library):
    old, new = (edited(library, "Token", "token", default=word) for word in ("[END]", "[SEP]"))
    assert errors(diff(old, new)) == [("Token", "default-changed")]


def test_a_type_that_follows_another_attribute(library):
    old, new = (
        read_under(
            edited(library, "Typed", "limit", type=kind, other_types=(), default=None), "limit", unit=unit
        )
        for kind, unit in (("int", "count"), ("float", "share"))
    )
    assert not diff(old, new).findings
    assert is_open(diff(old, stored(new)), "the type of Typed.limit")


@pytest.mark.slow
def test_on_a_machine_without_the_device(library, monkeypatch):
    monkeypatch.setenv("TEST_NO_DEVICE", "1")
    without_device = ortintrospect.scan(library.path)
    report = diff(stored(library), without_device)
    assert all(is_open(report, each) for each in ("Backend.streams", '"cuda"', "Fallback.priority"))
    assert without_device["CurrentDevice"].attributes["device_id"].required is None
    warnings = [finding for finding in report.findings if finding.severity == "warning"]
    assert {finding.op for finding in warnings} == {"test.ops::Adaptive"}
    assert {finding.rule for finding in warnings} == {"attribute-removed"}
    assert without_device["Adaptive"].attributes["backend"].from_environment == ("TEST_NO_DEVICE",)
    assert all("the variable TEST_NO_DEVICE" in finding.message for finding in warnings)
    fix = "If the contract was written on a machine like this one, it is a break. Keep reading it."
    assert f"fix: {fix}\n" in str(report) and all(each.remedy.startswith(fix) for each in warnings)
    for op in ("Device", "DeviceOrCpu"):
        new = edited(without_device, op, "device_id", required=True, default=None)
        assert is_open(diff(only(library, op), new), f"now need {op}.device_id")
    monkeypatch.delenv("TEST_NO_DEVICE")
    assert diff(stored(without_device), library).ok


def test_a_timeout_proves_nothing(library, monkeypatch):
    monkeypatch.setenv("TEST_BUSY", "for ever")
    new = edited(library, "Slow", "rounds", required=True, default=None)
    assert is_open(diff(only(library, "Slow"), new, timeout=2), "now need Slow.rounds")


@pytest.mark.slow
def test_a_variable_that_makes_a_constructor_hang_changes_no_op(library):
    assert scans.scanned("rebuilt.cc", "BUSY_WITH_ANY_VALUE").ops == library.ops


def test_a_library_that_no_longer_loads(library, tmp_path):
    new = edited(library, "Branches", "t")
    new = replace(new, source=new.source._replace(path=str(tmp_path / "gone.so")))
    old = only(library, "Branches")
    assert is_open(diff(stored(old), new), "the contract's values on the library")
    report = diff(old, new)
    assert is_open(report, "the old values on the library") and "contract" not in json.dumps(report.to_json())
    assert {skipped.subject for skipped in report.skipped_checks} == {new.name}


def test_a_blocked_replay_is_one_line_for_an_op_in_two_domains(library, monkeypatch):
    def in_two_domains(each):
        return replace(each, ops=(each["Branches"], replace(each["Branches"], domain="twin")))

    blocked = Replayed(None, "", {}, (), has_blind_spot=True, blocked=Blocked("write", "/log"))
    monkeypatch.setattr(Replayer, "_call", lambda *_: blocked)
    new = in_two_domains(edited(library, "Branches", "t"))
    report = diff(in_two_domains(library), new)
    (skipped,) = (each for each in report.skipped_checks if "blocked" in str(each))
    assert skipped.what == "the old values on Branches"
    assert skipped.ops == tuple(op.qualified_name for op in new.ops)


def test_equal_scans_start_no_worker(library, changed, monkeypatch):
    monkeypatch.setattr(Replayer, "_call", lambda *_: pytest.fail("There was nothing to replay."))
    assert not diff(stored(library), library).findings
    assert not diff(stored(changed), changed).findings


@pytest.mark.parametrize(
    ("reason", "is_break"),
    [
        ("the constructor of Flag calls KernelInfoGetAttribute_int64", True),
        ("the constructor of Flag calls KernelInfoGetAllocator", False),  # for no node of the contract
        ("it does not return", False),
    ],
)
def test_a_later_runtime_counts_where_the_contracts_nodes_need_it(library, reason, is_break):
    old = only(library, "Flag")
    report = diff(old, replace(old, minimum_runtime=MinimumRuntime("1.23", reason)))
    assert [finding.rule for finding in report.findings] == (["minimum-runtime-raised"] if is_break else [])
    assert is_open(report, "the oldest runtime") != is_break
