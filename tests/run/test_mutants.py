"""The guided search finds faults behind attributes and contents, and blames no sound kernel."""

import dataclasses
import json
import os
import random
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest

import ortintrospect
from ortintrospect._fuzz import contents, mutations
from ortintrospect._fuzz.calls import Call, PrivateValues
from ortintrospect._fuzz.coverage import Clues
from ortintrospect._fuzz.mutations import Mutant, Mutator, input_moves
from support.cli import run_cli
from support.kernels import assert_scripts_end, found, model, only, path, scanned

READS = "reads-out-of-bounds", "error"
# Each op's rule and severity, and words of its message.
FAULTS = {
    "UncheckedAxis": (*READS, "(float[1, 1], axis=2)"),
    "ZeroStride": ("kernel-crashes", "error", "stride=0), the kernel crashes with SIGFPE"),
    "FaultInOneMode": (*READS, "mode=2"),
    "ShortList": (*READS, "pads=[0]"),
    "CountsByFirstSize": ("kernel-crashes", "error", "string[1, 0]"),
    "ChecksIdsTooLate": ("writes-out-of-bounds", "error", "It then refuses the call"),
    "NeedsTwoOddParameters": ("kernel-crashes", "error", "SIGFPE"),
    "TrustsUtf8": (*READS, r'["a\xe4"]'),
    "LooksUpBelowZero": (*READS, "before the start of one of its heap blocks"),
    "LooksUpSignedChar": (*READS, "before the start of one of its heap blocks"),
    "CutsCharacters": ("output-not-text", "warning", "not UTF-8"),
    "RaggedTable": (*READS, "the constructor reads past the end of one of its heap blocks"),
    "TrustsIds": (*READS, "the constructor reads"),
    "BehindMagicNumber": (*READS, "[80, 73, 88, 49, ...]"),
    "BehindSeveralFields": (*READS, "[81, 122, "),
    "TrustsHeader": (*READS, "[82, 73, 70, 70, ...]"),
    "RunsAway": ("memory-runs-away", "warning", "fills more than 300 MiB of memory in RunsAway"),
    "StaticFromFirstNode": ("depends-on-other-nodes", "warning", "beside a node on (float[2, 3], scale="),
    "StaticFromLastNode": ("depends-on-other-nodes", "warning", "beside a node on (float[2, 3], scale="),
    "CacheWithHalfAKey": ("depends-on-other-nodes", "warning", "beside a node on (float[2, 3], scale="),
}
UNGUIDED = ("BlocksSignals", "ChecksItsCode")


def deep(*names):
    return only(scanned("deep.cc"), *names)


@pytest.fixture(scope="module")
def report():
    return ortintrospect.verify(deep(*FAULTS), run=True)


@pytest.mark.runtime
def test_each_fault_is_named_and_its_script_shows_it(report, tmp_path):
    assert found(report) == sorted((op, rule, severity) for op, (rule, severity, _) in FAULTS.items())
    by_op = {finding.op.removeprefix("cases::"): finding for finding in report.findings}
    assert {op: each.message for op, each in by_op.items() if FAULTS[op][2] not in each.message} == {}
    endings = {"ZeroStride": "SIGFPE", "RunsAway": "AssertionError"}
    endings |= dict.fromkeys(("FaultInOneMode", "BehindMagicNumber", "TrustsHeader"), "SIGSEGV")
    endings |= dict.fromkeys(
        ("StaticFromFirstNode", "StaticFromLastNode", "CacheWithHalfAKey"), "AssertionError"
    )
    # These run as they are, with a long vocabulary and with invalid UTF-8. Only our heap shows their faults.
    on_our_heap = ("TrustsIds", "TrustsUtf8")
    assert_scripts_end(tmp_path, by_op, endings | dict.fromkeys(on_our_heap, "passed"))
    assert all("guarded heap" in by_op[op].remedy for op in on_our_heap)
    assert len(by_op["TrustsIds"].reproduction) > 3000 and r"b'a\xe4'" in by_op["TrustsUtf8"].reproduction


def test_another_seed_finds_the_same(report):
    names = "FaultInOneMode", "TrustsUtf8", "BehindSeveralFields"
    again = ortintrospect.verify(deep(*names), run=True, seed=5, baseline=report)
    assert (len(again.accepted), again.failing) == (len(names), ())
    figures = {each.kernel: each for each in report.coverage}
    assert [each for each in again.coverage if each != figures[each.kernel]] == []


def test_a_fault_behind_checks_that_end_the_process():
    report = ortintrospect.verify(deep("BehindExits"), run=True)
    assert found(report) == [*[("BehindExits", "kernel-crashes", "error")] * 3, ("BehindExits", *READS)]
    assert "ends the process with exit(1)" in str(report) and "`bytes[14] == 0x35' failed" in str(report)


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="Threads on one processor seldom race.")
def test_a_race_inside_one_call():
    # On a busy machine the threads may never meet, and then the race has only its vaguer signs, or none.
    reports = (ortintrospect.verify(deep("RacesInParallelFor"), run=True) for _ in range(20))
    assert [("RacesInParallelFor", "races-within-call", "warning")] in map(found, reports)


