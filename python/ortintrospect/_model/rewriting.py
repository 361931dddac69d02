"""Rewriting an ONNX file: its metadata, its declared types, its nodes' names, or a part of its graph.

Each edit changes a `_Draft` of the file, which holds the new fields and only the offsets of the old ones. So
every other byte is kept, and weights stream from the old file to the new one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from ortintrospect._model import builder
from ortintrospect._model.external_data import data_beside
from ortintrospect._model.model import Graph, Model, Node
from ortintrospect._model.onnx_reader import read_entry
from ortintrospect._model.protobuf import (
    LARGEST_MESSAGE,
    AttributeTag,
    EntryTag,
    FunctionTag,
    GraphTag,
    Message,
    ModelTag,
    NodeTag,
    Scalar,
    Span,
    ValueInfoTag,
    encoded,
    field_header,
    fields,
    merged,
    number_of,
)
from ortintrospect._model.window import Window, check_unchanged, opened, reopened
from ortintrospect._util import elements
from ortintrospect._writing import replacing
from ortintrospect.errors import Error, LimitError, ModelError
from ortintrospect.limits import MIB
from ortintrospect.values import TensorType

_Piece = bytes | range  # of the new file: new bytes, or a part of the old file

# The fields of the header, by the keywords of `set_metadata`.
HEADER_TAGS = {
    "producer": ModelTag.PRODUCER_NAME,
    "producer_version": ModelTag.PRODUCER_VERSION,
    "domain": ModelTag.DOMAIN,
    "version": ModelTag.MODEL_VERSION,
    "description": ModelTag.DOC_STRING,
    "ir_version": ModelTag.IR_VERSION,
}


@dataclass(slots=True)
class _DraftField:
    """One field of a `_Draft`: new, changed, or as the old file has it."""

    tag: int
    pieces: Sequence[_Piece]  # what is to be written, the tag included
    contents: Span = (0, 0)  # in the old file

    @classmethod
    def new(cls, tag: int, value: Scalar) -> _DraftField:
        return cls(tag, [encoded(tag, value)])


class _Draft:
    """A message that is being changed. It may come in several spans of the file, which protobuf merges."""

    def __init__(self, window: Window, spans: Sequence[Span] | None = None) -> None:
        self.window = window
        self.is_changed = False
        self._spans = [(0, window.size)] if spans is None else spans
        self._parsed: list[_DraftField] | None = None

    @property
    def _fields(self) -> list[_DraftField]:
        """All its fields. They are parsed on first use, for an edit passes over most messages."""
        if self._parsed is None:
            self._parsed = []
            for start, end in self._spans:
                for tag, value, stop in fields(self.window, start, end):
                    self._parsed.append(_DraftField(tag, [range(start, stop)], (value, stop)))
                    start = stop
        return self._parsed

    def fields(self, tag: int) -> list[_DraftField]:
        return [each for each in self._fields if each.tag == tag]

    def had(self, *tags: int) -> bool:
        """Whether the old message has such a field. Unlike `fields`, this takes no memory for a long list."""
        return any(tag in tags for tag, _, _ in merged(self.window, self._spans))

    def replace(self, tag: int, new: Iterable[_DraftField]) -> None:
        """Replace all fields with that tag, at the first one's place or else where protobuf puts them."""
        old = self._fields
        same = (index for index, each in enumerate(old) if each.tag == tag)
        later = (index for index, each in enumerate(old) if number_of(each.tag) > number_of(tag))
        at = next(same, next(later, len(old)))
        self._parsed = [*old[:at], *new, *(each for each in old[at:] if each.tag != tag)]
        self.is_changed = True

    def set(self, tag: int, *values: Scalar) -> None:
        self.replace(tag, (_DraftField.new(tag, value) for value in values))

    def add(self, tag: int, *values: Scalar) -> None:
        if values:
            self.replace(tag, [*self.fields(tag), *(_DraftField.new(tag, value) for value in values)])

    def change(self, old: _DraftField, contents: Sequence[_Piece]) -> None:
        """Give one of its fields other contents."""
        old.pieces = [field_header(old.tag, sum(map(len, contents))), *contents]
        self.is_changed = True

    def each(self, tag: int) -> Iterator[_Draft]:
        """Yield a draft of each message in a list, as the old file has it.

        Its changes are taken over when the loop moves on, so the loop must run to its end.
        """
        for place in self.fields(tag):
            yield (inner := _Draft(self.window, [place.contents]))
            if inner.is_changed:
                self.change(place, inner.pieces())

    @contextmanager
    def only(self, tag: int) -> Iterator[_Draft]:
        """Give a draft of a message that is not in a list. Its changes are taken over after the block."""
        yield (inner := _Draft(self.window, [each.contents for each in self.fields(tag)]))
        if inner.is_changed:
            self.replace(tag, [whole := _DraftField(tag, [])])
            self.change(whole, inner.pieces())

    def pieces(self) -> list[_Piece]:
        """List what is to be written. Parts of the old file that adjoin are joined, to be copied at once."""
        found: list[_Piece] = []
        for piece in (piece for each in self._fields for piece in each.pieces):
            last = found[-1] if found else None
            if isinstance(piece, range) and isinstance(last, range) and last.stop == piece.start:
                found[-1] = range(last.start, piece.stop)
            else:
                found.append(piece)
        return found

    def to_bytes(self) -> bytes:
        pieces = self.pieces()
        return b"".join(
            each if isinstance(each, bytes) else self.window.read(each.start, each.stop) for each in pieces
        )


