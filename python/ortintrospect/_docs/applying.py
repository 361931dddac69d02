"""Adding a docs file's words to scanned ops. What contradicts the binary is left out; `drift` names it."""

from collections.abc import Sequence
from dataclasses import replace

from ortintrospect._docs.file import Docs, OpDocs, ParameterDocs
from ortintrospect._util import Named
from ortintrospect.library import Library
from ortintrospect.schema import Attribute, Op, Parameter


def documented(library: Library, docs: Docs) -> Library:
    """A file that describes only other libraries' ops leaves this one as it is."""
    entries = [docs.about(op) for op in library.ops]
    if docs.ops and not any(entries):
        return library
    ops = tuple(_op(op, entry) if entry else op for op, entry in zip(library.ops, entries, strict=True))
    return replace(library, ops=ops, title=docs.title or library.title, doc=docs.doc or library.doc)


def _op(op: Op, entry: OpDocs) -> Op:
    attributes = [replace(each, doc=entry.attributes.get(each.name) or each.doc) for each in op.attributes]
    if not op.attributes_complete:  # The vendor knows of attributes that the scan could not reach.
        unseen = (name for name in entry.attributes if not op.attributes.get(name))
        attributes += [Attribute(name, None, doc=entry.attributes[name]) for name in unseen]
    return replace(
        op,
        doc=entry.doc or op.doc,
        inputs=described(op.inputs, entry.inputs or ()),
        outputs=described(op.outputs, entry.outputs or ()),
        attributes=Named(attributes),
        has_docs_file=True,
    )


def described(parameters: Named[Parameter], entries: Sequence[ParameterDocs]) -> Named[Parameter]:
    """Entries go by position, so with too many of them nobody can tell which is meant for which."""
    if len(entries) > len(parameters):
        return parameters
    first = [_parameter(*pair) for pair in zip(parameters, entries, strict=False)]
    result = Named([*first, *parameters[len(first) :]])
    if len({each.name for each in result}) < len(result):  # A new name is another parameter's old one.
        return Named(replace(new, name=old.name) for new, old in zip(result, parameters, strict=True))
    return result


def _parameter(parameter: Parameter, entry: ParameterDocs) -> Parameter:
    says_more = parameter.option == "optional" and entry.required is not None
    return replace(
        parameter,
        name=entry.name or parameter.name,
        doc=entry.doc or parameter.doc,
        required=entry.required if says_more else parameter.required,
    )
