"""`verify --no-load`: the steps for binaries of any platform, which are read and never run.

This also runs on macOS and Windows, so it starts no worker.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping

from ortintrospect._binary import format_of, has_library_name, wheels
from ortintrospect._features.verify import binary_checks
from ortintrospect._features.verify.binaries import Binaries, Binary, libraries_among, op_libraries
from ortintrospect._features.verify.reports import about, join
from ortintrospect._lint import verify_rules as rules
from ortintrospect._scan import (
    distinct_files,
    is_archive,
    is_manifest,
    listed,
    nothing_there,
    package_listings,
    walk,
)
from ortintrospect._semantics import ENTRY
from ortintrospect._util import count, reading, some
from ortintrospect.errors import InputError, MissingFileError, explain_os_error
from ortintrospect.findings import Report
from ortintrospect.library import Target, Targets

_NOTHING_RAN = (
    "loading, registering, the ops and their kernels, and whether the imports are found: nothing ran,"
    " because --no-load only reads the files"
)
_GIVE_BINARY = "Give a library, an archive, a folder or a package."
# The keywords of `verify` that need the library loaded, and their flags.
_NEED_LOADING = {
    "against": "--against",
    "runtime": "--runtime",
    "run": "--run",
    "docs": "--docs",
    "examples": "--example",
    "imports": "--import",
    "stub_missing": "--stub-missing",
    "timeout": "--timeout",
    "memory": "--memory",
}


def refuse_loading(keywords: Mapping[str, object]) -> None:
    given = [
        f"{flag} ({keyword}=)"
        for keyword, flag in _NEED_LOADING.items()
        if keywords.get(keyword) not in (None, False, (), [])
    ]
    if given:
        raise InputError(
            f"--no-load (load=False) loads nothing, so it cannot be combined with {', '.join(given)}.",
            "Leave out one or the other.",
        )


def read_targets(targets: Targets, entry: str | None) -> Report:
    paths = dict.fromkeys(map(_path_of, listed(targets)))
    if not paths:
        raise InputError("There is nothing to verify.", _GIVE_BINARY)
    return join([*(_target(path, entry) for path in paths), Report(skipped_checks=(_NOTHING_RAN,))])


def _path_of(target: Target) -> str:
    if not isinstance(target, str | bytes | os.PathLike):
        raise InputError(f"load=False reads files, and a {type(target).__name__} is not one.", _GIVE_BINARY)
    return os.fsdecode(target)


def _target(path: str, entry: str | None) -> Report:
    if os.path.isdir(path):
        root = os.path.abspath(path)
        return _package(path, root, walk(root), entry)
    if not os.path.exists(path):
        return _installed(path, entry)
    if not os.path.isfile(path):
        raise MissingFileError(f"{path} is not a regular file.", _GIVE_BINARY)
    with reading(path) as file:
        head = file.read(4096)
    if is_manifest(path, head) and not format_of(head):
        raise InputError(
            f"{path} is a manifest, and --no-load reads binaries.",
            "Leave out --no-load (load=False): verifying a manifest loads nothing either.",
        )
    if is_archive(path, head):
        return _archive(path, entry)
    binaries = Binaries()
    return _library(path, binaries.read(os.path.abspath(path)), binaries, entry)


def _archive(path: str, entry: str | None) -> Report:
    try:
        scratch = tempfile.TemporaryDirectory(prefix="ortintrospect-", ignore_cleanup_errors=True)
    except OSError as error:
        raise explain_os_error(error) from None
    with scratch as folder:
        wheels.unpack(path, folder)
        return _package(path, folder, walk(folder), entry)


def _installed(name: str, entry: str | None) -> Report:
    """A name may be that of a module and of a distribution, which have different files."""
    listings = list(package_listings(name))
    if not listings:
        raise nothing_there(name)
    files = [file for listing in listings for file in listing if os.path.isfile(file)]
    root = os.path.commonpath([os.path.dirname(file) for file in files]) if files else ""
    return _package(name, root, files, entry)


def _package(name: str, root: str, found: Iterable[str], entry: str | None) -> Report:
    every = list(found)
    files, binaries = distinct_files(every), Binaries(every)

    def inside(file: str) -> str:
        return os.path.relpath(file, root).replace(os.sep, "/")

    libraries = list(libraries_among(files, binaries))
    nested = [inside(file) for file in files if _holds_libraries(file)]
    if not libraries:
        remedy = f"Give the archives in it themselves: {some(nested)}." if nested else _GIVE_BINARY
        raise InputError(f"{name} has no native shared library.", remedy)
    chosen = op_libraries(libraries, binaries, entry)
    parts = [_library(f"{name}: {inside(each.path)}", each, binaries, entry) for each in chosen]
    chosen_paths = {each.path for each in chosen}
    others = [inside(each.path) for each in libraries if each.path not in chosen_paths]
    gaps = [f"{each}: it is an archive of its own, so give it by itself" for each in nested]
    if not chosen:
        parts.append(about(name, _no_op_library(others, entry)))
    elif others:
        helpers = count(len(others), "library", "libraries")
        gaps.append(f"{helpers} without the entry point, taken for helpers: {', '.join(others)}")
    return join([*parts, about(name, Report(skipped_checks=tuple(gaps)))])


def _holds_libraries(file: str) -> bool:
    return file.lower().endswith(wheels.SUFFIXES) and any(map(has_library_name, wheels.names_in(file)))


def _no_op_library(libraries: list[str], entry: str | None) -> Report:
    seen = count(len(libraries), "shared library", "shared libraries")
    message = f"It has no library that exports {entry or ENTRY} among its {seen}: {some(libraries, 10)}."
    remedy = (
        'Export the function as extern "C", on Windows with __declspec(dllexport) or a .def file. If it has'
        " another name, give that with --entry (entry= in Python)."
    )
    return Report((rules.NO_ENTRY_POINT.finding(message, remedy=remedy),))


def _library(name: str, binary: Binary, binaries: Binaries, entry: str | None) -> Report:
    if binary.problem:
        return about(name, Report((binary_checks.unreadable(binary.problem),)))
    return join(list(_images(name, binary, binaries, entry)))


def _images(name: str, binary: Binary, binaries: Binaries, entry: str | None) -> Iterator[Report]:
    for image in binary.images:
        yield about(f"{name} ({image.platform})", binary_checks.check(binary.path, image, binaries, entry))
