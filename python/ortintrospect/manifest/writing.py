"""The data model as JSON. The dataclasses' fields are the manifest's keys."""

import dataclasses
import functools
import json
import math
from collections.abc import Mapping
from typing import Any

from ortintrospect._util import FrozenMap
from ortintrospect.schema import Kernel
from ortintrospect.values import Tensor

_WIDTH = 110


def to_json(value: object) -> Any:
    """JSON has no infinity and no NaN, so those become `{"float": "inf"}` and the like."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, Tensor):
        content = {"strings": list(value.strings)} if value.element == "string" else {"hex": value.data.hex()}
        return {"element": value.element, "shape": list(value.shape), **content}
    if isinstance(value, Kernel) and not value.keeps_private:
        value = _without_private(value)
    kind: type = type(value)
    items = ((name, getattr(value, name), unset) for name, unset in _keys(kind))
    return {
        name: to_json(item) for name, item, unset in items if unset is dataclasses.MISSING or item != unset
    }


def _without_private(kernel: Kernel) -> Kernel:
    """Leave out each node that has a value of the user's. A part of such a node would not work."""
    if kernel.private:
        kernel = dataclasses.replace(kernel, example=None)
    if kernel.working_call and kernel.working_call.is_private:
        kernel = dataclasses.replace(kernel, working_call=None)
    if not kernel.readings:
        return kernel
    readings = FrozenMap(
        (name, dataclasses.replace(each, values=None, without=()) if each.is_private else each)
        for name, each in kernel.readings.items()
    )
    return dataclasses.replace(kernel, readings=readings)


@functools.cache
def _keys(kind: type) -> list[tuple[str, object]]:
    """Each key, with the value for which it is left out."""
    return [
        (field.name, field.default if field.metadata.get("manifest") == "sparse" else dataclasses.MISSING)
        for field in dataclasses.fields(kind)
        if field.metadata.get("manifest") != "local"
    ]


def render(document: object, indent: str = "") -> str:
    """Indented JSON in which a small object takes one line, so that a diff shows it whole."""
    if not isinstance(document, dict | list) or not document:
        return json.dumps(document)
    items = document.values() if isinstance(document, dict) else document
    is_leaf = not any(isinstance(item, dict) or (isinstance(item, list) and _nests(item)) for item in items)
    if is_leaf and len(flat := json.dumps(document)) + len(indent) <= _WIDTH:
        return flat
    inner = indent + "  "
    if isinstance(document, list):
        return "[\n" + ",\n".join(inner + render(item, inner) for item in document) + f"\n{indent}]"
    lines = (f"{inner}{json.dumps(key)}: {render(item, inner)}" for key, item in document.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _nests(items: list[object]) -> bool:
    return bool(items) and isinstance(items[0], dict)
