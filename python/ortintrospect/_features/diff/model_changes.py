"""Comparing two models: metadata, inputs, outputs, opsets and op counts."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import cast

from ortintrospect._features.diff import interface_changes
from ortintrospect._lint import diff_rules as rules
from ortintrospect._model import SUFFIXES, Model, ModelLike, header_of, is_model, on_disk
from ortintrospect.errors import InputError
from ortintrospect.findings import Finding, Report
from ortintrospect.schema import qualify

_SHOWN = 80  # characters of a value
_CONTEXT = 20  # of those, before the first that differs
_NOT_COMPARED = "the weights, the nodes' attributes and how the nodes are connected"


def compare(old: object, new: object, model: ModelLike | None = None) -> Report:
    """At least one of the two is a model. `model` is `--model`, which has no meaning here."""
    if model is not None:
        raise InputError(
            f"{_label(old if is_model(old) else new)} is a model, and --model is for comparing libraries.",
            "Give two libraries as OLD and NEW, or leave out --model to compare two models.",
        )
    with on_disk(_as_model(old, new)) as before, on_disk(_as_model(new, old)) as after:
        findings = (
            *interface_changes.compare(before, after),
            *_header(before, after),
            *_entries(before.metadata, after.metadata),
            *_opsets(before, after),
            *_op_counts(before, after),
        )
    checked = (
        f"{after.name}: metadata, inputs, outputs, opsets and op counts, against the earlier {before.name}"
    )
    return Report(tuple(_placed(each, after) for each in findings), (checked,), (_NOT_COMPARED,))


def _placed(finding: Finding, model: Model) -> Finding:
    """A note only lists a change, so there is nothing to fix."""
    return replace(finding, subject=model.name, remedy="" if finding.severity == "note" else finding.remedy)


def _as_model(target: object, other: object) -> ModelLike:
    is_missing = _label(target).lower().endswith(SUFFIXES) and not os.path.exists(_label(target))
    if is_model(target) or is_missing:  # Reading says that it is missing.
        return cast(ModelLike, target)
    raise InputError(
        f"{_label(other)} is a model and {_label(target)} is not, so they cannot be compared.",
        "Give two models, or two libraries. `ortintrospect check MODEL --lib LIB` tries the two together.",
    )


def _label(target: object) -> str:
    return os.fsdecode(target) if isinstance(target, str | os.PathLike) else f"The {type(target).__name__}"


def _header(old: Model, new: Model) -> Iterator[Finding]:
    before, after = ({**header_of(model), "graph_description": model.graph_doc} for model in (old, new))
    if old.format == new.format:  # An .ort file does not keep it.
        before["graph_name"], after["graph_name"] = old.graph.name, new.graph.name
    for name, was in before.items():
        if was != (now := after[name]):
            change = f"was {was}, and is now {now}" if isinstance(was, int) else _change(was, str(now))
            yield rules.METADATA_CHANGED.finding(f"The {name.replace('_', ' ')} {change}.")


def _entries(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[Finding]:
    for key, was in old.items():
        if key not in new:
            yield rules.METADATA_REMOVED.finding(f"The entry {key} is gone. It was {_excerpt(was)}.")
        elif was != new[key]:
            yield rules.METADATA_CHANGED.finding(f"The entry {key} {_change(was, new[key])}.")
    for key, now in new.items():
        if key not in old:
            yield rules.METADATA_CHANGED.finding(f"The entry {key} is new: {_excerpt(now)}.")


def _change(was: str, now: str) -> str:
    """Long values are shown where they start to differ."""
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


diff_models = compare
