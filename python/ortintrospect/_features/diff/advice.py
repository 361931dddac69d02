"""What to do about a change. The rules advise the keeper of a contract; a receiver needs other advice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ortintrospect._lint import diff_rules as rules
from ortintrospect.findings import Finding

REWRITE = "write the contract again with `ortintrospect scan LIB -o FILE`"

_STAY = "Stay on the old library, or change the models that this affects."
_FOR_RECEIVER = {
    rules.RUNTIME_RAISED.id: "Use that release of ONNX Runtime or a later one, or stay on the old library.",
    rules.SHAPE_FUNCTION_REMOVED.id: "Where the shapes matter, declare them in the model.",
}


def for_receiver(finding: Finding) -> Finding:
    """For someone who can change neither the library nor a contract."""
    remedy = "" if finding.severity == "note" else _FOR_RECEIVER.get(finding.rule, _STAY)
    return replace(finding, remedy=remedy)


def specific(finding: Finding) -> str:
    """Its remedy, less the part that `general` gives once for all."""
    return finding.remedy.removesuffix(rules.ACCEPT).removesuffix(rules.RECORD).removesuffix(_STAY).rstrip()


def general(findings: Sequence[Finding], rewrite: str, has_model: bool) -> Iterator[str]:
    """`rewrite` says how this reader updates a contract."""
    if any(finding.remedy.endswith(rules.ACCEPT) for finding in findings):
        yield f"If the break is intended, {rewrite}."
    elif any(finding.remedy == rules.RECORD for finding in findings):
        yield f"To keep these changes from now on, {rewrite}."
    if any(finding.remedy == _STAY for finding in findings):
        if has_model:
            yield "Stay on the old library for this model, or change the nodes named above."
        else:
            yield f"{_STAY} --model MODEL shows only what affects one model."
