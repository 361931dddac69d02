"""Rules, their findings, and the report that `verify`, `diff`, `check` and `placement` return."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Literal, NamedTuple

from ortintrospect._util import bare_name, count, escape_invalid_bytes, hide, printable, shortened, some

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

_MOST_SCRIPTS = 2
_MOST_FAULTS = 25  # errors of kernels that each get a line of their own
_SMALLEST_GROUP = 3
_ALWAYS_GROUPED = "optional-is-needed"  # One choice of API causes it in all of a library's ops.
_MOST_NAMES = 12


class ReportLine(NamedTuple):
    """One line of a report's text."""

    text: str
    is_code: bool = False  # It is part of a script, so it must not be wrapped.


@dataclass(frozen=True, repr=False)
class Finding:
    """One problem that a rule found."""

    rule: str
    severity: Severity
    message: str  # what was seen, and what will happen
    remedy: str = ""
    op: str | None = None  # qualified name
    subject: str | None = None  # the library or model
    nodes: tuple[str, ...] = ()  # of a model, where one problem repeats
    reproduction: str | None = None  # a Python script that shows a kernel's fault with plain ONNX Runtime
    # Where in the library a kernel goes wrong. The function needs symbols, and the others debug information.
    function: str | None = None
    file: str | None = None
    line: int | None = None
    input_looks_valid: bool = False  # The kernel's fault shows on an input like those that it is meant for.
    about: str | None = None  # What tells apart faults that have no place, like `input 1` or `session`
    on_every_input: bool = False  # No input was found on which the kernel works.
    is_crash: bool = False  # A model's run ends the process, and is not just refused.

    def at(self, function: str | None, file: str | None, line: int | None) -> "Finding":
        """Give a copy with this place in the library's source."""
        return replace(self, function=function, file=file, line=line)

    def lines(self) -> Iterator[ReportLine]:
        """Give the finding as it is printed: the message, the fix and the script."""
        place = "".join(f"{part}: " for part in (self.subject, self.op) if part)
        yield ReportLine(printable(f"{self.severity}[{self.rule}] {place}{self.message}"))
        if self.remedy:
            yield ReportLine(f"  fix: {printable(self.remedy)}")
        if self.reproduction:
            yield ReportLine("  to reproduce:", is_code=True)
            for line in self.reproduction.split("\n"):
                yield ReportLine(f"    {printable(line)}", is_code=True)

    def __str__(self) -> str:
        return "\n".join(line.text for line in self.lines())

    def __repr__(self) -> str:
        return f"<Finding {shortened(str(self).splitlines()[0])}>"

    def to_json(self) -> dict[str, object]:
        return {name: escape_invalid_bytes(value) for name, value in vars(self).items()}


@dataclass(frozen=True)
class Rule:
    """One kind of problem. Findings, `ortintrospect rules` and docs/rules.md are all made from this."""

    id: str
    severity: Severity
    why: str
    remedy: str
    breaks_every_model: bool = False  # also one that uses none of the library's ops

    def finding(
        self,
        message: str,
        *,
        op: str | None = None,
        subject: str | None = None,
        nodes: tuple[str, ...] = (),
        remedy: str | None = None,
    ) -> Finding:
        """Make a finding of this rule. `remedy` replaces the rule's general one, and "" gives no fix."""
        fix = self.remedy if remedy is None else remedy
        return Finding(self.id, self.severity, message, fix, op, subject, nodes)


class Check(Enum):
    """The checks that a report can list as skipped. A value is what the text calls the check by default."""

    FILE = "a file"
    SYMBOLS = "its exports and imports"
    PLATFORM = "its platform"
    SCAN = "its ops"
    OPS = "some ops"
    ATTRIBUTES = "its attributes"
    CONSTRUCTOR = "its constructors"
    SHAPE_FUNCTION = "its shape functions"
    MINIMUM_RUNTIME = "the oldest runtime"
    API_CALLS = "the functions that its kernels call"
    LOAD = "loading in ONNX Runtime"
    LOAD_KERNEL = "loading its kernels"
    UNLOAD = "using it twice and unloading it"
    PROVIDER = "its devices"
    RUN_KERNEL = "running its kernels"
    VARIATIONS = "variations of the call"
    COVERAGE = "the coverage"
    DOCS = "the docs file"
    CONTRACT = "the contract"
    BUILTIN_KERNELS = "the kernels of built-in ops"
    NODES = "some nodes"
    RUN_MODEL = "running the model"
    RESULTS = "the results"


@dataclass(frozen=True)
class SkippedCheck:
    """A check that was not made, or was made only in part."""

    check: Check
    reason: str | None = None
    what: str | None = None  # the part that was skipped, in place of the check's own words
    ops: tuple[str, ...] = ()  # qualified names; empty if it is not about particular ops
    subject: str | None = None  # the library or model

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.subject, self.what or self.check.value, self.reason)))


