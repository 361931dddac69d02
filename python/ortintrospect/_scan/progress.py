"""A progress bar on a terminal, for work that takes more than a second."""

import os
import sys
import threading
import time
from contextlib import AbstractContextManager, suppress

from ortintrospect._process import Progress
from ortintrospect._util import printable, width_of

_SECONDS_HIDDEN = 1.0
_CELLS = 20
_USUAL_COLUMNS = 80


class ProgressBar(AbstractContextManager["ProgressBar"]):
    """One line on stderr, like `Probing libops.so [#####     ] 5/10`, which is erased when the block ends."""

    def __init__(self, title: str) -> None:
        self._title = printable(title)
        self._due = time.monotonic() + _SECONDS_HIDDEN
        self._shown = ""

    def update(self, progress: Progress | None) -> None:
        if progress is None or time.monotonic() < self._due or not _has_terminal():
            return
        done, total = progress
        line = f"{self._title} [{'#' * (_CELLS * done // max(total, 1)):{_CELLS}}] {done}/{total}"
        columns = _count_columns()
        while line and width_of(line) >= columns:  # A line that wraps could not be drawn over.
            line = line[:-1]
        self._shown = line
        print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print(f"\r{' ' * width_of(self._shown)}\r", end="", file=sys.stderr, flush=True)


def _has_terminal() -> bool:
    """Whether this thread may draw a bar. Bars from several threads would overwrite each other."""
    return bool(sys.stderr and sys.stderr.isatty()) and threading.current_thread() is threading.main_thread()


def _count_columns() -> int:
    with suppress(OSError, ValueError):
        return os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_COLUMNS
    return _USUAL_COLUMNS
