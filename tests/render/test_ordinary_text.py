"""Ordinary text stays whole in every output, and only what can act is escaped."""

import ast
import html
import json
import re
import sys
import unicodedata
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from hypothesis import given, strategies as st

import ortintrospect
from ortintrospect import Attribute, Finding, InputError, Library, Op, Parameter, Report
from ortintrospect._features.placement.partitions import to_dot
from ortintrospect._output import print_table, to_github, to_junit
from ortintrospect._util import Named, one_line, printable, width_of, wrap
from ortintrospect.cli import commands
from support import models

ORDINARY = {
    "no-break spaces": "10\u00a0km\u202f!",
    "ideographic space": "山\u3000川",
    "Persian": "\u0645\u06cc\u200c\u0631\u0648\u0645",
    "soft hyphen": "co\u00adop",
    "word joiner and zero-width space": "a\u2060b\u200bc",
    "joined emoji": "\U0001f469\u200d\U0001f4bb",
    "variation selectors": "\u2764\ufe0f葛\U000e0100",
    "flag of tags": "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    "newer than Python": "\U0001fae9\U0003fff0",
    "private use": "\uf8ff",
}
TEXT = "".join(ORDINARY.values())


def test_exactly_the_controls_are_escaped():
    reordering = {*"\u061c\u200e\u200f", *map(chr, [*range(0x202A, 0x202F), *range(0x2066, 0x206A)])}
    plane = list(map(chr, range(0x10000)))
    controls = {char for char in plane if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")}
    assert {char for char in plane if printable(char) != char} == {*controls, *reordering, *"\ufffe\uffff"}
    higher_planes = "".join(map(chr, range(0x10000, sys.maxunicode + 1)))
    assert printable(higher_planes) == higher_planes


@pytest.fixture
def output(tmp_path, monkeypatch):
    """What a command prints, beside a manifest, a docs file and a model that all hold `TEXT`."""
    monkeypatch.chdir(tmp_path)
    values = Named([Parameter("x", ("tensor(float)",))])
    attributes = Named([Attribute("unit", "string", False, f"default{TEXT}")])
    op = Op("my", "Foo", 1, values, values, attributes, doc=f"doc{TEXT}.")
    ortintrospect.save_manifest(Library("libmy.so", (op,)), "ops.json")
    (tmp_path / "ops.toml").write_text(f'ops.Foo.doc = "A *prose{TEXT}* line."', "utf-8")
    path = models.save(tmp_path, "g (float[1] x) => (float[1] y) { y = Neg(x) }")
    ortintrospect.set_metadata(path, {"k": f"entry{TEXT}"})
    return lambda line: CliRunner().invoke(commands, line.split(" ")).output


def test_commands_keep_it(output):
    assert f"doc{TEXT}" in output("scan ops.json --op Foo")
    assert f"entry{TEXT}" in output("model show model.onnx")
    assert json.loads(output("model show model.onnx --json"))["metadata"] == {"k": f"entry{TEXT}"}
    assert f'doc = "doc{TEXT}."' in output("docs ops.json")
    assert TEXT in output(f"model set model.onnx {TEXT}")
    assert TEXT in output(f"model show {TEXT}")
    for form in ("markdown", "html"):
        page = html.unescape(output(f"export ops.json --docs ops.toml --format {form}"))
        assert f"prose{TEXT}" in page and f"default{TEXT}" in page
    functions = ast.parse(output("export ops.json --format python")).body
    (foo,) = (each for each in functions if getattr(each, "name", "") == "Foo")
    assert f"doc{TEXT}" in ast.get_docstring(foo)


def test_reports_drawings_and_errors_keep_it():
    report = Report((Finding("a-rule", "error", TEXT),))
    assert ElementTree.fromstring(to_junit(report, "n")).find(".//failure").get("message") == TEXT
    page, drawing = html.unescape(report._repr_html_()), to_dot([TEXT], [], [])
    for shown in (str(report), to_github(report), page, drawing, InputError(TEXT)):
        assert TEXT in str(shown)


def test_tidying_and_wrapping_keep_other_spaces():
    assert one_line(f" \t{TEXT}\r\n b\u00a0") == f"{TEXT} b\u00a0"
    assert wrap("\u3000a 10\u00a0km\u00a0 b", 4) == ["\u3000a", "10\u00a0km\u00a0", "b"]


UNSEEN = "\u00a0\u3000\u2003\u1680\u00ad\u200b\u200d\u2060\ufeff\ufe0f\U000e0067"


@given(st.lists(st.text(UNSEEN, max_size=2), min_size=4, max_size=4), st.sampled_from(["", " ", "a\n"]))
def test_no_space_or_joiner_hides_a_ci_command(gaps, start):
    for command in ("{}{}:{}:{}error::x", "x #{}#{}vs{}o{}[task.complete]"):
        shown = printable(start + command.format(*gaps), keep="\n")
        assert not re.search(r"(?m)^ *::|##\w*\[", re.sub(f"[{UNSEEN}]", "", shown))


def test_columns_line_up(capsys):
    cells = {"ab": 2, "山川": 4, "e\u0301": 1, ORDINARY["Persian"]: 5, "a\u00a0b": 3, "\u0647\u200d.": 2}
    assert {cell: width_of(cell) for cell in cells} == cells
    print_table(["n", "|"], [[cell, "|"] for cell in cells])
    assert {width_of(line) for line in capsys.readouterr().out.splitlines()} == {8}
