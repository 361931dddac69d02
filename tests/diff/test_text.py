"""What a diff of libraries prints: its sides, groups and advice, in a pipe and on a terminal."""

import json
import sys
from dataclasses import replace

import pytest

import ortintrospect
from ortintrospect import Finding, Report
from ortintrospect._output import print_report
from support import real, scans
from support.cli import run_cli
from support.ops import changed_op
from support.rules import listed_rules
from support.scripted import domain, make, op
from support.terminal import on_a_terminal


def alpha(default, name):
    return op(name=name, attributes=[("alpha", "int", default)])


@pytest.fixture(scope="module")
def paths():
    """Scale changes alike in two domains, and Shift differently. Other ops go and come."""
    gone = op(name="Gone") + op(name="Lost")
    old = domain(alpha(1, "Scale"), alpha(1, "Shift"), gone, name="a")
    old += domain(alpha(1, "Scale"), alpha(1, "Shift"), op(name="Gone"), name="b")
    new = domain(alpha(2, "Scale"), alpha(3, "Shift"), op(name="New"), name="a")
    new += domain(alpha(2, "Scale"), alpha(4, "Shift"), name="b")
    return make(old), make(new)


@pytest.fixture(scope="module")
def sides(paths):
    return tuple(map(scans.scan, paths))


