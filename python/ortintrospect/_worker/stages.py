"""Saying what runs next, so that the host can place a crash or a hang."""

from ortintrospect import _native
from ortintrospect._util import encode
from ortintrospect.errors import Stage


def set_stage(stage: Stage, subject: str = "") -> None:
    _native.set_stage(encode(f"{stage.name} {subject}"))
