"""No output of any command destroys a file, and a stream that fails gives a status and a cause."""

import fcntl
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import onnx
import pytest
from click.testing import CliRunner

import ortintrospect
from ortintrospect.cli import commands
from support import foreign, models, scans
from support.building import example_library, link
from support.cli import run_cli
from support.scripted import domain, make, op

MODEL = "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { t = Add(x, w) y = my.domain.Foo(t) }"
WRITERS = (
    "check model.onnx --lib {lib} --junit",
    "placement model.onnx --lib {lib} --junit",
    "placement model.onnx --lib {lib} --dot",
    "verify {lib} --example model.onnx --junit",
    "diff {lib} {lib} --example model.onnx --junit",
    "scan {lib} --example model.onnx -o",
    "export {lib} --example model.onnx -o",
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder has a model, its weights, its library in libs/, and that library's manifest."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "libs").mkdir()
    shutil.copy(example_library(), tmp_path / "libs/lib.so")
    model = models.parse(MODEL, {"": 17, "my.domain": 1})
    model.graph.initializer[0].CopyFrom(
        onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(model.graph.initializer[0]), "w")
    )
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    ortintrospect.save_manifest(scans.scan(example_library(), probe=False), "ops.json")


def invoke(line):
    return run_cli(*shlex.split(line))


def shell(line):
    """Run a line of bash, with `oi` for our command. Unlike `invoke`, it can redirect."""
    script = f'set -o pipefail; oi() {{ "{sys.executable}" -m ortintrospect "$@"; }}; {line}'
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr, done.stderr
    return done


def assert_refused(command):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    needs_process = ">>" in command or "--import" in command
    done = shell(f"PYTHONDONTWRITEBYTECODE=1 oi {command}") if needs_process else invoke(command)
    assert (done.returncode, contents()) == (2, before), done.stderr
    assert "Write to another file" in done.stderr


@pytest.mark.parametrize("victim", ["model.onnx", "w.bin", "libs/lib.so"])
@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.slow
def test_no_output_replaces_an_input(command, victim):
    assert_refused(f"{command.format(lib='libs')} {victim}")


