"""Changes to one op's attributes.

A difference between the two scans is only a suspected break, because a scan can miss things. `ScanEvidence`,
or its subclass `Replay`, decides whether it is one. What they cannot decide is reported as not checked.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from ortintrospect._features.diff import affected
from ortintrospect._features.diff.affected import Change
from ortintrospect._features.diff.evidence import Compatibility, Pair, ScanEvidence, is_needed, pair_overloads
from ortintrospect._lint import diff_rules as rules
from ortintrospect._util import some
from ortintrospect.schema import Attribute, Op
from ortintrospect.values import show_value


class Question(Enum):
    """What can stay undecided about an attribute. Each value has the words for what was skipped, and why."""

    VALUE = "changes to {attributes}", "a default, or whether it is required, is unknown"
    READ = "whether the library still reads {attributes}", "that did not show under {values}"
    REQUIRED = "whether nodes now need {attributes}", "that did not show under {values}"
    TYPE = "a change of the type of {attributes}", "it did not show under {values}"
    DEFAULT = "a change of the default of {attributes}", "it did not show under {values}"
    ACCEPTED = (
        "whether the library still accepts {attributes}",
        "it was seen neither to work nor to be an unknown word",
    )


class Undecided(NamedTuple):
    """A suspected break that was neither shown nor ruled out."""

    question: Question
    op: Op
    attribute: str  # its name, followed by `="word"` if the question is about one of its strings


class AttributeChanges:
    """Compares the attributes of two versions of an op. The results are `changes` and `undecided`."""

    def __init__(self, old: Op, new: Op, evidence: ScanEvidence) -> None:
        self._old, self._new, self._evidence = old, new, evidence
        self._pairs = pair_overloads(old, new) if old.attributes or new.attributes else []
        self.undecided: list[Undecided] = []
        found = [change for before in old.attributes for change in self._of_old(before)]
        added = [after for after in new.attributes if not old.attributes.get(after.name)]
        found += [change for after in added for change in self._of_new(after)]
        lookup = evidence.machine_lookup(new)
        self.changes = [
            replace(change, op=new.qualified_name, machine_lookup=lookup if _may_vary(change) else None)
            for change in dict.fromkeys(found)
        ]

    def _of_old(self, before: Attribute) -> Iterator[Change]:
        """Find the changes of an attribute that the old op has."""
        name, after = before.name, self._new.attributes.get(before.name)
        readers = [pair for pair in self._pairs if pair.old.reads(name)]
        if dropped := self._dropped_by(readers, name):
            message = (
                f"The attribute {name} is no longer read{_in_kernels(dropped, readers)}, so a node's value is"
                " silently ignored."
            )
            yield Change(rules.ATTRIBUTE_REMOVED, message, affected.with_attribute(name))
        if after is None:
            return
        without_it = affected.without_attribute(name, after.type)
        if before.required is False and (needing := self._needed_by(after)):
            message = (
                f"The attribute {name} is now required{_in_kernels(needing, self._pairs)}, so nodes"
                " without it fail to load."
            )
            yield Change(rules.ATTRIBUTE_REQUIRED, message, without_it)
        if before.required and after.required is False:
            yield Change(rules.OP_EXTENDED, f"The attribute {name} is now optional.", without_it)
        if not before.required and None in (before.required, after.required):
            self._leave_open(Question.VALUE, name)
        readers = [pair for pair in readers if pair.new.reads(name)]
        if retyped := list(self._retyped(readers, before, after)):
            yield from retyped
        else:
            yield from (replace(each, affects=without_it) for each in self._defaults(readers, before, after))
            yield from self._refusals(readers, name)

    def _of_new(self, after: Attribute) -> Iterator[Change]:
        """Find the changes of an attribute that only the new op has."""
        name = after.name
        nodes = affected.with_attribute(name) if after.required is False else None
        if not self._old.attributes_complete:
            if self._old.probed:
                message = f"It reads the attribute {name}, which was not seen before."
                yield Change(rules.OP_EXTENDED, message, nodes)
        elif needing := self._needed_by(after):
            message = (
                f"The attribute {name} is new and required{_in_kernels(needing, self._pairs)}, so existing"
                " nodes fail to load."
            )
            yield Change(rules.ATTRIBUTE_REQUIRED, message, affected.without_attribute(name, after.type))
        else:
            yield Change(rules.OP_EXTENDED, f"It has gained the attribute {name}.", nodes)

    def _dropped_by(self, readers: Sequence[Pair], name: str) -> list[Pair]:
        """List the overloads among `readers` that no longer read the attribute."""
        suspects = [pair for pair in readers if not pair.new.reads(name)]
        is_exact = all(pair.old.has_own_readings for pair in suspects)
        if not self._new.attributes_complete or (self._new.attributes.get(name) and not is_exact):
            return []
        verdicts = [self._evidence.removed(pair, name) for pair in suspects]
        if not is_exact and Compatibility.KEPT in verdicts:  # The others may never have read it.
            verdicts = [Compatibility.KEPT] * len(suspects)
        elif not is_exact and Compatibility.UNKNOWN in verdicts:
            verdicts = [Compatibility.UNKNOWN] * len(suspects)
        if Compatibility.KEPT in verdicts and not self._old.attributes[name].required:
            self._leave_open(Question.VALUE, name)  # The new scan missed it, and so knows nothing about it.
        return self._broken(suspects, verdicts, Question.READ, name)

    def _needed_by(self, after: Attribute) -> list[Pair]:
        """List the overloads that newly need the attribute, even if only for a node with certain values."""
        name = after.name
        suspects = [
            pair
            for pair in self._pairs
            if pair.new.reads(name)
            and (is_needed(after) or (name in (pair.new.context(name) or ()) and not _was_needed(pair, name)))
        ]
        verdicts = [self._evidence.required(pair, name) for pair in suspects]
        return self._broken(suspects, verdicts, Question.REQUIRED, name)

    def _retyped(self, readers: Sequence[Pair], before: Attribute, after: Attribute) -> Iterator[Change]:
        """Find the first type as which the attribute is no longer read."""
        name, kinds = before.name, (after.type, *after.other_types)
        for kind in (before.type, *before.other_types) if after.type else ():
            if kind is None or kind in kinds:
                continue
            verdicts = [self._evidence.retyped(pair, name, kind) for pair in readers]
            if Compatibility.KEPT not in verdicts and self._broken(readers, verdicts, Question.TYPE, name):
                message = (
                    f"The attribute {name} is read as {after.type}, and no longer as {kind}. Existing"
                    " nodes fail to load or silently get the default."
                )
                # This change also stands for a change of the default, which affects the nodes without it.
                keeps_default = all(
                    (was := pair.old.default(name)) is not None and was == pair.new.default(name)
                    for pair in readers
                )
                nodes = affected.with_attribute(name) if keeps_default else None
                yield Change(rules.ATTRIBUTE_RETYPED, message, nodes)
                return

    def _defaults(self, readers: Sequence[Pair], before: Attribute, after: Attribute) -> Iterator[Change]:
        """Find changes of the default. Overloads with the same change share one."""
        name = before.name
        changes: dict[str, list[Pair]] = {}
        emptied: dict[str, list[Pair]] = {}
        for pair in readers:
            was, now = pair.old.default(name), pair.new.default(name)
            may_be_empty = now is None and after.required is False and not after.from_environment
            if was and may_be_empty and self._evidence.default_emptied(pair, name) is Compatibility.BROKEN:
                emptied.setdefault(f"was {show_value(was)} and is now empty", []).append(pair)
            elif was is None or now is None:
                if not (before.required or after.required):
                    self._leave_open(Question.VALUE, name)
            elif was != now and repr(was) != repr(now):  # NaN is not equal to itself
                changes.setdefault(f"was {show_value(was)} and is now {show_value(now)}", []).append(pair)
        for change, suspects in changes.items():
            verdicts = [self._evidence.default_changed(pair, name) for pair in suspects]
            changes[change] = self._broken(suspects, verdicts, Question.DEFAULT, name)
        for change, changed in (changes | emptied).items():
            if changed:
                yield Change(
                    rules.DEFAULT_CHANGED,
                    f"The default of {name} {change}{_in_kernels(changed, readers)}, so nodes without it may"
                    " silently compute something else.",
                    attribute=name,
                )

    def _refusals(self, readers: Sequence[Pair], name: str) -> Iterator[Change]:
        """Find the strings that the attribute no longer takes."""
        for word in dict.fromkeys(word for pair in readers for word in pair.old.accepted(name)):
            takers = [pair for pair in readers if word in pair.old.accepted(name)]
            suspects = [pair for pair in takers if word not in pair.new.accepted(name)]
            if len(suspects) < len(takers) and not all(pair.old.has_own_readings for pair in takers):
                continue  # Those may never have taken it.
            verdicts = [self._evidence.refused(pair, name, word) for pair in suspects]
            if Compatibility.KEPT in verdicts and not all(pair.old.has_own_readings for pair in takers):
                continue
            if refusing := self._broken(suspects, verdicts, Question.ACCEPTED, f"{name}={show_value(word)}"):
                message = (
                    f"The attribute {name} no longer takes {show_value(word)}"
                    f"{_in_kernels(refusing, takers)}, so nodes with that value fail."
                )
                yield Change(rules.VALUE_REFUSED, message, affected.with_string(name, word))

    def _broken(
        self, pairs: Sequence[Pair], verdicts: Sequence[Compatibility], question: Question, attribute: str
    ) -> list[Pair]:
        """List the pairs whose verdict is a break. If none is and one is unknown, `question` stays open."""
        broken = [
            pair for pair, verdict in zip(pairs, verdicts, strict=True) if verdict is Compatibility.BROKEN
        ]
        if Compatibility.UNKNOWN in verdicts and not broken:
            self._leave_open(question, attribute)
        return broken

    def _leave_open(self, question: Question, attribute: str) -> None:
        self.undecided.append(Undecided(question, self._old, attribute))


def _in_kernels(changed: Sequence[Pair], among: Sequence[Pair]) -> str:
    """Return words that name the changed kernels, or "" if all of them have changed."""
    kernels = [str(pair.new.kernel) for pair in changed]
    return "" if len(changed) == len(among) else f" in the kernel for {some(kernels)}"


def _may_vary(change: Change) -> bool:
    """Whether a break could come from the machine instead of the build.

    Code that looks for a device may read other attributes, or have other defaults, where there is none.
    """
    return change.rule.severity == "error" and change.rule is not rules.ATTRIBUTE_RETYPED


def _was_needed(pair: Pair, name: str) -> bool:
    """Whether the old overload reads the attribute, and was never seen to work without it."""
    context = pair.old.context(name)
    return pair.old.reads(name) and (context is None or name in context)
