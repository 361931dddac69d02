"""What the commands show on a narrow terminal and on a wide one, and their help."""

import re
import shlex

import click
import pytest
from hypothesis import given, strategies as st

import ortintrospect
from ortintrospect._util import width_of, wrap
from ortintrospect.cli import commands
from support import real, scans
from support.cli import run_cli
from support.scripted import domain, make, op
from support.terminal import on_a_terminal


def words(text):
    return set(re.findall(r"[^\s|]+", text))


def lines_at(columns, *arguments):
    return on_a_terminal(*arguments, columns=columns, NO_COLOR="1").splitlines()


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    path = tmp_path_factory.mktemp("screen") / "ops.json"
    ortintrospect.save_manifest(scans.scan(real.library("onnxruntime-extensions")), path)
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["scan {}", "ops --lib {}", "ops Attention", "verify {}", "rules", "scan {}x"]
)
def test_at_80_columns_no_word_is_split(manifest, command):
    arguments = command.format(manifest).split()
    shown, piped = lines_at(80, *arguments), run_cli(*arguments)
    assert [line for line in shown if len(line) > 80 and " " in line.strip()] == []
    left_out = (
        words(piped.stdout + piped.stderr)
        - words("\n".join(shown).replace(": ", " "))
        - words("\n".join(shown))
    )
    assert left_out <= {"op"}  # the first heading, where a row takes several lines


def test_at_200_columns_the_room_is_used(manifest):
    row, *_ = [
        line for line in lines_at(200, "scan", manifest) if "BertTokenizer " in line and "Hf" not in line
    ]
    attributes = ortintrospect.scan(manifest).get("BertTokenizer").attributes
    assert 120 < len(row) <= 200 and attributes[4].name in row


def test_a_long_name_keeps_a_line_of_its_own():
    name = "Long" * 19
    shown = lines_at(80, "scan", make(domain(op("float int64 -> float", name))))
    assert f"  {name}" in shown and "    signature: (float, int64) -> float" in shown


@given(st.text("ab |漢", max_size=60), st.integers(1, 30))
def test_wrapping_loses_nothing(text, width):
    lines = wrap(text, width, hanging=2)
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    assert all(width_of(line) <= width or " " not in line.strip() for line in lines)


def all_commands(command=commands, path=()):
    yield path, command
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from all_commands(command.get_command(None, name), (*path, name))


@pytest.mark.parametrize(
    ("path", "command"),
    list(all_commands()),
    ids=lambda each: " ".join(each) if isinstance(each, tuple) else "",
)
def test_each_help_has_examples_that_parse_and_is_not_cut_off(path, command):
    text = command.get_help(click.Context(command, info_name="ortintrospect", terminal_width=78))
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search(r"[a-z]\.\.\.$|[a-z]-$", text, re.M)
    examples = re.findall(r"^ +ortintrospect (.+)$", text.partition("Examples:")[2], re.M)
    assert examples
    for example in examples:
        arguments, chosen = shlex.split(example), commands
        assert tuple(arguments[: len(path)]) == path
        while isinstance(chosen, click.Group):
            chosen = chosen.get_command(None, arguments.pop(0))
        chosen.make_context("example", arguments)
