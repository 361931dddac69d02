"""The stamp: a metadata entry that says which libraries and ops a model needs."""

import json
from collections.abc import Mapping

from ortintrospect._util.frozen import FrozenMap
from ortintrospect.errors import ModelError

KEY = "ortintrospect.requires"
FORMAT = 1

Stamp = FrozenMap[tuple[str, ...]]  # a library's name, and the qualified names of the ops taken from it


def dumps(stamp: Stamp) -> str:
    libraries = [{"name": name, "ops": sorted(stamp[name])} for name in sorted(stamp)]
    return json.dumps({"format": FORMAT, "libraries": libraries})


def read_stamp(metadata: Mapping[str, str]) -> Stamp:
    """Empty if there is none. Keys that this release does not know are ignored."""
    if KEY not in metadata:
        return FrozenMap()
    try:
        document = json.loads(metadata[KEY])
    except (ValueError, RecursionError):
        document = None
    match document:
        case {"format": int(number)} if number > FORMAT:
            raise ModelError(
                f"The stamp in the metadata entry {KEY} has format {number}; this release reads {FORMAT}.",
                "Upgrade ortintrospect.",
            )
        case {"format": 1, "libraries": list(libraries)} if all(map(_is_library, libraries)):
            return FrozenMap((library["name"], tuple(library["ops"])) for library in libraries)
    raise ModelError(
        f"The metadata entry {KEY} is not a stamp.", "Stamp the model again, or remove the entry."
    )


def _is_library(library: object) -> bool:
    match library:
        case {"name": str(), "ops": list(ops)}:
            return all(isinstance(op, str) for op in ops)
    return False
