"""The only subpackage that imports onnxruntime.

Modules named `*_jobs` run in a worker: ORT crashes on faulty libraries, and some builds crash when asked
for their kernels.
"""

from __future__ import annotations

import importlib.util
import os
from typing import Any

from ortintrospect.errors import MissingRuntimeError

_REMEDY = (
    "Install one build of it: `pip install onnxruntime` (this package's `cpu` extra)"
    " or `pip install onnxruntime-gpu` (its `gpu` extra)."
)


def is_installed() -> bool:
    """Whether onnxruntime is there, without importing it."""
    return importlib.util.find_spec("onnxruntime") is not None


def require(purpose: str) -> None:
    """`purpose` is the subject of a sentence, like "Listing built-in ops"."""
    if not is_installed():
        raise MissingRuntimeError(f"{purpose} needs ONNX Runtime, which is not installed.", _REMEDY)


def load() -> Any:
    """The onnxruntime module."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise MissingRuntimeError(f"ONNX Runtime cannot be imported: {error}.", _REMEDY) from None
    return onnxruntime
