"""`diff --model`: of the changes between two libraries, those that affect one model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ortintrospect._features.diff.model_nodes import ModelNode, find_nodes
from ortintrospect._features.diff.reach import LimitedChange
from ortintrospect._model import Model, is_standard_domain
from ortintrospect._util import count, some
from ortintrospect.errors import InputError
from ortintrospect.findings import SEVERITIES, Finding, Report
from ortintrospect.library import Library
from ortintrospect.schema import qualify


class ModelFilter:
    """`libraries` are those of both sides."""

    def __init__(self, model: Model, libraries: Sequence[Library]) -> None:
        self._model = model
        self._nodes = find_nodes(model, {op.qualified_name for library in libraries for op in library.ops})
        # A plugin execution provider can run any model, so there is something to say even then.
        if not (self._nodes or any(library.factories for library in libraries)):
            others = f" Its custom ops are {some(names)}." if (names := self._other_custom_ops()) else ""
            raise InputError(
                f"{model.name} uses no op of either side, so nothing would be checked.{others}",
                "Give the libraries that the model uses, or leave out --model to see every change.",
            )

    def split(self, report: Report) -> tuple[Report, tuple[Finding, ...]]:
        """The report with the changes that affect the model, each with its nodes. Then the other changes."""
        kept, left_out = [], []
        for finding in report.findings:
            if finding.op is None and not isinstance(finding, LimitedChange):
                kept.append(finding)  # It concerns loading the library, whichever ops a model uses.
            elif nodes := self._reached_by(finding):
                kept.append(_with_nodes(finding, nodes))
            else:
                left_out.append(finding)
        checked = (*report.checked, self._coverage(left_out))
        return Report(tuple(kept), checked, (*report.not_checked, *self._gaps())), tuple(left_out)

    def _reached_by(self, finding: Finding) -> list[ModelNode]:
        names = self._nodes if finding.op is None else [finding.op]
        nodes = [node for name in names for node in self._nodes.get(name, ())]
        return list(filter(finding.reaches, nodes)) if isinstance(finding, LimitedChange) else nodes

    def _coverage(self, left_out: Sequence[Finding]) -> str:
        nodes = count(sum(map(len, self._nodes.values())), "node")
        used = f"{self._model.name} uses {count(len(self._nodes), 'op')} of these libraries, in {nodes}"
        if not left_out:
            return f"{used}. No change was left out."
        numbers = {level: sum(finding.severity == level for finding in left_out) for level in SEVERITIES}
        levels = ", ".join(count(number, level) for level, number in numbers.items() if number)
        return f"{used}. Left out as not affecting it: {count(len(left_out), 'change')} ({levels})."

    def _gaps(self) -> Iterator[str]:
        if not self._nodes:
            yield f"how the plugin execution provider runs {self._model.name}"
        if names := self._other_custom_ops():
            yield f"the custom ops of {self._model.name} that neither side has: {some(names)}"

    def _other_custom_ops(self) -> list[str]:
        known = {*self._nodes, *(qualify(each.domain, each.name) for each in self._model.functions)}
        return [
            qualify(domain, name)
            for domain, names in self._model.op_counts.items()
            for name in names
            if not is_standard_domain(domain) and qualify(domain, name) not in known
        ]


def _with_nodes(finding: Finding, nodes: Sequence[ModelNode]) -> Finding:
    message = finding.message
    if finding.op is None:  # It is about a whole domain or library.
        message += f" The model uses {some(dict.fromkeys(each.node.op_type for each in nodes))}."
    return replace(finding, message=message, nodes=tuple(each.label for each in nodes))