@pytest.mark.parametrize(
    "command",
    [
        "model stamp model.onnx --lib libs/lib.so -o libs/lib.so",
        "model stamp model.onnx --lib ops.json -o ops.json",
        "model stamp model.onnx --lib ops.whl -o ops.whl",
        "model set model.onnx --from entries.json -o entries.json",
        "verify libs --against ops.json --junit soft-link",
        "verify libs --against ops.json --junit hard-link",
        "verify libs --junit pyproject.toml",
        "verify libs --import helper --junit helper.py",
        "verify libs --junit libdependency.so",
        "verify libs --junit model.onnx",
        "scan libs --import package.part -o package/__init__.py",
        "check model.onnx --junit /dev/stdout >> model.onnx",
        "check model.onnx --junit ci.log >> ci.log",
    ],
)
@pytest.mark.slow
def test_inputs_of_every_kind_are_safe(tmp_path, command):
    (tmp_path / "soft-link").symlink_to("ops.json")
    (tmp_path / "hard-link").hardlink_to(tmp_path / "ops.json")
    texts = {"entries.json": '{"a": 1}', "pyproject.toml": "[tool.ortintrospect]", "helper.py": "x = 1"}
    (tmp_path / "package").mkdir()
    texts |= {"package/__init__.py": "x = 1", "package/part.py": "", "ci.log": "earlier"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    link(tmp_path / "libdependency.so", "int x;")
    with zipfile.ZipFile(tmp_path / "ops.whl", "w") as wheel:
        wheel.write(example_library(), "ops/lib.so")
    assert_refused(command)


def test_python_calls_are_guarded_too(tmp_path):
    library = ortintrospect.scan(tmp_path / "libs/lib.so", probe=False)
    with pytest.raises(ortintrospect.InputError, match="is a library"):
        ortintrospect.save_manifest(library, library.path)
    ortintrospect.save_manifest(library, manifest := tmp_path / "ops.json")
    with pytest.raises(ortintrospect.InputError, match="also an input"):
        ortintrospect.stamp_model(tmp_path / "model.onnx", manifest, output=manifest)
    ortintrospect.save_manifest(ortintrospect.load_manifest(manifest), manifest)  # no command is running


CODE = {
    "dll": foreign.dll(),
    "truncated dll": foreign.dll()[:40],
    "dylib": foreign.dylib(),
    "32-bit dylib": b"\xce" + foreign.dylib()[1:],
    "big-endian dylib": b"\xfe\xed\xfa\xcf" + foreign.dylib()[4:],
    "fat dylib": foreign.fat(foreign.dylib()),
    "swapped fat dylib": b"\xbe\xba\xfe\xca" + foreign.fat(foreign.dylib())[4:],
    "static library": b"!<arch>\n",
    "webassembly": b"\0asm\1\0\0\0",
    "script": b"#!/bin/sh\n",
}
QUICK_WRITERS = (
    "scan ops.json -o",
    "export ops.json -o",
    "docs ops.json -o",
    "diff ops.json ops.json --junit",
    "model set model.onnx a=b -o",
    "model stamp model.onnx --lib ops.json -o",
)


def test_no_output_replaces_code_of_any_platform():
    for content in CODE.values():
        Path("victim").write_bytes(content)
        for command in QUICK_WRITERS:
            result = invoke(f"{command} victim")
            assert result.returncode == 2 and "is a library or a program" in result.stderr, command
            assert Path("victim").read_bytes() == content


def test_text_that_starts_like_a_dll_is_replaced():
    Path("notes").write_text("MZ is for Mozambique, and PE for Peru.\n" * 9)
    assert invoke("scan ops.json -o notes").returncode == 0
    assert ortintrospect.load_manifest("notes")


@pytest.mark.parametrize("spelling", ["libs/lib.so/", "absent/../libs/lib.so", "ops.json/.", "cached.onnx"])
def test_no_spelling_of_a_path_gets_past_the_guard(spelling):
    shutil.copy("model.onnx", "blob")
    os.symlink("blob", "cached.onnx")
    before = (victim := Path(os.path.realpath(spelling))).read_bytes()
    assert (invoke(f"scan ops.json -o {spelling}").returncode, victim.read_bytes()) == (2, before)


def test_a_read_only_file_is_neither_replaced_nor_edited():
    Path("victim").write_text("# mine")
    before = {name: Path(name).read_bytes() for name in ("victim", "model.onnx")}
    for name in before:
        os.chmod(name, 0o444)
    edits = ["model set model.onnx a=b", "model stamp model.onnx --lib ops.json"]
    for command in [*(f"{each} victim" for each in QUICK_WRITERS), *edits]:
        result = invoke(command)
        assert result.returncode == 2 and "is read-only" in result.stderr, command
    assert {name: Path(name).read_bytes() for name in before} == before
    assert invoke("model set model.onnx a=b -o copy.onnx").returncode == 0


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="Needs a writable /dev/shm")
def test_a_docs_file_under_dev_is_only_added_to():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (docs := Path(folder, "ops.toml")).write_text('title = "Mine"\n')
        assert invoke(f"docs ops.json -o {docs}").returncode == 0
        assert docs.read_text().startswith('title = "Mine"\n\n[ops.')


def test_a_docs_file_and_a_source_of_entries_are_inputs_in_python_too():
    Path("ops.toml").write_text("# mine")
    with pytest.raises(ortintrospect.InputError, match="also an input"):
        ortintrospect.annotate_model("model.onnx", "ops.json", "ops.toml", docs="ops.toml")
    ortintrospect.set_metadata("model.onnx", {"a": "b"}, output="other.onnx")
    with pytest.raises(ortintrospect.InputError, match="also an input"):
        ortintrospect.set_metadata("model.onnx", ortintrospect.read_model("other.onnx"), output="other.onnx")


def test_two_outputs_cannot_share_a_file(tmp_path):
    done = invoke("placement model.onnx --lib libs --dot out --junit out")
    assert done.returncode == 2 and "also another output" in done.stderr
    assert (tmp_path / "out").read_text().startswith("digraph")


def test_an_earlier_output_and_the_edited_model_may_be_replaced():
    for command in ("scan libs -o f.json", "scan libs -o f.json", "model set model.onnx a=b -o ./model.onnx"):
        done = invoke(command)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("output", ["/dev/stdout >>", "/dev/stderr 2>>", "/dev/fd/5 5>>"])
