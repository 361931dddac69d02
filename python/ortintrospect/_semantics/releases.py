"""Releases of ONNX Runtime, and what came with each. A release is known by its minor number: 17 for 1.17."""

import re
from typing import TYPE_CHECKING

from ortintrospect.errors import InputError

if TYPE_CHECKING:
    from ortintrospect.library import Library

NEWEST = 32  # the last in third_party/onnxruntime/slots.tsv, and the one that a scan poses as
LAST_CUSTOM_OPSET = 1000  # every release registers a custom domain for opsets 1 to 1000
UNBOUNDED = 2**31 - 1  # as a last opset, or as the most values of a variadic parameter

# tests/worker/search/test_min_runtime.py holds these against the releases themselves.
TOLERATES_NEWER_OPS = 28  # Before it, a kernel whose op.version is above the runtime's is refused.
SHAPE_FUNCTION_GIVES_TYPES = 22
PLUGINS = 22
PLUGIN_DOMAINS = 24
ELEMENT_TYPES = {17: 16, 18: 16, 19: 16, 20: 16, 21: 19, 22: 19, 23: 24, 24: 27, 25: 24, 26: 24}  # by C enum

NUMPY_2 = 19  # The Python package of an earlier release does not import with numpy 2.


def parse(release: object, what: str = "The runtime") -> int:
    """17 for `1.17` or `1.17.3`. A float is refused, because 1.20 would read as 1.2."""
    match = re.fullmatch(r"v?1\.([0-9]{1,9})([.+-][\w.+-]*)?", release) if isinstance(release, str) else None
    if not match:
        raise InputError(f"{what} {release!r:.60} is not a release.", 'Write it as text, like "1.17".')
    return int(match[1])


def needed_by(library: "Library") -> int | None:
    minimum = library.minimum_runtime
    return parse(minimum.release, f"The minimum_runtime of {library.name}") if minimum else None


def has_all_ops(library: "Library", release: int) -> bool:
    first = library.minimum_runtime.all_ops_from if library.minimum_runtime else None
    return first is None or release >= parse(first, f"The all_ops_from of {library.name}")


def opsets_with_op(first: int, refused: int) -> str:
    """In words, the opsets that have an op which starts at `first`, for a model that imports `refused`."""
    return f"{first} or later" if refused < first else f"{first} to {LAST_CUSTOM_OPSET}"
