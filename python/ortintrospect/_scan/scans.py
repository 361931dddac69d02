"""Scanning several targets, and sorting them by content.

The data model is imported late, so that the first library loads meanwhile.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, cast

from ortintrospect._binary import NO_LOAD
from ortintrospect._process import system
from ortintrospect._scan.one_library import run_scan
from ortintrospect._scan.options import ScanOptions
from ortintrospect._scan.unpacking import unpacked
from ortintrospect._util import Permissions, Source, encoding_of, reading
from ortintrospect.errors import Error, InputError, ResourceError

if TYPE_CHECKING:
    from ortintrospect.library import Libraries, Library, Skipped, Target, Targets


def scan_one(target: Target, options: ScanOptions) -> Library:
    return _scan([target], options, only_one=True)[0]


def scan_many(targets: Iterable[Targets], options: ScanOptions) -> Libraries:
    found = scan_each([each for target in targets for each in listed(target)], options)
    if found.failures and not found:
        raise found.failures[0].error
    if not found:
        raise InputError("There is nothing to scan.", "Give a library, a wheel, a folder or a package.")
    return found


def scan_each(targets: Targets, options: ScanOptions) -> Libraries:
    """A library that exists never raises: it goes into `failures`."""
    return _scan(listed(targets), options)


def resolve(targets: Targets, options: ScanOptions) -> tuple[Library, ...]:
    """The first library that fails raises."""
    found = scan_each(targets, options)
    if found.failures:
        raise found.failures[0].error
    return tuple(found)


def describe_skipped(skipped: Iterable[Skipped]) -> Iterator[str]:
    """A line for each target that has any."""
    by_target: dict[str, list[str]] = {}
    for each in skipped:
        by_target.setdefault(each.target, []).append(f"{each.member} ({each.platform})")
    for target, names in by_target.items():
        yield f"{target}: skipped what this machine cannot load: {', '.join(names)}. {NO_LOAD}"


def listed(targets: Targets) -> list[Target]:
    if isinstance(targets, str | bytes) or not isinstance(targets, Iterable) or _is_library(targets):
        return [cast("Target", targets)]
    return list(cast("Iterable[Target]", targets))


def _is_library(target: object) -> bool:
    from ortintrospect.library import Library

    return isinstance(target, Library)


def _scan(targets: list[Target], options: ScanOptions, only_one: bool = False) -> Libraries:
    examples = None
    if options.example_sources:
        from ortintrospect._scan.examples import ExampleValues

        if not options.probe:
            raise InputError("Examples are used only when probing.", "Leave out --no-probe (probe=False).")
        examples = ExampleValues(options.example_sources)
    libraries, failures = [], []
    skipped: list[Skipped] = []
    with ExitStack() as wheels:
        found = [each for target in targets for each in _expand(target, options.entry, wheels, skipped)]
        if only_one and len(found) != 1:
            names = ", ".join(each.name for each in found) or "none"
            raise InputError(f"{targets[0]} holds {len(found)} libraries: {names}.", "Use scan_all.")
        seen = set()
        for each in found:
            if not isinstance(each, Source):
                libraries.append(_permitted(each, options.permissions))
            elif (key := (os.path.realpath(each.path), each.member)) not in seen:
                seen.add(key)
                source = each._replace(
                    imports=options.imports,
                    stub_missing=options.stub_missing,
                    permissions=options.permissions,
                )
                try:
                    libraries.append(run_scan(source, options, examples))
                except Error as error:
                    if only_one or type(error) in (InputError, ResourceError):  # not the library's fault
                        raise
                    failures.append((source, error))
    if examples and seen and not failures:
        examples.check_used(libraries)
    if options.docs:
        from ortintrospect._docs import documented

        libraries = [documented(library, options.docs) for library in libraries]
    from ortintrospect.library import Failure, Libraries

    result = Libraries(libraries)
    result.failures = tuple(Failure(source.name, source, error) for source, error in failures)
    result.skipped = tuple(dict.fromkeys(skipped))
    return result


def _permitted(library: Library, more: Permissions) -> Library:
    """Add to the permissions that an earlier scan was given."""
    from dataclasses import replace

    if library.source is None or more == Permissions():
        return library
    source = library.source._replace(permissions=library.source.permissions.joined(more))
    return replace(library, source=source, ops=tuple(replace(op, source=source) for op in library.ops))


def _expand(
    target: Target, entry: str | None, wheels: ExitStack, skipped: list[Skipped]
) -> Iterator[Library | Source]:
    """A file is known by its content, whatever its name. Foreign libraries are added to `skipped`."""
    if not isinstance(target, str | bytes | os.PathLike):
        if not _is_library(target):
            raise InputError(
                f"A {type(target).__name__} is not a library.", "Give a path, or a scan's result."
            )
        yield target
        return
    path = os.fsdecode(target)
    if os.path.exists(path) and not os.path.isdir(path):
        # The shell's pipes can be read only once, and only a manifest can come from one.
        head = b"{" if path.startswith(("/dev/fd/", "/dev/stdin")) else b""
        if os.path.isfile(path):
            with reading(path) as file:
                head = file.read(4096)
        if is_manifest(path, head):
            from ortintrospect.manifest import load_manifest

            yield from load_manifest(path)
            return
        system.require_core(f"Loading {os.path.basename(path)}")
        if not is_archive(path, head):
            yield Source(os.path.abspath(path), entry=entry)
            return
        wheels.enter_context(unpacked(path))  # once for all its libraries
    from ortintrospect._scan.targets import find_sources

    sources, foreign = find_sources(path, entry)
    skipped += foreign
    yield from sources


def is_manifest(path: str, head: bytes) -> bool:
    return _is_json(head) or (path.endswith(".json") and os.path.isfile(path) and head[:4] != b"\x7fELF")


def is_archive(path: str, head: bytes) -> bool:
    return head.startswith(b"PK") or (bool(head) and path.endswith(".whl"))


def _is_json(head: bytes) -> bool:
    return head.decode(encoding_of(head), "replace").lstrip(" \t\r\n\ufeff").startswith("{")
