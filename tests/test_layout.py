"""What import-linter cannot see: who uses the compiled module, and who calls the system. And users' types."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import ortintrospect

PACKAGE = Path(ortintrospect.__file__).parent
BACKEND = r"_(binary|process)/(linux|windows)/"


def files_with(pattern):
    sources = {path.relative_to(PACKAGE).as_posix(): path.read_text() for path in PACKAGE.rglob("*.py")}
    found = sorted(name for name, text in sources.items() if re.search(pattern, text, re.M))
    assert found
    return found


def test_class_names_are_unique():
    homes = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(path.relative_to(PACKAGE).as_posix())
    assert "Library" in homes
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}


def test_only_the_worker_imports_the_shim():
    assert [
        name for name in files_with(r"import.*\b_native\b|\._native import") if "_worker/" not in name
    ] == []


def test_system_calls_stay_in_the_backends():
    calls = r"\bos\.(fork|pread|kill|wait|posix_spawn|sched_|fchown|\w+xattr|RTLD)|import (fcntl|ctypes)"
    calls += r'|"/proc/\w'
    elsewhere = [name for name in files_with(calls) if not re.match(BACKEND, name)]
    assert elsewhere == ["_binary/symbols.py", "_util/posix_files.py"]


def test_only_the_seam_imports_a_backend_for_libraries():
    importers = files_with(r"_binary\.(linux|windows)\b")
    assert [name for name in importers if not re.match(BACKEND, name)] == ["_binary/system.py"]


@pytest.mark.slow
def test_a_users_mypy_sees_types_and_misspelt_keywords(tmp_path):
    lines = {
        "reveal_type(op.inputs[0])": "schema.Parameter",
        'reveal_type(op.attributes["x"])': "schema.Attribute",
        'ortintrospect.scan("a", timeuot=1)': "timeuot",
        'ortintrospect.scan_all("a", timeuot=1)': "timeuot",
        'ortintrospect.verify("a", stub_mising=True)': "stub_mising",
        'ortintrospect.diff("a", "b", prob=False)': "prob",
        'ortintrospect.catalog("a", entri="x")': "entri",
        'ortintrospect.verify("a", timeout="1")': "incompatible type",
    }
    sound = 'op = ortintrospect.scan("a", examples={"n": 1})["Foo"]; ortintrospect.verify(["a"], timeout=1)'
    (tmp_path / "user.py").write_text("\n".join(["import ortintrospect", sound, *lines]))
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "user.py"], cwd=tmp_path, capture_output=True, text=True
    )
    said = {}
    for number, message in re.findall(r"^user.py:(\d+): (.*)", done.stdout, re.M):
        said.setdefault(int(number), message)
    assert list(said) == list(range(3, 3 + len(lines))), done.stdout
    assert all(words in message for words, message in zip(lines.values(), said.values(), strict=True)), said
