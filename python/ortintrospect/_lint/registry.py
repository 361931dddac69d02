"""Every rule, by the command that applies it, and the few rules that all commands share."""

from collections.abc import Iterable
from dataclasses import replace

from ortintrospect._lint import check_rules, diff_rules, machine_rules, run_rules, verify_rules
from ortintrospect._runtime import installed_runtime
from ortintrospect._util import did_you_mean, last_words, near
from ortintrospect.errors import Error, InputError
from ortintrospect.findings import Finding, Report, Rule

_COMMON_RULES = (
    BROKEN_RUNTIME := Rule(
        "broken-runtime",
        "warning",
        "ONNX Runtime is installed but does not work, so nothing was confirmed in it.",
        "Reinstall onnxruntime, with a numpy that suits it.",
    ),
    OVERLAPPING_RUNTIMES := Rule(
        "overlapping-runtimes",
        "warning",
        "Two builds of ONNX Runtime are installed in one folder. The later one hides the other's providers.",
        "Uninstall both, then install one. Uninstalling only one removes files that the other needs.",
    ),
    UNUSED_WAIVER := Rule(
        "unused-waiver",
        "note",
        "A waiver matches no finding. It would hide the problem if that came back.",
        "Remove the waiver or, if it names an op, correct that.",
    ),
    GONE_FROM_BASELINE := Rule(
        "gone-from-baseline",
        "note",
        "A finding of the baseline was looked for and not found. It would be accepted if it came back.",
        "If it is fixed, write the baseline again.",
    ),
)

GROUPS: dict[str, tuple[Rule, ...]] = {
    "verify": verify_rules.RULES,
    "verify, for other machines": machine_rules.RULES,
    "verify --run": run_rules.RULES,
    "verify --reference": run_rules.REFERENCE_RULES,
    "verify --docs": verify_rules.DOCS_RULES,
    "diff": diff_rules.RULES,
    "diff of models": diff_rules.MODEL_RULES,
    "check": check_rules.RULES,
    "check --run": check_rules.RUN_RULES,
    "placement": check_rules.PLACEMENT_RULES,
    "any command": _COMMON_RULES,
}
RULES = {rule.id: rule for rules in GROUPS.values() for rule in rules}


def lookup(name: str) -> Rule:
    """Give the rule with this id. Raises `InputError` if there is none."""
    if name not in RULES:
        remedy = did_you_mean(near(name, RULES)) or "`ortintrospect rules` lists them."
        raise InputError(f"There is no rule {name}.", remedy)
    return RULES[name]


def with_scope(report: Report, command: str | None, rules: Iterable[Rule]) -> Report:
    """Record which command made a report, and which rules it applied."""
    scope = report.scope._replace(command=command, rules=frozenset(rule.id for rule in rules))
    return replace(report, scope=scope)


def broken_runtime(error: Error) -> Finding:
    """Make the finding for an ONNX Runtime that is installed and fails with `error`."""
    return BROKEN_RUNTIME.finding(error.cause + last_words(error.output), remedy=error.remedy)


def overlapping_runtimes() -> list[Finding]:
    """Give a finding if two builds of ONNX Runtime are installed in one folder."""
    found = installed_runtime.find_overlap()
    return [OVERLAPPING_RUNTIMES.finding(found.cause, remedy=found.remedy)] if found else []
