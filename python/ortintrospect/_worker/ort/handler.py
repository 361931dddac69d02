"""The steps that an application takes with a library, in real ONNX Runtime. Runs in a worker.

The worker imports ORT once. Each library then lives in a fork, so that a crash costs no second import and
one library cannot affect another.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ortintrospect import _native
from ortintrospect import _ort as runtime
from ortintrospect._process.linux.fork import Fork
from ortintrospect._util.text import decode, encode
from ortintrospect._worker import server as inside
from ortintrospect._worker.library.registration import import_all

_FATAL_ONLY = 4

_fork: Fork | None = None
_options: list[Any] = []  # in the fork: one for each registration


def prepare(model: bytes) -> tuple[str, list[str], list[str], set[tuple[str, str]]]:
    """The fields of an `Installed`. Loading `model` does ORT's own set-up once for all forks."""
    inside.stage("starting")
    ort = runtime.load()
    ort.InferenceSession(model, _new_options(), providers=["CPUExecutionProvider"])
    schemas = ort.capi.onnxruntime_pybind11_state.get_all_operator_schema()
    builtins = {(schema.domain, schema.name) for schema in schemas}
    return ort.__version__, ort.get_available_providers(), ort.get_all_providers(), builtins


def step(
    is_first: bool, timeout: float, name: str, arguments: Sequence[object]
) -> tuple[str | None, str | None]:
    """How the process ended, if it did, and ORT's message, if it refused. A first step gets a new fork."""
    global _fork
    if _fork and is_first:
        _fork.close()
    if _fork is None or is_first:
        _fork = Fork(_attempt)
    ended = _fork.call(name, arguments, timeout=timeout)
    return ended.how, ended.result


def _attempt(name: str, arguments: Sequence[Any]) -> str | None:
    try:
        steps: dict[str, Any] = {"register": _register, "load": _load, "unload": _options.clear}
        steps[name](*arguments)
    except UnicodeDecodeError as error:  # the binding could not decode the library's message
        return decode(error.object)
    except Exception as error:  # ORT's exceptions have no common root
        return str(error) or type(error).__name__
    finally:
        _native.flush_output()
    return None


def _new_options() -> Any:
    ort = runtime.load()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    # Constant folding would run the kernel on made-up data.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def _register(path: str, imports: Sequence[str]) -> None:
    import_all(imports)
    _options.append(_new_options())
    _options[-1].register_custom_ops_library(encode(path))


def _load(model: bytes, provider: str) -> None:
    """Make and release a session from every registration so far."""
    for options in _options:
        runtime.load().InferenceSession(model, options, providers=[provider], enable_fallback=False)
