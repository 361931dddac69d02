"""One call of a constructor or a shape function: how it ended, and what it asked."""

from __future__ import annotations

import functools
from typing import NamedTuple

from ortintrospect._worker.library import journal
from ortintrospect._worker.search import nodes

Outputs = list[tuple[int, list[int], list[bytes]] | None]
Image = dict[int, bytes | str]

# OK: it succeeded. NULL: it made no kernel, yet reported nothing. REFUSED: it returned a status.
OK, NULL, REFUSED, THREW, CRASHED = "ok", "null", "refused", "threw", "crashed"
_SHAPE_KNOBS = (nodes.RANK, nodes.SIZE, nodes.ELEMENT)
_KNOBS = {
    "KernelInfo_GetInputTypeInfo": _SHAPE_KNOBS,
    "KernelInfo_GetOutputTypeInfo": _SHAPE_KNOBS,
    "ShapeInferContext_GetInputTypeShape": _SHAPE_KNOBS,
    "KernelInfo_GetInputCount": (nodes.ARITY,),
    "KernelInfo_GetOutputCount": (nodes.ARITY,),
    "KernelInfo_GetInputName": (nodes.ARITY,),
    "ShapeInferContext_GetInputCount": (nodes.ARITY,),
}


class Record:
    """What foreign code asked during one trial."""

    def __init__(self, raw: bytes) -> None:
        self.events = journal.parse(raw)
        self.calls = journal.calls(self.events)
        self.asks: dict[str, tuple[str, ...]] = {}  # each attribute's kinds, in order of asking
        for event, name, number in self.events:
            if event == "ask":
                kinds = (*self.asks.get(name, ()), nodes.KINDS.get(int(number), ""))
                self.asks[name] = tuple(dict.fromkeys(filter(None, kinds)))
        self.constants = [int(index) for index in journal.subjects(self.events, "constant")]
        # What can be varied, with its kind: the attributes last, as they are the likelier cause of a failure.
        self.wanted = {knob: knob for call in self.calls for knob in _KNOBS.get(call, ())}
        self.wanted.update((f"{nodes.CONSTANT}{index}", "tensor") for index in self.constants)
        self.wanted.update((name, kinds[0] if kinds else "") for name, kinds in self.asks.items())

    @functools.cached_property
    def blind_spot(self) -> str | None:
        """Why the code might ask for more than this record shows."""
        if unanswered := journal.subjects(self.events, "unanswered"):
            return f"it calls {', '.join(unanswered)}, which ortintrospect does not implement"
        copies = [subject for event, subject, _ in self.events if event == "copy"]
        if copies.count("made") > copies.count("released") and "read" not in copies:
            return "it keeps a copy of its kernel info, and may read attributes when it runs"
        return "it asks more than can be recorded" if journal.subjects(self.events, "overflow") else None


record_of = functools.lru_cache(maxsize=256)(Record)


class Trial(NamedTuple):
    outcome: str
    message: str
    record: Record
    image: Image | Outputs  # a constructor's state where it was asked for, or a shape function's outputs

    @property
    def ok(self) -> bool:
        return self.outcome == OK
