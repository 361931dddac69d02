"""Why a provider that has started takes fewer nodes than was hoped."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby, zip_longest

from ortintrospect._analysis import Step, Values, Visitor, Walk
from ortintrospect._features.placement.attribution import ListedNode, WatchedSessions
from ortintrospect._lint import check_rules as rules, describe_types
from ortintrospect._model import Model, Node
from ortintrospect._process import PlacementRecords
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import kernels
from ortintrospect._util import some
from ortintrospect.findings import Finding
from ortintrospect.schema import BUILTIN, Op


class Reasons(Visitor):
    """Explains why a provider has no kernel for a node, from the types that a walk of the model gives it."""

    def __init__(self, model: Model, catalog: Catalog) -> None:
        self._catalog, self._opsets = catalog, model.opsets
        self._typed: dict[int, tuple[Op, Values, Values]] = {}  # by the `id` of the node
        Walk(model, catalog, self).follow_calls()
        self._listed = kernels.listed_providers(catalog.builtins)

    def visit_node(self, step: Step) -> bool:
        if step.inferred:
            self._typed[id(step.node)] = step.inferred.op, step.spec.inputs, step.output_types
        return False

    def of(self, node: Node, provider: str) -> str | None:
        """Say which kernel the provider lacks, in words that follow its name. None if that cannot be told."""
        if id(node) not in self._typed:
            return None
        op, inputs, outputs = self._typed[id(node)]
        if op.origin == BUILTIN and provider not in self._listed:
            return None
        if kernels.choose(op, [provider], inputs, outputs):
            return None
        types = f"for {describe_types(inputs, ())}"
        has_op = any(each.provider == provider and kernels.serves(op, each) for each in op.kernels)
        if op.origin != BUILTIN:  # Every node has the version of the op's first kernel, whatever its opset.
            return f"has no kernel {types}" if has_op else "has no kernel"
        versions = [each for each in self._catalog.versions(op.domain, op.name) if each.origin == BUILTIN]
        at = f"at opset {self._opsets.get(op.domain, op.since_version)}"
        if fitting := _opsets(versions, lambda each: bool(kernels.choose(each, [provider], inputs, outputs))):
            return f"has no kernel {f'{types} ' if has_op else ''}{at}, only at {fitting}"
        if not has_op and (others := _opsets(versions, lambda each: provider in each.providers)):
            return f"has no kernel {at}, and at {others} none {types}"
        return f"has no kernel {types}" if has_op else "has no kernel"

    def left_on_cpu(self, node: Node, providers: Sequence[str]) -> str | None:
        """Say why each of the preferred providers left the node."""
        return "; ".join(f"{name} {why}" for name in providers if (why := self.of(node, name))) or None


def logged_reason(name: str, records: PlacementRecords) -> str | None:
    """Give ORT's logged reason for a node on the CPU. Some providers that list no kernels say this much."""
    if name in records.faster_on_cpu:
        return "ONNX Runtime deems the CPU faster, as it does for arithmetic on shapes"
    return "no kernel for the op at this opset with these types" if name in records.without_kernel else None


def _opsets(versions: Sequence[Op], is_served: Callable[[Op], bool]) -> str:
    """Write the opsets that are served like `7 to 12 and 14 or later`. A version lasts until the next."""
    spans = []
    runs = [(served, next(ops).since_version) for served, ops in groupby(versions, is_served)]
    for (served, first), following in zip_longest(runs, runs[1:]):
        if served and following is None:
            spans.append(f"{first} or later")
        elif served:
            last = following[1] - 1
            spans.append(f"{first} to {last}" if last > first else str(first))
    return " and ".join(spans)


def idle_provider(
    name: str, seen: WatchedSessions, placed: Iterable[tuple[ListedNode, str | None]], reasons: Reasons | None
) -> Finding:
    """Explain a provider that was asked for and took no node. `placed` has each node with its provider."""
    started, taken = seen.records.started, seen.records.counts
    if name not in started:
        message = f"{name} starts alone, but not in the session for this model."
        return rules.PROVIDER_FAILS.finding(message, remedy="")
    earlier = started[: started.index(name)]
    if not taken:
        message = f"{name} took no node: the optimisations leave none."
        return rules.PROVIDER_IDLE.finding(message, remedy=f"Leave {name} out.")
    if set(taken) <= set(earlier):
        remedy = f"Put {name} first, or leave it out."
        message = f"{name} took no node: {some(earlier)} came before it and took them all."
        return rules.PROVIDER_IDLE.finding(message, remedy=remedy)
    left: dict[str, dict[str, None]] = {}
    for entry, provider in placed:
        if provider and provider not in earlier:
            reason = reasons.of(entry.node, name) if reasons else None
            if not reason and entry.name in seen.records.without_kernel:
                reason = "has no kernel at this opset with these types"
            left.setdefault(reason or "makes no claim", {})[entry.node.op_type] = None
    why = "; ".join(f"for {some(ops, 5)} it {reason}" for reason, ops in left.items()) or "it claims none"
    return rules.PROVIDER_IDLE.finding(f"{name} took no node: {why}.")
