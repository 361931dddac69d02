"""What follows from the API functions a kernel calls in real ORT: the oldest release, and ORT's bugs."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ortintrospect._semantics import releases


class RuntimeBug(NamedTuple):
    """A function in which some releases of ORT crash, although a CPU kernel calls it correctly."""

    function: str
    fixed_in: int
    pointers: tuple[int, ...]  # the positions of the arguments that must point to memory

    def __str__(self) -> str:
        return f"ONNX Runtime itself crashes in {self.function}, which is fixed in 1.{self.fixed_in}"


_BUGS = (RuntimeBug("KernelContext_GetScratchBuffer", releases.SCRATCH_BUFFERS_ON_THE_CPU, (0, 1, 3)),)


def bug_behind_crash(release: int, function: str, pointers: Collection[int]) -> RuntimeBug | None:
    """Return the bug of the release that explains a crash inside `function`, or None if it has none.

    `pointers` are the positions of the call's arguments that did point to memory.
    """
    for bug in _BUGS:
        if bug.function == function and release < bug.fixed_in and set(bug.pointers).issubset(pointers):
            return bug
    return None


class ApiFunction(NamedTuple):
    name: str
    since: int  # the release that brought it


class ApiUse(NamedTuple):
    """How a library used the `OrtApi` in real ORT. Functions that every measured release has are left out."""

    is_known: bool = False  # False: its calls were not watched
    functions: frozenset[ApiFunction] = frozenset()  # those that it called after it had registered
    newest_api: int = 0  # the highest version that it asked `GetApi` for
    reads_version: bool = False  # It asked which release the runtime is.
    bug: RuntimeBug | None = None  # that ended a run

    def joined_with(self, other: "ApiUse") -> "ApiUse":
        """Return the use of both processes together."""
        return ApiUse(
            self.is_known or other.is_known,
            self.functions | other.functions,
            max(self.newest_api, other.newest_api),
            self.reads_version or other.reads_version,
            self.bug or other.bug,
        )


class CallNeed(NamedTuple):
    """The oldest release on which a kernel's call of a function works."""

    release: int
    function: str
    is_due_to_bug: bool  # Earlier releases have the function, and crash in it.
    may_be_guarded: bool  # The library can tell the release before it apart, and may not make the call there.


def call_needs(use: ApiUse, on_cpu: bool) -> Iterator[CallNeed]:
    """Yield a need for each function that was called, in the order of their names."""
    fixed_in = {bug.function: bug.fixed_in for bug in _BUGS if on_cpu}
    for name, since in sorted(use.functions):
        release = fixed_in.get(name, since)
        yield CallNeed(release, name, name in fixed_in, use.reads_version or use.newest_api >= release)
