"""Watching a kernel of the CUDA provider: the memory around its tensors, and whether it has faulted the GPU.

All of it goes through ORT's own Python API, so it needs no CUDA library of ours.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ortintrospect import _native
from ortintrospect._process import Array, Damage, Outputs, Overrun
from ortintrospect._runtime import InferenceSession, OrtValue, import_runtime, used_in_place
from ortintrospect._semantics import CUDA, cuda_error
from ortintrospect._util import elements
from ortintrospect.values import numpy_element

_MARGIN = 1 << 16  # bytes on either side of a tensor. It keeps CUDA's alignment.


class GpuProbe:
    """Tells whether code on one GPU has made an illegal access, or has failed an assertion.

    ORT reports that as a refusal, perhaps in the kernel's own words. But unlike a refusal, it makes every
    later CUDA call of the process fail.
    """

    def __init__(self, device: int) -> None:
        # After a fault, allocating this would fail as if the GPU's memory were full.
        self._value = _to_gpu(np.zeros(1, np.uint8), device)

    def end_process_after_fault(self) -> None:
        """End the process as a crash would, if it can no longer use the GPU."""
        try:
            self._value.numpy()
        except Exception as error:  # ORT's exceptions have no common root.
            _native.note("gpu-fault", cuda_error(str(error)), "")
            _native.flush_output()
            os._exit(1)


def can_watch(session: InferenceSession, feeds: Mapping[str, Array], outputs: Outputs) -> bool:
    """Whether `run_between_margins` can repeat a run."""
    arrays = [*feeds.values(), *(each for each in outputs if each is not None)]
    return session.get_providers()[0] == CUDA and all(map(used_in_place, arrays))


def run_between_margins(
    session: InferenceSession, feeds: Mapping[str, Array], like: Outputs, fill: int, around_inputs: int
) -> tuple[Outputs, Damage]:
    """Run the session with each tensor between two margins on GPU 0. Gives the outputs, and the damage.

    The outputs have the shapes of `like`. They and their margins hold the byte `fill` before the run.
    """
    binding = session.io_binding()
    inputs = {name: _Buffer.holding(array, around_inputs) for name, array in feeds.items()}
    outputs = {place: _Buffer.filled(each, fill) for place, each in enumerate(like) if each is not None}
    for name, buffer in inputs.items():
        binding.bind_input(name, "cuda", 0, *buffer.description())
    for place, buffer in outputs.items():
        binding.bind_output(session.get_outputs()[place].name, "cuda", 0, *buffer.description())
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)

    changed, overruns, results = [], [], list(like)
    for name, buffer in inputs.items():
        array, is_overrun = buffer.read()
        changed += [name] if array.tobytes() != feeds[name].tobytes() else []
        overruns += [Overrun(array.nbytes, input=name)] if is_overrun else []
    for place, buffer in outputs.items():
        array, is_overrun = buffer.read()
        results[place] = array
        overruns += [Overrun(array.nbytes, output=place)] if is_overrun else []
    return results, Damage(tuple(changed), tuple(overruns))


class _Buffer(NamedTuple):
    """A tensor on the GPU, between two margins."""

    memory: OrtValue
    like: Array  # It has the tensor's type and shape.
    fill: int  # of the margins

    @classmethod
    def holding(cls, array: Array, fill: int) -> "_Buffer":
        margin = bytes([fill]) * _MARGIN
        return cls(_to_gpu(np.frombuffer(margin + array.tobytes() + margin, np.uint8)), array, fill)

    @classmethod
    def filled(cls, like: Array, fill: int) -> "_Buffer":
        return cls(_to_gpu(np.full(like.nbytes + 2 * _MARGIN, fill, np.uint8)), like, fill)

    def description(self) -> tuple[object, list[int], int]:
        """Give the tensor's type, shape and address, as a binding takes them."""
        element = numpy_element(self.like.dtype)
        kind = elements.NUMBERS[element] if element in elements.ML_DTYPES else self.like.dtype
        return kind, list(self.like.shape), self.memory.data_ptr() + _MARGIN

    def read(self) -> tuple[Array, bool]:
        """Copy the tensor from the GPU, and say whether a margin was written to."""
        before, content, after = np.split(np.asarray(self.memory.numpy()), [_MARGIN, -_MARGIN])
        is_overrun = (before != self.fill).any() or (after != self.fill).any()
        return content.copy().view(self.like.dtype).reshape(self.like.shape), bool(is_overrun)


def _to_gpu(array: Array, device: int = 0) -> OrtValue:
    value: OrtValue = import_runtime().OrtValue.ortvalue_from_numpy(array, "cuda", device)
    return value