@pytest.fixture(scope="module")
def manifests(sides, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manifests")
    files = folder / "contract.json", folder / "new.json"
    for side, file in zip(sides, files, strict=True):
        ortintrospect.save_manifest(side, file)
    return files


@pytest.fixture
def contract(manifests):
    return manifests[0]


def test_two_binaries(paths, sides):
    silently = "so nodes without it may silently compute something else."
    report = ortintrospect.diff(*sides, static=True)
    assert str(report).split("\n") == [
        f"old: {paths[0]} (7 ops)",
        f"new: {paths[1]} (5 ops)",
        "",
        "Removed",
        "  error[op-removed] Gone in a and b: It is gone, so models that use it fail to load.",
        "  error[op-removed] a::Lost: It is gone, so models that use it fail to load.",
        "",
        "Changed",
        f"  error[default-changed] Scale in a and b: The default of alpha was 1 and is now 2, {silently}",
        f"  error[default-changed] a::Shift: The default of alpha was 1 and is now 3, {silently}",
        f"  error[default-changed] b::Shift: The default of alpha was 1 and is now 4, {silently}",
        "",
        "Added",
        "  note[op-added] a::New: It is new: (float) -> float.",
        "",
        "Stay on the old library, or change the models that this affects."
        " --model MODEL shows only what affects one model.",
        "",
        "not checked: the results: --static runs no kernel",
        "failed: 7 errors, 0 warnings, 1 note",
    ]
    assert run_cli("diff", *paths, "--static").stdout == f"{report}\n"
    findings = report.to_json()["findings"]
    assert len(findings) == 8 and "contract" not in json.dumps(report.to_json())
    assert set(findings[0]) == set(vars(Finding("rule", "note", "")))


def test_a_contract_is_advised_on_once(contract, sides):
    report = ortintrospect.diff(contract, sides[1])
    text = str(report)
    assert text.startswith(f"old: {contract}, a manifest of libscripted.so (7 ops)\n")
    for advice in ("Keep the op under its old name.", "Keep the old default.", "write the contract again"):
        assert text.count(advice) == 1
    assert "Stay on" not in text
    assert all("the contract" in finding.remedy for finding in report.findings)
    only_additions = ortintrospect.diff(contract, sides[1], waive=["op-removed", "default-changed"])
    assert "To keep these changes from now on" in str(only_additions) and "break" not in str(only_additions)


def test_each_remedy_for_a_contract_is_its_rules(manifests):
    listed = listed_rules()
    findings = ortintrospect.diff(*manifests).findings
    assert findings and all(finding.remedy == listed[finding.rule]["remedy"] for finding in findings)
    assert list(listed["op-removed"]) == list(listed["null-op"])


def test_verify_advises_on_a_contract(contract, sides):
    for against in (contract, sides[0]):
        found = [f for f in ortintrospect.verify(sides[1], against).findings if f.rule == "op-removed"]
        assert found and all(type(f) is Finding and "rewrite the contract" in f.remedy for f in found)


def test_waivers_and_quiet_keep_the_form(manifests):
    text = run_cli("diff", *manifests, "--waive", "op-removed:a::*", "--waive", "type-removed").stdout
    assert "Removed\n  error[op-removed] b::Gone:" in text and "2 waived" in text
    assert "note[unused-waiver] The waiver type-removed matches no finding.\n  fix: " in text
    text = run_cli("diff", *manifests, "--quiet").stdout
    assert "Gone in a and b" in text and "note[" not in text


def test_several_libraries_are_named(sides):
    other = scans.scan(make(domain(op()), "libother.so"))
    text = str(ortintrospect.diff([sides[0], other], [sides[1]], static=True))
    assert "(8 ops in 2 libraries)" in text and "checked: libscripted.so: changes from" in text
    assert (
        "[library-removed] libother.so: " in text and "[op-removed] libscripted.so: Gone in a and b" in text
    )


def test_foreign_text_stays_text():
    name = "\x1b[2J\n::error::forged ##[x]"
    old = make(domain(op(name=name), op(name="Bar"), op(), name=name), "lib\x1b.so")
    text = str(ortintrospect.diff(old, make(domain(op(), name=name))))
    assert "forged" in text and text.replace("\n", "").isprintable()
    assert "\n::" not in text and "##[" not in text


def test_documentation_is_no_change(sides):
    def described(parameters):
        return [replace(each, name=f"my_{each.name}", doc="Text.", needed=True) for each in parameters]

    ops = (
        changed_op(
            each,
            doc="Text.",
            inputs=described(each.inputs),
            outputs=described(each.outputs),
            attributes=[replace(attribute, doc="Text.") for attribute in each.attributes],
        )
        for each in sides[0].ops
    )
    documented = replace(sides[0], ops=tuple(ops))
    for pair in ((sides[0], documented), (documented, sides[0])):
        assert not ortintrospect.diff(*pair, static=True).findings


@pytest.mark.parametrize("command", ["diff {old} {new}", "verify {new} --against {old}"])
@pytest.mark.slow
def test_a_terminal_splits_no_word(manifests, command):
    arguments = [word.format(old=manifests[0], new=manifests[1]) for word in command.split()]
    printed = on_a_terminal(*arguments, columns=60)
    assert printed.split() == run_cli(*arguments).stdout.split()
    assert all(len(line) <= 60 or len(line.split()) == 1 for line in printed.splitlines())


def test_wrapping_spares_scripts_and_makes_no_command(monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "30")
    script = "session = onnxruntime.InferenceSession(model, options)"
    finding = Finding(
        "rule", "error", "A long message of ::error::forged 模型模型模型 模型模型", reproduction=script
    )
    print_report(Report((finding,)))
    assert capsys.readouterr().out.split("\n")[:5] == [
        "error[rule] A long message of",
        "    \\x3a:error::forged",
        "    模型模型模型 模型模型",
        "  to reproduce:",
        f"    {script}",
    ]


@pytest.mark.slow
def test_two_releases_of_a_real_package():
    wheels = [real.wheel(f"onnxruntime-extensions=={version}") for version in ("0.12.0", "0.15.2")]
    report = ortintrospect.diff(*wheels)
    text = str(report)
    assert text.startswith("old: onnxruntime-extensions 0.12.0 (67 ops)\nnew: onnxruntime-extensions 0.15.2 ")
    changed = {each.op for each in report.findings if each.rule == "result-changed"}
    assert {"ai.onnx.contrib::StringToHashBucketFast", "ai.onnx.contrib::StringLower"} <= changed
    assert sum(finding.op is not None and "GPT2Tokenizer" in finding.op for finding in report.findings) == 2
    assert text.count("Input 1 is new and optional") == 1
    assert "contract" not in text and ".so" not in text.partition("checked:")[0]
