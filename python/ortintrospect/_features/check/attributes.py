"""Checking a node's attributes against a schema, a manifest, or what the op's code was seen to ask for."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from ortintrospect._analysis import NodeSpec, standard
from ortintrospect._features.check import contexts
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._semantics import is_required, reads_as, releases, types_of
from ortintrospect._util import did_you_mean, misspelt, near, some
from ortintrospect.schema import Attribute, Kernel, Op
from ortintrospect.values import show_value

Asked = Mapping[str, Collection[str | None]]  # the types under which each name is read; None is any


def of_builtin(op: Op, spec: NodeSpec) -> Iterator[Problem]:
    """Check a built-in node's attributes against the op's schema."""
    for attribute in op.attributes:
        if attribute.required and not spec.attribute(attribute.name):
            yield _missing(op, attribute, spec)
    for given in spec.attributes:
        if (known := op.attributes.get(given.name)) is None:
            # Each provider puts attributes of its own on an EPContext node, and ORT takes them all.
            if not given.name.startswith("__") and op.qualified_name != contexts.OP:
                yield from _not_in_schema(op, given.name, spec)
        elif known.type and known.type != given.type:
            yield Problem(rules.INVALID_ATTRIBUTE, _mistyped(given.name, given.type, [known.type]))


def refused_on_cpu(op: Op, spec: NodeSpec, release: int) -> Iterator[Problem]:
    """Find a value that a built-in op's schema takes, and its kernel only from a later release."""
    bits = spec.attribute("bits") if op.qualified_name == "com.microsoft::MatMulNBits" else None
    if bits and isinstance(bits.value, int) and release < releases.MATMUL_OF_BITS.get(bits.value, 0):
        yield Problem(rules.NO_KERNEL, f"The CPU's kernel does not take weights of {bits.value} bits.")


def _not_in_schema(op: Op, name: str, spec: NodeSpec) -> Iterator[Problem]:
    message = f"Version {op.since_version} of the op has no attribute {name}."
    inputs = [each.name for each in op.inputs]
    if name in inputs:  # Many attributes have become inputs in a later opset.
        remedy = f"Give {name} as input {inputs.index(name)}, in place of the attribute."
    else:
        absent = (each.name for each in op.attributes if not spec.attribute(each.name))
        remedy = did_you_mean(near(name, absent)) or "Remove it, or import an opset in which the op has it."
    if not standard.is_standard(op):
        yield Problem(rules.INVALID_ATTRIBUTE, message, remedy, sure=False)
    else:
        rule = rules.UNREAD_ATTRIBUTE if standard.takes_any_attribute(op) else rules.INVALID_ATTRIBUTE
        yield Problem(rule, message, remedy)


def unmet(op: Op, kernel: Kernel | None, spec: NodeSpec) -> Iterator[Problem]:
    """Find the attributes that the scan saw a custom op require, and that the node lacks or mistypes."""
    for attribute in op.attributes:
        given, types = spec.attribute(attribute.name), types_of(attribute)
        if not is_required(attribute, op, kernel):
            continue
        if given is None:
            yield _missing(op, attribute, spec)
        elif not reads_as(types, given.type):
            yield Problem(rules.INVALID_ATTRIBUTE, _mistyped(given.name, given.type, types))


def from_scan(op: Op, kernel: Kernel | None, spec: NodeSpec) -> Iterator[Problem]:
    """Check a custom node's attributes against the scan, where the kernel cannot be constructed."""
    yield from unmet(op, kernel, spec)
    required = {each.name for each in op.attributes if is_required(each, op, kernel)}
    rest = spec._replace(attributes=tuple(each for each in spec.attributes if each.name not in required))
    yield from ineffective(op, rest, _scanned(op), complete=op.attributes_complete)
    for attribute in op.attributes:
        given = spec.attribute(attribute.name)
        value = given.value if given and attribute.accepted and given.type == "string" else None
        if value is not None and value not in attribute.accepted:
            message = (
                f"The attribute {attribute.name} is {show_value(value)}, which the scan did not see work."
            )
            remedy = f"These values work: {some(attribute.accepted, 10)}."
            yield Problem(rules.NODE_REFUSED, message, remedy, sure=False)


def _scanned(op: Op) -> Asked:
    return {attribute.name: types_of(attribute) for attribute in op.attributes}


def ineffective(op: Op, spec: NodeSpec, asked: Asked, *, complete: bool) -> Iterator[Problem]:
    """Find the attributes that do nothing. `complete` says that the op reads no others than `asked`."""
    absent = [name for name in (*asked, *_scanned(op)) if not spec.attribute(name)]
    for given in spec.attributes:
        if given.name not in asked:
            remedy = did_you_mean(near(given.name, absent))
            if complete and op.attributes.get(given.name):
                message = f"The kernel does not read the attribute {given.name} with the node's other values."
                yield Problem(rules.UNREAD_ATTRIBUTE, message)
            elif complete or misspelt(given.name, absent):
                verb = "never reads" if complete else "was not seen to read"
                yield Problem(
                    rules.UNREAD_ATTRIBUTE, f"The kernel {verb} the attribute {given.name}.", remedy or None
                )
        elif not reads_as(asked[given.name], given.type):
            message = _mistyped(given.name, given.type, asked[given.name])
            yield Problem(rules.IGNORED_ATTRIBUTE, f"{message} The kernel does without it.")


def uninitialised(op: Op, spec: NodeSpec) -> Iterator[Problem]:
    """Find the absent attributes for which the kernel has no default."""
    for attribute in op.attributes:
        if attribute.when_absent == "uninitialised" and not spec.attribute(attribute.name):
            message = f"The node lacks {attribute.name}, and the kernel then uses uninitialised memory."
            yield Problem(rules.UNSET_ATTRIBUTE, message)


def _missing(op: Op, attribute: Attribute, spec: NodeSpec) -> Problem:
    typos = near(
        attribute.name, (each.name for each in spec.attributes if not op.attributes.get(each.name)), 1
    )
    message = f"The required attribute {attribute.name} ({attribute.type or 'any type'}) is missing."
    return Problem(
        rules.MISSING_ATTRIBUTE, message, f"Rename {typos[0]} to {attribute.name}." if typos else None
    )


def _mistyped(name: str, given: str, wanted: Iterable[str | None]) -> str:
    return f"The attribute {name} is given as {given}, and is read as {' or '.join(filter(None, wanted))}."
