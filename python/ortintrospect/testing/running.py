"""The fixtures that use real ONNX Runtime: `run_op` and `ort_session_options`."""

import importlib
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from ortintrospect._binary import installed_runtime
from ortintrospect._model.builder import serialize
from ortintrospect._ort.client import OrtClient, obstacle
from ortintrospect._ort.failures import OrtFailure
from ortintrospect._process.worker import time_limit
from ortintrospect._protocol.ort import RunModel, Session
from ortintrospect._semantics.entry_points import ENTRY
from ortintrospect._util.text import encode, printable
from ortintrospect.errors import CrashError, Error, InputError, RegistrationError, WorkerTimeoutError
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Op
from ortintrospect.testing import nodes


class RunError(Error):
    """ONNX Runtime, or the kernel, refused the node or its inputs."""


class Clients(ExitStack):
    """What lasts for the pytest session: unpacked wheels, and workers that have imported ORT."""

    def __init__(self) -> None:
        super().__init__()
        self._by_imports: dict[tuple[str, ...], OrtClient] = {}

    def for_library(self, library: Library) -> OrtClient:
        if (why := obstacle(library)) or library.source is None:
            raise InputError(
                f"{library.name} cannot be run: it {why}.",
                f"Name a library that exports {ENTRY}, on a machine that has its dependencies.",
            )
        imports = library.source.imports
        if imports not in self._by_imports:
            self._by_imports[imports] = self.enter_context(OrtClient(imports=imports))
        return self._by_imports[imports]

    def session_options(self, libraries: Sequence[Library]) -> object:
        installed_runtime.require("ort_session_options")
        options = installed_runtime.import_runtime().SessionOptions()
        for library in libraries:
            file = self.for_library(library).file_of(library)
            for module in file.imports:
                importlib.import_module(module)
            try:
                options.register_custom_ops_library(encode(file.path))
            except Exception as error:  # ORT's exceptions have no common root
                cause = f"ONNX Runtime did not register {library.name}: {error}"
                raise RegistrationError(cause, "Run `ortintrospect verify` on it.") from None
        return options


class OpRunner:
    """The `run_op` fixture."""

    def __init__(self, clients: Clients, libraries: Sequence[Library], timeout: float | None) -> None:
        self._clients, self._libraries = clients, libraries
        self._timeout = time_limit(timeout)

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
        installed_runtime.require("run_op")
        ort = self._clients.for_library(library)
        provider = _choose_provider(op, _provider, ort.build.providers)
        arrays = nodes.to_arrays(op, inputs)
        model = serialize(nodes.describe(op, arrays, attributes, _outputs, provider), opset=_opset)
        feeds = {f"input{index}": array for index, array in enumerate(arrays) if array is not None}
        ort.timeout = self._timeout
        outputs, printed = ort.call_in_child(
            RunModel(Session(model, {provider: {}}, [ort.file_of(library)]), feeds, {})
        )
        if isinstance(outputs, OrtFailure):
            raise self._explain(op, outputs)
        sys.stderr.write(printable(printed, keep="\n\t"))  # for pytest to show if the test fails
        return outputs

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

    def _explain(self, op: Op, failure: OrtFailure) -> Error:
        name = op.qualified_name
        if failure.ending is None:
            return RunError(f"ONNX Runtime did not run {name}: {failure.message}", output=failure.printed)
        error: CrashError | WorkerTimeoutError
        if failure.timed_out:
            remedy = "If it is only slow, mark the test with ort_library(timeout=SECONDS)."
            error = WorkerTimeoutError(f"{name} did not finish within {self._timeout:g} seconds.", remedy)
        else:
            remedy = "To debug it in pytest's own process, run it through ort_session_options."
            error = CrashError(f"Running {name} ended the process with {failure.ending.how}.", remedy)
            error.how = failure.ending.how
        error.op, error.output = name, failure.printed
        return error


def _choose_provider(op: Op, asked: str | None, available: Sequence[str]) -> str:
    """The CPU where it has a kernel, so that a test means the same on every machine."""
    wanted = [asked] if asked else sorted(op.providers, key=lambda name: name != CPU)
    if usable := [name for name in wanted if name in available]:
        return usable[0]
    raise InputError(
        f"Running {op.qualified_name} needs {' or '.join(wanted)}.",
        f"This ONNX Runtime has {', '.join(available)}. Install another build, or skip the test.",
    )
