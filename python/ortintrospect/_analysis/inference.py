"""Inferring the outputs of one node: types by ONNX Runtime's rules, and shapes from onnx or from the op."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal, NamedTuple

from ortintrospect._analysis import builtin_shapes, standard
from ortintrospect._analysis.shape_functions import (
    ShapeAnswer,
    ShapeFunctions,
    custom_output_types,
    with_shapes,
)
from ortintrospect._analysis.values import UNKNOWN, NodeSpec, type_names
from ortintrospect._process import Confinement, TrialOutcome
from ortintrospect._semantics import arity, kernels, needs
from ortintrospect._util import Source, elements
from ortintrospect.schema import BUILTIN, Op
from ortintrospect.values import TensorType

Side = Literal["input", "output"]

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


class MisfitKind(Enum):
    WRONG_COUNT = auto()
    NO_VALUES = auto()  # It has neither inputs nor outputs.
    LEFT_OUT = auto()  # The value is blank, and not optional.
    WRONG_TYPE = auto()
    MIXED_TYPES = auto()  # The input differs from an `earlier` one of the same type variable.


class Misfit(NamedTuple):
    """One way in which a node does not fit the signature of its op or function."""

    kind: MisfitKind
    side: Side = "input"
    position: int = 0
    earlier: int = 0


@dataclass(frozen=True, eq=False)
class Inferred:
    """What an op makes of a node, whatever the model declares. Nodes that are alike share one."""

    op: Op  # with the types that this release of ORT takes it to have
    outputs: Sequence[TensorType]
    types: Sequence[str | None]  # those that ORT holds against the declared ones. `ANY`: it infers none.
    misfits: Sequence[Misfit] = ()
    sources: Sequence[int | None] = ()  # for each output of a built-in op, the input that gives its type
    no_kernel_takes_inputs: bool = False  # for a custom op, whose kernels give the types
    answer: ShapeAnswer | None = None  # of its shape function, if that was asked


class LoadedLibraries(ExitStack):
    """A worker for each library whose code is needed. Each starts on first use.

    `most_nodes` limits the different nodes that each op's shape function is asked about.
    """

    def __init__(
        self,
        release: int,
        timeout: float | None,
        confinement: Confinement = Confinement.IN_PLACE,
        most_nodes: int | None = None,
    ) -> None:
        super().__init__()
        self._release, self._timeout, self._confinement = release, timeout, confinement
        self._most_nodes = most_nodes
        self._libraries: dict[Source, ShapeFunctions] = {}
        self._asked: Counter[str] = Counter()

    def of(self, op: Op) -> ShapeFunctions:
        """Give the loaded library that defines the op."""
        assert op.source
        if op.source not in self._libraries:
            library = ShapeFunctions(op.source, self._timeout, self._release, self._confinement)
            self._libraries[op.source] = self.enter_context(library)
        return self._libraries[op.source]

    def ask(self, op: Op, spec: NodeSpec) -> ShapeAnswer | None:
        """Ask the op's shape function about a node. Returns None once the limit is reached."""
        if self._asked[op.qualified_name] == self._most_nodes:
            return None
        self._asked[op.qualified_name] += 1
        return self.of(op).ask(op, spec.inputs, spec.attribute_values, len(spec.outputs))


class NodeInference:
    """Infers the outputs of one model's nodes, and remembers them. `Walk` explains `as_loaded`."""

    def __init__(self, release: int, libraries: LoadedLibraries | None, as_loaded: bool) -> None:
        self._release, self._libraries, self._as_loaded = release, libraries, as_loaded
        self._with_types: dict[Hashable, Inferred] = {}
        self._with_shapes: dict[Hashable, Inferred] = {}

    def types(self, op: Op, spec: NodeSpec) -> Inferred:
        """Infer the types from the op's signature. No code of onnx or of a library runs."""
        present = tuple([value is not None for value in spec.outputs])
        key = (op.domain, op.name, type_names(spec.inputs), present, _named_type(op, spec))
        if key not in self._with_types:
            self._with_types[key] = self._from_signature(op, spec)
        return self._with_types[key]

    def shapes(self, op: Op, spec: NodeSpec) -> Inferred:
        """Infer the types and the shapes."""
        typed = self.types(op, spec)
        if typed.misfits or typed.no_kernel_takes_inputs:
            return typed
        if op.origin == BUILTIN:
            return self._with_builtin_shapes(typed, spec)
        return self._with_shape_function(typed, spec)

    def _from_signature(self, op: Op, spec: NodeSpec) -> Inferred:
        if op.origin != BUILTIN:
            op = needs.as_registered(op, self._release)
        unknown = Inferred(op, [UNKNOWN] * len(spec.outputs), [None] * len(spec.outputs))
        if misfits := [*_arity_misfits(op, spec, self._release)] or [*_type_misfits(op, spec, self._release)]:
            return replace(unknown, misfits=misfits)
        if op.origin == BUILTIN:
            sources = _type_sources(op, spec)
            builtin = _builtin_types(op, spec, sources)
            return Inferred(op, list(map(TensorType, builtin)), builtin, sources=sources)
        types = custom_output_types(op, spec.inputs, len(spec.outputs), None, self._release)
        if types is None:
            return replace(unknown, no_kernel_takes_inputs=True)
        return Inferred(op, with_shapes(types, ()), types)

    def _with_builtin_shapes(self, typed: Inferred, spec: NodeSpec) -> Inferred:
        if (key := standard.inference_key(typed.op, spec)) not in self._with_shapes:
            pairs = zip(typed.types, builtin_shapes.infer(typed.op, spec), strict=True)
            outputs = [TensorType(kind or value.type, value.shape) for kind, value in pairs]
            self._with_shapes[key] = replace(typed, outputs=outputs)
        return self._with_shapes[key]

    def _with_shape_function(self, typed: Inferred, spec: NodeSpec) -> Inferred:
        op = typed.op
        if not (self._libraries and op.source and op.has_shape_function and self._is_worth_asking(op, spec)):
            return typed
        if (key := (typed, spec.inputs, spec.attributes)) not in self._with_shapes:
            if (answer := self._libraries.ask(op, spec)) is None:
                return typed
            meant = [each.type for each in answer.outputs] or None  # also those that ORT loses
            set_types = _types_as_loaded(answer) if self._as_loaded else meant
            types = custom_output_types(op, spec.inputs, len(spec.outputs), set_types, self._release) or []
            self._with_shapes[key] = Inferred(op, with_shapes(types, answer.outputs), types, answer=answer)
        return self._with_shapes[key]

    def _is_worth_asking(self, op: Op, spec: NodeSpec) -> bool:
        """Whether enough is known of the inputs for a shape function's answer to count.

        Without a rank it can still give a type. It says nothing of loading, for ORT may know the rank.
        """
        inputs = [value for value in spec.inputs if value is not None]
        if not all(value.type for value in inputs):
            return False
        if all(value.shape is not None for value in inputs):
            return True
        return not self._as_loaded and any(map(kernels.is_open, op.outputs))


