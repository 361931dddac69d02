"""Ops that are Python functions, declared with `@onnx_op` of onnxruntime-extensions."""

import inspect
import os
import sys
from contextlib import suppress

from ortintrospect._process import PythonOp

_MODULE = "onnxruntime_extensions._ocos"


def python_ops(library: str) -> dict[str, PythonOp]:
    """By op name, if `library` is the one that registers them. The package has no public list of them."""
    found = {}
    with suppress(AttributeError, KeyError, OSError):
        module = sys.modules[_MODULE]
        if os.path.samefile(module.get_library_path(), library):
            for declared in module.Opdef._odlist.values():
                found[declared.op_type] = _describe(declared.body)
    return found


def _describe(function: object) -> PythonOp:
    """It is called with the inputs in order, and the attributes as keywords."""
    names = []
    if callable(function):
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(function).parameters.values()
            names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    doc = inspect.getdoc(function) if inspect.isroutine(function) else None
    return PythonOp(tuple(names), doc or "")
