"""Rules, their findings, and the report that `verify`, `diff`, `check` and `placement` return."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Literal

from ortintrospect._util import count, printable, shortened, some, spelt

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

_MOST_SCRIPTS = 2
_SMALLEST_GROUP = 3
_MOST_NAMES = 12


@dataclass(frozen=True, repr=False)
class Finding:
    rule: str
    severity: Severity
    message: str  # what was seen, and what will happen
    remedy: str = ""
    op: str | None = None  # qualified name
    subject: str | None = None  # the library or model
    nodes: tuple[str, ...] = ()  # of a model, where one problem repeats
    reproduction: str | None = None  # a Python script that shows a kernel's fault with plain ONNX Runtime

    def __str__(self) -> str:
        place = "".join(f"{part}: " for part in (self.subject, self.op) if part)
        first = printable(f"{self.severity}[{self.rule}] {place}{self.message}")
        lines = [first, *([f"  fix: {printable(self.remedy)}"] if self.remedy else [])]
        if self.reproduction:
            lines += [
                "  to reproduce:",
                *(f"    {printable(line)}" for line in self.reproduction.split("\n")),
            ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Finding {shortened(str(self).splitlines()[0])}>"

    def to_json(self) -> dict[str, object]:
        return {name: spelt(value) for name, value in vars(self).items()}


@dataclass(frozen=True)
class Rule:
    """The one record from which findings, `ortintrospect rules` and docs/rules.md are made."""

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
        """`remedy` replaces the rule's general one."""
        return Finding(self.id, self.severity, message, remedy or self.remedy, op, subject, nodes)


class Check(Enum):
    """The checks that a report can list as skipped. A value is what the text calls the check by default."""

    FILE = "a file"
    SYMBOLS = "its exports and imports"
    SCAN = "its ops"
    ATTRIBUTES = "its attributes"
    CONSTRUCTOR = "its constructors"
    SHAPE_FUNCTION = "its shape functions"
    MINIMUM_RUNTIME = "the oldest runtime"
    LOAD = "loading in ONNX Runtime"
    LOAD_KERNEL = "loading its kernels"
    UNLOAD = "using it twice and unloading it"
    PROVIDER = "its devices"
    RUN_KERNEL = "running its kernels"
    VARIATIONS = "variations of the call"
    DOCS = "the docs file"
    CONTRACT = "the contract"
    BUILTIN_KERNELS = "the kernels of built-in ops"
    NODES = "some nodes"
    RUN_MODEL = "running the model"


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


@dataclass(frozen=True, repr=False)
class Report:
    findings: tuple[Finding, ...] = ()
    checked: tuple[str, ...] = ()  # sentences on what was looked at
    skipped_checks: tuple[SkippedCheck | str, ...] = ()
    waived: tuple[Finding, ...] = ()
    strict: bool = False  # warnings fail too
    # The texts of examples and of the environment that JUnit files and annotations must not have.
    secrets: tuple[str, ...] = field(default=(), compare=False, kw_only=True)

    @property
    def not_checked(self) -> tuple[str, ...]:
        """A sentence for each skipped check."""
        return tuple(map(str, self.skipped_checks))

    @property
    def ok(self) -> bool:
        failing = ("error", "warning") if self.strict else ("error",)
        return not any(finding.severity in failing for finding in self.findings)

    def __bool__(self) -> bool:
        """So that `assert verify(...)` means what it says."""
        return self.ok

    @property
    def summary(self) -> str:
        counts = [count(sum(f.severity == level for f in self.findings), level) for level in SEVERITIES]
        waived = [f"{len(self.waived)} waived"] if self.waived else []
        return f"{'ok' if self.ok else 'failed'}: {', '.join(counts + waived)}"

    def text(self, *, verbose: bool = False) -> str:
        """Unless `verbose`, many faults of kernels are grouped by rule, and come without their scripts."""
        findings = sorted(self.findings, key=lambda finding: SEVERITIES.index(finding.severity))
        is_long = not verbose and sum(bool(finding.reproduction) for finding in findings) > _MOST_SCRIPTS
        return "\n".join(
            [
                *(_grouped(findings) if is_long else map(str, findings)),
                *(f"checked: {printable(line)}" for line in self.checked),
                *(f"not checked: {printable(line)}" for line in self.not_checked),
                *(["--verbose shows each finding, with a script that reproduces it."] if is_long else []),
                self.summary,
            ]
        )

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        """It names the rules, because it is what pytest shows of a failed `assert report.ok`."""
        worst_first = sorted(self.findings, key=lambda finding: SEVERITIES.index(finding.severity))
        rules = some(dict.fromkeys(finding.rule for finding in worst_first), 3)
        return f"<Report {self.summary}{f' ({rules})' if rules else ''}>"

    def _repr_html_(self) -> str:
        from ortintrospect._output import report_table

        return report_table(self)

    def to_json(self) -> dict[str, object]:
        """What the command prints with `--json`."""
        return {
            "ok": self.ok,
            "findings": [finding.to_json() for finding in self.findings],
            "waived": [finding.to_json() for finding in self.waived],
            "checked": spelt(self.checked),
            "not_checked": spelt(self.not_checked),
        }


def _grouped(findings: Sequence[Finding]) -> Iterator[str]:
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        kind = finding.severity, finding.rule, finding.subject, finding.remedy
        groups.setdefault(kind if finding.op else finding, []).append(replace(finding, reproduction=None))
    for group in groups.values():
        if len(group) < _SMALLEST_GROUP:
            yield from map(str, group)
            continue
        names = dict.fromkeys((finding.op or "").rpartition("::")[2] for finding in group)
        message = f"{count(len({finding.op for finding in group}), 'op')}: {some(names, _MOST_NAMES)}"
        heading, *fix = str(replace(group[0], op=None, message=message)).split("\n")
        sample = min(group, key=lambda finding: len(finding.message))
        yield from (heading, printable(f"  such as {sample.op}: {sample.message}"), *fix)
