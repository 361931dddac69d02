"""Finding the attributes whose default comes from an environment variable or from a file.

Such a default is none: it holds only here, and may be a secret. New processes give the variables that the
library reads other values, or hide its files. An attribute follows them if its absence then has another
effect.
"""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ortintrospect import _native, limits
from ortintrospect._process import (
    Attributes,
    Caps,
    Cause,
    Ending,
    FindFollowers,
    Followers,
    FoundAttribute,
    Given,
    Host,
    KernelId,
    KernelResult,
    LoadChanged,
    OpCallback,
    RunTrial,
    SearchResult,
    Snapshot,
    Suspect,
    TrySuspects,
)
from ortintrospect._worker.context import Context
from ortintrospect._worker.registration import LoadedLibrary
from ortintrospect._worker.search import nodes, snapshots
from ortintrospect._worker.search.runners import BUSY_FACTOR, LocalRunner, trial_seconds
from ortintrospect._worker.search.snapshots import FILL
from ortintrospect._worker.search.trials import make_trial
from ortintrospect.errors import Error

Results = dict[KernelId, KernelResult]
Groups = list[list[Suspect]]  # Each group is tried in one request.

_MARKER = 7341  # No default is likely to be this number, or to have it in its text.
_VALUES = (str(_MARKER), "1", "0", "true", None)  # None: the variable is not set
_MOST_PROCESSES = 80
_SLOWER_LOAD = 5  # times the usual one. A library may hang on a value that makes no sense to it.
# OpenMP's runtime reads these when it is loaded. `elsewhere` finds the defaults that follow its threads.
_OF_OPENMP = ("OMP_", "GOMP_", "KMP_", "ACC_")


def question_for(context: Context, results: Results, caps: Caps) -> FindFollowers | None:
    """Make the request that settles the defaults, or give None if the library looks at nothing outside."""
    library = context.library
    searches = [result for each in results.values() for result in each.values()]
    at_load = [name for name in library.journal.lookups("variable") if not name.startswith(_OF_OPENMP)]
    later = dict.fromkeys(name for result in searches for name in result.variables)
    in_trials = [name for name in later if name not in at_load]
    reads_files = any(result.reads_files for result in searches)
    if not (at_load or in_trials or reads_files):
        return None
    groups = []
    for kernel, each in results.items():
        for function, result in each.items():
            # A crash costs a whole group, and a node that lacks an attribute without a default may crash.
            suspects = list(_suspects(library, kernel, function, result))
            groups.append([suspect for suspect in suspects if suspect.flags is not None])
            groups.append([suspect for suspect in suspects if suspect.flags is None])
    if not (groups := [group for group in groups if group]):
        return None
    return FindFollowers(library.source, groups, at_load, in_trials, reads_files, context.load_seconds, caps)


def _suspects(
    library: LoadedLibrary, kernel: KernelId, function: OpCallback, result: SearchResult
) -> Iterator[Suspect]:
    """Give each attribute with its default or, where none is known, with a marker."""
    proven = set()
    for proof in result.proofs:
        for name, (default, flags) in proof.defaults.items():
            if result.attributes[name].default:
                proven.add(name)
                yield Suspect(kernel, function, name, proof.node, default, flags)
    for name, found in result.attributes.items():
        kind = next(iter(found.kinds), "")
        if name not in proven and found.context is not None and (marker := _as_kind(_MARKER, kind)):
            values = nodes.without(dict(found.context.items()), name)
            node = nodes.made_up(kernel, library.registration.kernels[kernel], values)
            yield Suspect(kernel, function, name, node, marker, None)


def _as_kind(number: int, kind: str) -> Given | None:
    if kind not in ("int", "float", "string", "ints", "floats", "strings"):
        return None
    item = {"int": number, "float": float(number), "string": str(number)}[kind.removesuffix("s")]
    return kind, (item,) if kind.endswith("s") else item


def apply(results: Results, followers: Followers) -> Results:
    """Give the followers their variables' names in place of a default."""

    def settled(found: FoundAttribute, variables: tuple[str, ...] | None) -> FoundAttribute:
        if variables is None:
            return found
        required = None if found.required else found.required  # The variable may stand in for it.
        return found._replace(
            required=required, default=None, from_environment=variables or found.from_environment
        )

    def of_search(kernel: KernelId, function: OpCallback, result: SearchResult) -> SearchResult:
        found = result.attributes.items()
        return result._replace(
            attributes={name: settled(each, followers.get((kernel, function, name))) for name, each in found}
        )

    return {
        kernel: {function: of_search(kernel, function, result) for function, result in each.items()}
        for kernel, each in results.items()
    }


