from ortintrospect.catalogs import Catalog, catalog
from ortintrospect.checking import check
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
from ortintrospect.exports.onnx_registry import registered_in_onnx
from ortintrospect.findings import Finding, Report, Rule
from ortintrospect.library import Libraries, Library
from ortintrospect.manifest import load_manifest, save_manifest
from ortintrospect.models import Model, read_model, set_metadata, stamp_model
from ortintrospect.placing import Placement, placement
from ortintrospect.rules.contracts import diff
from ortintrospect.rules.verifying import verify
from ortintrospect.runtime.schemas import get_all_operator_schema
from ortintrospect.scanner import scan, scan_all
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
