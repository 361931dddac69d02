"""Reading the user's inputs for a model: arrays, `.npy`, `.npz` and `.pb` files, texts and bytes."""

import io
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, NamedTuple

import numpy as np

from ortintrospect import limits
from ortintrospect._analysis import shapes_conflict
from ortintrospect._model import Model, ValueInfo, read_tensor
from ortintrospect._process import Array, Feeds
from ortintrospect._runtime import (
    array_from_tensor,
    can_feed,
    describe_array,
    describe_form,
    to_array,
    type_of,
)
from ortintrospect._util import (
    StrPath,
    did_you_mean,
    near,
    reading,
    some,
)
from ortintrospect.errors import InputError, LimitError
from ortintrospect.values import TensorType

# A mapping has values by the inputs' names. A path is a file or a folder that names the inputs by itself.
_InputSource = Mapping[str, object] | StrPath
InputSources = _InputSource | Sequence[_InputSource]

_TEXT, _BYTES = "tensor(string)", "tensor(uint8)"
_ARRAY_SUFFIXES = (".npy", ".npz", ".pb")
_TEST_INPUT = re.compile(r"input_([0-9]{1,9})\.pb")
_NO_ML_DTYPES = "A .npy file keeps no type of ml_dtypes, like bfloat16: give such an array in a .pb file."


class GivenInputs(NamedTuple):
    """The user's inputs for a model. Their values are private."""

    arrays: dict[str, Array]
    code: dict[str, str]  # by which a script reads an input from its file, with numpy and onnx

    @property
    def texts(self) -> list[str]:
        """The strings among them, which a kernel's message may quote."""
        arrays = (array for array in self.arrays.values() if array.dtype.kind == "O")
        return list(dict.fromkeys(str(text) for array in arrays for text in array.flat if text))

    def describe(self, feeds: Feeds) -> str:
        """Describe the inputs of a run, with the first values of those that are made up."""
        parts = []
        for name, array in feeds.items():
            form = describe_form(array)
            parts.append(f"{name}: {form if name in self.arrays else describe_array(array)}")
        return f"({some(parts)})"


class _Input(NamedTuple):
    """One input as it was read."""

    name: str
    value: object
    code: str | None = None


def read_inputs(model: Model, sources: InputSources) -> GivenInputs:
    """Convert the user's inputs to arrays, and check them against the model's declarations."""
    given = GivenInputs({}, {})
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        for name, value, code in _read_source(model, source):
            declared = _declared(model, name)
            if name in given.arrays:
                raise InputError(f"The input {name} is given twice.", "Give each input once.")
            given.arrays[name] = _checked(declared, to_array(value, declared.type))
            if code:
                given.code[name] = code
    return given


def bytes_for(declared: ValueInfo, content: bytes) -> Array:
    """Make a file's bytes an input of the declared rank. They lie along its last axis that is not 1."""
    dims = declared.shape or (None,)
    axis = max((index for index, dim in enumerate(dims) if dim != 1), default=0)
    shape = [len(content) if index == axis else 1 for index in range(len(dims))]
    return np.frombuffer(content, np.uint8).reshape(shape)


def _read_source(model: Model, source: object) -> Iterator[_Input]:
    if isinstance(source, Mapping):
        yield from (_read_value(_declared(model, name), value) for name, value in source.items())
        return
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"inputs holds a {type(source).__name__}.", "Map the inputs' names to their values.")
    path = os.fsdecode(source)
    if os.path.isdir(path):
        if not (names := sorted(filter(_TEST_INPUT.fullmatch, os.listdir(path)))):
            raise InputError(f"{path} has no file like input_0.pb.", "Give a folder of ONNX's test data.")
        yield from (_test_input(model, os.path.join(path, name)) for name in names)
    elif path.lower().endswith(".pb"):
        yield _test_input(model, path)
    elif path.lower().endswith(".npz"):
        yield from _read_npz(path)
    else:
        wanted = some(value.name for value in model.inputs) or "none"
        raise InputError(
            f"An input is given without its name. {model.name} has {wanted}.",
            "Write NAME=VALUE. Only an .npz file, a .pb file and a folder of test data need no name.",
        )


def _declared(model: Model, name: str) -> ValueInfo:
    declared = {value.name: value for value in model.graph.inputs}
    if name not in declared:
        remedy = did_you_mean(near(str(name), declared)) or f"It has {some(declared) or 'none'}."
        raise InputError(f"{model.name} has no input {name}.", remedy)
    return declared[name]


