"""An op and its parts, built-in or custom. None always means "unknown" unless a field says otherwise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ortintrospect._util import Blocked, FrozenMap, Named, Source, element_name, printable, shortened
from ortintrospect.values import Tensor, TensorType, Tolerance, Value, show_value

if TYPE_CHECKING:
    import onnx
    import onnx.defs


Option = Literal["single", "optional", "variadic"]

CPU = "CPUExecutionProvider"
BUILTIN = "builtin"
NOT_PROBED = "the library was not probed"  # Manifests store this as `incomplete_reason`, so it cannot change.

# Field metadata for the manifest: SPARSE is written only when set, LOCAL never.
SPARSE = {"manifest": "sparse"}
LOCAL = {"manifest": "local"}


def qualify(domain: str, name: str) -> str:
    """`domain::Name`, or only the name in the default domain."""
    return f"{domain}::{name}" if domain else name


@dataclass(frozen=True, repr=False)
class Parameter:
    """An input or an output. `types` holds strings like `tensor(float)`, or the single word `any`."""

    name: str
    types: tuple[str, ...]
    option: Option = "single"
    min_arity: int | None = field(default=None, metadata=SPARSE)  # of a variadic parameter
    homogeneous: bool | None = field(default=None, metadata=SPARSE)  # of a variadic parameter
    type_variable: str = field(default="", metadata=SPARSE)  # a built-in op's "T"
    doc: str = field(default="", metadata=SPARSE)
    # Seen by running the kernels: whether they need an optional parameter anyway, and the ranks that worked.
    needed: bool | None = field(default=None, metadata=SPARSE)
    ranks: tuple[int, ...] = field(default=(), metadata=SPARSE)
    required: bool | None = field(default=None, metadata=SPARSE)  # what a docs file says of an optional one

    @property
    def is_needed(self) -> bool | None:
        """Whether the kernels need this optional parameter anyway. A failed run outranks a docs file."""
        return self.needed if self.needed or self.required is None else self.required

    def __str__(self) -> str:
        types = "|".join(map(element_name, self.types))
        if self.type_variable and len(self.types) > 1:
            types = self.type_variable
        marks = {"single": "", "optional": "" if self.is_needed else "?", "variadic": "..."}
        return printable(types) + marks[self.option]

    def __repr__(self) -> str:
        return f"<Parameter {shortened(f'{printable(self.name)}: {self}')}>"


@dataclass(frozen=True, repr=False)
class Attribute:
    """An attribute of an op. `type` is like `int`, `floats` or `tensor`."""

    name: str
    type: str | None  # None: the op only asks whether the attribute is there
    required: bool | None = None
    default: Value | None = None
    accepted: tuple[str, ...] = field(default=(), metadata=SPARSE)  # seen to work, where others are refused
    other_types: tuple[str, ...] = field(default=(), metadata=SPARSE)  # also asked for under this name
    read_by: tuple[Literal["constructor", "shape function"], ...] = field(default=(), metadata=SPARSE)
    # What goes wrong when a node lacks it, beyond what `required` says. None: nothing was seen.
    # "refused": it is needed unless an optional attribute or the node's inputs say otherwise.
    when_absent: Literal["crash", "uninitialised", "refused"] | None = field(default=None, metadata=SPARSE)
    doc: str = field(default="", metadata=SPARSE)
    # The environment variables that give its value when a node lacks it. It then has no `default`.
    from_environment: tuple[str, ...] = field(default=(), metadata=SPARSE)

    def __str__(self) -> str:
        shown = f"{printable(self.name)}: {printable(self.type or 'unknown')}"
        if self.default is not None:
            return f"{shown} = {show_value(self.default)}"
        if self.from_environment:
            return f"{shown} = {printable(' or '.join(f'${name}' for name in self.from_environment))}"
        return shown + {True: "", False: "?", None: " (may be required)"}[self.required]

    def __repr__(self) -> str:
        return f"<Attribute {shortened(str(self))}>"


@dataclass(frozen=True)
class Variadic:
    """How many values a kernel's variadic input or output needs, and whether all must have one type."""

    min_arity: int
    homogeneous: bool


@dataclass(frozen=True)
class WorkingCall:
    """A node on which a kernel ran without a fault. Here None is an input that is left out."""

    inputs: tuple[Tensor | None, ...]
    outputs: int  # how many
    attributes: FrozenMap[Value]
    constant_inputs: tuple[int, ...] = field(default=(), metadata=SPARSE)
    is_private: bool = field(default=False, metadata=SPARSE)  # It has a value from the user's examples.


