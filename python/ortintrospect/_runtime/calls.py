"""A call of one op: checking its arguments against the op's kernels, and the node and model that run it.

`load_ops`, `run_op`, `opcheck` and the fuzzer all describe their calls with `OpCall`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
from numpy.typing import DTypeLike

from ortintrospect._binary import installed_or_newest
from ortintrospect._model import CustomNode
from ortintrospect._process import Array
from ortintrospect._runtime import installed_runtime
from ortintrospect._runtime.arrays import Numbers, convert_input, is_numpy_type, read_input, type_of
from ortintrospect._semantics import (
    arity,
    exact_value,
    kernels,
    needs,
    releases,
    typed_value,
    warn_if_ignored,
    without_trailing_blanks,
)
from ortintrospect._util import (
    ANY,
    NUMPY_DTYPES,
    count,
    did_you_mean,
    element_name,
    elements,
    has_dtype,
    is_float,
    near,
    warn_caller,
)
from ortintrospect.errors import ArgumentError, InputError
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Kernel, Op
from ortintrospect.values import Tensor, TensorType, Value, to_tensor

INFERRED = ""  # as an output's type: the model declares none, and ORT infers it

_Given = Sequence[Array | Numbers | None]


class Declared(Enum):
    """How much of its inputs' shapes a model declares. With less, one session serves more calls."""

    NOTHING = auto()
    RANKS = auto()
    SHAPES = auto()


@dataclass(frozen=True, eq=False)
class OpCall:
    """One node of an op, with the values of its inputs.

    None leaves an input or output out. An output of the type `ANY` is declared with the first input's type.
    """

    op: Op
    kernel: Kernel
    inputs: tuple[Array | None, ...]
    outputs: tuple[str | None, ...]
    attributes: Mapping[str, Value] = field(default_factory=dict)
    constants: frozenset[int] = frozenset()  # the inputs that are initializers
    opset: int | None = None

    def given(self) -> Iterator[tuple[int, Array]]:
        """Yield each input that is present, with its index."""
        return ((index, array) for index, array in enumerate(self.inputs) if array is not None)

    @property
    def fed(self) -> dict[str, int]:
        """The index of each input that is fed at run time, by its name in the model."""
        return {f"input{index}": index for index, _ in self.given() if index not in self.constants}

    @property
    def feeds(self) -> dict[str, Array]:
        arrays = dict(self.given())
        return {name: arrays[index] for name, index in self.fed.items()}

    @property
    def weights(self) -> dict[str, Array]:
        """The inputs that are initializers, by their names in the model."""
        return {f"input{index}": array for index, array in self.given() if index in self.constants}

    def input_types(self, declared: Declared = Declared.SHAPES) -> list[TensorType | None]:
        return _types_of(self.inputs, declared)

    def output_types(self) -> list[TensorType | None]:
        first = next((type_of(array) for _, array in self.given()), "tensor(float)")
        names: dict[str, str | None] = {ANY: first, INFERRED: None}
        return [None if kind is None else TensorType(names.get(kind, kind)) for kind in self.outputs]

    def node(self, declared: Declared = Declared.SHAPES) -> CustomNode:
        """Return the node that makes this call. `serialize` turns it into a model."""
        inputs: list[TensorType | Tensor | None] = [*self.input_types(declared)]
        for index, array in self.given():
            if index in self.constants:
                inputs[index] = to_tensor(array)
        return CustomNode(self.op, inputs, self.output_types(), self.attributes)


def _types_of(
    arrays: Sequence[Array | None], declared: Declared = Declared.SHAPES
) -> list[TensorType | None]:
    def declare(array: Array) -> TensorType:
        shapes = {Declared.NOTHING: None, Declared.RANKS: (None,) * array.ndim}
        return TensorType(type_of(array), shapes.get(declared, array.shape))

    return [None if array is None else declare(array) for array in arrays]


