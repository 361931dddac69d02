"""`scan` and `scan_all`. They import the rest only once their worker has its head start."""

from __future__ import annotations

from ortintrospect._process.head_start import HeadStart

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from typing_extensions import Unpack

    from ortintrospect._scan.options import Example, ScanKeywords
    from ortintrospect._util.guard import StrPath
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
    run: bool = False,
    seed: int = 0,
    memory: int | None = None,
    docs: StrPath | None = None,
    keep_examples: bool = False,
    allow_network: bool = False,
    allow_write: StrPath | Iterable[StrPath] = (),
) -> Library:
    """Scan one library in a worker process. This runs the library's code.

    `target` is a library's path, a manifest, or a wheel, folder or package that holds one library.
    `probe` calls the constructors to find the attributes, helped by `examples`: a mapping of real values,
    or a model. `entry` names another entry point, `imports` Python modules to import first, and
    `stub_missing` replaces missing dependencies with stubs. `timeout` bounds each step, in seconds, and
    `memory` what one call of a constructor may allocate, in MiB.
    `run` also runs the kernels in ONNX Runtime, on inputs made from `seed`, and records what they need.
    `docs` is a docs file, which adds names and descriptions. With `keep_examples`, a manifest of the result
    holds the examples' values.
    Code that runs on made-up values has no network and writes only to a folder of its own, unless
    `allow_network` is set or `allow_write` names folders.
    """
    with HeadStart(will_probe=probe):
        from ortintrospect._scan.options import ScanOptions
        from ortintrospect._scan.scans import scan_one

        options = ScanOptions(
            probe=probe,
            examples=examples,
            entry=entry,
            imports=imports,
            timeout=timeout,
            stub_missing=stub_missing,
            memory=memory,
            docs=docs,
            keep_examples=keep_examples,
            allow_network=allow_network,
            allow_write=allow_write,
        )
        library = scan_one(target, options)
    if not run:
        return library
    from ortintrospect._run.recording import with_runs

    return with_runs(library, options, seed)


def scan_all(
    *targets: Targets, run: bool = False, seed: int = 0, **options: Unpack[ScanKeywords]
) -> Libraries:
    """Scan every library in the targets, with `scan`'s options.

    A library that fails goes into the result's `failures`. If all fail, the first error is raised.
    """
    with HeadStart(will_probe=options.get("probe", True)):
        from ortintrospect._scan.options import ScanOptions
        from ortintrospect._scan.scans import scan_many

        libraries = scan_many(targets, how := ScanOptions(**options))
    if not run:
        return libraries
    from ortintrospect._run.recording import all_with_runs

    return all_with_runs(libraries, how, seed)
