"""Whether two results of one computation differ by more than rounding.

Integers, strings, types and shapes must be equal. A float may be off by the sum of three parts:

- a share of its own size;
- a few of the type's steps at 1, which is what remains of `1 + erf(x)` or `exp(x) - 1` where they cancel, or
  else of the last position on an axis;
- a few times what changing the last bits of the inputs does to it, which allows for another order of summing.

The third takes further runs, so it is measured only where the others are not enough.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ortintrospect._process import Array, Outputs
from ortintrospect._runtime import kind_of
from ortintrospect.values import Tolerance

Inputs = Sequence[Array | None]
# Runs the computation on other values of its inputs. Gives None if that fails.
Rerun = Callable[[Inputs], Outputs | None]
_Floats = NDArray[np.float64]

_FLOAT_STEP, _LONGEST_AXIS = 2.0**-23, 4_096
# Shares of a step. Code that rounds its inputs to their own type sees neither, and so is excused nothing.
_NEAR, _RIGHT_AT = 0.49, 2.0**-10
_PAIRS = 8  # of runs on nudged inputs, for each side
_FEW_TERMS, _MOST_DRIFT = 32, 64  # The effect of nudging counts more in a longer sum, up to so many times.
_SHORT_SUM, _MOST_SHARE = 100, 0.25  # The share grows with the root of a longer sum's terms, up to this.


class _Precision(NamedTuple):
    """How much rounding a type of float is allowed."""

    step: float  # from 1 to the next number
    share: float  # of an element's own size
    tiny: float  # Smaller numbers may be flushed to zero.
    nudge: int  # the most steps by which an input is changed
    factor: int  # times the effect of that


@functools.cache
def _precision(dtype: np.dtype[np.generic]) -> _Precision:
    if dtype.kind == "f" and dtype.itemsize > 1:
        info = np.finfo(dtype.name)
    else:
        import ml_dtypes  # The array has one of its types.

        info = cast(Any, ml_dtypes).finfo(dtype)
    step, tiny = float(info.eps), float(info.tiny)
    if dtype.itemsize >= 4:
        return _Precision(step, 3e-5 if dtype.itemsize == 4 else 1e-9, tiny, nudge=2, factor=16)
    return _Precision(step, step * (4 if dtype.itemsize == 2 else 1), tiny, nudge=1, factor=2)


class Aspect(Enum):
    """What differs about an output."""

    PRESENCE = auto()  # Only one side has made it.
    TYPE = auto()
    SHAPE = auto()
    VALUES = auto()


@dataclass(frozen=True, eq=False)
class Difference:
    """The first output that differs. The last three fields are for `Aspect.VALUES`."""

    aspect: Aspect
    output: int  # its place among the results
    expected: Array | None
    actual: Array | None
    worst: tuple[int, ...] = ()  # the index of the element that is furthest beyond what is allowed
    number: int = 0  # of the elements that differ
    allowed: float = 0  # for the worst one

    @property
    def place(self) -> int:
        """The worst element's place in row-major order."""
        return (
            0
            if self.expected is None or not self.worst
            else int(np.ravel_multi_index(self.worst, self.expected.shape))
        )

    @property
    def is_on_non_finite(self) -> bool:
        """Whether only elements differ that were expected to be NaN or infinite."""
        if self.aspect is not Aspect.VALUES or self.expected is None or kind_of(self.expected) != "f":
            return False
        return not math.isfinite(self.expected[self.worst])


class _Bounds(NamedTuple):
    """What decides how far one output may be off."""

    inputs: Inputs
    tolerance: Tolerance
    scale: float  # If even its largest value is under 1, so is what cancels in it.


