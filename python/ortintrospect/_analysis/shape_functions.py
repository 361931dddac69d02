"""Calling a custom op's shape function, and keeping only the part of its answer that holds for every run.

ONNX Runtime shows the function an open dimension as -1. A function that computes with it gives a wrong size,
such as 1 for `n + 2`, and one that copies it often loses its name. So the function is also called with sample
sizes in place of the open dimensions, and a size or a name is kept only if every sample bears it out.
"""

import numbers
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ortintrospect._analysis.values import UNKNOWN, Dimension, Values, cleaned
from ortintrospect._binary import installed_or_newest
from ortintrospect._model import Shape
from ortintrospect._process import Confinement, NodeResult, TrialOutcome
from ortintrospect._scan import LiveLibrary
from ortintrospect._semantics import Types, arity, kernels, needs, releases
from ortintrospect._util import Source, count, elements, printable
from ortintrospect.errors import InputError, ShapeInferenceError
from ortintrospect.schema import Op
from ortintrospect.values import TensorType, Value, numpy_element, to_value, type_of

SIZE_REFUSED = (
    "passes a size below -1 to SetDimensions, as the C++ API's SetOutputShape does for a symbolic"
    f" dimension. From 1.{releases.CHECKS_SIZES} ONNX Runtime refuses that, and goes on without the output's"
    " shape."
)

_Variable = str | tuple[int, int]  # an open dimension's name, or its input and axis if it has none
_Sample = Mapping[_Variable, int]

_LARGE = 1_000_003
_MOST_ALONE = 8  # variables that also get samples of their own


class ShapeAnswer(NamedTuple):
    """What a shape function says of a node. `outputs` is empty if it gave nothing, and `result` says why."""

    as_loaded: NodeResult  # of the call that ORT makes when it loads the model
    result: NodeResult  # the same, but with the sizes accepted that only SetDimensions refuses
    outputs: Sequence[TensorType] = ()  # what holds for every size of the open dimensions
    unset: frozenset[int] = frozenset()  # the outputs for which it sets no shape
    unconfirmed: frozenset[int] = frozenset()  # those with a rank or a size that the samples did not bear out
    was_called: bool = True  # False: it hung on an earlier node, and the results are of that call
    sample_obstacle: str | None = None  # why a sample could not be tried: it was blocked, or one has hung

    @property
    def has_failed(self) -> bool:
        """Whether the function failed on the node, and gave nothing for sample sizes either."""
        return not self.outputs and self.result.outcome is not TrialOutcome.OK


