"""The rules of `verify` on which releases of ONNX Runtime can use a library."""

from collections.abc import Iterator

from ortintrospect._semantics.releases import has_all_ops, needed_by
from ortintrospect._verify import rules
from ortintrospect.findings import Finding
from ortintrospect.library import Library


def check(library: Library, wanted: int | None, installed: int | None, newest: int) -> Iterator[Finding]:
    """`wanted` is the release that the user must support, and `newest` the last one known to exist."""
    minimum, needed = library.minimum_runtime, needed_by(library)
    if minimum is None or needed is None:
        if wanted is not None:
            why = "could not be worked out" if library.probed else "is not known without probing"
            yield rules.RUNTIME_UNKNOWN.finding(f"Its oldest release {why}, so it may fail with 1.{wanted}.")
        return
    needs = f"It needs ONNX Runtime 1.{needed}"
    reason = f" With an older one, {minimum.reason.rstrip('.')}." if minimum.reason else ""
    if needed > newest:
        yield rules.UNRELEASED_API.finding(f"{needs}, and the newest known release is 1.{newest}.{reason}")
    elif wanted is not None and needed > wanted:
        yield rules.RUNTIME_TOO_OLD.finding(f"{needs}, so it fails with 1.{wanted}.{reason}")
    elif installed is not None and needed > installed:
        yield rules.INSTALLED_RUNTIME_TOO_OLD.finding(f"{needs}, and 1.{installed} is installed.{reason}")
    if wanted is not None and needed <= wanted and not has_all_ops(library, wanted):
        yield rules.FEWER_OPS_AT_RUNTIME.finding(
            f"It registers all its ops only from ONNX Runtime {minimum.all_ops_from}. With 1.{wanted}, models"
            " that use the others fail to load."
        )
