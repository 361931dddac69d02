"""Running a whole model, or a part of it, on the user's inputs or on generated ones."""

import math
import os
import random
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ortintrospect import limits
from ortintrospect._model import Model, ValueInfo
from ortintrospect._process import (
    Array,
    Cut,
    Feeds,
    Layout,
    Observation,
    OpenSession,
    RunSession,
    SessionSpec,
)
from ortintrospect._runtime import arrays
from ortintrospect._runtime.arrays import Style
from ortintrospect._runtime.client import OrtClient
from ortintrospect._runtime.failures import OrtFailure
from ortintrospect._semantics import Providers
from ortintrospect._util import Permissions, Source
from ortintrospect.library import Library
from ortintrospect.schema import CPU

# For each set of made-up inputs: the size of every open dimension, and the values.
_VARIANTS = ((2, Style.TYPICAL), (1, Style.ONES), (32, Style.ZEROS))
_UNEVEN_SIZES = (37, 19, 3)  # of the last axis, of the one before it, and of the first and any other
_MOST_ELEMENTS = 1 << 22  # that open dimensions may bring an input to
_MOST_FIXED_ELEMENTS, _MOST_AXES = 1 << 27, 32
_BATCH_NAME = re.compile(r"batch|^bs?$", re.IGNORECASE)


class GeneratedInputs(NamedTuple):
    """Sets of inputs for a model, in which those that the user did not give are generated."""

    variants: list[dict[str, Array]]
    # Only floats and batch sizes were generated. A crash on every variant is then the kernel's fault.
    inputs_are_valid: bool


def cannot_make(value: ValueInfo) -> bool:
    """Whether no array can be generated for the input: no dtype has its type, or it is too large."""
    shape = _shape(value, {}, 2)
    is_too_large = len(shape) > _MOST_AXES or math.prod(shape) > _MOST_FIXED_ELEMENTS
    return value.type is None or not arrays.can_feed(value.type) or is_too_large


def generate_inputs(inputs: Sequence[ValueInfo], given: Mapping[str, Array], seed: int) -> GeneratedInputs:
    """Generate the inputs that are not given, in a few variants.

    A named dimension that a given input binds to a size has that size in the others.
    """
    rng, bound = random.Random(seed), bound_sizes(inputs, given)
    missing = [value for value in inputs if value.name not in given]
    variants = []
    for size, style in _VARIANTS if missing else _VARIANTS[:1]:
        while size > 2 and any(math.prod(_shape(v, bound, size)) > _MOST_ELEMENTS for v in missing):
            size //= 2
        made = {v.name: arrays.make_array(v.type or "", _shape(v, bound, size), style, rng) for v in missing}
        variants.append({**made, **given})
    inputs_are_valid = all(
        arrays.kind_of(variants[0][v.name]) == "f" and _is_fixed_but_for_batch(v, bound) for v in missing
    )
    return GeneratedInputs(variants, inputs_are_valid)