class ShapeFunctions(LiveLibrary):
    """A loaded library whose shape functions get the answers that one release of ORT would give them.

    `call_shape_function` gives one call's raw result, and lets SetDimensions accept every size unless it gets
    other `quirks`. For a node with open dimensions, use `ask`.
    """

    def __init__(
        self,
        source: Source,
        timeout: float | None,
        release: int,
        confinement: Confinement = Confinement.IN_PLACE,
    ) -> None:
        self._exact = releases.api_quirks(release)
        # The shape that the C++ API means by its -2 is still the output's, though ORT refuses it.
        super().__init__(source, timeout, self._exact._replace(checks_sizes=False), confinement)
        # Sample sizes are values of ours, so they need a confined worker even if the user's node does not.
        is_confined = confinement is not Confinement.NONE
        self._confined = None if is_confined else ShapeFunctions(source, timeout, release)
        self._answers: dict[Hashable, ShapeAnswer] = {}
        self._hung: dict[str, NodeResult] = {}
        self._hung_on_sample: set[str] = set()

    def __exit__(self, *exception: object) -> None:
        if self._confined:
            self._confined.close()
        super().__exit__(None, None, None)

    def raw_outputs(
        self, op: Op, inputs: Types, attributes: Mapping[str, Value], outputs: int | None = None
    ) -> tuple[TensorType, ...]:
        """Give the outputs that one call sets, right or wrong. Raises `ShapeInferenceError` if it fails."""
        result = self.call_shape_function(op, inputs, attributes, outputs)
        if result.outcome is not TrialOutcome.OK:
            raise shape_error(op, result)
        return tuple(each or UNKNOWN for each in result.output_types)

    def ask(self, op: Op, inputs: Types, attributes: Mapping[str, Value], outputs: int | None) -> ShapeAnswer:
        """Call the op's function with the inputs, and with sample sizes for their open dimensions.

        Answers are remembered. A function that has hung is not called again, for each call would take the
        whole time limit.
        """
        given = tuple(value and cleaned(value) for value in inputs)
        typed = tuple((name, type_of(value), value) for name, value in attributes.items())
        if (key := (op.qualified_name, given, typed, outputs)) not in self._answers:
            if hung := self._hung.get(op.qualified_name):
                return ShapeAnswer(hung, hung, was_called=False)
            self._answers[key] = self._ask(op, given, attributes, outputs)
        return self._answers[key]

    def _ask(
        self, op: Op, inputs: Values, attributes: Mapping[str, Value], outputs: int | None
    ) -> ShapeAnswer:
        result = as_loaded = self.call_shape_function(op, inputs, attributes, outputs, self._exact)
        if as_loaded.size_was_refused:
            result = self.call_shape_function(op, inputs, attributes, outputs)
        if result.outcome is TrialOutcome.HUNG:
            self._hung[op.qualified_name] = result
        said = _meant_outputs(result)
        if any(value and value.shape is None for value in inputs):
            # The C API shows an input of unknown rank as a scalar, so only the types of the answer count.
            return ShapeAnswer(as_loaded, result, [TensorType(each.type) for each in said])
        if result.outcome in (TrialOutcome.CRASHED, TrialOutcome.HUNG):
            return ShapeAnswer(as_loaded, result)
        trials, obstacle = self._try_samples(op, inputs, attributes, outputs)
        if not said and not trials:
            return ShapeAnswer(as_loaded, result)
        found, unset, unconfirmed = [], set(), set()
        for index, typed in enumerate(said or trials[0][1]):
            claim = said[index].shape if said else None
            seen = [(sample, given[index].shape) for sample, given in trials]
            shape = _confirmed_shape(claim, seen, size_variables(inputs))
            found.append(TensorType(typed.type, shape))
            if claim is None and all(each is None for _, each in seen):
                unset.add(index)
            elif shape is None or _loses_a_size(claim, shape):
                unconfirmed.add(index)
        return ShapeAnswer(
            as_loaded, result, found, frozenset(unset), frozenset(unconfirmed), sample_obstacle=obstacle
        )

    def _try_samples(
        self, op: Op, inputs: Values, attributes: Mapping[str, Value], outputs: int | None
    ) -> tuple[list[tuple[_Sample, list[TensorType]]], str | None]:
        """List each sample that the function accepts, with its outputs. Also returns `sample_obstacle`."""
        library, obstacle = self._confined or self, None
        trials: list[tuple[_Sample, list[TensorType]]] = []
        for sample in _samples(size_variables(inputs)):
            if op.qualified_name in self._hung_on_sample:
                return trials, "it hung"
            result = library.call_shape_function(op, with_sizes(inputs, sample), attributes, outputs)
            if result.blocked:
                obstacle = result.message
            elif result.outcome is TrialOutcome.HUNG:
                self._hung_on_sample.add(op.qualified_name)
                obstacle = "it hung"
            elif given := _meant_outputs(result):
                trials.append((sample, given))
        return trials, obstacle


# Reading one call's result.


def _meant_outputs(result: NodeResult) -> list[TensorType]:
    """Give the outputs of a call that worked, without the scalar shapes that the function did not mean.

    A new type info whose dimensions were never set reads as a scalar's.
    """
    if result.outcome is not TrialOutcome.OK:
        return []
    found = [each or UNKNOWN for each in result.output_types]
    is_sure = "CreateTensorTypeAndShapeInfo" not in result.calls or (
        "SetDimensions" in result.calls and not any(each.shape for each in found)
    )
    return [each if each.shape or is_sure else TensorType(each.type) for each in found]


def leaves_a_type_open(op: Op, result: NodeResult) -> bool:
    """Whether the call did not set an output that may have several types."""
    unset = (arity.at(op.outputs, index) for index, output in enumerate(result.output_types) if not output)
    return any(map(kernels.is_open, unset))


def loses_a_type(op: Op, result: NodeResult) -> bool:
    """Whether SetDimensions refused a size, and that costs an output's type as well as its shape."""
    return result.size_was_refused and leaves_a_type_open(op, result)


