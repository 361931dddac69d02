"""What the search makes of tests/libraries/hidden.cc."""

import shutil
import subprocess

import pytest

import ortintrospect
from ortintrospect.manifest import dumps
from support import scans
from support.building import build

REQUIRED, UNKNOWN = "required", None
# For each attribute: that it is required, or else its default.
RIGHT = {
    "SizedBuffer": {"kilobytes": 64},
    "MatchingLists": {"weights": UNKNOWN, "window": UNKNOWN},
    "PairOfChoices": {"from": "rgb", "to": "rgb", "range": 219},
    "OneCondition": {"rounds": 11, "coding": REQUIRED, "order": REQUIRED},
    "WordsAndNumber": {"laps": 13, "track": UNKNOWN, "tyres": UNKNOWN, "revision": UNKNOWN},
    "ComparedWords": {"flavour": REQUIRED, "spoons": 7},
    "LengthsFirst": {"style": UNKNOWN, "curls": 3},
    "SortedTable": {"tree": "oak"},
    "TwoChoices": {"first": REQUIRED, "second": REQUIRED, "steps": 12},
    "InlinedCompare": {"norm": UNKNOWN, "p": 3},
    "SparseSwitch": {"algo": 0, "w5": 1, "w10": 2, "w100": 3},
    "ParallelLists": {**dict.fromkeys(["seats", "rows", "guests", "tips", "marks"], REQUIRED), "doors": 9},
    "OnlyOneValue": {"spare": 0},
    "NegativeKeeps": {"crew": 24},
    "NegativeMeansUsual": {"crew": UNKNOWN},
    "Separated": {"sizes": "2,4"},
    "ByActivation": {"act": UNKNOWN, "alpha": UNKNOWN},
    "KeptAsAResult": {"width": 96},
    "ExactList": {"corners": REQUIRED, "border": 6},
    "ExactConstant": {"margin": 5},
    "PaddedList": {"lamps": UNKNOWN},
    "UncheckedLength": {"blend": UNKNOWN},
    "FirstTwo": {"strides": (1, 1)},
    "FallsBack": {"size": UNKNOWN, "old_size": UNKNOWN},
    "WindowEdge": {"greeting": UNKNOWN},
    "SharedA": {"depth": 4, "mode": "plain"},
    "SharedB": {"depth": 4, "mode": "plain"},
    "SharedC": {"depth": 5, "mode": "plain"},
    "SharedE": {"depth": 4, "mode": "plain", "extra": 8},
}


@pytest.fixture(scope="module", params=["-O2", pytest.param("-O0", marks=pytest.mark.slow)])
def library(request):
    return scans.scan(build("hidden.cc", flags=[request.param]))


def test_attributes_and_defaults(library):
    found = {
        name: {each.name: REQUIRED if each.required else each.default for each in library[name].attributes}
        for name in RIGHT
    }
    assert found == RIGHT


def test_choices_that_only_a_comparison_shows(library):
    def choices(op):
        return next(each.accepted for each in library[op].attributes if each.type == "string")

    assert {"mango", "quince"} <= set(choices("ComparedWords"))
    assert choices("SortedTable") == ("ash", "beech", "cedar", "elm", "fir", "oak", "pine", "yew")
    assert (choices("SharedB"), choices("SharedD")) == (("plain", "striped"), ("dotted", "plain"))


def test_the_reason_is_the_real_obstacle_and_the_same_each_time(library):
    assert {op.name: op.incomplete_reason for op in library if op.incomplete_reason} == {
        "ReleasedStatus": "the shape function returned a status that it had already released",
        "WindowEdge": "the constructor may have choices for greeting that were not found:"
        " it took only one word",
        "OneCondition": "the constructor may have choices for coding that were not found:"
        " it took only one word",
        "WordsAndNumber": "the constructor may have choices for track that were not found:"
        " it took only one word",
        "ChoiceThenLicence": "the constructor said: the licence has expired",
        "Checksum": "the constructor needs a value of key that was not found; of a made-up one it said:"
        " '...' is too short",
    }
    assert dumps(ortintrospect.scan(library.path)) == dumps(library)


def test_an_op_with_hundreds_of_attributes(monkeypatch):
    monkeypatch.setenv("WIDTH", "600")
    op = ortintrospect.scan(build("hidden.cc", flags=["-O2"]))["Wide"]
    right = {f"a{i}": (i, i / 2, f"wa{i}", int(i % 8 == 3))[i % 4] for i in range(600)}
    found = {each.name: each.default for each in op.attributes}
    assert op.attributes_complete and found.pop("gate") in (0, None)
    assert found == {**right, "follows": None, "window": 400, "hop": None, "axis": None, "behind": 5}


@pytest.mark.slow
def test_a_sanitizer_build_gives_the_same():
    plain, sanitized = (
        scans.scan(build("hidden.cc", flags=["-O2", *more])) for more in ([], ["-fsanitize=address"])
    )
    for name in ("ComparedWords", "SortedTable", "TwoChoices", "ExactList"):
        assert sanitized[name].attributes == plain[name].attributes


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_a_rust_panic_is_named_by_its_message(tmp_path):
    (tmp_path / "panics.rs").write_text(
        '#[no_mangle] pub extern "C" fn panics() { panic!("no model at hand") }'
    )
    command = ["rustc", "--crate-type=cdylib", "panics.rs"]
    subprocess.run(command, cwd=tmp_path, check=True)
    flags = [f"-L{tmp_path}", "-lpanics", f"-Wl,-rpath,{tmp_path}"]
    op = ortintrospect.scan(build("unruly.cc", "WITH_RUST", flags=flags))["Panics"]
    assert op.incomplete_reason.endswith("saying: panic: no model at hand")
