"""Comparing old libraries with new ones, for `diff` and for `verify --against`.

Each old library is paired with its successor. For each pair, this module finds the ops and domains that came
or went and a change of the minimum runtime. `signature_changes` and `attribute_changes` compare single ops.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from ortintrospect._docs import with_run_settings
from ortintrospect._features.diff import affected
from ortintrospect._features.diff.affected import Change, ModelFilter
from ortintrospect._features.diff.attribute_changes import AttributeChanges, Question, Undecided
from ortintrospect._features.diff.demand_changes import compare_demands
from ortintrospect._features.diff.evidence import Compatibility, ScanEvidence, pair_overloads
from ortintrospect._features.diff.options import Comparing
from ortintrospect._features.diff.replay import Replay, Replayer
from ortintrospect._features.diff.report import DiffReport, to_finding
from ortintrospect._features.diff.signature_changes import compare_signatures
from ortintrospect._lint import Collector, diff_rules as rules
from ortintrospect._model import ModelLike, on_disk, stamps
from ortintrospect._output import blocked_checks
from ortintrospect._runtime import OrtClient, obstacle
from ortintrospect._scan import OpChoice, ScanOptions, resolve
from ortintrospect._semantics import needs
from ortintrospect._util import Blocked, count, some
from ortintrospect.errors import InputError
from ortintrospect.findings import Check, Report, Rule
from ortintrospect.library import Library, Targets
from ortintrospect.schema import Op

# Two reasons for a minimum runtime. A manifest stores the reason only as text.
_CALL = re.compile(r"the (?:constructor|shape function) of (.+) calls (\w+)")
_TIMEOUT = "it does not return"
_ALL_OPS = OpChoice()


def compare_contract(
    old: Sequence[Library], new: Sequence[Library], options: ScanOptions, choice: OpChoice, how: Comparing
) -> Report:
    """Compare the chosen ops of scanned libraries with a contract."""
    report = Collector()
    changes = _find_changes(old, new, report, options, how, is_contract=True, choice=choice)
    report.add(*(to_finding(change, is_contract=True) for change in changes))
    return report.report()


def diff_libraries(
    old: Targets, new: Targets, model: ModelLike | None, options: ScanOptions, how: Comparing
) -> DiffReport:
    """Scan both sides and compare them. With a `model`, keep only the changes that may affect it."""
    report, left_out = Collector(), None
    # The model is read first, so that a mistake in it does not wait for the scans.
    with nullcontext() if model is None else on_disk(model) as read:
        before, after = (resolve(side, options.without_docs()) for side in (old, new))
        after = tuple(with_run_settings(library, options.docs) for library in after)
        # A report on only some of the changes is no ground for rewriting a contract.
        is_contract = read is None and all(library.source is None for library in before)
        if read is None:
            changes = _find_changes(before, after, report, options, how, is_contract)
        else:
            from ortintrospect._features.diff.model_results import compare_on_model  # This imports numpy.

            model_filter = ModelFilter(read, [*before, *after])
            # A contract cannot run the model, so its own results are replayed.
            replay = how if any(each.has_results and not each.source for each in before) else None
            changes = _find_changes(before, after, report, options, replay, is_contract, read.uses)
            changes, left_out = model_filter.split(changes, report)
            changes = compare_on_model(read, before, after, changes, options, how, report)
    report.add(*(to_finding(change, is_contract) for change in changes))
    report.secrets += (secret for library in (*before, *after) for secret in library.secrets)
    by_package = _package(before) != _package(after)
    unaffecting = tuple(to_finding(change, is_contract) for change in left_out or ())
    made = report.report()
    return DiffReport(
        **vars(replace(made, scope=made.scope._replace(findings_left_out=unaffecting))),
        old=_describe_side(old, before, by_package),
        new=_describe_side(new, after, by_package),
        library=after[0].name if len(before) == len(after) == 1 else None,
        is_contract=is_contract,
        has_results=any(library.has_results for library in before),
        left_out=None if left_out is None else unaffecting,
    )


def _package(libraries: Sequence[Library]) -> str | None:
    """Return the package that holds all the libraries, if there is one."""
    packages = {library.package for library in libraries}
    return str(*packages) if len(packages) == 1 and None not in packages else None


def _describe_side(target: Targets, libraries: Sequence[Library], by_package: bool) -> str:
    """Name one side for the head of the report.

    Two builds often have the same file name, so it uses the package if `by_package`, and else the path.
    """
    given = os.fsdecode(target) if isinstance(target, str | os.PathLike) else None
    package = _package(libraries)
    if all(library.source is None for library in libraries):
        name = f"a manifest of {package or some(library.name for library in libraries)}"
        name = f"{given}, {name}" if given else name
    elif package and by_package:
        name = package
    else:
        name = given or some(dict.fromkeys(library.path or library.name for library in libraries))
    ops = count(sum(len(library.ops) for library in libraries), "op")
    return f"{name} ({ops})" if len(libraries) == 1 else f"{name} ({ops} in {len(libraries)} libraries)"


def _find_changes(
    old: Sequence[Library],
    new: Sequence[Library],
    report: Collector,
    options: ScanOptions,
    how: Comparing | None,
    is_contract: bool,
    is_wanted: Callable[[Op], bool] = lambda _: True,
    choice: OpChoice = _ALL_OPS,
) -> list[Change]:
    """List all changes, and tell `report` what was and was not checked.

    A skipped check of an op's attributes is reported only if the op `is_wanted`. Ops outside
    the `choice` are not compared at all. Without `how`, results are left to the caller.
    """
    if not (old and new):
        raise InputError("There is nothing to compare.", "Give a library or a manifest on each side.")
    successors = _pair_libraries(old, new)
    changes = []
    for index, before in enumerate(old):
        ops = count(len(before.ops), "op")
        if index not in successors:
            message = f"No library takes its place, so models that use its {ops} fail."
            changes.append(_whole_library(rules.LIBRARY_REMOVED, message, before))
            continue
        after = new[successors[index]]
        comparison = _LibraryComparison(before, after, is_contract, is_wanted, choice)
        changes += (replace(change, library=after.name) for change in comparison.run(options, how))
        was, now = (stamps.label(each.name, each.package) for each in (before, after))
        report.done(f"{now}: changes from the earlier {was}, of {ops}")
        report.include(comparison.report, after.name)
    for index, after in enumerate(new):
        if index not in successors.values():
            message = f"The library is new, with {count(len(after.ops), 'op')}."
            changes.append(_whole_library(rules.OP_ADDED, message, after))
    return changes


def _whole_library(rule: Rule, message: str, library: Library) -> Change:
    """Make a change that affects the users of a library's ops. A plugin provider affects every model."""
    nodes = None if library.factories else affected.using(library.ops)
    return Change(rule, message, nodes, library=library.name)