Item = int | float | str


@dataclass(frozen=True)
class ListedTensor:
    """A small tensor, with its elements spelt out in row-major order."""

    element: str
    shape: tuple[int, ...]
    items: tuple[Item, ...]


@dataclass(frozen=True)
class RecordedCall:
    """A call with its results, which a later build must give too. None is a value that is not there."""

    attributes: FrozenMap[Value]
    inputs: tuple[ListedTensor | None, ...]
    outputs: tuple[ListedTensor | None, ...]
    # The names of long attributes, whose values are those of the kernel's `example` or `working_call`.
    from_example: tuple[str, ...] = field(default=(), metadata=SPARSE)
    constant_inputs: tuple[int, ...] = field(default=(), metadata=SPARSE)
    is_private: bool = field(default=False, metadata=SPARSE)  # It has a value from the user's examples.
    from_working_call: tuple[str, ...] = field(default=(), metadata=SPARSE)


@dataclass(frozen=True)
class Reading:
    """How one overload reads an attribute, where its example and the op's attribute do not say so.

    The overload asks for the attribute in a node that has its example's values, plus `values`, and without
    the attributes named in `without`.
    """

    values: FrozenMap[Value] | None = field(default=FrozenMap(), metadata=SPARSE)
    without: tuple[str, ...] = field(default=(), metadata=SPARSE)
    default: Value | None = field(default=None, metadata=SPARSE)  # None: the attribute's
    accepted: tuple[str, ...] | None = field(default=None, metadata=SPARSE)  # None: the attribute's
    is_read: bool = field(default=True, metadata=SPARSE)  # False: only other overloads read it
    is_private: bool = field(default=False, metadata=SPARSE)  # One of `values` is from the user's examples.


@dataclass(frozen=True, repr=False)
class Kernel:
    """One overload: an `OrtCustomOp` as it describes itself, or a kernel that ORT has built in."""

    provider: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    start_version: int = 1
    end_version: int | None = None  # None: no last opset
    struct_version: int | None = None  # OrtCustomOp.version
    input_options: tuple[Option, ...] = ()
    output_options: tuple[Option, ...] = ()
    variadic_input: Variadic | None = field(default=None, metadata=SPARSE)
    variadic_output: Variadic | None = field(default=None, metadata=SPARSE)
    input_memory: tuple[str, ...] = ()  # default, cpu-input or cpu-output; empty before version 13
    may_inplace: tuple[tuple[int, int], ...] = field(default=(), metadata=SPARSE)  # (input, output)
    aliases: tuple[tuple[int, int], ...] = field(default=(), metadata=SPARSE)
    callbacks: tuple[str, ...] | None = None  # the fields that are not null, of those its version has
    domain_index: int = field(default=0, metadata=SPARSE)  # its place in Library.domain_objects
    example: FrozenMap[Value] | None = None  # attribute values that construct it
    constant_inputs: tuple[int, ...] = field(default=(), metadata=SPARSE)  # asked for by the constructor
    # Of a built-in kernel, whose inputs and outputs name type variables: the types that each may take.
    constraints: FrozenMap[tuple[str, ...]] | None = field(default=None, metadata=SPARSE)
    working_call: WorkingCall | None = field(default=None, metadata=SPARSE)
    # By attribute, for those that need one. Of several overloads each has this, even if it is empty.
    readings: FrozenMap[Reading] | None = field(default=None, metadata=SPARSE)
    private: tuple[str, ...] = field(default=(), metadata=SPARSE)  # those of `example` that are the user's
    keeps_private: bool = field(default=False, metadata=SPARSE)  # A manifest may hold the user's values.
    results: tuple[RecordedCall, ...] = field(default=(), metadata=SPARSE)  # from `scan --run`

    @property
    def opsets(self) -> str:
        """The opsets that it serves, like `1+` or `3..5`."""
        return f"{self.start_version}{'+' if self.end_version is None else f'..{self.end_version}'}"

    @property
    def missing_callbacks(self) -> tuple[str, ...]:
        """The callbacks that are null although ORT calls them to make, run and release a kernel."""
        present = {name.removesuffix("V2") for name in self.callbacks or ()}
        needed = () if self.callbacks is None else ("CreateKernel", "KernelCompute", "KernelDestroy")
        return tuple(name for name in needed if name not in present)

    def __str__(self) -> str:
        inputs, outputs = (", ".join(map(element_name, side)) for side in (self.inputs, self.outputs))
        return printable(f"{self.provider} ({inputs}) -> ({outputs}), opset {self.opsets}")

    def __repr__(self) -> str:
        return f"<Kernel {shortened(str(self))}>"


