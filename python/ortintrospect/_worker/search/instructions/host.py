"""The patterns for the machine that this process runs on."""

import functools
from importlib.machinery import EXTENSION_SUFFIXES

from ortintrospect._worker.search.instructions.patterns import Patterns


@functools.cache
def patterns() -> Patterns:
    suffix = EXTENSION_SUFFIXES[0]  # It names the machine that Python, and so the library, was built for.
    if "x86_64" in suffix or "amd64" in suffix:
        from ortintrospect._worker.search.instructions.x86_64 import X86Patterns

        return X86Patterns()
    if "aarch64-" in suffix:
        from ortintrospect._worker.search.instructions.aarch64 import ArmPatterns

        return ArmPatterns()
    return Patterns()
