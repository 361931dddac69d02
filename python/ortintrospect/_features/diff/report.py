"""The report of a comparison of libraries: its findings, their advice, and its text.

The advice depends on the reader. One who keeps a contract can change the library or the contract. One who has
only received two builds can do neither. The text shows a change once for all the ops that have it, whereas
`findings` has one entry for each op.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ortintrospect._features.diff.affected import Change
from ortintrospect._lint import diff_rules as rules
from ortintrospect._util import bare_name, count, printable, some
from ortintrospect.findings import SEVERITIES, Finding, Report, ReportLine
from ortintrospect.schema import qualify

_RULES = {rule.id: rule for rule in rules.RULES}
_ORDER = list(_RULES)
_REMOVALS = (rules.LIBRARY_REMOVED.id, rules.DOMAIN_REMOVED.id, rules.OP_REMOVED.id)
_MOST_NODES = 3
_CODE = " " * 4  # Only the lines of a script are indented so far within an entry.

_SCRIPTS = "--verbose shows a script that reproduces each change of results."
_STAY = "Stay on the old library, or change the models that this affects."
_RECEIVER_FIXES = {
    rules.RUNTIME_RAISED.id: "Use that release of ONNX Runtime or a later one, or stay on the old library.",
    rules.DEMANDS_RAISED.id: "Check that your machines have that, or stay on the old library.",
    rules.CUDA_ARCHITECTURE_REMOVED.id: "If you have such a GPU, stay on the old library.",
    rules.PROVIDER_REMOVED.id: "Stay on the old library, or use a provider that the new one serves.",
    rules.LIBRARY_REMOVED.id: "If the new side has that library too, give it. Otherwise keep the old one.",
    rules.SHAPE_FUNCTION_REMOVED.id: "Where the shapes matter, declare them in the model.",
}


def to_finding(change: Change, is_contract: bool) -> Finding:
    """Make a change's finding, with advice for the keeper of a contract or else for a receiver."""
    message = change.message
    if change.machine_lookup:
        message += f" The op looks at {change.machine_lookup}, so the cause may be this machine."
    finding = Finding(change.rule.id, change.severity, message, "", change.op, change.library, change.nodes)
    finding = replace(finding, reproduction=change.reproduction, about=change.about)
    advice = _specific_advice(finding, is_contract), _general_advice(finding, is_contract)
    return replace(finding, remedy=" ".join(filter(None, advice)))


def _specific_advice(finding: Finding, is_contract: bool) -> str:
    """Return the part of a remedy that is particular to the rule, or ""."""
    rule = _RULES[finding.rule]
    if not isinstance(rule, rules.BreakingRule) or not _is_break(finding):
        return ""
    if not is_contract:
        return _RECEIVER_FIXES.get(rule.id, "")
    if _is_whole_plugin(finding):
        return "Keep a factory under the provider's old name."
    if finding.severity != rule.severity and finding.about is None:  # The machine may be the cause.
        return f"If the contract was written on a machine like this one, it is a break. {rule.fix}"
    return rule.fix


def _general_advice(finding: Finding, is_contract: bool) -> str:
    """Return the part of a remedy that many rules share, or "". The text gives it once, at the end."""
    if is_contract:
        return rules.ACCEPT if _is_break(finding) else rules.RECORD
    return _STAY if _has_no_workaround(finding) else ""


def _is_break(finding: Finding) -> bool:
    return finding.severity != "note"


def _has_no_workaround(finding: Finding) -> bool:
    is_unproven = finding.rule == rules.DEFAULT_CHANGED.id and finding.about is not None  # by the runs
    return _is_break(finding) and finding.rule not in _RECEIVER_FIXES and not is_unproven


