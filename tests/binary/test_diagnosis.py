"""Files that cannot be loaded, or are no op library: each gets its cause and its remedy."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import onnx.helper
import pytest
from hypothesis import given, strategies as st

import ortintrospect
from ortintrospect._binary import loader, require_loadable
from support import headers
from support.building import example_library, link
from support.cases import library
from support.cli import run_cli

ENTRY_POINT = "void* RegisterCustomOps(void) { return 0; }"


def failure(kind, path, **options):
    with pytest.raises(kind) as caught:
        ortintrospect.scan(path, probe=False, **options)
    assert caught.value.remedy
    return caught.value


def bare(path, code="", *flags):
    """A library without the C and C++ runtimes, which are most of the time to link one and to diagnose it."""
    return link(path, code, "-nostdlib", *flags)


def patched(at, replacement):
    raw = example_library().read_bytes()
    return raw[:at] + replacement + raw[at + len(replacement) :]


FILES = {
    "empty": lambda: b"",
    "no ELF header": lambda: b"INPUT(libfoo.so.1)\n",
    "Windows": lambda: b"MZ\x90\0" + bytes(200),
    "macOS": lambda: b"\xcf\xfa\xed\xfe\x0c\0\0\1" + bytes(200),
    "has no ELF header": lambda: b"\xca\xfe\xba\xbe\0\0\0\x3d" + bytes(200),  # a Java class
    "it has no ELF header": lambda: b"MZ starts this text",
    "git-annex": lambda: b"/annex/objects/SHA256E-s1--0.so\n",
    "static library": lambda: b"!<arch>\n" + bytes(200),
    "Git LFS": lambda: b"version https://git-lfs.github.com/spec/v1\n",
    "ONNX model": lambda: onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [])).SerializeToString(),
    "an ONNX model": lambda: b"\x14\0\0\0ORTM" + bytes(200),
    "another architecture: s390x": lambda: patched(18, b"\x16\0"),
    "another architecture: 32-bit": lambda: patched(4, b"\1"),
    "truncated: it has 20 bytes": lambda: example_library().read_bytes()[:20],
    "truncated: it has 100 bytes": lambda: example_library().read_bytes()[:100],
    "truncated: it has 9,000 bytes": lambda: example_library().read_bytes()[:9000],
}


@pytest.mark.parametrize("words", FILES)
def test_not_a_library(tmp_path, words):
    (tmp_path / "libops.so").write_bytes(FILES[words]())
    assert words in failure(ortintrospect.NotALibraryError, tmp_path / "libops.so").cause


@pytest.mark.parametrize(
    ("flag", "words"), [("-c", "an object file"), ("-pie", "an executable"), ("-no-pie", "an executable")]
)
def test_other_products_of_a_compiler(tmp_path, flag, words):
    command = ["cc", "-fPIC", flag, "-xc", "-", "-o", tmp_path / "ops"]
    subprocess.run(command, input=b"int main(void) { return 0; }", check=True)
    assert words in failure(ortintrospect.NotALibraryError, tmp_path / "ops").cause


@pytest.mark.parametrize("name", ["ops.json", "ops.whl"])
def test_a_dll_is_known_whatever_its_name(tmp_path, name):
    (tmp_path / name).write_bytes(FILES["Windows"]())
    assert "a Windows binary" in failure(ortintrospect.NotALibraryError, tmp_path / name).cause


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "libops.so")
    assert run_cli("scan", tmp_path / "libops.so", timeout=30).returncode == 2


@given(st.lists(st.tuples(st.integers(0, 4000), st.binary(min_size=1, max_size=8)), max_size=6))
def test_damaged_headers_bring_only_our_errors(tmp_path_factory, changes):
    raw = bytearray(library("plain").read_bytes())
    for at, replacement in changes:
        raw[at : at + len(replacement)] = replacement
    path = tmp_path_factory.getbasetemp() / "libdamaged.so"
    path.write_bytes(raw)
    with contextlib.suppress(ortintrospect.NotALibraryError):
        require_loadable(str(path))
    assert "libdamaged.so" in loader.explain_missing_entry(str(path), "Absent").cause


def test_every_missing_dependency_is_named_with_where_we_looked(tmp_path, monkeypatch):
    gone = [bare(tmp_path / f"gone/lib{name}.so.1") for name in ("a", "b", "deep")]
    middle = bare(tmp_path / "my libs/libmiddle.so", "", gone[2])
    ops = link(tmp_path / "libops.so", "", *gone[:2], middle, "-Wl,-rpath,$ORIGIN/my libs", ops=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/elsewhere")
    error = failure(ortintrospect.MissingDependencyError, ops)
    assert not isinstance(error, ortintrospect.MissingFileError)
    assert error.missing == ("liba.so.1", "libb.so.1", "libdeep.so.1")
    for words in (
        "libdeep.so.1 (through libmiddle.so)",
        f"{tmp_path}/my libs",
        "/opt/elsewhere",
        "ld.so.cache",
    ):
        assert words in error.cause
    assert "--stub-missing" in error.remedy
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "gone"))
    assert ortintrospect.scan(ops, probe=False).ops


def test_a_dependency_that_an_import_has_loaded_is_not_missing(tmp_path, monkeypatch):
    first, second = (bare(tmp_path / f"hidden/lib{name}.so") for name in "ab")
    (tmp_path / "preload.py").write_text(f"import ctypes; ctypes.CDLL({str(first)!r})")
    monkeypatch.syspath_prepend(tmp_path)
    ops = bare(tmp_path / "libops.so", ENTRY_POINT, first, second)
    assert failure(ortintrospect.MissingDependencyError, ops, imports=["preload"]).missing == ("libb.so",)


@pytest.mark.parametrize(
    ("symbol", "shown"), [("_ZN4acme5scaleEPfi", "acme::scale(float*, int)"), ("f", "symbol f.")]
)
def test_an_undefined_symbol(tmp_path, symbol, shown):
    ops = bare(tmp_path / "libops.so", f"{ENTRY_POINT} void {symbol}(void); void use(void) {{ {symbol}(); }}")
    error = failure(ortintrospect.UndefinedSymbolError, ops)
    assert shown in error.cause
    assert "imports=" in error.remedy


def test_a_dependency_that_is_too_old(tmp_path):
    def versioned(version):
        (tmp_path / "map").write_text(f"{version} {{ global: *; }};")
        return bare(tmp_path / "libdep.so", "void f(void) {}", f"-Wl,--version-script={tmp_path}/map")

    code = "void f(void); void use(void) { f(); }"
    ops = bare(tmp_path / "libops.so", ENTRY_POINT + code, versioned("DEP_2"), "-Wl,-rpath,$ORIGIN")
    versioned("DEP_1")
    error = failure(ortintrospect.LoadError, ops)
    assert "DEP_2" in error.cause
    assert "newer" in error.remedy


@pytest.mark.parametrize(
    ("code", "needs", "words"),
    [
        ("void _Z17RegisterCustomOpsPvS_(void) {}", None, 'extern "C"'),
        ("void _ZN4acme17RegisterCustomOpsEv(void) {}", "libabsent.so", "acme::RegisterCustomOps()"),
        ("", "libtorch_cpu.so", "PyTorch"),
        ("void _ZN3c104warnEv(void); void use(void) { _ZN3c104warnEv(); }", None, "PyTorch"),
        ("", "libnvinfer.so.10", "TensorRT"),
        ("void getPluginCreators(void) {}", None, "TensorRT"),
        ("void RegisterAcmeOps(void) {}", None, "It exports RegisterAcmeOps"),
        ("static void RegisterCustomOps(void) {}", None, "default visibility"),
    ],
)
def test_no_entry_point(tmp_path, code, needs, words):
    flags = [bare(tmp_path / "gone" / needs)] if needs else []
    assert words in str(failure(ortintrospect.EntryPointError, bare(tmp_path / "libops.so", code, *flags)))


def test_an_op_library_that_links_torch_is_no_mistake(tmp_path):
    ops = bare(tmp_path / "libops.so", ENTRY_POINT, bare(tmp_path / "gone/libtorch_cpu.so"))
    assert "--import" in failure(ortintrospect.MissingDependencyError, ops).remedy


def test_a_misspelt_entry_point():
    error = failure(ortintrospect.EntryPointError, example_library(), entry="RegisterCustomOp")
    assert "It exports RegisterCustomOps" in error.remedy


def test_onnx_runtime_itself():
    import onnxruntime

    module = next(Path(onnxruntime.__file__).parent.glob("capi/onnxruntime_pybind11_state*.so"))
    for path in (headers.lib_dir() / "libonnxruntime.so", module):
        done = run_cli("scan", path)
        assert done.returncode == 2
        assert "is ONNX Runtime itself" in done.stderr


def test_a_library_that_is_too_large_to_map_gets_a_remedy(tmp_path):
    (path := tmp_path / "libops.so").write_bytes(example_library().read_bytes())
    os.truncate(path, 8 << 30)  # sparse
    limited = ["sh", "-c", 'ulimit -v 4000000 && exec "$@"', "sh", sys.executable, "-m", "ortintrospect"]
    done = subprocess.run([*limited, "scan", path, "--no-probe"], capture_output=True, text=True, check=False)
    path.unlink()
    assert "ulimit -v" in done.stderr
    assert "Traceback" not in done.stderr
