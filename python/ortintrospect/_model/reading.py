"""Opening a model: choosing its reader, and saying what a file is when it is no model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol, runtime_checkable

from ortintrospect._model import collector, onnx_reader, ort_reader
from ortintrospect._model.model import Model
from ortintrospect._model.protobuf import TruncatedError
from ortintrospect._model.window import MalformedError, Window, opened
from ortintrospect._util import StrPath, protect
from ortintrospect.errors import InputError, ModelError

_NAMELESS = "model"  # the name of one that is given as bytes
_EXPORT = "Give an .onnx or .ort file."
_AGAIN = "Download, copy or export it again."
_OTHER_FILES = (
    (b"version https://git-lfs", "a Git LFS pointer", "Fetch the model itself with `git lfs pull`."),
    (b"/annex/objects/", "a git-annex pointer", "Fetch the model itself with `git annex get`."),
    (b"\x7fELF", "a shared library or a program", "Give the model; `ortintrospect scan` reads libraries."),
    (b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", "Unpack it, or export it to ONNX."),
    (b"\x1f\x8b", "a gzip archive", "Unpack it first."),
    (b"\x89HDF", "an HDF5 file", "Export it to ONNX."),
    (b"GGUF", "a GGUF file", _EXPORT),
    (b"<", "a web page or other text", "Download the raw file, not the page that shows it."),
    (b"{", "JSON text", _EXPORT),
)


@runtime_checkable
class Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelLike = StrPath | Model | bytes | Serializable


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
    head = window.read(0, min(window.size, 32))
    is_ort = head[4:8] == ort_reader.MAGIC
    try:
        with collector.paused_collector():
            return ort_reader.read(window) if is_ort else onnx_reader.read(window)
    except MalformedError as error:
        raise _explain(name, head, is_ort, error) from None


def _data_files(model: Model) -> Iterator[str]:
    for file in model.external_data:
        yield file.path
        yield model.beside_real_file(file.location)


@contextmanager
def on_disk(model: ModelLike) -> Iterator[Model]:
    """A model whose file lasts as long as the block, from a path, bytes or an `onnx.ModelProto`."""
    if isinstance(model, Model) and model.origin.content is not None:
        model = model.origin.content
    if isinstance(model, Model):
        yield model
    elif isinstance(model, bytes | Serializable):
        import tempfile

        with tempfile.TemporaryDirectory(prefix="ortintrospect-") as folder:
            with open(path := os.path.join(folder, _NAMELESS), "wb") as file:
                file.write(model if isinstance(model, bytes) else model.SerializeToString())
            yield read_model(path)
    else:
        yield read_model(model)


def _explain(name: str, head: bytes, is_ort: bool, error: MalformedError) -> ModelError:
    if not head:
        return ModelError(f"{name} is empty.", _AGAIN)
    if is_ort:
        return ModelError(f"{name} is a truncated or damaged .ort model: {error}.", _AGAIN)
    for start, what, remedy in _OTHER_FILES:
        if head.lstrip().startswith(start):
            return ModelError(f"{name} is {what}, not an ONNX model.", remedy)
    if head[0] != 8:  # Every writer starts with the IR version.
        return ModelError(f"{name} is not an ONNX model.", _EXPORT)
    if isinstance(error, TruncatedError):
        return ModelError(f"{name} is truncated: {error}.", _AGAIN)
    return ModelError(f"{name} is truncated, damaged or not an ONNX model: {error}.", _AGAIN)
