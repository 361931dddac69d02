"""The names that users' programs rely on. Add to these lists; never take away."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import ortintrospect

NAMES = """Annotation ArgumentError Attribute BrokenOpError Catalog CrashError EntryPointError Error Finding
InputError Kernel KernelCoverage Libraries Library LimitError ListedTensor LoadError ManifestError
MissingDependencyError MissingFileError MissingRuntimeError Model ModelError NotALibraryError Op OpFunction
Ops Parameter Placement RecordedCall RegistrationError Report ResourceError Rule RunError RunInterrupted
ShapeInferenceError SystemTooOldError Tensor TensorType UndefinedSymbolError UnknownOpError
UnsupportedError WorkerError
WorkerTimeoutError WorkingCall annotate_model catalog check diff export get_all_operator_schema
get_all_opkernel_def load_manifest load_ops opcheck placement read_model registered_in_onnx
registered_in_sessions save_manifest scan scan_all set_metadata stamp_model verify"""
PARAMETERS = {
    "annotate_model": "model libraries output dims options",
    "catalog": "libraries builtins probe timeout options",
    "check": "model libraries static runtime providers waive baseline strict entry imports timeout"
    " stub_missing run inputs dims rtol atol seed docs allow_network allow_write",
    "diff": "old new model inputs dims static rtol atol seed waive baseline strict options",
    "export": "lib output format builtins title options",
    "get_all_operator_schema": "libraries timeout options",
    "get_all_opkernel_def": "libraries timeout options",
    "load_manifest": "path",
    "load_ops": "lib isolated session_options options",
    "opcheck": "lib op inputs _outputs _provider _opset _waive _baseline _strict _reference _rtol _atol"
    " _seed _timeout _allow_network _allow_write attributes",
    "placement": "model_or_session providers libraries imports timeout entry stub_missing level",
    "read_model": "path",
    "registered_in_onnx": "libraries timeout options",
    "registered_in_sessions": "libraries timeout options",
    "save_manifest": "libraries path",
    "scan": "target probe examples entry imports timeout stub_missing run seed memory docs"
    " keep_examples allow_network allow_write",
    "scan_all": "targets run seed options",
    "set_metadata": "path values replace remove output description producer producer_version domain version"
    " ir_version",
    "stamp_model": "path libraries output timeout options",
    "verify": "lib against runtime platform op waive baseline strict run for_ reference rtol atol seed load"
    " options",
}


def test_names():
    assert ortintrospect.__all__ == NAMES.split()
    assert all(getattr(ortintrospect, name).__name__ == name for name in NAMES.split())


def test_the_stub_shows_the_same_names():
    stub = ast.parse(Path(ortintrospect.__file__).with_suffix(".pyi").read_text())
    imported = [
        alias.asname for line in stub.body if isinstance(line, ast.ImportFrom) for alias in line.names
    ]
    assert sorted(imported) == NAMES.split()


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameters(name):
    assert list(inspect.signature(getattr(ortintrospect, name)).parameters) == PARAMETERS[name].split()


def test_every_error_has_the_one_root():
    errors = [getattr(ortintrospect, name) for name in NAMES.split() if name.endswith("Error")]
    assert all(issubclass(error, ortintrospect.Error) for error in errors)


def test_a_scan_loads_nothing_heavy_or_foreign_into_the_caller():
    code = "import sys, ortintrospect; ortintrospect.scan('onnxruntime-extensions'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    heavy = {"numpy", "onnx", "onnxruntime", "onnxruntime_extensions", "pefile", "wcwidth"}
    assert heavy & set(loaded.split()) == set()
