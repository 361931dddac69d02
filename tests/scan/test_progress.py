"""The progress bar. tests/cli/test_scan.py sees it in a real scan."""

import io
import time

import pytest

from ortintrospect._scan import ProgressBar


class Terminal(io.StringIO):
    def isatty(self):
        return True


def drawn(monkeypatch, stream, title, seconds):
    with monkeypatch.context() as patch:
        patch.setattr("sys.stderr", stream)
        with ProgressBar(title) as bar:
            later = time.monotonic() + seconds
            patch.setattr(time, "monotonic", lambda: later)
            bar.update((1, 4))
    return stream.getvalue()


def test_it_is_one_line_that_is_erased(monkeypatch):
    line = "Probing \\x1b [#####               ] 1/4"
    assert drawn(monkeypatch, Terminal(), "Probing \x1b", 2) == f"\r{line}\r{' ' * len(line)}\r"


def test_it_never_wraps(monkeypatch):
    assert drawn(monkeypatch, Terminal(), "运" * 99, 2) == f"\r{'运' * 39}\r{' ' * 78}\r"


@pytest.mark.parametrize(("stream", "seconds"), [(Terminal, -60), (io.StringIO, 2)])
def test_quick_work_and_a_pipe_show_nothing(monkeypatch, stream, seconds):
    assert drawn(monkeypatch, stream(), "Probing", seconds) == ""