def _pair_libraries(old: Sequence[Library], new: Sequence[Library]) -> dict[int, int]:
    """Map each old library's index to that of its successor.

    Files get renamed, so ops in common count for more than the name.
    """
    if len(old) == len(new) == 1:
        return {0: 0}
    old_ops, new_ops = ([{(op.domain, op.name) for op in each.ops} for each in side] for side in (old, new))
    scores = {}
    for i, before in enumerate(old):
        for j, after in enumerate(new):
            shared = len(old_ops[i] & new_ops[j])
            scores[i, j] = (shared > 0, before.name == after.name, shared, old_ops[i] == new_ops[j])
    successors: dict[int, int] = {}
    for i, j in sorted(scores, key=scores.__getitem__, reverse=True):
        if any(scores[i, j]) and i not in successors and j not in successors.values():
            successors[i] = j
    return successors


class _LibraryComparison:
    """Compares one old library with its successor. `report` collects the checks that it has to skip."""

    def __init__(
        self, old: Library, new: Library, is_contract: bool, is_wanted: Callable[[Op], bool], choice: OpChoice
    ) -> None:
        self._choice = choice
        self._old, self._new, self._is_wanted = old, new, is_wanted
        self._old_values = "the contract's values" if is_contract else "the old values"
        self.report = Collector()
        chosen = [op for op in old.ops if choice.includes(op.qualified_name)]
        self._pairs = [(op, after) for op in chosen if (after := new.get(op.domain, op.name))]

    def run(self, options: ScanOptions, how: Comparing | None) -> list[Change]:
        """List the changes of the ops' interfaces and, with `how`, of their results."""
        changes = self._interface_changes(options.timeout)
        changes += compare_demands(self._old, self._new, self.report)
        if how is None or not self._pairs:
            return changes
        if why := _why_no_results(self._old, self._new, options, how):
            self.report.skip(Check.RESULTS, why)
            return changes
        from ortintrospect._features.diff.results import compare_results  # This imports numpy.

        return compare_results(self._old, self._new, self._pairs, changes, options, how, self.report)

    def _interface_changes(self, timeout: float | None) -> list[Change]:
        """List what the scans show. Unless the new side is a manifest, suspected breaks are tried on it."""
        if self._new.source is None:
            return self._compare(ScanEvidence())
        with Replayer(self._new, self._new.source, timeout) as replayer:
            changes = self._compare(Replay(replayer))
        if replayer.obstacle:
            self.report.skip(Check.CONTRACT, replayer.obstacle, what=f"{self._old_values} on the library")
        self._skip_blocked(replayer.blocked)
        return changes

    def _compare(self, evidence: ScanEvidence) -> list[Change]:
        pairs = self._pairs
        attributes = {op.qualified_name: AttributeChanges(op, after, evidence) for op, after in pairs}
        changes = [
            *_op_changes(self._old, self._new, attributes, self._choice),
            *self._runtime_changes(evidence),
        ]
        wanted = [(op, after) for op, after in pairs if self._is_wanted(op)]
        self._skip_incomplete(wanted)
        self._skip_undecided([each for op, _ in wanted for each in attributes[op.qualified_name].undecided])
        return changes

    def _runtime_changes(self, evidence: ScanEvidence) -> Iterator[Change]:
        """Yield the change of the oldest ORT release that can use the library, if there is one."""
        was, now = needs.of_library(self._old), needs.of_library(self._new)
        if not (was and now):
            what = "a change of the oldest runtime"
            self.report.skip(Check.MINIMUM_RUNTIME, "one side does not know it", what=what)
        elif needs.name(was.release) != needs.name(now.release):
            change = f"was {needs.name(was.release)}, and is now {needs.name(now.release)}"
            message = f"The oldest ONNX Runtime that can use the library {change}."
            is_whole = all(self._choice.includes(op.qualified_name) for op in self._new.ops)
            if now.release < was.release and not is_whole:
                what = "a change of the oldest runtime"
                self.report.skip(Check.MINIMUM_RUNTIME, "an op that is left out may decide it", what=what)
            elif now.release < was.release:
                yield Change(rules.RUNTIME_LOWERED, message)
            elif _is_really_raised(self._old, self._new, was, now, evidence):
                yield Change(rules.RUNTIME_RAISED, message)
            else:
                reason = f"that may be the scans' doing ({now.reason})"
                self.report.skip(Check.MINIMUM_RUNTIME, reason, what=f"the oldest runtime, which {change}")

    def _skip_blocked(self, blocked: Mapping[str, Blocked]) -> None:
        """Report the replays that confinement stopped. Ops of one name in several domains share a line."""
        groups: dict[tuple[str, Blocked], list[str]] = {}
        for op in self._new.ops:
            if call := blocked.get(op.qualified_name):
                groups.setdefault((op.name, call), []).append(op.qualified_name)
        for (name, call), ops in groups.items():
            what = f"{self._old_values} on {name}"
            self.report.skip(Check.CONTRACT, f"it {call.describe()}", what=what, ops=ops)

    def _skip_incomplete(self, pairs: Sequence[tuple[Op, Op]]) -> None:
        """Report the ops of which a scan may have missed attributes."""
        if ops := [old for old, new in pairs if not (old.attributes_complete and new.attributes_complete)]:
            self.report.skip(
                Check.ATTRIBUTES,
                "a list of them is incomplete",
                what=f"attributes added to or dropped from {some(dict.fromkeys(op.name for op in ops))}",
                ops=(op.qualified_name for op in ops),
            )
        self.report.skipped_checks += blocked_checks(op for pair in pairs for op in pair)

    def _skip_undecided(self, undecided: Sequence[Undecided]) -> None:
        """Report the suspected breaks that were neither shown nor ruled out, in a line for each kind."""
        for question in Question:
            if group := [each for each in undecided if each.question is question]:
                what, reason = question.value
                attributes = dict.fromkeys(f"{each.op.name}.{each.attribute}" for each in group)
                self.report.skip(
                    Check.ATTRIBUTES,
                    reason.format(values=self._old_values),
                    what=what.format(attributes=some(attributes)),
                    ops=dict.fromkeys(each.op.qualified_name for each in group),
                )


