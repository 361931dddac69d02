"""A model's local functions: what ORT refuses in each, even if nothing calls it, and in a call."""

import graphlib
from collections.abc import Iterator

from ortintrospect._features.check.declarations import broken, repeated
from ortintrospect._features.check.uses import NodeSpec
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import Function, Model, Node
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import arity, releases
from ortintrospect._util import count
from ortintrospect.schema import BUILTIN, qualify

Key = tuple[str, str, str]


def key(function: Function) -> Key:
    return function.domain, function.name, function.overload


def title(function: Function) -> str:
    name = qualify(function.domain, function.name)
    return f"{name}:{function.overload}" if function.overload else name


def problems(model: Model, catalog: Catalog, called: set[Key], release: int) -> Iterator[Problem]:
    """Of two functions with one name, ORT looks only at the last."""
    for name in repeated(map(title, model.functions)):
        yield broken(f"The function {name} is defined twice.", sure=release >= releases.VALIDATES_FUNCTIONS)
    functions = {key(function): function for function in model.functions}
    for function in functions.values():
        yield from _signature(function)
        yield from _imports(function, release)
        if key(function) not in called:  # The walk has said more about the others.
            yield from _counts(function, catalog, release)
    calls = {
        name: {(node.domain, node.op_type, node.overload) for node in _nodes(function)}
        for name, function in functions.items()
        if name not in called
    }
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        message = f"The function {title(functions[error.args[1][0]])} calls itself."
        yield broken(message, sure=release >= releases.REFUSES_UNUSED_RECURSION)


def _nodes(function: Function) -> Iterator[Node]:
    return (node for graph in function.body.all_graphs() for node in graph.nodes)


def _signature(function: Function) -> Iterator[Problem]:
    body, defined = function.body, {name for node in _nodes(function) for name in node.outputs}
    if not all(value.name for value in (*body.inputs, *body.outputs)):
        yield broken(f"An input or output of the function {title(function)} has no name.")
    for name in repeated(value.name for value in body.outputs):
        yield broken(f"The function {title(function)} has the output {name} twice.")
    for name in (value.name for value in body.outputs if value.name not in defined):
        yield broken(f"No node of the function {title(function)} defines its output {name}.")


def _imports(function: Function, release: int) -> Iterator[Problem]:
    """Here `ai.onnx` is no alias."""
    imports = dict(function.imports)
    for domain in dict.fromkeys("ai.onnx" if node.has_alias else node.domain for node in _nodes(function)):
        if domain not in imports:
            message = f'The function {title(function)} uses the domain "{domain}", and does not import it.'
            yield Problem(rules.OP_NOT_IN_OPSET, message, "Add the domain to the function's `opset_import`.")
    for domain, opset in function.imports:
        if opset < 1:
            message = f"The function {title(function)} imports opset {opset} of {domain or 'ai.onnx'}."
            sure = release >= releases.VALIDATES_FUNCTIONS
            yield Problem(rules.UNSUPPORTED_VERSION, message, "Import an opset of 1 or more.", sure)


def _counts(function: Function, catalog: Catalog, release: int) -> Iterator[Problem]:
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
                message = (
                    f"In the function {title(function)}, a node of {op.name} has {count(len(names), word)}."
                )
                yield Problem(
                    rules.WRONG_ARITY, message, sure=is_surplus or release >= releases.VALIDATES_FUNCTIONS
                )


def call_problems(function: Function, use: NodeSpec, model: Model, *, nested: bool) -> Iterator[Problem]:
    body = function.body
    for word, values, formals in (
        ("inputs", use.inputs, body.inputs),
        ("outputs", use.outputs, body.outputs),
    ):
        if len(values) > len(formals):
            message = f"The node has {len(values)} {word}, and the function has {len(formals)}."
            yield Problem(rules.WRONG_ARITY, message)
    if function.domain not in model.opsets and not nested:
        message = f"The model does not import the function's domain, {function.domain}."
        yield Problem(rules.OP_NOT_IN_OPSET, message, rules.MISSING_OPSET_IMPORT.remedy)
