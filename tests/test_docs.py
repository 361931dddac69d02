"""The docs' examples run, their links lead somewhere, and their tables of limits and flags are current.

A page's examples run in a folder with the example vendor's `libcustom.so` and a `model.onnx` that uses it.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import click
import pytest

import ortintrospect
from ortintrospect import TensorType, limits
from ortintrospect.cli import commands
from support.building import example_library
from support.nodes import model_of
from support.pages import NEEDS_PYTORCH, blocks, run_examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page.read_text())], ids=lambda page: page.name
)
@pytest.mark.slow
def test_examples(page, tmp_path):
    foo = ortintrospect.scan(shutil.copy(example_library(), tmp_path), probe=False)["Foo"]
    value = TensorType("tensor(float)", ("batch", 3))
    (tmp_path / "model.onnx").write_bytes(model_of(foo, [value], [value]))
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    run_examples(page.read_text().partition(NEEDS_PYTORCH)[0], tmp_path, environment)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
        for link in re.findall(r"\]\((?!https?:)([^)]+)", prose):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {link}"
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_references_name_every_flag_name_and_limit():
    def flags(command):
        yield from (max(each.opts, key=len) for each in command.params if isinstance(each, click.Option))
        for name in command.list_commands(None) if isinstance(command, click.Group) else ():
            yield from flags(command.get_command(None, name))

    for page, names in {
        "cli.md": flags(commands),
        "python.md": ortintrospect.__all__,
        "limits.md": (name for name in vars(limits) if name.isupper() and name != "MIB"),
    }.items():
        text = (ROOT / "docs" / page).read_text()
        assert [name for name in names if not re.search(rf"(?<![\w-]){name}(?![\w-])", text)] == []
