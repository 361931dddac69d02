"""Trying a library in the installed ONNX Runtime, which confirms or corrects what a scan has found."""

from collections.abc import Sequence
from dataclasses import replace

from ortintrospect._analysis import ShapeFunctions
from ortintrospect._features.verify.nodes import REMOVE_CAUSE, RefusedKernel, name_of, nodes_for
from ortintrospect._lint import Collector, lookup, verify_rules as rules
from ortintrospect._model import CustomNode, serialize, unrelated_model
from ortintrospect._process import (
    AddRegistration,
    Confinement,
    ListDevices,
    LoadModel,
    LoadWithRegistrations,
    OrtRequest,
    Refusal,
    ReleaseRegistrations,
    SessionSpec,
    UnregisterPlugins,
)
from ortintrospect._runtime import OrtClient, OrtFailure, files_in_caller
from ortintrospect._semantics import PLUGIN_ENTRY, FailureKind, failure_kind, kernels, needs, releases
from ortintrospect._util import BlockedError, Named, count, last_words, some
from ortintrospect.findings import Check, Finding, Rule
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Kernel, Op
from ortintrospect.values import TensorType


def confirm(ort: OrtClient, library: Library, report: Collector) -> None:
    """Try a library in ORT, and add the outcome to `report`, which holds what the other checks found.

    A failure that one of those findings predicts is listed as checked. Any other is a new finding.
    """
    failures = _Failures(ort, report)
    if library.entry != PLUGIN_ENTRY:
        _confirm_no_ops(ort, library, report)
        _KernelLoading(ort, library, report, failures).run()
    else:
        _try_plugin(ort, library, report, failures)
        is_broken = any(map(stops_every_node, report.findings))
        if library.ops and (is_broken or not ort.usable_providers(library)):
            report.skip(Check.LOAD_KERNEL, "no session can be made with it")
        elif library.ops:
            _KernelLoading(ort, library, report, failures).run()
    if not failures.has_failed_in_general:
        report.findings = list(map(_after_loading, report.findings))


def stops_every_node(finding: Finding) -> bool:
    """Whether, with this finding, no node of the library can be loaded."""
    is_general = finding.rule in (rules.RUNTIME_FAILURE.id, rules.PLUGIN_DOES_NOT_START.id)
    return (is_general and finding.op is None) or lookup(finding.rule).breaks_every_model


def _confirm_no_ops(ort: OrtClient, library: Library, report: Collector) -> None:
    """Replace a `no-ops` finding by `incomplete-scan` if the library does add a domain in ORT.

    ORT lists no library's ops, but it refuses a domain that is added twice. So this registers it twice.
    """
    others = [finding for finding in report.findings if finding.rule != rules.NO_OPS.id]
    saw_all_that_ort_can_show = library.domains and not library.unanswered_calls
    if len(others) == len(report.findings) or saw_all_that_ort_can_show:
        return
    file = ort.file_of(library)
    result, _ = ort.call_in_child(LoadModel(SessionSpec(unrelated_model(), {CPU: {}}, [file, file])))
    if isinstance(result, OrtFailure) and result.error.kind is FailureKind.DUPLICATE_DOMAIN:
        message = f"The scan saw no op, but in {ort.name} it adds a domain. The ops of that went unchecked."
        report.findings = [*others, rules.INCOMPLETE_SCAN.finding(message)]


def _after_loading(finding: Finding) -> Finding:
    """Lower `api-not-linked` to a warning, for a library that has loaded. An imported module may help it."""
    if finding.rule != rules.API_NOT_LINKED.id:
        return finding
    return replace(finding, severity="warning", message=f"{finding.message} Here something else supplies it.")


class _Failures:
    """Records ORT's failures in a report. `known` holds the findings that were there before ORT was asked."""

    def __init__(self, ort: OrtClient, report: Collector) -> None:
        self._ort, self._report = ort, report
        self.known = tuple(report.findings)
        self.has_failed_in_general = False  # for the lack of OrtGetApiBase, or for no known cause or op

    def knows(self, rule: Rule) -> bool:
        return any(finding.rule == rule.id for finding in self.known)

    def add(self, doing: str, failure: OrtFailure, is_expected: bool = False, op: str | None = None) -> None:
        """Record that a step failed: as ORT's agreement if a finding predicts that, or else as a finding."""
        lacks_api = failure_kind(failure.message or failure.printed) is FailureKind.API_NOT_LINKED
        if lacks_api and self.knows(rules.API_NOT_LINKED):
            self.has_failed_in_general = is_expected = True
        if is_expected:
            self._report.done(f"{self._ort.name} agrees: {doing} {'crashes' if failure.ending else 'fails'}")
            return
        self.has_failed_in_general |= op is None
        printed = last_words(failure.printed) if failure.ending else ""
        message = f"In {self._ort.name}, {doing} {failure}{printed}"
        self._report.add(rules.RUNTIME_FAILURE.finding(message, op=op, remedy=_remedy_for(failure)))


