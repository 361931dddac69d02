"""What only the installed ONNX Runtime can say about a model."""

from collections.abc import Container, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import Model, Node, is_standard_domain, unrelated_model
from ortintrospect._process import LoadModel, Session
from ortintrospect._runtime import OrtClient, OrtFailure, tidy
from ortintrospect._semantics import LAST_CUSTOM_OPSET, Providers
from ortintrospect._util import Permissions
from ortintrospect.library import Library

_STANDARD_NODE = Node("", "", "Identity", ("x",), ("y",))


class LoadAttempt(NamedTuple):
    failure: str | None  # a sentence
    remedy: str | None = None
    providers: Sequence[str] = ()  # those that started


def version_problems(
    ort: OrtClient, model: Model, libraries: Sequence[Library], builtin_domains: Container[str]
) -> Iterator[Problem]:
    """ORT tells its limits only by refusing, so it is given a tiny model for each version.

    `builtin_domains` are those in which the model uses one of ORT's own ops.
    """
    if not model.has_ir_version:
        yield Problem(rules.UNSUPPORTED_VERSION, "The model has no IR version.", "Set its `ir_version`.")
    if not model.imports:
        yield Problem(rules.UNSUPPORTED_VERSION, "The model imports no opset.", "Fill its `opset_import`.")
    if not ort.works:
        return
    trials = {f"IR version {model.ir_version}": unrelated_model(ir_version=model.ir_version)}
    # Every import is checked, also one that a later one replaces. There is no limit for the alias ai.onnx,
    # and a library raises the limit of its domain.
    raised = {domain for library in libraries for domain in library.domains}
    for domain, opset in chain(model.imports, *(function.imports for function in model.functions)):
        if is_standard_domain(domain) and (
            domain not in raised or (not domain and opset > LAST_CUSTOM_OPSET)
        ):
            trials[f"opset {opset} of {domain or 'ai.onnx'}"] = unrelated_model(imports=((domain, opset),))
    # Even then, ORT does not find its own ops at an opset that it does not know.
    for domain, opset in model.opsets.items():
        if domain in builtin_domains:
            imports, node = ((domain or "ai.onnx", opset),), None if domain else _STANDARD_NODE
            trials.setdefault(
                f"opset {opset} of {domain or 'ai.onnx'}", unrelated_model(imports=imports, node=node)
            )
    for version, trial in trials.items():
        if not ort.loads(trial):
            yield Problem(rules.UNSUPPORTED_VERSION, f"{ort.name} does not support {version}.")


def load(
    ort: OrtClient,
    model: Model,
    libraries: Sequence[Library],
    providers: Providers,
    permissions: Permissions | None,
) -> LoadAttempt:
    """Load the model in a worker. With `permissions` it is confined, and may raise `BlockedError`."""
    session = Session(
        model.path, providers, list(map(ort.file_of, libraries)), model.format == "ort", permissions
    )
    # In a child, or a run that is forked from the worker later would lack the library's threads.
    result, _ = ort.call_in_child(LoadModel(session))
    if isinstance(result, OrtFailure):
        if result.ending is None:
            return LoadAttempt(f"{ort.name} refuses the model: {tidy(result.message)}")
        if result.timed_out:
            remedy = "If it is only slow, raise the timeout."
            return LoadAttempt(
                f"{ort.name} takes over {ort.timeout:g} seconds {result.ending.activity}.", remedy
            )
        return LoadAttempt(f"{ort.name} ends with {result.ending.how} while {result.ending.activity}.")
    return LoadAttempt(None, providers=result)
