"""See what is inside an ONNX Runtime custom-op library.

Names are imported on first use: workers and the pytest plugin import this package, and must not pay
for the parts that they leave alone. `__init__.pyi` shows them to type checkers.
"""

__version__ = "0.1.0"

_EXPORTS = {
    "_ort.catalog": "Catalog catalog",
    "errors": (
        "ArgumentError BrokenOpError CrashError EntryPointError Error InputError LimitError LoadError"
        " ManifestError MissingDependencyError MissingFileError MissingRuntimeError ModelError"
        " NotALibraryError RegistrationError ResourceError RunError ShapeInferenceError UndefinedSymbolError"
        " UnknownOpError UnsupportedError WorkerError WorkerTimeoutError"
    ),
    "findings": "Finding Report Rule",
    "library": "Libraries Library",
    "manifest": "load_manifest save_manifest",
    "_scan_api": "scan scan_all",
    "schema": "Attribute Kernel Op Parameter WorkingCall",
    "values": "Tensor TensorType",
    "_onnx.ort_schemas": "get_all_operator_schema",
    "_api": "check diff opcheck verify",
    "_calling.namespace": "Ops load_ops",
    "_calling.functions": "OpFunction",
    "_export": "export",
    "_model.model": "Model",
    "_model.metadata": "set_metadata",
    "_model.reading": "read_model",
    "_stamp": "stamp_model",
    "_annotate.annotator": "annotate_model",
    "_annotate.results": "Annotation",
    "_placement.placer": "placement",
    "_placement.results": "Placement",
    "_onnx.registry": "registered_in_onnx",
    "_onnx.sessions": "registered_in_sessions",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(__import__(f"{__name__}.{_HOMES[name]}", fromlist=[name]), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