def largest_of(array: Array | None) -> float:
    """Give the size of the largest finite float in an array, or 0."""
    if array is None or kind_of(array) != "f":
        return 0
    sizes = np.abs(array.astype(np.float64))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def find_difference(
    expected: Outputs,
    actual: Outputs,
    inputs: Inputs,
    tolerance: Tolerance,
    reruns: tuple[Rerun | None, Rerun | None] = (None, None),
    *,
    allows_flips: bool = False,
    scales: Mapping[int, float] = {},
) -> Difference | None:
    """Find the first output that differs by more than rounding, between two results for these inputs.

    `reruns` has a function for each side that can be run again. With `allows_flips`, rounding may also have
    flipped a floor or an argmax: an element or a shape that jumps when the inputs are nudged does not count.
    `scales` has the largest value that each output has had on other inputs.
    """
    nudged: list[list[Outputs | None]] = []  # for each side
    for place, (one, other) in enumerate(zip(expected, actual, strict=False)):
        bounds = _Bounds(inputs, tolerance, max(scales.get(place, 0), largest_of(one)))
        if (found := _compare(place, one, other, bounds)) is None:
            continue
        if one is None or other is None or found.aspect is Aspect.TYPE:
            return found
        may_cancel = found.aspect is Aspect.VALUES and kind_of(one) == "f" and tolerance.atol is None
        if not (may_cancel or allows_flips):
            return found
        nudged = nudged or [list(map(run, _nudged(inputs, allows_flips))) if run else [] for run in reruns]
        spreads = [
            _spread(result, [each[place] if each else None for each in results], inputs, allows_flips)
            for result, results in zip((one, other), nudged, strict=True)
        ]
        if spreads[0] is None or spreads[1] is None:
            continue
        if found.aspect is Aspect.VALUES:
            found = _compare(place, one, other, bounds, np.maximum(spreads[0], spreads[1]))
        if found:
            return found
    return None


def excuse_near_ties(found: Difference, inputs: Inputs, rerun: Rerun) -> Array | None:
    """Give the expected output with the actual elements wherever rounding has decided between the two.

    `rint(x / 0.1)` may lie on either side of a tie, by whether it is computed in floats or in doubles. Then
    the expected result jumps between an input and the next float, but not right at it, as at a true tie.
    `rerun` must take doubles. Returns None if no element is excused.
    """
    expected, actual = found.expected, found.actual
    if found.aspect is not Aspect.VALUES or expected is None or actual is None:
        return None

    def largest_move(share: float) -> _Floats | None:
        results = [each[found.output] if each else None for each in map(rerun, _off_floats(inputs, share))]
        return _spread(expected, results, inputs, allows_flips=True)

    near, right_at = largest_move(_NEAR), largest_move(_RIGHT_AT)
    if near is None or right_at is None:
        return None
    distance = _distance(expected, actual)
    is_excused = (2 * near > distance) & (2 * right_at < distance)
    return np.where(is_excused, actual, expected) if is_excused.any() else None


def _off_floats(inputs: Inputs, share: float) -> Iterator[Inputs]:
    """Give the inputs as doubles that lie this share of a step above their floats, and then below them."""
    for way in (share, -share):
        moved = list(inputs)
        for index, array in enumerate(inputs):
            if array is not None and kind_of(array) == "f":
                doubles = array.astype(np.float64)
                steps = np.ldexp(_precision(array.dtype).step, np.frexp(doubles)[1] - 1)
                moved[index] = np.asarray(doubles + way * steps * (doubles != 0))
        yield moved


def _compare(
    place: int,
    expected: Array | None,
    actual: Array | None,
    bounds: _Bounds,
    spread: _Floats | float = 0.0,
) -> Difference | None:
    """Compare one output. `spread` is how far nudging the inputs moves each element."""
    if expected is None or actual is None:
        return None if expected is actual else Difference(Aspect.PRESENCE, place, expected, actual)
    if expected.dtype != actual.dtype:
        return Difference(Aspect.TYPE, place, expected, actual)
    if expected.shape != actual.shape:
        return Difference(Aspect.SHAPE, place, expected, actual)
    distance = _distance(expected, actual)
    if not distance.any():
        return None
    allowed = np.broadcast_to(_allowed(expected, bounds, spread), distance.shape)
    if not (differs := distance > allowed).any():
        return None
    with np.errstate(all="ignore"):
        excess = np.where(differs, distance / np.maximum(allowed, 1e-100), -1.0)
        if kind_of(expected) == "f":  # An element that was finite says more than one that was not.
            excess = np.where(differs & ~np.isfinite(expected.astype(np.float64)), 0.0, excess)
    worst = tuple(map(int, np.unravel_index(np.argmax(excess), excess.shape)))
    return Difference(
        Aspect.VALUES, place, expected, actual, worst, int(differs.sum()), float(allowed[worst])
    )


