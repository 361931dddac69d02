"""The part of `verify` that judges which releases have the API functions that running kernels call."""

from collections.abc import Mapping

from ortintrospect._lint import Collector, is_runtime_library, verify_rules as rules
from ortintrospect._output import supported_releases
from ortintrospect._semantics import ApiUse, CallNeed, call_needs, needs, releases
from ortintrospect._util import some
from ortintrospect.findings import Check
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Op


def skip(runtime: str | None, reason: str, report: Collector, ops: tuple[str, ...] = ()) -> None:
    """Say that the calls were not compared with `runtime`, if that is given and may lack a function."""
    if runtime and (wanted := releases.parse(runtime)) < releases.NEWEST:
        what = f"whether 1.{wanted} has the functions that kernels call while they compute"
        report.skip(Check.API_CALLS, reason, what=what, ops=ops)


def check(library: Library, uses: Mapping[str, ApiUse], runtime: str | None, report: Collector) -> None:
    """Compare the calls with `runtime`, and with the oldest release that the scan found.

    `uses` has an entry for each op that ran or was watched, by its qualified name.
    """
    if any(map(is_runtime_library, library.dependencies)):
        skip(runtime, "the library links an ONNX Runtime of its own, whose calls are not seen", report)
        return
    if unwatched := tuple(name for name, use in uses.items() if not use.is_known):
        skip(runtime, "calls cannot be watched here", report, unwatched)
    scanned = needs.of_library(library)
    oldest = max(scanned.release if scanned else 0, releases.OLDEST)
    wanted = max(releases.parse(runtime) if runtime else 0, oldest)
    newest: list[tuple[CallNeed, Op]] = []
    guarded: dict[CallNeed, list[Op]] = {}
    for op in library.ops:
        found = list(call_needs(uses.get(op.qualified_name, ApiUse()), on_cpu=set(op.providers) == {CPU}))
        certain = [need for need in found if not need.may_be_guarded]
        if runtime and (too_new := [need for need in certain if need.release > wanted]):
            _add_finding(op, too_new, releases.parse(runtime), report)
        for need in found:
            if need.may_be_guarded and need.release > wanted:
                guarded.setdefault(need, []).append(op)
        newest += [(need, op) for need in certain if need.release > oldest]
    if scanned and newest:
        need, op = max(newest, key=lambda each: each[0].release)
        said = f"it needs at least ONNX Runtime 1.{need.release}, for {op.name} calls {_describe(need)}"
        report.correct(f"it {supported_releases(scanned)}", said)
    for need, ops in guarded.items():
        names = some(dict.fromkeys(op.name for op in ops))
        report.skip(
            Check.API_CALLS,
            "the library asks the runtime for its version, and may avoid the call there",
            what=f"whether releases before 1.{need.release} run {names}, for the call of {need.function}",
            ops=[op.qualified_name for op in ops],
        )


def _add_finding(op: Op, too_new: list[CallNeed], wanted: int, report: Collector) -> None:
    newest = max(need.release for need in too_new)
    message = (
        f"It needs ONNX Runtime 1.{newest}, which is newer than 1.{wanted}. While it runs, it calls"
        f" {'; and '.join(map(_describe, too_new))}."
    )
    remedy = (
        f"Do without {some(need.function for need in too_new)} on releases before 1.{newest}, or raise"
        " `--runtime`."
    )
    if not all(need.is_due_to_bug for need in too_new):
        remedy += f" The C++ API may make the call for you: then build with the headers of 1.{wanted}."
    report.add(rules.RUNTIME_TOO_OLD.finding(message, op=op.qualified_name, remedy=remedy))


def _describe(need: CallNeed) -> str:
    if need.is_due_to_bug:
        return f"{need.function}, in which ONNX Runtime itself crashes before 1.{need.release}"
    return f"{need.function}, which came with 1.{need.release}"
