"""Judging a suspected break by calling the new library with the nodes that worked for the old one.

`Replayer` makes the calls, in a worker. `Replay` chooses the nodes and gives the verdicts. Where the scans
hold no node to call it with, it falls back on `ScanEvidence`.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice

from ortintrospect._binary import held_strings
from ortintrospect._features.diff.evidence import (
    Compatibility,
    Node,
    Overload,
    Pair,
    ScanEvidence,
    broken_if,
    distinct,
    is_needed,
    was_asked_in_context,
    without,
)
from ortintrospect._process import (
    CompareNodes,
    KernelId,
    OpCallback,
    R,
    Replayed,
    ReplayNode,
    Request,
    TrialOutcome,
)
from ortintrospect._scan import LiveLibrary, on_disk
from ortintrospect._semantics import FailureKind, failure_kind
from ortintrospect._util import Blocked, Source, encode
from ortintrospect.errors import Error
from ortintrospect.library import Library
from ortintrospect.schema import Op
from ortintrospect.values import Tensor, Value, is_blank, to_value, type_of

_NOT_RUN = Replayed(None, "", {}, (), has_blind_spot=True)
_SHORTEST_NAME = 3  # A shorter one may be in any data by chance.
_MOST_EXHAUSTED = 2  # trials of one function that run out of time or memory, before it is given up
_MOST_VARIATIONS = 100  # of one node

_RETIRED = re.compile("no longer|deprecated|obsolete|(was|been) (removed|retired|renamed)", re.I)
_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")  # in a message: an address, a time or a process id, perhaps

_NONSENSE = "qzvxj"  # a string that no code knows
_SAMPLES: dict[str | None, tuple[Value, ...]] = {
    "int": (1, 0, 2),
    "float": (1.0, 0.0, 0.5),
    "string": ("a", _NONSENSE),
    "ints": ((1,), (2, 2)),
    "floats": ((1.0,), (2.0, 2.0)),
    "strings": (("a",), (_NONSENSE,)),
    "tensor": (Tensor("float", (1,), bytes(4)),),
}


class Replayer(ExitStack):
    """Calls the new library's constructors and shape functions. Its worker starts with the first call."""

    def __init__(self, library: Library, source: Source, timeout: float | None) -> None:
        super().__init__()
        self._library, self._source = library, source
        self._live = self.enter_context(LiveLibrary(source, timeout))
        self._known: dict[object, Replayed] = {}
        self._exhausted: list[tuple[KernelId, OpCallback]] = []
        self.lookups: dict[str, str] = {}  # by qualified name: the first variable or file that the op read
        self.obstacle: str | None = None  # why the library cannot be called
        self.blocked: dict[str, Blocked] = {}  # by qualified name: the op's first call that was refused

    def run(self, overload: Overload, function: OpCallback, node: Node) -> Replayed:
        """Call one of the overload's functions with a node. Each result is remembered."""
        kernel = _kernel(overload, function)
        key = kernel, function, repr(sorted(node.items()))
        if key not in self._known and self._exhausted.count((kernel, function)) < _MOST_EXHAUSTED:
            result = self._call(ReplayNode(kernel, function, node))
            self._known[key] = result or _NOT_RUN
            if result and result.lookups:
                self.lookups.setdefault(overload.op.qualified_name, result.lookups[0])
            if result and result.blocked:
                self.blocked.setdefault(overload.op.qualified_name, result.blocked)
            if self._known[key].outcome is None:
                self._exhausted.append((kernel, function))
        return self._known.get(key, _NOT_RUN)

    def differ(
        self, overload: Overload, function: OpCallback, one: Node, other: Node, ignores_flags: bool = False
    ) -> bool | None:
        """Whether two nodes have different effects, or None if that is unknown.

        They also differ if only one of them works.
        """
        first, second = (self.run(overload, function, node) for node in (one, other))
        if first.ok and second.ok:
            kernel = _kernel(overload, function)
            return self._call(CompareNodes(kernel, function, one, other, ignores_flags))
        return True if (first.ok and second.failed) or (first.failed and second.ok) else None

    def compares_with(
        self, overload: Overload, function: OpCallback, node: Node, name: str, word: str
    ) -> bool:
        """Whether the code still knows `word`: given another string of that length, it compares the two."""
        other = (_NONSENSE * len(word))[: len(word)]
        given = node | {name: overload.as_value(name, other)}
        result = self._call(ReplayNode(_kernel(overload, function), function, given, encode(other)))
        return result is not None and word in result.compared

    def holds_unread(self, name: str) -> bool:
        """Whether the name is a string in the library's data, although no op was seen to ask for it."""
        is_asked_for = any(op.attributes.get(name) for op in self._library.ops)
        return not is_asked_for and self.holds(name) is True

    def holds(self, name: str) -> bool | None:
        """Whether the name is a string in the library's data. None if it is too short to tell."""
        if len(name) < _SHORTEST_NAME:
            return None
        with on_disk(self._source) as file:
            return bool(held_strings(file.path, [name]))

    def _call(self, request: Request[R]) -> R | None:
        """Send a request to the worker. Returns None from the first failure on, which `obstacle` keeps."""
        if self.obstacle:
            return None
        try:
            return self._live.call(request)
        except Error as error:
            self.obstacle = error.cause
            return None