@pytest.mark.runtime
def test_sound_kernels_that_look_guilty():
    library = scanned("look_guilty.cc")
    report = ortintrospect.verify(library, run=True)
    assert (report.findings, report.kernels_run) == ((), len(library.ops))
    assert report.not_checked == (
        f"liblook_guilty.so: the coverage of {', '.join(UNGUIDED)}: breakpoints cannot be set in the code,"
        " so the search went on without them",
    )
    unguided = [each for each in report.coverage if not each.blocks]
    assert tuple(each.kernel for each in unguided) == UNGUIDED and all(each.calls > 100 for each in unguided)


def test_attributes_are_found_without_coverage_too(monkeypatch):
    monkeypatch.setattr("ortintrospect._fuzz.library_run.read_code", lambda path: None)
    report = ortintrospect.verify(deep("FaultInOneMode", "RaggedTable"), run=True)
    assert found(report) == [("FaultInOneMode", *READS), ("RaggedTable", *READS)]
    assert "the search went on without them" in str(report) and "reached:" not in str(report)


def test_the_report_says_how_much_was_reached():
    done = run_cli(
        "verify", path("deep.cc"), "--run", "--op", "NeedsDocumentedShapes", "--op", "ZeroStride", "--json"
    )
    (figures,) = json.loads(done.stdout)["coverage"]
    assert (figures["op"], figures["subject"]) == ("cases::ZeroStride", "libdeep.so")
    assert figures["blocks"] / 2 < figures["reached"] < figures["blocks"] and figures["calls"] > 100


def test_debug_information_names_the_code_that_was_not_reached():
    report = ortintrospect.verify(only(scanned("look_guilty.cc"), "Logs"), run=True)
    (figures,) = report.coverage
    share = 100 * figures.reached // figures.blocks
    assert f"reached: liblook_guilty.so: {share}% of the kernels' basic blocks, in " in str(report)
    largest = figures.unreached[0]
    with open(largest.file) as source:
        assert "name.empty()" in source.readlines()[largest.line - 1] and largest.function == "Logs::Logs"
    line = f"not reached: liblook_guilty.so: Logs: {largest.blocks} blocks from look_guilty.cc:{largest.line}"
    assert line in report.text(verbose=True) and line not in str(report)


def test_the_docs_files_shapes_come_first(tmp_path):
    docs = tmp_path / "ops.toml"
    docs.write_text(
        '[ops.NeedsDocumentedShapes]\ninputs = [{shape = ["N", 29, "H", "W"]}, {shape = ["N", 58, "H", "W"]}]'
    )
    report = ortintrospect.verify(deep("NeedsDocumentedShapes"), run=True, docs=docs)
    (finding,) = report.failing
    assert re.search(r"float\[\d, 29, .*float\[\d, 58, ", finding.message) and finding.input_looks_valid


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ("[2, -1]", "shape[1] must be a size or a name"),
        ("[[2]]", "shape[0] must be"),
        ('"NCHW"', "must be a list"),
    ],
)
def test_a_mistake_in_a_shape(tmp_path, shape, words):
    (tmp_path / "ops.toml").write_text(f"[ops.ZeroStride]\ninputs = [{{shape = {shape}}}]")
    with pytest.raises(ortintrospect.InputError, match=rf"ops.toml:2: .*{re.escape(words)}"):
        ortintrospect.verify(deep("ZeroStride"), docs=tmp_path / "ops.toml")


def test_an_examples_values_are_never_edited(tmp_path):
    table = "7310 7311 7312\n7313 7314 7315"
    example = model("(float[2] x) => (float[2] y) { y = cases.RaggedTable(x) }")
    example.graph.node[0].attribute.append(onnx.helper.make_attribute("table", table))
    onnx.save(example, tmp_path / "example.onnx")
    report = ortintrospect.verify(
        path("deep.cc"), op="RaggedTable", run=True, examples=tmp_path / "example.onnx"
    )
    assert found(report) == [("RaggedTable", *READS)] and not re.search("731[0-5]", str(report.findings[0]))


def test_an_examples_constant_stays_hidden_when_it_shrinks_and_grows():
    secret = np.arange(31337, 31337 + 64, dtype=np.float32)
    call = Call(op := scanned("deep.cc")["ZeroStride"], op.kernels[0], (secret,), ("tensor(float)",))
    mutant = Mutant(dataclasses.replace(call, private=PrivateValues(tensors=[(secret, "constant")])))
    rng, shown = random.Random(0), []
    for _ in range(200):
        changed = mutant
        for move in rng.choices(input_moves(call), k=4):
            changed = Mutator(rng, Clues()).apply(changed, move)
        shown.append(str(changed.call))
    assert len(set(shown)) > 50 and [text for text in shown if "3133" in text] == []


