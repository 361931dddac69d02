"""An op as a function on arrays."""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ortintrospect._features.calling.model_nodes import Preset, preset_from
from ortintrospect._features.calling.sessions import Sessions
from ortintrospect._output import PythonSignature, docstring_of, signature_of
from ortintrospect._process import Array
from ortintrospect._runtime import make_call, to_arrays
from ortintrospect._semantics import (
    attribute_values,
    check_values,
    require_attributes,
    without_trailing_blanks,
)
from ortintrospect._util import NUMPY_DTYPES, shortened
from ortintrospect.errors import ArgumentError
from ortintrospect.schema import Op
from ortintrospect.values import Value, show_value

if TYPE_CHECKING:
    from ortintrospect._features.calling.model_nodes import NodeSource

_MOST_PLANS = 256
_PLAIN_DTYPES = frozenset(np.dtype(name) for name in NUMPY_DTYPES.values() if name != "object")


class _Plan(NamedTuple):
    """All that a repeated call needs."""

    session: bytes
    feeds: tuple[tuple[str, int], ...]  # each with its place among the inputs


class OpFunction:
    """An op of `load_ops`. It takes the inputs in order, and the attributes as keywords.

    It gives an array, or a tuple of them. `_outputs` is their number or a list of their dtypes, `_provider`
    the execution provider, and `_opset` the version at which the op's domain is imported.
    """

    def __init__(self, op: Op, sessions: Sessions, name: str, preset: Preset | None = None) -> None:
        self.op = op
        self._sessions, self._preset = sessions, preset or Preset({}, None)
        self._signature = signature_of(op)
        self._places = {each.name: i for i, each in enumerate(self._signature.inputs) if not each.is_variadic}
        self._plans: dict[object, _Plan] = {}
        self.__name__ = self.__qualname__ = name
        self.__doc__ = docstring_of(op, self._signature)
        self.__signature__ = _inspectable(self._signature, self._preset.attributes)

    def __call__(self, /, *inputs: Any, **keywords: Any) -> Any:
        """This is on the path of every call, which may take ONNX Runtime as little as 4 microseconds."""
        key: list[object] = []
        for name, value in keywords.items():
            if name in self._places:
                return self(*self._by_position(inputs, keywords), **keywords)
            # As keys, 1 equals 1.0 and 0.0 equals -0.0. As attributes they differ.
            key += name, type(value), value if type(value) in (str, bytes, int) else _frozen(value)
        for value in inputs:
            if type(value) is not np.ndarray or value.dtype not in _PLAIN_DTYPES:
                return self._call_converted(inputs, keywords, key)
            key += value.dtype, value.shape
        return self._run(inputs, keywords, tuple(key))

    def with_attributes(self, source: NodeSource, node: str | None = None) -> OpFunction:
        """The same op with the attributes, and the number of outputs, of a real node. Keywords override them.

        `source` is an `onnx.NodeProto`, a mapping of attributes, or a model, in which `node` names the node
        if several differ. A node's attributes are passed on even if the op was not seen to read them.
        """
        if isinstance(source, Mapping):
            source = self._by_attribute(source)
        return OpFunction(self.op, self._sessions, self.__name__, preset_from(self.op, source, node))

    def __get__(self, instance: object, owner: type | None = None) -> OpFunction:
        """Having this makes `help` and IPython treat it as a function, and so show its signature."""
        return self

    def __repr__(self) -> str:
        return f"<OpFunction {shortened(str(self.op))}>"

    def _by_position(self, inputs: Sequence[object], keywords: dict[str, object]) -> list[object]:
        """Moves the inputs out of `keywords`."""
        values = list(inputs)
        for name, place in self._places.items():
            if name in keywords and place < len(inputs):
                raise ArgumentError(
                    f"{self.op.qualified_name} was given its input {name} twice.", "Give it once."
                )
            if name in keywords:
                values += [*[None] * (place - len(values)), keywords.pop(name)]
        return values

    def _by_attribute(self, keywords: Mapping[str, object]) -> dict[str, object]:
        """The keywords under the attributes' own names: `lambda` for `lambda_`."""
        names = {each.name: each.attribute.name for each in self._signature.keywords}
        given = {}
        for keyword, value in keywords.items():
            if (name := names.get(keyword, keyword)) in given:
                raise ArgumentError(
                    f"{self.op.qualified_name} was given its attribute {name} twice.", "Give it once."
                )
            given[name] = value
        return given

    def _call_converted(
        self, inputs: Sequence[object], keywords: Mapping[str, Any], key: list[object]
    ) -> Any:
        values = without_trailing_blanks(self.op.inputs, inputs)
        check_values(self.op, "input", values)
        arrays = to_arrays(self.op, values)
        kinds = [None if array is None else (array.dtype, array.shape) for array in arrays]
        return self._run(arrays, keywords, (*key, *kinds))

    def _run(self, arrays: Sequence[Array | None], keywords: Mapping[str, Any], key: object) -> Any:
        plan, outputs = self._plans.get(key), None
        while outputs is None:
            plan = plan or self._plan(arrays, dict(keywords), key)
            feeds = {}
            for name, place in plan.feeds:
                feeds[name] = arrays[place]
            outputs, plan = self._sessions.run(self.op, plan.session, feeds), None
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _plan(self, arrays: Sequence[Array | None], keywords: dict[str, Any], key: object) -> _Plan:
        op, preset = self.op, self._preset
        outputs, asked, opset = (keywords.pop(name, None) for name in ("_outputs", "_provider", "_opset"))
        given = self._by_attribute(keywords)
        kept = {name: value for name, value in preset.attributes.items() if name not in given}
        require_attributes(op, attributes := kept | attribute_values(op, given))
        check_values(op, "input", arrays)
        provider = self._sessions.choose_provider(op, asked)
        outputs = preset.outputs if outputs is None else outputs
        call = make_call(op, arrays, attributes, outputs, provider, opset)
        check_values(op, "output", call.outputs)
        plan = _Plan(self._sessions.open(call), tuple(call.fed.items()))
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        if not call.constants:  # The key lacks a constant's values.
            self._plans[key] = plan
        return plan


def _frozen(value: object) -> object:
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return object()  # It matches no earlier call, and is refused with the reason.


class _Shown(str):
    """A default as a signature shows it. The value itself may be a whole vocabulary."""

    __repr__ = str.__str__


def _inspectable(signature: PythonSignature, preset: Mapping[str, Value]) -> inspect.Signature:
    Parameter = inspect.Parameter
    parameters = []
    for each in signature.inputs:
        if each.is_variadic:
            parameters.append(Parameter(each.name, Parameter.VAR_POSITIONAL))
        else:
            default = None if each.has_default else Parameter.empty
            parameters.append(Parameter(each.name, Parameter.POSITIONAL_OR_KEYWORD, default=default))
    for keyword in signature.keywords:
        shown: object = Parameter.empty if keyword.is_required else keyword.default
        if keyword.attribute.name in preset:
            shown = _Shown(show_value(preset[keyword.attribute.name], 30))
        parameters.append(Parameter(keyword.name, Parameter.KEYWORD_ONLY, default=shown))
    return inspect.Signature(parameters)