def test_a_log_is_appended_to(tmp_path, output):
    assert shell(f"echo earlier > ci.log; oi verify ops.json --junit {output} ci.log").returncode == 0
    assert (tmp_path / "ci.log").read_text().startswith("earlier\n<?xml")


@pytest.mark.parametrize("command", ["scan ops.json -o out", "placement model.onnx --lib libs --junit out"])
def test_files_are_written_although_the_reader_has_gone(tmp_path, command):
    done = shell(f"exec 5> >(true); wait $!; oi {command} >&5")
    assert (done.returncode, done.stderr) == (141, "")
    assert (tmp_path / "out").read_text().endswith(("}\n", "</testsuites>\n"))


@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space left"), (">&-", "closed")])
@pytest.mark.parametrize(
    "command",
    [
        "scan libs",
        "verify libs --no-load --json",
        "export ops.json",
        "model show model.onnx",
        "rules",
        "--help",
    ],
)
@pytest.mark.slow
def test_a_stdout_that_fails(command, redirection, cause):
    done = shell(f"oi {command} {redirection}")
    assert done.returncode == 2 and "Cannot write to stdout" in done.stderr and cause in done.stderr


def test_an_output_on_stdout_whose_reader_has_gone():
    assert shell("exec 5> >(true); wait $!; oi scan ops.json -o /dev/stdout >&5").returncode == 141


def test_a_stdout_that_does_not_block_loses_nothing():
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writing, False)
    with subprocess.Popen(
        [sys.executable, "-m", "ortintrospect", "rules", "--json"], stdout=writing
    ) as process:
        os.close(writing)
        with open(reading, "rb", buffering=0) as pipe:
            text = b"".join(iter(lambda: pipe.read(1), b""))
    assert process.returncode == 0 and len(json.loads(text)["rules"]) > 90


def test_the_commands_handle_errors_when_embedded():
    result = CliRunner().invoke(commands, ["scan", "absent.so"])
    assert result.exit_code == 2 and "There is no file absent.so" in result.output


def test_a_system_without_a_null_device_gets_a_message(monkeypatch):
    monkeypatch.setattr(os, "devnull", "absent")
    result = CliRunner().invoke(commands, ["rules"])
    assert result.exit_code == 2 and result.output.startswith("error: ") and "absent" in result.output


def test_a_command_gives_the_streams_back():
    code = (
        "import sys; from ortintrospect.cli import commands; commands(['rules'], standalone_mode=False);"
        " assert (sys.stdout, sys.stderr) == (sys.__stdout__, sys.__stderr__)"
    )
    assert (
        "null-op"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    )


def test_streams_that_are_not_needed_may_be_closed():
    assert shell("oi verify libs --quiet <&- >&- 2>&-").returncode == 0
    assert shell("oi scan absent.so 2>/dev/full").returncode == 2


@pytest.mark.slow
def test_a_ci_runner_finds_no_command_in_our_output():
    names = ["::error::x", "  ::add-mask::x", "a ##[error]x", "##vso[task.complete]"]
    ops = (op(name=name, attributes=[(name.replace(" ", ""), "int", "crash")]) for name in names)
    shutil.copy(make(domain(*ops, name="")), "libs/lib.so")
    lines = ["scan libs --json -o ops.json", "verify libs", "verify libs --json"]
    lines += ["scan ops.json", "ops --lib ops.json --no-builtins", "export ops.json"]
    for name in names:
        shutil.copy("model.onnx", name)
        lines += [f"scan ops.json --op '{name}'", f"model set '{name}' '{name}=1'"]
        lines += [f"model show '{name}'", f"check '{name}'"]
    results = [invoke(line) for line in lines]
    printed = [line for done in results for line in (done.stdout + done.stderr).splitlines()]
    assert len(printed) > 100 * len(names)
    assert [
        each for each in printed if each.lstrip().startswith("::") or "##[" in each or "##vso[" in each
    ] == []
    assert {each["name"] for each in json.loads(results[0].stdout)["libraries"][0]["ops"]} == set(names)
