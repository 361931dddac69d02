"""Refusing a call whose element types are too new for the installed ONNX Runtime, before that fails on it."""

from ortintrospect._binary import installed_or_newest
from ortintrospect._model import CustomNode
from ortintrospect._semantics import arity, needs, releases
from ortintrospect._util import ANY, element_name
from ortintrospect.errors import InputError
from ortintrospect.library import Library
from ortintrospect.schema import Kernel
from ortintrospect.values import Tensor, TensorType


def require_types_of_library(library: Library) -> None:
    """Raise if any kernel has a type that ORT does not know, for it then loads no model with the library."""
    release = installed_or_newest()
    for op in library.ops:
        for kind in dict.fromkeys(kind for kernel in op.kernels for kind in kernel.inputs + kernel.outputs):
            known_from = releases.TENSORS_OF.get(element_name(needs.type_as_registered(kind, release)), 0)
            if release < known_from < releases.NEVER:
                raise _too_old(f"{op.name} of {library.name}", kind, _first_release(kind, kind), release)


def require_types_of_node(node: CustomNode, kernel: Kernel) -> None:
    """Raise if ORT does not run the type of one of the node's values or tensor attributes."""
    first_releases: list[tuple[str, int]] = []
    for declared, values in ((kernel.inputs, node.inputs), (kernel.outputs, node.outputs)):
        for index, value in enumerate(values):
            if declared and isinstance(value, TensorType) and value.type:
                first_releases.append((value.type, _first_release(value.type, arity.at(declared, index))))
    for attribute in node.attributes.values():
        if isinstance(attribute, Tensor):
            first_releases.append((attribute.element, releases.TENSORS_OF.get(attribute.element, 0)))
    release = installed_or_newest()
    for kind, first in first_releases:
        if release < first < releases.NEVER:
            raise _too_old(f"This call of {node.op.qualified_name}", kind, first, release)


def _first_release(kind: str, declared: str) -> int:
    """The first release that runs a value of the type `kind` in a parameter of the type `declared`."""
    if declared == ANY:
        return releases.ANY_TAKES.get(element_name(kind), 0)
    if needs.type_as_registered(kind, releases.OLDEST) != kind:
        return releases.TRANSLATES_TYPE_NUMBERS
    return releases.TENSORS_OF.get(element_name(kind), 0)


def _too_old(subject: str, kind: str, first: int, release: int) -> InputError:
    return InputError(
        f"{subject} uses {element_name(kind)}, for which ONNX Runtime 1.{release} is too old.",
        f"Upgrade ONNX Runtime to 1.{first} or later.",
    )
