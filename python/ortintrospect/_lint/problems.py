"""What is wrong with one node, and the gathering of repeats into findings."""

from dataclasses import dataclass, replace

from ortintrospect._util import count, some
from ortintrospect.findings import Finding, Rule

_NAMED = 3


@dataclass(frozen=True)
class Problem:
    """The message names no node and no value where it can, so that repeats are equal."""

    rule: Rule
    message: str
    remedy: str | None = None
    sure: bool = True  # False: only ORT can tell, so this is at most a warning


class Problems:
    def __init__(self) -> None:
        self._nodes: dict[tuple[Problem, str | None], dict[str, None]] = {}

    def add(self, problem: Problem, op: str | None = None, node: str | None = None) -> None:
        nodes = self._nodes.setdefault((problem, op), {})
        if node is not None:
            nodes[node] = None

    def findings(self, subject: str, *, with_doubts: bool) -> list[Finding]:
        found = []
        for (problem, op), nodes in self._nodes.items():
            lead = "Node" if len(nodes) == 1 else f"{count(len(nodes), 'node')}:"
            message = f"{problem.message} {lead} {some(nodes, _NAMED)}." if nodes else problem.message
            finding = problem.rule.finding(
                message, op=op, subject=subject, nodes=tuple(nodes), remedy=problem.remedy
            )
            if problem.sure:
                found.append(finding)
            elif with_doubts:
                found.append(
                    replace(finding, severity="warning", message=f"{message} The model may not load.")
                )
        return found
