"""Reading what a process has printed."""

import re

from ortintrospect._util import decode

# ONNX Runtime logs through std::wclog, which writes UTF-16 to the same stream as everyone else's bytes.
_WIDE_LINE = re.compile(rb"((?:[^\0]\0){3}(?:..)*?(?:\n\0|(?=.?\Z)))", re.S)


def decode_output(raw: bytes) -> str:
    parts = _WIDE_LINE.split(raw)  # Every second one is wide.
    texts = (part.decode("utf-16-le", "replace") if n % 2 else decode(part) for n, part in enumerate(parts))
    return "".join(texts).replace("\r\n", "\n")
