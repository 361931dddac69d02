"""The rules that belong to no one command."""

from ortintrospect._runtime import installed_runtime
from ortintrospect._util import last_words
from ortintrospect.errors import Error
from ortintrospect.findings import Finding, Rule

RULES = (
    BROKEN_RUNTIME := Rule(
        "broken-runtime",
        "warning",
        "ONNX Runtime is installed but does not work, so nothing was confirmed in it.",
        "Reinstall onnxruntime, with a numpy that suits it.",
    ),
    OVERLAPPING_RUNTIMES := Rule(
        "overlapping-runtimes",
        "warning",
        "Two builds of ONNX Runtime are installed in one folder. The later one hides the other's providers.",
        "Uninstall both, then install one. Uninstalling only one removes files that the other needs.",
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


def overlapping_runtimes() -> list[Finding]:
    found = installed_runtime.find_overlap()
    return [OVERLAPPING_RUNTIMES.finding(found.cause, remedy=found.remedy)] if found else []