def make_call(
    op: Op,
    arrays: Sequence[Array | None],
    attributes: Mapping[str, Value],
    outputs: object,
    provider: str,
    opset: int | None = None,
) -> OpCall:
    """Choose the kernel and the output types for a user's call. Raises `InputError` if no kernel fits.

    `outputs` is None, their number or a list of their dtypes. An input that the kernel's constructor reads
    becomes an initializer.
    """
    inputs = _types_of(arrays)
    first = next((k for k in op.kernels if k.provider == provider and kernels.takes(op, k, inputs)), None)
    if first is None:
        given = ", ".join(element_name(value.type or "") if value else "none" for value in inputs)
        raise InputError(
            f"{op.qualified_name} has no {provider} kernel for ({given}).",
            f"Convert the arrays to suit one of: {'; '.join(map(str, op.kernels))}.",
        )
    types = _output_types(op, first, outputs)
    # If no kernel has these outputs, ORT says so when it loads the node.
    kernel = kernels.choose(op, [provider], inputs, [TensorType(kind or None) for kind in types]) or first
    present = {index for index, array in enumerate(arrays) if array is not None}
    constants = frozenset(present.intersection(kernel.constant_inputs))
    call = OpCall(op, kernel, tuple(arrays), tuple(types), attributes, constants, opset)
    _require_types_of_call(call)
    return call


def _output_types(op: Op, kernel: Kernel, given: object) -> list[str]:
    """Return the type of each output, from the user's `_outputs` or else from the kernel."""
    if isinstance(given, Sequence) and given and not isinstance(given, str):
        try:
            return [_type_for(dtype) for dtype in given]
        except TypeError as error:
            raise InputError(f"_outputs is {given!r:.80}: {error}.", "Give a list of numpy dtypes.") from None
    types = arity.spread(kernel.outputs, op.outputs)
    if given is not None:
        if not isinstance(given, int) or given < 1:
            raise InputError(
                f"_outputs is {given!r}.", "Give the number of outputs, or a list of their dtypes."
            )
        types = [arity.at(types, index) for index in range(given)] if types else []
    return [INFERRED if kind == ANY else kind for kind in types]


def _type_for(dtype: DTypeLike | None) -> str:
    if dtype is None:  # numpy would take it for float64.
        raise TypeError("None is no dtype")
    return type_of(np.empty(0, dtype))


def choose_provider(op: Op, asked: str | None, available: Sequence[str]) -> str:
    """Choose the provider for a call: the one that was asked for, or else an available one with a kernel.

    The CPU comes first, so that a test means the same on every machine.
    """
    if not isinstance(asked, str | None):
        raise InputError(f"_provider is {asked!r:.80}.", f"Give one name, like {CPU}.")
    wanted = [asked] if asked else sorted(op.providers, key=lambda name: name != CPU)
    if usable := [name for name in wanted if name in available]:
        return usable[0]
    cause = f"Running {op.qualified_name} needs {' or '.join(wanted)}."
    if overlap := installed_runtime.find_overlap():
        raise InputError(f"{cause} {overlap.cause}", overlap.remedy)
    remedy = f"This ONNX Runtime has {', '.join(available)}. Choose one, or install another build."
    raise InputError(cause, remedy)


def to_arrays(op: Op, inputs: Sequence[object]) -> list[Array | None]:
    """Convert a call's inputs to arrays. Plain numbers take the types of the best overload for them."""
    inputs = without_trailing_blanks(op.inputs, inputs)
    if not arity.takes_inputs(op, inputs):
        number = count(sum(value is not None for value in inputs), "input")
        raise InputError(
            f"{op.qualified_name}{op.signature} was given {number}.",
            "Pass its inputs in order, with None for an optional one that is left out.",
        )
    given = [None if value is None else read_input(value) for value in inputs]
    declared = [parameter.types[0] if len(parameter.types) == 1 else None for parameter in op.inputs]
    try:
        arrays = _as_types(given, declared)
    except InputError:
        if fitted := _fit_to_overloads(op, given):
            return fitted
        raise
    if len(op.kernels) == 1 or any(kernels.takes(op, kernel, _types_of(arrays)) for kernel in op.kernels):
        return arrays
    return _fit_to_overloads(op, given) or arrays


def _fit_to_overloads(op: Op, given: _Given) -> list[Array | None] | None:
    """Convert the inputs for the best overload. Returns None if no overload has such types.

    Raises `InputError` if some have, and none of them holds the values.
    """
    typed = _types_of([None if isinstance(value, Numbers) else value for value in given])
    suitable, refusals = [], []
    for kernel in op.kernels:
        if not kernel.inputs or not kernels.takes(op, kernel, typed):
            continue
        try:
            arrays = _as_types(given, kernel.inputs)
        except InputError as error:
            refusals.append(error)
            continue
        if kernels.takes(op, kernel, _types_of(arrays)):
            suitable.append(arrays)
    if refusals and not suitable:
        causes = " ".join(dict.fromkeys(error.cause for error in refusals))
        remedy = max((error.remedy for error in refusals), key=len)
        raise InputError(f"No kernel of {op.qualified_name} takes these values. {causes}", remedy)
    return min(suitable, key=lambda arrays: _distance(given, arrays), default=None)


