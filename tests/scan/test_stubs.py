"""Scanning with stubs for missing dependencies."""

import json
import shutil
import subprocess

import pytest
from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

import ortintrospect
from support import real, scans
from support.building import build_cuda, example_library, link
from support.cli import run_cli

DRIVER = """
int init(void) { return 7; }
double load(void) { return 7; }
int table[1000] = {7};
__thread int last_error = 7;
"""
# Aborts while it is loaded unless everything is zero, and every object is separate and writable.
USER = """
#include <stdlib.h>
int init(void); double load(void); extern int table[1000]; extern __thread int last_error;
__attribute__((constructor)) static void use(void) {
  if (init() || load() || table[0] || table[999] || last_error) abort();
  table[0] = table[999] = 1;
  if (last_error++ || init()) abort();
}
"""


def absent(path, code="", *flags):
    """A library to link against that is never loaded, so it needs no C or C++ runtime."""
    return link(path, code, "-nostdlib", *flags)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return absent(tmp_path_factory.mktemp("gone") / "libdriver.so.1", DRIVER)


def stubbed(path, **options):
    with pytest.raises(ortintrospect.MissingDependencyError):
        ortintrospect.scan(path, probe=False)
    library = ortintrospect.scan(path, stub_missing=True, **{"probe": False, **options})
    assert library["Foo"].signature == "(float) -> float"
    return library


@pytest.mark.parametrize(
    "script", [None, "V1 { init; table; }; V2 { load; last_error; } V1;", "V1 { init; };"]
)
@pytest.mark.parametrize("flag", ["-Wl,--hash-style=sysv", "-fno-plt"])
def test_functions_objects_and_thread_locals(tmp_path, script, flag):
    (tmp_path / "map").write_text(script or "{ global: *; };")
    driver = absent(tmp_path / "gone/libdriver.so.1", DRIVER, f"-Wl,--version-script={tmp_path}/map")
    assert stubbed(link(tmp_path / "libops.so", USER, driver, flag, ops=True)).stubbed == ("libdriver.so.1",)


def test_a_wrong_count_of_sections_which_the_loader_ignores(tmp_path, driver):
    path = link(tmp_path / "libops.so", USER, driver, ops=True)
    data = bytearray(path.read_bytes())
    data[60:62] = (60_000).to_bytes(2, "little")  # e_shnum
    path.write_bytes(data)
    assert stubbed(path).stubbed == ("libdriver.so.1",)
    assert not ortintrospect.verify(path, load=False)


def test_indirect_dependencies_with_no_compiler_and_the_library_untouched(tmp_path, monkeypatch, driver):
    folder = tmp_path / "мои ops"
    middle = link(folder / "libmiddle.so", USER, driver)
    unused = absent(tmp_path / "gone/libunused.so")
    ops = link(folder / "libops.so", "", middle, unused, "-Wl,-rpath,$ORIGIN", ops=True)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("PATH", "")
    library = stubbed(ops, probe=True)
    assert library.stubbed == ("libdriver.so.1", "libunused.so")
    assert library["Foo"].attributes["alpha"].default == 0.5
    assert library["Foo"].infer_shapes([["n", 3]])[0].shape == ("n", 3)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert not list((tmp_path / "tmp").iterdir())


def test_a_real_definition_is_never_hidden(tmp_path):
    gone = absent(tmp_path / "gone/libfirst.so")
    present = link(tmp_path / "libsecond.so", "int seven(void) { return 7; }", "-nostdlib")
    code = """int seven(void); void abort(void); __attribute__((weak)) void optional(void);
    __attribute__((constructor)) static void use(void) { if (seven() != 7 || optional) abort(); }"""
    ops = link(tmp_path / "libops.so", code, gone, present, "-Wl,-rpath,$ORIGIN", ops=True)
    assert stubbed(ops).stubbed == ("libfirst.so",)


def test_a_dependency_named_by_its_path(tmp_path):
    driver = tmp_path / "libdriver.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", driver], input=DRIVER, text=True, check=True)
    ops = link(tmp_path / "libops.so", USER, driver, ops=True)
    driver.unlink()
    assert stubbed(ops).stubbed == ("libdriver.so",)


def test_nothing_is_stubbed_when_nothing_is_missing(tmp_path):
    assert ortintrospect.scan(example_library(), probe=False, stub_missing=True).stubbed == ()
    with pytest.raises(ortintrospect.UndefinedSymbolError):
        ortintrospect.scan(link(tmp_path / "libops.so", USER, ops=True), stub_missing=True)


