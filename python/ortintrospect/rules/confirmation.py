"""Holding a library against the installed ONNX Runtime, and deciding whose fault a failure there is."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ortintrospect import elements
from ortintrospect.findings import Finding
from ortintrospect.library import Library
from ortintrospect.probing.live import LiveLibrary
from ortintrospect.rules import library_rules as rules
from ortintrospect.rules import overloads, releases
from ortintrospect.rules.load_failures import last_words
from ortintrospect.runtime.confirming import Installed, Judge, Mishap
from ortintrospect.runtime.nodes import Node, serialize, spread
from ortintrospect.schema import Kernel, Op
from ortintrospect.text import count, some
from ortintrospect.values import Tensor, TensorType

# Nothing says which inputs a constructor or shape function expects, so a kernel passes if any of these do.
_SHAPES = ((2, 2), (2, 2, 2, 2), (2, 2, 2), (2,), (2, 2, 2, 2, 2), (1,), ())
_FOR_ANY = ("tensor(float)", "tensor(int64)", "tensor(string)", "tensor(double)", "tensor(uint8)")


@dataclass
class Confirmation:
    """One library's way through ORT. `known` holds what the other rules found."""

    judge: Judge
    installed: Installed
    library: Library
    path: str
    known: Sequence[Finding] = ()
    findings: list[Finding] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)

    @property
    def _ort(self) -> str:
        return f"ONNX Runtime {self.installed.version}"

    def run(self) -> None:
        if not self._start():
            self.not_checked.append(f"its kernels in {self._ort}, which fails before it reaches them")
            return
        done = ["registering", "loading an unrelated model"]
        loaded = list(self._load_kernels())
        if total := sum(len(op.kernels) for op in self.library.ops):
            done.append(f"loading a node for {len(loaded)} of {count(total, 'kernel')}")
        if self._register_again(loaded[-1:]):
            done.append("registering again")
        self.checked.append(f"in {self._ort}: {', '.join(done)}")

    def _register(self, again: bool = False) -> Mishap | None:
        assert self.library.source
        return self.judge.register(self.path, self.library.source.imports, again=again)

    def _start(self) -> bool:
        if mishap := self._register():
            self._blame("registering it", mishap)
        elif mishap := self.judge.load():
            explained = any(finding.rule in rules.BREAK_EVERY_MODEL for finding in self.known)
            self._blame("loading a model that uses none of its ops", mishap, explained)
        return not mishap

    def _register_again(self, samples: Sequence[tuple[bytes, str]]) -> bool:
        """In a new process, where no constructor has met our made-up values."""
        mishap = self._register() or self._register(again=True) or self.judge.load()
        for sample in samples:
            mishap = mishap or self.judge.load(*sample)
        if mishap:
            explained = any(finding.rule == rules.SECOND_REGISTRATION.id for finding in self.known)
            self._blame("using it on a second SessionOptions", mishap, explained)
        return not mishap

    def _blame(self, doing: str, mishap: Mishap, explained: bool = False, op: str | None = None) -> None:
        if explained:
            self.checked.append(f"{self._ort} agrees: {doing} {'crashes' if mishap.how else 'fails'}")
        else:
            message = f"In {self._ort}, {doing} {mishap}{last_words(mishap.printed)}"
            self.findings.append(rules.RUNTIME_FAILURE.finding(message, op=op))

    def _load_kernels(self) -> Iterator[tuple[bytes, str]]:
        """Yields each model that loaded, with its provider."""
        faulty = {finding.op for finding in self.known if finding.severity == "error"}
        skipped: dict[str, dict[str, None]] = {}
        for op in self.library.ops:
            usable = [] if op.qualified_name in faulty or not op.name else overloads.usable(op)
            for kernel in op.kernels:
                if kernel.provider not in self.installed.providers:
                    why = f"{self._ort} here has no {kernel.provider}"
                elif not any(kernel is other for other in usable):
                    why = "a finding says that they are faulty or out of reach"
                else:
                    if model := self._load_kernel(op, kernel):
                        yield model, kernel.provider
                    continue
                skipped.setdefault(why, {})[op.qualified_name] = None
        for why, names in skipped.items():
            self.not_checked.append(f"loading kernels of {some(list(names), 'op')}: {why}")

    def _load_kernel(self, op: Op, kernel: Kernel) -> bytes | None:
        which = f"its kernel {op.kernels.index(kernel)}" if len(op.kernels) > 1 else "its kernel"
        if kernel.example is None and op.attributes:
            self._note(op, f"No attribute values were found that construct {which}, so no node was loaded.")
            return None
        mishaps = []
        for model in map(serialize, _nodes(op, kernel)):
            if (mishap := self.judge.load(model, kernel.provider)) is None:
                return model
            mishaps.append(mishap)
            if mishap.how and (self._register() or mishap.how == "timeout"):
                break
        refusal = next((mishap for mishap in mishaps if not mishap.how), None)
        doing = f"loading a node for {which}"
        is_unknown = refusal is not None and refusal.lacks_op
        if is_unknown and not releases.has_all_ops(self.library, releases.parse(self.installed.version)):
            self.not_checked.append(f"loading {op.qualified_name}: it is not registered in {self._ort}")
        elif op.probed and (refusal is None or is_unknown or self._never_constructs(op, kernel)):
            self._blame(doing, refusal or mishaps[0], op=op.qualified_name)
        else:
            outcome = f"With made-up values, {doing} {refusal or mishaps[0]}"
            self._note(op, f"{outcome} A real model may do better.")
        return None

    def _never_constructs(self, op: Op, kernel: Kernel) -> bool:
        """Whether the constructor refuses without a look at the node, so that no node can please it."""
        if kernel.example is not None or self.library.source is None:
            return False
        with LiveLibrary(self.library.source, self.judge.timeout) as live:
            construction = live.construct(op, op.kernels.index(kernel), {})
        return construction.outcome == "refused" and not construction.looked

    def _note(self, op: Op, message: str) -> None:
        self.findings.append(rules.KERNEL_NOT_CONFIRMED.finding(message, op=op.qualified_name))


def _nodes(op: Op, kernel: Kernel) -> Iterator[Node]:
    """Nodes that the kernel may accept, the likeliest first."""
    inputs, outputs = spread(kernel.inputs, op.inputs), spread(kernel.outputs, op.outputs)
    fillers = _FOR_ANY if elements.ANY in (*inputs, *outputs) else _FOR_ANY[:1]
    terms = [(filler, _SHAPES[0]) for filler in fillers] + [(fillers[0], shape) for shape in _SHAPES[1:]]
    for constants in dict.fromkeys([(), kernel.constant_inputs]):
        for filler, shape in terms:
            given, made = (
                [filler if kind == elements.ANY else kind for kind in side] for side in (inputs, outputs)
            )
            values = [(_zeros if i in constants else TensorType)(kind, shape) for i, kind in enumerate(given)]
            yield Node(op, values, [TensorType(kind) for kind in made], kernel.example or {})


def _zeros(kind: str, shape: tuple[int, ...]) -> Tensor:
    element, size = elements.element_name(kind), math.prod(shape)
    strings = ("",) * size if element == "string" else ()
    return Tensor(element, shape, bytes((size * elements.BITS[element] + 7) // 8), strings)