def _distance(given: _Given, arrays: Sequence[Array | None]) -> tuple[int, int, float]:
    """Rank an overload's arrays, the best lowest.

    numpy's own types come first, then those that keep integers and floats as they are, then the most precise.
    """
    foreign_types, changed_kinds, rounding = 0, 0, 0.0
    for value, array in zip(given, arrays, strict=True):
        if isinstance(value, Numbers) and array is not None:
            foreign_types += not is_numpy_type(type_of(array))
            changed_kinds += value.has_floats != is_float(element_name(type_of(array)))
            rounding += value.rounding_in(array)
    return foreign_types, changed_kinds, rounding


def _as_types(given: _Given, types: Sequence[str | None]) -> list[Array | None]:
    return [
        None if value is None else convert_input(value, arity.at(types, index))
        for index, value in enumerate(given)
    ]


def to_test_values(op: Op, attributes: Mapping[str, object]) -> dict[str, Value]:
    """Convert the attributes of `run_op` or `opcheck`.

    A test may give a wrong one on purpose, so an attribute that ORT ignores only gets a warning.
    """
    return {name: _test_value(op, name, value) for name, value in attributes.items() if value is not None}


def _test_value(op: Op, name: str, given: object) -> Value:
    if known := op.attributes.get(name):
        with suppress(ArgumentError):
            return typed_value(op, known, given)
    value = exact_value(given, known.type if known else None)
    if known is None and op.attributes_complete:  # ORT ignores it, and the test would run with the default
        hint = did_you_mean(near(name, [attribute.name for attribute in op.attributes], most=1))
        warn_caller(f"{op.qualified_name} was not seen to read the attribute {name}. {hint}".rstrip())
    else:
        warn_if_ignored(op, name, value)
    return value


def require_types_of_library(library: Library) -> None:
    """Raise if the installed ORT is too old for a type of any kernel.

    It would then load no model at all with the library.
    """
    release = installed_or_newest()
    for op in library.ops:
        for kind in dict.fromkeys(kind for kernel in op.kernels for kind in kernel.inputs + kernel.outputs):
            known_from = releases.TENSORS_OF.get(element_name(needs.type_as_registered(kind, release)), 0)
            if release < known_from < releases.NEVER:
                raise _too_old(f"{op.name} of {library.name}", kind, _first_release(kind, kind), release)


def _require_types_of_call(call: OpCall) -> None:
    """Raise if the installed ORT is too old for the type of an input, an output or a tensor attribute."""
    first_releases: list[tuple[str, int]] = []
    sides = (call.kernel.inputs, call.input_types()), (call.kernel.outputs, call.output_types())
    for declared, values in sides:
        for index, value in enumerate(values):
            if declared and value and value.type:
                first_releases.append((value.type, _first_release(value.type, arity.at(declared, index))))
    for attribute in call.attributes.values():
        if isinstance(attribute, Tensor):
            first_releases.append((attribute.element, releases.TENSORS_OF.get(attribute.element, 0)))
    release = installed_or_newest()
    for kind, first in first_releases:
        if release < first < releases.NEVER:
            raise _too_old(f"This call of {call.op.qualified_name}", kind, first, release)


def types_for_any() -> list[str]:
    """List the types that can be fed to an untyped input in the installed ORT, the commonest first."""
    release = installed_or_newest()
    others = [name for name in elements.ML_DTYPES if f"tensor({name})" in elements.ORT_TENSORS]
    names = [name for name in others if has_dtype(name) and _first_release(name, ANY) <= release]
    return [f"tensor({name})" for name in (*NUMPY_DTYPES, *names)]


def _first_release(kind: str, declared: str) -> int:
    """Return the first release that runs a value of the type `kind` in a parameter of type `declared`."""
    if declared == ANY:
        return releases.ANY_TAKES.get(element_name(kind), 0)
    if needs.type_as_registered(kind, releases.OLDEST) != kind:
        return releases.TRANSLATES_TYPE_NUMBERS
    return releases.TENSORS_OF.get(element_name(kind), 0)


def _too_old(subject: str, kind: str, first: int, release: int) -> InputError:
    return InputError(
        f"{subject} uses {element_name(kind)}, for which ONNX Runtime 1.{release} is too old.",
        f"Upgrade ONNX Runtime to 1.{first} or later.",
    )