def test_verify_says_what_it_could_not_confirm(tmp_path, driver):
    ops = link(tmp_path / "libops.so", USER, driver, ops=True)
    assert run_cli("verify", ops).returncode == 1
    done = run_cli("verify", ops, "--stub-missing", "--json")
    assert done.returncode == 0
    assert "libdriver.so.1" in " ".join(json.loads(done.stdout)["not_checked"])


def test_mmdeploy_without_its_onnxruntime(tmp_path):
    alone = shutil.copy(real.library("mmdeploy"), tmp_path)
    refused = run_cli("scan", alone)
    assert refused.returncode == 2
    assert "libonnxruntime.so.1.15.1" in refused.stderr
    assert "--stub-missing" in refused.stderr
    assert "libonnxruntime.so.1.15.1" in run_cli("scan", alone, "--stub-missing", "--no-probe").stdout
    library = ortintrospect.scan(alone, stub_missing=True)
    assert library.stubbed == ("libonnxruntime.so.1.15.1",)
    assert len(library.ops) == 6
    assert library.ops == scans.scan(real.library("mmdeploy")).ops


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.slow
def test_a_real_cuda_library(tmp_path):
    built = build_cuda("gpu.cu", "-cudart=shared")
    with open(built, "rb") as file:
        tags = ELFFile(file).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        (cudart,) = (tag.needed for tag in tags if "cudart" in tag.needed)
    # Where there is nvcc there is libcudart, so the library is made to ask for it by another name.
    renamed = cudart.replace("cudart", "cudarx")
    hashes = (
        ELFHashTable.elf_hash(name).to_bytes(4, "little") for name in (cudart, renamed)
    )  # of its version
    (tmp_path / "libgpu.so").write_bytes(
        built.read_bytes().replace(cudart.encode(), renamed.encode()).replace(*hashes)
    )
    library = ortintrospect.scan(tmp_path / "libgpu.so", stub_missing=True)
    assert library.stubbed == (renamed,)
    assert library["Scale"].providers == ("CUDAExecutionProvider",)
    assert library["Scale"].attributes["gain"].default == 2.5


def loads_later(folder, later, how, *flags):
    """An op library that needs libdriver.so, and loads `later`, which needs more of it. `how` names that."""
    driver = absent(folder / "libdriver.so", "int first(void) {} int second(void) {}", *flags)
    extra = absent(folder / "libextra.so", "int third(void) {}")
    needs = [driver, extra] if "getenv" not in how else [driver]
    link(later, "int second(void); int go(void) { return second(); }", "-nostdlib", *needs)
    code = f"""#include <dlfcn.h>
        #include <stdlib.h>
        int first(void);
        __attribute__((constructor)) static void start(void) {{
          first();
          ((int (*)(void))dlsym(dlopen({how}, RTLD_NOW), "go"))();
        }}"""
    path = link(folder / "ops/libops.so", code, driver, "-Wl,-rpath,$ORIGIN/more", ops=True)
    driver.unlink()
    extra.unlink()
    return path


@pytest.mark.parametrize(
    ("place", "how"),
    [
        ("far/liblater.so", '"{later}"'),
        ("ops/more/liblater.so", '"liblater.so"'),
        ("ops/liblater.so", 'getenv("LATER")'),
    ],
)
def test_the_stubs_serve_a_library_that_is_loaded_later(tmp_path, monkeypatch, place, how):
    monkeypatch.setenv("LATER", str(later := tmp_path / place))
    versions = ["-Wl,--default-symver"] if place.startswith("far") else []
    path = loads_later(tmp_path, later, how.format(later=later), *versions)
    library = ortintrospect.scan(path, stub_missing=True, probe=False)
    assert "Foo" in library and "libdriver.so" in library.stubbed


def test_a_crash_with_stubs_is_not_blamed_on_the_library(tmp_path, monkeypatch):
    monkeypatch.setenv("LATER", str(later := tmp_path / "far/liblater.so"))
    path = loads_later(tmp_path, later, 'getenv("LATER")')
    (finding,) = ortintrospect.verify(path, stub_missing=True).findings
    assert finding.rule == "missing-dependency" and "without the real libdriver.so" in finding.message