@dataclass(frozen=True, repr=False)
class DiffReport(Report):
    """A report whose text names both sides, and lists what was removed, changed and added."""

    old: str = ""  # each side, in words
    new: str = ""
    library: str | None = None  # the subject of every finding, where each side has one library
    left_out: tuple[Finding, ...] | None = None  # the changes that do not affect the model; None: no model
    is_contract: bool = False  # whether the old side is one that the reader keeps
    has_results: bool = False  # whether that has results
    rewrite: str | None = None  # how to update it, if not with `scan`

    def lines(self, *, verbose: bool = False) -> Iterator[ReportLine]:
        """Yield the report's text. Unless `verbose`, it has no scripts, and few nodes of each change."""
        changes = [finding for finding in self.findings if finding.rule in _RULES]
        others = [finding for finding in self.findings if finding.rule not in _RULES]
        has_scripts = any(finding.reproduction for finding in changes)
        blocks = [
            [f"old: {self.old}", f"new: {self.new}"],
            *self._sections(changes, verbose),
            self._closing_advice(changes) + ([_SCRIPTS] if has_scripts and not verbose else []),
            [*(line.text for each in others for line in each.lines()), *self._coverage(), self.summary],
        ]
        for index, block in enumerate(filter(None, blocks)):
            if index and changes:
                yield ReportLine("")
            yield from (ReportLine(printable(line), line.startswith(f"  {_CODE}")) for line in block)

    def _sections(self, changes: Sequence[Finding], verbose: bool) -> Iterator[list[str]]:
        advised: set[str] = set()
        for title in ("Removed", "Changed", "Added"):
            findings = [finding for finding in changes if _section(finding) == title]
            if self.library:
                findings = [replace(finding, subject=None) for finding in findings]
            if findings:
                yield [title, *(f"  {line}" for line in self._entries(findings, advised, verbose))]

    def _entries(self, findings: Sequence[Finding], advised: set[str], verbose: bool) -> Iterator[str]:
        """Yield the lines of one section, worst first.

        A fix is printed once, after the first changes that it is for. `advised` has those printed so far.
        """
        ordered = sorted(
            findings, key=lambda each: (SEVERITIES.index(each.severity), _ORDER.index(each.rule))
        )
        for fix, alike in itertools.groupby(ordered, lambda each: _specific_advice(each, self.is_contract)):
            for group in _merged(list(alike)):
                yield _headline(group)
                if nodes := [label for finding in group for label in finding.nodes]:
                    shown = some(nodes, len(nodes) if verbose else _MOST_NODES)
                    yield f"  {count(len(nodes), 'node')}: {shown}"
                if verbose and (script := group[0].reproduction):
                    yield from ("  to reproduce:", *(f"{_CODE}{line}" for line in script.split("\n")))
            if fix and fix not in advised:
                advised.add(fix)
                yield f"  fix: {fix}"

    def _closing_advice(self, changes: Sequence[Finding]) -> list[str]:
        command = f"ortintrospect scan LIB{' --run' if self.has_results else ''} -o FILE"
        rewrite = self.rewrite or f"write the contract again with `{command}`"
        if self.is_contract and any(map(_is_break, changes)):
            return [f"If the break is intended, {rewrite}."]
        if self.is_contract and changes:
            return [f"To keep these changes from now on, {rewrite}."]
        if not any(map(_has_no_workaround, changes)):
            return []
        if self.left_out is None:
            return [f"{_STAY} --model MODEL shows only what affects one model."]
        return ["Stay on the old library for this model, or change the nodes named above."]

    def _coverage(self) -> Iterator[str]:
        """Yield the lines on what was and was not checked.

        With one library on each side, the text's first two lines have already said what was compared.
        """
        yield from (f"checked: {line}" for line in (self.checked[1:] if self.library else self.checked))
        for skipped in self.skipped_checks:
            if self.library:
                skipped = replace(skipped, subject=None)
            yield f"not checked: {skipped}"


def _is_whole_plugin(finding: Finding) -> bool:
    return finding.rule == rules.PROVIDER_REMOVED.id and finding.op is None


def _section(finding: Finding) -> str:
    if finding.rule in _REMOVALS or _is_whole_plugin(finding):
        return "Removed"
    return "Added" if finding.rule == rules.OP_ADDED.id else "Changed"


def _merged(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Group equal changes. Each group has the change for each of some op names in each of some domains."""
    twins: dict[tuple[Finding, str], list[Finding]] = {}
    for finding in findings:
        twins.setdefault((replace(finding, op=None, nodes=(), reproduction=None), _name(finding)), []).append(
            finding
        )
    groups: dict[tuple[Finding, frozenset[str]], list[Finding]] = {}
    for (change, _), same in twins.items():
        groups.setdefault((change, frozenset(map(_domain, same))), []).extend(same)
    return list(groups.values())


def _headline(group: Sequence[Finding]) -> str:
    """Describe a group of equal changes in one line, in the plural if it is about several ops."""
    first = group[0]
    names, domains = (list(dict.fromkeys(map(part, group))) for part in (_name, _domain))
    if first.op is None:
        place = ""
    elif len(names) == len(domains) == 1:
        place = f"{qualify(domains[0], names[0])}: "
    else:
        place = f"{', '.join(names)} in {' and '.join(domain or 'ai.onnx' for domain in domains)}: "
    message = re.sub("^It ", "Each ", first.message) if len(names) > 1 else first.message
    library = f"{first.subject}: " if first.subject else ""
    return f"{first.severity}[{first.rule}] {library}{place}{message}"


def _domain(finding: Finding) -> str:
    return (finding.op or "").rpartition("::")[0]


def _name(finding: Finding) -> str:
    return bare_name(finding.op or "")
