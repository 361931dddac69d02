"""What concerns a model as a whole, or its libraries, and no single node."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ortintrospect.checking.observing import MOST_USES
from ortintrospect.checking.problems import Problem, some
from ortintrospect.library import Library
from ortintrospect.models import describing
from ortintrospect.models.graph import Model
from ortintrospect.rules import model_rules as rules
from ortintrospect.schema import Op
from ortintrospect.text import count

Used = Mapping[tuple[str, str], int]  # the number of nodes, by domain and op


def problems(model: Model, libraries: Sequence[Library]) -> Iterator[Problem]:
    yield from (Problem(rules.EXTERNAL_DATA, text) for text in describing.data_problems(model))
    yield from (Problem(rules.BAD_METADATA, text) for text in describing.metadata_problems(model))
    owners: dict[str, Library] = {}
    for library in libraries:
        for domain in library.domains:
            if (first := owners.setdefault(domain, library)) is not library:
                message = f"{first.name} and {library.name} both register the domain {domain or 'ai.onnx'}."
                yield Problem(rules.LIBRARIES_CLASH, message)
            if domain and model.opsets.get(domain, 0) > 1000:
                message = (
                    f"The model imports {domain} at {model.opsets[domain]}, and custom domains end at 1000."
                )
                yield Problem(rules.UNSUPPORTED_VERSION, message, "Import a lower opset.")
        if not any(op.name in model.op_counts.get(op.domain, ()) for op in library.ops):
            yield Problem(rules.UNUSED_LIBRARY, f"The model uses no op of {library.name}.")


def supplies(libraries: Sequence[Library], used: Used) -> Iterator[str]:
    for library in libraries:
        ops = [
            f"{op.qualified_name} ({count(used[op.domain, op.name], 'node')})" for op in _ops(library, used)
        ]
        if ops:
            yield f"{library.name} supplies {', '.join(ops)}"


def gaps(libraries: Sequence[Library], used: Used, tried: Mapping[str, int]) -> Iterator[str]:
    """What was not checked about the custom ops in use."""
    for library in libraries:
        ops = _ops(library, used)
        if library.source is None:
            if names := [op.qualified_name for op in ops if not op.attributes_complete]:
                yield f"some attributes of {some(names)}: the manifest's list is incomplete"
            if ops:
                yield f"attribute values and shapes for the ops of {library.name}: it is given as a manifest"
        elif names := [op.qualified_name for op in ops if tried.get(op.qualified_name, 0) > MOST_USES]:
            yield f"attribute values and shapes of {some(names)}, after the first {MOST_USES} different nodes"


def _ops(library: Library, used: Used) -> list[Op]:
    return [op for op in library.ops if (op.domain, op.name) in used]