def _why_no_results(old: Library, new: Library, options: ScanOptions, how: Comparing) -> str | None:
    """Say why no kernel can be compared, if that is so."""
    if how.static:
        return "--static runs no kernel"
    if old.source is None and not old.has_results:
        return "the contract has none (write it with `scan --run`)"
    if not (old.probed and new.probed):
        return "a library was not probed"
    sides = {"new": new} | ({"old": old} if old.source else {})
    for name, library in sides.items():
        if why := obstacle(library):
            return f"the {name} library {why}"
    with OrtClient(options.timeout) as ort:
        if not ort.works:
            return f"that needs ONNX Runtime, and {ort.absence}"
        for name, library in sides.items():
            if (need := needs.of_library(library)) and not need.is_met_by(ort.build.version):
                return f"the {name} library needs a newer release than the installed {ort.name}"
    return None


def _op_changes(
    old: Library, new: Library, attributes: Mapping[str, AttributeChanges], choice: OpChoice
) -> Iterator[Change]:
    """Yield the changes of each chosen op, and the ops, domains and plugin providers that came or went."""
    domains = {op.domain for op in new.ops}
    lost: dict[str, list[Op]] = {}
    for before in old.ops:
        if not choice.includes(before.qualified_name):
            continue
        if after := new.get(before.domain, before.name):
            yield from compare_signatures(before, after)
            yield from attributes[before.qualified_name].changes
        elif before.domain in domains:
            message = "It is gone, so models that use it fail to load."
            yield Change(rules.OP_REMOVED, message, op=before.qualified_name)
        else:
            lost.setdefault(before.domain, []).append(before)
    for domain, ops in lost.items():
        names = some(op.name for op in ops)
        message = f"The domain '{domain}' is gone, so models that use {names} fail to load."
        yield Change(rules.DOMAIN_REMOVED, message, affected.using(ops))
    for after in new.ops:
        if choice.includes(after.qualified_name) and not old.get(after.domain, after.name):
            yield Change(rules.OP_ADDED, f"It is new: {after.signature}.", op=after.qualified_name)
    plugins = [factory.name for factory in new.factories]
    for factory in old.factories:
        if factory.name and factory.name not in plugins and None not in plugins:
            yield Change(
                rules.PROVIDER_REMOVED,
                f"The plugin execution provider {factory.name} is gone, so no session can choose it.",
            )


def _is_really_raised(
    old: Library, new: Library, was: needs.Need, now: needs.Need, evidence: ScanEvidence
) -> bool:
    """Whether the library needs a newer ORT than before, as opposed to its scan having seen more.

    A timeout proves nothing. Nor does a call of a newer API function that the old scan may have missed.
    """
    if _declared_release(new) > max(_declared_release(old), was.release):
        return True
    if not (call := _CALL.fullmatch(now.reason)):
        return now.reason != _TIMEOUT
    for after in (op for op in new.ops if op.name == call[1]):
        if (before := old.get(after.domain, after.name)) is None:
            return True
        if any(
            evidence.newly_called(pair, call[2]) is Compatibility.BROKEN
            for pair in pair_overloads(before, after)
        ):
            return True
    return False


def _declared_release(library: Library) -> int:
    """Return the latest release that the library's signatures need, or whose API it asks for."""
    of_ops = (need.release for op in library.ops for need in needs.of_op(op))
    return max((*library.api_versions, *of_ops), default=0)
