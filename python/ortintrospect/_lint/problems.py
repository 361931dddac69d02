"""What is wrong with a node of a model: the words for a misfit, and the grouping of repeats into findings."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from ortintrospect._analysis import Misfit, MisfitKind, Step, Values
from ortintrospect._lint import check_rules as rules
from ortintrospect._semantics import arity, releases
from ortintrospect._util import count, elements, some
from ortintrospect.findings import Finding, Rule
from ortintrospect.schema import BUILTIN, Parameter


@dataclass(frozen=True)
class Problem:
    """A finding that is not yet tied to its nodes.

    The message names no node and no value where it can, so that repeats are equal. A `remedy` of None is
    the rule's general one, and "" is none.
    """

    rule: Rule
    message: str
    remedy: str | None = None
    sure: bool = True  # False: only ORT can tell, so this is at most a warning
    # A provider whose kernels or ops are unknown here may take the node. It counts only if ORT refuses.
    unknown_providers: tuple[str, ...] = ()


class Problems:
    """The problems of one model, each with the nodes that have it."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[Problem, str | None], dict[str, None]] = {}

    def add(self, problem: Problem, op: str | None = None, node: str | None = None) -> None:
        nodes = self._nodes.setdefault((problem, op), {})
        if node is not None:
            nodes[node] = None

    def __iter__(self) -> Iterator[tuple[Problem, str | None, Collection[str]]]:
        """Give each problem with its op and its nodes."""
        return ((problem, op, nodes) for (problem, op), nodes in self._nodes.items())

    def rewrite(self, change: Callable[[Problem, str | None, Collection[str]], Problem]) -> None:
        """Replace each problem with what `change` makes of it, its op and its nodes."""
        self._nodes = {(change(*key, nodes), key[1]): nodes for key, nodes in self._nodes.items()}

    def remove_unknown(self) -> dict[tuple[str, ...], list[str]]:
        """Remove the problems that have `unknown_providers`. Returns their ops, by those providers."""
        ops: dict[tuple[str, ...], dict[str, None]] = {}
        for problem, op in list(self._nodes):
            if problem.unknown_providers and op:
                del self._nodes[problem, op]
                ops.setdefault(problem.unknown_providers, {})[op] = None
        return {providers: list(names) for providers, names in ops.items()}

    def findings(self, subject: str, *, with_doubts: bool) -> list[Finding]:
        """Make one finding of each problem. One that is not sure is a warning, or else left out."""
        found = []
        for (problem, op), nodes in self._nodes.items():
            message = f"{problem.message} {list_names('node', nodes)}" if nodes else problem.message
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


def list_names(noun: str, names: Collection[str]) -> str:
    """Write the sentence that ends a message, like `Node a.` or `5 nodes: a, b, c and 2 more.`"""
    lead = noun.capitalize() if len(names) == 1 else f"{count(len(names), noun)}:"
    return f"{lead} {some(names, 3)}."


def misfit_problem(step: Step, misfit: Misfit) -> Problem:
    """Say how a node does not fit the signature of its op or function."""
    side, index = misfit.side, misfit.position
    values = step.spec.inputs if side == "input" else step.spec.outputs
    if step.function:
        formals = step.function.body.inputs if side == "input" else step.function.body.outputs
        message = f"The node has {len(values)} {side}s, and the function has {len(formals)}."
        return Problem(rules.WRONG_ARITY, message, f"Give the node the {side}s that the function has.")
    assert step.inferred
    op = step.inferred.op
    parameters = op.inputs if side == "input" else op.outputs
    types = [value.type or "" if value else "" for value in values]
    match misfit.kind:
        case MisfitKind.WRONG_COUNT:
            least, most = arity.bounds(parameters)
            allowed = f"at least {least}"
            if most is not None:
                allowed = f"{least} to {most}" if least < most else str(most)
            message = f"The node has {count(len(values), side)}, and the op has {allowed}: {op.signature}."
            remedy = None
            if op.origin != BUILTIN and most is not None and len(values) > most:
                remedy = f"Give the node at most {count(most, side)}"
                remedy += f", or have the op's maker make its last {side} variadic."
            return Problem(rules.WRONG_ARITY, message, remedy)
        case MisfitKind.NO_VALUES:
            return Problem(rules.WRONG_ARITY, "The node has neither inputs nor outputs.")
        case MisfitKind.LEFT_OUT:
            return Problem(rules.WRONG_ARITY, f"The node leaves out {side} {index}, which is not optional.")
        case MisfitKind.WRONG_TYPE:
            return type_not_taken("input", index, types[index], arity.at(parameters, index))
        case MisfitKind.MIXED_TYPES:
            first = misfit.earlier
            message = (
                f"Inputs {first} and {index} must have one type, and are {types[first]} and {types[index]}."
            )
            are_tensors = elements.is_tensor_type(types[first]) and elements.is_tensor_type(types[index])
            return Problem(rules.WRONG_TYPE, message, "Cast one to the other's type." if are_tensors else "")


def type_not_taken(side: str, index: int, kind: str, parameter: Parameter) -> Problem:
    """Say that the parameter of a node's input or output does not take the type `kind`."""
    value = f"{side.capitalize()} {index}"
    if elements.ANY not in parameter.types or not elements.is_tensor_type(kind):
        taken = some((name.replace(elements.ANY, "any tensor") for name in parameter.types), 6)
        # A Cast makes only one tensor from another.
        can_cast = elements.is_tensor_type(kind) and any(map(elements.is_tensor_type, parameter.types))
        remedy = (
            "Cast it to one of those types." if can_cast else "Give the node a value of one of those types."
        )
        return Problem(rules.WRONG_TYPE, f"{value} is {kind}, and the op takes {taken}.", remedy)
    first = releases.ANY_TAKES[elements.element_name(kind)]
    when = "in no release" if first == releases.NEVER else f"only from ONNX Runtime 1.{first}"
    remedy = f"Give the {side} another type" + (
        "." if first == releases.NEVER else ", or upgrade ONNX Runtime."
    )
    return Problem(rules.WRONG_TYPE, f"{value} is {kind}, which an untyped parameter takes {when}.", remedy)


def describe_types(inputs: Values, outputs: Values) -> str:
    """Write types as `(float, int64) -> (float)`, without the outputs if nothing is known of them."""
    left, right = (
        ", ".join(
            "none" if value is None else elements.element_name(value.type or "unknown") for value in side
        )
        for side in (inputs, outputs)
    )
    return f"({left}) -> ({right})" if any(value and value.type for value in outputs) else f"({left})"