def _kernel(overload: Overload, function: OpCallback) -> KernelId:
    """Name the kernel to call. ORT calls the first overload's shape function for every overload."""
    index = overload.index if function is OpCallback.CONSTRUCTOR else 0
    return KernelId(overload.op.domain, overload.op.name, index or 0)


class Replay(ScanEvidence):
    """Judges suspected breaks by trials on the new library."""

    def __init__(self, replayer: Replayer) -> None:
        self._replayer = replayer
        self._run, self._differ = replayer.run, replayer.differ

    def removed(self, pair: Pair, name: str) -> Compatibility:
        old, new = pair
        if old.example is None or new.index is None:
            return super().removed(pair, name)
        if any(name in trial.asks for trial in self._trials(pair, _variations(old, name))):
            return Compatibility.KEPT
        if (reader := old.readers(name)[0]) not in new.callbacks:
            return Compatibility.BROKEN
        if (context := old.context(name)) is None:  # There is no node to replay.
            return broken_if(self._replayer.holds(name) is False)
        trials = [self._run(new, reader, node) for node in _completed(context, pair.new)]
        if any(name in trial.asks for trial in trials):
            return Compatibility.KEPT
        is_unread = any(trial.ok and not trial.has_blind_spot for trial in trials)
        # Code that still has the name may read it on another machine: beside its device, say.
        return broken_if(is_unread and not self._replayer.holds_unread(name))

    def required(self, pair: Pair, name: str) -> Compatibility:
        old, new = pair
        if old.example is None or (new.example is not None and new.context(name) is None):
            return super().required(pair, name)
        nodes = old.nodes(name)
        if not old.op.attributes.get(name):  # The old scan would have seen it asked for in so plain a node.
            optional = (key for key in old.example if not _may_be_required(old.op, key))
            nodes = distinct([*nodes, without(old.example, *optional)])
            # It may also be needed only beside a word that the old library took.
            context = new.context(name) or {}
            words = {key: value for key, value in context.items() if value in old.choices(key)}
            nodes = distinct([*nodes, dict(old.example) | words])
        verdicts = {
            self._required_in(pair, function, node, name)
            for function in new.readers(name)
            for node in nodes
            if name not in node
        }
        if Compatibility.BROKEN in verdicts:
            return Compatibility.BROKEN
        return Compatibility.KEPT if verdicts == {Compatibility.KEPT} else Compatibility.UNKNOWN

    def _required_in(self, pair: Pair, function: OpCallback, node: Node, name: str) -> Compatibility:
        """Judge whether one node, which lacks the attribute, now fails for that reason."""
        old, new = pair
        if _loads(function, self._run(new, function, node)):
            return Compatibility.KEPT
        attribute = new.op.attributes[name]
        values = _samples(attribute.type)
        given = {name: values[0]} | (new.context(name) or {}) | node  # It may lack other attributes too.
        absent, present = (self._run(new, function, each) for each in (without(given, name), given))
        if not absent.failed or _loads(function, absent) or name not in absent.asks:
            return Compatibility.UNKNOWN
        if failure_kind(absent.message) is FailureKind.ABSENT_ATTRIBUTE and list(absent.asks)[-1] == name:
            return broken_if(present.outcome is not None and not _alike(absent, present))
        default = old.default(name) if old.reads(name) else None
        is_real = default is not None and not is_blank(default)
        if is_real and self._run(new, function, given | {name: to_value(default, attribute.type)}).ok:
            return Compatibility.BROKEN
        if not (is_needed(attribute) or re.search(rf"\b{re.escape(name)}\b", absent.message)):
            return Compatibility.UNKNOWN
        # Its default may be what fails, as device 0 or -1 does on a machine without one.
        suspects: tuple[Value, ...] = ()
        if old.reads(name):
            suspects = (*values, *_blanks(attribute.type)) if default is None else (default,)
        trials = (self._run(new, function, given | {name: value}) for value in suspects)
        return broken_if(present.ok and not any(_alike(absent, trial) for trial in trials))

    def retyped(self, pair: Pair, name: str, kind: str) -> Compatibility:
        old, new = pair
        context = old.context(name)
        # A shape function asks by name alone, and reads only a value that is there.
        given = {name: _samples(kind)[0]}
        own = _completed((context or {}) | given, new)
        nodes = [*own, *(node | given for node in _variations(old, name))]
        if any(kind in trial.asks.get(name, ()) for trial in self._trials(pair, nodes)):
            return Compatibility.KEPT
        # It may ask for the old type only after another has failed, so the trial must have come to its end.
        is_asked = any(name in trial.asks and trial.outcome is not None for trial in self._trials(pair, own))
        is_older_manifest = old.kernel is not None and old.kernel.readings is None
        if context is None or (is_older_manifest and not is_asked):
            return super().retyped(pair, name, kind)
        return broken_if(is_asked and was_asked_in_context(old.op, name, kind))

    def default_changed(self, pair: Pair, name: str) -> Compatibility:
        old, new = pair
        if (latest := new.context(name)) is None:
            return super().default_changed(pair, name)
        contexts = [] if (context := old.context(name)) is None else _completed(context, new)
        for node in distinct(without(each, name) for each in (*contexts, latest)):
            verdicts = {self._default_in(pair, function, node, name) for function in new.readers(name)}
            if verdicts != {Compatibility.UNKNOWN}:
                return Compatibility.BROKEN if Compatibility.BROKEN in verdicts else Compatibility.KEPT
        # The scans saw these defaults under values that are not stored, such as a vocabulary that has them.
        is_seen_elsewhere = name in latest or isinstance(new.default(name), str)
        if is_seen_elsewhere and self._run(new, new.readers(name)[0], latest).ok:
            return super().default_changed(pair, name)
        return Compatibility.UNKNOWN

    def _default_in(self, pair: Pair, function: OpCallback, node: Node, name: str) -> Compatibility:
        """Judge whether leaving the attribute out of one node still has the effect of the old default."""
        old, new = pair
        kind = type_of(now := to_value(new.default(name)))
        given = node | {name: to_value(old.default(name), kind)}
        is_unlike_absence = self._differ(new, function, given, node)
        if is_unlike_absence:  # That alone is also so in a kernel that notes whether the attribute was given.
            return broken_if(bool(self._differ(new, function, given, node | {name: now})))
        # One effect means one default only where values have an effect at all.
        others = (_NONSENSE,) if kind == "string" else _samples(kind)
        if is_unlike_absence is False and any(
            self._differ(new, function, node, node | {name: other}) for other in others
        ):
            return Compatibility.KEPT
        return Compatibility.UNKNOWN

    def default_emptied(self, pair: Pair, name: str) -> Compatibility:
        old, new = pair
        kind, context = new.op.attributes[name].type, old.context(name)
        if context is None or new.index is None or kind in (None, "int", "float", "tensor"):
            return Compatibility.UNKNOWN
        node, function = without(context, name), new.readers(name)[0]
        empty, given = node | {name: _blanks(kind)[0]}, node | {name: to_value(old.default(name), kind)}
        is_empty = self._differ(new, function, node, empty) is False
        has_changed = is_empty and self._run(new, function, given).ok
        return broken_if(has_changed and bool(self._differ(new, function, node, given, ignores_flags=True)))

    def refused(self, pair: Pair, name: str, word: str) -> Compatibility:
        """Judge a string that only the old scan saw accepted.

        It may work only beside certain other values, so every variation of the node must refuse it.
        """
        old, new = pair
        if new.index is None:
            return Compatibility.UNKNOWN
        source = new if old.example is None else old
        verdicts = set()
        for node in _variations(source, name):
            verdicts |= {self._refused_in(pair, function, node, name, word) for function in old.readers(name)}
            if Compatibility.KEPT in verdicts:
                return Compatibility.KEPT
        return broken_if(Compatibility.BROKEN in verdicts and Compatibility.UNKNOWN not in verdicts)

    def _refused_in(
        self, pair: Pair, function: OpCallback, node: Node, name: str, word: str
    ) -> Compatibility | None:
        """Judge the string in one node. Returns None if the code does not look at it for that node."""
        old, new = pair
        trial, nonsense = (
            self._run(new, function, node | {name: old.as_value(name, each)}) for each in (word, _NONSENSE)
        )
        if trial.ok and nonsense.ok:
            return (
                Compatibility.KEPT if node == old.context(name) and function is old.readers(name)[0] else None
            )
        if trial.ok:
            return Compatibility.KEPT
        if name not in trial.asks:
            return None
        if trial.failed and word in trial.message and _RETIRED.search(trial.message):
            return Compatibility.BROKEN
        if not (trial.failed and _alike(trial, _reworded(nonsense, word))):
            return Compatibility.UNKNOWN
        # The code may know the string and refuse it only here, as "cuda" on a machine without a GPU.
        if self._replayer.compares_with(new, function, node, name, word):
            return Compatibility.UNKNOWN
        rivals = [without(node, name), *(node | {name: each} for side in pair for each in side.choices(name))]
        return Compatibility.BROKEN if any(self._run(new, function, each).ok for each in rivals) else None

    def newly_called(self, pair: Pair, function: str) -> Compatibility:
        if super().newly_called(pair, function) is Compatibility.BROKEN:
            return Compatibility.BROKEN
        nodes = [each for node in pair.old.nodes() for each in _completed(node, pair.new)]
        return broken_if(any(function in trial.calls for trial in self._trials(pair, nodes)))

    def machine_lookup(self, op: Op) -> str | None:
        return self._replayer.lookups.get(op.qualified_name)

    def _trials(self, pair: Pair, nodes: list[Node]) -> Iterator[Replayed]:
        """Call each callback of the new overload with each node."""
        return (self._run(pair.new, function, node) for node in nodes for function in pair.new.callbacks)


