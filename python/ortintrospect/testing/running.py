"""The fixtures that use real ONNX Runtime: `run_op`, `opcheck` and `ort_session_options`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from ortintrospect._api import opcheck
from ortintrospect._features.calling import InWorker
from ortintrospect._lint import Policy, parse_waivers, read_baseline
from ortintrospect._process import time_limit
from ortintrospect._runtime import (
    OrtClient,
    SessionOptions,
    installed_runtime,
    make_call,
    new_options,
    register_in_caller,
    require_loadable,
    to_arrays,
    to_test_values,
)
from ortintrospect._semantics import PLUGIN_ENTRY
from ortintrospect.errors import (
    InputError,
    RunError as RunError,  # Users import it from here.
)
from ortintrospect.findings import Report
from ortintrospect.library import Library
from ortintrospect.schema import Op

_PRELOAD_REMEDY = "Use run_op, or start pytest with LD_PRELOAD='{}'."


class _TestPool(InWorker):
    """Sessions in a worker, with remedies that fit a test."""

    slow_remedy = "If it is only slow, mark the test with ort_library(timeout=SECONDS)."
    crash_remedy = "To debug it in pytest's own process, run it through ort_session_options."


class Clients(ExitStack):
    """The workers that have imported ORT, and the wheels that they have unpacked. They last for the run."""

    def __init__(self) -> None:
        super().__init__()
        self._clients: dict[object, OrtClient] = {}

    def for_library(self, library: Library) -> OrtClient:
        """Return the worker for a library. Libraries that need the same imports and preloads share one."""
        source = require_loadable(library)
        if (key := (source.imports, source.preload)) not in self._clients:
            self._clients[key] = self.enter_context(OrtClient(imports=source.imports))
        return self._clients[key]

    def session_options(self, libraries: Sequence[Library]) -> SessionOptions:
        """Make session options with the libraries registered in pytest's own process."""
        installed_runtime.require("ort_session_options")
        options = new_options()
        for library in libraries:
            file = self.for_library(library).file_of(library)
            if file.entry == PLUGIN_ENTRY:  # A worker tries it first.
                self.for_library(library).require_providers(library)
            register_in_caller(options, library.name, file, _PRELOAD_REMEDY)
        return options


class OpRunner:
    """The `run_op` fixture. It runs a node as `load_ops` does, but keeps nothing between calls."""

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
        """Run one node, and return its outputs. Keywords that are not attributes start with an underscore."""
        __tracebackhide__ = True
        library, op = self._find(op)
        installed_runtime.require("run_op")
        ort = self._clients.for_library(library)
        ort.timeout = self._timeout
        pool = _TestPool(ort, library, self._libraries, _session_options)
        provider = pool.choose_provider(op, _provider)
        arrays = to_arrays(op, inputs)
        values = to_test_values(op, attributes)
        call = make_call(op, arrays, values, _outputs, provider, _opset)
        # Every input is fed, so that a test can see what the kernel does without a constant.
        return pool.run_once(replace(call, constants=frozenset()))

    def check(self, policy: Policy, op: str | Op, /, *inputs: object, **keywords: Any) -> Report:
        """Call `opcheck` with the library that has the op, under the project's `policy`: the fixture."""
        library, op = self._find(op)
        if "_strict" in keywords:
            policy = replace(policy, strict=keywords.pop("_strict"))
        if "_baseline" in keywords:
            policy = replace(policy, baseline=read_baseline(keywords.pop("_baseline")))
        if "_waive" in keywords:
            waivers = parse_waivers(keywords.pop("_waive"))
            policy = replace(policy, waivers=waivers) if waivers else replace(policy, project_waivers=())
        return policy.apply(opcheck(library, op, *inputs, **{"_timeout": self._timeout, **keywords}))

    def _find(self, op: str | Op) -> tuple[Library, Op]:
        """Find the op, and the one of the test's libraries that has it."""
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
        return owner, owner.get(op) or owner[op]
