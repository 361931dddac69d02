"""The rules that belong to no one command."""

from ortintrospect.findings import Rule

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
