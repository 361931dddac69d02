"""Where in a library a process was when it ended, in words."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from ortintrospect._binary import SourcePlace, symbols
from ortintrospect._process import Ending

# Helpers that are compiled into a library, and that its maker did not write.
_BORROWED_FILE = re.compile(r"/include/c\+\+/|^/usr/(include|lib)/|/onnxruntime_\w+\.h$")
_BORROWED_FUNCTION = re.compile(r"(std|__gnu_cxx|Ort)::")
_HEADER = re.compile(r"\.(h|hh|hpp|hxx|inl|cuh)$")
_MOST_FRAMES = 8
_SHOWN = 3


def locate(ending: Ending, paths: Sequence[str]) -> str:
    """Like ` in Foo::Compute (foo.cc:12)`. Empty if no library of `paths` was on the stack."""
    wanted = set(map(_identity, paths))
    frames = [(path, address) for path, address in ending.trace.frames if _identity(path) in wanted]
    if not frames:
        return ""
    if shown := list(dict.fromkeys(islice(_own_places(frames[:_MOST_FRAMES]), _SHOWN))):
        return " in " + ", called from ".join(shown)
    return " in " + _describe(symbols.places_at(*frames[0])[0], *frames[0])


def _identity(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


def _own_places(frames: Sequence[tuple[str, int]]) -> Iterator[str]:
    """Up to the first in a source file, for a header's helper does not say which kernel called it.

    A bare address or a lambda is worth naming only as the innermost.
    """
    is_first = True
    for number, (path, address) in enumerate(frames):
        for place in symbols.places_at(path, address):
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
    """The function's name without its type, parameters and template arguments."""
    name = (place.function or "").replace("(anonymous namespace)::", "")
    changes = 1
    while changes:
        name, changes = re.subn(r"(?<!operator)(<[^<>()]*>|\([^()<>]*\)( const)?)", "", name)
    return re.sub(r" \[clone .*", "", name).replace("operator ", "operator_").split(" ")[-1]
