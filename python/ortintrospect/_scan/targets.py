"""From what the user names to the libraries in it, without loading any; and unpacking those in a wheel.

A target is a library, a manifest, a wheel or another archive, a folder, an installed package, or a `Library`.
The docstring of `scans` says why some imports are inside functions.
"""

from __future__ import annotations

import filecmp
import importlib.util
import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

from ortintrospect import _binary
from ortintrospect._binary import FileKind, intended_kind
from ortintrospect._process import MakeScratchFolder, Worker, system
from ortintrospect._semantics import ENTRY
from ortintrospect._util import Source, count, near, reading
from ortintrospect.errors import Error, InputError, MissingFileError

if TYPE_CHECKING:
    from ortintrospect.library import Library, Skipped, Target, Targets

_OTHER_FILES = (".whl", ".json", ".onnx")
_SHELL_PIPES = ("/dev/fd/", "/dev/stdin")


def listed(*given: Targets) -> list[Target]:
    """Join the arguments, each of which is one target or several, into one list."""
    found: list[Target] = []
    for each in given:
        if isinstance(each, list | tuple):  # Asking `_is_library` would import the data model too early.
            found += each
        elif isinstance(each, str | bytes) or not isinstance(each, Iterable) or _is_library(each):
            found.append(cast("Target", each))
        else:
            found += cast("Iterable[Target]", each)
    return found


def _is_library(target: object) -> bool:
    from ortintrospect.library import Library

    return isinstance(target, Library)


def expand(
    target: Target, entry: str | None, unpacked_wheels: ExitStack
) -> tuple[Sequence[Library | Source], list[Skipped]]:
    """Find a target's libraries, and those that are for another platform.

    Each is a `Source` to scan, unless it has been scanned before. A wheel stays unpacked for all its
    libraries until `unpacked_wheels` is closed.
    """
    if not isinstance(target, str | bytes | os.PathLike):
        if _is_library(target):
            return [target], []
        raise InputError(f"A {type(target).__name__} is not a library.", "Give a path, or a scan's result.")
    path = os.fsdecode(target)
    if os.path.exists(path) and not os.path.isdir(path):
        if (kind := _kind_of_file(path)) is FileKind.JSON:
            from ortintrospect.manifest import load_manifest

            return load_manifest(path), []
        system.require_core(f"Loading {os.path.basename(path)}")
        if kind is not FileKind.ZIP:
            return [Source(os.path.abspath(path), entry=entry)], []
        unpacked_wheels.enter_context(_unpacked(path))
    return find_sources(path, entry)


def _kind_of_file(path: str) -> FileKind:
    if os.path.isfile(path):
        return intended_kind(path)
    # A pipe can be read only once, and only a manifest can come from one.
    return FileKind.JSON if path.startswith(_SHELL_PIPES) else FileKind.UNKNOWN


def describe_skipped(skipped: Iterable[Skipped]) -> Iterator[str]:
    """Name the libraries for other platforms, in one line for each target that has any."""
    by_target: dict[str, list[str]] = {}
    for each in skipped:
        by_target.setdefault(each.target, []).append(f"{each.member} ({each.platform})")
    for target, names in by_target.items():
        yield f"{target}: skipped what this machine cannot load: {', '.join(names)}. {_binary.NO_LOAD}"


# The op libraries among the files of a folder, an archive or a package


def find_sources(target: str, entry: str | None) -> tuple[list[Source], list[Skipped]]:
    """Find the libraries that export the entry point, and those for other platforms. Raises if none does."""
    from ortintrospect.library import Skipped

    path = os.path.abspath(target)
    if os.path.isdir(target):
        files, foreign = _candidates(f"The folder {target}", walk(path), entry, path)
    elif os.path.isfile(target):
        with _unpacked(path) as folder:
            files, foreign = _candidates(
                f"The {_binary.wheels.noun_for(path)} {target}", walk(folder), entry, folder
            )
    else:
        files, foreign = _in_package(target, entry)
    skipped = [Skipped(target, member, platform) for member, platform in foreign.items()]
    if os.path.isfile(target):
        return [Source(path, _member(file, folder), entry) for file in files], skipped
    return [Source(file, entry=entry) for file in files], skipped


def _in_package(name: str, entry: str | None) -> tuple[list[str], dict[str, str]]:
    """Choose among the files of the module of that name or, if it has no op library, of the distribution."""
    refusal: InputError | None = None
    for files in package_listings(name):
        try:
            return _candidates(f"The package {name}", files, entry)
        except InputError as error:
            refusal = refusal or error
    raise refusal or nothing_there(name)


def _candidates(
    subject: str, files: Iterable[str], entry: str | None, root: str | None = None
) -> tuple[list[str], dict[str, str]]:
    """Choose the files to scan. Also returns the platform of each skipped library, by its path below `root`.

    `subject` names the target at the start of a sentence.
    """
    system.require_core(f"Scanning {subject[0].lower()}{subject[1:]}")
    distinct = distinct_files(files)
    found: list[str] = []
    for file in distinct:
        if _binary.is_candidate(file, entry) and not any(_is_copy(file, other) for other in found):
            found.append(file)
    found = _binary.loader.choose_op_libraries(distinct, found, entry)
    foreign = {file: platform for file in distinct if (platform := _binary.foreign_platform(file))}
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
    """The file's path below `root`, with forward slashes on every system, so that manifests agree."""
    return os.path.relpath(file, root).replace(os.sep, "/")


