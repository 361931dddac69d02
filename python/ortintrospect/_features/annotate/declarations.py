"""Which declarations of a model change, given what was inferred."""

from collections.abc import Container, Iterator, Mapping

from ortintrospect._features.annotate.merging import contradict, is_tensor, merged
from ortintrospect._features.annotate.results import Written
from ortintrospect._model import Declarations, Graph
from ortintrospect._util import elements
from ortintrospect.values import TensorType


def changes(
    graph: Graph, found: Mapping[str, TensorType], input_names: Container[str], *, is_main: bool
) -> Declarations:
    """The model's own outputs keep the names of their dimensions, which programs may rely on."""
    known = {name: value for name, value in found.items() if _can_be_written(value)}
    result = Declarations()
    interface = {value.name for value in graph.outputs} if is_main else ()
    for declared, changed in (graph.outputs, result.outputs), (graph.values, result.values):
        for index, value in enumerate(declared):
            old, new = TensorType(value.type, value.shape), known.get(value.name)
            if new and not contradict(old, new):
                new = merged(old, new, None if value.name in interface else input_names)
                if new != old:
                    changed[index] = new
    taken = {value.name for value in (*graph.inputs, *graph.outputs, *graph.values)}
    result.added = {name: value for name, value in known.items() if name not in taken}
    return result


def written(graph: Graph, declarations: Declarations) -> Iterator[Written]:
    for declared, changed in (graph.outputs, declarations.outputs), (graph.values, declarations.values):
        for index, new in changed.items():
            old = declared[index]
            yield Written(old.name, graph.name, new, TensorType(old.type, old.shape) if old.type else None)
    for name, new in declarations.added.items():
        yield Written(name, graph.name, new, None)


def _can_be_written(value: TensorType) -> bool:
    fits = all(dim < 2**63 for dim in value.shape or () if isinstance(dim, int))
    return is_tensor(value) and elements.element_name(value.type or "") in elements.NUMBERS and fits
