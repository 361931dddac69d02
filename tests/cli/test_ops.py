"""`ortintrospect ops`."""

import json
import subprocess
import sys

import pytest

from support import cases, models
from support.cli import run_cli
from support.model_cases import MODELS
from support.scripted import domain, make, op


def listed(*arguments):
    done = run_cli("ops", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["ops"]


@pytest.mark.runtime
def test_json_has_both_kinds_with_their_origin():
    ops = {(op["domain"], op["name"]): op for op in listed("--lib", cases.library("attrs"))}
    foo, relu = ops["test.ops", "Foo"], ops["", "LeakyRelu"]
    assert (foo["origin"], relu["origin"]) == ("libattrs.so", "builtin")
    assert foo["providers"] == ["CPUExecutionProvider"] and "CPUExecutionProvider" in relu["providers"]
    assert relu["attributes"][0]["default"] == 0.01 and "LeakyRelu" in relu["doc"]


@pytest.mark.runtime
def test_versions():
    versions = listed("softma[x]", "--domain=ai.onnx", "--all-versions")
    assert [op["since_version"] for op in versions][:3] == [1, 11, 13]
    assert [op["since_version"] for op in listed("softma[x]", "--opset=12")] == [11]


def test_a_pipe_gets_one_plain_line_for_each_op():
    text = run_cli("ops", "pool").stdout
    assert len(text.splitlines()) == len(listed("pool")) + 1
    assert "\x1b" not in text


@pytest.mark.runtime
def test_an_exact_name_gets_a_page_and_the_other_matches_a_table():
    page, others = run_cli("ops", "Conv").stdout.split("Other matches")
    assert "convolution" in page and "auto_pad" in page and "NOTSET" in page
    assert "ConvTranspose" in others and "convolution" not in others


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["Sofmax"], "Did you mean Softmax"),
        (["--domain=com.microsft"], "Did you mean com.microsoft"),
        (["--provider=cpuu"], "CPUExecutionProvider"),
        (["HardSwish", "--opset=3"], "No op passes all the filters"),
    ],
)
def test_no_match_is_explained(arguments, said):
    done = run_cli("ops", *arguments)
    assert (done.returncode, done.stdout) == (0, "")
    assert said in done.stderr


@pytest.mark.parametrize("arguments", [["--lib", "absent.so"], ["--no-builtins"], ["--opset=-1"]])
def test_bad_input(arguments):
    done = run_cli("ops", *arguments)
    assert (done.returncode, done.stdout) == (2, "")


def test_names_stay_text():
    library = make(domain(op(name="[red]A\x1b[2J\n\udcff"), op(name="[red]B")))
    for pattern in ("red", "]A", "[red]A\x1b[2K"):
        done = run_cli("ops", pattern, "--lib", library, "--no-builtins")
        assert "\x1b" not in done.stdout + done.stderr
        assert r"[red]A\x1b[2J\n\xff" in done.stdout + done.stderr


def test_without_a_runtime_only_the_built_ins_are_out_of_reach():
    code = "import sys; sys.modules['onnxruntime'] = None; from ortintrospect.cli import main; main()"
    command = [sys.executable, "-c", code, "ops", "--lib", cases.library("plain")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "pip install onnxruntime" in done.stderr
    done = subprocess.run([*command, "--no-builtins"], capture_output=True, text=True)
    assert done.returncode == 0 and "Foo" in done.stdout


@pytest.mark.parametrize(
    "command",
    [
        "scan",
        "verify",
        "export",
        "diff {lib}",
        "ops --no-builtins --lib",
        "check {model} --lib",
        "model stamp {model} --lib",
    ],
)
@pytest.mark.slow
def test_every_command_takes_the_option_that_it_advises(tmp_path, command):
    library = cases.library("missing_dependency")
    model = models.save(tmp_path, MODELS["plain"].model())
    words = [*command.format(lib=library, model=model).split(), library]
    refused = run_cli(*words)
    assert refused.returncode != 0 and "--stub-missing" in refused.stdout + refused.stderr
    assert (
        run_cli(
            *words, "--stub-missing", "--entry=RegisterCustomOps", "--import=json", "--timeout=50"
        ).returncode
        == 0
    )


def test_placement_says_why_stubs_cannot_serve(tmp_path):
    model = models.save(tmp_path, MODELS["plain"].model())
    done = run_cli("placement", model, "--lib", cases.library("missing_dependency"), "--stub-missing")
    assert done.returncode == 2 and "needs libabsent.so.1" in done.stderr