def _base_name(file: str) -> str:
    return os.path.normcase(os.path.basename(file))


def _is_copy(one: str, other: str) -> bool:
    """Whether they are one library. A wheel has no links, so libops.so and libops.so.1 become two files."""
    stems = {_binary.loader.LIBRARY_NAME.sub("", file) for file in (one, other)}
    return len(stems) == 1 and filecmp.cmp(one, other, shallow=False)


def _no_candidate(subject: str, files: list[str], skipped: dict[str, str], entry: str | None) -> InputError:
    """Explain that a target has no op library, and what it has instead."""
    libraries = list(filter(_binary.has_library_name, files))
    seen = f" among its {count(len(libraries), 'shared library', 'shared libraries')}" if libraries else ""
    here = " for this machine" if skipped else ""
    cause = f"{subject} has no library that exports {entry or ENTRY}{seen}{here}."
    remedy = "If the entry point has another name, give it with --entry (entry= in Python)."
    if skipped:
        members = ", ".join(f"{member} ({platform})" for member, platform in skipped.items())
        cause += f" Skipped what this machine cannot load: {members}."
    for file in libraries:
        name = os.path.basename(file)
        if _binary.mangled_entry(_binary.exports_of(file), entry):
            return InputError(cause, f'{name} has it under a C++-mangled name: declare it extern "C".')
        try:
            _binary.require_loadable(file)
        except Error as error:
            remedy = f"{error.cause.replace(file, name)} {error.remedy}"
    if skipped:
        remedy = f"{remedy} {_binary.NO_LOAD}" if libraries else _binary.NO_LOAD
    return InputError(cause, remedy)


# Listing files


def walk(folder: str) -> Iterator[str]:
    """List every file below a folder. Only the folder itself must be readable."""

    def refuse(error: OSError) -> None:
        if error.filename == folder:
            raise MissingFileError(f"Cannot read {folder}: {error.strerror}.", "Give a readable folder.")

    for parent, _, files in os.walk(folder, onerror=refuse):
        yield from (os.path.join(parent, name) for name in files)


def distinct_files(files: Iterable[str]) -> list[str]:
    """List each regular file once, by its own path rather than a link's, so that $ORIGIN is its folder."""
    ordered = sorted(filter(os.path.isfile, files), key=lambda file: (os.path.islink(file), file))
    distinct: dict[str, str] = {}
    for file in ordered:
        distinct.setdefault(os.path.realpath(file), file)
    return list(distinct.values())


def package_listings(name: str) -> Iterator[Iterable[str]]:
    """List the files of the module of that name, then those of the distribution, if each is installed."""
    if re.fullmatch(r"\w[\w.-]*", name):
        for list_files in (_import_files, _distribution_files):
            if (files := list_files(name)) is not None:
                yield files


def _import_files(name: str) -> Iterable[str] | None:
    """The files of a module or a package, found without importing it."""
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
    """Explain that a target is no file, folder or installed package, and suggest a similar name."""
    if os.path.islink(target):
        return MissingFileError(
            f"{target} links to {os.readlink(target)}, which is not there.", "Fix the link."
        )
    folder, name = os.path.split(target)
    similar = []
    with suppress(OSError, ValueError):
        similar = [os.path.join(folder, other) for other in near(name, os.listdir(folder or "."))]
    hint = f" Did you mean {' or '.join(similar)}?" if similar else ""
    if folder or _binary.has_library_name(name) or os.path.normcase(name).endswith(_OTHER_FILES):
        return MissingFileError(f"There is no file {target}.", f"Check the path.{hint}")
    return MissingFileError(
        f"There is no file, folder or installed package {target or repr(target)}.",
        f"Check the name, or install the package for this Python.{hint}",
    )


# Keeping a wheel unpacked for as long as its libraries are in use


@dataclass
class _UnpackedWheel:
    folder: str = ""
    users: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)  # held while it is being unpacked
    cleanup: ExitStack = field(default_factory=ExitStack)


_wheels: dict[tuple[int, ...], _UnpackedWheel] = {}
_wheels_lock = threading.Lock()


@contextmanager
def on_disk(source: Source) -> Iterator[Source]:
    """Give the source as a plain file. A wheel's member is unpacked, and lasts as long as the block."""
    if source.member is None:
        yield source
        return
    with _unpacked(source.path) as folder:
        yield source._replace(path=os.path.join(folder, *source.member.split("/")), member=None)


@contextmanager
def _unpacked(path: str) -> Iterator[str]:
    """Give a folder with the wheel's files. Blocks that overlap, in any thread, share one."""
    with reading(path) as file:
        status = os.fstat(file.fileno())
        key = (os.getpid(), status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    with _wheels_lock:
        wheel = _wheels.setdefault(key, _UnpackedWheel())
        wheel.users += 1
    try:
        with wheel.lock:
            wheel.folder = wheel.folder or _unpack(path, wheel.cleanup)
        yield wheel.folder
    finally:
        with _wheels_lock:
            wheel.users -= 1
            if is_last := wheel.users == 0:
                del _wheels[key]
        if is_last:
            wheel.cleanup.close()


def _unpack(path: str, cleanup: ExitStack) -> str:
    """Unpack into the scratch folder of an idle worker, which its guardian removes even if we are killed."""
    folder = cleanup.enter_context(Worker(os.path.basename(path))).call(MakeScratchFolder())
    _binary.wheels.unpack(path, folder)
    return folder
