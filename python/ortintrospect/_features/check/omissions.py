"""Nodes that leave out an optional input or output. ORT loads them, even if the kernel needs the value."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from ortintrospect import limits
from ortintrospect._features.check.uses import NodeSpec
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._runtime import OrtClient, obstacle
from ortintrospect._semantics import arity
from ortintrospect._util import BlockedError, some
from ortintrospect.library import Library
from ortintrospect.schema import Kernel, Op, Parameter

if TYPE_CHECKING:
    from ortintrospect._fuzz import OpFuzzer

_MOST_TRIES = 4  # different nodes of one op


class Omissions(ExitStack):
    """With `ort`, such a node is run on made-up inputs. Otherwise the scan has to answer."""

    def __init__(self, libraries: Sequence[Library], ort: OrtClient | None) -> None:
        super().__init__()
        self._libraries, self._ort = libraries, ort
        self._runners: dict[str, OpFuzzer] = {}
        self._tried: dict[str, dict[object, str | None]] = {}
        self._unknown: dict[str, None] = {}
        self._blocked: dict[str, str] = {}  # by op, what confinement kept it from

    def gaps(self) -> list[str]:
        what = "whether {} can run without the optional values that nodes leave out"
        blocked = [f"{what.format(op)}: {why}" for op, why in self._blocked.items()]
        unknown = [op for op in self._unknown if op not in self._blocked]
        return [what.format(some(unknown)), *blocked] if unknown else blocked

    def may_run(self, op: Op) -> bool:
        """Whether its problems may depend on the values of a node's attributes."""
        return self._ort is not None and any(each.option == "optional" for each in (*op.inputs, *op.outputs))

    def problems(self, op: Op, kernel: Kernel, use: NodeSpec) -> Iterator[Problem]:
        yield from _unseen_ranks(op, use)
        if not (absent := dict(_absent(op, use))):
            return
        if required := [f"{place} ({each.name})" for place, each in absent.items() if each.required]:
            message = f"The node leaves out {some(required)}, which the op's docs say is required."
            yield Problem(rules.NEEDED_PARAMETER, message)
            return
        complaint, names = self._try(op, kernel, use, tuple(absent)), some(absent)
        needed = [name for name, parameter in absent.items() if parameter.needed]
        if complaint:
            message = f"The node leaves out {names}, and the kernel was seen to need that. {complaint}"
        elif complaint is not None or all(parameter.is_needed is False for parameter in absent.values()):
            return
        elif needed:
            message = f"The node leaves out {some(needed)}, which the kernel was seen to need."
        elif all(parameter.option == "optional" for parameter in (*op.inputs, *op.outputs)):
            message = (
                f"The node leaves out {names}. The op declares every parameter optional, as ONNX Runtime's"
                " lite API does for needed ones too, and such a kernel crashes without one."
            )
        else:
            self._unknown[op.qualified_name] = None
            return
        yield Problem(rules.NEEDED_PARAMETER, message)

    def _try(self, op: Op, kernel: Kernel, use: NodeSpec, absent: tuple[str, ...]) -> str | None:
        """Why the node does not run: "" if it does, and None if that is not known."""
        if self._ort is None:
            return None
        library = next(each for each in self._libraries if each.name == op.origin and op in each)
        if obstacle(library) or kernel.provider not in self._ort.build.providers:
            return None
        tried = self._tried.setdefault(op.qualified_name, {})
        if (key := (kernel, absent, use.attributes, use.inputs)) not in tried and len(tried) < _MOST_TRIES:
            from ortintrospect._fuzz import Example, op_runners

            if library.name not in self._runners:
                (self._runners[library.name],) = self.enter_context(op_runners(library, self._ort.timeout, 0))
            node = Example(use.attribute_values, use.inputs, use.outputs)
            try:
                tried[key] = self._runners[library.name].try_node(op, kernel, node)
            except BlockedError as error:
                tried[key], self._blocked[op.qualified_name] = None, error.cause
        return tried.get(key)


def _absent(op: Op, use: NodeSpec) -> Iterator[tuple[str, Parameter]]:
    for side, parameters, values in (("input", op.inputs, use.inputs), ("output", op.outputs, use.outputs)):
        for index, parameter in enumerate(parameters):
            if parameter.option == "optional" and (index >= len(values) or values[index] is None):
                yield f"{side} {index}", parameter


def _unseen_ranks(op: Op, use: NodeSpec) -> Iterator[Problem]:
    for index, parameter, value in arity.paired(op.inputs, use.inputs):
        rank = None if value.shape is None else len(value.shape)
        if (
            parameter.ranks
            and rank is not None
            and rank <= limits.HIGHEST_RANK
            and rank not in parameter.ranks
        ):
            seen = ", ".join(map(str, parameter.ranks))
            yield Problem(
                rules.UNSEEN_RANK, f"Input {index} has rank {rank}, and was seen to work at rank {seen}."
            )
