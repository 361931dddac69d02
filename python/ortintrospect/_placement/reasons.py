"""Why a provider did not take a node, as far as ORT's list of kernels tells."""

from collections.abc import Sequence

from ortintrospect._check.names import Names
from ortintrospect._check.nodes import NodeChecker
from ortintrospect._check.signatures import signature
from ortintrospect._check.uses import Values
from ortintrospect._check.walk import Walk
from ortintrospect._model.graph import Node
from ortintrospect._model.model import Model
from ortintrospect._ort.catalog import Catalog
from ortintrospect._semantics import kernels
from ortintrospect.schema import BUILTIN, CPU, Op


class Reasons:
    def __init__(self, model: Model, catalog: Catalog) -> None:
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
        if provider not in op.providers:
            return "has no kernel"
        if not kernels.choose(op, [provider], inputs, outputs):
            return f"has no kernel for {signature(inputs, ())}"
        return None

    def left_on_cpu(self, node: Node, providers: Sequence[str]) -> str | None:
        return "; ".join(f"{name} {why}" for name in providers if (why := self.of(node, name))) or None
