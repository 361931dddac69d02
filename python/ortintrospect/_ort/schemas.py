"""The ops that the installed ONNX Runtime has built in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ortintrospect import _ort as runtime
from ortintrospect._process.worker import Worker
from ortintrospect.errors import CrashError, WorkerError, WorkerTimeoutError
from ortintrospect.schema import Op

if TYPE_CHECKING:
    from ortintrospect.library import Target

_JOB = "ortintrospect._worker.ort.schemas:list_ops"


@dataclass(frozen=True)
class Builtins:
    version: str  # of ONNX Runtime
    ops: tuple[Op, ...]  # every version, by domain, name and version
    kernels_unknown: str | None = None  # why; the ops' empty `kernels` then mean "unknown", not "none"


_known: Builtins | None = None


def read_builtins(timeout: float | None = None) -> Builtins:
    """Ask ORT in a worker, once per process."""
    global _known
    if _known:
        return _known
    runtime.require("Listing the built-in ops")
    try:
        found = _ask(timeout, kernels=True)
    except WorkerError as error:
        if "kernels" not in error.stage:
            raise
        found = _ask(timeout, kernels=False)
        what = f"crashes with {error.how}" if isinstance(error, CrashError) else "does not answer in time"
        found = Builtins(found.version, found.ops, f"ONNX Runtime {found.version} {what} when asked for them")
        if isinstance(error, WorkerTimeoutError):  # a longer timeout may do better
            return found
    _known = found
    return found


def _ask(timeout: float | None, *, kernels: bool) -> Builtins:
    with Worker("ONNX Runtime", timeout) as worker:
        return Builtins(*worker.call(_JOB, kernels))


def builtin_ops(timeout: float | None = None) -> tuple[Op, ...]:
    """Every version of every built-in op. See `Builtins.kernels_unknown` before trusting empty kernels."""
    return read_builtins(timeout).ops


def get_all_operator_schema(*libraries: Target, timeout: float | None = None) -> list[Any]:
    """ORT's own `get_all_operator_schema()`, then an object with the same fields for each custom op."""
    from ortintrospect import _scan as scanner
    from ortintrospect._onnx.ort_schemas import imitate

    runtime.require("get_all_operator_schema")
    scanned = scanner.resolve(libraries, timeout=timeout) if libraries else ()
    binding = runtime.load().capi.onnxruntime_pybind11_state
    custom = [imitate(op, binding.schemadef.OpSchema) for library in scanned for op in library.ops]
    return [*binding.get_all_operator_schema(), *custom]
