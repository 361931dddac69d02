"""Which release of ONNX Runtime is installed, found without importing it."""

import importlib.util
import re
from contextlib import suppress

from ortintrospect._semantics import releases


def installed_or_newest() -> int:
    """The package's own file is read, for its distribution has many names and may be shadowed."""
    with suppress(OSError, ValueError):
        if (spec := importlib.util.find_spec("onnxruntime")) and spec.origin:
            with open(spec.origin, "rb") as file:
                if match := re.search(rb"^__version__ = .1\.(\d+)", file.read(), re.MULTILINE):
                    return int(match[1])
    return releases.NEWEST
