"""Pausing Python's cyclic garbage collector while a graph is read or walked."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused_collector() -> Iterator[None]:
    """A graph has no reference cycles, yet the collector would visit all of it many times as it grows."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
