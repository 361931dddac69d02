"""Telling a model from the other things that an argument may be."""

import os

from ortintrospect._binary import HEAD_SIZE, MODEL_SUFFIXES, intended_kind, kind_of
from ortintrospect._model.model import Model
from ortintrospect._model.reading import Serializable

SUFFIXES = MODEL_SUFFIXES


def is_model(target: object) -> bool:
    """Whether an argument is a model: a `Model`, a `ModelProto`, or the bytes or the path of a model file."""
    if isinstance(target, bytes):
        return kind_of(target[:HEAD_SIZE]).is_model
    if isinstance(target, str | os.PathLike):
        return os.path.isfile(target) and intended_kind(target).is_model
    return isinstance(target, Model | Serializable)
