"""Which parts of a shape function's answer hold for every size of the inputs' open dimensions.

ONNX Runtime shows an open dimension as -1. A function that computes with it gives a wrong size, such as 1 for
`n + 2`, and one that copies it often loses its name. So the function is also called with sample sizes.
"""

from collections.abc import Iterator, Mapping, Sequence

from ortintrospect._semantics.kernels import Types
from ortintrospect.values import TensorType

Dimension = int | str | None
Shape = tuple[Dimension, ...]
Variable = str | tuple[int, int]  # a dimension's name, or the input and the axis of one that has none
Sample = Mapping[Variable, int]

_LARGE = 1_000_003
_MOST_ALONE = 8  # variables that also get samples of their own


def without_negative_sizes(value: TensorType) -> TensorType:
    """Some exporters write an open dimension as -1, with which inference would compute."""
    if value.shape is None:
        return value
    dims = [None if isinstance(dim, int) and dim < 0 else dim for dim in value.shape]
    return TensorType(value.type, tuple(dims))


def size_variables(inputs: Types) -> list[Variable]:
    found = (
        dim or (index, axis)
        for index, value in enumerate(inputs)
        for axis, dim in enumerate(value.shape or () if value else ())
        if not isinstance(dim, int)
    )
    return list(dict.fromkeys(found))


def size_samples(names: Sequence[Variable]) -> Iterator[Sample]:
    """Odd and round, small and large, equal and distinct. The ones are for functions that broadcast."""
    lists = [[size] * len(names) for size in (1, 7, 3840)]
    lists += [
        [5 + 6 * place for place in range(len(names))],
        [64 * (len(names) - place) for place in range(len(names))],
    ]
    for alone in range(min(len(names), _MOST_ALONE)):
        for own, others in ((1, 6), (_LARGE, 1)):
            lists.append([own if place == alone else others for place in range(len(names))])
    for sizes in dict.fromkeys(map(tuple, lists)) if names else ():
        yield dict(zip(names, sizes, strict=True))


def with_sizes(inputs: Types, sample: Sample) -> tuple[TensorType | None, ...]:
    def sized(index: int, shape: Shape) -> Shape:
        return tuple(d if isinstance(d, int) else sample[d or (index, axis)] for axis, d in enumerate(shape))

    return tuple(v and TensorType(v.type, sized(index, v.shape or ())) for index, v in enumerate(inputs))


def confirmed_shapes(
    said: Shape | None, trials: Sequence[tuple[Sample, Shape | None]], names: Sequence[Variable]
) -> Shape | None:
    """One output's shape, from what the function `said` of the open inputs and of the samples that it took.

    A name that the function makes up is dropped: it would declare the outputs of all its nodes equal.
    """
    shapes = [shape for _, shape in trials if shape is not None]
    ranks = {len(shape) for shape in (said, *shapes) if shape is not None}
    is_varied = all(len({sample[name] for sample, _ in trials}) > 1 for name in names)
    if len(ranks) != 1 or len(shapes) < len(trials) or (said is None and not is_varied):
        return None

    def holds(dim: Dimension, axis: int) -> bool:
        if isinstance(dim, int):
            return is_varied and all(shape[axis] == dim for shape in shapes)
        if dim is None or dim not in names:
            return False
        return all(shape and shape[axis] == sample[dim] for sample, shape in trials)

    found = []
    for axis in range(ranks.pop()):
        candidates: list[Dimension] = [shapes[0][axis] if said is None else said[axis]]
        if is_varied and trials:
            candidates += [name for name in names if isinstance(name, str)]
        found.append(next((dim for dim in candidates if holds(dim, axis)), None))
    return tuple(found)
