"""The rules of `verify` for plugin execution providers, and for what a library takes from its host."""

from ortintrospect.findings import Rule

API_NOT_LINKED = Rule(
    "api-not-linked",
    "error",
    "The library uses `OrtGetApiBase` and links nothing that defines it. It loads only in a program that"
    " exports that symbol, and ONNX Runtime's Python package does not.",
    "Define `ORT_API_MANUAL_INIT` before including `onnxruntime_cxx_api.h` in every file, and call"
    " `Ort::InitApi` with the API that the entry point is given.",
    breaks_every_model=True,
)
OPS_DEPEND_ON_BUILD = Rule(
    "ops-depend-on-build",
    "note",
    "The library asks which providers ONNX Runtime has, so it may register other ops in another build. A scan"
    " always answers as the `onnxruntime` package does: Azure and the CPU.",
    "Register every kernel. ONNX Runtime ignores those for a provider that a session lacks.",
)
INCOMPLETE_PLUGIN = Rule(
    "incomplete-plugin",
    "error",
    "A plugin execution provider lacks `ReleaseEpFactory`, or its factory lacks a callback or a text that"
    " ONNX Runtime uses without a check. Registering it, or making a session with it, fails or crashes.",
    'Export `ReleaseEpFactory` as `extern "C"`, set the callback, and return no null text.',
    breaks_every_model=True,
)
PLUGIN_DOES_NOT_START = Rule(
    "plugin-does-not-start",
    "error",
    "A plugin execution provider offers a device, and then no session can be made with that device and the"
    " provider's default options.",
    "Offer only devices that work. If the provider needs options, waive this and give them to `check`.",
)

RULES = tuple(value for value in globals().values() if isinstance(value, Rule))
