from ortintrospect._api import check, diff, verify
from ortintrospect._model.metadata import set_metadata
from ortintrospect._model.model import Model
from ortintrospect._model.reading import read_model
from ortintrospect._onnx.ort_schemas import get_all_operator_schema
from ortintrospect._onnx.registry import registered_in_onnx
from ortintrospect._ort.catalog import Catalog, catalog
from ortintrospect._placement.placer import placement
from ortintrospect._placement.results import Placement
from ortintrospect._scan.api import scan, scan_all
from ortintrospect._stamp import stamp_model
from ortintrospect.errors import (
    BrokenOpError,
    CrashError,
    EntryPointError,
    Error,
    InputError,
    LimitError,
    LoadError,
    ManifestError,
    MissingDependencyError,
    MissingFileError,
    MissingRuntimeError,
    ModelError,
    NotALibraryError,
    RegistrationError,
    ShapeInferenceError,
    UndefinedSymbolError,
    UnknownOpError,
    WorkerError,
    WorkerTimeoutError,
)
from ortintrospect.findings import Finding, Report, Rule
from ortintrospect.library import Libraries, Library
from ortintrospect.manifest import load_manifest, save_manifest
from ortintrospect.schema import Attribute, Kernel, Op, Parameter
from ortintrospect.values import Tensor, TensorType

__version__: str
__all__ = [
    "Attribute",
    "BrokenOpError",
    "Catalog",
    "CrashError",
    "EntryPointError",
    "Error",
    "Finding",
    "InputError",
    "Kernel",
    "Libraries",
    "Library",
    "LimitError",
    "LoadError",
    "ManifestError",
    "MissingDependencyError",
    "MissingFileError",
    "MissingRuntimeError",
    "Model",
    "ModelError",
    "NotALibraryError",
    "Op",
    "Parameter",
    "Placement",
    "RegistrationError",
    "Report",
    "Rule",
    "ShapeInferenceError",
    "Tensor",
    "TensorType",
    "UndefinedSymbolError",
    "UnknownOpError",
    "WorkerError",
    "WorkerTimeoutError",
    "catalog",
    "check",
    "diff",
    "get_all_operator_schema",
    "load_manifest",
    "placement",
    "read_model",
    "registered_in_onnx",
    "save_manifest",
    "scan",
    "scan_all",
    "set_metadata",
    "stamp_model",
    "verify",
]
