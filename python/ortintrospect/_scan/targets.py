"""Finding the op libraries in a folder, a wheel or an installed package, without loading any."""

import filecmp
import importlib.util
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ortintrospect._binary import (
    NO_LOAD,
    exports_of,
    foreign_platform,
    is_candidate,
    loader,
    mangled_entry,
    require_loadable,
    wheels,
)
from ortintrospect._process import system
from ortintrospect._scan.unpacking import unpacked
from ortintrospect._semantics import ENTRY
from ortintrospect._util import Source, count, near
from ortintrospect.errors import Error, InputError, MissingFileError
from ortintrospect.library import Skipped

_FILE_NAME = re.compile(r"\.(so(\.\d+)*|dll|dylib|pyd|whl|json|onnx)$")


def find_sources(target: str, entry: str | None) -> tuple[list[Source], list[Skipped]]:
    """The libraries that export the entry point, at least one, by their paths; and the foreign libraries."""
    path = os.path.abspath(target)
    if os.path.isdir(target):
        files, foreign = _candidates(f"The folder {target}", walk(path), entry, path)
    elif os.path.isfile(target):
        with unpacked(path) as folder:
            files, foreign = _candidates(f"The {wheels.noun_for(path)} {target}", walk(folder), entry, folder)
    else:
        files, foreign = _in_package(target, entry)
    skipped = [Skipped(target, member, platform) for member, platform in foreign.items()]
    if os.path.isfile(target):
        return [Source(path, _member(file, folder), entry) for file in files], skipped
    return [Source(file, entry=entry) for file in files], skipped


def package_listings(name: str) -> Iterator[Iterable[str]]:
    """The files of the module of that name, and then those of the distribution, where each is installed."""
    if re.fullmatch(r"\w[\w.-]*", name):
        for list_files in (_import_files, _distribution_files):
            if (files := list_files(name)) is not None:
                yield files


def _in_package(name: str, entry: str | None) -> tuple[list[str], dict[str, str]]:
    refusal: InputError | None = None
    for files in package_listings(name):
        try:
            return _candidates(f"The package {name}", files, entry)
        except InputError as error:
            refusal = refusal or error
    raise refusal or nothing_there(name)


def _import_files(name: str) -> Iterable[str] | None:
    top, *parts = name.replace("-", "_").split(".")
    try:
        spec = importlib.util.find_spec(top)  # With a dot in the name, this would import the parent.
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    if spec.submodule_search_locations is None:
        return None if parts else [spec.origin or ""]
    files: list[str] = []
    for root in spec.submodule_search_locations:
        place = os.path.abspath(os.path.join(root, *parts))
        folder, module = os.path.split(place)
        if os.path.isdir(place):
            files += walk(place)
        elif os.path.isdir(folder):
            files += [
                os.path.join(folder, file) for file in os.listdir(folder) if file.startswith(f"{module}.")
            ]
    return files or None


def _distribution_files(name: str) -> Iterable[str] | None:
    from importlib import metadata

    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None
    return [os.path.abspath(str(file.locate())) for file in distribution.files or ()]


def nothing_there(target: str) -> MissingFileError:
    if os.path.islink(target):
        return MissingFileError(
            f"{target} links to {os.readlink(target)}, which is not there.", "Fix the link."
        )
    folder, name = os.path.split(target)
    similar = []
    with suppress(OSError, ValueError):
        similar = [os.path.join(folder, other) for other in near(name, os.listdir(folder or "."))]
    hint = f" Did you mean {' or '.join(similar)}?" if similar else ""
    if folder or _FILE_NAME.search(os.path.normcase(name)):
        return MissingFileError(f"There is no file {target}.", f"Check the path.{hint}")
    return MissingFileError(
        f"There is no file, folder or installed package {target or repr(target)}.",
        f"Check the name, or install the package for this Python.{hint}",
    )


def walk(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        if error.filename == folder:
            raise MissingFileError(f"Cannot read {folder}: {error.strerror}.", "Give a readable folder.")

    for parent, _, files in os.walk(folder, onerror=refuse):
        yield from (os.path.join(parent, name) for name in files)


def distinct_files(files: Iterable[str]) -> list[str]:
    """A file comes before the links to it, so that its own name and $ORIGIN are the ones kept."""
    ordered = sorted(filter(os.path.isfile, files), key=lambda file: (os.path.islink(file), file))
    distinct: dict[str, str] = {}
    for file in ordered:
        distinct.setdefault(os.path.realpath(file), file)
    return list(distinct.values())


def _candidates(
    subject: str, files: Iterable[str], entry: str | None, root: str | None = None
) -> tuple[list[str], dict[str, str]]:
    """The files to scan, and the platform of each foreign library that is not, by its path below `root`."""
    system.require_core(f"Scanning {subject[0].lower()}{subject[1:]}")
    distinct = distinct_files(files)
    found: list[str] = []
    for file in distinct:
        if is_candidate(file, entry) and not any(_is_copy(file, other) for other in found):
            found.append(file)
    found = loader.choose_op_libraries(distinct, found, entry)
    foreign = {file: platform for file in distinct if (platform := foreign_platform(file))}
    # An op library for another architecture is a failure, unless there is also a build for this one.
    native = {_base_name(file) for file in found if file not in foreign}
    found = [file for file in found if file not in foreign or _base_name(file) not in native]
    skipped = {
        _member(file, root) if root else file: platform
        for file, platform in foreign.items()
        if file not in found
    }
    if not found:
        raise _no_candidate(subject, [file for file in distinct if file not in foreign], skipped, entry)
    return sorted(found), skipped


def _member(file: str, root: str) -> str:
    """With forward slashes on every system, so that manifests agree."""
    return os.path.relpath(file, root).replace(os.sep, "/")


def _base_name(file: str) -> str:
    return os.path.normcase(os.path.basename(file))


def _is_copy(one: str, other: str) -> bool:
    """A wheel has no links, so libops.so and libops.so.1 become two files."""
    stems = {loader.LIBRARY_NAME.sub("", file) for file in (one, other)}
    return len(stems) == 1 and filecmp.cmp(one, other, shallow=False)


def _no_candidate(subject: str, files: list[str], skipped: dict[str, str], entry: str | None) -> InputError:
    libraries = [
        file for file in files if re.search(r"\.(so(\.\d+)*|dll|dylib|pyd)$", os.path.normcase(file))
    ]
    seen = f" among its {count(len(libraries), 'shared library', 'shared libraries')}" if libraries else ""
    here = " for this machine" if skipped else ""
    cause = f"{subject} has no library that exports {entry or ENTRY}{seen}{here}."
    remedy = "If the entry point has another name, give it with --entry (entry= in Python)."
    if skipped:
        members = ", ".join(f"{member} ({platform})" for member, platform in skipped.items())
        cause += f" Skipped what this machine cannot load: {members}."
    for file in libraries:
        name = os.path.basename(file)
        if mangled_entry(exports_of(file), entry):
            return InputError(cause, f'{name} has it under a C++-mangled name: declare it extern "C".')
        try:
            require_loadable(file)
        except Error as error:
            remedy = f"{error.cause.replace(file, name)} {error.remedy}"
    if skipped:
        remedy = f"{remedy} {NO_LOAD}" if libraries else NO_LOAD
    return InputError(cause, remedy)
