"""Which attributes a custom op needs, and in which types it reads them."""

from collections.abc import Collection

from ortintrospect.schema import Attribute, Kernel, Op


def types_of(attribute: Attribute) -> tuple[str | None, ...]:
    return (attribute.type, *attribute.other_types)


def reads_as(types: Collection[str | None], given: str) -> bool:
    """An op that asks whether an attribute is there, and then for a type, needs that type."""
    return given in types or not any(types)


def is_required(attribute: Attribute, op: Op, kernel: Kernel | None) -> bool:
    """The op's list merges its overloads. One that was constructed without the attribute can do without."""
    if len(op.kernels) > 1 and kernel and kernel.example is not None and attribute.name not in kernel.example:
        return False
    return bool(attribute.required or attribute.when_absent == "crash")


def is_always_required(attribute: Attribute, op: Op) -> bool:
    return all(is_required(attribute, op, kernel) for kernel in op.kernels or [None])
