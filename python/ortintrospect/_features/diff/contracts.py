"""Pairing the old libraries with the new, and comparing each pair."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from ortintrospect._features.diff import op_changes, reach
from ortintrospect._features.diff.attribute_changes import AttributeChanges, Doubt
from ortintrospect._features.diff.evidence import ScanEvidence
from ortintrospect._features.diff.replay import Replay
from ortintrospect._features.diff.replayer import Replayer
from ortintrospect._features.diff.runtime_changes import is_raised
from ortintrospect._lint import diff_rules as rules
from ortintrospect._model import label
from ortintrospect._output import describe_blocked
from ortintrospect._semantics import needs
from ortintrospect._util import count, some
from ortintrospect.errors import InputError
from ortintrospect.findings import Finding, Report
from ortintrospect.library import Library
from ortintrospect.schema import Op

Wanted = Callable[[Op], bool]


def compare(old: Sequence[Library], new: Sequence[Library], timeout: float | None = None) -> Report:
    """`timeout` is for the replay of a contract's nodes on a new library."""
    report = find_changes(old, new, timeout)
    return replace(report, findings=tuple(map(reach.plain, report.findings)))


def find_changes(
    old: Sequence[Library], new: Sequence[Library], timeout: float | None, is_wanted: Wanted = lambda _: True
) -> Report:
    """These findings know which nodes they reach. What was not checked is said only of the wanted ops."""
    if not (old and new):
        raise InputError("There is nothing to compare.", "Give a library or a manifest on each side.")
    partners = _partners(old, new)
    findings: list[Finding] = []
    checked, not_checked = [], []
    for index, before in enumerate(old):
        if index not in partners:
            message = (
                f"No library takes its place, so models that use its {count(len(before.ops), 'op')} fail."
            )
            findings.append(_of_whole(before, rules.LIBRARY_REMOVED.finding(message, subject=before.name)))
            continue
        after = new[partners[index]]
        changes, unknowns = _compare_pair(before, after, timeout, is_wanted)
        findings += (replace(finding, subject=after.name) for finding in changes)
        was, now = (label(each.name, each.package) for each in (before, after))
        checked.append(f"{now}: changes from the earlier {was}, of {count(len(before.ops), 'op')}")
        not_checked += [f"{after.name}: {line}" for line in unknowns]
    for index, after in enumerate(new):
        if index not in partners.values():
            message = f"The library is new, with {count(len(after.ops), 'op')}."
            findings.append(_of_whole(after, rules.OP_ADDED.finding(message, subject=after.name)))
    return Report(tuple(findings), tuple(checked), tuple(not_checked))


def _of_whole(library: Library, finding: Finding) -> Finding:
    """A plugin execution provider can run any model."""
    return finding if library.factories else reach.limited(finding, reach.using(library.ops))


def _partners(old: Sequence[Library], new: Sequence[Library]) -> dict[int, int]:
    """Each old library's successor. Files get renamed, so ops in common count for more than a name."""
    if len(old) == len(new) == 1:
        return {0: 0}
    old_ops, new_ops = ([{(op.domain, op.name) for op in each.ops} for each in side] for side in (old, new))
    scores = {}
    for i, before in enumerate(old):
        for j, after in enumerate(new):
            shared = len(old_ops[i] & new_ops[j])
            scores[i, j] = (shared > 0, before.name == after.name, shared, old_ops[i] == new_ops[j])
    partners: dict[int, int] = {}
    for i, j in sorted(scores, key=scores.__getitem__, reverse=True):
        if any(scores[i, j]) and i not in partners and j not in partners.values():
            partners[i] = j
    return partners


def _compare_pair(
    old: Library, new: Library, timeout: float | None, is_wanted: Wanted
) -> tuple[list[Finding], list[str]]:
    """The findings, and what was not checked."""
    if new.source is None:
        return _judged(old, new, ScanEvidence(), is_wanted)
    with Replayer(new, new.source, timeout) as replayer:
        findings, unknowns = _judged(old, new, Replay(replayer), is_wanted)
    if replayer.obstacle:
        unknowns.append(f"the contract's values on the library: {replayer.obstacle}")
    unknowns += [f"the contract's values on {op}: {why}" for op, why in replayer.blocked.items()]
    return findings, unknowns


def _judged(
    old: Library, new: Library, evidence: ScanEvidence, is_wanted: Wanted
) -> tuple[list[Finding], list[str]]:
    pairs = [(op, after) for op in old.ops if (after := new.get(op.domain, op.name))]
    attributes = {op.qualified_name: AttributeChanges(op, after, evidence) for op, after in pairs}
    findings = list(_changes(old, new, attributes))
    unknowns = []
    was, now = needs.of_library(old), needs.of_library(new)
    if not (was and now):
        unknowns.append("a change of the oldest runtime: one side does not know it")
    elif needs.name(was.release) != needs.name(now.release):
        change = f"was {needs.name(was.release)}, and is now {needs.name(now.release)}"
        rule = rules.RUNTIME_RAISED if now.release > was.release else rules.RUNTIME_LOWERED
        if rule is rules.RUNTIME_LOWERED or is_raised(old, new, was, now, evidence):
            findings.append(rule.finding(f"The oldest ONNX Runtime that can use the library {change}."))
        else:
            unknowns.append(
                f"the oldest runtime, which {change}: that may be the scans' doing ({now.reason})"
            )
    pairs = [(op, after) for op, after in pairs if is_wanted(op)]
    if names := dict.fromkeys(
        op.name for op, after in pairs if not (op.attributes_complete and after.attributes_complete)
    ):
        unknowns.append(f"attributes added to or dropped from {some(names)}: a list of them is incomplete")
    unknowns += dict.fromkeys(describe_blocked(op for pair in pairs for op in pair))
    doubts = dict.fromkeys(doubt for op, _ in pairs for doubt in attributes[op.qualified_name].doubts)
    for kind in Doubt:
        if subjects := [subject for doubt, subject in doubts if doubt is kind]:
            unknowns.append(kind.value.format(some(subjects)))
    return findings, unknowns


def _changes(old: Library, new: Library, attributes: Mapping[str, AttributeChanges]) -> Iterator[Finding]:
    domains = {op.domain for op in new.ops}
    lost: dict[str, list[Op]] = {}
    for before in old.ops:
        if after := new.get(before.domain, before.name):
            yield from op_changes.compare(before, after)
            yield from attributes[before.qualified_name].findings
        elif before.domain in domains:
            message = "It is gone, so models that use it fail to load."
            yield rules.OP_REMOVED.finding(message, op=before.qualified_name)
        else:
            lost.setdefault(before.domain, []).append(before)
    for domain, ops in lost.items():
        names = some(op.name for op in ops)
        message = f"The domain '{domain}' is gone, so models that use {names} fail to load."
        yield reach.limited(rules.DOMAIN_REMOVED.finding(message), reach.using(ops))
    for after in new.ops:
        if not old.get(after.domain, after.name):
            yield rules.OP_ADDED.finding(f"It is new: {after.signature}.", op=after.qualified_name)
    plugins = [factory.name for factory in new.factories]
    for factory in old.factories:
        if factory.name and factory.name not in plugins and None not in plugins:
            yield rules.PROVIDER_REMOVED.finding(
                f"The plugin execution provider {factory.name} is gone, so no session can choose it."
            )


compare_contract = compare