@contextmanager
def _rewriting(model: Model, target: str, *, is_edit: bool = False) -> Iterator[_Draft]:
    """Give a draft of the model. After the block, write it to `target` with the external data it lacks there.

    `is_edit`: the target is the model's own file.
    """
    with ExitStack() as reading:
        window = reading.enter_context(reopened(model.origin))
        yield (draft := _Draft(window))
        pieces = draft.pieces()
        if sum(map(len, pieces)) > LARGEST_MESSAGE:
            raise LimitError(
                f"{model.name} would be larger than the 2 GiB that an ONNX file can be. Nothing was written.",
                "Move its weights to external data.",
            )
        with (
            data_beside(model, target, is_edit=is_edit),
            replacing(target, is_model=True, is_edit=is_edit) as file,
        ):
            _write_pieces(window, pieces, file)
            reading.close()  # Not every system can replace a file that is open.
            if is_edit:  # Another program may have changed it meanwhile.
                check_unchanged(model.origin)


def _write_pieces(window: Window, pieces: Iterable[_Piece], file: BinaryIO) -> None:
    for piece in pieces:
        if isinstance(piece, bytes):
            file.write(piece)
            continue
        for start in piece[::MIB]:
            file.write(window.read(start, min(start + MIB, piece.stop)))


def _subgraphs(node: _Draft) -> Iterator[_Draft]:
    """Yield a draft of each graph in the node's attributes, in the order in which the reader lists them."""
    for attribute in node.each(NodeTag.ATTRIBUTE):
        if not attribute.had(AttributeTag.G, AttributeTag.GRAPHS):
            continue
        if attribute.fields(AttributeTag.G):
            with attribute.only(AttributeTag.G) as graph:
                yield graph
        yield from attribute.each(AttributeTag.GRAPHS)


def _new_entry(key: str, value: str) -> bytes:
    return encoded(EntryTag.KEY, key) + encoded(EntryTag.VALUE, value)


def write_entries(
    model: Model, entries: Mapping[str, str], header: Mapping[str, str | int], target: str, *, is_edit: bool
) -> None:
    """Write the model with exactly these metadata entries, and with these fields of its header changed.

    An entry that stays is copied, with its unknown fields. An empty text in the header is left out.
    """
    with _rewriting(model, target, is_edit=is_edit) as draft:
        tag = ModelTag.METADATA_PROPS
        old = {read_entry(draft.window, *each.contents): each for each in draft.fields(tag)}
        draft.replace(
            tag, [old.get(item) or _DraftField.new(tag, _new_entry(*item)) for item in entries.items()]
        )
        for name, value in header.items():
            draft.set(HEADER_TAGS[name], *([] if value == "" else [value]))


def renamed(path: str, names: Iterable[str]) -> bytes:
    """Copy a model with other names for the nodes outside functions, a node's own before its subgraphs'."""
    with opened(path) as window:
        with (model := _Draft(window)).only(ModelTag.GRAPH) as graph:
            _rename(graph, iter(names))
        return model.to_bytes()


def _rename(graph: _Draft, names: Iterator[str]) -> None:
    for node in graph.each(GraphTag.NODE):
        node.set(NodeTag.NAME, next(names))
        for subgraph in _subgraphs(node):
            _rename(subgraph, names)


def cut_graph(
    path: str, nodes: Collection[int], outputs: Sequence[str], inputs: Sequence[tuple[str, TensorType]] = ()
) -> bytes:
    """Copy a model with only these nodes of its main graph, with other outputs, and with further inputs.

    An output keeps the type that the model declares for it. Otherwise ORT infers one.
    """
    with opened(path) as window:
        with (model := _Draft(window)).only(ModelTag.GRAPH) as graph:
            kept = [node for index, node in enumerate(graph.fields(GraphTag.NODE)) if index in nodes]
            declared = {
                Message(window, [each.contents]).text(ValueInfoTag.NAME): window.read(*each.contents)
                for each in (*graph.fields(GraphTag.OUTPUT), *graph.fields(GraphTag.VALUE_INFO))
            }
            for name, _ in inputs:
                declared.pop(name, None)
            graph.add(GraphTag.INPUT, *(builder.value_info(*each) for each in inputs))
            graph.replace(GraphTag.NODE, kept)
            graph.set(
                GraphTag.OUTPUT, *[declared.pop(name, encoded(ValueInfoTag.NAME, name)) for name in outputs]
            )
            graph.set(GraphTag.VALUE_INFO, *declared.values())
        return model.to_bytes()


