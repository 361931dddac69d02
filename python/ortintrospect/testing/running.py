"""The fixtures that use real ONNX Runtime: `run_op`, `opcheck` and `ort_session_options`."""

import importlib
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from ortintrospect._api import opcheck
from ortintrospect._binary import installed_runtime, plugin_registry
from ortintrospect._model.builder import serialize
from ortintrospect._ort.client import OrtClient, require_loadable
from ortintrospect._ort.failures import OrtFailure
from ortintrospect._ort.location import locate
from ortintrospect._process import system
from ortintrospect._process.worker import time_limit
from ortintrospect._protocol.ort import RunModel
from ortintrospect._run import arguments
from ortintrospect._semantics.entry_points import PLUGIN_ENTRY
from ortintrospect._util.text import encode, printable
from ortintrospect.errors import CrashError, Error, InputError, RegistrationError, WorkerTimeoutError
from ortintrospect.findings import Report
from ortintrospect.library import Library
from ortintrospect.schema import Op


class RunError(Error):
    """ONNX Runtime, or the kernel, refused the node or its inputs."""


class Clients(ExitStack):
    """What lasts for the pytest session: unpacked wheels, and workers that have imported ORT."""

    def __init__(self) -> None:
        super().__init__()
        self._clients: dict[object, OrtClient] = {}

    def for_library(self, library: Library) -> OrtClient:
        source = require_loadable(library)
        if (key := (source.imports, source.preload)) not in self._clients:
            self._clients[key] = self.enter_context(OrtClient(imports=source.imports))
        return self._clients[key]

    def session_options(self, libraries: Sequence[Library]) -> object:
        installed_runtime.require("ort_session_options")
        options = installed_runtime.import_runtime().SessionOptions()
        for library in libraries:
            file = self.for_library(library).file_of(library)
            if file.entry == PLUGIN_ENTRY:  # A worker tries it first.
                self.for_library(library).require_providers(library)
            if file.preload and not system.loaded_libraries("__asan_init"):  # Loading it would end pytest.
                raise InputError(
                    f"{library.name} is built with AddressSanitizer, whose runtime is not in this process.",
                    f"Use run_op, or start pytest with LD_PRELOAD='{' '.join(file.preload)}'.",
                )
            for module in file.imports:
                importlib.import_module(module)
            try:
                if file.entry == PLUGIN_ENTRY:
                    options.add_provider_for_devices(plugin_registry.register(file)[:1], {})
                else:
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
        _session_options: Mapping[str, object] = {},
        **attributes: object,
    ) -> list[Any]:
        """The outputs of one node. The keywords that are not its attributes start with an underscore."""
        __tracebackhide__ = True
        library, op = self._find(op)
        installed_runtime.require("run_op")
        ort = self._clients.for_library(library)
        if not isinstance(_session_options, Mapping):
            remedy = 'Give a mapping, like {"intra_op_num_threads": 2}.'
            raise InputError("SessionOptions cannot be passed to the process that runs the op.", remedy)
        others = [each for each in self._libraries if each is not library]
        plugins = {name: each for each in others for name in ort.providers_with_devices(each)}
        provider = arguments.choose_provider(op, _provider, [*ort.require_providers(library), *plugins])
        arrays = arguments.to_arrays(op, inputs)
        model = serialize(arguments.describe(op, arrays, attributes, _outputs, provider), opset=_opset)
        feeds = {f"input{index}": array for index, array in enumerate(arrays) if array is not None}
        ort.timeout = self._timeout
        file = ort.file_of(library)
        session = ort.session_for(library, provider, model)
        if provider in plugins:
            session = session._replace(sources=[file, ort.file_of(plugins[provider])])
        request = RunModel(session, feeds, dict(_session_options))
        outputs, printed = ort.call_in_child(request)
        if isinstance(outputs, OrtFailure):
            raise self._explain(op, outputs, file.path)
        sys.stderr.write(printable(printed, keep="\n\t"))  # for pytest to show if the test fails
        return outputs

    def check(self, op: str | Op, /, *inputs: object, **keywords: Any) -> Report:
        """The `opcheck` fixture."""
        library, op = self._find(op)
        return opcheck(library, op, *inputs, **{"_timeout": self._timeout, **keywords})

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

    def _explain(self, op: Op, failure: OrtFailure, path: str) -> Error:
        name = op.qualified_name
        if failure.ending is None:
            return RunError(f"ONNX Runtime did not run {name}: {failure.message}", output=failure.printed)
        error: CrashError | WorkerTimeoutError
        if failure.timed_out:
            remedy = "If it is only slow, mark the test with ort_library(timeout=SECONDS)."
            error = WorkerTimeoutError(f"{name} did not finish within {self._timeout:g} seconds.", remedy)
        else:
            remedy = "To debug it in pytest's own process, run it through ort_session_options."
            how = failure.ending.how + locate(failure.ending, [path])
            error = CrashError(f"Running {name} ended the process with {how}.", remedy)
            error.how = failure.ending.how
        error.op, error.output = name, failure.printed
        return error
