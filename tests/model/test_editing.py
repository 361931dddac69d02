"""An edit in place loses nothing: no other edit's entry, no permission, and no room to a leftover file."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ortintrospect import ModelError, read_model, set_metadata
from ortintrospect._model import rewriting
from support import models
from support.cli import can_unshare


@pytest.fixture
def path(tmp_path):
    model = models.parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    model.graph.doc_string = "x" * 4_000_000  # so that edits overlap
    return models.save(tmp_path, model)


AT_ONCE = """
import multiprocessing, sys
import ortintrospect.cli.model
from ortintrospect.cli import commands
fork = multiprocessing.get_context("fork")
words = ["model", "set", sys.argv[1]]
edits = [fork.Process(target=commands, args=[[*words, f"{key}=1"]]) for key in "abcdefgh"]
for each in edits:
    each.start()
print([each.join() or each.exitcode for each in edits])
"""


@pytest.mark.parametrize("in_processes", [False, True])
def test_edits_at_once_keep_every_key(path, in_processes):
    if in_processes:
        assert subprocess.check_output([sys.executable, "-c", AT_ONCE, path], text=True) == f"{[0] * 8}\n"
    else:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda key: set_metadata(path, {key: 1}), "abcdefgh"))
    assert sorted(read_model(path).metadata) == list("abcdefgh")
    assert os.listdir(path.parent) == [path.name]


def test_a_lock_that_the_user_holds_on_the_model_is_no_obstacle(path):
    command = ["flock", path, sys.executable, "-m", "ortintrospect", "model", "set", path, "a=b"]
    subprocess.run(command, check=True, timeout=60)
    assert read_model(path).metadata == {"a": "b"}


def test_a_change_by_another_program_is_not_overwritten(path, monkeypatch):
    def write_and_interfere(*arguments, write=rewriting._write_pieces):
        write(*arguments)
        path.write_bytes(b"theirs")

    monkeypatch.setattr(rewriting, "_write_pieces", write_and_interfere)
    with pytest.raises(ModelError, match="has changed"):
        set_metadata(path, {"a": "b"})
    assert (path.read_bytes(), os.listdir(path.parent)) == (b"theirs", [path.name])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_only_the_original(path, number):
    before = path.read_bytes()
    code = f"""
import os, signal, sys, ortintrospect
signal.signal({number:d}, signal.SIG_DFL)
os.fsync = lambda _: signal.raise_signal({number:d})
ortintrospect.set_metadata(sys.argv[1], dict(a=1))
"""
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -number
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can act as other users")
def test_an_edit_by_a_member_keeps_the_group(path):
    code = """
import os, sys, ortintrospect
ortintrospect.set_metadata(sys.argv[1], dict(a=1))  # imports all, while that can still be read
os.setgroups([4000]), os.setgid(4002), os.setuid(4002)
ortintrospect.set_metadata(sys.argv[1], dict(b=2))
"""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        shared = Path(shutil.copy(path, folder))
        for each, mode in ((folder, 0o770), (shared, 0o660)):
            os.chown(each, 4001, 4000)
            os.chmod(each, mode)
        subprocess.run([sys.executable, "-c", code, shared], check=True)
        status = shared.stat()
        assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (4002, 4000, 0o660)
        assert list(read_model(shared).metadata) == ["a", "b"]


@pytest.mark.skipif(os.geteuid() != 0 or not can_unshare(), reason="Needs root and user namespaces")
def test_an_owner_that_the_namespace_does_not_know(path):
    os.chown(path, 4001, 4000)
    command = ["unshare", "-Ur", sys.executable, "-m", "ortintrospect", "model", "set", path, "a=b"]
    subprocess.run(command, check=True)
    assert read_model(path).metadata == {"a": "b"}


def test_extended_attributes_stay_and_a_hard_link_keeps_the_old_model(path):
    try:
        os.setxattr(path, "user.origin", b"exporter")
    except OSError:
        pytest.skip("This file system has no extended attributes")
    (other := path.with_name("other.onnx")).hardlink_to(path)
    set_metadata(path, {"a": "b"})
    assert (os.getxattr(path, "user.origin"), read_model(other).metadata) == (b"exporter", {})
