"""One run with its tensors in fenced memory (csrc/fence.h), and what it did to them."""

import os
import time
from collections.abc import Sequence

import numpy as np

from ortintrospect import _native
from ortintrospect._process import Array, Feeds, Layout, Observation, Outputs, Overrun, RunSession
from ortintrospect._runtime import InferenceSession, import_runtime, run_for_bits
from ortintrospect._worker.ort.sessions import refusals

_MARKER_SIZE = 77_777  # No other allocation of ORT's is likely to have it.
_FROM_RUNTIME = -1

Block = tuple[int, memoryview, bool]  # its owner, its content, and whether it was overrun


def hook_runtime() -> None:
    ort = import_runtime()
    _native.hook_runtime(os.fsencode(ort.capi.onnxruntime_pybind11_state.__file__), _MARKER_SIZE)
    ort.OrtValue.ortvalue_from_shape_and_type([_MARKER_SIZE], np.uint8)


def run_once(session: InferenceSession, feeds: Feeds) -> Outputs:
    with refusals():
        outputs = run_for_bits(session, feeds)
    return [output if isinstance(output, np.ndarray) else None for output in outputs]


def observe(session: InferenceSession, request: RunSession) -> Observation:
    is_fenced = request.layout is not Layout.PLAIN
    if is_fenced:
        _native.begin_fencing(request.fill)
    try:
        feeds = {
            name: _place(index, array, request.layout)
            for index, (name, array) in enumerate(request.feeds.items())
        }
        if request.heap_fill is not None:
            _native.fill_memory(request.heap_fill)
        started = time.perf_counter()
        outputs = run_once(session, feeds)
        seconds = time.perf_counter() - started
    finally:
        blocks = _native.end_fencing() if is_fenced else []
    copies = None
    if sum(output.nbytes for output in outputs if output is not None) <= request.most_bytes:
        copies = [None if output is None else output.copy() for output in outputs]
    changed = [
        name
        for name, array in feeds.items()
        if array.dtype != object and array.tobytes() != request.feeds[name].tobytes()
    ]
    return Observation(
        [None if output is None else output.shape for output in outputs],
        copies,
        changed,
        [_name_overrun(block, list(feeds), outputs) for block in blocks if block[2]],
        _has_blocks(blocks, [*feeds.values(), *outputs]),
        seconds,
    )


def _place(index: int, array: Array, layout: Layout) -> Array:
    """A copy of the array. ORT uses a numeric one where it lies, and copies strings."""
    if layout is Layout.PLAIN or array.dtype == object:
        return array.copy()
    memory = _native.fence_input(index, array.nbytes, layout is Layout.AT_END)
    if memory is None:
        return array.copy()
    placed: Array = np.ndarray(array.shape, array.dtype, memory)
    placed[...] = array
    return placed


def _name_overrun(block: Block, inputs: Sequence[str], outputs: Outputs) -> Overrun:
    """Older releases hand out copies of their outputs, so an output is known by its content."""
    owner, content, _ = block
    if owner != _FROM_RUNTIME:
        return Overrun(inputs[owner], None)
    matches = (i for i, output in enumerate(outputs) if output is not None and output.tobytes() == content)
    return Overrun(None, next(matches, None))


def _has_blocks(blocks: Sequence[Block], arrays: Outputs) -> bool:
    sizes = {0, *(len(content) for _, content, _ in blocks)}
    return all(array is None or array.dtype == object or array.nbytes in sizes for array in arrays)
