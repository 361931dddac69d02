"""The functions through which ONNX Runtime enters a library."""

ENTRY = "RegisterCustomOps"
PLUGIN_ENTRY = "CreateEpFactories"


def entry_names(entry: str | None) -> tuple[str, ...]:
    """The symbols to look for, in order, given the user's choice."""
    return (entry,) if entry else (ENTRY, PLUGIN_ENTRY)
