"""The rules that belong to no one command."""

from ortintrospect._util.text import last_words
from ortintrospect.errors import Error
from ortintrospect.findings import Finding, Rule

RULES = (
    BROKEN_RUNTIME := Rule(
        "broken-runtime",
        "warning",
        "ONNX Runtime is installed but does not work, so nothing was confirmed in it.",
        "Reinstall onnxruntime, with a numpy that suits it.",
    ),
    UNUSED_WAIVER := Rule(
        "unused-waiver",
        "note",
        "A waiver matches no finding. It would hide the problem if that came back.",
        "Remove the waiver, or correct its op.",
    ),
)


def broken_runtime(error: Error) -> Finding:
    return BROKEN_RUNTIME.finding(error.cause + last_words(error.output), remedy=error.remedy)
