"""Wheels as targets: unpacked once, within limits, and removed however we end."""

import os
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import ortintrospect
from ortintrospect import limits
from ortintrospect._scan import on_disk
from support import real
from support.building import example_library, link
from support.cli import run_cli


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


def make_wheel(folder, extra=None):
    path = folder / "acme-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(example_library(), "acme/libcustom.so")
        for name, content in (extra or {}).items():
            archive.writestr(name, content)
    return path


def test_a_real_wheel_whose_libraries_need_its_other_folders(scratch):
    wheel = real.wheel("onnx-extended==0.5.0")
    libraries = ortintrospect.scan_all(wheel, probe=False)
    assert not libraries.failures
    assert [found.name for found in libraries] == ["libortops_optim_cpu.so", "libortops_tutorial_cpu.so"]
    assert len(libraries[1].ops) == 7
    assert libraries[1].path == str(wheel)
    assert not list(scratch.iterdir())


def test_files_lie_where_an_installer_would_put_them(tmp_path):
    helper = link(tmp_path / "libhelper.so", "", "-nostdlib")
    ops = link(tmp_path / "libops.so", "", helper, "-Wl,-rpath,$ORIGIN/../acme.libs", ops=True)
    files = {
        "acme-1.0.data/platlib/acme/libops.so": ops.read_bytes(),
        "acme.libs/libhelper.so": helper.read_bytes(),
    }
    libraries = ortintrospect.scan_all(make_wheel(tmp_path, files), probe=False)
    assert [found.name for found in libraries] == ["libcustom.so", "libops.so"]


def test_overlapping_uses_share_one_copy(tmp_path, scratch):
    source = ortintrospect.scan(make_wheel(tmp_path), probe=False).source

    def look(_):
        with on_disk(source) as (path, *_):
            assert os.path.getsize(path) == example_library().stat().st_size
            return path

    with ThreadPoolExecutor(4) as pool:
        with on_disk(source) as (outer, *_):
            assert set(pool.map(look, range(8))) == {outer}
            assert os.path.exists(outer)
        list(pool.map(look, range(6)))
    assert not list(scratch.iterdir())


def test_a_killed_caller_leaves_nothing(tmp_path, scratch):
    code = "import ortintrospect, sys\nfrom ortintrospect._scan import on_disk\n"
    code += "with on_disk(ortintrospect.scan(sys.argv[1], probe=False).source):\n"
    command = [sys.executable, "-c", code + "  print(flush=True); input()", make_wheel(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller:
        caller.stdout.readline()
        assert list(scratch.rglob("libcustom.so"))
        caller.kill()
    deadline = time.monotonic() + 20
    while list(scratch.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    "name", ["../escaped", "acme/../../escaped", "{}/escaped", "a.data/platlib/{}/escaped"]
)
def test_no_entry_is_written_outside(tmp_path, scratch, name):
    with pytest.raises(ortintrospect.InputError, match="points outside the wheel"):
        ortintrospect.scan(make_wheel(tmp_path, {name.format(tmp_path): "x"}))
    assert not list(tmp_path.rglob("escaped"))


def test_a_link_in_a_wheel_is_not_followed(tmp_path, scratch):
    entry = zipfile.ZipInfo("out")
    entry.external_attr = 0o120777 << 16
    with pytest.raises(ortintrospect.InputError, match="Cannot unpack"):
        ortintrospect.scan(make_wheel(tmp_path, {entry: str(tmp_path), "out/escaped": "x"}))
    assert not list(tmp_path.rglob("escaped"))
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [("WHEEL_SIZE", limits.MIB, "unpacks to 4 MiB"), ("WHEEL_ENTRIES", 1, "2 entries")],
)
def test_limits(tmp_path, monkeypatch, limit, value, words):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ortintrospect.LimitError, match=words):
        ortintrospect.scan(make_wheel(tmp_path, {"zeros": bytes(4 * limits.MIB)}))


def test_too_many_entries_are_refused_before_the_directory_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 0)  # so that it writes a ZIP64 end record
    wheel = make_wheel(tmp_path)
    content = wheel.read_bytes()
    at = content.rindex(b"PK\x06\x06") + 32
    wheel.write_bytes(content[:at] + (10**9).to_bytes(8, "little") + content[at + 8 :])
    with pytest.raises(ortintrospect.LimitError, match="1,000,000,000 entries"):
        ortintrospect.scan(wheel)


@pytest.mark.parametrize("damage", [lambda raw: raw[:2000], lambda raw: raw[:500] + bytes(500) + raw[1000:]])
def test_a_damaged_wheel(tmp_path, scratch, damage):
    wheel = make_wheel(tmp_path)
    wheel.write_bytes(damage(wheel.read_bytes()))
    done = run_cli("scan", wheel)
    assert done.returncode == 2
    assert "not a readable wheel" in done.stderr
    assert not list(scratch.iterdir())