def _arity_misfits(op: Op, spec: NodeSpec, release: int) -> Iterator[Misfit]:
    if arity.fits(op.inputs, len(spec.inputs)):
        for index in arity.missing_inputs(op, spec.inputs, release):
            yield Misfit(MisfitKind.LEFT_OUT, "input", index)
    else:
        yield Misfit(MisfitKind.WRONG_COUNT, "input")
    if arity.fits(op.outputs, len(spec.outputs)):
        for index in arity.missing_outputs(op, spec.outputs):
            yield Misfit(MisfitKind.LEFT_OUT, "output", index)
    else:
        yield Misfit(MisfitKind.WRONG_COUNT, "output")
    if not spec.inputs and not spec.outputs:
        yield Misfit(MisfitKind.NO_VALUES)


def _type_misfits(op: Op, spec: NodeSpec, release: int) -> Iterator[Misfit]:
    bound: dict[str, tuple[int, str]] = {}
    for index, parameter, value in arity.paired(op.inputs, spec.inputs):
        if value.type is None:
            continue
        if not kernels.allows(parameter.types, value.type, release):
            yield Misfit(MisfitKind.WRONG_TYPE, "input", index)
        elif parameter.homogeneous is not False:
            first, kind = bound.setdefault(parameter.type_variable or parameter.name, (index, value.type))
            if kind != value.type:
                yield Misfit(MisfitKind.MIXED_TYPES, "input", index, first)


def _type_sources(op: Op, spec: NodeSpec) -> list[int | None]:
    """Find, for each output of a built-in op, the first input that shares its type variable."""
    first: dict[str, int] = {}
    for index, parameter, _ in arity.paired(op.inputs, spec.inputs):
        if parameter.type_variable and parameter.homogeneous is not False:
            first.setdefault(parameter.type_variable, index)
    parameters = (arity.at(op.outputs, index) for index in range(len(spec.outputs)))
    return [None if each.homogeneous is False else first.get(each.type_variable) for each in parameters]


def _builtin_types(op: Op, spec: NodeSpec, sources: Sequence[int | None]) -> list[str | None]:
    found: list[str | None] = []
    for index, source in enumerate(sources):
        types = arity.at(op.outputs, index).types
        if source is not None and (value := spec.inputs[source]) is not None:
            found.append(value.type)
        elif len(types) == 1:
            found.append(types[0])
        else:
            named = _named_type(op, spec) if index == 0 and not op.domain else None
            found.append(named if named in types else None)
    return found


def _named_type(op: Op, spec: NodeSpec) -> str | None:
    """Give the output type that an attribute of a standard op chooses, as `to` does for Cast."""
    for attribute in spec.attributes:
        if attribute.name in _TYPE_ATTRIBUTES and isinstance(attribute.held, int):
            return elements.type_string(attribute.held)
        if op.name == "ConstantOfShape" and attribute.weights:
            return attribute.weights[0].type
    return None


def _types_as_loaded(answer: ShapeAnswer) -> list[str | None] | None:
    """Give the types that ORT gets from a shape function. Returns None if the call tells nothing.

    ORT ignores a refusal, and keeps what was set before it. A type that is set to undefined is open again.
    """
    result = answer.as_loaded
    if result.blocked or result.outcome not in (TrialOutcome.OK, TrialOutcome.REFUSED):
        return None
    return [None if each is None else each.type or elements.ANY for each in result.output_types]
