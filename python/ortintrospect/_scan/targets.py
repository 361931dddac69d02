"""Finding the op libraries in a folder, a wheel or an installed package, without loading any."""

import filecmp
import importlib.util
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ortintrospect._binary.definers import fronts_and_parts
from ortintrospect._binary.diagnosis import mangled_entry
from ortintrospect._binary.elf import read_elf
from ortintrospect._binary.elf_header import MAGIC, check_file
from ortintrospect._scan.unpacking import unpacked
from ortintrospect._semantics.entry_points import ENTRY, entry_names
from ortintrospect._util.source import Source
from ortintrospect._util.text import count, encode, near
from ortintrospect.errors import Error, InputError, MissingFileError

_LIBRARY_NAME = re.compile(r"\.so(\.\d+)*$")
_FILE_NAME = re.compile(r"\.(so(\.\d+)*|dll|dylib|pyd|whl|json|onnx)$")
_HEAD = 8 << 20  # of a damaged file, searched for the entry point's name; symbols come early


def find_sources(target: str, entry: str | None) -> list[Source]:
    """The libraries in `target` that export the entry point, in order of their paths. Never empty."""
    path = os.path.abspath(target)
    if os.path.isdir(target):
        files = _candidates(f"The folder {target}", _walk(path), entry)
    elif os.path.isfile(target):
        with unpacked(path) as folder:
            files = _candidates(f"The wheel {target}", _walk(folder), entry)
        return [Source(path, os.path.relpath(file, folder), entry) for file in files]
    else:
        files = _in_package(target, entry)
    return [Source(file, entry=entry) for file in files]


def _in_package(name: str, entry: str | None) -> list[str]:
    refusal: InputError | None = None
    if re.fullmatch(r"\w[\w.-]*", name):
        for list_files in (_import_files, _distribution_files):
            if (files := list_files(name)) is not None:
                try:
                    return _candidates(f"The package {name}", files, entry)
                except InputError as error:
                    refusal = refusal or error
    raise refusal or _nothing_there(name)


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
            files += _walk(place)
        elif os.path.isdir(folder):
            files += [f"{folder}/{file}" for file in os.listdir(folder) if file.startswith(f"{module}.")]
    return files or None


def _distribution_files(name: str) -> Iterable[str] | None:
    from importlib import metadata

    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None
    return [os.path.abspath(str(file.locate())) for file in distribution.files or ()]


def _nothing_there(target: str) -> MissingFileError:
    if os.path.islink(target):
        return MissingFileError(
            f"{target} links to {os.readlink(target)}, which is not there.", "Fix the link."
        )
    folder, name = os.path.split(target)
    similar = []
    with suppress(OSError, ValueError):
        similar = [os.path.join(folder, other) for other in near(name, os.listdir(folder or "."))]
    hint = f" Did you mean {' or '.join(similar)}?" if similar else ""
    if folder or _FILE_NAME.search(name):
        return MissingFileError(f"There is no file {target}.", f"Check the path.{hint}")
    return MissingFileError(
        f"There is no file, folder or installed package {target or repr(target)}.",
        f"Check the name, or install the package for this Python.{hint}",
    )


def _walk(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        if error.filename == folder:
            raise MissingFileError(f"Cannot read {folder}: {error.strerror}.", "Give a readable folder.")

    for parent, _, names in os.walk(folder, onerror=refuse):
        yield from (os.path.join(parent, name) for name in names)


def _candidates(subject: str, files: Iterable[str], entry: str | None) -> list[str]:
    # A file comes before the links to it, so that its own name and $ORIGIN are the ones kept.
    ordered = sorted(filter(os.path.isfile, files), key=lambda file: (os.path.islink(file), file))
    distinct: dict[str, str] = {}
    for file in ordered:
        distinct.setdefault(os.path.realpath(file), file)
    found: list[str] = []
    for file in distinct.values():
        if _is_candidate(file, entry) and not any(_is_copy(file, other) for other in found):
            found.append(file)
    fronts, parts = fronts_and_parts(filter(_LIBRARY_NAME.search, distinct.values()), found, entry)
    found = [file for file in (*found, *fronts) if file not in parts]
    if not found:
        raise _no_candidate(subject, list(distinct.values()), entry)
    return sorted(found)


def _is_candidate(path: str, entry: str | None) -> bool:
    """A library that may be one but cannot be read counts, so that its failure is reported."""
    try:
        with open(path, "rb") as file:
            head = file.read(len(MAGIC))
            if head != MAGIC:
                return False
            if elf := read_elf(path):
                is_program = elf.interpreter and not _LIBRARY_NAME.search(path)
                return not is_program and not elf.exports.isdisjoint(entry_names(entry))
            head = file.read(_HEAD)
    except OSError:
        return bool(_LIBRARY_NAME.search(path))
    return bool(_LIBRARY_NAME.search(path)) and any(encode(name) in head for name in entry_names(entry))


def _is_copy(one: str, other: str) -> bool:
    """A wheel has no links, so libops.so and libops.so.1 become two files."""
    return _LIBRARY_NAME.sub("", one) == _LIBRARY_NAME.sub("", other) and filecmp.cmp(
        one, other, shallow=False
    )


def _no_candidate(subject: str, files: list[str], entry: str | None) -> InputError:
    libraries = [file for file in files if re.search(r"\.(so(\.\d+)*|dll|dylib|pyd)$", file)]
    seen = f" among its {count(len(libraries), 'shared library', 'shared libraries')}" if libraries else ""
    cause = f"{subject} has no library that exports {entry or ENTRY}{seen}."
    remedy = "If the entry point has another name, give it with --entry (entry= in Python)."
    for file in libraries:
        name = os.path.basename(file)
        if (elf := read_elf(file)) and mangled_entry(elf, entry):
            return InputError(cause, f'{name} has it under a C++-mangled name: declare it extern "C".')
        try:
            check_file(file)
        except Error as error:
            remedy = f"{error.cause.replace(file, name)} {error.remedy}"
    return InputError(cause, remedy)
