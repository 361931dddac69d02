"""Writing an ONNX file anew, with some fields changed and all other bytes copied."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from ortintrospect._model import protobuf
from ortintrospect._model.external_data import data_beside
from ortintrospect._model.model import Model
from ortintrospect._model.protobuf import Piece, Span
from ortintrospect._model.window import Window, check_unchanged, reopened
from ortintrospect._util import replacing
from ortintrospect.errors import LimitError

Pieces = Sequence[Piece]


@dataclass(slots=True)
class Field:
    tag: int
    pieces: Pieces  # what is to be written, the tag included
    contents: Span = (0, 0)  # in the old file

    def set(self, contents: Pieces) -> None:
        self.pieces = nested(self.tag >> 3, contents)


class Draft:
    """A message that is being changed. It may come in several spans, which protobuf merges."""

    def __init__(self, window: Window, spans: Iterable[Span]) -> None:
        self._fields = []
        for start, end in spans:
            for key, value, stop in protobuf.fields(window, start, end):
                self._fields.append(Field(key, [range(start, stop)], (value, stop)))
                start = stop

    def fields(self, number: int) -> list[Field]:
        """Those with that number that hold bytes or a message."""
        key = protobuf.tag(number)
        return [each for each in self._fields if each.tag == key]

    def spans(self, number: int) -> list[Span]:
        return [each.contents for each in self.fields(number)]

    def replace(self, tag: int, fields: Iterable[Pieces]) -> None:
        """They go where the first field with that tag was, or else where protobuf would write them."""
        old = self._fields
        same = (index for index, each in enumerate(old) if each.tag == tag)
        later = (index for index, each in enumerate(old) if each.tag >> 3 > tag >> 3)
        at = next(same, next(later, len(old)))
        new = (Field(tag, pieces) for pieces in fields)
        self._fields = [*old[:at], *new, *(each for each in old[at:] if each.tag != tag)]

    def set(self, number: int, contents: Pieces) -> None:
        """For a field that does not repeat."""
        self.replace(protobuf.tag(number), [nested(number, contents)])

    def extend(self, number: int, contents: Iterable[bytes]) -> None:
        old = [each.pieces for each in self.fields(number)]
        self.replace(protobuf.tag(number), [*old, *([protobuf.field(number, each)] for each in contents)])

    def pieces(self) -> list[Piece]:
        """Parts of the old file that adjoin are joined, so that they are copied at once."""
        found: list[Piece] = []
        for piece in (piece for each in self._fields for piece in each.pieces):
            last = found[-1] if found else None
            if isinstance(piece, range) and isinstance(last, range) and last.stop == piece.start:
                found[-1] = range(last.start, piece.stop)
            else:
                found.append(piece)
        return found


def nested(number: int, contents: Pieces) -> Pieces:
    return [protobuf.field_header(protobuf.tag(number), sum(map(len, contents))), *contents]


def write_draft(
    model: Model, draft: Callable[[Window], Pieces], target: str, *, is_edit: bool = False
) -> None:
    """Write the file that `draft` makes from the old one, and the external data that it lacks at `target`.

    `is_edit`: the target is the model's own file.
    """
    with ExitStack() as reading:
        window = reading.enter_context(reopened(model.origin))
        pieces = draft(window)
        if sum(map(len, pieces)) > protobuf.LARGEST_MESSAGE:
            raise LimitError(
                f"{model.name} would be larger than the 2 GiB that an ONNX file can be. Nothing was written.",
                "Move its weights to external data.",
            )
        with (
            data_beside(model, target, is_edit=is_edit),
            replacing(target, is_model=True, is_edit=is_edit) as file,
        ):
            protobuf.write(window, pieces, file)
            reading.close()  # Not every system can replace a file that is open.
            if is_edit:  # Another program may have changed it meanwhile.
                check_unchanged(model.origin)