def test_a_pattern_goes_to_the_second_string_and_a_flag_is_inverted():
    op, word = scanned("deep.cc")["ZeroStride"], np.array(["a"], object)
    parent = Mutant(Call(op, op.kernels[0], (word, np.array(True), word, word), ("tensor(float)",)))
    values = [[each.item() for each in mutant.call.inputs] for mutant in mutations.patterns(parent)]
    assert values == [[contents.MIXED_TEXT, True, pattern, "a"] for pattern in contents.PATTERNS]
    assert [each.call.inputs[1].item() for each in mutations.inverted_bools(parent)] == [False]


def test_ids_are_given_only_beside_a_text():
    op = scanned("deep.cc")["RaggedTable"]
    parent = Mutant(Call(op, op.kernels[0], (np.ones((2, 3), np.int64),), ("tensor(float)",)))
    (mutant,) = mutations.token_ids(parent.with_attributes({"table": "a"}))
    assert mutant.call.inputs[0].tolist() == [list(range(256))] * 2 and not list(mutations.token_ids(parent))


def test_no_attribute_is_made_up_for_a_kernel_that_may_write(tmp_path, monkeypatch):
    monkeypatch.setenv("LOG_FOLDER", str(tmp_path))
    confined = ortintrospect.verify(path("look_guilty.cc"), op="Logs", run=True)
    assert confined.ok and "it tries to write a file" in str(confined) and os.listdir(tmp_path) == []
    library = only(ortintrospect.scan(path("look_guilty.cc"), allow_write=tmp_path), "Logs")
    by_the_scan = set(os.listdir(tmp_path))
    permitted = ortintrospect.verify(library, run=True, allow_write=tmp_path)
    assert "other attributes of Logs" in str(permitted) and set(os.listdir(tmp_path)) == by_the_scan


@pytest.mark.slow
def test_a_longer_search_makes_more_calls():
    usual, longer = (ortintrospect.verify(deep("ZeroStride"), run=True, for_=each) for each in (None, 1))
    assert found(longer) == found(usual) and longer.coverage[0].calls > usual.coverage[0].calls


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "inf", "1m"])
def test_a_bad_number_of_seconds(seconds):
    done = run_cli("verify", path("deep.cc"), "--for", seconds)
    assert done.returncode == 2 and "--for" in done.stderr


def interrupted(tmp_path, first_to_stop, *arguments):
    """Run `verify`, and send Ctrl-C when the function of that name is called."""
    code = f"""
import os, signal, ortintrospect.cli
from ortintrospect._fuzz.kernel_run import KernelRun
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
original, calls = KernelRun.{first_to_stop}, []
def stop(run, *arguments):
    if not calls and (run.base.call.op.name != "ZeroStride" or "further" in original.__name__):
        calls.append(os.kill(os.getpid(), signal.SIGINT))
    return original(run, *arguments)
KernelRun.{first_to_stop} = stop
ortintrospect.cli.main()"""
    command = [
        sys.executable,
        "-c",
        code,
        "verify",
        path("deep.cc"),
        "--json",
        "--junit",
        tmp_path / "out.xml",
    ]
    one_processor = [min(os.sched_getaffinity(0))]  # so that the ops run one after another
    done = subprocess.run(
        [*command, *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, one_processor),
    )
    assert (done.returncode, done.stderr) == (130, "") and 'errors="1"' in (tmp_path / "out.xml").read_text()
    return json.loads(done.stdout)


@pytest.mark.slow
def test_ctrl_c_in_the_longer_search_gives_the_whole_report(tmp_path):
    report = interrupted(tmp_path, "explore_further", "--for", "600", "--op", "ZeroStride")
    assert [each["rule"] for each in report["findings"]] == ["kernel-crashes"]
    assert (report["ok"], report["interrupted"], report["kernels_not_run"]) == (False, True, 0)


@pytest.mark.slow
def test_ctrl_c_in_the_usual_search_gives_the_report_so_far(tmp_path):
    ops = "--op", "ZeroStride", "--op", "TrustsUtf8", "--op", "RunsAway"
    report = interrupted(tmp_path, "look_for_faults", "--run", *ops)
    assert [each["op"] for each in report["findings"]] == ["cases::ZeroStride"]
    assert [line.partition(": ")[2] for line in report["not_checked"] if "interrupted" in line] == [
        "the rest of the checks of TrustsUtf8: the run was interrupted",
        "running RunsAway: the run was interrupted",
    ]


@pytest.mark.slow
def test_ctrl_c_in_python_raises_with_the_report(monkeypatch, report):
    def interrupt(*_):
        raise KeyboardInterrupt

    (crash,) = (each for each in report.findings if each.op == "cases::ZeroStride")
    earlier = dataclasses.replace(report, findings=(dataclasses.replace(crash, rule="writes-out-of-bounds"),))
    monkeypatch.setattr("ortintrospect._fuzz.library_run._search_further", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        ortintrospect.verify(
            deep("ZeroStride"), run=True, waive=["kernel-crashes", "kernel-hangs"], baseline=earlier
        )
    assert isinstance(caught.value, ortintrospect.RunInterrupted)
    assert not caught.value.report and caught.value.report.summary.startswith("interrupted: 0 errors")
    # More time might have shown what the waiver and the baseline are for.
    assert caught.value.report.findings == () and len(caught.value.report.carried_over) == 1
