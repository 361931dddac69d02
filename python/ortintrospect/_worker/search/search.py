"""The whole search of one constructor or shape function: explore, then decide about each attribute."""

from contextlib import suppress

from ortintrospect import limits
from ortintrospect._process import ApiCallSample, Attributes, FoundAttribute, Proof, SearchResult
from ortintrospect._worker.search import guesses, obstacles, required
from ortintrospect._worker.search.comparison import Unset
from ortintrospect._worker.search.defaults import Defaults
from ortintrospect._worker.search.explorer import Explorer
from ortintrospect._worker.search.guesses import MARKER
from ortintrospect._worker.search.instructions import host
from ortintrospect._worker.search.obstacles import Obstacle
from ortintrospect._worker.search.probe import OutOfTrialsError, Probe

_FOR_EACH_ATTRIBUTE = 150  # more trials, to decide about it


def search(probe: Probe) -> SearchResult:
    explorer = Explorer(probe)
    obstacle = None
    try:
        explorer.explore()
    except OutOfTrialsError:
        if explorer.base is not None:
            obstacle = f"used up the budget of {probe.allowed:,} trials"
    probe.allowed = (
        probe.spent + limits.TRIALS // 4 + _FOR_EACH_ATTRIBUTE * min(len(probe.kinds), limits.ATTRIBUTES)
    )
    defaults = Defaults(explorer)
    if derived := _names_derived_from_our_strings(probe):
        obstacle = "asks for attributes whose names are made from another's value"
    known = [name for name in probe.kinds if name not in derived]
    found = {name: _decide(probe, explorer, defaults, name) for name in known}
    with_default = {name: each.default for name, each in found.items() if each.default}
    try:
        unsteady = defaults.following_others(with_default)
    except OutOfTrialsError:
        unsteady = set(with_default)
    found |= {name: found[name]._replace(default=None) for name in unsteady}
    seen = probe.kinds.keys() - _names_derived_from_our_strings(probe)
    late = {name: FoundAttribute(tuple(kinds)) for name, kinds in probe.kinds.items() if name in seen}
    for name in sorted(late.keys() - found.keys()):
        obstacle = obstacle or f"asked for {name} too late for that to be followed up"
    constants = sorted({index for _, trial in probe.history for index in trial.record.constants})
    obstacle_node = None
    if probe.blocked:
        obstacle = probe.blocked.describe(with_target=False)
    if not obstacle and (stopped := _first_obstacle(probe, explorer)):
        obstacle, values = obstacles.explain(stopped)
        obstacle_node = probe.request(values).node
    obstacle = obstacle or next(
        (spot for _, trial in probe.history if (spot := trial.record.blind_spot)), None
    )
    if (probe.kinds or constants) and not host.patterns().can_read:
        # A question that comes only for one number or word is found by reading that in the code.
        obstacle = (
            obstacle or "may ask for more, given values in its code, which cannot be read on this machine"
        )
    example, proofs = _example(probe, explorer), _proofs(defaults, found)
    return SearchResult(
        late | found,
        obstacle,
        example,
        tuple(constants),
        _calls(probe),
        proofs,
        obstacle_node,
        probe.blocked,
        *_lookups(probe),
    )


def _lookups(probe: Probe) -> tuple[tuple[str, ...], bool]:
    """Give the environment variables that the code read, and whether it read a file that no value names."""
    variables, reads_files = dict[str, None](), False
    for record, values in {trial.record: values for values, trial in probe.history}.items():
        variables.update(dict.fromkeys(record.lookups("variable")))
        for path in record.lookups("file"):
            texts = map(guesses.first_text, values.values())
            reads_files |= not any(text and path.startswith(text) for text in texts)
    return tuple(variables), reads_files


def _proofs(defaults: Defaults, found: dict[str, FoundAttribute]) -> list[Proof]:
    proofs: dict[object, Proof] = {}
    for name, context in defaults.contexts.items():
        if default := found[name].default:
            if (key := frozenset(context.items())) not in proofs:
                proofs[key] = Proof(defaults.probe.request(context).node, {})
            proofs[key].defaults[name] = default, defaults.flags.get(name, set())
    return list(proofs.values())


def _example(probe: Probe, explorer: Explorer) -> Attributes | None:
    values = explorer.base
    if values is None:
        values = next((values for values, _ in probe.successes), None)
    return (
        None if values is None else {name: given for name, given in values.items() if isinstance(name, str)}
    )


def _calls(probe: Probe) -> dict[str, ApiCallSample]:
    """For each API function, an early trial that calls it, and that succeeds if any does."""
    trials = list(probe.successes) or probe.history
    calls: dict[str, ApiCallSample] = {}
    for record, values in {trial.record: values for values, trial in reversed(trials)}.items():
        request = probe.request(values)
        calls.update((name, ApiCallSample(since, request)) for name, since in record.calls.items())
    return calls


def _names_derived_from_our_strings(probe: Probe) -> set[str]:
    """Names that were asked for only because of a string that we made up."""
    patterns = [name for name in probe.kinds if MARKER in name]
    if not patterns:
        return set()
    own = set()
    for values, trial in probe.history:
        texts = (
            value if kind == "strings" else (value,) for kind, value in values.values() if "string" in kind
        )
        made = {pattern.replace(MARKER, text) for group in texts for text in group for pattern in patterns}
        own |= trial.record.asks.keys() - made
    return probe.kinds.keys() - own


def _decide(probe: Probe, explorer: Explorer, defaults: Defaults, name: str) -> FoundAttribute:
    found = FoundAttribute(())
    with suppress(OutOfTrialsError):  # What was decided by then stands.
        found = found._replace(required=required.decide(probe, name, explorer.choices.get(name, ())))
        if required.crashes_without(probe, name):
            found = found._replace(when_absent="crash")
        if found.required is False and required.is_needed_by_default(probe, name, explorer.choices.keys()):
            found = found._replace(required=None, when_absent=found.when_absent or "refused")
        default = defaults.find(name) if found.required is False else None
        if isinstance(default, Unset):
            found = found._replace(when_absent=found.when_absent or "uninitialised")
        else:
            found = found._replace(default=default)
    with suppress(OutOfTrialsError):
        context = explorer.least_context(name)
        if context is not None and all(isinstance(key, str) for key in context):
            found = found._replace(context={str(key): given for key, given in context.items()})
    return found._replace(kinds=tuple(probe.kinds[name]), accepted=tuple(explorer.choices.get(name, ())))


def _first_obstacle(probe: Probe, explorer: Explorer) -> Obstacle | None:
    if explorer.base is None and probe.failures:
        return Obstacle(None, probe.failures)
    return next((each for each in explorer.obstacles if not each.failures[0][1].ok), None)
