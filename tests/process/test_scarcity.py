"""A machine that refuses what a worker needs gives status 2 and the cause, and no finding on the library."""

import os
import shutil
import subprocess
import sys

import pytest

from support import models
from support.building import example_library
from support.cli import can_unshare

COMMANDS = (
    "scan libcustom.so",
    "verify libcustom.so",
    "check model.onnx --lib .",
    "placement model.onnx --lib .",
)
READ_ONLY = "for d in /tmp /var/tmp $PWD; do mount --rbind $d $d; mount -o remount,bind,ro $d; done; cd $PWD"
# Root is exempt from the limit on processes. The capability lets another user read our Python.
OTHER_USER = (
    f"setpriv --reuid {100_000 + os.getpid()} --clear-groups --regid 4000"
    " --inh-caps +dac_read_search --ambient-caps +dac_read_search"
)


@pytest.fixture
def run(tmp_path):
    shutil.copy(example_library(), tmp_path)
    model = models.parse("g (float[1] x) => (float[1] y) { y = my.domain.Foo(x) }", {"": 17, "my.domain": 1})
    models.save(tmp_path, model)

    def run(prefix, command):
        line = f"{prefix} {sys.executable} -m ortintrospect {command}"
        environment = {**os.environ, "TMPDIR": "/tmp"}
        done = subprocess.run(line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert "Traceback" not in done.stderr and "bug" not in done.stderr, done.stderr
        return done

    return run


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("limit", [6, 64, 107])
@pytest.mark.slow
def test_few_open_files(run, command, limit):
    done = run(f"ulimit -n {limit};", command)
    assert done.returncode == 2 and "Too many open files" in done.stderr and "ulimit -n" in done.stderr


@pytest.mark.skipif(
    subprocess.run(f"{OTHER_USER} true", shell=True, capture_output=True).returncode != 0,
    reason="Only root can act as another user",
)
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.slow
def test_few_processes(run, command):
    for limit in range(1, 40):  # Each in turn refuses another of our processes.
        done = run(f"{OTHER_USER} prlimit --nproc={limit}", command)
        if done.returncode == 0:
            break
        assert done.returncode == 2 and "ulimit -u" in done.stderr, done
    assert limit > 2 and done.returncode == 0


@pytest.mark.skipif(not can_unshare(), reason="Needs user namespaces")
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("mounts", "remedy"), [("mount -t tmpfs none /proc", "Mount /proc"), (READ_ONLY, "TMPDIR")]
)
def test_a_folder_that_is_not_there(run, command, mounts, remedy):
    done = run(f"unshare -Urm sh -c '{mounts}; exec \"$@\"' sh", command)
    assert done.returncode == 2 and remedy in done.stderr, done