def _read_value(declared: ValueInfo, value: object) -> _Input:
    """Read what was given for one input. A string is a text only for an input of strings."""
    if isinstance(value, bytes) and declared.type == _BYTES:
        return _Input(declared.name, bytes_for(declared, value))
    is_text = isinstance(value, bytes) or (isinstance(value, str) and not _names_array_file(value))
    if is_text and declared.type == _TEXT:
        return _Input(declared.name, _one_text(declared, value))
    if isinstance(value, str | os.PathLike):
        return _read_file(declared, os.fsdecode(value))
    return _Input(declared.name, value)


def _names_array_file(path: str) -> bool:
    return path.lower().endswith(_ARRAY_SUFFIXES)


def _one_text(declared: ValueInfo, text: object) -> Array:
    rank = 1 if declared.shape is None else len(declared.shape)
    return np.array([text], object).reshape((1,) * rank)


def _read_file(declared: ValueInfo, path: str) -> _Input:
    name, quoted = declared.name, ascii(os.path.abspath(path))
    if path.lower().endswith(".pb"):
        return _read_pb(path)._replace(name=name)
    if path.lower().endswith(".npz"):
        found = _read_npz(path)
        if len(found) > 1 and not (found := [each for each in found if each.name == name]):
            raise InputError(
                f"{path} has several arrays, and none is called {name}.", "Save it by that name."
            )
        return found[0]._replace(name=name)
    with reading(path) as file:
        content = file.read(np.lib.format.MAGIC_LEN)
        is_npy = content.startswith(np.lib.format.MAGIC_PREFIX)
        if is_npy or _names_array_file(path) or declared.type not in (_BYTES, _TEXT):
            array = _read_npy(io.BytesIO(content + (file.read() if is_npy else b"")), path)
            return _Input(name, array, f"np.load({quoted})")
        content += file.read(limits.INPUT_FILE_SIZE)
    if len(content) > limits.INPUT_FILE_SIZE:
        raise LimitError(
            f"{path} is larger than the limit of {limits.INPUT_FILE_SIZE // limits.MIB:,} MiB for an input.",
            "Give a smaller file, or save the array with numpy.save.",
        )
    if declared.type == _TEXT:
        return _Input(name, _one_text(declared, content))
    array = bytes_for(declared, content)
    return _Input(name, array, f"np.fromfile({quoted}, 'uint8').reshape({array.shape})")


def _read_npy(file: IO[bytes], path: str) -> Array:
    try:
        array = np.lib.format.read_array(file, allow_pickle=False)
    except Exception as error:  # numpy has no one error for a damaged header
        remedy = "Save one array with numpy.save. For text, use a dtype of strings, not of objects."
        cause = f"{path} cannot be read as a .npy file: {error}."
        raise InputError(cause, f"{remedy} {_NO_ML_DTYPES}") from None
    if array.dtype.kind == "V":
        raise InputError(f"{path} holds bytes of an unknown type.", _NO_ML_DTYPES)
    return array


def _read_npz(path: str) -> list[_Input]:
    remedy = "Save the arrays with numpy.savez, under the names of the model's inputs."
    with reading(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
        except Exception as error:  # Each kind of compression has errors of its own.
            raise InputError(f"{path} cannot be read as an .npz file: {error}.", remedy) from None
    if not members:
        raise InputError(f"{path} holds no array.", remedy)
    code = f"np.load({os.path.abspath(path)!a})"
    return [
        _Input(name, _read_npy(io.BytesIO(content), f"{name} in {path}"), f"{code}[{name!a}]")
        for name, content in members.items()
    ]


def _read_pb(path: str) -> _Input:
    name, tensor = read_tensor(path)
    if not can_feed(kind := f"tensor({tensor.element})"):
        remedy = "Give another type. For bfloat16, float8 and the 4-bit types, install ml_dtypes."
        raise InputError(f"{path} holds a {kind}, which cannot be fed to a model.", remedy)
    code = f"onnx.numpy_helper.to_array(onnx.load_tensor({os.path.abspath(path)!a}))"
    return _Input(name, array_from_tensor(tensor), code)


def _test_input(model: Model, path: str) -> _Input:
    """Read a file of test data. It is for the input of the tensor's name or, failing that, of its number."""
    found, number = _read_pb(path), _TEST_INPUT.fullmatch(os.path.basename(path))
    if any(value.name == found.name for value in model.graph.inputs):
        return found
    if number and int(number[1]) < len(model.inputs):
        return found._replace(name=model.inputs[int(number[1])].name)
    raise InputError(f"{path} does not name an input of {model.name}.", "Write NAME=FILE.pb.")


def _checked(declared: ValueInfo, array: Array) -> Array:
    if type_of(array) != declared.type or shapes_conflict(declared.shape, array.shape):
        raise InputError(
            f"The array for {declared.name} is {TensorType(type_of(array), array.shape)}, and the model takes"
            f" {TensorType(declared.type, declared.shape)}.",
            "Convert it with astype or reshape.",
        )
    return array
