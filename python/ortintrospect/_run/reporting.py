"""The report of running a library's kernels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ortintrospect._run import reproduction
from ortintrospect._run.faults import Fault, describe
from ortintrospect._run.op_run import OpRun
from ortintrospect._util.elements import element_name
from ortintrospect._util.source import Source
from ortintrospect._util.text import count
from ortintrospect.findings import Finding, Report
from ortintrospect.schema import Op


def report(results: Sequence[OpRun], file: Source, runtime: str, seed: int) -> Report:
    """`file` is the library as ORT loaded it, and must still exist."""
    ran = [_name(each.op, index) for each in results for index in each.runs]
    total = count(sum(len(each.runs) + len(each.skipped) for each in results), "kernel")
    checked = f"ran {len(ran)} of {total} in {runtime}, with seed {seed}: {_listed(ran)}"
    return Report(tuple(findings(results, file)), (checked,) if ran else (), tuple(gaps(results)))


def findings(results: Sequence[OpRun], file: Source) -> list[Finding]:
    return [
        _finding(each.op, fault, file, on_sample=rule in each.evidence.on_sample)
        for each in results
        for rule, fault in each.evidence.faults.items()
    ]


def gaps(results: Sequence[OpRun]) -> Iterator[str]:
    names: dict[tuple[str, str], list[str]] = {}
    for each in results:
        for index, why in each.skipped.items():
            names.setdefault(("running", why), []).append(_name(each.op, index))
        for index, run in each.runs.items():
            for what, why in run.gaps:
                names.setdefault((f"{what} of", why), []).append(_name(each.op, index))
    return (f"{what} {_listed(kernels)}: {why}" for (what, why), kernels in names.items())


def _finding(op: Op, fault: Fault, file: Source, on_sample: bool) -> Finding:
    assert op.source
    finding = fault.rule.finding(describe(fault, file), op=op.qualified_name)
    if on_sample:
        finding = replace(finding, severity="error", message=f"{finding.message} This shows on your input.")
    return replace(finding, reproduction=reproduction.script(fault, op))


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
