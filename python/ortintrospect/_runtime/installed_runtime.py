"""The onnxruntime package: finding and importing it, and explaining why it does not work."""

import importlib.util
import os
import re
from contextlib import suppress
from types import ModuleType
from typing import NamedTuple

from ortintrospect._semantics import releases
from ortintrospect.errors import MissingRuntimeError


class OverlappingBuilds(NamedTuple):
    """Builds that pip has installed over each other, because each has a package called onnxruntime."""

    cause: str
    remedy: str


def is_installed() -> bool:
    """Whether onnxruntime is there, without importing it."""
    return importlib.util.find_spec("onnxruntime") is not None


def require(purpose: str) -> None:
    """Raise unless onnxruntime is installed. `purpose` starts the message, like "Listing built-in ops"."""
    if not is_installed():
        raise MissingRuntimeError(
            f"{purpose} needs ONNX Runtime, which is not installed.",
            "Install one build of it: `pip install onnxruntime` (this package's `cpu` extra)"
            " or `pip install onnxruntime-gpu` (its `gpu` extra).",
        )


def import_runtime() -> ModuleType:
    """Import onnxruntime without telemetry. Raises `MissingRuntimeError` if it is broken."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        module = importlib.import_module("onnxruntime")
        module.InferenceSession  # noqa: B018 - uninstalling one of two builds leaves an empty package
    except Exception as error:
        raise explain_broken(f"importing it raises {error!r}") from None
    return module


def find_overlap() -> OverlappingBuilds | None:
    """Find builds that are installed over each other, from pip's lists of files. Nothing is imported."""
    from importlib import metadata  # It would add a tenth to the start of every worker.

    spec = importlib.util.find_spec("onnxruntime")
    folders = [os.path.dirname(path) for path in spec.submodule_search_locations or ()] if spec else []
    versions = {}
    for each in metadata.distributions(path=folders[:1]):
        with suppress(OSError, ValueError, KeyError):  # Damaged metadata is no build's.
            if re.search(r"(?m)^onnxruntime/__init__\.py,", each.read_text("RECORD") or ""):
                versions[each.metadata["Name"]] = each.version
    names = sorted(filter(None, versions))
    if len(names) < 2:
        return None
    builds = " and ".join(f"{name} {versions[name]}" for name in names)
    # Every other build has the CPU provider too.
    installs = (f"`pip install {name}=={versions[name]}`" for name in names if name != "onnxruntime")
    return OverlappingBuilds(
        f"{builds} are installed over each other in {folders[0]}, and one hides the other's providers.",
        f"Run `pip uninstall -y {' '.join(names)}`, then install only one: {' or '.join(installs)}.",
    )


def explain_broken(reason: str) -> MissingRuntimeError:
    """Make the error for an ONNX Runtime that does not work, with the likely remedy.

    The commonest cause is a numpy that is too new, and the exception for that has no message.
    """
    from importlib import metadata

    build = next(iter(metadata.packages_distributions().get("onnxruntime", ())), "onnxruntime")
    try:
        version, numpy = metadata.version(build), metadata.version("numpy")
    except metadata.PackageNotFoundError:
        version = numpy = ""
    cause = f"ONNX Runtime is installed but does not work: {reason.rstrip('.')}."
    if overlap := find_overlap():
        return MissingRuntimeError(f"{cause} {overlap.cause}", overlap.remedy)
    if version.startswith("1.") and releases.parse(version) < releases.NUMPY_2 and not numpy.startswith("1."):
        return MissingRuntimeError(
            f"{cause} {build} {version} is built for numpy 1, and numpy {numpy} is installed.",
            f'Run `pip install "numpy<2"`, or `pip install --upgrade {build}`.',
        )
    pinned = f"{build}=={version}" if version else build
    return MissingRuntimeError(cause, f"Run `pip install --force-reinstall {pinned}`.")