class ReportScope(NamedTuple):
    """What a command looked for. It tells a waiver or a baseline's finding that is out of date."""

    command: str | None = None
    rules: frozenset[str] = frozenset()  # the ids of those that it applied
    subjects: tuple[str, ...] = ()  # the libraries or the model
    ops_left_out: tuple[str, ...] = ()  # by --op
    findings_left_out: tuple[Finding, ...] = ()  # by --model
    is_sample: bool = False  # It tried one call, so what it did not find may be there even so.


class UnreachedCode(NamedTuple):
    """A stretch of a kernel's code that no call ran."""

    blocks: int
    function: str | None
    file: str
    line: int | None

    def __str__(self) -> str:
        return f"{count(self.blocks, 'block')} from {os.path.basename(self.file)}:{self.line}"


class KernelCoverage(NamedTuple):
    """How much of one kernel's code the search for faults has reached."""

    op: str  # qualified name
    kernel: str  # the op's name, with its input types if it has several kernels
    calls: int
    blocks: int  # the basic blocks of the library's functions that it entered. 0: they are unknown
    reached: int
    unreached: tuple[UnreachedCode, ...] = ()  # the largest pieces. They need debug information.
    subject: str | None = None

    def to_json(self) -> object:
        return escape_invalid_bytes(
            {**self._asdict(), "unreached": [each._asdict() for each in self.unreached]}
        )


class BaselineEntry(NamedTuple):
    """A finding of an earlier report, and the command that found it, if the report says."""

    finding: Finding
    command: str | None

    def to_json(self) -> dict[str, object]:
        return {**self.finding.to_json(), "command": escape_invalid_bytes(self.command)}


@dataclass(frozen=True, repr=False)
class Report:
    """What a command found, what it checked, and what it could not check. It is true if it is `ok`."""

    findings: tuple[Finding, ...] = ()
    checked: tuple[str, ...] = ()  # sentences on what was looked at
    skipped_checks: tuple[SkippedCheck, ...] = ()
    waived: tuple[Finding, ...] = ()
    strict: bool = False  # warnings fail too
    # The texts of examples and of the environment that JUnit files and annotations must not have.
    secrets: tuple[str, ...] = field(default=(), compare=False, kw_only=True)
    # Both are 0 unless kernels were to be run.
    kernels_run: int = field(default=0, kw_only=True)
    kernels_not_run: int = field(default=0, kw_only=True)
    coverage: tuple[KernelCoverage, ...] = field(default=(), compare=False, kw_only=True)
    was_interrupted: bool = field(default=False, kw_only=True)  # by Ctrl-C, so it is not `ok`
    oldest_runtime: str | None = field(default=None, kw_only=True)  # that a checked model needs, like "1.18"
    accepted: tuple[Finding, ...] = field(default=(), kw_only=True)  # by the baseline
    carried_over: tuple[BaselineEntry, ...] = field(default=(), kw_only=True)  # from it, and not looked for
    scope: ReportScope = field(default=ReportScope(), compare=False, kw_only=True)

    @property
    def not_checked(self) -> tuple[str, ...]:
        """A sentence for each skipped check."""
        return tuple(map(str, self.skipped_checks))

    @property
    def failing(self) -> tuple[Finding, ...]:
        """The findings that make the report fail."""
        severities = ("error", "warning") if self.strict else ("error",)
        return tuple(finding for finding in self.findings if finding.severity in severities)

    @property
    def ok(self) -> bool:
        return not (self.failing or self.was_interrupted)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def summary(self) -> str:
        counts = [count(sum(f.severity == level for f in self.findings), level) for level in SEVERITIES]
        waived = [f"{len(self.waived)} waived"] if self.waived else []
        kernels = count(self.kernels_run + self.kernels_not_run, "kernel")
        not_run = f"; {self.kernels_not_run:,} of {kernels} did not run" if self.kernels_not_run else ""
        accepted = [f"{len(self.accepted)} accepted by the baseline"] if self.accepted else []
        verdict = "interrupted" if self.was_interrupted else "ok" if self.ok else "failed"
        return f"{verdict}: {', '.join(counts + waived + accepted)}{not_run}"

    def lines(self, *, verbose: bool = False) -> Iterator[ReportLine]:
        """Give the report as it is printed.

        Unless `verbose`, many faults of kernels come without their scripts, and warnings are grouped by rule.
        """
        findings = _worst_first(self.findings if verbose else without_twins(self.findings))
        scripts = sum(bool(finding.reproduction) for finding in findings)
        has_group = sum(finding.rule == _ALWAYS_GROUPED for finding in findings) > 1
        is_long = not verbose and (scripts > _MOST_SCRIPTS or has_group)
        if is_long:
            yield from _grouped(findings)
        else:
            yield from (line for finding in findings for line in finding.lines())
        yield from (ReportLine(f"checked: {printable(line)}") for line in self.checked)
        yield from (ReportLine(printable(line)) for line in _coverage_lines(self.coverage, verbose))
        yield from (ReportLine(f"not checked: {printable(line)}") for line in self.not_checked)
        if is_long:
            yield ReportLine("--verbose shows each finding, with a script that reproduces it.")
        yield ReportLine(self.summary)

    def text(self, *, verbose: bool = False) -> str:
        """Give `lines` as one string."""
        return "\n".join(line.text for line in self.lines(verbose=verbose))

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        """Give the summary and the worst rules. pytest shows this for a failed `assert report.ok`."""
        rules = some(dict.fromkeys(finding.rule for finding in _worst_first(self.findings)), 3)
        return f"<Report {self.summary}{f' ({rules})' if rules else ''}>"

    def _repr_html_(self) -> str:
        from ortintrospect._output import report_table

        return report_table(self)

    def to_json(self) -> dict[str, object]:
        """Give what the command prints with `--json`."""
        runs = {"kernels_run": self.kernels_run, "kernels_not_run": self.kernels_not_run}
        return {
            "ok": self.ok,
            **({"command": self.scope.command} if self.scope.command else {}),
            "findings": [finding.to_json() for finding in self.findings],
            "waived": [finding.to_json() for finding in self.waived],
            "accepted": [finding.to_json() for finding in self.accepted],
            "carried_over": [entry.to_json() for entry in self.carried_over],
            "checked": escape_invalid_bytes(self.checked),
            # People commit this as a baseline.
            "not_checked": escape_invalid_bytes(tuple(hide(line, self.secrets) for line in self.not_checked)),
            **({"oldest_runtime": self.oldest_runtime} if self.oldest_runtime else {}),
            **({"interrupted": True} if self.was_interrupted else {}),
            **({"coverage": [each.to_json() for each in self.coverage]} if self.coverage else {}),
            **(runs if self.kernels_run or self.kernels_not_run else {}),
        }


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C came while kernels ran. `report` has what was found until then."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return self.report.summary


