"""Keeping a library's worker from one `check` or `annotate_model` to the next. Starting it takes the time.

Each call of a constructor or a shape function is made in a child of the worker, so none affects a later one.
"""

import contextlib

import pytest

from ortintrospect._analysis import ShapeFunctions


@pytest.fixture(scope="module")
def shared_workers():
    """The tests of the module use the last library's worker again, if they would load it in the same way."""
    last = {}

    def load(*arguments):
        if arguments not in last:
            close()
            last[arguments] = ShapeFunctions(*arguments)
        return contextlib.nullcontext(last[arguments])

    def close():
        while last:
            last.popitem()[1].close()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ortintrospect._analysis.inference.ShapeFunctions", load)
        yield
    close()
