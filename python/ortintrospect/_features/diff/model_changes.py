"""Comparing two models: inputs, outputs, metadata, opsets and op counts.

An error is a change that can break a program that ran the old model.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import cast

from ortintrospect._analysis import overridable_names, shapes_conflict
from ortintrospect._binary import MODEL_SUFFIXES
from ortintrospect._lint import Collector, diff_rules as rules
from ortintrospect._model import Model, ModelLike, Shape, ValueInfo, header_of, is_model, on_disk
from ortintrospect.errors import InputError
from ortintrospect.findings import Check, Finding, Report
from ortintrospect.schema import qualify
from ortintrospect.values import TensorType

_SHOWN = 80  # characters of a value
_CONTEXT = 20  # of those, before the first that differs


def diff_models(old: object, new: object, model: ModelLike | None = None) -> Report:
    """Compare two models. It is an error if only one side is a model, or if `model` is given."""
    if model is not None:
        raise InputError(
            f"{_label(old if is_model(old) else new)} is a model, and --model is for comparing libraries.",
            "Give two libraries as OLD and NEW, or leave out --model to compare two models.",
        )
    with on_disk(_as_model(old, new)) as before, on_disk(_as_model(new, old)) as after:
        findings = [
            *_inputs(before, after),
            *_outputs(before, after),
            *_header(before, after),
            *_metadata(before.metadata, after.metadata),
            *_opsets(before, after),
            *_op_counts(before, after),
        ]
    report = Collector()
    for finding in findings:
        remedy = "" if finding.severity == "note" else finding.remedy  # A note has nothing to fix.
        report.add(replace(finding, subject=after.name, remedy=remedy))
    report.done(
        f"{after.name}: metadata, inputs, outputs, opsets and op counts, against the earlier {before.name}"
    )
    report.skip(Check.NODES, what="the weights, the nodes' attributes and how the nodes are connected")
    return report.report()


def _as_model(target: object, other: object) -> ModelLike:
    """Return one side of the comparison, or raise if only the `other` side is a model."""
    is_missing = _label(target).lower().endswith(MODEL_SUFFIXES) and not os.path.exists(_label(target))
    if is_model(target) or is_missing:  # Reading says that it is missing.
        return cast(ModelLike, target)
    raise InputError(
        f"{_label(other)} is a model and {_label(target)} is not, so they cannot be compared.",
        "Give two models, or two libraries. `ortintrospect check MODEL --lib LIB` tries the two together.",
    )


def _label(target: object) -> str:
    return os.fsdecode(target) if isinstance(target, str | os.PathLike) else f"The {type(target).__name__}"


def _inputs(old: Model, new: Model) -> Iterator[Finding]:
    before, required = ({value.name: value for value in model.inputs} for model in (old, new))
    overridable = overridable_names(new, new.graph)
    accepted = required | {value.name: value for value in new.graph.inputs if value.name in overridable}
    for name, was in before.items():
        if (now := accepted.get(name)) is None:
            yield rules.INPUT_BROKEN.finding(f"The input {name} is gone. It was {_type(was)}.")
            continue
        if was != now:
            is_broken = not _takes_type(now, was) or not _takes_shape(now.shape, was.shape)
            rule = rules.INPUT_BROKEN if is_broken else rules.INTERFACE_CHANGED
            yield rule.finding(f"The input {name} was {_type(was)}, and is now {_type(now)}.")
        if name not in required:
            yield rules.INTERFACE_CHANGED.finding(f"The input {name} now has a default.")
    for name, now in required.items():
        if name not in before and (now.type or "").startswith("optional("):
            yield rules.INTERFACE_CHANGED.finding(f"The input {name} is new: {_type(now)}.")
        elif name not in before:
            yield rules.INPUT_BROKEN.finding(f"The input {name} is newly required: {_type(now)}.")
    if before.keys() == required.keys() and list(before) != list(required):
        yield rules.INTERFACE_CHANGED.finding(f"The inputs are in another order: {', '.join(required)}.")


def _outputs(old: Model, new: Model) -> Iterator[Finding]:
    before, after = ({value.name: value for value in model.outputs} for model in (old, new))
    for name, was in before.items():
        if (now := after.get(name)) is None:
            yield rules.OUTPUT_BROKEN.finding(f"The output {name} is gone. It was {_type(was)}.")
        elif was != now:
            # An output's shape may be declared more loosely than it is, so only a conflict is a break.
            is_broken = not _takes_type(was, now) or shapes_conflict(was.shape, now.shape)
            rule = rules.OUTPUT_BROKEN if is_broken else rules.INTERFACE_CHANGED
            yield rule.finding(f"The output {name} was {_type(was)}, and is now {_type(now)}.")
    for name, now in after.items():
        if name not in before:
            yield rules.INTERFACE_CHANGED.finding(f"The output {name} is new: {_type(now)}.")
    if before.keys() <= after.keys() and list(before) != list(after)[: len(before)]:
        yield rules.OUTPUT_BROKEN.finding(
            f"The outputs are in another order, which a run of all of them returns: {', '.join(after)}."
        )


def _type(value: ValueInfo) -> TensorType:
    return TensorType(value.type, value.shape)


def _takes_type(taker: ValueInfo, given: ValueInfo) -> bool:
    """Whether a value of `given`'s type fits `taker`. A type that is not declared fits any."""
    return given.type is None or taker.type in (None, given.type, f"optional({given.type})")


