"""The onnxruntime package: whether it is installed, and what to do when it does not import."""

import importlib.util
import os
from types import ModuleType

from ortintrospect._semantics import releases
from ortintrospect.errors import MissingRuntimeError


def is_installed() -> bool:
    """Whether onnxruntime is there, without importing it."""
    return importlib.util.find_spec("onnxruntime") is not None


def require(purpose: str) -> None:
    """`purpose` is the subject of a sentence, like "Listing built-in ops"."""
    if not is_installed():
        raise MissingRuntimeError(
            f"{purpose} needs ONNX Runtime, which is not installed.",
            "Install one build of it: `pip install onnxruntime` (this package's `cpu` extra)"
            " or `pip install onnxruntime-gpu` (its `gpu` extra).",
        )


def import_runtime() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        module = importlib.import_module("onnxruntime")
        module.InferenceSession  # noqa: B018 - uninstalling one of two builds leaves an empty package
    except Exception as error:
        raise explain_broken(f"importing it raises {error!r}") from None
    return module


def explain_broken(reason: str) -> MissingRuntimeError:
    """The commonest cause is a numpy that is too new, and the exception for that has no message."""
    from importlib import metadata

    build = next(iter(metadata.packages_distributions().get("onnxruntime", ())), "onnxruntime")
    try:
        version, numpy = metadata.version(build), metadata.version("numpy")
    except metadata.PackageNotFoundError:
        version = numpy = ""
    cause = f"ONNX Runtime is installed but does not work: {reason.rstrip('.')}."
    if version.startswith("1.") and releases.parse(version) < releases.NUMPY_2 and not numpy.startswith("1."):
        return MissingRuntimeError(
            f"{cause} {build} {version} is built for numpy 1, and numpy {numpy} is installed.",
            f'Run `pip install "numpy<2"`, or `pip install --upgrade {build}`.',
        )
    pinned = f"{build}=={version}" if version else build
    return MissingRuntimeError(cause, f"Run `pip install --force-reinstall {pinned}`.")
