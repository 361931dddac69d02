"""Running a session once with its tensors fenced (csrc/fence.h), and reading what the run did to them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ortintrospect import _native
from ortintrospect._process import Array, Damage, Feeds, Layout, Observation, Outputs, Overrun, RunSession
from ortintrospect._runtime import InferenceSession, Packed, can_pack, run_once, used_in_place
from ortintrospect._util import pack_elements
from ortintrospect._worker.ort import gpu
from ortintrospect._worker.ort.loading import RefusalError, refusals
from ortintrospect.values import numpy_element

_FROM_RUNTIME = -1  # as the owner of a block. `Stray.owner` has the other numbers.
_AROUND_INPUTS = 0x5B  # A large number in every type, and no fill of an output.

_Block = tuple[int, memoryview, bool]  # its owner, its content, and whether it was overrun


def constant_owner(index: int) -> int:
    """Give the number that marks the block of a session's constant."""
    return _FROM_RUNTIME - 1 - index


def run_plainly(
    session: InferenceSession, feeds: Mapping[str, Array | Packed], buffers: Mapping[int, Array] = {}
) -> Outputs:
    """Run the session once, and give its tensors. Raises `RefusalError` if it fails."""
    with refusals(is_run=True):
        outputs = run_once(session, feeds, buffers)
    return [output if isinstance(output, np.ndarray) else None for output in outputs]


def observe(session: InferenceSession, request: RunSession, constants: Feeds) -> Observation:
    """Run the session once, and report what it did to its inputs, its outputs and the memory around them.

    The `RefusalError` of a run that fails has the damage that was done until then.
    """
    is_fenced = request.layout is not Layout.PLAIN
    given = {name: _as_stored(array) for name, array in request.feeds.items()}
    outputs: Outputs | str  # A kept exception would keep the session too, until the garbage collector runs.
    if is_fenced:
        _native.begin_fencing(request.fill, list(request.sizes_at_end))
        _native.begin_guarding_heap(list(request.sizes_at_end), request.layout is Layout.HEAP_AT_START)
    try:
        placed = {
            name: _place(index, array, request.layout) for index, (name, array) in enumerate(given.items())
        }
        feeds = {
            name: Packed(placed[name], numpy_element(array.dtype), array.shape)
            if can_pack(array)
            else placed[name]
            for name, array in request.feeds.items()
        }
        buffers = {each.output: placed[each.input].view(each.dtype) for each in request.shared}
        if request.heap_fill is not None:
            _native.fill_memory(request.heap_fill)
        started = time.perf_counter()
        try:
            outputs = run_plainly(session, feeds, buffers)
        except RefusalError as refusal:
            outputs = str(refusal)
        seconds = time.perf_counter() - started
    finally:
        blocks = _native.end_fencing() if is_fenced else []
        on_heap = heap_overruns()
    damage = _damage(given, placed, constants, blocks, outputs if isinstance(outputs, list) else None)
    damage = damage._replace(overruns=(*damage.overruns, *on_heap))
    if isinstance(outputs, str):
        raise RefusalError(outputs, damage)
    copies = None
    if sum(output.nbytes for output in outputs if output is not None) <= request.most_bytes:
        copies = [None if output is None else output.copy() for output in outputs]
    return Observation(
        [None if output is None else output.shape for output in outputs],
        copies,
        damage,
        _were_fenced(blocks, list(placed.values()), outputs),
        seconds,
    )


def observe_on_device(session: InferenceSession, request: RunSession, on_host: Observation) -> Observation:
    """Add to what `observe` has seen of a device's kernel, of whose tensors it had only the host's copies.

    On a CUDA GPU, the run is repeated between margins. Those of the inputs hold zeros unless the layout is
    `AT_END`, so that a read outside an input can be told from an output that is not written.
    """
    unwatched = replace(on_host, was_fenced=False)
    if on_host.outputs is None or not gpu.can_watch(session, request.feeds, on_host.outputs):
        return unwatched
    around_inputs = _AROUND_INPUTS if request.layout is Layout.AT_END else 0
    try:
        with refusals(is_run=True):
            outputs, damage = gpu.run_between_margins(
                session, request.feeds, on_host.outputs, request.fill, around_inputs
            )
    except RefusalError:  # An output's shape may change from run to run.
        return unwatched
    return replace(on_host, outputs=outputs, damage=on_host.damage.joined_with(damage))


def heap_overruns(by_constructor: bool = False) -> tuple[Overrun, ...]:
    """Stop guarding new heap blocks, and give those of the library's that were overrun."""
    return tuple(
        Overrun(size, is_heap=True, by_constructor=by_constructor) for size in _native.end_guarding_heap()
    )


def _as_stored(array: Array) -> Array:
    """Give values of under 8 bits as the bytes that hold them, and any other array as it is."""
    return pack_elements(array, numpy_element(array.dtype)) if can_pack(array) else array


def _place(index: int, array: Array, layout: Layout) -> Array:
    """Copy an input to where the layout puts it. ORT uses a numeric array in place, and copies strings."""
    if layout is Layout.PLAIN or array.dtype == object:
        return array.copy()
    offset = array.itemsize if layout is Layout.UNALIGNED else 0
    memory = _native.fence_input(index, offset + array.nbytes, layout is Layout.AT_END)
    if memory is None:
        return array.copy()
    placed: Array = np.ndarray(array.shape, array.dtype, memory, offset)
    placed[...] = array
    return placed


def _damage(
    given: Feeds, placed: Feeds, constants: Feeds, blocks: Sequence[_Block], outputs: Outputs | None
) -> Damage:
    """Find the changed inputs and the overrun blocks. A run that was refused has no `outputs`."""
    names = dict(enumerate(given)) | {constant_owner(index): name for index, name in enumerate(constants)}
    changed = [
        name
        for name, array in placed.items()
        if array.dtype != object and array.tobytes() != given[name].tobytes()
    ]
    changed += [
        names[owner]
        for owner, content, _ in blocks
        if owner < _FROM_RUNTIME and content != constants[names[owner]].tobytes()
    ]
    overruns = [
        Overrun(len(content), names[owner]) if owner in names else _name_overrun(content, outputs)
        for owner, content, is_overrun in blocks
        if is_overrun
    ]
    return Damage(tuple(changed), tuple(overruns))


def _name_overrun(content: memoryview, outputs: Outputs | None) -> Overrun:
    """Say which output a block of ORT's holds: by its address or, where ORT hands out copies, its content."""
    if outputs is None:
        return Overrun(len(content))
    numeric = {i: each for i, each in enumerate(outputs) if each is not None and each.dtype != object}
    address = np.frombuffer(content, np.uint8).ctypes.data
    matches = [i for i, each in numeric.items() if each.ctypes.data == address] or [
        i
        for i, each in numeric.items()
        if pack_elements(each, numpy_element(each.dtype)).tobytes() == bytes(content)
    ]
    return Overrun(len(content), output=matches[0] if len(matches) == 1 else None, is_scratch=not matches)


def _were_fenced(blocks: Sequence[_Block], inputs: Sequence[Array], outputs: Outputs) -> bool:
    """Whether the kernel had every numeric array in a fenced block, judged by their sizes."""
    sizes = {0, *(len(content) for _, content, _ in blocks)}
    numeric = [array for array in (*inputs, *outputs) if array is not None and array.dtype != object]
    were_copied = any(array.size and array.dtype != object and not used_in_place(array) for array in inputs)
    return not were_copied and all(_as_stored(array).nbytes in sizes for array in numeric)
