"""What changed in one op's attributes. The two scans raise a suspicion, and the evidence decides."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum

from ortintrospect._features.diff import overloads, reach
from ortintrospect._features.diff.evidence import Compatibility, ScanEvidence, is_needed
from ortintrospect._features.diff.overloads import Pair
from ortintrospect._features.diff.reach import limited
from ortintrospect._lint import diff_rules as rules
from ortintrospect._util import some
from ortintrospect.findings import Finding
from ortintrospect.schema import Attribute, Op
from ortintrospect.values import show_value


class Doubt(Enum):
    """What stays open about some attributes, as a line of the report."""

    VALUE = "changes to {}: a default, or whether it is required, is unknown"
    READ = "whether the library still reads {}: that did not show under the contract's values"
    REQUIRED = "whether nodes now need {}: that did not show under the contract's values"
    TYPE = "a change of the type of {}: it did not show under the contract's values"
    DEFAULT = "a change of the default of {}: it did not show under the contract's values"
    ACCEPTED = "whether the library still accepts {}: it was seen neither to work nor to be an unknown word"


class AttributeChanges:
    def __init__(self, old: Op, new: Op, evidence: ScanEvidence) -> None:
        self._old, self._new, self._evidence = old, new, evidence
        self._pairs = overloads.pairs(old, new) if old.attributes or new.attributes else []
        self.doubts: list[tuple[Doubt, str]] = []  # each with its subject
        found = [finding for before in old.attributes for finding in self._of_old(before)]
        found += [
            each
            for after in new.attributes
            if not old.attributes.get(after.name)
            for each in self._of_new(after)
        ]
        if lookup := evidence.lookup_of(new):
            found = [_perhaps_the_machines(finding, lookup) for finding in found]
        self.findings = [replace(finding, op=new.qualified_name) for finding in dict.fromkeys(found)]

    def _of_old(self, before: Attribute) -> Iterator[Finding]:
        name, after = before.name, self._new.attributes.get(before.name)
        readers = [pair for pair in self._pairs if pair.old.reads(name)]
        if dropped := self._dropped_by(readers, name):
            message = (
                f"The attribute {name} is no longer read{self._where(dropped, readers)}, so a node's value is"
                " silently ignored."
            )
            yield limited(rules.ATTRIBUTE_REMOVED.finding(message), reach.with_attribute(name))
        if after is None:
            return
        without_it = reach.without_attribute(name, after.type)
        if before.required is False and (needing := self._needed_by(after)):
            message = (
                f"The attribute {name} is now required{self._where(needing, self._pairs)}, so nodes"
                " without it fail to load."
            )
            yield limited(rules.ATTRIBUTE_REQUIRED.finding(message), without_it)
        if before.required and after.required is False:
            yield limited(rules.OP_EXTENDED.finding(f"The attribute {name} is now optional."), without_it)
        if not before.required and None in (before.required, after.required):
            self._doubt(Doubt.VALUE, name)
        readers = [pair for pair in readers if pair.new.reads(name)]
        if retyped := list(self._retyped(readers, before, after)):
            yield from retyped
        else:
            yield from (limited(each, without_it) for each in self._defaults(readers, before, after))
            yield from self._refusals(readers, name)

    def _of_new(self, after: Attribute) -> Iterator[Finding]:
        name, with_it = after.name, reach.with_attribute(after.name)
        if not self._old.attributes_complete:
            if self._old.probed:
                finding = rules.OP_EXTENDED.finding(
                    f"It reads the attribute {name}, which was not seen before."
                )
                yield limited(finding, with_it) if after.required is False else finding
        elif needing := self._needed_by(after):
            message = (
                f"The attribute {name} is new and required{self._where(needing, self._pairs)}, so existing"
                " nodes fail to load."
            )
            yield limited(
                rules.ATTRIBUTE_REQUIRED.finding(message), reach.without_attribute(name, after.type)
            )
        else:
            finding = rules.OP_EXTENDED.finding(f"It has gained the attribute {name}.")
            yield limited(finding, with_it) if after.required is False else finding

    def _dropped_by(self, readers: Sequence[Pair], name: str) -> list[Pair]:
        suspects = [pair for pair in readers if not pair.new.reads(name)]
        is_exact = all(pair.old.knows_its_own for pair in suspects)
        if not self._new.attributes_complete or (self._new.attributes.get(name) and not is_exact):
            return []
        verdicts = [self._evidence.removed(pair, name) for pair in suspects]
        if not is_exact and Compatibility.KEPT in verdicts:  # The others may never have read it.
            verdicts = [Compatibility.KEPT] * len(suspects)
        elif not is_exact and Compatibility.UNKNOWN in verdicts:
            verdicts = [Compatibility.UNKNOWN] * len(suspects)
        if Compatibility.KEPT in verdicts and not self._old.attributes[name].required:
            self._doubt(Doubt.VALUE, name)  # The new scan missed it, and so knows nothing about it.
        return self._broken(suspects, verdicts, Doubt.READ, name)

    def _needed_by(self, after: Attribute) -> list[Pair]:
        """Also where only one overload needs it, or only a node with certain values."""
        name = after.name
        suspects = [
            pair
            for pair in self._pairs
            if pair.new.reads(name)
            and (is_needed(after) or (name in (pair.new.context(name) or ()) and not _was_needed(pair, name)))
        ]
        verdicts = [self._evidence.required(pair, name) for pair in suspects]
        return self._broken(suspects, verdicts, Doubt.REQUIRED, name)

    def _retyped(self, readers: Sequence[Pair], before: Attribute, after: Attribute) -> Iterator[Finding]:
        name, kinds = before.name, (after.type, *after.other_types)
        for kind in (before.type, *before.other_types) if after.type else ():
            if kind is None or kind in kinds:
                continue
            verdicts = [self._evidence.retyped(pair, name, kind) for pair in readers]
            if Compatibility.KEPT not in verdicts and self._broken(readers, verdicts, Doubt.TYPE, name):
                finding = rules.ATTRIBUTE_RETYPED.finding(
                    f"The attribute {name} is read as {after.type}, and no longer as {kind}. Existing"
                    " nodes fail to load or silently get the default."
                )
                # This finding also stands for a change of the default, which reaches the nodes without it.
                keeps_default = all(
                    (was := pair.old.default(name)) is not None and was == pair.new.default(name)
                    for pair in readers
                )
                yield limited(finding, reach.with_attribute(name)) if keeps_default else finding
                return

    def _defaults(self, readers: Sequence[Pair], before: Attribute, after: Attribute) -> Iterator[Finding]:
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
                    self._doubt(Doubt.VALUE, name)
            elif was != now and repr(was) != repr(now):  # NaN is not equal to itself
                changes.setdefault(f"was {show_value(was)} and is now {show_value(now)}", []).append(pair)
        for change, suspects in changes.items():
            verdicts = [self._evidence.default_changed(pair, name) for pair in suspects]
            changes[change] = self._broken(suspects, verdicts, Doubt.DEFAULT, name)
        for change, changed in (changes | emptied).items():
            if changed:
                yield rules.DEFAULT_CHANGED.finding(
                    f"The default of {name} {change}{self._where(changed, readers)}, so nodes without it may"
                    " silently compute something else."
                )

    def _refusals(self, readers: Sequence[Pair], name: str) -> Iterator[Finding]:
        for word in dict.fromkeys(word for pair in readers for word in pair.old.accepted(name)):
            takers = [pair for pair in readers if word in pair.old.accepted(name)]
            suspects = [pair for pair in takers if word not in pair.new.accepted(name)]
            if len(suspects) < len(takers) and not all(pair.old.knows_its_own for pair in takers):
                continue  # Those may never have taken it.
            verdicts = [self._evidence.refused(pair, name, word) for pair in suspects]
            if Compatibility.KEPT in verdicts and not all(pair.old.knows_its_own for pair in takers):
                continue
            if refusing := self._broken(suspects, verdicts, Doubt.ACCEPTED, f"{name}={show_value(word)}"):
                message = (
                    f"The attribute {name} no longer takes {show_value(word)}"
                    f"{self._where(refusing, takers)}, so nodes with that value fail."
                )
                yield limited(rules.VALUE_REFUSED.finding(message), reach.with_word(name, word))

    def _broken(
        self, pairs: Sequence[Pair], verdicts: Sequence[Compatibility], doubt: Doubt, subject: str
    ) -> list[Pair]:
        """The pairs with a break. Without one, an unknown verdict is noted as `doubt`."""
        broken = [
            pair for pair, verdict in zip(pairs, verdicts, strict=True) if verdict is Compatibility.BROKEN
        ]
        if Compatibility.UNKNOWN in verdicts and not broken:
            self._doubt(doubt, subject)
        return broken

    def _doubt(self, doubt: Doubt, subject: str) -> None:
        self.doubts.append((doubt, f"{self._old.name}.{subject}"))

    @staticmethod
    def _where(affected: Sequence[Pair], among: Sequence[Pair]) -> str:
        kernels = [str(pair.new.kernel) for pair in affected]
        return "" if len(affected) == len(among) else f" in the kernel for {some(kernels)}"


def _perhaps_the_machines(finding: Finding, lookup: str) -> Finding:
    """Code that looks for a device may read other attributes, or have other defaults, where there is none."""
    if finding.severity != "error" or finding.rule == rules.ATTRIBUTE_RETYPED.id:
        return finding
    return replace(
        finding,
        severity="warning",
        message=f"{finding.message} The op looks at {lookup}, so the cause may be this machine.",
        remedy=f"If the contract was written on a machine like this one, it is a break. {finding.remedy}",
    )


def _was_needed(pair: Pair, name: str) -> bool:
    """Whether the old overload was not seen to read it without its being given."""
    context = pair.old.context(name)
    return pair.old.reads(name) and (context is None or name in context)
