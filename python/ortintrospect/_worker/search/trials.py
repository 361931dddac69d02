"""One call of a constructor or a shape function: how it ended, and what it asked."""

import functools
import re
from typing import NamedTuple

from ortintrospect._process import Asks, InnerOp, RawTrial, RawType, Snapshot, TrialOutcome
from ortintrospect._util import Blocked, one_line, says_out_of_memory
from ortintrospect._worker.journal import Journal
from ortintrospect._worker.search.nodes import KINDS, ConstantInput, Setting, Wiring

_SHAPES = (Wiring.RANK, Wiring.DIM, Wiring.ELEMENT)
_WIRING_SEEN_BY = {
    "KernelInfo_GetInputTypeInfo": _SHAPES,
    "KernelInfo_GetOutputTypeInfo": _SHAPES,
    "ShapeInferContext_GetInputTypeShape": _SHAPES,
    "KernelInfo_GetInputCount": (Wiring.ARITY,),
    "KernelInfo_GetOutputCount": (Wiring.ARITY,),
    "KernelInfo_GetInputName": (Wiring.ARITY,),
    "ShapeInferContext_GetInputCount": (Wiring.ARITY,),
}
_KIND_BY_DIGITS = {str(number): kind for number, kind in KINDS.items()}
_NO_ATTRIBUTE = re.compile("No attribute with (name|this name)|Attribute does not exist")
_INNER_OP = re.compile(r"(.*)\n(.*)\n(-?\d+)((?:\n.*=-?\d+)*)")


class Record(Journal):
    """What foreign code asked during one trial."""

    def __init__(self, raw: bytes) -> None:
        super().__init__(raw)
        self.asks: Asks = {}
        self.caps: list[str] = []  # what it could not get enough of
        for event, name, number in self.events:
            if event == "ask" and name not in self.asks and (kind := _KIND_BY_DIGITS.get(number)):
                self.asks[name] = (kind,)
            elif event == "ask":
                kinds = (*self.asks.get(name, ()), KINDS.get(int(number), ""))
                self.asks[name] = tuple(dict.fromkeys(filter(None, kinds)))
            elif event == "capped":
                self.caps.append(name)
        self.failed_at = next((subject for event, subject, _ in self.events[-3:] if event == "failed"), None)
        self.last_asked = next(reversed(self.asks), None)
        self.constants = [int(index) for index in self.subjects("constant")]
        # What can be varied, with its kind: the attributes last, as they are the likelier cause of a failure.
        self.wanted: dict[Setting, str] = {}
        self.wanted.update(
            (part, part.value) for call in self.calls for part in _WIRING_SEEN_BY.get(call, ())
        )
        self.wanted.update((ConstantInput(index), "tensor") for index in self.constants)
        self.wanted.update((name, kinds[0] if kinds else "") for name, kinds in self.asks.items())

    @property
    def bytes_at_failure(self) -> int:
        """What the code had allocated then, in a trial with clues."""
        return next((int(size) for event, _, size in self.events if event == "failed"), 0)

    @property
    def inner_ops(self) -> list[InnerOp]:
        found = []
        for key, attributes in dict.fromkeys(
            (key, more) for event, key, more in self.events if event == "inner"
        ):
            if match := _INNER_OP.fullmatch(key):  # If not, a name has a line break in it.
                types = {name: int(number) for name, number in re.findall(r"\n(.*)=(-?\d+)", match[4])}
                found.append(InnerOp(key, match[1], match[2], int(match[3]), types, attributes.splitlines()))
        return found

    @functools.cached_property
    def blind_spot(self) -> str | None:
        """Why the code might ask for more than this record shows, as words that follow "it"."""
        if unanswered := self.subjects("unanswered"):
            return f"calls {', '.join(unanswered)}, which ortintrospect does not implement"
        copies = [subject for event, subject, _ in self.events if event == "copy"]
        if copies.count("made") > copies.count("released") and "read" not in copies:
            return "keeps a copy of its kernel info, and may read attributes when it runs"
        return "asks more than can be recorded" if self.subjects("overflow") else None


_record_of = functools.lru_cache(maxsize=256)(Record)


class Trial(NamedTuple):
    outcome: TrialOutcome
    message: str  # the code's own if `has_own_message`, or else words that follow "it"
    record: Record
    snapshot: Snapshot  # of the kernel, where that was asked for
    outputs: list[RawType | None]  # of a shape function
    ok: bool
    blocked: Blocked | None  # a call that confinement refused, on which the trial may depend

    @property
    def has_sound_state(self) -> bool:
        """Whether its snapshot and its outputs are those that the code has when nothing stands in its way."""
        return self.ok and not self.blocked

    @property
    def has_own_message(self) -> bool:
        return self.outcome in (TrialOutcome.OK, TrialOutcome.REFUSED, TrialOutcome.THREW)

    @property
    def lacks_attribute(self) -> bool:
        """Whether it passed on the runtime's own error for an absent attribute."""
        return _NO_ATTRIBUTE.search(self.message) is not None

    @property
    def ran_out_of_memory(self) -> bool:
        return not self.ok and (says_out_of_memory(self.message) or "memory" in self.record.caps)

    @property
    def proves_nothing(self) -> bool:
        """It failed for a reason that another machine, a higher cap or a permission may remove."""
        is_ours = self.outcome is TrialOutcome.HUNG or self.message.startswith("ended with SIGKILL")
        return not self.ok and (is_ours or self.ran_out_of_memory or bool(self.record.caps or self.blocked))


def make_trial(raw: RawTrial, printed: str) -> Trial:
    """Code that fails without a message may have logged or printed one."""
    record, message = _record_of(raw.journal), raw.message
    if raw.outcome in (TrialOutcome.NO_KERNEL, TrialOutcome.CRASHED):
        last_lines = [*record.subjects("log")[-1:], *printed.splitlines()[-2:]]
        if words := one_line(" ".join(last_lines)):
            message += f", saying: {words}"
    is_ok = raw.outcome is TrialOutcome.OK
    return Trial(raw.outcome, message, record, raw.snapshot, raw.outputs, is_ok, record.blocked)
