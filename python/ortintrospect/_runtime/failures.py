"""A failure of ONNX Runtime in a worker, and the place in a library at which a process crashed."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ortintrospect._binary import SourcePlace, places_at
from ortintrospect._process import Cause, Ending
from ortintrospect._semantics import FailureKind, OrtError, RuntimeBug, failure_kind, read_error, tidy

# Helpers that are compiled into a library, and that its author did not write.
_BORROWED_FILE = re.compile(r"/include/c\+\+/|^/usr/(include|lib)/|/onnxruntime_\w+\.h$")
_BORROWED_FUNCTION = re.compile(r"(std|__gnu_cxx|Ort)::")
_HEADER = re.compile(r"\.(h|hh|hpp|hxx|inl|cuh)$")
_MOST_FRAMES = 8
_SHOWN = 3


class OrtFailure(NamedTuple):
    """A request failed: either the process ended, or ORT refused with `message`."""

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
        """Whether memory ran out. Under one of our caps, that is no fault of the code."""
        if self.ending and (self.ending.trace.is_out_of_memory or self.ending.how == "SIGKILL"):
            return True  # The system's out-of-memory killer sends SIGKILL.
        return failure_kind(self.message or self.printed) is FailureKind.OUT_OF_MEMORY

    @property
    def runtime_bug(self) -> RuntimeBug | None:
        """The fault of ORT's own by which the process crashed. The kernel is then not to blame."""
        return self.ending.trace.runtime_bug if self.ending else None

    @property
    def is_runtimes_fault(self) -> bool:
        return self.runtime_bug is not None

    @property
    def spoils_the_process(self) -> bool:
        """Whether the process is gone, or unfit for further requests."""
        return self.ending is not None or self.is_out_of_memory

    def __str__(self) -> str:
        """Describe the failure as the end of a sentence, like "fails: ..."."""
        if self.timed_out:
            return "does not finish in time."
        if self.runtime_bug:
            return f"ends the process, for {self.runtime_bug}."
        return f"ends the process with {self.ending.how}." if self.ending else f"fails: {tidy(self.message)}"


def locate(ending: Ending, paths: Sequence[str]) -> str:
    """Say where in the libraries of `paths` the process ended, like ` in Foo::Compute (foo.cc:12)`.

    Returns "" if none of them was on the stack.
    """
    wanted = set(map(_identity, paths))
    frames = [(path, address) for path, address in ending.trace.frames if _identity(path) in wanted]
    if not frames:
        return ""
    if shown := list(dict.fromkeys(islice(_own_places(frames[:_MOST_FRAMES]), _SHOWN))):
        return " in " + ", called from ".join(shown)
    return " in " + _describe(places_at(*frames[0])[0], *frames[0])


def _identity(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


def _own_places(frames: Sequence[tuple[str, int]]) -> Iterator[str]:
    """Describe the frames of the author's own code, from the innermost to the first in a source file.

    A helper in a header does not say which kernel called it. A bare address or a lambda is named only if it
    is the innermost.
    """
    is_first = True
    for number, (path, address) in enumerate(frames):
        for place in places_at(path, address):
            if (place.function is None and number) or ("{lambda" in (place.function or "") and not is_first):
                continue
            if not (_BORROWED_FILE.search(place.file or "") or _BORROWED_FUNCTION.match(_short(place))):
                is_first = False
                yield _describe(place, path, address)
                if place.file and not _HEADER.search(place.file):
                    return


def _describe(place: SourcePlace, path: str, address: int) -> str:
    if place.function is None:
        return f"{os.path.basename(path)}+{address:#x}"
    return _short(place) + (f" ({os.path.basename(place.file)}:{place.line})" if place.file else "")


def _short(place: SourcePlace) -> str:
    """Return the function's name without its type, parameters and template arguments."""
    name = (place.function or "").replace("(anonymous namespace)::", "")
    changes = 1
    while changes:
        name, changes = re.subn(r"(?<!operator)(<[^<>()]*>|\([^()<>]*\)( const)?)", "", name)
    return re.sub(r" \[clone .*", "", name).replace("operator ", "operator_").split(" ")[-1]
