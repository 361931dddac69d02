"""Making sessions for a user's model. Runs in a worker."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from ortintrospect import _ort as runtime
from ortintrospect._semantics.messages import tidy
from ortintrospect._semantics.providers import Providers
from ortintrospect._util.source import Source
from ortintrospect._util.text import decode
from ortintrospect._worker.library.registration import import_all
from ortintrospect._worker.server import stage
from ortintrospect.schema import CPU


class RefusalError(Exception):
    """ORT's own message."""


class _Path:
    """Reaches ORT as bytes, for its binding refuses a string that is not UTF-8."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __fspath__(self) -> bytes:
        return os.fsencode(self._path)


def describe_build() -> tuple[str, list[str], list[str]]:
    """The version, the providers of this build, and those of any build."""
    stage("starting")
    ort = runtime.load()
    return ort.__version__, list(ort.get_available_providers()), list(ort.get_all_providers())


def refusal(
    model: str | bytes,
    is_ort: bool = False,
    sources: Sequence[Source] = (),
    providers: Providers | None = None,
) -> tuple[str | None, list[str]]:
    """Why ORT does not load the model, or None and the providers that started."""
    options = runtime.load().SessionOptions()
    try:
        return None, open_session(model, is_ort, sources, providers or {CPU: {}}, options).get_providers()
    except RefusalError as error:
        return str(error), []


def open_session(
    model: str | bytes, is_ort: bool, sources: Sequence[Source], providers: Providers, options: Any
) -> Any:
    ort = runtime.load()
    options.add_session_config_entry("session.load_model_format", "ORT" if is_ort else "ONNX")
    try:
        with ExitStack() as wheels, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for source in sources:
                import_all(source.imports)
                stage(f"registering {os.path.basename(source.member or source.path)}")
                options.register_custom_ops_library(os.fsencode(wheels.enter_context(source.on_disk())))
            stage("loading the model")
            return _strict(ort)(
                _Path(model) if isinstance(model, str) else model, options, list(providers.items())
            )
    except UnicodeDecodeError as error:  # ORT's message quotes a name that is not UTF-8
        raise RefusalError(tidy(decode(error.object))) from None
    except Exception as error:  # ORT's exceptions have no common root
        raise RefusalError(tidy(str(error))) from None


def _strict(ort: Any) -> Any:
    """Older releases cannot be told not to retry on the CPU when a provider throws."""

    class Session(ort.InferenceSession):  # type: ignore[misc]
        _enable_fallback = property(lambda _: False, lambda *_: None)

    return Session
