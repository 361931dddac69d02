"""A progress bar on a terminal, for work that takes more than a second."""

from __future__ import annotations

import sys
import threading
import time
from typing import TYPE_CHECKING

from ortintrospect._process import Progress
from ortintrospect._util import printable

if TYPE_CHECKING:
    import rich.progress

_PATIENCE = 1.0


class ProgressBar:
    def __init__(self, title: str) -> None:
        self._title = title
        self._bar: rich.progress.Progress | None = None
        self._due = time.monotonic() + _PATIENCE

    def update(self, report: Progress | None) -> None:
        if report is None:
            return
        if self._bar is None and time.monotonic() >= self._due and _has_terminal():
            self._bar = self._start()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=report[0], total=report[1], refresh=True)

    def _start(self) -> rich.progress.Progress:
        from rich import progress
        from rich.console import Console

        columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
        bar = progress.Progress(
            *columns,
            progress.MofNCompleteColumn(),
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bar.add_task(printable(self._title))
        bar.start()
        return bar

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()


def _has_terminal() -> bool:
    """Bars from several threads would overwrite each other."""
    return bool(sys.stderr and sys.stderr.isatty()) and threading.current_thread() is threading.main_thread()