def _coverage_lines(coverage: Sequence[KernelCoverage], verbose: bool) -> Iterator[str]:
    """Give each library's shares of blocks, the lowest first. `verbose` adds what was not reached."""
    for subject in dict.fromkeys(each.subject for each in coverage if each.blocks):
        kernels = {each.kernel: each for each in coverage if each.blocks and each.subject == subject}.values()
        kernels_in_order = sorted(kernels, key=lambda each: each.reached / each.blocks)
        start = f"{subject}: " if subject else ""
        share = 100 * sum(each.reached for each in kernels) // sum(each.blocks for each in kernels)
        shares = ", ".join(f"{each.kernel} {100 * each.reached // each.blocks}%" for each in kernels_in_order)
        calls = count(sum(each.calls for each in kernels), "call")
        yield f"reached: {start}{share}% of the kernels' basic blocks, in {calls}: {shares}"
        for each in kernels_in_order if verbose else ():
            if each.unreached:
                yield f"not reached: {start}{each.kernel}: {', '.join(map(str, each.unreached))}"


def _worst_first(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def without_twins(findings: Iterable[Finding]) -> list[Finding]:
    """Give one finding for those that say the same of an op in several domains. It names the others."""
    twins: dict[object, list[Finding]] = {}
    for number, finding in enumerate(findings):
        name = bare_name(finding.op or "")
        same = twins.setdefault(replace(finding, op=name, reproduction=None), [])
        if finding.nodes or any(other.op == finding.op for other in same):
            same = twins.setdefault(number, [])
        same.append(finding)
    merged = []
    for first, *others in filter(None, twins.values()):
        also = f" The same goes for {some(each.op or '' for each in others)}." if others else ""
        merged.append(replace(first, message=first.message + also))
    return merged


def _grouped(findings: Sequence[Finding]) -> Iterator[ReportLine]:
    """Print the findings without scripts, and each fix once.

    The first errors of kernels get a line each. Other findings that many ops share get one entry.
    """
    faults = [finding for finding in findings if finding.reproduction and finding.severity == "error"]
    # If there are too many, an op's worst fault of each rule comes before its others.
    worst = {(each.subject, each.op, each.rule): each for each in reversed(faults)}
    faults.sort(key=lambda each: worst[each.subject, each.op, each.rule] is not each)
    alone = set(faults[:_MOST_FAULTS])
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        remedy = None if finding.rule == _ALWAYS_GROUPED else finding.remedy
        kind = finding.severity, finding.rule, finding.subject, remedy
        key = finding if finding in alone or not finding.op else kind
        groups.setdefault(key, []).append(replace(finding, reproduction=None))
    shown_fixes = set()
    for group in groups.values():
        is_one_entry = len(group) >= (2 if group[0].rule == _ALWAYS_GROUPED else _SMALLEST_GROUP)
        if is_one_entry:
            yield from _entry(group)
        for finding in group:
            heading, *fix = finding.lines()
            if not is_one_entry:
                yield heading
            yield from (line for line in fix if line not in shown_fixes)
            shown_fixes.update(fix)


def _entry(group: Sequence[Finding]) -> Iterator[ReportLine]:
    """Name the ops that have one kind of finding, and give the shortest as an example."""
    names = dict.fromkeys(bare_name(finding.op or "") for finding in group)
    message = f"{count(len(names), 'op')}: {some(names, _MOST_NAMES)}"
    yield next(replace(group[0], op=None, message=message).lines())
    sample = min(group, key=lambda finding: len(finding.message))
    yield ReportLine(printable(f"  such as {sample.op}: {sample.message}"))
