"""The rules of `placement`."""

from ortintrospect.findings import Rule

RULES = (
    PROVIDER_UNAVAILABLE := Rule(
        "provider-unavailable",
        "error",
        "A provider that was asked for is not in this build of ONNX Runtime, which goes on without it.",
        "Give the provider's plugin with `--lib`, or replace ONNX Runtime by the build that has it.",
    ),
    PROVIDER_FAILS := Rule(
        "provider-fails",
        "error",
        "A provider that was asked for is in the build but does not start. ONNX Runtime goes on without it.",
        "Check the provider's options, device, driver and shared libraries.",
    ),
    PROVIDER_IDLE := Rule(
        "provider-idle",
        "error",
        "A provider that was asked for started and took no node, although `get_providers()` lists it.",
        "Leave the provider out, or change the model to ops and types that it supports.",
    ),
)
