"""Where in a library a process was when it ended, in words."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from ortintrospect._binary.symbols import Place, places_at
from ortintrospect._protocol import Ending

# Helpers that are compiled into a library, and that its maker did not write.
_BORROWED_FILE = re.compile(r"/include/c\+\+/|^/usr/(include|lib)/|/onnxruntime_\w+\.h$")
_BORROWED_FUNCTION = re.compile(r"(\S+ )?(std|__gnu_cxx|Ort)::")
_MOST_FRAMES = 8
_SHOWN = 2


def locate(ending: Ending, paths: Sequence[str]) -> str:
    """Like ` in Foo::Compute (foo.cc:12)`. Empty if no library of `paths` was on the stack."""
    wanted = set(map(os.path.realpath, paths))
    frames = [(path, address) for path, address in ending.trace.frames if os.path.realpath(path) in wanted]
    if not frames:
        return ""
    if shown := list(islice(_own_places(frames[:_MOST_FRAMES]), _SHOWN)):
        return " in " + ", called from ".join(dict.fromkeys(shown))
    return " in " + _describe(places_at(*frames[0])[0], *frames[0])


def _own_places(frames: Sequence[tuple[str, int]]) -> Iterator[str]:
    for number, (path, address) in enumerate(frames):
        for place in places_at(path, address):
            if place.function is None and number:  # A second bare address helps nobody.
                return
            if not (_BORROWED_FILE.search(place.file or "") or _BORROWED_FUNCTION.match(_short(place))):
                yield _describe(place, path, address)


def _describe(place: Place, path: str, address: int) -> str:
    if place.function is None:
        return f"{os.path.basename(path)}+{address:#x}"
    return _short(place) + (f" ({os.path.basename(place.file)}:{place.line})" if place.file else "")


def _short(place: Place) -> str:
    """The function's name without its parameters and template arguments."""
    name = (place.function or "").replace("(anonymous namespace)::", "")
    changes = 1
    while changes:
        name, changes = re.subn(r"(?<!operator)(<[^<>()]*>|\([^()<>]*\)( const)?)", "", name)
    return name
