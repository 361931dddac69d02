"""Making up inputs on which two ways of running a model would be seen to differ."""

from collections.abc import Container, Iterator, Sequence

from ortintrospect._analysis import shapes_conflict
from ortintrospect._fuzz.given_inputs import bytes_for
from ortintrospect._fuzz.guesses import encoded_files
from ortintrospect._fuzz.telling import Range, telling_arrays
from ortintrospect._model import ValueInfo
from ortintrospect._process import Array, Feeds
from ortintrospect._runtime import generate_inputs, not_finite, resized, uneven_shapes


def starting_inputs(inputs: Sequence[ValueInfo], given: Feeds, seed: int) -> list[Feeds]:
    """List inputs that a model may take, the most telling first. An input of bytes also gets small files."""
    variants: list[Feeds] = [*generate_inputs(inputs, given, seed).variants]
    first = variants[0]
    uneven = {name: resized(first[name], shape) for name, shape in uneven_shapes(inputs, given).items()}
    if any(array.shape != first[name].shape for name, array in uneven.items()):
        variants.insert(0, {**first, **uneven})
    for value in inputs:
        if value.type == "tensor(uint8)" and value.name not in given:
            files = (bytes_for(value, file.tobytes()) for file in encoded_files())
            variants += ({**first, value.name: f} for f in files if not shapes_conflict(value.shape, f.shape))
    return variants


def other_values(
    feeds: Feeds, names: Sequence[str], ranges: Container[Range] = tuple(Range)
) -> Iterator[Feeds]:
    """Give the feeds with telling values for the named inputs.

    Those of one type change together, and the others stay, so that a refused index hides no float.
    """
    groups: dict[object, dict[str, list[Array]]] = {}
    for turn, name in enumerate(name for name in names if feeds[name].size):
        arrays = [array for array, usual in telling_arrays(feeds[name], turn) if usual in ranges]
        groups.setdefault((feeds[name].dtype, len(arrays)), {})[name] = arrays
    for group in groups.values():
        for made in zip(*group.values(), strict=True):
            yield {**feeds, **dict(zip(group, made, strict=True))}


def is_edge(feeds: Feeds, given: Container[str]) -> bool:
    """Whether a made-up input holds NaN or infinity, or all inputs are empty. One empty cache is ordinary."""
    made = (array for name, array in feeds.items() if name not in given)
    is_empty = bool(feeds) and not any(array.size for array in feeds.values())
    return is_empty or any(any(not_finite(array, None)) for array in made)
