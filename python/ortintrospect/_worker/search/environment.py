"""Finding the attributes whose default comes from an environment variable or from a file.

Such a default is none: it holds only here, and may be a secret. New processes give the variables that the
library reads other values, or hide its files. An attribute *follows* such a change if its absence then has
another effect.
"""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from ortintrospect import _native, limits
from ortintrospect._process import (
    Caps,
    Cause,
    Ending,
    FoundAttribute,
    Host,
    KernelId,
    OpCallback,
    SearchRequest,
    TypedAttributes,
    TypedValue,
)
from ortintrospect._util import Source
from ortintrospect._worker.context import Context
from ortintrospect._worker.search import nodes, snapshots
from ortintrospect._worker.search.nodes import TrialNode
from ortintrospect._worker.search.search import DetailedResult, Results
from ortintrospect._worker.search.snapshots import FILL, Position
from ortintrospect._worker.search.trials import (
    BUSY_FACTOR,
    LocalRunner,
    RunTrial,
    Snapshot,
    read_trial,
    trial_seconds,
)
from ortintrospect.errors import Error
from ortintrospect.schema import Kernel

_VARIABLE_MARKER = 7341  # No default is likely to be this number, or to have it in its text.
_VALUES = (str(_VARIABLE_MARKER), "1", "0", "true", None)  # None: the variable is not set
_MOST_PROCESSES = 80
_SLOWER_LOAD = 5  # times the usual one. A library may hang on a value that makes no sense to it.
# OpenMP's runtime reads these when it is loaded. `other_machine` finds the defaults that follow its threads.
_OPENMP_PREFIXES = ("OMP_", "GOMP_", "KMP_", "ACC_")


class Suspect(NamedTuple):
    """An attribute whose absence may stand for a value from the environment."""

    kernel: KernelId
    function: OpCallback
    name: str
    node: TrialNode  # on which the code asks for it, and which lacks it
    value: TypedValue  # its default or, if none is known, a marker
    flags: set[Position] | None  # as in `NodeDefaults`. None: `value` is a marker

    @property
    def has_default(self) -> bool:
        return self.flags is not None


Groups = list[list[Suspect]]  # Each group is tried in one request.
# By kernel, function and attribute: the variables that a default comes from. None are named for a file.
DefaultSources = dict[tuple[KernelId, OpCallback, str], tuple[str, ...]]


@dataclass(frozen=True)
class FindDefaultSources(SearchRequest[DefaultSources]):
    """Find which suspects follow which variables or files. For a process that has not loaded the library."""

    source: Source
    suspects: Groups
    read_at_load: list[str]  # variables
    read_in_trials: list[str]
    reads_files: bool
    load_seconds: float  # in the environment as it is
    caps: Caps


@dataclass(frozen=True)
class LoadInChangedEnvironment(SearchRequest[None]):
    """Load and register the library, and change the variables or hide the files that it reads."""

    source: Source
    variables: Mapping[str, str | None]  # None: it is not set
    at_load: bool = False  # False: they change once it has loaded
    hides_files: bool = False


@dataclass(frozen=True)
class TrySuspects(SearchRequest[list[bool | None]]):
    """See whether each suspect follows the change that was made. None: the code fails either way."""

    suspects: list[Suspect]
    caps: Caps


# In the process that has searched


def make_request(context: Context, results: Results, caps: Caps) -> FindDefaultSources | None:
    """Make the request that finds the defaults' sources. Returns None if there can be none."""
    library = context.library
    searches = [result for each in results.values() for result in each.values()]
    at_load = [name for name in library.variables if not name.startswith(_OPENMP_PREFIXES)]
    later = dict.fromkeys(name for result in searches for name in result.variables)
    in_trials = [name for name in later if name not in at_load]
    reads_files = any(result.reads_files for result in searches)
    if not (at_load or in_trials or reads_files):
        return None
    groups = []
    for kernel, each in results.items():
        for function, result in each.items():
            # A crash costs a whole group, and a node that lacks an attribute without a default may crash.
            suspects = list(_suspects(kernel, library.registration.kernels[kernel], function, result))
            groups.append([suspect for suspect in suspects if suspect.has_default])
            groups.append([suspect for suspect in suspects if not suspect.has_default])
    if not (groups := [group for group in groups if group]):
        return None
    seconds = context.load_seconds
    return FindDefaultSources(library.source, groups, at_load, in_trials, reads_files, seconds, caps)


def _suspects(
    kernel_id: KernelId, kernel: Kernel, function: OpCallback, result: DetailedResult
) -> Iterator[Suspect]:
    """Give each attribute with its default or, where none is known, with a marker."""
    with_default = set()
    for node, defaults in result.node_defaults:
        for name, (default, flags) in defaults.items():
            if result.attributes[name].default:
                with_default.add(name)
                yield Suspect(kernel_id, function, name, node, default, flags)
    for name, found in result.attributes.items():
        marker = _as_kind(_VARIABLE_MARKER, next(iter(found.kinds), ""))
        if name not in with_default and found.context is not None and marker:
            node = nodes.generate(kernel_id, kernel, nodes.without(found.context, name))
            yield Suspect(kernel_id, function, name, node, marker, None)