@dataclass(frozen=True, repr=False)
class Op:
    """One op of a domain. `kernels` holds its overloads in registration order."""

    domain: str
    name: str
    since_version: int
    inputs: Named[Parameter]
    outputs: Named[Parameter]
    attributes: Named[Attribute] = field(default_factory=Named)
    attributes_complete: bool = False
    incomplete_reason: str | None = None  # what stopped the search for attributes
    kernels: tuple[Kernel, ...] = ()
    has_shape_function: bool | None = None
    deprecated: bool = field(default=False, metadata=SPARSE)
    doc: str = field(default="", metadata=SPARSE)
    has_docs_file: bool = field(default=False, metadata=SPARSE)  # Its descriptions are then Markdown.
    origin: str = field(default="", metadata=LOCAL)  # "builtin", or the library's name
    source: Source | None = field(default=None, compare=False, metadata=LOCAL)
    blocked: Blocked | None = field(default=None, compare=False, metadata=LOCAL)  # while it was probed
    # The values from examples or the environment that are to be hidden in a message about it.
    secrets: tuple[str, ...] = field(default=(), compare=False, metadata=LOCAL)
    tolerance: Tolerance = field(default=Tolerance(), compare=False, metadata=LOCAL)  # from a docs file
    # From a docs file too: for each input its sizes and names of sizes, or None.
    input_shapes: tuple[tuple[int | str, ...] | None, ...] = field(default=(), compare=False, metadata=LOCAL)

    @property
    def qualified_name(self) -> str:
        return qualify(self.domain, self.name)

    @property
    def providers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(kernel.provider for kernel in self.kernels))

    @property
    def probed(self) -> bool:
        """Whether its attributes were looked for."""
        return self.incomplete_reason != NOT_PROBED

    @property
    def signature(self) -> str:
        """Its inputs and outputs, like `(float, int64?) -> float`."""
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"({inputs}) -> " + (outputs if len(self.outputs) == 1 else f"({outputs})")

    def infer_shapes(self, inputs: Sequence[object], /, **attributes: object) -> tuple[TensorType, ...]:
        """Run the op's own shape function in a worker.

        An input is a shape such as `["batch", 3]`, a `TensorType`, a `(type, shape)` pair, a numpy array,
        or None for an optional input that is left out.
        """
        from ortintrospect._analysis import infer_shapes

        return infer_shapes(self, inputs, attributes)

    def make_node(
        self, inputs: Sequence[str | None], outputs: Sequence[str | None], /, **attributes: object
    ) -> onnx.NodeProto:
        """Make a node of this op. The numbers of inputs and outputs are checked, and so are the attributes.

        None or "" leaves out an optional value. `name` is the node's, unless the op has such an attribute.
        """
        from ortintrospect._features.onnx import make_node

        return make_node(self, inputs, outputs, attributes)

    def to_json(self) -> dict[str, object]:
        """The op as a manifest has it."""
        from ortintrospect.manifest import to_json

        return dict(to_json(self))

    def to_onnx(self) -> onnx.defs.OpSchema:
        """The op as a schema of the onnx package."""
        from ortintrospect._features.onnx import to_onnx

        return to_onnx(self)

    def __str__(self) -> str:
        attributes = [*map(str, self.attributes), *([] if self.attributes_complete else ["..."])]
        braces = f" {{{', '.join(attributes)}}}" if attributes else ""
        return printable(self.qualified_name) + self.signature + braces

    def __repr__(self) -> str:
        return f"<Op {shortened(str(self))}>"

    def _repr_html_(self) -> str:
        from ortintrospect._output import op_tables

        return op_tables(self)


def are_twins(ops: Sequence[Op]) -> bool:
    """Whether the ops differ only in their domain, as far as a node can tell."""

    def interface(op: Op) -> object:
        parameters = [[(each.types, each.option) for each in side] for side in (op.inputs, op.outputs)]
        attributes = {each.name: (each.type, each.required, repr(each.default)) for each in op.attributes}
        kernels = [(each.provider, each.inputs, each.outputs) for each in op.kernels]
        return op.name, parameters, attributes, kernels

    return all(interface(op) == interface(ops[0]) for op in ops[1:])
