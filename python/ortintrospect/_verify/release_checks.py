"""The rules of `verify` on which releases of ONNX Runtime can use a library."""

from collections.abc import Iterator

from ortintrospect._semantics import needs, releases
from ortintrospect._verify import rules
from ortintrospect.findings import Finding
from ortintrospect.library import Library


def check(library: Library, wanted: int | None, installed: int | None, newest: int) -> Iterator[Finding]:
    """`wanted` is the release that the user must support, and `newest` the last one known to exist."""
    yield from _blank_inputs(library, min(filter(None, (wanted, installed)), default=None))
    need = needs.of_library(library)
    if need is None:
        if wanted is not None:
            why = "could not be worked out" if library.probed else "is not known without probing"
            yield rules.RUNTIME_UNKNOWN.finding(f"Its oldest release {why}, so it may fail with 1.{wanted}.")
        return
    needed = f"It needs ONNX Runtime 1.{need.release}"
    reason = f" With 1.{need.release - 1}, {need.reason.rstrip('.')}." if need.reason else ""
    if need.release > newest:
        yield rules.UNRELEASED_API.finding(f"{needed}, and the newest known release is 1.{newest}.{reason}")
    elif wanted is not None and need.release > wanted:
        yield rules.RUNTIME_TOO_OLD.finding(f"{needed}, which is newer than 1.{wanted}.{reason}")
    elif wanted is not None and wanted < releases.OLDEST:
        yield rules.RUNTIME_UNKNOWN.finding(
            f"Nothing seen rules out 1.{wanted}, but releases before 1.{releases.OLDEST} were not measured.",
            remedy=f"Give `--runtime 1.{releases.OLDEST}`, and try older releases themselves.",
        )
    elif installed is not None and need.release > installed:
        yield rules.INSTALLED_RUNTIME_TOO_OLD.finding(f"{needed}, and 1.{installed} is installed.{reason}")
    if wanted is not None and need.release <= wanted and not needs.has_all_ops(library, wanted):
        assert library.minimum_runtime
        yield rules.FEWER_OPS_AT_RUNTIME.finding(
            f"It registers all its ops only from ONNX Runtime {library.minimum_runtime.all_ops_from}. With"
            f" 1.{wanted}, models that use the others fail to load."
        )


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