def _remedy_for(failure: OrtFailure) -> str | None:
    """Choose the fix for a step that fails in ORT. The rule's own, a debugger, is for a crash."""
    if failure.timed_out:
        return rules.REGISTRATION_HANGS.remedy
    if failure.ending:
        return None
    if failure.error.kind is FailureKind.UNKNOWN_OP:
        return "Find out why the entry point registers the op in a scan, and not in ONNX Runtime."
    return REMOVE_CAUSE


def _try_plugin(ort: OrtClient, plugin: Library, report: Collector, failures: _Failures) -> None:
    """Register a plugin, make a session with each of its providers that has a device, and unregister it."""
    is_expected = failures.knows(rules.INCOMPLETE_PLUGIN)
    devices = ort.devices_of(plugin)
    if isinstance(devices, OrtFailure):
        failures.add("registering it", devices, is_expected)
        report.skip(Check.PROVIDER, f"{ort.name} does not register it")
        return
    file, started = ort.file_of(plugin), list(dict.fromkeys(device.provider for device in devices))
    for name in started:
        result, _ = ort.call_in_child(LoadModel(SessionSpec(_one_node(), {name: {}}, [file])))
        if not isinstance(result, OrtFailure):
            continue
        if result.ending or is_expected:
            failures.add(f"making a session with {name}", result, is_expected)
        else:
            message = f"In {ort.name}, making a session with {name} {result}"
            report.add(rules.PLUGIN_DOES_NOT_START.finding(message))
        return
    ort.call_in_child(ListDevices(file), keep=True)
    failure, _ = ort.call_in_child(UnregisterPlugins(), fresh=False)
    if failure:
        failures.add("unregistering it", failure)
        return
    steps = ["registering", *(f"a session with {name}" for name in started), "unregistering"]
    report.done(f"in {ort.name}: {', '.join(steps)}")
    if devices:
        report.done(f"its devices here: {', '.join(map(str, devices))}")
    for factory in plugin.factories:
        if factory.name not in started:
            report.skip(Check.PROVIDER, "it finds no device here", what=f"a session with {factory.name}")
    if started:
        reason = "`check --run` and `placement` try those of a model"
        report.skip(Check.BUILTIN_KERNELS, reason, what="the built-in ops that it takes")


def _one_node() -> bytes:
    """Make a model with one built-in node. Without any, ORT does not ask a provider which nodes it takes."""
    value = TensorType("tensor(float)", (2, 2))
    return serialize(CustomNode(Op("", "Relu", 14, Named(), Named()), [value], [value]))


