"""A library kept loaded in a worker, to call its shape functions and constructors with real values."""

import threading
from collections.abc import Mapping
from contextlib import ExitStack

from ortintrospect._process import (
    Confinement,
    KernelId,
    NodeNames,
    NodeResult,
    OpCallback,
    R,
    RegisterLibrary,
    Request,
    TrialOutcome,
    TryNode,
    Worker,
)
from ortintrospect._scan.unpacking import on_disk
from ortintrospect._semantics import CHECKS_SIZES, ApiQuirks, Types, arity, is_open
from ortintrospect._util import BlockedError, Source
from ortintrospect.errors import ShapeInferenceError
from ortintrospect.schema import Op
from ortintrospect.values import Tensor, TensorType, Value

SIZE_REFUSED = (
    "passes a size below -1 to SetDimensions, as the C++ API's SetOutputShape does for a symbolic"
    f" dimension. From 1.{CHECKS_SIZES} ONNX Runtime refuses that, and goes on without the output's shape."
)
SIZE_REMEDY = "Give SetDimensions -1 for a symbolic dimension, and SetSymbolicDimensions its name."
_LENIENT = ApiQuirks()


class LiveLibrary(ExitStack):
    """The worker starts on first use, and again if it has ended or was interrupted.

    The recording API answers in `manner`. With `Confinement.FULL`, a blocked call raises `BlockedError`.
    """

    def __init__(
        self,
        source: Source,
        timeout: float | None = None,
        manner: ApiQuirks = _LENIENT,
        confinement: Confinement = Confinement.IN_PLACE,
    ) -> None:
        super().__init__()
        self._source, self._timeout, self.manner, self._confinement = source, timeout, manner, confinement
        self._worker: Worker | None = None
        self._lock = threading.Lock()

    def infer_shapes(
        self, op: Op, inputs: Types, attributes: Mapping[str, Value], outputs: int | None = None
    ) -> tuple[TensorType, ...]:
        """What the shape function sets, for each output. What it leaves alone is None."""
        result = self.call_shape_function(op, inputs, attributes, outputs)
        if result.outcome is not TrialOutcome.OK:
            raise shape_error(op, result)
        return tuple(each or TensorType(None) for each in result.output_types)

    def call_shape_function(
        self, op: Op, inputs: Types, attributes: Mapping[str, Value], outputs: int | None
    ) -> NodeResult:
        kernel, blanks = KernelId(op.domain, op.name, 0), None if outputs is None else [None] * outputs
        if result := self._try(kernel, OpCallback.SHAPE_FUNCTION, attributes, inputs, blanks):
            return result
        raise no_shape_function(op)

    def construct(
        self,
        op: Op,
        overload: int,
        attributes: Mapping[str, Value],
        inputs: Types | None = None,
        outputs: Types | None = None,
        constants: Mapping[int, Tensor] = {},
        names: NodeNames | None = None,
        missing_ops: tuple[str, ...] = (),
        is_filled: bool = False,
    ) -> NodeResult | None:
        """Without `inputs` or `outputs`, the node has made-up ones. None: the kernel has no constructor."""
        kernel = KernelId(op.domain, op.name, overload)
        return self._try(
            kernel,
            OpCallback.CONSTRUCTOR,
            attributes,
            inputs,
            outputs,
            constants,
            names,
            missing_ops,
            is_filled,
        )

    def _try(
        self,
        kernel: KernelId,
        function: OpCallback,
        attributes: Mapping[str, Value],
        inputs: Types | None,
        outputs: Types | None,
        constants: Mapping[int, Tensor] = {},
        names: NodeNames | None = None,
        missing_ops: tuple[str, ...] = (),
        is_filled: bool = False,
    ) -> NodeResult | None:
        request = TryNode(
            kernel,
            function,
            attributes,
            inputs,
            outputs,
            constants,
            names,
            self.manner,
            missing_ops,
            is_filled,
            self._confinement,
        )
        result = self.call(request)
        if result and result.blocked and self._confinement is Confinement.FULL:
            raise BlockedError(result.blocked)
        return result

    def call(self, request: Request[R]) -> R:
        with self._lock:
            return self._ready_worker().call(request)

    def twins(self) -> Mapping[KernelId, KernelId]:
        """For each kernel whose `OrtCustomOp` is also an earlier kernel's, that kernel."""
        with self._lock:
            self._ready_worker()
            return self._registration.twins

    def _ready_worker(self) -> Worker:
        if self._worker is None or not self._worker.is_usable():
            self.close()
            file = self.enter_context(on_disk(self._source))
            worker = Worker(file.name, self._timeout, preload=file.preload)
            self.callback(worker.close)
            self._registration = worker.call(RegisterLibrary(file, worker.timeout, will_probe=False))
            self._worker = worker
        return self._worker


def loses_a_type(op: Op, result: NodeResult) -> bool:
    """Whether a refused size costs more than a shape: the type of an output that may have several."""
    unset = (arity.at(op.outputs, index) for index, output in enumerate(result.output_types) if not output)
    return result.size_was_refused and any(map(is_open, unset))


def shape_error(op: Op, result: NodeResult) -> ShapeInferenceError:
    cause = f"The shape function of {op.qualified_name} failed: {result.message}"
    remedy = "Check the inputs' number, types and ranks, and the attributes."
    if result.size_was_refused:
        cause = f"The shape function of {op.qualified_name} {SIZE_REFUSED}"
        cause += " Its type is lost too." if loses_a_type(op, result) else ""
        remedy = SIZE_REMEDY
    error = ShapeInferenceError(cause, remedy)
    error.fatal = result.outcome is not TrialOutcome.REFUSED
    return error


def no_shape_function(op: Op) -> ShapeInferenceError:
    return ShapeInferenceError(
        f"{op.qualified_name} has no shape function.", "Check `op.has_shape_function` first."
    )
