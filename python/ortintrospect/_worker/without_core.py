"""Where a worker starts if there is no native core. This module then stands in for `_native`.

It has what serving ONNX Runtime's own ops needs. All else raises `UnsupportedError`.
"""

import os
import signal
import sys
from typing import NoReturn

import ortintrospect
from ortintrospect._process import Reply, system
from ortintrospect.errors import explain_missing_core

_page = -1


def main(role: str, address: str, scratch: str) -> None:
    """Put this module in the place of `_native`, and start serving."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends it to us too, and it is the caller's.
    channel = system.connect(address)
    sys.modules["ortintrospect._native"] = vars(ortintrospect)["_native"] = sys.modules[__name__]
    from ortintrospect._worker.server import Server

    channel.send(Reply.PROGRESS)
    Server(scratch).serve(channel)


def attach_page(descriptor: int) -> None:
    global _page
    _page = descriptor


def set_stage(stage: bytes) -> None:
    os.lseek(_page, 0, os.SEEK_SET)
    os.write(_page, stage[:1024] + b"\0")


def read_journal_of(page: int) -> bytes:
    return b""


def has_sanitizer() -> bool:
    return False


def _nothing() -> None:
    """Stand in for a call that concerns only a library's code, or that the backend does in another way."""


die_with_parent = flush_output = destroy_kernel = _nothing


def __getattr__(name: str) -> NoReturn:
    if name.startswith("__"):
        raise AttributeError(name)
    raise explain_missing_core("Watching a kernel run")