def shape_error(op: Op, result: NodeResult) -> ShapeInferenceError:
    """Make the error for a call that failed."""
    cause = f"The shape function of {op.qualified_name} failed: {result.message}"
    remedy = "Check the inputs' number, types and ranks, and the attributes."
    if result.size_was_refused:
        cause = f"The shape function of {op.qualified_name} {SIZE_REFUSED}"
        cause += " Its type is lost too." if loses_a_type(op, result) else ""
        remedy = "Give SetDimensions -1 for a symbolic dimension, and SetSymbolicDimensions its name."
    error = ShapeInferenceError(cause, remedy)
    error.fatal = result.outcome is not TrialOutcome.REFUSED
    return error


# Sample sizes for open dimensions.


def size_variables(inputs: Types) -> list[_Variable]:
    """List the inputs' open dimensions. Those with one name are one variable."""
    found = (
        dim or (index, axis)
        for index, value in enumerate(inputs)
        for axis, dim in enumerate(value.shape or () if value else ())
        if not isinstance(dim, int)
    )
    return list(dict.fromkeys(found))


def with_sizes(inputs: Types, sample: _Sample) -> Values:
    """Give the inputs with the sample's size for each open dimension."""

    def sized(index: int, shape: Shape) -> Shape:
        return tuple(d if isinstance(d, int) else sample[d or (index, axis)] for axis, d in enumerate(shape))

    return tuple(v and TensorType(v.type, sized(index, v.shape or ())) for index, v in enumerate(inputs))


def _samples(names: Sequence[_Variable]) -> Iterator[_Sample]:
    """Yield sizes that are odd and round, small and large, equal and distinct, and ones that broadcast."""
    lists = [[size] * len(names) for size in (1, 7, 3840)]
    lists += [
        [5 + 6 * place for place in range(len(names))],
        [64 * (len(names) - place) for place in range(len(names))],
    ]
    for alone in range(min(len(names), _MOST_ALONE)):
        for own, others in ((1, 6), (_LARGE, 1)):
            lists.append([own if place == alone else others for place in range(len(names))])
    for sizes in dict.fromkeys(map(tuple, lists)) if names else ():
        yield dict(zip(names, sizes, strict=True))


def _confirmed_shape(
    said: Shape | None, trials: Sequence[tuple[_Sample, Shape | None]], names: Sequence[_Variable]
) -> Shape | None:
    """Work out one output's shape, from what the function `said` of the open inputs and of each sample.

    A name that the function makes up is dropped: it would declare the outputs of all its nodes equal.
    """
    shapes = [shape for _, shape in trials if shape is not None]
    ranks = {len(shape) for shape in (said, *shapes) if shape is not None}
    is_varied = all(len({sample[name] for sample, _ in trials}) > 1 for name in names)
    if len(ranks) != 1 or len(shapes) < len(trials) or (said is None and not is_varied):
        return None

    def holds(dim: Dimension, axis: int) -> bool:
        if isinstance(dim, int):
            return is_varied and all(shape[axis] == dim for shape in shapes)
        if dim is None or dim not in names:
            return False
        return all(shape and shape[axis] == sample[dim] for sample, shape in trials)

    found = []
    for axis in range(ranks.pop()):
        candidates: list[Dimension] = [shapes[0][axis] if said is None else said[axis]]
        if is_varied and trials:
            candidates += [name for name in names if isinstance(name, str)]
        found.append(next((dim for dim in candidates if holds(dim, axis)), None))
    return tuple(found)


def _loses_a_size(claim: Shape | None, shape: Shape) -> bool:
    return any(isinstance(one, int) and one != other for one, other in zip(claim or (), shape, strict=False))


# From an answer to a node's outputs.


def custom_output_types(
    op: Op, inputs: Types, outputs: int, set_types: Sequence[str | None] | None, release: int
) -> list[str | None] | None:
    """Infer the types of a custom node's outputs as ORT does. Returns None if no kernel takes the inputs.

    The kernels give the types, and a shape function can replace only those that the op leaves open.
    `set_types` are the ones that it sets, and None if it was not run, which makes the open ones unknown.
    A result of `ANY` means that ORT infers no type, and None that we cannot tell.
    """
    types = kernels.infer_output_types(op, inputs, outputs, release)
    if types is None or not op.has_shape_function or release < releases.SHAPE_FUNCTION_SETS_TYPES:
        return types
    for index in range(outputs):
        if not kernels.is_open(arity.at(op.outputs, index)):
            continue
        if set_types is None:
            types[index] = None
        elif index < len(set_types) and (kind := set_types[index]):
            types[index] = needs.type_as_registered(kind, release)
    return types


