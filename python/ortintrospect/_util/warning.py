"""Warnings that point at the user's line, however deep in this package they arise."""

import sys
import warnings
from types import FrameType

from ortintrospect._util.text import printable


def warn_caller(message: str) -> None:
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("ortintrospect."):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), stacklevel=level)
