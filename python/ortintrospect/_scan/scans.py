"""The functions that scan, and the sorting of their targets by content.

The data model is imported late, so that the first worker starts up meanwhile.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import ExitStack

from ortintrospect._scan.one_library import run_scan
from ortintrospect._util.files import encoding_of, reading
from ortintrospect._util.source import Source
from ortintrospect.errors import Error, InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ortintrospect._scan.examples import Given
    from ortintrospect.library import Libraries, Library, Target


def scan(
    target: Target,
    *,
    probe: bool = True,
    examples: Given = None,
    entry: str | None = None,
    imports: str | Iterable[str] = (),
    timeout: float | None = None,
    stub_missing: bool = False,
) -> Library:
    """Scan one library in a worker process. This runs the library's code.

    `target` is a library's path, a manifest, or a wheel, folder or package that holds one library.
    `probe` calls the constructors to find the attributes, helped by `examples`: a mapping of real values,
    or a model. `entry` names another entry point, `imports` Python modules to import first, and
    `stub_missing` replaces missing dependencies with stand-ins. `timeout` bounds each step, in seconds.
    """
    options: dict[str, Any] = {"entry": entry, "imports": imports, "stub_missing": stub_missing}
    return _scan([target], probe=probe, examples=examples, timeout=timeout, only_one=True, **options)[0]


def scan_all(*targets: Target | Iterable[Target], **options: Any) -> Libraries:
    """Scan every library in the targets, with `scan`'s options.

    A library that fails goes into the result's `failures`. If all fail, the first error is raised.
    """
    found = scan_each([each for target in targets for each in _listed(target)], **options)
    if found.failures and not found:
        raise found.failures[0].error
    if not found:
        raise InputError("There is nothing to scan.", "Give a library, a wheel, a folder or a package.")
    return found


def scan_each(targets: Target | Iterable[Target], **options: Any) -> Libraries:
    """Like `scan_all`, but a library that exists never raises."""
    return _scan(_listed(targets), **options)


def resolve(targets: Target | Iterable[Target], **options: Any) -> tuple[Library, ...]:
    """Like `scan_all`, but the first library that fails raises."""
    found = scan_each(targets, **options)
    if found.failures:
        raise found.failures[0].error
    return tuple(found)


def _listed(targets: Target | Iterable[Target]) -> list[Target]:
    given: Any = targets
    is_one = (
        isinstance(given, str | bytes | os.PathLike) or not isinstance(given, Iterable) or _is_library(given)
    )
    return [given] if is_one else list(given)


def _is_library(target: object) -> bool:
    from ortintrospect.library import Library

    return isinstance(target, Library)


def _scan(
    targets: list[Target],
    *,
    probe: bool = True,
    examples: Given = None,
    entry: str | None = None,
    imports: str | Iterable[str] = (),
    timeout: float | None = None,
    stub_missing: bool = False,
    only_one: bool = False,
) -> Libraries:
    modules = (imports,) if isinstance(imports, str) else tuple(imports)
    real = None
    if examples is not None and examples != ():
        from ortintrospect._scan.examples import Examples

        if not probe:
            raise InputError("Examples are used only when probing.", "Leave out --no-probe (probe=False).")
        real = Examples(examples)
    libraries, failures = [], []
    with ExitStack() as wheels:
        found = [each for target in targets for each in _expand(target, entry, wheels)]
        if only_one and len(found) != 1:
            names = ", ".join(map(_name, found)) or "none"
            raise InputError(f"{targets[0]} holds {len(found)} libraries: {names}.", "Use scan_all.")
        seen = set()
        for each in found:
            if not isinstance(each, Source):
                libraries.append(each)
            elif (key := (os.path.realpath(each.path), each.member)) not in seen:
                seen.add(key)
                source = each._replace(imports=modules, stub_missing=stub_missing)
                try:
                    libraries.append(run_scan(source, probe, real, timeout))
                except Error as error:
                    if only_one or type(error) is InputError:  # the caller's mistake, not the library's
                        raise
                    failures.append((_name(source), source, error))
    if real and seen and not failures:
        real.check_used(libraries)
    from ortintrospect.library import Failure, Libraries

    result = Libraries(libraries)
    result.failures = tuple(Failure(*failure) for failure in failures)
    return result


def _name(found: Library | Source) -> str:
    return os.path.basename(found.member or found.path) if isinstance(found, Source) else found.name


def _expand(target: Target, entry: str | None, wheels: ExitStack) -> Iterator[Library | Source]:
    """A file is known by its content, whatever its name."""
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
        if _is_json(head) or (path.endswith(".json") and os.path.isfile(path) and head[:4] != b"\x7fELF"):
            from ortintrospect.manifest import load_manifest

            yield from load_manifest(path)
            return
        if not (head.startswith(b"PK") or (head and path.endswith(".whl"))):
            yield Source(os.path.abspath(path), entry=entry)
            return
        from ortintrospect._scan.wheels import unpacked

        wheels.enter_context(unpacked(path))  # once for all its libraries
    from ortintrospect._scan.targets import find_sources

    yield from find_sources(path, entry)


def _is_json(head: bytes) -> bool:
    return head.decode(encoding_of(head), "replace").lstrip(" \t\r\n\ufeff").startswith("{")