def uneven_shapes(inputs: Sequence[ValueInfo], given: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
    """Choose shapes for the inputs that are not given, with several rows and sizes that fill no vector.

    Returns none if one would be too large.
    """
    sizes, shapes = bound_sizes(inputs, given), {}
    for value in (each for each in inputs if each.name not in given):
        dims = (None, None) if value.shape is None else value.shape
        shape = []
        for axis, dim in enumerate(dims):
            size = _UNEVEN_SIZES[min(len(dims) - 1 - axis, 2) if axis or len(dims) == 1 else 2]
            if isinstance(dim, str) and dim.isidentifier():
                size = sizes.setdefault(dim, size)
            shape.append(dim if isinstance(dim, int) and dim >= 0 else size)
        shapes[value.name] = tuple(shape)
    return shapes if all(math.prod(shape) <= _MOST_ELEMENTS for shape in shapes.values()) else {}


def _is_fixed_but_for_batch(value: ValueInfo, bound: Mapping[str, int]) -> bool:
    """Whether only the first axis is open. That of a vector is a length, as of a sound, and no batch."""
    first = 1 if len(value.shape or ()) > 1 else 0
    return value.shape is not None and _shape(value, bound, 1)[first:] == _shape(value, bound, 2)[first:]


class OpenAxes(NamedTuple):
    """Open dimensions of a model's inputs that are meant to have one size."""

    axes: dict[str, list[int]]  # by input
    is_batch: bool  # by its name, so every size should work

    def size_in(self, feeds: Feeds) -> int:
        name, axes = next(iter(self.axes.items()))
        return int(feeds[name].shape[axes[0]])

    def resized(self, feeds: Feeds, size: int) -> dict[str, Array]:
        """Give the feeds with another size on these axes, and the same values, repeated or cut."""
        changed = dict(feeds)
        for name, axes in self.axes.items():
            shape = tuple(size if axis in axes else old for axis, old in enumerate(feeds[name].shape))
            changed[name] = arrays.resized(feeds[name], shape)
        return changed


def independent_axes(inputs: Sequence[ValueInfo], given: Mapping[str, Array]) -> list[OpenAxes]:
    """Find the open dimensions whose size can change while all others stay: the batch, and a lone other one.

    Several other dimensions may depend on each other, as the lengths of a mask and of a cache do. So may any
    on an open dimension of a given input.
    """
    dims = {
        (value.name, axis): dim if isinstance(dim, str) and dim.isidentifier() else None
        for value in inputs
        for axis, dim in enumerate(value.shape or ())
        if not isinstance(dim, int) or dim < 0
    }
    if any(name in given for name, _ in dims):
        return []
    first = {(value.name, 0) for value in inputs if len(value.shape or ()) > 1} & dims.keys()
    batch_names = {dim for dim in dims.values() if dim and _BATCH_NAME.search(dim)}
    names = batch_names or {dims[place] for place in first} - {None}
    batch = [place for place, dim in dims.items() if dim in names or (dim is None and place in first)]
    others = [place for place in dims if place not in batch]
    found = []
    for places in (batch, others):
        if len({dims[place] or place[1] for place in places}) == 1 or (places is batch and batch_names):
            axes: dict[str, list[int]] = {}
            for name, axis in places:
                axes.setdefault(name, []).append(axis)
            found.append(OpenAxes(axes, is_batch=places is batch and bool(batch_names)))
    return found


def bound_sizes(inputs: Sequence[ValueInfo], feeds: Feeds) -> dict[str, int]:
    """Return the size that the feeds give to each named dimension."""
    return {
        name: size
        for value in inputs
        if value.name in feeds
        for name, size in zip(value.shape or (), feeds[value.name].shape, strict=False)
        if isinstance(name, str) and name.isidentifier()  # Exporters write "?" for any size.
    }


def _shape(value: ValueInfo, bound: Mapping[str, int], size: int) -> tuple[int, ...]:
    dims = (None, None) if value.shape is None else value.shape
    return tuple(dim if isinstance(dim, int) and dim >= 0 else bound.get(str(dim), size) for dim in dims)


class ModelRunner(NamedTuple):
    """Runs one model in children of a client's worker. A refused call raises `BlockedError`."""

    ort: OrtClient
    model: Model
    files: Sequence[Source]
    providers: Providers
    permissions: Permissions | None  # None: the inputs are the user's own, and the run is not confined
    in_empty_folder: bool = True
    optimised: bool | None = None  # None: the whole model is, and a cut is not

    @classmethod
    def of(
        cls,
        ort: OrtClient,
        model: Model,
        libraries: Sequence[Library],
        providers: Providers,
        permissions: Permissions | None,
    ) -> "ModelRunner":
        """Make a runner that stays in the current folder if it is not confined, or a node needs that."""
        in_empty_folder = permissions is not None and not _names_a_file_here(model)
        return cls(ort, model, list(map(ort.file_of, libraries)), providers, permissions, in_empty_folder)

    def run(self, feeds: Feeds, cut: Cut | None = None, most_bytes: int = 0) -> Observation | OrtFailure:
        """Run the model, or a `cut` of it, in a new process.

        The outputs come back only if they take at most `most_bytes`.
        """
        return self.open(cut) or self.run_opened(feeds, most_bytes, is_last=True)

    def open(self, cut: Cut | None = None) -> OrtFailure | None:
        """Make a session in a new process, which lasts until the client starts another."""
        ort, model = self.ort, self.model
        session = SessionSpec(model.path, self.providers, self.files, model.format == "ort", self.permissions)
        memory = limits.MODEL_MEMORY + 4 * model.weight_size if list(self.providers) == [CPU] else None
        in_empty_folder = self.in_empty_folder or bool(cut and model.external_data)
        opening = OpenSession(
            ort.timeout, session, memory, None, 0, cut, in_empty_folder, optimised=self.optimised
        )
        return ort.call_in_child(opening, keep=True, seconds=1)[0]

    def run_opened(
        self,
        feeds: Feeds,
        most_bytes: int,
        *,
        fill: int | None = None,
        seconds: float | None = None,
        is_last: bool = False,
    ) -> Observation | OrtFailure:
        """Run the session that `open` has made. `seconds` shortens the time limit, and `is_last` ends it.

        With a `fill`, new memory holds that byte. If the client `will_fence`, a read past an input crashes.
        """
        layout = Layout.PLAIN if fill is None else Layout.AT_END
        limit = min(seconds or self.ort.timeout, self.ort.timeout)
        request = RunSession(limit, feeds, layout, fill or 0, fill, most_bytes)
        return self.ort.call_in_child(request, fresh=False, keep=not is_last, seconds=1)[0]


def _names_a_file_here(model: Model) -> bool:
    """Whether a custom node has a relative path that leads somewhere from the current folder."""
    return any(not os.path.isabs(text) and os.path.exists(text) for text in model.custom_texts())
