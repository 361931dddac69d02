"""The functions through which ONNX Runtime enters a library."""

ENTRY = "RegisterCustomOps"
PLUGIN_ENTRY = "CreateEpFactories"
PLUGIN_EXIT = "ReleaseEpFactory"
# A plugin that also exports this is a part of ORT's own build, and its providers are made through it.
BRIDGE_ENTRY = "GetProvider"


def entry_names(entry: str | None) -> tuple[str, ...]:
    """The symbols to look for, in order, given the user's choice."""
    return (entry,) if entry else (ENTRY, PLUGIN_ENTRY)
