"""What happened when ONNX Runtime did not do what it was asked."""

from typing import NamedTuple

from ortintrospect._process import Cause, Ending
from ortintrospect._semantics import FailureKind, OrtError, failure_kind, read_error, tidy as tidy


class OrtFailure(NamedTuple):
    """The process ended, or else ORT refused with `message`."""

    ending: Ending | None
    message: str
    printed: str

    @property
    def error(self) -> OrtError:
        """What `message` says. If the process ended, its kind is `OTHER` and it has no facts."""
        return read_error(self.message)

    @property
    def timed_out(self) -> bool:
        return self.ending is not None and self.ending.cause is Cause.TIMEOUT

    @property
    def is_out_of_memory(self) -> bool:
        """Under one of our caps, that says nothing against the code. The system's killer sends SIGKILL."""
        if self.ending and (self.ending.trace.is_out_of_memory or self.ending.how == "SIGKILL"):
            return True
        return failure_kind(self.message or self.printed) is FailureKind.OUT_OF_MEMORY

    @property
    def spoils_the_process(self) -> bool:
        return self.ending is not None or self.is_out_of_memory

    @property
    def lacks_op(self) -> bool:
        return self.error.kind is FailureKind.UNKNOWN_OP

    @property
    def is_from_a_constructor(self) -> bool:
        return self.error.while_initializing

    def __str__(self) -> str:
        """Words that follow what was being done."""
        if self.timed_out:
            return "does not finish in time."
        return f"ends the process with {self.ending.how}." if self.ending else f"fails: {tidy(self.message)}"
