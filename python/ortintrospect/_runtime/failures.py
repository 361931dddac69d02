"""A failure of ONNX Runtime in a worker, and the place in a library at which a process crashed."""

import functools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ortintrospect._binary import SourcePlace, instruction_set_at, places_at, short_name, source_places
from ortintrospect._process import Cause, Damage, Ending
from ortintrospect._semantics import FailureKind, OrtError, RuntimeBug, failure_kind, read_error, tidy

# Helpers that are compiled into a library, and that its author did not write.
_BORROWED_FILE = re.compile(r"/include/c\+\+/|^/usr/(include|lib)/|/onnxruntime_\w+\.h$")
_BORROWED_FUNCTION = re.compile(r"(std|__gnu_cxx|Ort)::")
_HEADER = re.compile(r"\.(h|hh|hpp|hxx|inl|cuh)$")
_MOST_FRAMES = 8
_SHOWN = 3
_FRAMES_TO_FAULT = 3  # Our handler and the return from it come first.
_RECURSION = 4  # times that one call is on the stack of a process that has run out of it


class OrtFailure(NamedTuple):
    """A request failed: either the process ended, or ORT refused with `message`."""

    ending: Ending | None
    message: str
    printed: str
    damage: Damage | None = None  # that a watched run did before it was refused

    @property
    def error(self) -> OrtError:
        """What `message` says. If the process ended, its kind is `OTHER` and it has no facts."""
        return read_error(self.message)

    @property
    def timed_out(self) -> bool:
        return self.ending is not None and self.ending.cause is Cause.TIMEOUT

    @property
    def is_gpu_fault(self) -> bool:
        return self.ending is not None and self.ending.cause is Cause.GPU_FAULT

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
    def lacking_instruction_set(self) -> str | None:
        """The set of the instruction at which it ended with SIGILL, unless that is a trap or unknown."""
        frames = self.ending.trace.frames if self.ending and self.ending.how == "SIGILL" else ()
        return next(filter(None, (instruction_set_at(*each) for each in frames[:_FRAMES_TO_FAULT])), None)

    @property
    def how_it_ended(self) -> str:
        """Words like `SIGSEGV` or `exit(0)`, with the instruction set behind a SIGILL."""
        assert self.ending
        name = self.lacking_instruction_set
        return self.ending.how + (f" (this processor lacks {name})" if name else "")

    @property
    def spoils_the_process(self) -> bool:
        """Whether the process is gone, or unfit for further requests."""
        return self.ending is not None or self.is_out_of_memory

    def __str__(self) -> str:
        """Describe the failure as the end of a sentence, like "fails: ..."."""
        if self.timed_out:
            return "does not finish in time."
        if self.is_gpu_fault:
            return f"crashes on the GPU with {self.how_it_ended}."
        if self.runtime_bug:
            return f"ends the process, for {self.runtime_bug}."
        return (
            f"ends the process with {self.how_it_ended}." if self.ending else f"fails: {tidy(self.message)}"
        )


class CodePlace(NamedTuple):
    """Where in a library a process ended."""

    calls: tuple[SourcePlace, ...]  # the author's own frames, the innermost first
    library: str  # the file's name
    address: int  # of the innermost of those

    @property
    def source(self) -> SourcePlace:
        """The line to look at: the innermost, unless that is a helper in a header and its caller is not."""
        return next((each for each in self.calls if _is_in_source_file(each)), self.calls[0])

    def __str__(self) -> str:
        """Describe it like `Foo::Compute (foo.cc:12)`, with up to two callers."""
        return ", called from ".join(map(self._describe, self.calls))

    def _describe(self, place: SourcePlace) -> str:
        if place.function is None:
            return f"{self.library}+{self.address:#x}"
        return place.function + (f" ({os.path.basename(place.file)}:{place.line})" if place.file else "")


def locate(ending: Ending, paths: Sequence[str]) -> CodePlace | None:
    """Find where in the libraries of `paths` the process ended. Returns None if none was on the stack."""
    wanted = set(map(_identity, paths))
    ours = {path for path in dict(ending.trace.frames) if _identity(path) in wanted}
    frames = [(path, address) for path, address in ending.trace.frames if path in ours]
    if not frames:
        return None
    # A recursion exhausts the stack at any of its calls. The lowest address stands for them all.
    repeated = [frame for frame, times in Counter(frames).items() if times >= _RECURSION]
    is_bottomless = sum(frame in repeated for frame in frames[-_MOST_FRAMES:]) == _MOST_FRAMES
    frames = (
        [min(repeated)]
        if is_bottomless and ending.trace.stray is None and ending.how == "SIGSEGV"
        else frames
    )
    own = list(islice(_own_places(frames[:_MOST_FRAMES]), _SHOWN)) or [(places_at(*frames[0])[0], frames[0])]
    calls = (place._replace(function=place.function and _short(place)) for place, _ in own)
    path, address = own[0][1]
    return CodePlace(tuple(dict.fromkeys(calls)), os.path.basename(path), address)


def lines_at(path: str, addresses: Collection[int]) -> dict[int, SourcePlace]:
    """Find the author's own line for each address. Those without one are left out."""
    found = {}
    for address, places in source_places(path, addresses).items():
        if own := next(filter(_is_authors, places), None):
            found[address] = own._replace(function=own.function and _short(own))
    return found


def _is_authors(place: SourcePlace) -> bool:
    return not (_BORROWED_FILE.search(place.file or "") or _BORROWED_FUNCTION.match(_short(place)))


def _identity(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


def _own_places(frames: Sequence[tuple[str, int]]) -> Iterator[tuple[SourcePlace, tuple[str, int]]]:
    """List the frames of the author's own code, from the innermost to the first in a source file.

    A helper in a header does not say which kernel called it. A bare address or a lambda is named only if it
    is the innermost.
    """
    is_first = True
    for number, (path, address) in enumerate(frames):
        for place in places_at(path, address):
            if (place.function is None and number) or ("{lambda" in (place.function or "") and not is_first):
                continue
            if _is_authors(place):
                is_first = False
                yield place, (path, address)
                if _is_in_source_file(place):
                    return


def _is_in_source_file(place: SourcePlace) -> bool:
    return place.file is not None and not _HEADER.search(place.file)


@functools.lru_cache(maxsize=1024)
def _short(place: SourcePlace) -> str:
    """Return the function's name without its type, parameters and template arguments."""
    return short_name(place.function or "")