def _as_kind(number: int, kind: str) -> TypedValue | None:
    if kind not in ("int", "float", "string", "ints", "floats", "strings"):
        return None
    item = {"int": number, "float": float(number), "string": str(number)}[kind.removesuffix("s")]
    return kind, (item,) if kind.endswith("s") else item


def with_sources(results: Results, sources: DefaultSources) -> Results:
    """Replace each default that has a source by the names of its variables."""

    def of_attribute(found: FoundAttribute, variables: tuple[str, ...] | None) -> FoundAttribute:
        if variables is None:
            return found
        required = None if found.required else found.required  # The variable may stand in for it.
        return replace(
            found, required=required, default=None, from_environment=variables or found.from_environment
        )

    def of_search(kernel: KernelId, function: OpCallback, result: DetailedResult) -> DetailedResult:
        attributes = {
            name: of_attribute(found, sources.get((kernel, function, name)))
            for name, found in result.attributes.items()
        }
        return replace(result, attributes=attributes)

    return {
        kernel: {function: of_search(kernel, function, result) for function, result in each.items()}
        for kernel, each in results.items()
    }


# In a process that has not loaded the library


class SourceSearch:
    """Serves `FindDefaultSources`. It changes all variables together, and bisects if a suspect follows."""

    def __init__(self, context: Context, request: FindDefaultSources) -> None:
        self._context, self._request = context, request
        self._sources: dict[tuple[KernelId, OpCallback, str], set[str]] = {}
        self._processes = 0
        self._hanging: set[str] = set()  # variables that make the code wait, as for a debugger

    def run(self) -> DefaultSources:
        request = self._request
        with_default = [[each for each in group if each.has_default] for group in request.suspects]
        if request.reads_files:
            hiding = LoadInChangedEnvironment(request.source, {}, hides_files=True)
            for suspect, follows in self._try(hiding, with_default):
                if follows:
                    self._add(suspect, [])
        for value in _VALUES:
            # Where no default is known, only the marker can be recognised in the kernel.
            groups = request.suspects if value == str(_VARIABLE_MARKER) else with_default
            for names, at_load in ((request.read_in_trials, False), (request.read_at_load, True)):
                changed = [
                    name for name in names if os.environ.get(name) != value and name not in self._hanging
                ]
                self._bisect(changed, value, at_load, groups)
        return {key: tuple(sorted(names)) for key, names in self._sources.items()}

    def _bisect(self, names: list[str], value: str | None, at_load: bool, groups: Groups) -> None:
        """Give the variables this value, and narrow down to the one that each suspect follows."""
        if not (names and any(groups)):
            return
        change = LoadInChangedEnvironment(self._request.source, dict.fromkeys(names, value), at_load)
        verdicts = {id(suspect): follows for suspect, follows in self._try(change, groups)}
        groups = [[each for each in group if verdicts[id(each)] is not False] for group in groups]
        if len(names) > 1 and self._processes < _MOST_PROCESSES:
            for half in (names[: len(names) // 2], names[len(names) // 2 :]):
                self._bisect(half, value, at_load, groups)
            return
        for suspect in (each for group in groups for each in group):
            if verdicts[id(suspect)]:
                self._add(suspect, names if len(names) == 1 else [])
            elif holders := [name for name in names if _holds_the_default(name, suspect)]:
                self._add(suspect, holders)  # The code insists on the variable as it is.

    def _add(self, suspect: Suspect, names: Sequence[str]) -> None:
        self._sources.setdefault((suspect.kernel, suspect.function, suspect.name), set()).update(names)

    def _try(self, change: LoadInChangedEnvironment, groups: Groups) -> Iterator[tuple[Suspect, bool | None]]:
        """Give each suspect with whether it follows the change, or with None if that did not show."""
        seconds, usual = trial_seconds(self._context, self._request.caps, has_examples=False)
        child, can_load = None, True
        for group in filter(None, groups):
            if child is None and can_load:
                can_load = (child := self._start(change)) is not None
            if child is None:
                yield from ((suspect, None) for suspect in group)
                continue
            trying, verdicts = TrySuspects(group, self._request.caps), None
            with suppress(Error):
                verdicts = child.call_trials(trying, seconds, usual * BUSY_FACTOR, self._context.progress)
            if isinstance(verdicts, list):
                yield from zip(group, verdicts, strict=True)
                continue
            self._give_up(child, change, verdicts)
            child = None
            yield from ((suspect, _verdict_on_failure(suspect)) for suspect in group)
        if child:
            child.close()

    def _start(self, change: LoadInChangedEnvironment) -> Host | None:
        """Start a child that has loaded the library with the change. Returns None if that fails."""
        if self._processes >= _MOST_PROCESSES:
            return None
        self._processes += 1
        context = self._context
        context.progress()
        child = context.start_child()
        seconds = limits.TRIAL_SECONDS + _SLOWER_LOAD * self._request.load_seconds
        ending = None
        with suppress(Error):
            ending = child.call_trials(change, seconds, context.timeout, context.progress)
            if not isinstance(ending, Ending):
                return child
        self._give_up(child, change, ending)
        return None

    def _give_up(self, child: Host, change: LoadInChangedEnvironment, ending: Ending | None) -> None:
        """Close a child that has failed. If one variable made it hang, that is not changed again."""
        child.close()
        if ending and ending.cause is Cause.TIMEOUT and len(change.variables) == 1:
            self._hanging.update(change.variables)


def _verdict_on_failure(suspect: Suspect) -> bool | None:
    """Give the verdict for code that fails under a change. Only a default is then left in doubt."""
    return None if suspect.has_default else False


def _holds_the_default(variable: str, suspect: Suspect) -> bool:
    """Whether the variable's present value is the suspect's default, or a part of it."""
    kind, default = suspect.value
    value = os.environ.get(variable, "")
    if kind in ("int", "float"):
        with suppress(ValueError):
            return math.isclose(float(value), default, rel_tol=1e-6) and default not in (0, 1)
    return kind == "string" and len(value) > 1 and value in default


# In a process with a changed environment


def load(context: Context, request: LoadInChangedEnvironment) -> None:
    """Load the library, and make the change. If the change comes first, the loading is confined too."""
    if not request.at_load:
        context.load(request.source)
    context.confine(request.source.permissions)
    context.enter_empty_folder()
    for name, value in request.variables.items():
        os.environ[name] = value or ""
        if value is None:
            del os.environ[name]
    if request.at_load:
        context.load(request.source)
    if request.hides_files:
        _native.hide_files()


def try_suspects(context: Context, runner: LocalRunner, request: TrySuspects) -> list[bool | None]:
    """Serve `TrySuspects`. Those that share a node are first tried together."""
    verdicts: list[bool | None] = []
    for _, sharing_a_node in itertools.groupby(request.suspects, lambda each: each.node):
        suspects = list(sharing_a_node)
        if suspects[0].kernel in context.library.addresses and not _all_hold(runner, suspects, request.caps):
            verdicts += [_follows(runner, each, request.caps) for each in suspects]
        else:
            verdicts += [False] * len(suspects)
    return verdicts


def _all_hold(runner: LocalRunner, suspects: list[Suspect], caps: Caps) -> bool:
    """Whether these defaults, given together, still have the effect of their absence."""
    first, defaults = suspects[0], {each.name: each.value for each in suspects}
    if not first.has_default or (given := _snapshot(runner, first, defaults, caps)) is None:
        return False
    return given == _snapshot(runner, first, {}, caps)


def _follows(runner: LocalRunner, suspect: Suspect, caps: Caps) -> bool | None:
    """Whether absence no longer has the effect of the default or, without one, has that of the marker."""

    def snapshot(value: TypedValue | None, fill: int = 0) -> Snapshot | None:
        return _snapshot(runner, suspect, {suspect.name: value} if value else {}, caps, fill)

    absent = snapshot(None)  # before any value, which the code may keep as a default
    if (given := snapshot(suspect.value)) is None:
        return _verdict_on_failure(suspect)
    if suspect.flags is not None:
        if absent is None or absent == given:
            return absent is None
        effect = snapshots.effect_of_absence(
            lambda fill: snapshot(suspect.value, fill), lambda: snapshot(None)
        )
        return effect is None or bool(effect - suspect.flags)
    other = snapshot(_as_kind(_VARIABLE_MARKER + 1, suspect.value[0])) if absent else None
    if absent is None or other is None:
        return False
    noise = snapshots.noise(given, snapshot(suspect.value, FILL) or given)
    kept_at = snapshots.differences(given, other) - noise
    texts = (text for part, _ in kept_at if isinstance(text := absent.get(part), str))
    if any(str(_VARIABLE_MARKER) in text for text in texts):
        return True
    # Two markers differ only in their low byte, which any other number may share with them.
    number = {each for position in kept_at for each in snapshots.word_around(position)} - noise
    changed = snapshots.differences(absent, given) & number
    return bool(kept_at) and kept_at.isdisjoint(changed) and snapshots.are_flags(changed, absent, given)


def _snapshot(
    runner: LocalRunner, suspect: Suspect, values: TypedAttributes, caps: Caps, fill: int = 0
) -> Snapshot | None:
    """Add the values to the suspect's node, and take a snapshot. Returns None if the code fails."""
    node = suspect.node.with_attributes(values)
    request = RunTrial(suspect.kernel, suspect.function, node, fill, snapshot=True, memory=caps.memory)
    trial = read_trial(runner.run_raw(request), printed="")
    _native.destroy_kernel()
    return snapshots.of(trial) if trial.ok else None
