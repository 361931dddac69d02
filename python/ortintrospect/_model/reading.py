"""Opening a model: choosing its reader, and saying what a file is when it is no model."""

import gc
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol, runtime_checkable

from ortintrospect._binary import HEAD_SIZE, FileKind, intended_kind, kind_of
from ortintrospect._model import onnx_reader, ort_reader
from ortintrospect._model.model import Model
from ortintrospect._model.protobuf import TruncatedError
from ortintrospect._model.window import MalformedError, Window, opened
from ortintrospect._util import StrPath, protect
from ortintrospect.errors import InputError, ModelError

_NAMELESS = "model"  # the name of one that is given as bytes
_EXPORT = "Give an .onnx or .ort file."
_AGAIN = "Download, copy or export it again."
_BINARY = ("a shared library or a program", "Give the model; `ortintrospect scan` reads libraries.")
# What users give in place of a model, and the remedy.
_OTHER_FILES = {
    FileKind.GIT_LFS_POINTER: ("a Git LFS pointer", "Fetch the model itself with `git lfs pull`."),
    FileKind.GIT_ANNEX_POINTER: ("a git-annex pointer", "Fetch the model itself with `git annex get`."),
    FileKind.ELF: _BINARY,
    FileKind.PE: _BINARY,
    FileKind.MACH_O: _BINARY,
    FileKind.ZIP: ("a zip archive, such as a PyTorch checkpoint", "Unpack it, or export it to ONNX."),
    FileKind.GZIP: ("a gzip archive", "Unpack it first."),
    FileKind.HDF5: ("an HDF5 file", "Export it to ONNX."),
    FileKind.GGUF: ("a GGUF file", _EXPORT),
    FileKind.MARKUP: ("a web page or other text", "Download the raw file, not the page that shows it."),
    FileKind.JSON: ("JSON text", _EXPORT),
}


@runtime_checkable
class Serializable(Protocol):
    """An `onnx.ModelProto`, which is recognised without importing onnx."""

    def SerializeToString(self) -> bytes: ...


ModelLike = StrPath | Model | bytes | Serializable


def is_model(target: object) -> bool:
    """Whether an argument is a model: a `Model`, a `ModelProto`, or the bytes or the path of a model file."""
    if isinstance(target, bytes):
        return kind_of(target[:HEAD_SIZE]).is_model
    if isinstance(target, str | os.PathLike):
        return os.path.isfile(target) and intended_kind(target).is_model
    return isinstance(target, Model | Serializable)


def read_model(path: StrPath | bytes | bytearray | memoryview | Serializable) -> Model:
    """Read an `.onnx` or `.ort` file, whatever its name, and skip its weights.

    In place of a path it takes the bytes of such a file, or an `onnx.ModelProto`.
    """
    if isinstance(path, bytes | bytearray | memoryview | Serializable):
        content = path.SerializeToString() if isinstance(path, Serializable) else bytes(path)
        return _read(Window(content, _NAMELESS), "What was given as a model's bytes")
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A {type(path).__name__} is not a model's path or bytes.", _EXPORT)
    with opened(path) as window:
        model = _read(window, os.fspath(path))
    protect(_data_files(model))
    return model


def _read(window: Window, name: str) -> Model:
    kind = kind_of(window.read(0, min(window.size, HEAD_SIZE)))
    try:
        with paused_gc():
            return ort_reader.read(window) if kind is FileKind.ORT_MODEL else onnx_reader.read(window)
    except MalformedError as error:
        raise _explain(name, kind, error) from None


@contextmanager
def paused_gc() -> Iterator[None]:
    """Pause Python's cyclic garbage collector, to read or walk a graph.

    A graph has no reference cycles, yet the collector would visit all of it many times as it grows.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _data_files(model: Model) -> Iterator[str]:
    for file in model.external_data:
        yield file.path
        yield model.beside_real_file(file.location)


@contextmanager
def on_disk(model: ModelLike) -> Iterator[Model]:
    """Give the model with a file that lasts as long as the block. Bytes are put in a temporary one."""
    if isinstance(model, Model) and model.origin.content is not None:
        model = model.origin.content
    if isinstance(model, Model):
        yield model
    elif isinstance(model, bytes | Serializable):
        with tempfile.TemporaryDirectory(prefix="ortintrospect-") as folder:
            with open(path := os.path.join(folder, _NAMELESS), "wb") as file:
                file.write(model if isinstance(model, bytes) else model.SerializeToString())
            copy = read_model(path)
            yield replace(copy, origin=copy.origin._replace(is_temporary=True))
    else:
        yield read_model(model)


def _explain(name: str, kind: FileKind, error: MalformedError) -> ModelError:
    if kind is FileKind.EMPTY:
        return ModelError(f"{name} is empty.", _AGAIN)
    if kind is FileKind.ORT_MODEL:
        return ModelError(f"{name} is a truncated or damaged .ort model: {error}.", _AGAIN)
    if kind in _OTHER_FILES:
        what, remedy = _OTHER_FILES[kind]
        return ModelError(f"{name} is {what}, not an ONNX model.", remedy)
    if kind is not FileKind.ONNX_MODEL:
        return ModelError(f"{name} is not an ONNX model.", _EXPORT)
    if isinstance(error, TruncatedError):
        return ModelError(f"{name} is truncated: {error}.", _AGAIN)
    return ModelError(f"{name} is truncated, damaged or not an ONNX model: {error}.", _AGAIN)
