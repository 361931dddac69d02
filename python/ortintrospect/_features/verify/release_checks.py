"""The rules of `verify` on which releases of ONNX Runtime can use a library."""

from collections.abc import Iterator
from contextlib import suppress

from ortintrospect._lint import verify_rules as rules
from ortintrospect._process import Confinement
from ortintrospect._scan import LiveLibrary
from ortintrospect._semantics import needs, releases
from ortintrospect._util import BlockedError
from ortintrospect.findings import Finding
from ortintrospect.library import Library


def oldest_of(runtime: str | None, installed: str | None) -> int | None:
    """Give the oldest release that the library must work on."""
    return min((releases.parse(each) for each in (runtime, installed) if each), default=None)


def check(library: Library, runtime: str | None, installed: str | None, newest: int) -> Iterator[Finding]:
    """Compare the release that a library needs with `runtime`, the user's oldest, and the installed one.

    `newest` is the last release known to exist.
    """
    yield from _blank_inputs(library, oldest_of(runtime, installed))
    need, wanted = needs.of_library(library), releases.parse(runtime) if runtime else None
    if need is None:
        if wanted is not None:
            why = "could not be worked out" if library.probed else "is not known without probing"
            how = "Verify the library itself, with probing."
            if library.probed:
                how = f"Verify it with ONNX Runtime 1.{wanted} installed, and leave out `--runtime`."
            message = f"Its oldest release {why}, so it may fail with 1.{wanted}."
            yield rules.RUNTIME_UNKNOWN.finding(message, remedy=how)
        return
    needed = f"It needs ONNX Runtime {need.version}"
    reason = f" With {need.version_before}, {need.reason.rstrip('.')}." if need.reason else ""
    if need.release > newest:
        yield rules.UNRELEASED_API.finding(f"{needed}, and the newest known release is 1.{newest}.{reason}")
    elif runtime and not need.is_met_by(runtime):
        given = runtime if need.patch else f"1.{wanted}"
        # Older headers change nothing about a signature.
        is_of_signature = any(each.reason == need.reason for op in library.ops for each in needs.of_op(op))
        remedy = "Change the op's signature, or raise `--runtime`." if is_of_signature else None
        yield rules.RUNTIME_TOO_OLD.finding(f"{needed}, which is newer than {given}.{reason}", remedy=remedy)
    elif wanted is not None and wanted < releases.OLDEST:
        yield rules.RUNTIME_UNKNOWN.finding(
            f"Nothing seen rules out 1.{wanted}, but releases before 1.{releases.OLDEST} were not measured.",
            remedy=f"Give `--runtime 1.{releases.OLDEST}`, and try older releases themselves.",
        )
    elif installed and not need.is_met_by(installed):
        yield rules.INSTALLED_RUNTIME_TOO_OLD.finding(
            f"{needed}, and {installed} is installed.{reason}",
            remedy=f"Install onnxruntime {need.version} or later.",
        )
    if wanted is not None and need.release <= wanted and not needs.has_all_ops(library, wanted):
        assert library.minimum_runtime
        yield rules.FEWER_OPS_AT_RUNTIME.finding(
            f"It registers all its ops only from ONNX Runtime {library.minimum_runtime.all_ops_from}. With"
            f" 1.{wanted}, models that use the others fail to load."
        )


def inner_ops(library: Library, timeout: float | None) -> list[str]:
    """List the built-in ops that the constructors make. Only a release itself knows whether it has them."""
    if not (library.source and library.probed):
        return []
    made = []
    with LiveLibrary(library.source, timeout, confinement=Confinement.FULL) as live:
        for op in library.ops:
            for index, kernel in enumerate(op.kernels):
                if kernel.example is not None:
                    with suppress(BlockedError):  # The scan has met that too, and it is reported.
                        made.append(live.construct(op, index, kernel.example))
    return list(dict.fromkeys(inner.name for each in made if each for inner in each.inner_ops))


def _blank_inputs(library: Library, release: int | None) -> Iterator[Finding]:
    for op in library.ops if release and release < releases.SHAPE_FUNCTION_TAKES_BLANKS else ():
        optional = [index for index, parameter in enumerate(op.inputs) if parameter.option == "optional"]
        if op.has_shape_function and optional:
            yield rules.BLANK_INPUT_CRASHES.finding(
                f'It has a shape function, so a node with "" for its optional input {optional[0]} crashes'
                f" ONNX Runtime 1.{release} as it loads. That is fixed in"
                f" 1.{releases.SHAPE_FUNCTION_TAKES_BLANKS}.",
                op=op.qualified_name,
            )
