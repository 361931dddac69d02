"""Running a session on arrays of every element type, in a worker or in the caller.

`InferenceSession.run` serves only for numpy's own types. It refuses most others, and returns the bytes of
some as uint8. Those travel as `OrtValue`s, whose memory we read and write ourselves.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ortintrospect._model import constant_model
from ortintrospect._process import SessionSpec
from ortintrospect._runtime.installed_runtime import import_runtime
from ortintrospect._runtime.sessions import InferenceSession, NodeArg, OrtValue, new_options, open_session
from ortintrospect._util import dtype_of, elements, encode, has_dtype, is_utf8, pack_elements, unpack_elements
from ortintrospect.schema import CPU
from ortintrospect.values import numpy_element, to_tensor

# Beside arrays, a session takes and gives lists, mappings and None.
Run = Callable[[Mapping[str, Any]], list[Any]]


class Packed(NamedTuple):
    """An input whose values have under 8 bits, in the very bytes that the kernel is to get."""

    data: NDArray[Any]
    element: str
    shape: tuple[int, ...]


def can_pack(array: NDArray[Any]) -> bool:
    """Whether the array has values of under 8 bits, and ORT would take it as `Packed`."""
    return 0 < elements.BITS[numpy_element(array.dtype)] < 8 and array.size > 0 and _takes_element_numbers()


def runner_of(session: InferenceSession) -> Run:
    """Return a function that runs the session, and gives each output in the dtype of its element type.

    Raises `InputError` if an output needs ml_dtypes, and that is missing.
    """
    outputs = _elements(session.get_outputs())
    if elements.ML_DTYPES.keys().isdisjoint(_elements(session.get_inputs()) + outputs):
        return partial(session.run, None)
    views = [dtype_of(name) if name in elements.ML_DTYPES else None for name in outputs]

    def run(feeds: Mapping[str, Any]) -> list[Any]:
        results = zip(_run_on_ort_values(session, feeds), views, strict=True)
        return [bits if bits is None or dtype is None else bits.view(dtype) for bits, dtype in results]

    return run


def run_once(
    session: InferenceSession, feeds: Mapping[str, Any], buffers: Mapping[int, NDArray[Any]] = {}
) -> list[Any]:
    """Run the session once. Without ml_dtypes, an output that needs it comes as integers with its bits.

    `buffers` has the memory for some outputs, by their place. It and the feeds must be `used_in_place`.
    """
    inputs = [
        each.element if isinstance(each, Packed) else numpy_element(each.dtype) for each in feeds.values()
    ]
    outputs = _elements(session.get_outputs())
    if not buffers and elements.ML_DTYPES.keys().isdisjoint(inputs + outputs):
        return list(session.run(None, {name: as_fed(each) for name, each in feeds.items()}))
    results = _run_bound(session, feeds, buffers) if buffers else _run_on_ort_values(session, feeds)
    return [
        bits.view(dtype_of(name))
        if bits is not None and name in elements.ML_DTYPES and has_dtype(name)
        else bits
        for bits, name in zip(results, outputs, strict=True)
    ]


def as_fed(array: NDArray[Any]) -> NDArray[Any]:
    """Give strings that are not all UTF-8 as bytes, the one form in which ORT's binding takes those."""
    if array.dtype.kind != "O" or is_utf8("".join(array.flat)):
        return array
    items = list(map(encode, array.flat))
    return np.array(items, f"S{max(map(len, items)) + 1}").reshape(array.shape)  # It reads up to a NUL.


def used_in_place(array: NDArray[Any]) -> bool:
    """Whether a kernel gets the array's own memory. Strings are copied, and values under 8 bits packed."""
    if (element := numpy_element(array.dtype)) in elements.ML_DTYPES:
        return elements.BITS[element] >= 8 and _takes_element_numbers()
    return element != "string"


def _takes_element_numbers() -> bool:
    """Whether an `OrtValue` can be made from an element type's number, which came with ORT 1.20."""
    return hasattr(import_runtime().OrtValue, "ortvalue_from_numpy_with_onnx_type")


def _run_bound(
    session: InferenceSession, feeds: Mapping[str, Any], buffers: Mapping[int, NDArray[Any]]
) -> list[NDArray[Any] | None]:
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_ortvalue_input(name, _to_ort_value(array))
    for place, output in enumerate(session.get_outputs()):
        if place in buffers:
            binding.bind_ortvalue_output(output.name, _to_ort_value(buffers[place]))
        else:
            binding.bind_output(output.name)
    session.run_with_iobinding(binding)
    return [_from_ort_value(value) for value in binding.get_outputs()]


def _elements(declared: Sequence[NodeArg]) -> list[str]:
    return [elements.element_name(value.type) for value in declared]


def _run_on_ort_values(session: InferenceSession, feeds: Mapping[str, Any]) -> list[NDArray[Any] | None]:
    inputs = {name: _to_ort_value(array) for name, array in feeds.items()}
    return [_from_ort_value(value) for value in session.run_with_ort_values(None, inputs)]


def _to_ort_value(array: NDArray[Any] | Packed) -> OrtValue:
    makers = import_runtime().OrtValue
    if isinstance(array, Packed):
        # ORT takes the address and the shape from this view, and reads only the bytes that the values fill.
        view = np.lib.stride_tricks.as_strided(array.data, [math.prod(array.shape)], [1]).reshape(array.shape)
        packed: OrtValue = makers.ortvalue_from_numpy_with_onnx_type(view, elements.NUMBERS[array.element])
        return packed
    element = numpy_element(array.dtype)
    value: OrtValue
    if element != "string" and element not in elements.ML_DTYPES:
        value = makers.ortvalue_from_numpy(np.asarray(array, order="C"))
    elif element == "string" or not _takes_element_numbers():
        value = _from_constant_model(array)
    elif used_in_place(array) and array.size:
        bits = np.asarray(array, order="C").view(f"u{array.itemsize}")
        value = makers.ortvalue_from_numpy_with_onnx_type(bits, elements.NUMBERS[element])
    else:
        value = makers.ortvalue_from_shape_and_type(list(array.shape), elements.NUMBERS[element])
        _memory_of(value)[:] = pack_elements(array, element)
    return value


def _from_constant_model(array: NDArray[Any]) -> OrtValue:
    """Make an `OrtValue` that ORT's Python API cannot make, as the output of a model that holds the array."""
    model = constant_model(to_tensor(array))
    session = open_session(SessionSpec(model, {CPU: {}}), new_options({"intra_op_num_threads": 1}))
    (value,) = session.run_with_ort_values(None, {})
    vars(value)["owner"] = session  # Its memory may be the session's.
    return value


def _from_ort_value(value: OrtValue) -> NDArray[Any] | None:
    """Copy an output. Returns None if the kernel did not make it, or it is no tensor."""
    if not value.has_value() or not value.is_tensor():
        return None
    if (element := elements.element_name(value.data_type())) in elements.ML_DTYPES:
        return unpack_elements(_memory_of(value), element, value.shape())
    return np.array(value.numpy())


def _memory_of(value: OrtValue) -> NDArray[np.uint8]:
    """View the bytes of a tensor on the CPU, in place. They last only as long as `value`."""
    bits = math.prod(value.shape()) * elements.BITS[elements.element_name(value.data_type())]
    if not bits:  # It has no address.
        return np.empty(0, np.uint8)
    layout = {"version": 3, "data": (value.data_ptr(), False), "shape": ((bits + 7) // 8,), "typestr": "|u1"}
    return np.asarray(SimpleNamespace(__array_interface__=layout))
