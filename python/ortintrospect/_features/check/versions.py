"""The IR version and the opsets that a release must support to load a model."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from ortintrospect._features.check.libraries import REMOVE_IMPORT
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import (
    Model,
    Node,
    canonical_domain,
    is_standard_domain,
    needs_of_initializers,
    unrelated_model,
)
from ortintrospect._runtime import Catalog, OrtClient, recorded
from ortintrospect._semantics import LAST_CUSTOM_OPSET, releases
from ortintrospect.library import Library

_STANDARD_NODE = Node("", "", "Identity", ("x",), ("y",))


class Version(NamedTuple):
    """The IR version of a model, or one of its opsets."""

    domain: str | None  # None: the IR version
    number: int

    def __str__(self) -> str:
        if self.domain is None:
            return f"IR version {self.number}"
        return f"opset {self.number} of {self.domain or 'ai.onnx'}"

    def is_read_by(self, release: int) -> bool:
        """Whether a recorded release supports it."""
        limits = recorded.limits()[release]
        newest = limits.ir_version if self.domain is None else limits.opsets.get(self.domain, self.number)
        return self.number <= newest

    def first_release(self) -> int | None:
        return next(filter(self.is_read_by, recorded.limits()), None)


def needed_versions(
    model: Model, libraries: Sequence[Library], builtin_domains: Container[str]
) -> dict[Version, bytes]:
    """List the versions that ORT checks, each with a tiny model that it refuses if it lacks that.

    `builtin_domains` are those in which the model uses one of ORT's own ops. An .ort file has none of these.
    """
    if model.format != "onnx":
        return {}
    trials = {Version(None, model.ir_version): unrelated_model(ir_version=model.ir_version)}
    # Every import is checked, also one that a later one replaces. There is no limit for the alias ai.onnx,
    # and a library raises the limit of its domain.
    raised = {domain for library in libraries for domain in library.domains}
    for domain, opset in chain(model.imports, *(function.imports for function in model.functions)):
        if is_standard_domain(domain) and (
            domain not in raised or (not domain and opset > LAST_CUSTOM_OPSET)
        ):
            trials[Version(domain, opset)] = unrelated_model(imports=((domain, opset),))
    # Even then, ORT does not find its own ops at an opset that it does not know.
    for domain, opset in model.opsets.items():
        if domain in builtin_domains:
            imports, node = ((domain or "ai.onnx", opset),), None if domain else _STANDARD_NODE
            trials.setdefault(Version(domain, opset), unrelated_model(imports=imports, node=node))
    return trials


def absent_versions(model: Model) -> Iterator[Problem]:
    if model.format == "onnx" and not model.has_ir_version:
        yield Problem(rules.UNSUPPORTED_VERSION, "The model has no IR version.", "Set its `ir_version`.")
    if model.format == "onnx" and not model.imports:
        yield Problem(rules.UNSUPPORTED_VERSION, "The model imports no opset.", "Fill its `opset_import`.")


def unsupported(
    model: Model,
    trials: Mapping[Version, bytes],
    catalog: Catalog,
    ort: OrtClient | None,
    lower_ir_version: int | None,
) -> list[Problem]:
    """Find the versions that the catalog's release lacks, or else the types.

    `ort` is given if that is the installed release, which then judges the `trials` of `needed_versions`.
    `lower_ir_version` is one with which the model would need nothing else.
    """
    if ort:
        lacking = [version for version, trial in trials.items() if not ort.loads(trial)]
    else:
        lacking = [version for version in trials if not version.is_read_by(catalog.release)]
    if not lacking and catalog.release in recorded.limits():
        return list(_unsupported_types(model, catalog.release))
    runtime = f"ONNX Runtime {catalog.runtime_version}"
    return [_unsupported_version(model, each, runtime, lower_ir_version) for each in lacking]


def _unsupported_version(
    model: Model, version: Version, runtime: str, lower_ir_version: int | None
) -> Problem:
    message, remedy = f"{runtime} does not support {version}.", dict(_idle_imports(model)).get(version)
    if first := version.first_release():
        message += f" That needs ONNX Runtime 1.{first}."
        remedy = remedy or f"Use ONNX Runtime 1.{first} or later, or export the model for an older version."
    if version.domain is None and lower_ir_version:
        message += f" Nothing else was seen in the way, so it should load with IR version {lower_ir_version}."
        remedy = (
            f"Run `ortintrospect model set MODEL --ir-version {lower_ir_version}`, or upgrade ONNX Runtime."
        )
    return Problem(rules.UNSUPPORTED_VERSION, message, remedy)


def release_for_types(model: Model) -> tuple[int, str]:
    """Give the first release that takes the types of the inputs, outputs and initializers, and its reason.

    It is `releases.NEVER` if no known one does. A release reads an initializer if its ONNX has the type. It
    may take that as an input only later.
    """
    needs = [(0, "")]
    for need in needs_of_initializers(model):
        needs.append((Version(None, need.number).first_release() or 0, need.feature))
    for value in (*model.graph.inputs, *model.graph.outputs):
        for word in releases.TENSORS_OF.keys() & re.findall(r"\w+", value.type or ""):
            needs.append((releases.TENSORS_OF[word], f"values of the type {word}"))
    return max(needs)


def _unsupported_types(model: Model, release: int) -> Iterator[Problem]:
    """Find that a recorded release lacks a type of the inputs, outputs or initializers."""
    first, feature = release_for_types(model)
    message = f"ONNX Runtime 1.{release} does not support {feature}."
    if first == releases.NEVER:
        remedy = "Give the model's inputs and outputs other types."
        yield Problem(rules.UNSUPPORTED_VERSION, f"{message} No known release does.", remedy)
    elif first > release:
        remedy = f"Use ONNX Runtime 1.{first} or later."
        yield Problem(rules.UNSUPPORTED_VERSION, f"{message} That needs ONNX Runtime 1.{first}.", remedy)


def _idle_imports(model: Model) -> Iterator[tuple[Version, str]]:
    """List the imports that serve no node, in the model or in a function, each with its remedy."""
    # ORT inlines a function's nodes, which then need the model's import too.
    used = {(domain, model.opsets.get(domain)) for domain in model.op_counts}
    for function in model.functions:
        nodes = (node for graph in function.body.all_graphs() for node in graph.nodes)
        used.update((node.domain, function.opsets.get(node.domain)) for node in nodes)
    for imports in (model.imports, *(function.imports for function in model.functions)):
        for name, opset in imports:
            if (canonical_domain(name), opset) not in used:
                remedy = REMOVE_IMPORT if len(imports) > 1 else "Import a lower opset: no node uses this one."
                yield Version(canonical_domain(name), opset), remedy