@dataclass
class Declarations:
    """The tensor types to declare in one graph. A shape that is declared already keeps its rank."""

    inputs: dict[int, TensorType] = field(default_factory=dict)  # by place in `Graph.inputs`
    outputs: dict[int, TensorType] = field(default_factory=dict)  # by place in `Graph.outputs`
    values: dict[int, TensorType] = field(default_factory=dict)  # by place in `Graph.values`
    added: dict[str, TensorType] = field(default_factory=dict)


class NodeEntry(NamedTuple):
    """A metadata entry for a node."""

    key: str
    value: str
    replaces: bool  # an entry with that key which the node has


def write_annotations(
    model: Model,
    declarations: Mapping[int, Declarations],
    entry_of: Callable[[Node], NodeEntry | None],
    output: str,
) -> None:
    """Write a copy of the model with new types for its values, and new metadata for its nodes.

    `declarations` are by the `id` of the model's graphs; a function's own body gets none. `entry_of` is asked
    about every node.
    """

    def annotate_nodes(graph: Graph, drafts: Iterator[_Draft]) -> None:
        for index, (node, draft) in enumerate(zip(graph.nodes, drafts, strict=True)):
            if entry := entry_of(node):
                _set_entry(draft, entry)
            if index in graph.nodes_with_subgraphs:
                subgraphs = (each for attribute in node.raw_attributes for each in attribute.graphs)
                for subgraph, subgraph_draft in zip(subgraphs, _subgraphs(draft), strict=True):
                    annotate_graph(subgraph, subgraph_draft)

    def annotate_graph(graph: Graph, draft: _Draft) -> None:
        annotate_nodes(graph, draft.each(GraphTag.NODE))
        if id(graph) in declarations:
            _declare(draft, declarations[id(graph)])

    with _rewriting(model, output) as draft:
        with draft.only(ModelTag.GRAPH) as graph:
            annotate_graph(model.graph, graph)
        for function, function_draft in zip(model.functions, draft.each(ModelTag.FUNCTIONS), strict=True):
            annotate_nodes(function.body, function_draft.each(FunctionTag.NODE))


def _set_entry(node: _Draft, new: NodeEntry) -> None:
    """Add the entry to the node's metadata. One with the same key stays, unless `new.replaces`."""
    entries = node.fields(NodeTag.METADATA_PROPS)
    same = [each for each in entries if read_entry(node.window, *each.contents)[0] == new.key]
    if not same:
        node.add(NodeTag.METADATA_PROPS, _new_entry(new.key, new.value))
    elif new.replaces:
        for each in same:
            node.change(each, [_new_entry(new.key, new.value)])


def _declare(graph: _Draft, changes: Declarations) -> None:
    tags = GraphTag.INPUT, GraphTag.OUTPUT, GraphTag.VALUE_INFO
    for tag, changed in zip(tags, (changes.inputs, changes.outputs, changes.values), strict=True):
        values = graph.fields(tag)
        for index, new in changed.items():
            graph.change(values[index], [_with_type(graph.window, values[index].contents, new)])
    graph.add(GraphTag.VALUE_INFO, *(builder.value_info(*item) for item in changes.added.items()))


def _with_type(window: Window, declaration: Span, new: TensorType) -> bytes:
    """Change the tensor type in a ValueInfoProto. Its description, its metadata and its denotations are kept.

    A value that is declared as anything but a tensor stays as it is.
    """
    try:
        import onnx  # It is slow to import, and no other edit needs it.
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
    except (ImportError, SystemError) as error:
        cause = f"The onnx package does not import: {error}. Nothing was written."
        raise Error(cause, "Install a release of onnx that suits your numpy.") from None
    try:
        value = onnx.ValueInfoProto.FromString(window.read(*declaration))
    except (DecodeError, UnicodeDecodeError):
        cause = f"{window.path} is damaged: the declaration at byte {declaration[0]:,} cannot be parsed."
        raise ModelError(cause, "Export it again.") from None
    if value.type.WhichOneof("value") not in (None, "tensor_type"):
        return window.read(*declaration)
    tensor = value.type.tensor_type
    tensor.elem_type = elements.NUMBERS[elements.element_name(new.type or "")]
    if new.shape is not None:
        tensor.shape.SetInParent()
        for _ in new.shape[len(tensor.shape.dim) :]:
            tensor.shape.dim.add()
        for dimension, size in zip(tensor.shape.dim, new.shape, strict=True):
            # Assigning would refuse a name that is not UTF-8.
            dimension.MergeFromString(builder.dimension(size))
    serialized: bytes = value.SerializeToString()
    return serialized
