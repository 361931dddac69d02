"""The fixtures that use real ONNX Runtime: `run_op` and `ort_session_options`."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ortintrospect import _ort as runtime
from ortintrospect import limits
from ortintrospect._model.builder import serialize
from ortintrospect._process.worker import Worker
from ortintrospect._semantics.entry_points import ENTRY
from ortintrospect._util.source import Source
from ortintrospect._util.text import encode, printable
from ortintrospect.errors import CrashError, Error, InputError, RegistrationError, WorkerTimeoutError
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Op
from ortintrospect.testing import nodes

if TYPE_CHECKING:
    from ortintrospect._worker.ort.run_jobs import Run

_JOBS = "ortintrospect._worker.ort.run_jobs"


class RunError(Error):
    """ONNX Runtime, or the kernel, refused the node or its inputs."""


class Runtime:
    """What lasts for the pytest session: unpacked wheels, and workers that have imported ORT."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._paths: dict[Source, str] = {}
        self._workers: dict[tuple[str, ...], tuple[Worker, list[str]]] = {}

    def close(self) -> None:
        self._cleanup.close()

    def path(self, library: Library) -> str:
        source = _registrable(library)
        if source not in self._paths:
            self._paths[source] = self._cleanup.enter_context(source.on_disk())
        return self._paths[source]

    def worker(self, library: Library) -> tuple[Worker, list[str]]:
        """A worker that has the library's imports, and the providers that its ORT offers."""
        runtime.require("run_op")
        imports = _registrable(library).imports
        if imports not in self._workers or not self._workers[imports][0].alive:
            worker = self._cleanup.enter_context(Worker("ONNX Runtime"))
            self._workers[imports] = worker, worker.call(f"{_JOBS}:prepare", imports)
        return self._workers[imports]

    def session_options(self, libraries: Sequence[Library]) -> Any:
        runtime.require("ort_session_options")
        options = runtime.load().SessionOptions()
        for library in libraries:
            for module in _registrable(library).imports:
                importlib.import_module(module)
            path = self.path(library)
            try:
                options.register_custom_ops_library(encode(path))
            except Exception as error:  # ORT's exceptions have no common root
                cause = f"ONNX Runtime did not register {library.name}: {error}"
                raise RegistrationError(cause, "Run `ortintrospect verify` on it.") from None
        return options


class OpRunner:
    """The `run_op` fixture."""

    def __init__(self, shared: Runtime, libraries: Sequence[Library], timeout: float | None) -> None:
        self._shared, self._libraries = shared, libraries
        self._timeout = timeout or limits.DEFAULT_TIMEOUT

    def __call__(
        self,
        op: str | Op,
        /,
        *inputs: object,
        _outputs: int | Sequence[object] | None = None,
        _provider: str | None = None,
        _opset: int | None = None,
        **attributes: object,
    ) -> list[Any]:
        """The outputs of one node. The keywords that are not its attributes start with an underscore."""
        __tracebackhide__ = True
        library, op = self._find(op)
        worker, available = self._shared.worker(library)
        provider = _choose_provider(op, _provider, available)
        arrays = nodes.to_arrays(op, inputs)
        model = serialize(nodes.describe(op, arrays, attributes, _outputs, provider), opset=_opset)
        feeds = {f"input{index}": array for index, array in enumerate(arrays) if array is not None}
        worker.timeout = self._timeout + limits.DEFAULT_TIMEOUT  # the fork's own limit comes first
        run: Run = worker.call(
            f"{_JOBS}:run", self._shared.path(library), model, feeds, provider, self._timeout
        )
        if run.outputs is None:
            raise self._failure(op, run)
        sys.stderr.write(printable(run.printed, keep="\n\t"))  # for pytest to show if the test fails
        return run.outputs

    def _find(self, op: str | Op) -> tuple[Library, Op]:
        if isinstance(op, Op):
            owners = [library for library in self._libraries if library.source == op.source and op in library]
            return (owners[0], op) if owners else self._find(op.qualified_name)
        everything = tuple(known for library in self._libraries for known in library.ops)
        owners = [library for library in self._libraries if op in library]
        if len(owners) > 1:
            names = ", ".join(library.name for library in owners)
            raise InputError(f"{op} is in {names}.", f"Add its domain, or pass the op: ort_library[{op!r}].")
        # A library of all the ops knows the near names to suggest.
        owner = owners[0] if owners else Library(" + ".join(lib.name for lib in self._libraries), everything)
        return owner, owner[op]

    def _failure(self, op: Op, run: Run) -> Error:
        name = op.qualified_name
        if run.how is None:
            return RunError(f"ONNX Runtime did not run {name}: {run.refusal}", output=run.printed)
        error: CrashError | WorkerTimeoutError
        if run.how == "timeout":
            remedy = "If it is only slow, mark the test with ort_library(timeout=SECONDS)."
            error = WorkerTimeoutError(f"{name} did not finish within {self._timeout:g} seconds.", remedy)
        else:
            remedy = "To debug it in pytest's own process, run it through ort_session_options."
            error = CrashError(f"Running {name} ended the process with {run.how}.", remedy)
            error.how = run.how
        error.op, error.output = name, run.printed
        return error


def _registrable(library: Library) -> Source:
    if library.source is None:
        raise InputError(
            f"{library.name} comes from a manifest, which cannot be run.", "Name the library itself."
        )
    if library.stubbed:
        missing = ", ".join(library.stubbed)
        raise InputError(
            f"{library.name} cannot be run without {missing}.", "Run this test where that is installed."
        )
    if library.entry != ENTRY:
        raise InputError(
            f"The entry point of {library.name} is {library.entry}, and ONNX Runtime calls {ENTRY}.",
            f"Export {ENTRY} as well.",
        )
    return library.source


def _choose_provider(op: Op, asked: str | None, available: Sequence[str]) -> str:
    """The CPU where it has a kernel, so that a test means the same on every machine."""
    wanted = [asked] if asked else sorted(op.providers, key=lambda name: name != CPU)
    if usable := [name for name in wanted if name in available]:
        return usable[0]
    raise InputError(
        f"Running {op.qualified_name} needs {' or '.join(wanted)}.",
        f"This ONNX Runtime has {', '.join(available)}. Install another build, or skip the test.",
    )
