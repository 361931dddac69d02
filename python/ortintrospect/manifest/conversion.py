"""Between the data model and JSON. The dataclasses' fields are the manifest's keys.

Reading checks the JSON against their annotations, and ignores keys that it does not know.
"""

import dataclasses
import functools
import math
import re
import sys
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from ortintrospect import limits
from ortintrospect._util import FrozenMap, Named, elements, is_utf8
from ortintrospect.errors import InputError
from ortintrospect.library import Demands
from ortintrospect.schema import Attribute, Item, Kernel, ListedTensor, Op, Parameter, WorkingCall
from ortintrospect.values import ATTRIBUTE_TYPES, Tensor, Value, to_value, type_of

T = TypeVar("T")
_Reader = Callable[[Any], Any]

_MOST_AXES = 32
_WORDS = {str: "a string", int: "an integer", bool: "true or false", list: "a list", dict: "an object"}


class MisfitError(Exception):
    """The JSON does not fit the data model. `place` says where, like `libraries[0].ops[2].name`."""

    steps = ""

    @property
    def place(self) -> str:
        return self.steps.removeprefix(".") or "the top"


def to_json(value: object) -> Any:
    """Convert a record or a value. JSON has no infinity or NaN, so one becomes like `{"float": "inf"}`."""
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
    kernel = dataclasses.replace(
        kernel, results=tuple(call for call in kernel.results if not call.is_private)
    )
    if not kernel.readings:
        return kernel
    readings = FrozenMap(
        (name, dataclasses.replace(each, values=None, without=()) if each.is_private else each)
        for name, each in kernel.readings.items()
    )
    return dataclasses.replace(kernel, readings=readings)


@functools.cache
def _keys(kind: type) -> list[tuple[str, object]]:
    """List a record's keys, each with the value for which it is left out."""
    return [
        (field.name, field.default if field.metadata.get("manifest") == "sparse" else dataclasses.MISSING)
        for field in dataclasses.fields(kind)
        if field.metadata.get("manifest") != "local"
    ]


def from_json(kind: type[T], document: object) -> T:
    """Make a record of the class `kind` from parsed JSON. Raises `MisfitError`."""
    result: T = _reader(typing.cast(Any, kind))(document)
    return result


def _at(step: str | int, read: _Reader, item: object) -> Any:
    """Read the item at a key or an index, and add that step to the place of an error."""
    try:
        return read(item)
    except MisfitError as error:
        error.steps = (f"[{step}]" if isinstance(step, int) else f".{step}") + error.steps
        raise


def _expect(kind: type[T], item: object) -> T:
    if type(item) is not kind:
        raise MisfitError(f"expected {_WORDS[kind]}, found {'null' if item is None else f'{item!r:.40}'}")
    if isinstance(item, str) and not item.isascii():
        try:
            item.encode("utf-8", "surrogateescape")
        except UnicodeError:
            raise MisfitError("the string holds half of a surrogate pair") from None
    return typing.cast(T, item)


@functools.cache
def _reader(kind: Any) -> _Reader:
    """Make the function that reads a value with the annotation `kind`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind == Value:
        return _value
    if kind == Item:
        return _item
    if origin in (types.UnionType, typing.Union):
        read = _value if Tensor in arguments else _reader(arguments[0])
        return lambda item: None if item is None else read(item)
    if origin is Literal:
        return functools.partial(_choice, arguments)
    if origin is FrozenMap:
        read = _reader(arguments[0])
        return lambda item: FrozenMap(
            (_expect(str, k), _at(k, read, v)) for k, v in _expect(dict, item).items()
        )
    if origin in (tuple, Named):
        length = len(arguments) if origin is tuple and arguments[-1] is not ... else None
        return functools.partial(_sequence, origin, _reader(arguments[0]), length)
    return _record(kind) if dataclasses.is_dataclass(kind) else functools.partial(_expect, kind)


def _choice(allowed: tuple[str, ...], item: object) -> object:
    if item not in allowed:
        raise MisfitError(f"expected one of {', '.join(allowed)}, found {item!r:.40}")
    return item


def _sequence(kind: Any, read: _Reader, length: int | None, item: object) -> object:
    items = _expect(list, item)
    if length not in (None, len(items)):
        raise MisfitError(f"expected {length} items, found {len(items)}")
    return kind([_at(index, read, each) for index, each in enumerate(items)])


def _record(kind: Any) -> _Reader:
    """Make the function that reads a dataclass."""
    fields = [field for field in dataclasses.fields(kind) if field.metadata.get("manifest") != "local"]
    scope = vars(sys.modules[kind.__module__])
    hints = typing.get_type_hints(
        type("Stored", (), {"__annotations__": {f.name: f.type for f in fields}}), scope
    )
    readers = [(field.name, _reader(hints[field.name])) for field in fields]
    needed = [field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING]
    finish = _FINISHERS.get(kind, lambda record: record)

    def read(item: object) -> object:
        given = _expect(dict, item)
        for name in needed:
            if name not in given:
                raise MisfitError(f'the key "{name}" is missing')
        return finish(kind(**{name: _at(name, each, given[name]) for name, each in readers if name in given}))

    return read


def _value(item: object) -> Value:
    """Read an attribute's value."""
    if isinstance(item, dict):
        if item.get("float") in ("inf", "-inf", "nan"):
            return math.nan if item["float"] == "nan" else float(item["float"])
        return _tensor(item)
    if isinstance(item, list):
        if any(isinstance(each, list) for each in item):
            raise MisfitError("a list of values cannot hold a list")
        item = [_at(index, _value, each) for index, each in enumerate(item)]
    return _expect(str, item) if isinstance(item, str) else _converted(item, None)


