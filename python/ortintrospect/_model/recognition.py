"""Telling a model from the other things that an argument may be."""

import os

from ortintrospect._model import ort_reader
from ortintrospect._model.model import Model
from ortintrospect._model.reading import Serializable
from ortintrospect._util import encoding_of, reading

SUFFIXES = (".onnx", ".ort")
_IR_VERSION = b"\x08"  # the tag with which every writer starts
_HEAD = 4096


def is_model(target: object) -> bool:
    """A file is known by its content. Its name counts only if it is no library, wheel or JSON either."""
    if isinstance(target, bytes):
        return _starts_a_model(target)
    if not isinstance(target, str | os.PathLike):
        return isinstance(target, Model | Serializable)
    if not os.path.isfile(target):
        return False
    with reading(target) as file:
        head = file.read(_HEAD)
    is_json = head.decode(encoding_of(head), "replace").lstrip().startswith("{")
    is_other = is_json or head.startswith((b"\x7fELF", b"PK"))
    return _starts_a_model(head) or (not is_other and os.fsdecode(target).lower().endswith(SUFFIXES))


def _starts_a_model(head: bytes) -> bool:
    return head.startswith(_IR_VERSION) or head[4:8] == ort_reader.MAGIC
