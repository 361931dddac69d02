"""The worker's side: the loop that serves calls, and what a job may use while it runs."""

from __future__ import annotations

import os
import sys

from ortintrospect import _native
from ortintrospect._process import wire
from ortintrospect._process.wire import REPLIES, REQUESTS, STAGE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_scratch = ""
_pipes: wire.Pipes


def stage(doing: str, op: str = "") -> None:
    """Say what runs next, as words that follow "while". The caller reads it if we crash or hang."""
    _native.set_stage(*(text.encode("utf-8", "surrogateescape") for text in (doing, op)))


def progress(report: object = None) -> None:
    """Restart the caller's timeout, and pass `report`, unless it is None, to its `on_progress`."""
    _pipes.send(("progress", report))


def scratch() -> str:
    """A private folder, removed when the worker ends in any way."""
    if not os.path.isdir(_scratch):
        os.mkdir(_scratch, 0o700)
    return _scratch


def serve(scratch_path: str) -> NoReturn:
    global _scratch, _pipes
    _scratch = scratch_path
    try:
        _native.map_stage(STAGE, wire.STAGE_SIZE)
        _pipes = wire.Pipes(REQUESTS, REPLIES, os.getppid(), (REQUESTS, REPLIES))
        progress()
        worker = os.getpid()
        while request := _pipes.inbox.receive():
            kind, result = _run(*request)
            if os.getpid() != worker:  # a library forked, and its child came back here
                break
            _native.flush_output()
            _pipes.send((kind, result))
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)  # A library's destructors are no part of any job.


def _run(job: str, arguments: tuple[object, ...]) -> tuple[str, object]:
    module, _, function = job.partition(":")
    try:
        return "result", getattr(__import__(module, fromlist=[function]), function)(*arguments)
    except Exception as error:
        import traceback

        from ortintrospect.errors import Error

        return ("error", error) if isinstance(error, Error) else ("exception", traceback.format_exc())
