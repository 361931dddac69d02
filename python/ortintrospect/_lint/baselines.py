"""Baselines: reading an earlier report, accepting its findings, and noting those that are gone."""

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ortintrospect import limits
from ortintrospect._lint import check_rules, diff_rules, run_rules, verify_rules
from ortintrospect._lint.matching import KERNEL_FAULTS, pair_findings, pair_subjects
from ortintrospect._lint.registry import GONE_FROM_BASELINE, UNUSED_WAIVER
from ortintrospect._lint.waivers import Waiver
from ortintrospect._util import StrPath, escape_invalid_bytes, parse_json, read_text, shortened
from ortintrospect.errors import InputError, MissingFileError
from ortintrospect.findings import SEVERITIES, BaselineEntry, Check, Finding, Report, Rule

Baseline = tuple[BaselineEntry, ...]

# The first two say that nothing was checked. The others are about the settings, and not the library.
_NEVER_ACCEPTED = {
    run_rules.NO_KERNEL_RAN.id,
    run_rules.CALL_REFUSED.id,
    UNUSED_WAIVER.id,
    GONE_FROM_BASELINE.id,
}
_WRITE = "To write a baseline, run verify, diff or check with `--no-baseline --json > FILE`."
_OPTIONAL_KEYS = {
    "remedy": str,
    "op": str,
    "subject": str,
    "nodes": list,
    "reproduction": str,
    "function": str,
    "file": str,
    "line": int,
    "input_looks_valid": bool,
    "about": str,
    "on_every_input": bool,
    "is_crash": bool,
    "command": str,
}


def _ids(*rules: Rule) -> set[str]:
    return {rule.id for rule in rules}


_OF_LOADING = _ids(
    verify_rules.RUNTIME_FAILURE, verify_rules.KERNEL_NOT_CONFIRMED, verify_rules.PLUGIN_DOES_NOT_START
)
_OF_SHAPE_FUNCTIONS = _ids(
    verify_rules.KERNEL_NEVER_LOADS,
    verify_rules.SYMBOLIC_SIZE_REFUSED,
    verify_rules.STRING_READ_DIFFERS,
    verify_rules.MISSING_OUTPUT_CRASHES,
    check_rules.SHAPE_CONFLICT,
    check_rules.NODE_REFUSED,
)
_OF_RELEASES = _ids(
    verify_rules.UNRELEASED_API,
    verify_rules.RUNTIME_TOO_OLD,
    verify_rules.FEWER_OPS_AT_RUNTIME,
    verify_rules.INSTALLED_RUNTIME_TOO_OLD,
    diff_rules.RUNTIME_RAISED,
    diff_rules.RUNTIME_LOWERED,
)
_OF_PROBING = _ids(
    verify_rules.ABSENT_ATTRIBUTE_CRASH,
    verify_rules.ABSENT_ATTRIBUTE_UNINITIALISED,
    verify_rules.SECOND_REGISTRATION,
    verify_rules.REGISTRATION_GROWS,
    *verify_rules.DOCS_RULES,
    diff_rules.ATTRIBUTE_REQUIRED,
    diff_rules.ATTRIBUTE_RETYPED,
    diff_rules.ATTRIBUTE_REMOVED,
    diff_rules.VALUE_REFUSED,
    diff_rules.DEFAULT_CHANGED,
)
_OF_RUNNING = _ids(*run_rules.RULES, *run_rules.REFERENCE_RULES)
_NOT_RUN = _ids(run_rules.KERNEL_NOT_RUN, run_rules.NO_KERNEL_RAN)
_OF_KERNEL_RUNS = (Check.RUN_KERNEL, Check.VARIATIONS)
# The rules whose findings may be missed when a check is skipped.
_MISSED_WITHOUT = {
    Check.SCAN: _ids(*verify_rules.RULES) | _OF_RUNNING,
    Check.SYMBOLS: _ids(verify_rules.NO_ENTRY_POINT, verify_rules.API_NOT_LINKED),
    Check.ATTRIBUTES: _OF_PROBING | _OF_SHAPE_FUNCTIONS | _OF_RELEASES | _OF_LOADING,
    Check.CONSTRUCTOR: _ids(check_rules.NODE_REFUSED, check_rules.UNREAD_ATTRIBUTE),
    Check.SHAPE_FUNCTION: _OF_SHAPE_FUNCTIONS,
    Check.MINIMUM_RUNTIME: _OF_RELEASES,
    Check.LOAD: _OF_LOADING
    | _ids(
        verify_rules.SHADOWS_BUILTIN,
        verify_rules.INSTALLED_RUNTIME_TOO_OLD,
        verify_rules.INCOMPLETE_PLUGIN,
        check_rules.LOAD_FAILS,
        check_rules.PROVIDER_FAILS,
    ),
    Check.LOAD_KERNEL: _OF_LOADING,
    Check.UNLOAD: _OF_LOADING,
    Check.PROVIDER: _OF_LOADING,
    Check.API_CALLS: _ids(verify_rules.RUNTIME_TOO_OLD),
    Check.RUN_KERNEL: _OF_RUNNING,
    Check.VARIATIONS: _OF_RUNNING,
    Check.DOCS: _ids(*verify_rules.DOCS_RULES),
    Check.CONTRACT: _ids(*diff_rules.RULES),
    Check.BUILTIN_KERNELS: _ids(check_rules.NO_KERNEL),
    Check.NODES: _ids(check_rules.SHAPE_DIFFERS, check_rules.NEEDED_PARAMETER),
    Check.RESULTS: _ids(*diff_rules.RESULT_RULES, run_rules.WRONG_RESULT),
    Check.RUN_MODEL: _ids(*check_rules.RUN_RULES),
}


