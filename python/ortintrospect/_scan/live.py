"""A library kept loaded in a worker, to call its shape functions and constructors with real values."""

import threading
from collections.abc import Mapping
from contextlib import ExitStack

from ortintrospect._process.worker import Worker
from ortintrospect._protocol.library import KernelId, RegisterLibrary
from ortintrospect._protocol.search import Function, NodeResult, Outcome, TryNode
from ortintrospect._scan.conversion import from_raw_type, to_given, to_raw_type, to_tensor
from ortintrospect._scan.unpacking import on_disk
from ortintrospect._semantics.kernels import Types
from ortintrospect._util.source import Source
from ortintrospect.errors import ShapeInferenceError
from ortintrospect.schema import Op
from ortintrospect.values import Tensor, TensorType, Value


class LiveLibrary(ExitStack):
    """The worker starts on first use, and again if it has ended."""

    def __init__(self, source: Source, timeout: float | None = None) -> None:
        super().__init__()
        self._source, self._timeout = source, timeout
        self._worker: Worker | None = None
        self._lock = threading.Lock()

    def infer_shapes(
        self, op: Op, inputs: Types, attributes: Mapping[str, Value], outputs: int | None = None
    ) -> tuple[TensorType, ...]:
        """What the shape function sets, for each output. What it leaves alone is None."""
        result = self.call_shape_function(op, inputs, attributes, outputs)
        if result.outcome is not Outcome.OK:
            error = ShapeInferenceError(
                f"The shape function of {op.qualified_name} failed: {result.message}",
                "Check the inputs' number, types and ranks, and the attributes.",
            )
            error.fatal = result.outcome is not Outcome.REFUSED
            raise error
        return tuple(map(from_raw_type, result.outputs))

    def call_shape_function(
        self, op: Op, inputs: Types, attributes: Mapping[str, Value], outputs: int | None
    ) -> NodeResult:
        kernel, blanks = KernelId(op.domain, op.name, 0), None if outputs is None else [None] * outputs
        if result := self._try(kernel, Function.SHAPE_FUNCTION, attributes, inputs, blanks, {}):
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
    ) -> NodeResult | None:
        """Without `inputs` or `outputs`, the node has made-up ones. None: the kernel has no constructor."""
        kernel = KernelId(op.domain, op.name, overload)
        return self._try(kernel, Function.CONSTRUCTOR, attributes, inputs, outputs, constants)

    def _try(
        self,
        kernel: KernelId,
        function: Function,
        attributes: Mapping[str, Value],
        inputs: Types | None,
        outputs: Types | None,
        constants: Mapping[int, Tensor],
    ) -> NodeResult | None:
        request = TryNode(
            kernel,
            function,
            {name: to_given(value) for name, value in attributes.items()},
            None if inputs is None else list(map(to_raw_type, inputs)),
            None if outputs is None else list(map(to_raw_type, outputs)),
            {index: to_tensor(tensor) for index, tensor in constants.items()},
        )
        with self._lock:
            return self._ready_worker().call(request)

    def twins(self) -> Mapping[KernelId, KernelId]:
        """For each kernel whose `OrtCustomOp` is also an earlier kernel's, that kernel."""
        with self._lock:
            self._ready_worker()
            return self._registration.twins

    def _ready_worker(self) -> Worker:
        if self._worker is None or not self._worker.alive:
            self.close()
            file = self.enter_context(on_disk(self._source))
            worker = Worker(file.name, self._timeout, preload=file.preload)
            self.callback(worker.close)
            self._registration = worker.call(RegisterLibrary(file, worker.timeout, will_probe=False))
            self._worker = worker
        return self._worker


def no_shape_function(op: Op) -> ShapeInferenceError:
    return ShapeInferenceError(
        f"{op.qualified_name} has no shape function.", "Check `op.has_shape_function` first."
    )
