"""Trying a library in the installed ONNX Runtime, a step at a time: the caller's side of `confirm_jobs`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ortintrospect import _ort as runtime
from ortintrospect import limits
from ortintrospect._model.builder import unrelated_model
from ortintrospect._process.worker import Worker
from ortintrospect._semantics.messages import tidy
from ortintrospect.errors import MissingRuntimeError, WorkerError
from ortintrospect.schema import CPU

_JOBS = "ortintrospect._worker.ort.handler"


@dataclass(frozen=True)
class Installed:
    version: str
    providers: Sequence[str]  # of this build
    provider_names: Sequence[str]  # of any build of this release
    builtins: Collection[tuple[str, str]]  # domain and name


@dataclass(frozen=True)
class Mishap:
    """A step that failed: the process ended, and `how` says how, or else ORT refused with `message`."""

    how: str | None
    message: str
    printed: str

    @property
    def lacks_op(self) -> bool:
        return "is not a registered function/op" in self.message

    def __str__(self) -> str:
        if self.how == "timeout":
            return "does not finish in time."
        return f"ends the process with {self.how}." if self.how else f"fails: {self.message.rstrip('. ')}."


class Judge:
    """ORT in a worker, which starts at once so that its import overlaps the scan."""

    def __init__(self, timeout: float | None) -> None:
        self.timeout = limits.DEFAULT_TIMEOUT if timeout is None else timeout
        self.absence = "ONNX Runtime is not installed"
        self._installed: Installed | None = None
        self._worker: Worker | None = None
        if runtime.is_installed():
            patience = self.timeout + limits.DEFAULT_TIMEOUT  # a fork's own limit comes first
            self._worker = Worker("ONNX Runtime", patience, {"OPENBLAS_NUM_THREADS": "1"})
            self._worker.submit(f"{_JOBS}:prepare", unrelated_model())

    @property
    def installed(self) -> Installed | None:
        """None if there is no ORT that works. `absence` then says why."""
        if self._worker and not self._installed:
            try:
                self._installed = Installed(*self._worker.result())
            except (MissingRuntimeError, WorkerError) as error:
                self.absence = error.cause.rstrip(".")
                self.close()
        return self._installed

    def register(self, path: str, imports: Sequence[str], *, again: bool = False) -> Mishap | None:
        """On new session options: in a new process or, with `again`, in that of the steps before."""
        return self._step(not again, "register", path, imports)

    def load(self, model: bytes | None = None, provider: str = CPU) -> Mishap | None:
        """With each registration of this process. The default model has none of the library's ops."""
        return self._step(False, "load", model or unrelated_model(), provider)

    def unload(self) -> Mishap | None:
        """Release every registration, upon which ORT closes the library and its destructors run."""
        return self._step(False, "unload")

    def _step(self, is_first: bool, name: str, *arguments: object) -> Mishap | None:
        assert self._worker
        before = self._worker.output
        how, message = self._worker.call(f"{_JOBS}:step", is_first, self.timeout, name, arguments)
        if how is None and message is None:
            return None
        return Mishap(
            how, tidy(message) if message else "", self._worker.output.removeprefix(before) if how else ""
        )

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
