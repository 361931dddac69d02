"""`scan` and `scan_all`. They import the rest only once their worker has its head start."""

from __future__ import annotations

from ortintrospect._process.head_start import HeadStart

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from typing_extensions import Unpack

    from ortintrospect._scan.options import Example, ScanKeywords
    from ortintrospect.library import Libraries, Library, Target, Targets


def scan(
    target: Target,
    *,
    probe: bool = True,
    examples: Example | Sequence[Example] | None = None,
    entry: str | None = None,
    imports: str | Iterable[str] = (),
    timeout: float | None = None,
    stub_missing: bool = False,
) -> Library:
    """Scan one library in a worker process. This runs the library's code.

    `target` is a library's path, a manifest, or a wheel, folder or package that holds one library.
    `probe` calls the constructors to find the attributes, helped by `examples`: a mapping of real values,
    or a model. `entry` names another entry point, `imports` Python modules to import first, and
    `stub_missing` replaces missing dependencies with stubs. `timeout` bounds each step, in seconds.
    """
    with HeadStart():
        from ortintrospect._scan.options import ScanOptions
        from ortintrospect._scan.scans import scan_one

        options = ScanOptions(
            probe=probe,
            examples=examples,
            entry=entry,
            imports=imports,
            timeout=timeout,
            stub_missing=stub_missing,
        )
        return scan_one(target, options)


def scan_all(*targets: Targets, **options: Unpack[ScanKeywords]) -> Libraries:
    """Scan every library in the targets, with `scan`'s options.

    A library that fails goes into the result's `failures`. If all fail, the first error is raised.
    """
    with HeadStart():
        from ortintrospect._scan.options import ScanOptions
        from ortintrospect._scan.scans import scan_many

        return scan_many(targets, ScanOptions(**options))
