"""Confinement on Windows, which redirects each DLL's imports."""

import json

import pytest

from support import effects, windows

pytestmark = windows.only


def library():
    return windows.build("effects.cc", flags=["-lws2_32"])


def scan(cache, server, *options):
    variables = {"CACHE_FILE": cache, "SERVER_PORT": server.getsockname()[1], "ACME_TOKEN": "hunter2-b81f"}
    done = windows.cli("scan", library(), "--json", *options, env=variables)
    assert done.returncode == 0, done.stderr
    return done


def test_a_scan_reaches_nothing_and_publishes_nothing(tmp_path):
    (cache := tmp_path / "cache.bin").write_text("precious")
    with effects.listening() as server:
        done = scan(cache, server)
        assert (cache.read_text(), effects.was_reached(server)) == ("precious", False)
    assert "ResetsCache: it was blocked from writing to Z:" in done.stderr
    assert "Downloads: it was blocked from reaching 127.0.0.1 port" in done.stderr
    ops = {op["name"]: op for op in json.loads(done.stdout)["libraries"][0]["ops"]}
    attributes = {each["name"]: each for each in ops["ReadsEnvironment"]["attributes"]}
    assert attributes["token"]["from_environment"] == ["ACME_TOKEN"] and "hunter2" not in done.stdout
    assert (attributes["level"]["default"], attributes["axis"]["default"]) == (None, -3)


@pytest.mark.slow
def test_the_options_lift_it(tmp_path):
    (cache := tmp_path / "cache.bin").write_text("precious")
    with effects.listening() as server:
        done = scan(cache, server, "--allow-network", "--allow-write", tmp_path)
        assert (cache.read_text(), effects.was_reached(server), done.stderr) == ("", True, "")


@pytest.mark.slow
def test_a_run_on_made_up_inputs_writes_only_where_it_may(tmp_path):
    (file := tmp_path / "precious.bin").write_text("precious")
    path = windows.path(file).replace("\\", "/")
    model = effects.save_model(tmp_path / "model.onnx", f'SavesInput <path = "{path}">')
    done = windows.cli("check", model, "--lib", library(), "--run")
    assert (done.returncode, file.read_text()) == (0, "precious") and "--allow-write DIR" in done.stdout
    done = windows.cli("check", model, "--lib", library(), "--run", "--allow-write", tmp_path)
    assert (done.returncode, file.stat().st_size) == (0, 24), done.stdout + done.stderr
