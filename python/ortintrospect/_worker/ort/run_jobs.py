"""Running a model once on given arrays, so that a kernel's crash costs nothing but that run."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ortintrospect import _native, limits
from ortintrospect import _ort as runtime
from ortintrospect._process.linux.fork import call_forked
from ortintrospect._util.text import decode, encode
from ortintrospect._worker import server as inside
from ortintrospect._worker.library.registration import import_all


@dataclass(frozen=True)
class Run:
    outputs: list[Any] | None = None
    refusal: str | None = None  # ORT's message
    how: str | None = None  # the process ended, as `call_forked` says it
    printed: str = ""


def prepare(imports: Sequence[str]) -> list[str]:
    """Import once what every run needs, and return the providers of this build."""
    import_all(imports)
    inside.stage("importing onnxruntime")
    return list(runtime.load().get_available_providers())


def run(library: str, model: bytes, feeds: Mapping[str, Any], provider: str, timeout: float) -> Run:
    """Each run has a fork of its own, so that a kernel that corrupts memory cannot fail a later one."""
    with tempfile.TemporaryFile(dir=inside.scratch()) as log:
        ended = call_forked(_run, log.fileno(), library, model, feeds, provider, timeout=timeout)
        log.seek(max(0, log.seek(0, os.SEEK_END) - limits.CAPTURED_OUTPUT))
        outputs, refusal = (None, None) if ended.how else ended.result
        return Run(outputs, refusal, ended.how, decode(log.read()))


def _run(
    log: int, library: str, model: bytes, feeds: Mapping[str, Any], provider: str
) -> tuple[list[Any] | None, str | None]:
    for stream in (1, 2):
        os.dup2(log, stream)
    ort = runtime.load()
    try:
        options = ort.SessionOptions()
        options.register_custom_ops_library(encode(library))
        session = ort.InferenceSession(model, options, providers=[provider], enable_fallback=False)
        session.disable_fallback()
        outputs = session.run(None, feeds)
        del session  # A kernel's destructor is under test too.
    except Exception as error:  # ORT's exceptions have no common root
        return None, str(error)
    finally:
        _native.flush_output()
    return list(outputs), None
