"""The trials of a replay, on the new library. Its worker starts with the first of them."""

from contextlib import ExitStack

from ortintrospect._features.diff.overloads import Node, Overload
from ortintrospect._features.diff.variations import NONSENSE
from ortintrospect._process import (
    Attributes,
    CompareNodes,
    KernelId,
    OpCallback,
    R,
    Replayed,
    ReplayNode,
    Request,
)
from ortintrospect._scan import LiveLibrary, on_disk, to_given
from ortintrospect._util import Source, encode
from ortintrospect.errors import Error
from ortintrospect.library import Library
from ortintrospect.schema import Op

_NOT_RUN = Replayed(None, "", {}, (), has_blind_spot=True)
_SHORTEST_NAME = 3  # A shorter one may be in any data by chance.
_MOST_EXHAUSTED = 2  # trials of one function that run out of time or memory, before it is given up


class Replayer(ExitStack):
    def __init__(self, library: Library, source: Source, timeout: float | None) -> None:
        super().__init__()
        self._library, self._source = library, source
        self._live = self.enter_context(LiveLibrary(source, timeout))
        self._known: dict[object, Replayed] = {}
        self._exhausted: list[tuple[KernelId, OpCallback]] = []
        self._lookups: dict[str, str] = {}  # the first of each op
        self.obstacle: str | None = None  # why the library cannot be called
        self.blocked: dict[str, str] = {}  # by op: what confinement kept it from

    def run(self, overload: Overload, function: OpCallback, node: Node) -> Replayed:
        kernel = _kernel(overload, function)
        key = kernel, function, repr(sorted(node.items()))
        if key not in self._known and self._exhausted.count((kernel, function)) < _MOST_EXHAUSTED:
            result = self._call(ReplayNode(kernel, function, _given(node)))
            self._known[key] = result or _NOT_RUN
            if result and result.lookups:
                self._lookups.setdefault(overload.op.qualified_name, result.lookups[0])
            if result and result.blocked:
                self.blocked.setdefault(overload.op.name, f"it {result.blocked.describe()}")
            if self._known[key].outcome is None:
                self._exhausted.append((kernel, function))
        return self._known.get(key, _NOT_RUN)

    def differ(
        self, overload: Overload, function: OpCallback, one: Node, other: Node, ignores_flags: bool = False
    ) -> bool | None:
        """Whether two nodes have different effects. That only one of them works is such a difference."""
        first, second = (self.run(overload, function, node) for node in (one, other))
        if first.ok and second.ok:
            kernel = _kernel(overload, function)
            return self._call(CompareNodes(kernel, function, _given(one), _given(other), ignores_flags))
        return True if (first.ok and second.failed) or (first.failed and second.ok) else None

    def knows(self, overload: Overload, function: OpCallback, node: Node, name: str, word: str) -> bool:
        """Whether the code compares another string of that length with `word`."""
        other = (NONSENSE * len(word))[: len(word)]
        given = _given(node | {name: overload.as_value(name, other)})
        result = self._call(ReplayNode(_kernel(overload, function), function, given, encode(other)))
        return result is not None and word in result.compared

    def lookup_of(self, op: Op) -> str | None:
        return self._lookups.get(op.qualified_name)

    def holds_unread(self, name: str) -> bool:
        """Whether the name is a string in the library's data, although no op was seen to ask for it."""
        is_asked_for = any(op.attributes.get(name) for op in self._library.ops)
        return not is_asked_for and self.holds(name) is True

    def holds(self, name: str) -> bool | None:
        """Whether the name is a string in the library's data. None if that says nothing."""
        from ortintrospect._binary import held_strings

        if len(name) < _SHORTEST_NAME:
            return None
        with on_disk(self._source) as file:
            return bool(held_strings(file.path, [name]))

    def _call(self, request: Request[R]) -> R | None:
        if self.obstacle:
            return None
        try:
            return self._live.call(request)
        except Error as error:
            self.obstacle = error.cause
            return None


def _kernel(overload: Overload, function: OpCallback) -> KernelId:
    """ORT calls the first overload's shape function for all."""
    index = overload.index if function is OpCallback.CONSTRUCTOR else 0
    return KernelId(overload.op.domain, overload.op.name, index or 0)


def _given(node: Node) -> Attributes:
    return {name: to_given(value) for name, value in node.items()}
