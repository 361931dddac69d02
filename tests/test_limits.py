"""Past a limit comes a clear refusal, within a cap on memory."""

import os
import resource

import pytest

from ortintrospect import limits
from support.building import build
from support.cli import run_cli


def refusal(*arguments, **environment):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1024 * limits.MIB,) * 2)

    done = run_cli(*arguments, env={**os.environ, **environment}, preexec_fn=cap)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


@pytest.mark.parametrize("count", [limits.OPS + 1, 10**15])
def test_ops(count):
    assert "limit of 100,000 ops" in refusal("scan", build("entry.cc"), COUNT=str(count))


def test_a_name():
    assert "limit of 4096 bytes" in refusal("scan", build("entry.cc"), PADDING=str(10**7))


def test_a_manifest(tmp_path):
    with open(tmp_path / "huge.json", "wb") as file:
        file.write(b"{ ")
        file.truncate(8192 * limits.MIB)
    assert "limit of 256 MiB" in refusal("scan", tmp_path / "huge.json")
