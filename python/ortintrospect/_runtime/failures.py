"""What happened when ONNX Runtime did not do what it was asked."""

import re
from typing import NamedTuple

from ortintrospect._process import Cause, Ending
from ortintrospect._util import one_line, says_out_of_memory

# A status code, a preamble, and a place in its own source with a C++ signature or a function's name.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:|Exception during initialization: "
    r"|Non-zero status code returned while running \S+ node. Name:'node' Status Message: "
    r"|\S+\.(cc|h):\d+ (?![A-Z]\w+ (?!onnx))[^(\n]*::[^( \n]*\(.*?\)( const)?( \[with [^\]]*\])? "
    r"|\S+\.(cc|h):\d+ [\w~]+(\(\))? "
)


def tidy(message: str) -> str:
    """ORT's message on one line."""
    return one_line(_NOISE.sub("", message[:4000]))[:1000].rstrip(".") + "."


class OrtFailure(NamedTuple):
    """The process ended, or else ORT refused with `message`."""

    ending: Ending | None
    message: str
    printed: str

    @property
    def timed_out(self) -> bool:
        return self.ending is not None and self.ending.cause is Cause.TIMEOUT

    @property
    def is_out_of_memory(self) -> bool:
        """Under one of our caps, that says nothing against the code. The system's killer sends SIGKILL."""
        if self.ending and (self.ending.trace.is_out_of_memory or self.ending.how == "SIGKILL"):
            return True
        said = self.message or self.printed
        return says_out_of_memory(said) or "Failed to allocate memory" in said

    @property
    def spoils_the_process(self) -> bool:
        return self.ending is not None or self.is_out_of_memory

    @property
    def lacks_op(self) -> bool:
        return "is not a registered function/op" in self.message

    @property
    def is_from_a_constructor(self) -> bool:
        return "Exception during initialization" in self.message

    def __str__(self) -> str:
        """Words that follow what was being done."""
        if self.timed_out:
            return "does not finish in time."
        return f"ends the process with {self.ending.how}." if self.ending else f"fails: {tidy(self.message)}"