class Experiments:
    """For a process that has not loaded the library. Variables are changed together, then in halves."""

    def __init__(self, context: Context, request: FindFollowers) -> None:
        self._context, self._request = context, request
        self._followers: dict[tuple[KernelId, OpCallback, str], set[str]] = {}
        self._processes = 0
        self._hanging: set[str] = set()  # variables that make the code wait, as for a debugger

    def run(self) -> Followers:
        request = self._request
        if request.reads_files:
            known = [[each for each in group if each.flags is not None] for group in request.suspects]
            for suspect, follows in self._try(LoadChanged(request.source, {}, False, True), known):
                if follows:
                    self._add(suspect, [])
        for value in _VALUES:
            for names, at_load in ((request.read_in_trials, False), (request.read_at_load, True)):
                changed = [
                    name for name in names if os.environ.get(name) != value and name not in self._hanging
                ]
                marked = [[each for each in group if _tells(each, value)] for group in request.suspects]
                self._narrow(changed, value, at_load, marked)
        return {key: tuple(sorted(names)) for key, names in self._followers.items()}

    def _narrow(self, names: list[str], value: str | None, at_load: bool, groups: Groups) -> None:
        if not (names and any(groups)):
            return
        change = LoadChanged(self._request.source, dict.fromkeys(names, value), at_load, False)
        verdicts = {id(suspect): follows for suspect, follows in self._try(change, groups)}
        groups = [[each for each in group if verdicts[id(each)] is not False] for group in groups]
        if len(names) > 1 and self._processes < _MOST_PROCESSES:
            for half in (names[: len(names) // 2], names[len(names) // 2 :]):
                self._narrow(half, value, at_load, groups)
            return
        for suspect in (each for group in groups for each in group):
            if verdicts[id(suspect)]:
                self._add(suspect, names if len(names) == 1 else [])
            elif holders := [name for name in names if _is_the_value_of(name, suspect)]:
                self._add(suspect, holders)  # The code insists on the variable as it is.

    def _add(self, suspect: Suspect, names: Sequence[str]) -> None:
        self._followers.setdefault((suspect.kernel, suspect.function, suspect.name), set()).update(names)

    def _try(self, change: LoadChanged, groups: Groups) -> Iterator[tuple[Suspect, bool | None]]:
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
            yield from ((suspect, _if_it_fails(suspect)) for suspect in group)
        if child:
            child.close()

    def _start(self, change: LoadChanged) -> Host | None:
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

    def _give_up(self, child: Host, change: LoadChanged, ending: Ending | None) -> None:
        """Close a child that has failed. If one variable made it hang, that is not changed again."""
        child.close()
        if ending and ending.cause is Cause.TIMEOUT and len(change.variables) == 1:
            self._hanging.update(change.variables)


def _tells(suspect: Suspect, value: str | None) -> bool:
    """Whether that value of a variable can show anything. Without a default, only the marker does."""
    return suspect.flags is not None or value == str(_MARKER)


def _if_it_fails(suspect: Suspect) -> bool | None:
    """Give the verdict for code that fails under a change. Only a default is then left in doubt."""
    return None if suspect.flags is not None else False


def _is_the_value_of(variable: str, suspect: Suspect) -> bool:
    kind, default = suspect.value
    value = os.environ.get(variable, "")
    if kind in ("int", "float"):
        with suppress(ValueError):
            return math.isclose(float(value), default, rel_tol=1e-6) and default not in (0, 1)
    return kind == "string" and len(value) > 1 and value in default


def load(context: Context, request: LoadChanged) -> None:
    """Load the library, and make the change. A change that comes first confines the loading too."""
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
    """After `load`: whether each follows the change, or None if the code fails either way."""
    verdicts: list[bool | None] = []
    for _, sharing_a_node in itertools.groupby(request.suspects, lambda each: each.node):
        suspects = list(sharing_a_node)
        if suspects[0].kernel in context.library.addresses and not _all_hold(runner, suspects, request.caps):
            verdicts += [_follows(runner, each, request.caps) for each in suspects]
        else:
            verdicts += [False] * len(suspects)
    return verdicts


def _snapshot(
    runner: LocalRunner, suspect: Suspect, values: Attributes, caps: Caps, fill: int = 0
) -> Snapshot | None:
    """Add the values to the suspect's node, and take a snapshot. Gives None if the code fails."""
    added = nodes.attributes(dict(values.items()))
    node = suspect.node._replace(attributes=[*suspect.node.attributes, *added])
    raw = runner.attempt(RunTrial(suspect.kernel, suspect.function, node, fill, True, memory=caps.memory))
    _native.destroy_kernel()
    return snapshots.of(trial) if (trial := make_trial(raw, "")).ok else None


def _all_hold(runner: LocalRunner, suspects: list[Suspect], caps: Caps) -> bool:
    """Whether these defaults, given together, still have the effect of their absence."""
    first, defaults = suspects[0], {each.name: each.value for each in suspects}
    if first.flags is None or (given := _snapshot(runner, first, defaults, caps)) is None:
        return False
    return given == _snapshot(runner, first, {}, caps)


def _follows(runner: LocalRunner, suspect: Suspect, caps: Caps) -> bool | None:
    def snapshot(value: Given | None, fill: int = 0) -> Snapshot | None:
        return _snapshot(runner, suspect, {suspect.name: value} if value else {}, caps, fill)

    if (given := snapshot(suspect.value)) is None:
        return _if_it_fails(suspect)
    absent = snapshot(None)
    if suspect.flags is not None:
        if absent is None or absent == given:
            return absent is None
        noise = snapshots.noise(given, snapshot(suspect.value, FILL) or given, FILL)
        return bool(snapshots.differences(absent, given) - noise - suspect.flags)
    other = snapshot(_as_kind(_MARKER + 1, suspect.value[0])) if absent else None
    if absent is None or other is None:
        return False
    noise = snapshots.noise(given, snapshot(suspect.value, FILL) or given, FILL)
    kept_at = snapshots.differences(given, other) - noise
    if any(str(_MARKER) in text for place, _ in kept_at if isinstance(text := absent.get(place), str)):
        return True
    return bool(kept_at) and kept_at.isdisjoint(snapshots.differences(absent, given))
