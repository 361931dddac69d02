"""A library kept loaded in a worker, to call its shape functions and constructors with real values."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

from ortintrospect._process import (
    Confinement,
    InnerOp,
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
from ortintrospect._scan.targets import on_disk
from ortintrospect._semantics import ApiQuirks, Types, serves_version
from ortintrospect._util import BlockedError, Source, elements, misspelt, some
from ortintrospect.errors import ShapeInferenceError
from ortintrospect.schema import Kernel, Op, qualify
from ortintrospect.values import Tensor, Value

_LENIENT = ApiQuirks()


class LiveLibrary(ExitStack):
    """Keeps a library registered in a worker. That starts on first use, and again if it has ended.

    The recording API answers with `quirks`. With `Confinement.FULL`, a blocked call raises `BlockedError`.
    """

    def __init__(
        self,
        source: Source,
        timeout: float | None = None,
        quirks: ApiQuirks = _LENIENT,
        confinement: Confinement = Confinement.IN_PLACE,
    ) -> None:
        super().__init__()
        self._source, self._timeout, self._quirks, self._confinement = source, timeout, quirks, confinement
        self._worker: Worker | None = None
        self._lock = threading.Lock()

    def call_shape_function(
        self,
        op: Op,
        inputs: Types,
        attributes: Mapping[str, Value],
        outputs: int | None,
        quirks: ApiQuirks | None = None,
    ) -> NodeResult:
        """Call the op's shape function once, for a node with that many outputs. Raises if it has none."""
        request = TryNode(
            KernelId(op.domain, op.name, 0),
            OpCallback.SHAPE_FUNCTION,
            attributes,
            inputs,
            outputs=None if outputs is None else [None] * outputs,
            constants={},
            names=None,
            quirks=quirks or self._quirks,
            missing_ops=(),
            is_filled=False,
            confinement=self._confinement,
        )
        if result := self._try(request):
            return result
        raise ShapeInferenceError(
            f"{op.qualified_name} has no shape function.", "Check `op.has_shape_function` first."
        )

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
        """Call a kernel's constructor once. Returns None if it has none.

        Without `inputs` or `outputs`, the node has generated ones. `CreateOp` refuses the `missing_ops`, and
        with `is_filled` new memory holds a pattern in place of zeros.
        """
        kernel, callback = KernelId(op.domain, op.name, overload), OpCallback.CONSTRUCTOR
        node = attributes, inputs, outputs, constants, names
        return self._try(
            TryNode(kernel, callback, *node, self._quirks, missing_ops, is_filled, self._confinement)
        )

    def _try(self, request: TryNode) -> NodeResult | None:
        result = self.call(request)
        if result and result.blocked and self._confinement is Confinement.FULL:
            raise BlockedError(result.blocked)
        return result

    def call(self, request: Request[R]) -> R:
        """Send the worker any request about the library."""
        with self._lock:
            return self._ready_worker().call(request)

    def twins(self) -> Mapping[KernelId, KernelId]:
        """Map each kernel whose `OrtCustomOp` is also an earlier kernel's to that kernel."""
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


def find_missing(
    made: NodeResult,
    again: Callable[[tuple[str, ...]], NodeResult | None],
    builtins: Sequence[Op],
    provider: str,
) -> tuple[InnerOp, str] | None:
    """Find a built-in op that a constructor cannot do without and ONNX Runtime lacks, and describe it.

    The recording API grants every `CreateOp`, so `again` repeats the call that gave `made` with some refused.
    """
    missing = [(inner, why) for inner in made.inner_ops if (why := _why_missing(inner, builtins, provider))]
    result = again(tuple(inner.key for inner, _ in missing)) if missing else None
    if result is None or result.outcome is TrialOutcome.OK:
        return None
    refused = [pair for pair in missing if pair[0] in result.inner_ops]
    inner, why = (refused or missing)[-1]
    name = qualify(inner.domain, inner.name) if inner.name else "an op without a name"
    return inner, f"The constructor asks CreateOp for {name}{why}."


def _why_missing(inner: InnerOp, builtins: Sequence[Op], provider: str) -> str | None:
    """Say why `CreateOp` finds none of the provider's kernels for the op, in words that follow its name."""
    versions = [op for op in builtins if (op.domain, op.name) == (inner.domain, inner.name)]
    if not versions:
        similar = misspelt(inner.name, {op.name: None for op in builtins}, 1)
        has = next((op.qualified_name for op in builtins if [op.name] == similar), None)
        return ", which ONNX Runtime does not have" + (f" (it has {has})" if has else "")
    own = [kernel for op in versions for kernel in op.kernels if kernel.provider == provider]
    if not own:
        return f", for which {provider} has no kernel"
    fitting = [each for each in own if serves_version(each.start_version, each.end_version, inner.version)]
    if not fitting:
        starts = some(map(str, sorted({kernel.start_version for kernel in own})), 8)
        return f" at version {inner.version}, and its kernels start at {starts}"
    given = {variable: elements.type_string(number) for variable, number in inner.types.items()}
    if any(_has_types(kernel, given) for kernel in fitting):
        return None
    wanted = ", ".join(f"{variable} = {elements.element_name(kind)}" for variable, kind in given.items())
    variables = some(sorted({variable for kernel in fitting for variable in kernel.constraints or ()}))
    return f" with {wanted}, which no kernel of it has (its type variables: {variables or 'none'})"


def _has_types(kernel: Kernel, given: dict[str, str]) -> bool:
    allowed = dict(kernel.constraints or {})
    return all(kind in allowed.get(variable, ()) for variable, kind in given.items())