def _takes_shape(taker: Shape | None, given: Shape | None) -> bool:
    """Whether every tensor that fits `given` fits `taker`."""
    if taker is None or given is None:
        return taker is None
    return len(taker) == len(given) and all(
        a == b or not _is_fixed(a) for a, b in zip(taker, given, strict=True)
    )


def _is_fixed(dimension: int | str | None) -> bool:
    """Whether a dimension has one size. Some exporters write -1 for an open one, and ORT takes it so."""
    return isinstance(dimension, int) and dimension >= 0


def _header(old: Model, new: Model) -> Iterator[Finding]:
    before, after = ({**header_of(model), "graph_description": model.graph_doc} for model in (old, new))
    if old.format == new.format:  # An .ort file does not keep it.
        before["graph_name"], after["graph_name"] = old.graph.name, new.graph.name
    for name, was in before.items():
        if was != (now := after[name]):
            change = f"was {was}, and is now {now}" if isinstance(was, int) else _change(was, str(now))
            yield rules.METADATA_CHANGED.finding(f"The {name.replace('_', ' ')} {change}.")


def _metadata(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[Finding]:
    for key, was in old.items():
        if key not in new:
            yield rules.METADATA_REMOVED.finding(f"The entry {key} is gone. It was {_excerpt(was)}.")
        elif was != new[key]:
            yield rules.METADATA_CHANGED.finding(f"The entry {key} {_change(was, new[key])}.")
    for key, now in new.items():
        if key not in old:
            yield rules.METADATA_CHANGED.finding(f"The entry {key} is new: {_excerpt(now)}.")


def _change(was: str, now: str) -> str:
    """Describe the change of a text. Long texts are quoted from where they start to differ."""
    pairs = enumerate(zip(was, now, strict=False))
    same = next((index for index, (a, b) in pairs if a != b), min(len(was), len(now)))
    start = max(same - _CONTEXT, 0) if max(len(was), len(now)) > _SHOWN else 0
    return f"was {_excerpt(was, start)}, and is now {_excerpt(now, start)}"


def _excerpt(text: str, start: int = 0) -> str:
    before, after = "..." if start else "", "..." if len(text) > start + _SHOWN else ""
    return f'{before}"{text[start : start + _SHOWN]}"{after}' if text else "empty"


def _opsets(old: Model, new: Model) -> Iterator[Finding]:
    if old.ir_version != new.ir_version:
        yield rules.OPSET_CHANGED.finding(
            f"The IR version was {old.ir_version}, and is now {new.ir_version}."
        )
    for domain in sorted({*old.opsets, *new.opsets}):
        was, now, name = old.opsets.get(domain), new.opsets.get(domain), domain or "ai.onnx"
        if was is None:
            yield rules.OPSET_CHANGED.finding(f"The import of {name} is new, at opset {now}.")
        elif now is None:
            yield rules.OPSET_CHANGED.finding(f"The import of {name} is gone. It was at opset {was}.")
        elif was != now:
            yield rules.OPSET_CHANGED.finding(f"The opset of {name} was {was}, and is now {now}.")


def _op_counts(old: Model, new: Model) -> Iterator[Finding]:
    before, after = (
        {(domain, op): number for domain, ops in model.op_counts.items() for op, number in ops.items()}
        for model in (old, new)
    )
    for key in sorted({*before, *after}):
        if (was := before.get(key, 0)) != (now := after.get(key, 0)):
            message = f"The number of nodes was {was:,}, and is now {now:,}."
            yield rules.OP_COUNT_CHANGED.finding(message, op=qualify(*key))
