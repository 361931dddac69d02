"""Custom ops in the onnx package's registry of schemas, for the length of a block."""

from __future__ import annotations

import atexit
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import onnx
from onnx.onnx_cpp2py_export import defs as native

from ortintrospect._analysis import ShapeFunctions, shape_error
from ortintrospect._binary import installed_or_newest
from ortintrospect._features.onnx import hooks
from ortintrospect._features.onnx.hooks import Key
from ortintrospect._features.onnx.inference import Inputs, infer
from ortintrospect._features.onnx.schema import to_onnx
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._util import Source, printable
from ortintrospect.errors import InputError
from ortintrospect.library import Library, Target
from ortintrospect.schema import Op
from ortintrospect.values import TensorType, Value

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ortintrospect._scan import LoadKeywords

_TAKES_INFERENCE = hasattr(onnx.defs.OpSchema, "set_type_and_shape_inference_function")  # from onnx 1.19


class _Shapes:
    """A library's shape functions, in one worker that starts when it is first needed."""

    def __init__(self, source: Source, timeout: float | None) -> None:
        self._functions = ShapeFunctions(source, timeout, installed_or_newest())
        self._lock = threading.Lock()
        self.users = 0  # registered ops

    def __call__(
        self, op: Op, inputs: Inputs, attributes: Mapping[str, Value], outputs: int
    ) -> tuple[TensorType, ...]:
        with self._lock:
            if not self.users:  # a copy of the schema has outlived its block
                return ()
            answer = self._functions.ask(op, inputs, attributes, outputs)
        if answer.has_failed:
            raise shape_error(op, answer.result)
        return tuple(answer.outputs)

    def release(self) -> None:
        with self._lock:
            self.users -= 1
            if not self.users:
                self._functions.close()


@dataclass
class _Entry:
    op: Op
    shapes: _Shapes | None
    blocks: int = 1


# onnx has one registry per process, so blocks that overlap, in one thread or several, share these.
_lock = threading.RLock()
_entries: dict[Key, _Entry] = {}
_open_ops: dict[Key, Op] = {}
_hooks = ExitStack()


@contextmanager
def registered_in_onnx(
    *libraries: Target, timeout: float | None = None, **options: Unpack[LoadKeywords]
) -> Iterator[tuple[Library, ...]]:
    """Make the libraries' ops known to onnx's checker and shape inference, and to what builds on them.

    An op that onnx knows already, or cannot describe, is left out with a warning. Yields the libraries.
    """
    if not libraries:
        raise InputError("registered_in_onnx was given no library.", "Give a path, a Library or a manifest.")
    old_onnx, upgrade = f"onnx {onnx.__version__}", 'Upgrade it: pip install "onnx>=1.19"'
    if not hasattr(onnx.defs, "register_schema"):
        raise InputError(f"{old_onnx} cannot register a schema.", upgrade)
    if not _TAKES_INFERENCE:
        warnings.warn(f"{old_onnx} can check custom ops, but not infer their types. {upgrade}", stacklevel=3)
    scanned = resolve(libraries, ScanOptions(timeout=timeout, **options))
    with ExitStack() as held:
        for library in scanned:
            shapes = _Shapes(library.source, timeout) if library.source else None
            for op in library.ops:
                try:
                    _acquire(op, shapes if op.has_shape_function else None)
                except InputError as error:
                    warnings.warn(printable(f"{error.cause} It is left out."), stacklevel=3)
                else:
                    held.callback(_release, (op.domain, op.name))
        yield scanned


def _acquire(op: Op, shapes: _Shapes | None) -> None:
    key = (op.domain, op.name)
    with _lock:
        if (entry := _entries.get(key)) and entry.op == op:
            entry.blocks += 1
            return
        schema = to_onnx(op)
        if onnx.defs.has(op.name, op.domain):
            raise InputError(f"{op.origin} has {op.qualified_name}, for which onnx has a schema already.")
        if _TAKES_INFERENCE:
            schema.set_type_and_shape_inference_function(partial(infer, op, shapes))
        _register(schema)
        if not _entries:
            _hooks.enter_context(hooks.hooked(_open_ops))
        _entries[key] = _Entry(op, shapes)
        if shapes:
            shapes.users += 1
        if hooks.is_open(op):
            _open_ops[key] = op


def _register(schema: onnx.defs.OpSchema) -> None:
    """onnx widens a domain's opsets to hold a schema, which would change `onnx_opset_version()`."""
    before = native.schema_version_map().get(schema.domain)
    try:
        onnx.defs.register_schema(schema)
    except onnx.defs.SchemaError as error:
        raise InputError(f"onnx refuses the schema of {schema.name}: {error}.") from None
    finally:
        if before and before != native.schema_version_map()[schema.domain]:
            native.set_domain_to_version(schema.domain, *before)


def _release(key: Key) -> None:
    with _lock:
        if (entry := _entries.get(key)) is None:
            return
        entry.blocks -= 1
        if entry.blocks:
            return
        del _entries[key]
        _open_ops.pop(key, None)
        if not _entries:
            _hooks.close()
        if entry.shapes:
            entry.shapes.release()
        if onnx.defs.has(entry.op.name, entry.op.domain):
            onnx.defs.deregister_schema(entry.op.name, entry.op.since_version, entry.op.domain)


@atexit.register
def _release_all() -> None:
    """A Python inference function that is still registered at exit hangs or crashes some releases of onnx."""
    while _entries:
        _release(next(iter(_entries)))
