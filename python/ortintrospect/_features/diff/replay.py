"""Whether a difference between two scans is a break, by showing the contract's nodes to the new library.

Where the scans hold no node to show, they are judged as manifests are.
"""

import re
from collections.abc import Iterator

from ortintrospect._features.diff.evidence import (
    Compatibility,
    ScanEvidence,
    broken_if,
    is_needed,
    was_asked_in_context,
)
from ortintrospect._features.diff.overloads import Node, Pair, distinct, without
from ortintrospect._features.diff.replayer import Replayer
from ortintrospect._features.diff.variations import NONSENSE, around, blanks, completed, samples
from ortintrospect._process import OpCallback, Replayed, TrialOutcome
from ortintrospect._util import is_blank
from ortintrospect.schema import Op
from ortintrospect.values import Value, to_value, type_of

_RUNTIME_SAID = re.compile("No attribute with (name|this name)|Attribute does not exist")
_RETIRED = re.compile("no longer|deprecated|obsolete|(was|been) (removed|retired|renamed)", re.I)
_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")  # in a message: an address, a time or a process id, perhaps


class Replay(ScanEvidence):
    def __init__(self, replayer: Replayer) -> None:
        self._run, self._differ, self._holds_unread = replayer.run, replayer.differ, replayer.holds_unread
        self._holds, self._knows, self._lookup_of = replayer.holds, replayer.knows, replayer.lookup_of

    def removed(self, pair: Pair, name: str) -> Compatibility:
        old, new = pair
        if old.example is None or new.index is None:
            return super().removed(pair, name)
        if any(name in trial.asks for trial in self._trials(pair, around(old, name))):
            return Compatibility.KEPT
        if (reader := old.readers(name)[0]) not in new.functions:
            return Compatibility.BROKEN
        if (context := old.context(name)) is None:  # There is no node to replay.
            return broken_if(self._holds(name) is False)
        trials = [self._run(new, reader, node) for node in completed(context, pair.new)]
        if any(name in trial.asks for trial in trials):
            return Compatibility.KEPT
        is_unread = any(trial.ok and not trial.has_blind_spot for trial in trials)
        # Code that still has the name may read it on another machine: beside its device, say.
        return broken_if(is_unread and not self._holds_unread(name))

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
        old, new = pair
        if _loads(function, self._run(new, function, node)):
            return Compatibility.KEPT
        attribute = new.op.attributes[name]
        values = samples(attribute.type)
        given = {name: values[0]} | (new.context(name) or {}) | node  # It may lack other attributes too.
        absent, present = (self._run(new, function, each) for each in (without(given, name), given))
        if not absent.failed or _loads(function, absent) or name not in absent.asks:
            return Compatibility.UNKNOWN
        if _RUNTIME_SAID.search(absent.message) and list(absent.asks)[-1] == name:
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
            suspects = (*values, *blanks(attribute.type)) if default is None else (default,)
        trials = (self._run(new, function, given | {name: value}) for value in suspects)
        return broken_if(present.ok and not any(_alike(absent, trial) for trial in trials))

    def retyped(self, pair: Pair, name: str, kind: str) -> Compatibility:
        old, new = pair
        context = old.context(name)
        # A shape function asks by name alone, and reads only a value that is there.
        given = {name: samples(kind)[0]}
        own = completed((context or {}) | given, new)
        nodes = [*own, *(node | given for node in around(old, name))]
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
        contexts = [] if (context := old.context(name)) is None else completed(context, new)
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
        old, new = pair
        kind = type_of(now := to_value(new.default(name)))
        given = node | {name: to_value(old.default(name), kind)}
        is_unlike_absence = self._differ(new, function, given, node)
        if is_unlike_absence:  # That alone is also so in a kernel that notes whether the attribute was given.
            return broken_if(bool(self._differ(new, function, given, node | {name: now})))
        # One effect means one default only where values have an effect at all.
        others = (NONSENSE,) if kind == "string" else samples(kind)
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
        empty, given = node | {name: blanks(kind)[0]}, node | {name: to_value(old.default(name), kind)}
        is_empty = self._differ(new, function, node, empty) is False
        has_changed = is_empty and self._run(new, function, given).ok
        return broken_if(has_changed and bool(self._differ(new, function, node, given, ignores_flags=True)))

    def refused(self, pair: Pair, name: str, word: str) -> Compatibility:
        """The string may work only beside certain other values, so every variation must refuse it."""
        old, new = pair
        if new.index is None:
            return Compatibility.UNKNOWN
        source = new if old.example is None else old
        verdicts = set()
        for node in around(source, name):
            verdicts |= {self._refused_in(pair, function, node, name, word) for function in old.readers(name)}
            if Compatibility.KEPT in verdicts:
                return Compatibility.KEPT
        return broken_if(Compatibility.BROKEN in verdicts and Compatibility.UNKNOWN not in verdicts)

    def _refused_in(
        self, pair: Pair, function: OpCallback, node: Node, name: str, word: str
    ) -> Compatibility | None:
        """None: this node does not come to look at the string."""
        old, new = pair
        trial, nonsense = (
            self._run(new, function, node | {name: old.as_value(name, each)}) for each in (word, NONSENSE)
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
        if not (trial.failed and _alike(trial, nonsense._replace(message=_reworded(nonsense.message, word)))):
            return Compatibility.UNKNOWN
        if self._knows(new, function, node, name, word):  # as it knows "cuda" on a machine without a GPU
            return Compatibility.UNKNOWN
        rivals = [without(node, name), *(node | {name: each} for side in pair for each in side.choices(name))]
        return Compatibility.BROKEN if any(self._run(new, function, each).ok for each in rivals) else None

    def newly_called(self, pair: Pair, function: str) -> Compatibility:
        if super().newly_called(pair, function) is Compatibility.BROKEN:
            return Compatibility.BROKEN
        nodes = [each for node in pair.old.nodes() for each in completed(node, pair.new)]
        return broken_if(any(function in trial.calls for trial in self._trials(pair, nodes)))

    def lookup_of(self, op: Op) -> str | None:
        return self._lookup_of(op)

    def _trials(self, pair: Pair, nodes: list[Node]) -> Iterator[Replayed]:
        return (self._run(pair.new, function, node) for node in nodes for function in pair.new.functions)


def _may_be_required(op: Op, name: str) -> bool:
    attribute = op.attributes.get(name)
    return attribute is not None and attribute.required is not False


def _loads(function: OpCallback, trial: Replayed) -> bool:
    """ORT loads a node whose constructor makes no kernel, and ignores a shape function's status."""
    ignored = TrialOutcome.NO_KERNEL if function is OpCallback.CONSTRUCTOR else TrialOutcome.REFUSED
    return trial.outcome in (TrialOutcome.OK, ignored)


def _reworded(message: str, word: str) -> str:
    return message.lower().replace(NONSENSE, word)


def _alike(one: Replayed, other: Replayed) -> bool:
    first, second = (_NUMBER.sub("", trial.message.lower()) for trial in (one, other))
    return (one.outcome, one.asks, first) == (other.outcome, other.asks, second)
