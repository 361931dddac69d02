"""The report of running a library's kernels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ortintrospect._fuzz import KernelFault, OpRun, describe, reproduction_script
from ortintrospect._util import Source, count, element_name
from ortintrospect.findings import Finding, Report
from ortintrospect.schema import Op


def report(results: Sequence[OpRun], file: Source, runtime: str, seed: int) -> Report:
    """`file` is the library as ORT loaded it, and must still exist."""
    ran = [_name(each.op, index) for each in results for index in each.runs]
    total = count(sum(len(each.op.kernels) for each in results), "kernel")
    checked = f"ran {len(ran)} of {total} in {runtime}, with seed {seed}: {_listed(ran)}"
    secrets = tuple(secret for each in results for secret in each.secrets)
    return Report(
        tuple(findings(results, file)), (checked,) if ran else (), tuple(gaps(results)), secrets=secrets
    )


def findings(results: Sequence[OpRun], file: Source) -> list[Finding]:
    return [_finding(each, fault, file) for each in results for fault in each.evidence.faults.values()]


def gaps(results: Sequence[OpRun]) -> Iterator[str]:
    names: dict[tuple[str, str], list[str]] = {}
    for each in results:
        for index, why in each.skipped.items():
            names.setdefault(("running", why), []).append(_name(each.op, index))
        for index, blocked in each.blocked.items():
            names.setdefault(("running", f"it {blocked.describe()}"), []).append(_name(each.op, index))
        for index, run in each.runs.items():
            for what, why in run.gaps:
                names.setdefault((f"{what} of", why), []).append(_name(each.op, index))
    return (f"{what} {_listed(kernels)}: {why}" for (what, why), kernels in names.items())


def _finding(result: OpRun, fault: KernelFault, file: Source) -> Finding:
    message, severity = describe(fault, file), fault.rule.severity
    if fault.rule in result.evidence.on_sample:
        severity = "error"
        message += " It also shows on the call or example that you gave." if fault.call.inputs else ""
    elif result.skipped and not result.runs:
        message += " No input that was tried works."
    finding = fault.rule.finding(message, op=result.op.qualified_name)
    return replace(finding, severity=severity, reproduction=reproduction_script(fault, result.op, file.entry))


def _name(op: Op, index: int) -> str:
    if len(op.kernels) == 1:
        return op.name
    kernel = op.kernels[index]
    words = [*dict.fromkeys(map(element_name, kernel.inputs))]
    if len(op.providers) > 1:
        words.append(kernel.provider.removesuffix("ExecutionProvider"))
    return f"{op.name}({' '.join(words)})"


def _listed(names: Iterable[str]) -> str:
    """An op that two domains share is named once."""
    return ", ".join(dict.fromkeys(names))