class _KernelLoading:
    """Registers a library, loads a node for each kernel, registers it a second time, and unloads it."""

    def __init__(self, ort: OrtClient, library: Library, report: Collector, failures: _Failures) -> None:
        self._ort, self._library, self._report, self._failures = ort, library, report, failures
        self._refused: list[RefusedKernel] = []
        self._skipped: dict[str, dict[str, None]] = {}  # the ops, by why they were not loaded
        self._has_ended = False  # the process in which the library was registered

    def run(self) -> None:
        self._take_steps()
        source = self._library.source
        if self._refused and source:  # This comes last, for asking ORT ends the process of the steps.
            release = releases.parse(self._ort.build.version)
            with ShapeFunctions(source, self._ort.timeout, release, Confinement.FULL) as live:
                self._report.add(*(each.explain(live) for each in self._refused))

    def _take_steps(self) -> None:
        report, runtime = self._report, self._ort.name
        providers = dict.fromkeys(name for op in self._library.ops for name in op.providers)
        failing = [name for name in providers if not self._ort.starts(name, self._library)]
        if not self._start():
            what = f"its kernels in {runtime}, which fails before it reaches them"
            report.skip(Check.LOAD_KERNEL, what=what)
            return
        done = ["registering", "loading an unrelated model"]
        loaded = [
            (node, provider)
            for provider, pairs in self._choose_kernels(failing).items()
            for node in self._load_all(pairs, provider)
        ]
        for why, names in self._skipped.items():
            report.skip(Check.LOAD_KERNEL, why, what=f"loading kernels of {some(names)}", ops=names)
        if total := sum(len(op.kernels) for op in self._library.ops):
            done.append(f"loading a node for {len(loaded)} of {count(total, 'kernel')}")
        try:
            if self._register_again(loaded[-1:]):
                done.append("registering again")
                if failure := self._step(ReleaseRegistrations()):
                    self._failures.add("releasing the SessionOptions, which unloads it,", failure)
        except BlockedError as error:
            report.skip(Check.UNLOAD, error.cause)
        report.done(f"in {runtime}: {', '.join(done)}")

    def _step(self, request: OrtRequest[Refusal | None], fresh: bool = False) -> OrtFailure | None:
        """Send a request to the process of the earlier steps, or to a new one if `fresh`."""
        failure, _ = self._ort.call_in_child(request, fresh=fresh, keep=True)
        return failure

    def _register(self, again: bool = False) -> OrtFailure | None:
        return self._step(AddRegistration(self._ort.file_of(self._library)), fresh=not again)

    def _load_model(self, model: bytes | None = None, provider: str = CPU) -> OrtFailure | None:
        """Load a model, by default one with none of the library's ops. Any other confines the process."""
        plugins = files_in_caller(self._library, provider)
        permissions = self._ort.file_of(self._library).permissions if model else None
        return self._step(LoadWithRegistrations(model or unrelated_model(), provider, plugins, permissions))

    def _start(self) -> bool:
        """Register the library and load an unrelated model. Returns whether both worked."""
        if failure := self._register():
            self._failures.add("registering it", failure)
        elif failure := self._load_model():
            is_expected = any(lookup(each.rule).breaks_every_model for each in self._failures.known)
            self._failures.add("loading a model that uses none of its ops", failure, is_expected)
        return not failure

    def _register_again(self, samples: Sequence[tuple[CustomNode, str]]) -> bool:
        """Register the library twice and load the sample nodes. Returns whether that worked.

        This takes a new process, in which no constructor has met our made-up values.
        """
        failure = self._register() or self._register(again=True) or self._load_model()
        for node, provider in samples:
            failure = failure or self._load_model(serialize(node), provider)
        if failure:
            is_expected = self._failures.knows(rules.SECOND_REGISTRATION)
            self._failures.add("using it on a second SessionOptions", failure, is_expected)
        return not failure

    def _choose_kernels(self, failing: Sequence[str]) -> dict[str, list[tuple[Op, Kernel]]]:
        """Give the kernels that a node can be made for, by provider, and note why the others are skipped.

        `failing` are the providers that do not start.
        """
        faulty = {finding.op for finding in self._failures.known if finding.severity == "error"}
        chosen: dict[str, list[tuple[Op, Kernel]]] = {}
        for op in self._library.ops:
            usable = [] if op.qualified_name in faulty or not op.name else kernels.usable(op)
            for kernel in op.kernels:
                if kernel.provider not in self._ort.usable_providers(self._library):
                    self._skip(op, f"{self._ort.name} here has no {kernel.provider}")
                elif kernel.provider in failing:
                    self._skip(op, f"{kernel.provider} does not start here")
                elif not any(kernel is other for other in usable):
                    self._skip(op, "they are faulty or out of reach")
                elif kernel.example is None and op.blocked:
                    self._skip(op, f"it {op.blocked.describe()}")
                elif kernel.example is None and op.attributes:
                    self._note(op, f"No attribute values were found that construct {name_of(op, kernel)}.")
                else:
                    chosen.setdefault(kernel.provider, []).append((op, kernel))
        return chosen

    def _skip(self, op: Op, why: str) -> None:
        self._skipped.setdefault(why, {})[op.qualified_name] = None

    def _load_all(self, pairs: Sequence[tuple[Op, Kernel]], provider: str) -> list[CustomNode]:
        """Load a node for each kernel, and give the nodes that loaded.

        A session costs time for every op of the library, so the nodes share one, which is halved if it fails.
        """
        size = (len(pairs) + 1) // 2
        try:
            if len(pairs) == 1:
                return self._load_one(*pairs[0])
            nodes = [next(nodes_for(op, kernel)) for op, kernel in pairs]
            if (failure := self._load(nodes, provider)) is None:
                return nodes
            size = 1 if failure.timed_out else size
        except BlockedError as error:
            self._has_ended = True
            if len(pairs) == 1:
                self._skip(pairs[0][0], error.cause)
                return []
        parts = (pairs[start : start + size] for start in range(0, len(pairs), size))
        return [node for part in parts for node in self._load_all(part, provider)]

    def _load(self, nodes: Sequence[CustomNode], provider: str) -> OrtFailure | None:
        if self._has_ended and (failure := self._register()):
            return failure
        failure = self._load_model(serialize(*nodes), provider)
        self._has_ended = bool(failure and failure.ending)
        return failure

    def _load_one(self, op: Op, kernel: Kernel) -> list[CustomNode]:
        """Give the first of a kernel's made-up nodes that loads, or else record why none does."""
        tried = []
        for node in nodes_for(op, kernel):
            if (failure := self._load([node], kernel.provider)) is None:
                return [node]
            tried.append((node, failure))
            if failure.timed_out:
                break
        refusal = next((failure for _, failure in tried if not failure.ending), None)
        failure, doing = refusal or tried[0][1], f"loading a node for {name_of(op, kernel)}"
        release = releases.parse(self._ort.build.version)
        is_unknown = failure.error.kind is FailureKind.UNKNOWN_OP
        if is_unknown and (self._library.asks_for_providers or not needs.has_all_ops(self._library, release)):
            name, reason = op.qualified_name, f"it is not registered in {self._ort.name}"
            self._report.skip(Check.LOAD_KERNEL, reason, what=f"loading {name}", ops=[name])
        elif not op.probed:
            message = f"With made-up values, {doing} {failure} A real model may do better."
            self._note(op, message, "Verify it with probing, which looks for values that work.")
        elif refusal is None or is_unknown:
            self._failures.add(doing, failure, op=op.qualified_name)
        else:
            self._refused.append(RefusedKernel(self._ort, op, kernel, tried))
        return []

    def _note(self, op: Op, message: str, remedy: str | None = None) -> None:
        self._report.add(rules.KERNEL_NOT_CONFIRMED.finding(message, op=op.qualified_name, remedy=remedy))