# Reading


def read_baseline(source: StrPath | Report | None) -> Baseline:
    """Read the findings of an earlier report, which is a `Report` or a file written with `--json`."""
    if source is None:
        return ()
    if isinstance(source, Report):
        return _entries(source.to_json(), "The baseline")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {type(source).__name__} cannot be a baseline.", "Give a path or a Report.")
    name = f"The baseline {os.fspath(source)}"
    if not os.path.exists(source):
        raise MissingFileError(f"{name} does not exist.", f"Check the path. {_WRITE}")
    try:
        text = read_text(source, limits.MANIFEST_SIZE).lstrip("\ufeff")
    except InputError as error:
        raise type(error)(f"The baseline cannot be read. {error.cause}", _WRITE) from None
    if not text.strip():
        remedy = "A shell empties the file after > before the command starts, so write to another file."
        raise InputError(f"{name} is empty.", f"{remedy} {_WRITE}")
    try:
        document = parse_json(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{name} is not valid JSON at {place}: {error.msg}.", _WRITE) from None
    except ValueError:
        raise InputError(f"{name} has nesting or a number far past any report's.", _WRITE) from None
    return _entries(document, name)


def _entries(document: object, name: str) -> Baseline:
    if isinstance(document, dict) and "findings" not in document and "libraries" in document:
        raise InputError(f"{name} is a manifest, not a report.", f"A manifest goes to --against. {_WRITE}")
    if not isinstance(document, dict) or "findings" not in document:
        raise InputError(f'{name} is not a report: it lacks "findings" at the top.', _WRITE)
    command = document.get("command")
    entries = []
    for key in ("findings", "accepted", "carried_over"):
        if not isinstance(items := document.get(key, []), list):
            raise InputError(f"{name} is malformed at {key}: it is not a list.", _WRITE)
        for index, item in enumerate(items):
            if problem := _why_not_a_finding(item):
                raise InputError(f"{name} is malformed at {key}[{index}]: {problem}.", _WRITE)
            entries.append(_entry(item, command if isinstance(command, str) else None))
    return tuple(entry for entry in entries if entry.finding.rule not in _NEVER_ACCEPTED)


def _why_not_a_finding(item: object) -> str | None:
    if not isinstance(item, dict):
        return "it is not an object"
    for key in ("rule", "message"):
        if not isinstance(item.get(key), str):
            return f'it has no string "{key}"'
    if item.get("severity") not in SEVERITIES:
        return f'"severity" is not one of {", ".join(SEVERITIES)}'
    for key, kind in _OPTIONAL_KEYS.items():
        if item.get(key) is not None and type(item[key]) is not kind:
            return f'"{key}" cannot be {shortened(json.dumps(item[key]), 40)}'
    if not all(isinstance(node, str) for node in item.get("nodes") or ()):
        return '"nodes" is not a list of strings'
    return None


def _entry(item: Mapping[str, Any], command: str | None = None) -> BaselineEntry:
    """Make an entry from a finding's JSON. `command` wrote the report, unless the finding names its own."""
    fields = {key: item[key] for key in _OPTIONAL_KEYS if item.get(key) is not None and key != "command"}
    fields["nodes"] = tuple(fields.get("nodes", ()))
    finding = Finding(item["rule"], item["severity"], item["message"], **fields)
    if "function" not in item:  # An older release did not say how bad a fault is, and called most warnings.
        severity = "error" if finding.rule in KERNEL_FAULTS else finding.severity
        finding = replace(
            finding, severity=severity, input_looks_valid=True, on_every_input=True, is_crash=True
        )
    return BaselineEntry(finding, item.get("command", command))


# Applying


def apply_baseline(report: Report, baseline: Baseline, waivers: Collection[Waiver] = ()) -> Report:
    """Move the findings that the baseline has to `accepted`, and add a note for each that is gone.

    An entry that was not looked for, or is waived, is carried over for the next baseline.
    """
    if not baseline:
        return report
    earlier = [entry.finding for entry in baseline]
    present = [_entry(finding.to_json()).finding for finding in report.findings]  # spelt as in a file
    subjects = [*map(_as_written, report.scope.subjects), *_subjects(present)]
    named_alike = pair_subjects(_subjects(earlier), subjects)
    renamed = _guess_renamed(earlier, present, named_alike)

    accepted, recurring = set[int](), set[int]()
    earlier_groups = _grouped(earlier, named_alike | renamed)
    for key, news in _grouped(present, {}).items():
        olds = earlier_groups.get(key, [])
        pairing = pair_findings([earlier[i] for i in olds], [present[i] for i in news])
        accepted.update(news[i] for i in pairing.accepted)
        recurring.update(olds[i] for i in pairing.recurring)

    notes, carried_over = [], []
    for index, entry in enumerate(baseline):
        old = entry.finding
        subject = named_alike.get(old.subject) if old.subject else None
        if old.subject and subject is None:  # A guess is enough to accept a finding, but not to drop one.
            carried_over.append(entry)
        elif index in recurring:
            continue
        elif _was_looked_for(entry, subject, report) and not any(each.covers(old) for each in waivers):
            notes.append(_gone(old, subject))
        else:  # The next baseline must have one name for each library.
            carried_over.append(entry._replace(finding=replace(old, subject=subject)))
    return replace(
        report,
        findings=(*(each for i, each in enumerate(report.findings) if i not in accepted), *notes),
        accepted=tuple(each for i, each in enumerate(report.findings) if i in accepted),
        carried_over=tuple(carried_over),
    )


def _as_written(name: str) -> str:
    return str(escape_invalid_bytes(name))


def _subjects(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.subject for finding in findings if finding.subject))


