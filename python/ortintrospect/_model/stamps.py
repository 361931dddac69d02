"""The stamp: a metadata entry that says which libraries and ops a model needs."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from ortintrospect._util import FrozenMap, parse_json
from ortintrospect.errors import ModelError
from ortintrospect.library import Package

KEY = "ortintrospect.requires"
FORMAT = 1
_PACKAGE_WORD = re.compile(r"\w[\w.+!-]*", re.ASCII)

Stamp = FrozenMap[tuple[str, ...]]  # a library's name, and the qualified names of the ops taken from it


def dumps(stamp: Stamp, packages: Mapping[str, Package]) -> str:
    """Write the text of the entry. `packages` are by the library's name."""
    ordered = FrozenMap((name, tuple(sorted(stamp[name]))) for name in sorted(stamp))
    return json.dumps({"format": FORMAT, "libraries": libraries(ordered, packages)})


def libraries(
    stamp: Mapping[str, tuple[str, ...]], packages: Mapping[str, Package]
) -> list[dict[str, object]]:
    """List the libraries with their ops and packages, as JSON."""
    found: list[dict[str, object]] = []
    for name, ops in stamp.items():
        found.append({"name": name, "ops": ops})
        if package := packages.get(name):
            found[-1]["package"] = {"name": package.name, "version": package.version}
    return found


def label(library: str, package: Package | None) -> str:
    return f"{library} ({package})" if package else library


def read_packages(metadata: Mapping[str, str]) -> dict[str, Package]:
    """Give the package of each library for which a valid stamp names one.

    Our advice quotes them in shell commands, so those with odd characters are left out.
    """
    packages = {}
    with suppress(ModelError):
        for library in json.loads(metadata[KEY])["libraries"] if read_stamp(metadata) else ():
            match library.get("package"):
                case {"name": str(name), "version": str(version)}:
                    if _PACKAGE_WORD.fullmatch(name) and _PACKAGE_WORD.fullmatch(version):
                        packages[library["name"]] = Package(name, version)
    return packages


def read_stamp(metadata: Mapping[str, str]) -> Stamp:
    """Read the stamp, which is empty if there is none. Keys that this release does not know are ignored."""
    if KEY not in metadata:
        return FrozenMap()
    try:
        document = parse_json(metadata[KEY])
    except ValueError:
        document = None
    match document:
        case {"format": int(number)} if number > FORMAT:
            raise ModelError(
                f"The stamp in the metadata entry {KEY} has format {number}; this release reads {FORMAT}.",
                "Upgrade ortintrospect.",
            )
        case {"format": 1, "libraries": list(listed)} if all(map(_is_library, listed)):
            return FrozenMap((library["name"], tuple(library["ops"])) for library in listed)
    raise ModelError(
        f"The metadata entry {KEY} is not a stamp.", "Stamp the model again, or remove the entry."
    )


def _is_library(library: object) -> bool:
    match library:
        case {"name": str(), "ops": list(ops)}:
            return all(isinstance(op, str) for op in ops)
    return False