def _may_be_required(op: Op, name: str) -> bool:
    attribute = op.attributes.get(name)
    return attribute is not None and attribute.required is not False


def _loads(function: OpCallback, trial: Replayed) -> bool:
    """Whether ORT would load the trial's node.

    It does so even if the constructor makes no kernel, and it ignores a shape function's status.
    """
    ignored = TrialOutcome.NO_KERNEL if function is OpCallback.CONSTRUCTOR else TrialOutcome.REFUSED
    return trial.outcome in (TrialOutcome.OK, ignored)


def _reworded(trial: Replayed, word: str) -> Replayed:
    """Return a trial of `_NONSENSE` as it would be if `word` had been refused in the same way."""
    return replace(trial, message=trial.message.lower().replace(_NONSENSE, word))


def _alike(one: Replayed, other: Replayed) -> bool:
    """Whether two trials asked for the same attributes and ended in the same way."""
    first, second = (_NUMBER.sub("", trial.message.lower()) for trial in (one, other))
    return (one.outcome, one.asks, first) == (other.outcome, other.asks, second)


def _samples(kind: str | None) -> tuple[Value, ...]:
    """Return some values of an attribute type, to try where no real one is known."""
    return _SAMPLES.get(kind, (1,))


def _blanks(kind: str | None) -> tuple[Value, ...]:
    """Return the values by which code notes that nothing was given."""
    others: dict[str | None, tuple[Value, ...]] = {"int": (0, -1), "float": (0.0, -1.0), "string": ("",)}
    return others.get(kind, () if kind in (None, "tensor") else ((),))


def _completed(node: Node, new: Overload) -> list[Node]:
    """List the node as it is, and with the further attributes that the new overload needs."""
    return distinct([node, (new.example or {}) | node])


def _variations(overload: Overload, name: str) -> list[Node]:
    """List the nodes that worked, then the attribute's context with other values of each other attribute."""
    known = overload.nodes(name)
    changes = (
        {other.name: value}
        for other in overload.op.attributes
        if other.name != name
        for value in overload.choices(other.name) or (_samples("int") if other.type == "int" else ())
    )
    return distinct(
        [*known, *(node | change for change in islice(changes, _MOST_VARIATIONS) for node in known[:1])]
    )