def _item(item: object) -> Item:
    """Read an element of a `ListedTensor`. Unlike an attribute, it may be a double."""
    if isinstance(item, dict) and item.get("float") in ("inf", "-inf", "nan"):
        return math.nan if item["float"] == "nan" else float(item["float"])
    if isinstance(item, int | float) and not isinstance(item, bool):
        return item
    return _expect(str, item)


def _converted(item: object, wanted: str | None) -> Value:
    try:
        return to_value(item, wanted)
    except (InputError, OverflowError):
        raise MisfitError(f"{item!r:.40} is not an attribute's value") from None


def _tensor(item: dict[str, object]) -> Tensor:
    element = _at("element", functools.partial(_choice, tuple(elements.NUMBERS)), item.get("element"))
    shape = _at("shape", _reader(tuple[int, ...]), item.get("shape"))
    strings = _at("strings", _reader(tuple[str, ...]), item.get("strings", []))
    try:
        data = bytes.fromhex(_at("hex", _reader(str), item.get("hex", "")))
    except ValueError:
        raise MisfitError('"hex" is not hexadecimal') from None
    size = math.prod(shape)
    expected = (size, 0) if element == "string" else (0, (size * elements.BITS[element] + 7) // 8)
    if (len(strings), len(data)) != expected or not all(0 <= dim < 2**63 for dim in shape):
        raise MisfitError("the tensor's content does not fit its shape")
    return Tensor(element, shape, data, strings)


def _attribute(attribute: Attribute) -> Attribute:
    """Check the type, and convert the default to it: other tools write the float 1.0 as 1."""
    if attribute.type is not None:
        _at("type", functools.partial(_choice, ATTRIBUTE_TYPES), attribute.type)
    if attribute.default is None or attribute.type is None:
        return attribute
    default = _at("default", lambda item: _converted(item, attribute.type), attribute.default)
    if type_of(default) != attribute.type and not (default == () and attribute.type.endswith("s")):
        raise MisfitError(f"the default is not of the type {attribute.type}")
    return dataclasses.replace(attribute, default=default)


def _kernel(kernel: Kernel) -> Kernel:
    for side, options in ((kernel.inputs, kernel.input_options), (kernel.outputs, kernel.output_options)):
        if len(options) not in (0, len(side)):
            raise MisfitError("the options and the types differ in number")
    if any(name not in (kernel.example or ()) for call in kernel.results for name in call.from_example):
        raise MisfitError('one of "results" takes an attribute from "example", which lacks it')
    working = kernel.working_call.attributes if kernel.working_call else ()
    if any(name not in working for call in kernel.results for name in call.from_working_call):
        raise MisfitError('one of "results" takes an attribute from "working_call", which lacks it')
    if not all(call.outputs for call in kernel.results):
        raise MisfitError('one of "results" has no outputs')
    return kernel


def _demands(demands: Demands) -> Demands:
    if not all(re.fullmatch(r"[0-9]{1,10}(\.[0-9]{1,10})*", each) for each in demands.floors.values()):
        raise MisfitError('"floors" holds what is not a version, like "2.28"')
    if not all(re.fullmatch(r"[0-9]{1,10}[af]?", each) for each in (*demands.cuda_cubins, *demands.cuda_ptx)):
        raise MisfitError('"cuda_cubins" or "cuda_ptx" holds what is not an architecture, like "86" or "90a"')
    return demands


def _op(op: Op) -> Op:
    if max(len(op.inputs), len(op.outputs)) > limits.PARAMETERS:
        raise MisfitError(f"more than the limit of {limits.PARAMETERS:,} inputs or outputs")
    return op


def _parameter(parameter: Parameter) -> Parameter:
    if not parameter.types:
        raise MisfitError('"types" is empty')
    return parameter


def _working_call(call: WorkingCall) -> WorkingCall:
    if not all(isinstance(each, Tensor | None) for each in call.inputs):
        raise MisfitError('"inputs" holds what is neither a tensor nor null')
    return call


def _listed_tensor(tensor: ListedTensor) -> ListedTensor:
    _at("element", functools.partial(_choice, tuple(elements.NUMBERS)), tensor.element)
    is_small = len(tensor.shape) <= _MOST_AXES and math.prod(filter(None, tensor.shape)) < 2**32
    if not is_small or min(tensor.shape, default=0) < 0 or math.prod(tensor.shape) != len(tensor.items):
        raise MisfitError("the tensor's items do not fit its shape")
    for index, item in enumerate(tensor.items):
        if not _fits(item, tensor.element):
            raise MisfitError(f"items[{index}] is {item!r:.40}, which is no {tensor.element}")
    return tensor


def _fits(item: Item, element: str) -> bool:
    if element == "string" or isinstance(item, str):
        return element == "string" and isinstance(item, str) and is_utf8(item)
    if elements.is_float(element):
        return isinstance(item, float) or abs(item) < 2**1000
    bits = 1 if element == "bool" else elements.BITS[element]
    least = -(2 ** (bits - 1)) if element.startswith("int") else 0
    return isinstance(item, int) and least <= item < least + 2**bits


# What the annotations cannot say about a record. Each function checks one, and returns it.
_FINISHERS: dict[type, _Reader] = {
    WorkingCall: _working_call,
    ListedTensor: _listed_tensor,
    Attribute: _attribute,
    Demands: _demands,
    Kernel: _kernel,
    Op: _op,
    Parameter: _parameter,
}
