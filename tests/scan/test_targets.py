"""Folders and installed packages as targets."""

import json
import shutil
import sys

import pytest

import ortintrospect
from support.building import example_library, link
from support.cases import library
from support.cli import run_cli

LOUD = '#include <stdio.h>\n__attribute__((constructor)) void mark(void) { fclose(fopen("%s", "w")); }'


def put(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, path)


def names(target, **options):
    libraries = ortintrospect.scan_all(target, probe=False, **options)
    assert not libraries.failures
    return [found.name for found in libraries]


def test_only_libraries_that_export_the_entry_point_are_loaded(tmp_path):
    put(example_library(), tmp_path / "deep/er/libb.so")
    put(library("plain"), tmp_path / "a.plugin")
    link(tmp_path / "libother.so", LOUD % (tmp_path / "loaded"), "-nostdlib")
    link(
        tmp_path / "libuser.so",
        "void RegisterCustomOps(void); void use(void) { RegisterCustomOps(); }",
        "-nostdlib",
    )
    (tmp_path / "notes.so").write_text("RegisterCustomOps")
    assert names(tmp_path) == ["a.plugin", "libb.so"]
    assert not (tmp_path / "loaded").exists()


def test_a_library_is_known_whatever_its_name(tmp_path):
    assert names(put(library("plain"), tmp_path / "ops.whl")) == ["ops.whl"]


def test_links_copies_and_loops_give_one_library(tmp_path):
    put(example_library(), tmp_path / "libops.so.1")
    put(example_library(), tmp_path / "libops.so.1.2")
    (tmp_path / "a.so").symlink_to("libops.so.1")
    (tmp_path / "broken.so").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to(".")
    assert names(tmp_path) == ["libops.so.1"]


def test_one_bad_library_does_not_hide_the_others(tmp_path):
    put(library("crash"), tmp_path / "liba.so")
    put(example_library(), tmp_path / "libb.so")
    (tmp_path / "libc.so").write_bytes(library("plain").read_bytes()[:9000])
    libraries = ortintrospect.scan_all(tmp_path, probe=False)
    assert [found.name for found in libraries] == ["libb.so"]
    failures = [(failure.name, type(failure.error).__name__) for failure in libraries.failures]
    assert failures == [("liba.so", "CrashError"), ("libc.so", "NotALibraryError")]


def test_the_entry_point_chooses_the_candidates(tmp_path):
    put(example_library(), tmp_path / "libusual.so")
    link(tmp_path / "libmine.so", "void* Mine(void) { return 0; }", "-nostdlib")
    assert names(tmp_path, entry="Mine") == ["libmine.so"]


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "--entry"), ("mangled_entry", 'extern "C"'), (b"MZ" + bytes(99), "Windows")],
)
def test_a_folder_without_candidates_says_what_it_saw(tmp_path, content, words):
    if content:
        (tmp_path / "ops.so").write_bytes(
            content if isinstance(content, bytes) else library(content).read_bytes()
        )
    done = run_cli("scan", tmp_path)
    assert done.returncode == 2
    assert "no library that exports RegisterCustomOps" in done.stderr
    assert words in done.stderr


@pytest.mark.parametrize("name", ["acme_ops", "acme-ops", "acme_ops.native", "Acme.Distribution"])
def test_a_package_is_found_by_any_of_its_names_and_never_imported(tmp_path, monkeypatch, name):
    put(example_library(), tmp_path / "acme_ops/native/libcustom.so")
    (tmp_path / "acme_ops/__init__.py").write_text("raise SystemExit('imported')")
    record = tmp_path / "acme_distribution-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: acme-distribution\nVersion: 1.0\n")
    (record / "RECORD").write_text("acme_ops/__init__.py,,\nacme_ops/native/libcustom.so,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert names(name) == ["libcustom.so"]
    assert "acme_ops" not in sys.modules


@pytest.mark.parametrize("name", ["onnxruntime_extensions", "onnxruntime-extensions"])
def test_a_real_package(name):
    (found,) = json.loads(run_cli("scan", name, "--no-probe", "--json").stdout)["libraries"]
    assert len(found["ops"]) == 64


def test_a_package_without_ops():
    with pytest.raises(ortintrospect.InputError, match="The package click has no library"):
        ortintrospect.scan("click")


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("no_such_package", "no file, folder or installed package"),
        ("libcustm.so", "Did you mean libcustom.so"),
        ("json.so", "There is no file json.so"),
        ("absent/libcustom.so", "There is no file"),
        ("dangling.so", "links to nowhere"),
    ],
)
def test_a_target_that_is_not_there(tmp_path, monkeypatch, target, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "libcustom.so").touch()
    (tmp_path / "dangling.so").symlink_to("nowhere")
    with pytest.raises(ortintrospect.MissingFileError, match=words):
        ortintrospect.scan(target)
