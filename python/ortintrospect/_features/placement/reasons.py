"""Why a provider did not take a node, as far as ORT's list of kernels tells."""

from collections.abc import Callable, Sequence
from itertools import groupby, zip_longest

from ortintrospect._features.check import Names, NodeChecker, Values, Walk, signature
from ortintrospect._model import Model, Node
from ortintrospect._process import PlacementRecords
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import kernels
from ortintrospect.schema import BUILTIN, CPU, Op


class Reasons:
    def __init__(self, model: Model, catalog: Catalog) -> None:
        self._catalog, self._opsets = catalog, model.opsets
        self._uses: dict[int, tuple[Op, Values, Values]] = {}
        Walk(model, Names(model, catalog), NodeChecker(model, catalog, [CPU], None), self._note)
        # A provider that compiles partitions lists no kernels but those that copy memory.
        real = (op for op in catalog.builtins if not op.name.startswith("Memcpy"))
        self._listed = {provider for op in real for provider in op.providers}

    def _note(self, node: Node, op: Op, inputs: Values, outputs: Values) -> None:
        self._uses[id(node)] = op, inputs, outputs

    def of(self, node: Node, provider: str) -> str | None:
        """Words that follow the provider's name."""
        if id(node) not in self._uses:
            return None
        op, inputs, outputs = self._uses[id(node)]
        if op.origin == BUILTIN and provider not in self._listed:
            return None
        if kernels.choose(op, [provider], inputs, outputs):
            return None
        types = f"for {signature(inputs, ())}"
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
        return "; ".join(f"{name} {why}" for name in providers if (why := self.of(node, name))) or None


def logged_reason(name: str, records: PlacementRecords) -> str | None:
    """For a node on the CPU. Some providers that list no kernels say this much."""
    if name in records.faster_on_cpu:
        return "ONNX Runtime deems the CPU faster, as it does for arithmetic on shapes"
    return "no kernel for the op at this opset with these types" if name in records.without_kernel else None


def _opsets(versions: Sequence[Op], is_served: Callable[[Op], bool]) -> str:
    """Like `7 to 12 and 14 or later`. Each version of an op lasts until the next."""
    spans = []
    runs = [(served, next(ops).since_version) for served, ops in groupby(versions, is_served)]
    for (served, first), following in zip_longest(runs, runs[1:]):
        if served and following is None:
            spans.append(f"{first} or later")
        elif served:
            last = following[1] - 1
            spans.append(f"{first} to {last}" if last > first else str(first))
    return " and ".join(spans)
