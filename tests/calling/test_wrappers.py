"""`export --format python`."""

import ast
import inspect
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import example, given, strategies as st

import ortintrospect
from ortintrospect import Attribute, Kernel, Library, Parameter, export
from support import kernels, real, scans
from support.building import example_library
from support.cli import run_cli
from support.ops import changed_op, make_op

HOSTILE = '"""\'\'\'\\\nimport os; os.abort()\n# mypy: nonsense\n\x00\udcff{0}"'
AWKWARD = [
    "class",
    "None",
    "np",
    "load",
    "float",
    "_array",
    "_outputs",
    "__debug__",
    "1a",
    "a-b",
    "a_b",
    "",
    "ﬁ",
    "fi",
]
PIECES = st.sampled_from([*AWKWARD, *"\"'\\\n\r#{}(),:=*\udcff\u2028", '"""', "coding: rot13"])


def library_of(names):
    """With each name as that of an op, and in every op as that of an input, an output and an attribute."""
    text = "".join(names)
    parameters = [Parameter(name, (f"x{name}",), "optional", doc=text) for name in names]
    attributes = [Attribute(name, "string", False, text[:9], doc=text) for name in names]
    fields = {"incomplete_reason": text, "kernels": (Kernel(text, (), ()),), "doc": text}
    ops = (make_op(text, name, parameters, parameters, attributes, **fields) for name in names)
    return Library(text, tuple(ops), entry=text, title=text, doc=text)


def shape_of(code):
    """The syntax tree without its names and constants."""
    return [type(node) for node in ast.walk(ast.parse(code))]


def imported(code):
    namespace = {}
    exec(compile(code.encode(), "wrappers.py", "exec"), namespace)
    return namespace


@given(st.lists(st.lists(PIECES, min_size=1, max_size=3).map("".join), min_size=1, max_size=3, unique=True))
@example([HOSTILE])
@example(AWKWARD)
def test_any_name_gives_code_that_runs_nothing(names):
    names = [*names, "z"]
    code = export(library_of(names), format="python")
    assert shape_of(code) == shape_of(
        export(library_of([f"n{i}" for i in range(len(names))]), format="python")
    )
    module = imported(code)
    assert module["_ops"] is None and len(module["__all__"]) == len(names) + 1
    assert all(inspect.isfunction(module[name]) for name in module["__all__"])


def test_the_wrappers_call_the_ops(tmp_path):
    module = imported(export(kernels.scanned("calls.cc"), format="python"))
    module["load"](kernels.scanned("calls.cc"))
    scale = module["Scale"]
    assert inspect.signature(scale).parameters["alpha"].default == 0.5 and "cases::Scale" in scale.__doc__
    assert (scale([2]), scale([2], [1], alpha=3)) == (1, 7)
    assert module["Suffix"](["a"]).tolist() == ["a!"]
    assert [len(module["Fan"]([1], [2], _outputs=count)) for count in (None, 2)] == [1, 2]
    module["_ops"].close()


def test_a_stored_module_still_calls_its_op():
    module = imported((Path(__file__).parents[1] / "data/wrappers/custom_ops.py.txt").read_text())
    with module["load"](scans.scan(example_library()), isolated=False):
        assert module["Foo"]([1, 2], alpha=3).tolist() == [3, 6]


@pytest.mark.slow
def test_they_find_the_library_beside_them(tmp_path):
    (built := tmp_path / "built").mkdir()
    run_cli("export", shutil.copy(kernels.path("calls.cc"), built), "-o", built / "wrappers.py")
    shipped = built.rename(tmp_path / "shipped")
    code = "import wrappers; print(wrappers.Twice([4]))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=shipped, text=True) == "[8]\n"


@pytest.mark.slow
def test_mypy_accepts_them_and_finds_a_wrong_call(tmp_path):
    defaults = {"ints": (), "floats": (float("inf"),), "strings": ("a", "\udcff"), "float": float("nan")}
    odd = library_of([*AWKWARD, HOSTILE])
    attributes = [Attribute(kind, kind, False, value) for kind, value in defaults.items()]
    odd = replace(
        odd, ops=(*odd.ops, make_op("d", "Defaults", attributes=attributes, attributes_complete=True))
    )
    for name, library in {
        "odd": odd,
        "calls": kernels.scanned("calls.cc"),
        "real": scans.scan(real.library("onnxruntime-extensions")),
    }.items():
        export(library, tmp_path / f"{name}.py")
    (tmp_path / "use.py").write_text(
        "import numpy as np\nimport calls\n"
        "y = calls.Scale(calls.Scale([1, 2], np.ones(1, np.float32)), alpha=3)\n"
        "calls.Scale(y, alpha='3')\n"
        "calls.Scale(y, alpah=3)\n"
        "calls.Suffix(y)\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "."], cwd=tmp_path, capture_output=True, text=True
    )
    places = [line.split(": ")[0] for line in done.stdout.splitlines() if ": error" in line]
    assert places == ["use.py:4", "use.py:5", "use.py:6"], done.stdout


def test_a_default_is_the_modules_own_whatever_the_build():
    scanned = kernels.only(kernels.scanned("calls.cc"), "Scale")
    older = changed_op(scanned["Scale"], attributes=[Attribute("alpha", "float", False, 3.0)])
    module = imported(export(replace(scanned, ops=(older,)), format="python"))
    with module["load"](scanned, isolated=False):
        assert module["Scale"]([1]) == module["Scale"]([1], alpha=3.0) == 3


def test_libraries_that_a_module_could_not_tell_apart_are_refused():
    scanned = kernels.scanned("calls.cc")
    for other in (replace(scanned, name="other.so"), replace(scanned, ops=())):
        with pytest.raises(ortintrospect.InputError, match="a module for each library"):
            export([scanned, other], format="python")


def test_built_in_ops_have_no_wrappers():
    with pytest.raises(ortintrospect.InputError, match="only for the ops of libraries"):
        export(format="python", builtins=True)
