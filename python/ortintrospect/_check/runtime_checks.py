"""Asking the installed ONNX Runtime, in a worker."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from ortintrospect._check import rules
from ortintrospect._check.problems import Problem
from ortintrospect._model.builder import unrelated_model
from ortintrospect._model.graph import Model, is_standard_domain
from ortintrospect._model.protobuf import VARINT, field, header, tag
from ortintrospect._process.worker import Worker
from ortintrospect._semantics.providers import Providers
from ortintrospect.errors import CrashError, Error, WorkerTimeoutError
from ortintrospect.library import Library

_JOBS = "ortintrospect._worker.ort.sessions"


@dataclass(frozen=True)
class Answer:
    failure: str | None  # a sentence
    remedy: str | None = None
    providers: Sequence[str] = ()  # those that started


class Runtime(ExitStack):
    """The worker starts on first use. Facts about the build are asked once per process."""

    _facts: ClassVar[dict[object, Any]] = {}

    def __init__(self, timeout: float | None) -> None:
        super().__init__()
        self._timeout = timeout
        try:
            self.version, self.available, self.known = self._fact("describe_build")
        except Error:
            self.close()
            raise
        self.name = f"ONNX Runtime {self.version}"

    @cached_property
    def worker(self) -> Worker:
        return self.enter_context(Worker("ONNX Runtime", self._timeout))

    def _fact(self, job: str, *arguments: object) -> Any:
        if (key := (job, *arguments)) not in self._facts:
            self._facts[key] = self.worker.call(f"{_JOBS}:{job}", *arguments)
        return self._facts[key]

    def version_problems(self, model: Model) -> Iterator[Problem]:
        """ORT tells its limits only by refusing, so it is given an empty model for each version."""
        # In protobuf, a later field replaces or adds to an earlier one.
        trials = {f"IR version {model.ir_version}": header(tag(1, VARINT), model.ir_version)}
        for domain, opset in model.opsets.items():
            if is_standard_domain(domain):
                imported = field(1, domain.encode()) + header(tag(2, VARINT), opset)
                trials[f"opset {opset} of {domain or 'ai.onnx'}"] = field(8, imported)
        for version, more in trials.items():
            if self._fact("refusal", unrelated_model() + more)[0]:
                yield Problem(rules.UNSUPPORTED_VERSION, f"{self.name} does not support {version}.")

    def obstacles(self, libraries: Sequence[Library], providers: Providers) -> Iterator[str]:
        """Why a session here would not be the one that the user means."""
        for library in libraries:
            if library.source is None:
                yield f"{library.name} is given as a manifest"
            elif library.stubbed:
                yield f"{library.name} lacks dependencies"
            elif library.entry != "RegisterCustomOps":
                yield f"Python cannot register {library.name} through {library.entry}"
        yield from (f"this build lacks {name}" for name in providers if name not in self.available)

    def load(self, model: Model, libraries: Sequence[Library], providers: Providers) -> Answer:
        sources = [library.source for library in libraries]
        try:
            said, started = self.worker.call(
                f"{_JOBS}:refusal", model.path, model.format == "ort", sources, providers
            )
        except CrashError as error:
            return Answer(f"{self.name} ends with {error.how} while {error.stage}.")
        except WorkerTimeoutError as error:
            return Answer(
                f"{self.name} takes over {self.worker.timeout:g} seconds {error.stage}.", error.remedy
            )
        return Answer(said and f"{self.name} refuses the model: {said}", providers=started)
