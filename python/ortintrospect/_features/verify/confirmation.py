"""Holding a library against the installed ONNX Runtime, and deciding whose fault a failure there is."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ortintrospect._features.verify.nodes import name_of, nodes_for
from ortintrospect._features.verify.refusals import Refused
from ortintrospect._lint import verify_rules as rules
from ortintrospect._model import CustomNode, serialize, unrelated_model
from ortintrospect._process import (
    AddRegistration,
    Confinement,
    LoadWithRegistrations,
    OrtRequest,
    Refusal,
    ReleaseRegistrations,
)
from ortintrospect._runtime import OrtClient, OrtFailure, files_in_caller
from ortintrospect._scan import LiveLibrary
from ortintrospect._semantics import kernels, needs, releases
from ortintrospect._util import BlockedError, count, last_words, some
from ortintrospect.findings import Finding, Report
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Kernel, Op

Pair = tuple[Op, Kernel]


@dataclass
class Confirmation:
    """One library's way through ORT. `known` holds what the other rules found."""

    ort: OrtClient
    library: Library
    known: Sequence[Finding] = ()
    findings: list[Finding] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    _refused: list[Refused] = field(default_factory=list)
    _skipped: dict[str, dict[str, None]] = field(default_factory=dict)  # the ops, by why they were not loaded
    _is_dead: bool = False  # the process in which the library was registered

    def run(self) -> Report:
        self._take_steps()
        if self._refused and self.library.source:  # Last, for asking ORT ends the process of the steps.
            manner = releases.api_quirks(releases.parse(self.ort.build.version))
            with LiveLibrary(self.library.source, self.ort.timeout, manner, Confinement.FULL) as live:
                self.findings += [each.explain(live) for each in self._refused]
        return Report(tuple(self.findings), tuple(self.checked), tuple(self.not_checked))

    def _take_steps(self) -> None:
        if not self._start():
            self.not_checked.append(f"its kernels in {self.ort.name}, which fails before it reaches them")
            return
        done = ["registering", "loading an unrelated model"]
        loaded = [
            (node, provider)
            for provider, pairs in self._choose_kernels().items()
            for node in self._load_all(pairs, provider)
        ]
        for why, names in self._skipped.items():
            self.not_checked.append(f"loading kernels of {some(names)}: {why}")
        if total := sum(len(op.kernels) for op in self.library.ops):
            done.append(f"loading a node for {len(loaded)} of {count(total, 'kernel')}")
        try:
            if self._register_again(loaded[-1:]):
                done.append("registering again")
                if failure := self._step(ReleaseRegistrations()):
                    self._blame("releasing the SessionOptions, which unloads it,", failure)
        except BlockedError as error:
            self.not_checked.append(f"using it twice and unloading it: {error.cause}")
        self.checked.append(f"in {self.ort.name}: {', '.join(done)}")

    def _step(self, request: OrtRequest[Refusal | None], fresh: bool = False) -> OrtFailure | None:
        """In the process of the steps before, unless it is `fresh`."""
        failure, _ = self.ort.call_in_child(request, fresh=fresh, keep=True)
        return failure

    def _register(self, again: bool = False) -> OrtFailure | None:
        return self._step(AddRegistration(self.ort.file_of(self.library)), fresh=not again)

    def _load_model(self, model: bytes | None = None, provider: str = CPU) -> OrtFailure | None:
        """The default model has none of the library's ops. Any other confines the process."""
        plugins = files_in_caller(self.library, provider)
        permissions = self.ort.file_of(self.library).permissions if model else None
        return self._step(LoadWithRegistrations(model or unrelated_model(), provider, plugins, permissions))

    def _start(self) -> bool:
        if failure := self._register():
            self._blame("registering it", failure)
        elif failure := self._load_model():
            explained = any(rules.BY_ID[finding.rule].breaks_every_model for finding in self.known)
            self._blame("loading a model that uses none of its ops", failure, explained)
        return not failure

    def _register_again(self, samples: Sequence[tuple[CustomNode, str]]) -> bool:
        """In a new process, where no constructor has met our made-up values."""
        failure = self._register() or self._register(again=True) or self._load_model()
        for node, provider in samples:
            failure = failure or self._load_model(serialize(node), provider)
        if failure:
            explained = any(finding.rule == rules.SECOND_REGISTRATION.id for finding in self.known)
            self._blame("using it on a second SessionOptions", failure, explained)
        return not failure

    def _blame(self, doing: str, failure: OrtFailure, explained: bool = False, op: str | None = None) -> None:
        if explained:
            self.checked.append(f"{self.ort.name} agrees: {doing} {'crashes' if failure.ending else 'fails'}")
        else:
            message = f"In {self.ort.name}, {doing} {failure}"
            if failure.ending:
                message += last_words(failure.printed)
            self.findings.append(rules.RUNTIME_FAILURE.finding(message, op=op))

    def _choose_kernels(self) -> dict[str, list[Pair]]:
        """Those that a node can be made for, by provider."""
        faulty = {finding.op for finding in self.known if finding.severity == "error"}
        chosen: dict[str, list[Pair]] = {}
        for op in self.library.ops:
            usable = [] if op.qualified_name in faulty or not op.name else kernels.usable(op)
            for kernel in op.kernels:
                if kernel.provider not in self.ort.usable_providers(self.library):
                    self._skip(op, f"{self.ort.name} here has no {kernel.provider}")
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

    def _load_all(self, pairs: Sequence[Pair], provider: str) -> list[CustomNode]:
        """The nodes that loaded. A session costs time for every op of the library, so nodes share one."""
        size = (len(pairs) + 1) // 2
        try:
            if len(pairs) == 1:
                return self._load_one(*pairs[0])
            nodes = [next(nodes_for(op, kernel)) for op, kernel in pairs]
            if (failure := self._load(nodes, provider)) is None:
                return nodes
            size = 1 if failure.timed_out else size
        except BlockedError as error:
            self._is_dead = True
            if len(pairs) == 1:
                self._skip(pairs[0][0], error.cause)
                return []
        parts = (pairs[start : start + size] for start in range(0, len(pairs), size))
        return [node for part in parts for node in self._load_all(part, provider)]

    def _load(self, nodes: Sequence[CustomNode], provider: str) -> OrtFailure | None:
        if self._is_dead and (failure := self._register()):
            return failure
        failure = self._load_model(serialize(*nodes), provider)
        self._is_dead = bool(failure and failure.ending)
        return failure

    def _load_one(self, op: Op, kernel: Kernel) -> list[CustomNode]:
        tried = []
        for node in nodes_for(op, kernel):
            if (failure := self._load([node], kernel.provider)) is None:
                return [node]
            tried.append((node, failure))
            if failure.timed_out:
                break
        refusal = next((failure for _, failure in tried if not failure.ending), None)
        failure, doing = refusal or tried[0][1], f"loading a node for {name_of(op, kernel)}"
        release, is_unknown = releases.parse(self.ort.build.version), failure.lacks_op
        if is_unknown and (self.library.asks_for_providers or not needs.has_all_ops(self.library, release)):
            self.not_checked.append(f"loading {op.qualified_name}: it is not registered in {self.ort.name}")
        elif not op.probed:
            self._note(op, f"With made-up values, {doing} {failure} A real model may do better.")
        elif refusal is None or is_unknown:
            self._blame(doing, failure, op=op.qualified_name)
        else:
            self._refused.append(Refused(self.ort, op, kernel, tried))
        return []

    def _note(self, op: Op, message: str) -> None:
        self.findings.append(rules.KERNEL_NOT_CONFIRMED.finding(message, op=op.qualified_name))