def custom_outputs(
    op: Op, inputs: Types, outputs: int, said: Sequence[TensorType]
) -> tuple[TensorType, ...] | None:
    """Join the `outputs` of a `ShapeAnswer` with the types that the newest ORT gives them.

    `said` is empty if the op has no answer. Returns None if no kernel takes the inputs.
    """
    types = custom_output_types(op, inputs, outputs, [each.type for each in said], releases.NEWEST)
    return None if types is None else with_shapes(types, said)


def with_shapes(types: Sequence[str | None], said: Sequence[TensorType]) -> tuple[TensorType, ...]:
    """Join the result of `custom_output_types` with the shapes in `said`, which may be empty."""
    return tuple(
        cleaned(TensorType(None if kind == elements.ANY else kind, said[index].shape if said else None))
        for index, kind in enumerate(types)
    )


def infer_shapes(
    op: Op, inputs: Sequence[object], attributes: Mapping[str, object]
) -> tuple[TensorType, ...]:
    """Serve `Op.infer_shapes`: check what the user gave, ask the shape function, and raise if it fails."""
    if op.source is None:
        raise ShapeInferenceError(
            f"{op.qualified_name} is built in or comes from a manifest, so its code is not at hand.",
            "Scan the library itself. For a built-in op, use onnx.shape_inference.",
        )
    if not op.has_shape_function:
        raise ShapeInferenceError(
            f"{op.qualified_name} has no shape function.", "Check `op.has_shape_function` first."
        )
    if not isinstance(inputs, list | tuple) or not arity.takes_inputs(op, inputs):
        given = count(len(inputs), "input") if isinstance(inputs, list | tuple) else "no list of inputs"
        raise InputError(f"{op.qualified_name}{op.signature} got {given}.", 'Give one per input: [["n", 3]].')
    types = [_input_type(op, index, given) for index, given in enumerate(inputs)]
    known = {attribute.name: attribute.type for attribute in op.attributes}
    values = {name: to_value(value, known.get(name)) for name, value in attributes.items()}
    with ShapeFunctions(op.source, None, installed_or_newest()) as functions:
        answer = functions.ask(op, types, values, None)
    if answer.has_failed:
        raise shape_error(op, answer.result)
    if loses_a_type(op, answer.as_loaded):
        raise shape_error(op, answer.as_loaded)
    if answer.as_loaded.size_was_refused:
        warnings.warn(printable(shape_error(op, answer.as_loaded).cause), stacklevel=3)
    return custom_outputs(op, types, len(answer.outputs), answer.outputs) or tuple(answer.outputs)


def _input_type(op: Op, index: int, given: object) -> TensorType | None:
    """Convert one input of `Op.infer_shapes`. A bare shape gets the parameter's first type."""
    if given is None:
        return None
    element = None
    if isinstance(given, TensorType):
        element, given = given.type, given.shape
    elif hasattr(given, "dtype") and hasattr(given, "shape"):
        element, given = numpy_element(given.dtype), given.shape
    elif isinstance(given, list | tuple) and len(given) == 2 and isinstance(given[1], list | tuple):
        element, given = given
    element = element or arity.at(op.inputs, index).types[0].replace(elements.ANY, "float")
    name = elements.element_name(str(element))
    dims = list(given) if isinstance(given, list | tuple) else None
    is_shape = dims is not None and all(isinstance(dim, numbers.Integral | str | None) for dim in dims)
    if not is_shape or name not in elements.C_NUMBERS:
        raise InputError(
            f"Input {index} is not a shape, or not of an ONNX type: {element}, {given!r:.60}.",
            'Give a shape like ["n", 3], a pair like ("int64", [2]), a numpy array, or None.',
        )
    return TensorType(
        f"tensor({name})", tuple(int(d) if isinstance(d, numbers.Integral) else d for d in dims or ())
    )
