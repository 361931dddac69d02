"""Releases of ONNX Runtime, and what came with each. A release is known by its minor number: 17 for 1.17."""

import re

from ortintrospect.errors import InputError

NEWEST = 32  # the last in third_party/onnxruntime/slots.tsv, and the one that a scan poses as
LAST_CUSTOM_OPSET = 1000  # every release registers a custom domain for opsets 1 to 1000
UNBOUNDED = 2**31 - 1  # as a last opset, or as the most values of a variadic parameter

# tests/worker/library/test_min_runtime.py holds these against the releases themselves.
TOLERATES_NEWER_OPS = 28  # Before it, a kernel whose op.version is above the runtime's is refused.
SHAPE_FUNCTION_GIVES_TYPES = 22
PLUGINS = 22
PLUGIN_DOMAINS = 24
ELEMENT_TYPES = {17: 16, 18: 16, 19: 16, 20: 16, 21: 19, 22: 19, 23: 24, 24: 27, 25: 24, 26: 24}  # by C enum


def parse(release: object, what: str = "The runtime") -> int:
    """17 for `1.17` or `1.17.3`. A float is refused, because 1.20 would read as 1.2."""
    match = re.fullmatch(r"v?1\.([0-9]{1,9})([.+-][\w.+-]*)?", release) if isinstance(release, str) else None
    if not match:
        raise InputError(f"{what} {release!r:.60} is not a release.", 'Write it as text, like "1.17".')
    return int(match[1])
