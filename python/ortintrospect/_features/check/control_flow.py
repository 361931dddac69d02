"""How If, Loop and Scan pass values to their subgraphs, and take values from them."""

from collections.abc import Iterator, Mapping, Sequence

from ortintrospect._features.check.uses import Known, load
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import Graph, Node, ValueInfo
from ortintrospect._util import count

OPS = ("If", "Loop", "Scan")

Types = Sequence[str | None]


def dead_branch(node: Node, given: Sequence[Known | None]) -> str | None:
    condition = given[0] if given and node.qualified_name == "If" else None
    if condition and condition.constant and (tensor := load(condition.constant)):
        return "else_branch" if any(tensor.data) else "then_branch"
    return None


def arguments(node: Node, opset: int | None, given: Sequence[Known | None]) -> Types:
    """The types that the node gives to each of its subgraphs."""
    types = [value and value.type.type for value in given]
    if node.op_type == "Loop":
        return ["tensor(int64)", types[1] if len(types) > 1 else None, *types[2:]]
    if node.op_type == "Scan":
        return types[1:] if opset == 8 else types
    return []


def problems(
    node: Node, name: str, graph: Graph, given: Types, returned: Types, expected: Types
) -> list[Problem]:
    """For the subgraph in the attribute `name`.

    `expected` has the types of the node's outputs, as declared or as an earlier branch returned them.
    """
    return [*_inputs(name, graph, given), *_outputs(node, name, given, returned, expected)]


def outer_problems(graph: Graph, outer: Mapping[str, Known | None]) -> Iterator[Problem]:
    """A subgraph may declare a value that it reads from outside, but only with the type that it has there."""
    declared = {value.name: value.type for value in graph.values}
    for name in graph.outer_names:
        actual = known.type.type if (known := outer.get(name)) else None
        if actual and declared.get(name) not in (None, actual):
            message = f"The graph {graph.name} declares {name} as {declared[name]}, and it is {actual}."
            yield Problem(rules.WRONG_TYPE, message, sure=any(name in node.inputs for node in graph.nodes))


def _parameters(graph: Graph, number: int) -> Sequence[ValueInfo]:
    """The inputs that take `number` arguments. Those with an initializer may all be left out."""
    if len(graph.inputs) == number:
        return graph.inputs
    optional = {weight.name for weight in graph.weights}
    return [value for value in graph.inputs if value.name not in optional]


def _inputs(name: str, graph: Graph, types: Types) -> Iterator[Problem]:
    formals = _parameters(graph, len(types))
    if len(formals) != len(types):
        message = f"Its {name} has {count(len(formals), 'input')}, and is given {len(types)}."
        yield Problem(rules.WRONG_ARITY, message, "Give the subgraph one input for each value that it gets.")
        return
    for formal, given in zip(formals, types, strict=True):
        if formal.type and given and formal.type != given:
            message = f"Its {name} declares the input {formal.name} as {formal.type}, and is given {given}."
            yield Problem(rules.WRONG_TYPE, message)


def _outputs(node: Node, name: str, given: Types, returned: Types, expected: Types) -> Iterator[Problem]:
    extra = 1 if node.op_type == "Loop" else 0  # the condition
    if len(returned) != len(node.outputs) + extra:
        message = (
            f"Its {name} has {count(len(returned), 'output')}, and must have {len(node.outputs) + extra}."
        )
        yield Problem(
            rules.WRONG_ARITY, message, "Give the subgraph one output for each that the node needs."
        )
        return
    carried = given[2:] if node.op_type == "Loop" else []
    if len(carried) > len(node.outputs):
        message = (
            f"The node carries {count(len(carried), 'value')}, and has {count(len(node.outputs), 'output')}."
        )
        yield Problem(rules.WRONG_ARITY, message)
    for index, (found, declared) in enumerate(zip(returned[extra:], expected, strict=True)):
        wanted = declared or (carried[index] if index < len(carried) else None)
        if (
            found
            and wanted
            and found != wanted
            and found.startswith("tensor(")
            and wanted.startswith("tensor(")
        ):
            yield Problem(rules.WRONG_TYPE, f"Output {index} must be {wanted}, and its {name} gives {found}.")
