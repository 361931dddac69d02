"""Checking the values that pass into and out of subgraphs and functions, and the functions' definitions."""

import graphlib
from collections.abc import Container, Iterator, Sequence

from ortintrospect._analysis import Step, function_title
from ortintrospect._features.check.graphs import broken, repeated
from ortintrospect._lint import Problem, check_rules as rules, misfit_problem
from ortintrospect._model import Function, Graph, Model, Node, ValueInfo
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import arity, releases
from ortintrospect._util import count, elements
from ortintrospect.schema import BUILTIN

_Types = Sequence[str | None]


def subgraph_problems(step: Step) -> Iterator[Problem]:
    """Check the inputs and outputs of each subgraph of an If, Loop or Scan against the node's."""
    node = step.node
    # The types of the node's outputs: as declared, or else as an earlier branch returned them.
    expected = [value.type if value else None for value in step.spec.outputs]
    for subgraph in step.subgraphs:
        given = [value.type for value in subgraph.arguments]
        if node.op_type == "Loop" and not any(node.inputs[1:2]):
            given[1] = None  # ORT does not type a condition that is left out.
        returned = [value.type for value in subgraph.returned]
        yield from _inputs(subgraph.attribute, subgraph.graph, given)
        yield from _outputs(node, subgraph.attribute, given, returned, expected)
        if len(returned) == len(expected):
            expected = [one or other for one, other in zip(expected, returned, strict=True)]


def _parameters(graph: Graph, number: int) -> Sequence[ValueInfo]:
    """Give the inputs that take `number` arguments. Those with an initializer may all be left out."""
    if len(graph.inputs) == number:
        return graph.inputs
    optional = {weight.name for weight in graph.weights}
    return [value for value in graph.inputs if value.name not in optional]


def _inputs(name: str, graph: Graph, types: _Types) -> Iterator[Problem]:
    formals = _parameters(graph, len(types))
    if len(formals) != len(types):
        message = f"Its {name} has {count(len(formals), 'input')}, and is given {len(types)}."
        yield Problem(rules.WRONG_ARITY, message, "Give the subgraph one input for each value that it gets.")
        return
    for formal, given in zip(formals, types, strict=True):
        if formal.type and given and formal.type != given:
            message = f"Its {name} declares the input {formal.name} as {formal.type}, and is given {given}."
            yield Problem(
                rules.WRONG_TYPE, message, f"Declare it as {given}, or give the node a {formal.type}."
            )


def _outputs(node: Node, name: str, given: _Types, returned: _Types, expected: _Types) -> Iterator[Problem]:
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
        yield Problem(
            rules.WRONG_ARITY, message, "Give the node and its body an output for each carried value."
        )
    for index, (found, declared) in enumerate(zip(returned[extra:], expected, strict=True)):
        wanted = declared or (carried[index] if index < len(carried) else None)
        if found != wanted and all(map(elements.is_tensor_type, (found, wanted))):
            yield Problem(rules.WRONG_TYPE, f"Output {index} must be {wanted}, and its {name} gives {found}.")


def call_problems(step: Step, function: Function) -> Iterator[Problem]:
    """Check a node that calls one of the model's functions."""
    if step.is_recursive:
        yield broken("The function calls itself.")
        return
    yield from (misfit_problem(step, misfit) for misfit in step.misfits)
    if function.domain not in step.scope.model.opsets and not step.scope.is_inlined:
        message = f"The model does not import the function's domain, {function.domain}."
        yield Problem(rules.OP_NOT_IN_OPSET, message, rules.MISSING_OPSET_IMPORT.remedy)
    for index, (declared, output) in enumerate(zip(step.spec.outputs, step.outputs, strict=True)):
        if declared and not declared.type and output.from_custom_op:
            message = (
                f"The type of output {index} comes from a custom op, which ONNX Runtime does not see"
                " when it infers a function's types, and the model does not declare it."
            )
            yield Problem(rules.UNTYPED_VALUE, message)


def function_problems(model: Model, catalog: Catalog, called: Container[int]) -> Iterator[Problem]:
    """Check the definitions of the functions, called or not. `called` has the `id` of those that are.

    Of two functions with one name, ORT looks only at the last.
    """
    release = catalog.release
    for name in repeated(map(function_title, model.functions)):
        yield broken(f"The function {name} is defined twice.", sure=release >= releases.VALIDATES_FUNCTIONS)
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    for function in functions.values():
        yield from _signature(function)
        yield from _imports(function, release)
        if id(function) not in called:  # The walk has said more about the others.
            yield from _counts(function, catalog, release)
    calls = {
        name: {(node.domain, node.op_type, node.overload) for node in _nodes(function)}
        for name, function in functions.items()
        if id(function) not in called
    }
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        message = f"The function {function_title(functions[error.args[1][0]])} calls itself."
        yield broken(message, sure=release >= releases.REFUSES_UNUSED_RECURSION)


def _nodes(function: Function) -> Iterator[Node]:
    return (node for graph in function.body.all_graphs() for node in graph.nodes)


def _signature(function: Function) -> Iterator[Problem]:
    body, defined = function.body, {name for node in _nodes(function) for name in node.outputs}
    if not all(value.name for value in (*body.inputs, *body.outputs)):
        yield broken(f"An input or output of the function {function_title(function)} has no name.")
    for name in repeated(value.name for value in body.outputs):
        yield broken(f"The function {function_title(function)} has the output {name} twice.")
    for name in (value.name for value in body.outputs if value.name not in defined):
        yield broken(f"No node of the function {function_title(function)} defines its output {name}.")


def _imports(function: Function, release: int) -> Iterator[Problem]:
    """Check the opsets that a function imports. Here `ai.onnx` is no alias."""
    imports = dict(function.imports)
    for domain in dict.fromkeys("ai.onnx" if node.has_alias else node.domain for node in _nodes(function)):
        if domain not in imports:
            message = (
                f'The function {function_title(function)} uses the domain "{domain}", and does not import it.'
            )
            yield Problem(rules.OP_NOT_IN_OPSET, message, "Add the domain to the function's `opset_import`.")
    for domain, opset in function.imports:
        if opset < 1:
            message = (
                f"The function {function_title(function)} imports opset {opset} of {domain or 'ai.onnx'}."
            )
            sure = release >= releases.VALIDATES_FUNCTIONS
            yield Problem(rules.UNSUPPORTED_VERSION, message, "Import an opset of 1 or more.", sure)


def _counts(function: Function, catalog: Catalog, release: int) -> Iterator[Problem]:
    """Check the numbers of inputs and outputs of the built-in nodes in a function that nothing calls."""
    for node in _nodes(function):
        op = catalog.get(node.domain, node.op_type, function.opsets.get(node.domain))
        if op is None or op.origin != BUILTIN:
            continue
        for word, parameters, names in (
            ("input", op.inputs, node.inputs),
            ("output", op.outputs, node.outputs),
        ):
            if not arity.fits(parameters, len(names)):
                is_surplus = word == "input" and len(names) > len(parameters)
                found = count(len(names), word)
                message = f"In the function {function_title(function)}, a node of {op.name} has {found}."
                yield Problem(
                    rules.WRONG_ARITY, message, sure=is_surplus or release >= releases.VALIDATES_FUNCTIONS
                )