def _distance(one: Array, other: Array) -> _Floats:
    """Give how far apart each pair of elements is: 0 for two NaNs, and at least 1 unless they are floats."""
    if one.dtype.kind == "O":
        return np.asarray(one != other, np.float64)
    with np.errstate(all="ignore"):
        first, second = one.astype(np.float64), other.astype(np.float64)
        distance = np.abs(first - second)
    if kind_of(one) != "f":  # A double does not hold every integer.
        return np.where(one != other, np.maximum(distance, 1), 0.0)
    is_same = (first == second) | (np.isnan(first) & np.isnan(second))
    return np.where(is_same, 0.0, np.where(np.isnan(distance), np.inf, distance))


def _allowed(expected: Array, bounds: _Bounds, spread: _Floats | float) -> _Floats:
    """Give the distance that each element may have. The coarsest float among inputs and output decides."""
    if kind_of(expected) != "f":
        return np.asarray(spread)
    inputs, tolerance, scale = bounds
    given = [array for array in inputs if array is not None]
    floats = [array for array in (expected, *given) if kind_of(array) == "f"]
    precision = max(_precision(array.dtype) for array in floats)
    terms = max((array.size for array in given), default=0)
    share = min(precision.share * math.sqrt(max(1, terms / _SHORT_SUM)), _MOST_SHARE)
    size = np.nan_to_num(np.abs(expected.astype(np.float64)), nan=0, posinf=0)
    relative: _Floats = size * (share if tolerance.rtol is None else tolerance.rtol)
    if tolerance.atol is not None:
        return relative + tolerance.atol + spread
    least = max(precision.factor * precision.step * min(scale, 1), _precision(expected.dtype).tiny)
    least = max(least, _index_rounding(given, min(precision.step, _FLOAT_STEP), scale))
    # In a long sum of similar terms, rounding goes the same way again and again, whatever their last bits.
    drift = min(max(1, terms / _FEW_TERMS), _MOST_DRIFT) if precision.step < 1e-6 else 1
    return relative + least + precision.factor * drift * spread


def _index_rounding(inputs: Sequence[Array], step: float, scale: float) -> float:
    """Estimate the error of computing with a position or an integer as a float, as `sin(i * f)` does."""
    longest = min(max((size for array in inputs for size in array.shape), default=0), _LONGEST_AXIS)
    integers = (largest_of(array.astype(np.float64)) for array in inputs if kind_of(array) in "iu")
    weight = min(scale, max([1, *map(largest_of, inputs)]))
    return 4 * step * max([longest, *integers]) * weight


def _nudged(inputs: Inputs, allows_flips: bool) -> Iterator[Inputs]:
    """Give the inputs with other last bits in their floats, in pairs that move in opposite directions."""
    floats = {i: each for i, each in enumerate(inputs) if each is not None and kind_of(each) == "f"}
    rng = np.random.default_rng(0)
    for pair in range(_PAIRS if floats else 0):
        up, down = list(inputs), list(inputs)
        for index, array in floats.items():
            precision = _precision(array.dtype)
            steps = rng.integers(1, precision.nudge * (2 if allows_flips else 1) + 1, array.shape)
            signs = rng.choice((1, -1), array.shape) if pair else 1
            with np.errstate(all="ignore"):
                up[index], down[index] = (
                    np.asarray(array.astype(np.float64) * (1 + way * steps * precision.step)).astype(
                        array.dtype
                    )
                    for way in (signs, -signs)
                )
        yield from (up, down)


def _spread(
    result: Array, nudged: Sequence[Array | None], inputs: Inputs, allows_flips: bool
) -> _Floats | None:
    """Measure how far nudging the inputs moves each element. Returns None if a flip changes the shape.

    At a tie or a step, a result jumps in only one direction. Unless flips are allowed, that must not excuse
    another rule for ties, so the smaller move of each pair counts. A move by an input's last bits is no jump.
    """
    floats = [array for array in inputs if array is not None and kind_of(array) == "f"]
    last_bits = max((4 * _precision(array.dtype).step * largest_of(array) for array in floats), default=0)
    spread = np.zeros(result.shape)
    for pair in zip(nudged[::2], nudged[1::2], strict=True):
        made = [each for each in pair if each is not None]
        if allows_flips and any(each.shape != result.shape for each in made):
            return None
        moves = [_distance(result, each) for each in made if each.shape == result.shape]
        if len(moves) == 2 or (moves and allows_flips):
            least, most = np.min(moves, axis=0), np.max(moves, axis=0)
            spread = np.maximum(spread, np.where(allows_flips | (most <= last_bits), most, least))
    if allows_flips and kind_of(result) != "f":  # An index that flips may become any other.
        return np.where(spread > 0, np.inf, 0.0)
    return spread
