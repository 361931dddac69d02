"""Documentation from the onnx package, for builds of ORT that were compiled without theirs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import onnx.defs

from ortintrospect._util import Named
from ortintrospect.schema import Op, Parameter


def documented(ops: Iterable[Op]) -> tuple[Op, ...]:
    """The ops, with onnx's words for those that onnx has in the same version."""
    known = {(s.domain, s.name, s.since_version): s for s in onnx.defs.get_all_schemas_with_history()}
    return tuple(_with_docs(op, known.get((op.domain, op.name, op.since_version))) for op in ops)


def _with_docs(op: Op, schema: onnx.defs.OpSchema | None) -> Op:
    if schema is None:
        return op
    inputs, outputs = _described(op.inputs, schema.inputs), _described(op.outputs, schema.outputs)
    return replace(op, doc=schema.doc or "", inputs=inputs, outputs=outputs)


def _described(
    parameters: Sequence[Parameter], formals: Sequence[onnx.defs.OpSchema.FormalParameter]
) -> Named[Parameter]:
    docs = {formal.name: formal.description for formal in formals}
    return Named(replace(parameter, doc=docs.get(parameter.name, "")) for parameter in parameters)