def _guess_renamed(
    earlier: Sequence[Finding], present: Sequence[Finding], known: Mapping[str, str]
) -> dict[str, str]:
    """Pair the subjects that are left over by name, if both have findings of one rule for one op."""
    candidates = {(new.rule, new.op): new.subject for new in present if new.subject not in known.values()}
    renamed: dict[str, str] = {}
    for old in earlier:
        if old.subject and old.op and old.subject not in known:
            subject = candidates.get((old.rule, old.op))
            if subject and subject not in renamed.values():
                renamed.setdefault(old.subject, subject)
    return renamed


def _grouped(findings: Sequence[Finding], subjects: Mapping[str, str]) -> dict[object, list[int]]:
    """Group the findings' indices by rule, op and subject. `subjects` has the present name of each."""
    groups: dict[object, list[int]] = {}
    for index, finding in enumerate(findings):
        subject = subjects.get(finding.subject or "", finding.subject)
        groups.setdefault((finding.rule, finding.op, subject), []).append(index)
    return groups


def _was_looked_for(entry: BaselineEntry, subject: str | None, report: Report) -> bool:
    """Whether the report would have the entry's finding if that were still there."""
    old, scope = entry.finding, report.scope

    def is_among(ops: Iterable[str]) -> bool:
        return any(_as_written(op) == old.op for op in ops)

    def concerns(ops: Collection[str], other: str | None) -> bool:
        is_same_subject = not (subject and other) or _as_written(other) == subject
        return is_same_subject and (not ops or is_among(ops))

    if report.was_interrupted:
        return False
    if scope.is_sample or old.rule not in scope.rules or entry.command not in (None, scope.command):
        return False
    if old.rule == verify_rules.DOMAIN_CLASH.id and len(scope.subjects) < 2:
        return False
    if scope.ops_left_out and old.op is None and old.rule in {*_OF_RELEASES, diff_rules.DOMAIN_REMOVED.id}:
        return False
    if is_among(scope.ops_left_out):
        return False
    if any((old.rule, old.op) == (each.rule, each.op) for each in scope.findings_left_out):
        return False
    for skipped in report.skipped_checks:
        if old.rule in _MISSED_WITHOUT.get(skipped.check, ()) and concerns(skipped.ops, skipped.subject):
            return False
        # It may be for a call that the kernel makes as it runs.
        is_about_kernel = old.rule == verify_rules.RUNTIME_TOO_OLD.id and skipped.check in _OF_KERNEL_RUNS
        if is_about_kernel and is_among(skipped.ops):
            return False
    if old.rule in KERNEL_FAULTS:
        for each in (*report.findings, *report.waived):
            if each.rule in _NOT_RUN and concerns([each.op] if each.op else [], each.subject):
                return False
    return True


def _gone(old: Finding, subject: str | None) -> Finding:
    """Make the note for an earlier finding. A fault's message is not quoted, for it has private inputs."""
    if old.rule not in KERNEL_FAULTS:
        message = f"The baseline's {old.rule} is gone: {shortened(old.message)}"
    else:
        place = (f" in {old.function}" if old.function else "") + (f" at line {old.line}" if old.line else "")
        message = f"The baseline's {old.rule}{place} did not show in this run."
    return GONE_FROM_BASELINE.finding(message, op=old.op, subject=subject)
