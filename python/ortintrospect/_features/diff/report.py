"""The text of a comparison of libraries. It groups and merges, and `findings` keeps one for each op."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ortintrospect._features.diff import advice
from ortintrospect._lint import Waiver, diff_rules as rules
from ortintrospect._util import count, printable, some
from ortintrospect.findings import SEVERITIES, Finding, Report
from ortintrospect.schema import qualify

_RULES = [rule.id for rule in rules.RULES]
_REMOVALS = (rules.LIBRARY_REMOVED.id, rules.DOMAIN_REMOVED.id, rules.OP_REMOVED.id)
_MOST_NODES = 3


@dataclass(frozen=True, repr=False)
class DiffReport(Report):
    old: str = ""  # each side, in words
    new: str = ""
    library: str | None = None  # the subject of every finding, where each side has one library
    left_out: tuple[Finding, ...] | None = None  # the changes that do not affect the model; None: no model
    is_contract: bool = False  # whether the old side is one that the reader keeps
    rewrite: str = advice.REWRITE  # how the reader updates a contract

    def waivers_left_out(self, waivers: Iterable[Waiver]) -> set[Waiver]:
        """Those that match a change that was left out, and so are not unused."""
        return {waiver for waiver in waivers if any(map(waiver.covers, self.left_out or ()))}

    def text(self, *, verbose: bool = False) -> str:
        """Unless `verbose`, only the first few nodes of each change are named."""
        changes = [finding for finding in self.findings if finding.rule in _RULES]
        others = [finding for finding in self.findings if finding.rule not in _RULES]
        blocks = [
            [f"old: {self.old}", f"new: {self.new}"],
            *self._sections(changes, verbose),
            list(advice.general(changes, self.rewrite, has_model=self.left_out is not None)),
            [*(line for each in others for line in str(each).split("\n")), *self._coverage(), self.summary],
        ]
        return ("\n\n" if changes else "\n").join("\n".join(map(printable, each)) for each in blocks if each)

    def _sections(self, changes: Sequence[Finding], verbose: bool) -> Iterator[list[str]]:
        advised: set[str] = set()
        for title in ("Removed", "Changed", "Added"):
            findings = [finding for finding in changes if _section(finding) == title]
            if self.library:
                findings = [replace(finding, subject=None) for finding in findings]
            if findings:
                yield [title, *(f"  {line}" for line in _entries(findings, advised, verbose))]

    def _coverage(self) -> Iterator[str]:
        """With one library on each side, the first two lines have named them, and said what was checked."""
        checked = self.checked[1:] if self.library else self.checked
        prefix = f"{self.library}: " if self.library else ""
        yield from (f"checked: {line}" for line in checked)
        for line in self.not_checked:
            line = line if self.is_contract else line.replace("the contract's values", "the old values")
            yield f"not checked: {line.removeprefix(prefix)}"


def _section(finding: Finding) -> str:
    is_whole_plugin = finding.rule == rules.PROVIDER_REMOVED.id and finding.op is None
    if finding.rule in _REMOVALS or is_whole_plugin:
        return "Removed"
    return "Added" if finding.rule == rules.OP_ADDED.id else "Changed"


def _entries(findings: Sequence[Finding], advised: set[str], verbose: bool) -> Iterator[str]:
    """The worst come first. A fix follows the first changes that it is for, and is added to `advised`."""
    ordered = sorted(findings, key=lambda each: (SEVERITIES.index(each.severity), _RULES.index(each.rule)))
    for fix, alike in itertools.groupby(ordered, advice.specific):
        for group in _merged(list(alike)):
            yield _headline(group)
            if nodes := [label for finding in group for label in finding.nodes]:
                yield f"  {count(len(nodes), 'node')}: {some(nodes, len(nodes) if verbose else _MOST_NODES)}"
        if fix and fix not in advised:
            advised.add(fix)
            yield f"  fix: {fix}"


def _merged(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Each group is one change, to each of some op names in each of some domains."""
    twins: dict[tuple[Finding, str], list[Finding]] = {}
    for finding in findings:
        twins.setdefault((replace(finding, op=None, nodes=()), _name(finding)), []).append(finding)
    groups: dict[tuple[Finding, frozenset[str]], list[Finding]] = {}
    for (change, _), same in twins.items():
        groups.setdefault((change, frozenset(map(_domain, same))), []).extend(same)
    return list(groups.values())


def _headline(group: Sequence[Finding]) -> str:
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
    return (finding.op or "").rpartition("::")[2]
