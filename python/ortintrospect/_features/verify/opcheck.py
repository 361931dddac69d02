"""`opcheck`: all that `verify --run` watches for, on one call of the user's and on variations of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ortintrospect._features.verify import run_report as reporting
from ortintrospect._fuzz import OpFuzzer, Sample, op_runners
from ortintrospect._lint import run_rules as rules
from ortintrospect._runtime import (
    INFERRED,
    Call,
    can_feed,
    choose_provider,
    describe_node,
    installed_runtime,
    require_loadable,
    to_arrays,
    to_test_values,
    type_of,
)
from ortintrospect._semantics import kernels
from ortintrospect.errors import InputError
from ortintrospect.findings import Report
from ortintrospect.library import Library
from ortintrospect.schema import Op
from ortintrospect.values import TensorType


class Arguments(NamedTuple):
    """As `run_op` takes them."""

    inputs: Sequence[object]
    attributes: Mapping[str, object]
    outputs: object
    provider: str | None
    opset: int | None


def check_call(library: Library, op: Op, given: Arguments, timeout: float | None, seed: int) -> Report:
    require_loadable(library)
    installed_runtime.require("opcheck")
    with op_runners(library, timeout, seed) as (runner,):
        return _check(runner, _to_call(op, given, runner.runner.ort.require_providers(library)))


def _check(runner: OpFuzzer, call: Call) -> Report:
    op, ort = call.op, runner.runner.ort
    result, run = runner.run_sample(Sample([call], is_fair=True, is_users_own=True))
    findings = reporting.findings([result], runner.runner.file)
    if run.base is None and not result.evidence.on_sample and run.obstacle:
        message = f"The call {call} did not run. {run.obstacle.complaint}"
        findings.append(rules.CALL_REFUSED.finding(message, op=op.qualified_name))
    checked = f"ran {op.qualified_name} on {call} in {ort.name}"
    if result.blocked:
        gaps = [f"variations of the call: it {blocked.describe()}" for blocked in result.blocked.values()]
    elif run.base:
        gaps = list(reporting.gaps([result]))
        checked += f", and on variations of that with seed {runner.seed}"
    else:
        gaps = ["variations of the call: it does not return"]
    about = tuple(replace(finding, subject=op.origin) for finding in findings)
    return Report(about, (checked,) if run.base or result.evidence.on_sample else (), tuple(gaps))


def _to_call(op: Op, given: Arguments, providers: Sequence[str]) -> Call:
    provider = choose_provider(op, given.provider, providers)
    values = to_arrays(op, given.inputs)
    attributes = to_test_values(op, given.attributes)
    node = describe_node(op, values, attributes, given.outputs, provider)
    types = [None if array is None else TensorType(type_of(array)) for array in values]
    kernel = kernels.choose(op, [provider], types, node.outputs)
    declared = [each.type for each in (*types, *node.outputs) if each and each.type]
    if kernel is None or not all(map(can_feed, declared)):
        raise InputError(
            f"No kernel of {op.qualified_name} can be run on ({', '.join(declared)}).",
            "Give numpy's own types, and outputs that suit the overload for those inputs.",
        )
    made = tuple((each.type or INFERRED) if each else None for each in node.outputs)
    return Call(op, kernel, tuple(values), made, node.attributes, opset=given.opset)
