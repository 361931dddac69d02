"""ONNX Runtime's error messages, without what says nothing to a user."""

import re

# A status code, a preamble, and a place in its own source with a C++ signature.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:|Exception during initialization: "
    r"|\S+\.(cc|h):\d+ [^(]*\(.*?\)( const)? "
)


def tidy(message: str) -> str:
    """ORT's message on one line."""
    return " ".join(_NOISE.sub("", message[:4000]).split())[:1000].rstrip(".") + "."
