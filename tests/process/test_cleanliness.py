"""No process, descriptor or temporary file outlives a scan, however it ends."""

import gc
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import ortintrospect
from ortintrospect import limits
from support.building import build


@pytest.fixture
def traces(tmp_path, monkeypatch):
    """A function that lists what is left. Every process of a scan inherits TMPDIR, which marks it."""
    folder = tmp_path / "tmp"
    build("entry.cc"), build("unruly.cc"), folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    gc.collect()
    descriptors = set(os.listdir("/proc/self/fd"))

    def left():
        found = [*folder.iterdir(), *(set(os.listdir("/proc/self/fd")) - descriptors)]
        for environment in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                found += [environment] * (f"TMPDIR={folder}".encode() in environment.read_bytes())
        return found

    return left


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("backend", ["fork", "spawn"])
@pytest.mark.parametrize("does", ["fork", "daemon", "return twice", "thread", "close", "flood"])
@pytest.mark.slow
def test_a_library_that_takes_liberties(traces, monkeypatch, does, backend):
    monkeypatch.setenv("ORTINTROSPECT_BACKEND", backend)
    monkeypatch.setenv("DOES", does)
    library = ortintrospect.scan(build("entry.cc"))
    assert library["Op0"].attributes["gain"].default == 1.5
    assert (library.second_registration.outcome, library.minimum_runtime.release) == ("same", "1.14")
    assert len(library.output) <= limits.CAPTURED_OUTPUT
    assert traces() == []


def test_a_timeout(traces, monkeypatch):
    monkeypatch.setenv("DOES", "daemon close hang")
    with pytest.raises(ortintrospect.WorkerTimeoutError):
        ortintrospect.scan(build("entry.cc"), timeout=0.5)
    assert traces() == []


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@pytest.mark.parametrize("source", ["entry.cc", "unruly.cc"])
def test_a_caller_that_is_stopped(traces, tmp_path, source, number, status):
    environment = {**os.environ, "DOES": "daemon, say started, hang", "STARTED": str(tmp_path / "started")}
    command = [sys.executable, "-m", "ortintrospect", "scan", build(source)]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, preexec_fn=restore) as caller:
        eventually(lambda: (tmp_path / "started").exists() or list(tmp_path.glob("tmp/*/trial-*")))
        caller.send_signal(number)
        assert (caller.wait(), caller.stderr.read()) == (status, b"")
    eventually(lambda: traces() == [])


@pytest.mark.slow
def test_many_scans_16_at_once(traces):
    def our_objects():
        gc.collect()
        return Counter(
            type(each) for each in gc.get_objects() if "ortintrospect" in str(type(each).__module__)
        )

    path = build("entry.cc")
    kept = ortintrospect.scan(path)  # It also does the imports.
    before = our_objects()
    assert before[type(kept)]
    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(lambda number: ortintrospect.scan(path, probe=number < 16), range(500)))) == 2
    assert traces() == []
    assert our_objects() - before == {}
