"""The releases that registered ops need. This imports the data model, which takes longer than a pose."""

from ortintrospect import _native
from ortintrospect._process import KernelId, Registration, ops_of
from ortintrospect._semantics import needs
from ortintrospect._util import Source
from ortintrospect.schema import Variadic


def find(
    registration: Registration, source: Source, addresses: dict[KernelId, int] | None
) -> list[tuple[int, str]]:
    """With `addresses`, also by the variadic callbacks of overloads, which old releases call needlessly."""
    found: list[needs.Need] = []
    for op in ops_of(registration, source):
        found += needs.of_op(op)
        for index, kernel in enumerate(op.kernels[1:], start=1):
            if addresses and needs.has_variadic_callbacks(kernel):
                terms = _native.variadic_terms(addresses[KernelId(op.domain, op.name, index)])
                found += needs.of_terms(op, Variadic(*terms[:2]), Variadic(*terms[2:]))
    return [(need.release, need.reason) for need in found]
