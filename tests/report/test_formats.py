"""Text from a library stays text in every format."""

import json
from xml.etree import ElementTree

from hypothesis import example, given, strategies as st

from ortintrospect import Finding, Report
from ortintrospect._output import to_github, to_junit
from ortintrospect._util import has_controls
from ortintrospect.findings import Check, SkippedCheck

HOSTILE = '\x1b[2J\r\n::error::forged %0A ]]><a b="&">\x00\udcff\u202e\ufffe\u2028'


def report_of(text):
    error, warning = (Finding("rule", severity, text, text, text, text) for severity in ("error", "warning"))
    return Report((error, error, warning), (text,), (SkippedCheck(Check.SCAN, text, text),), (warning,))


@given(st.text(st.characters()))
@example(HOSTILE)
def test_any_text_is_safe(text):
    report = report_of(text)

    assert not has_controls(str(report).replace("\n", ""))
    assert len(str(report).splitlines()) == (9 if text else 6)

    json.dumps(report.to_json(), ensure_ascii=False).encode("utf-8")

    suite = ElementTree.fromstring(to_junit(report, "verify").encode("ascii"))[0]
    assert (len(suite), len(suite.findall("*/failure")), len(suite.findall("*/skipped"))) == (6, 2, 2)
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["6", "2", "2"]

    *commands, summary = to_github(report).splitlines()
    assert [line.split()[0] for line in commands] == ["::error", "::error", "::warning", "::notice"]
    assert not any(map(has_controls, commands)) and summary == report.summary


def test_github_cannot_be_made_to_decode_a_newline_or_a_property():
    line = to_github(Report((Finding("rule", "note", "a%0Ab", op="d::x,file=y"),))).splitlines()[0]
    assert line == "::notice title=rule d%3A%3Ax%2Cfile=y::d::x,file=y: a%250Ab"


def test_a_report_is_as_true_as_its_ok():
    warning, error = (Finding("rule", severity, "message") for severity in ("warning", "error"))
    assert Report() and Report((warning,))
    assert not Report((error,)) and not Report((warning,), strict=True)


def test_many_faults_of_kernels_are_grouped_by_rule():
    def fault(op, rule="crash"):
        return Finding(rule, "warning", f"On {op}.", "Fix it.", f"d::{op}", "lib", reproduction="a\n::b\x1b")

    few = Report((fault("A"), fault("B")))
    assert str(few).count("  to reproduce:\n    a\n    \\x3a:b\\x1b\n") == 2
    many = Report((fault("A"), fault("B"), fault("C"), fault("A", "leak")))
    assert str(many).splitlines()[:4] == [
        "warning[crash] lib: 3 ops: A, B, C",
        "  such as d::A: On A.",
        "  fix: Fix it.",
        "warning[leak] lib: d::A: On A.",
    ]
    assert many.text(verbose=True).count("to reproduce:") == 4 and "to reproduce:" not in str(many)
    assert [each["op"] for each in many.to_json()["findings"]] == ["d::A", "d::B", "d::C", "d::A"]


def test_many_faults_of_one_op_do_not_crowd_out_the_next_op():
    ops = ["A"] * 60 + ["B"]
    faults = [Finding("crash", "error", f"At {at}.", op=op, reproduction="x") for at, op in enumerate(ops)]
    lines = str(Report(tuple(faults))).splitlines()
    assert "error[crash] B: At 60." in lines and len(lines) < 40
