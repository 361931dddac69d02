"""The whole search of one constructor or shape function.

It explores, decides about each attribute, and says what kept it from going on. `SearchCache` spares that
work for kernels that share their code.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

from ortintrospect import limits
from ortintrospect._process import (
    FoundAttribute,
    KernelId,
    OpCallback,
    SearchResult,
    TrialOutcome,
    TypedAttributes,
    TypedValue,
)
from ortintrospect._worker.search import constants, guesses, nodes, required, snapshots
from ortintrospect._worker.search.defaults import DefaultFinder, Uninitialised
from ortintrospect._worker.search.explorer import DeadEnd, Explorer
from ortintrospect._worker.search.guesses import STRING_MARKER
from ortintrospect._worker.search.nodes import TrialNode, Values
from ortintrospect._worker.search.probe import Attempt, OutOfTrialsError, Probe
from ortintrospect._worker.search.repair import failure_key
from ortintrospect._worker.search.snapshots import Position
from ortintrospect._worker.search.trials import RunTrial, Trial

_TRIALS_PER_ATTRIBUTE = 150  # are added to the budget after exploring, to decide about it
_MOST_CACHED = 8  # searches that asked for the same attributes at first
_CALLS_ABOUT_THE_OP = (
    "KernelInfo_GetOperatorType",
    "KernelInfo_GetOperatorDomain",
    "KernelInfo_GetOperatorSinceVersion",
)


class ApiCallSample(NamedTuple):
    """A trial that calls an API function."""

    since: int  # the release that brought the function
    trial: RunTrial


class NodeDefaults(NamedTuple):
    """Defaults that were found on one node, so that another process can check them."""

    node: TrialNode  # which has none of them
    # Each with the bytes of the kernel that tell any value from absence, like the flag of a std::optional.
    defaults: dict[str, tuple[TypedValue, set[Position]]]


class Obstacle(NamedTuple):
    """Why a search may have missed attributes, as words that follow "the constructor"."""

    start: str
    quote: str = ""  # the code's own words, which may differ from one process to the next
    end: str = ""
    node: TrialNode | None = None  # on which it said them

    def __str__(self) -> str:
        return self.start + self.quote + self.end


@dataclass(frozen=True)
class DetailedResult(SearchResult):
    """A search's result, with what the later steps of probing need. Only the worker sees that."""

    obstacle_parts: Obstacle | None
    calls: dict[str, ApiCallSample]  # by API function
    node_defaults: list[NodeDefaults]
    variables: tuple[str, ...]  # of the environment, that the code read
    reads_files: bool  # that its node does not name

    def for_caller(self) -> SearchResult:
        return SearchResult(*(getattr(self, field.name) for field in fields(SearchResult)))

    def without_defaults(self, names: set[str]) -> "DetailedResult":
        """Forget the defaults of these attributes."""
        attributes = {
            name: replace(found, default=None) if name in names else found
            for name, found in self.attributes.items()
        }
        kept = (
            NodeDefaults(node, {name: each for name, each in defaults.items() if name not in names})
            for node, defaults in self.node_defaults
        )
        return replace(self, attributes=attributes, node_defaults=[each for each in kept if each.defaults])


KernelDetails = dict[OpCallback, DetailedResult]
Results = dict[KernelId, KernelDetails]


def search(probe: Probe) -> DetailedResult:
    """Find the attributes of one function, with their defaults and whether they are required."""
    result = _search_once(probe)
    # If the kernel keeps the time, a tick during the search has passed for the effect of an attribute.
    if result.attributes and (ticks := probe.find_ticks()):
        probe.start_again(ignored=ticks)
        return _search_once(probe)
    return result


def _search_once(probe: Probe) -> DetailedResult:
    explorer, reason = Explorer(probe), None
    try:
        explorer.explore()
    except OutOfTrialsError:
        if explorer.base is not None:
            reason = f"used up the budget of {probe.allowed:,} trials"
    for_attributes = _TRIALS_PER_ATTRIBUTE * min(len(probe.kinds), limits.ATTRIBUTES)
    probe.allowed = probe.spent + limits.TRIALS // 4 + for_attributes

    if derived := _names_derived_from_our_strings(probe):
        reason = "asks for attributes whose names are made from another's value"
    finder = DefaultFinder(explorer)
    found = _decide_all(explorer, finder, [name for name in probe.kinds if name not in derived])
    derived = _names_derived_from_our_strings(probe)  # Deciding may have brought more names to light.
    seen = {name: FoundAttribute(tuple(kinds)) for name, kinds in probe.kinds.items() if name not in derived}
    if late := seen.keys() - found.keys():
        reason = reason or f"asked for {min(late)} too late for that to be followed up"
    if probe.blocked:
        reason = probe.blocked.describe(with_target=False)

    constant_inputs = sorted({index for _, trial in probe.history for index in trial.journal.constants})
    obstacle = Obstacle(reason) if reason else _find_obstacle(explorer, bool(probe.kinds or constant_inputs))
    variables, reads_files = _lookups(probe)
    return DetailedResult(
        attributes=seen | found,
        obstacle=str(obstacle) if obstacle else None,
        example=_example(explorer),
        constants=tuple(constant_inputs),
        blocked=probe.blocked,
        private=frozenset(),
        secrets=(),
        obstacle_parts=obstacle,
        calls=_call_samples(probe),
        node_defaults=_node_defaults(probe, finder, found),
        variables=variables,
        reads_files=reads_files,
    )


def _names_derived_from_our_strings(probe: Probe) -> set[str]:
    """Find the names that were asked for only because they hold a string that we gave another attribute."""
    patterns = [name for name in probe.kinds if STRING_MARKER in name]
    if not patterns:
        return set()
    own = set()
    for values, trial in probe.history:
        lists = (
            value if kind == "strings" else (value,) for kind, value in values.values() if "string" in kind
        )
        made = {name.replace(STRING_MARKER, text) for texts in lists for text in texts for name in patterns}
        own |= trial.journal.asks.keys() - made
    return probe.kinds.keys() - own


def _decide_all(explorer: Explorer, finder: DefaultFinder, names: list[str]) -> dict[str, FoundAttribute]:
    found = {name: _decide(explorer, finder, name) for name in names}
    defaults = {name: each.default for name, each in found.items() if each.default}
    try:
        unsteady = finder.depending_on_others(defaults)
    except OutOfTrialsError:
        unsteady = set(defaults)
    return found | {name: replace(found[name], default=None) for name in unsteady}


def _decide(explorer: Explorer, finder: DefaultFinder, name: str) -> FoundAttribute:
    """Find out all about one attribute. If the budget runs out, what was decided by then stands."""
    probe, found, choices = explorer.probe, FoundAttribute(()), explorer.choices.get(name, ())
    with suppress(OutOfTrialsError):
        found = replace(found, required=required.is_required(probe, name, choices))
        if required.crashes_without(probe, name):
            found = replace(found, when_absent="crash")
        if found.required is False and required.is_needed_by_default(probe, name, explorer.choices.keys()):
            found = replace(found, required=None, when_absent=found.when_absent or "refused")
        default = finder.find(name) if found.required is False else None
        if isinstance(default, Uninitialised):
            found = replace(found, when_absent=found.when_absent or "uninitialised")
        else:
            found = replace(found, default=default)
    with suppress(OutOfTrialsError):
        context = explorer.smallest_context(name)
        if context is not None and all(isinstance(key, str) for key in context):
            found = replace(found, context=nodes.attributes_in(context))
    return replace(found, kinds=tuple(probe.kinds[name]), accepted=tuple(choices))


def _example(explorer: Explorer) -> TypedAttributes | None:
    values = explorer.base
    if values is None:
        values = next((values for values, _ in explorer.probe.successes), None)
    return None if values is None else nodes.attributes_in(values)


def _lookups(probe: Probe) -> tuple[tuple[str, ...], bool]:
    """Give the environment variables that the code read, and whether it read a file that no value names."""
    variables, reads_files = dict[str, None](), False
    for journal, values in {trial.journal: values for values, trial in probe.history}.items():
        variables.update(dict.fromkeys(journal.lookups("variable")))
        for path in journal.lookups("file"):
            texts = map(guesses.first_text, values.values())
            reads_files |= not any(text and path.startswith(text) for text in texts)
    return tuple(variables), reads_files


def _call_samples(probe: Probe) -> dict[str, ApiCallSample]:
    """For each API function, pick an early trial that calls it, among the successes if there are any."""
    attempts = probe.successes or probe.history
    calls: dict[str, ApiCallSample] = {}
    for journal, values in {trial.journal: values for values, trial in reversed(attempts)}.items():
        request = probe.request(values)
        calls.update((name, ApiCallSample(since, request)) for name, since in journal.calls.items())
    return calls


def _node_defaults(
    probe: Probe, finder: DefaultFinder, found: dict[str, FoundAttribute]
) -> list[NodeDefaults]:
    by_context: dict[object, NodeDefaults] = {}
    for name, context in finder.contexts.items():
        if default := found[name].default:
            if (key := frozenset(context.items())) not in by_context:
                by_context[key] = NodeDefaults(probe.node(context), {})
            by_context[key].defaults[name] = default, finder.flags.get(name, set())
    return list(by_context.values())


# Saying what kept a search from going on


def _find_obstacle(explorer: Explorer, reads_values: bool) -> Obstacle | None:
    """Find the first reason why the code may have more attributes than were seen."""
    probe = explorer.probe
    if explorer.base is None and probe.failures:
        return _explain(probe, DeadEnd(None, probe.failures))
    for dead_end in explorer.dead_ends:
        if not dead_end.failures[0][1].ok:
            return _explain(probe, dead_end)
    for _, trial in probe.history:
        if trial.journal.blind_spot:
            return Obstacle(trial.journal.blind_spot)
    # An attribute that is read only for one number or word is found by reading that value in the code.
    if reads_values and not constants.instruction_reader().can_read:
        return Obstacle("may ask for more, given values in its code, which cannot be read on this machine")
    return None


def _explain(probe: Probe, dead_end: DeadEnd) -> Obstacle:
    """Describe a dead end by the failure that is most likely the code's own, and not that of a poor guess."""
    if dead_end.took_one_word:
        return Obstacle(f"may have choices for {dead_end.setting} that were not found: it took only one word")
    distinct: dict[object, Attempt] = {}
    for values, trial in dead_end.failures:
        distinct.setdefault(failure_key(values, trial), (values, trial))
    values, trial = min(distinct.values(), key=_rank)
    start, quote = trial.message.removesuffix(trial.last_words), trial.last_words
    if trial.ran_out_of_memory:
        start, quote = "ran out of memory (--memory raises the cap)", ""
    elif trial.outcome is TrialOutcome.HUNG:
        start += " (--timeout raises the limit)"
    elif "status" in trial.journal.subjects("refused") and trial.has_own_message:
        start = "returned a status that it had already released"
    elif trial.has_own_message and (quoted := _quoted_guess(values, trial)):
        # What it says of one guess is of little use, and would read as if the value were the library's.
        name, text = quoted
        start = f"needs a value of {name} that was not found; of a made-up one it said: "
        return Obstacle(start, _whole_word(text).sub("...", trial.message), "", probe.node(values))
    elif trial.has_own_message:
        start, quote = "said: ", trial.message
    end = f" (given {dead_end.setting})" if isinstance(dead_end.setting, str) and dead_end.setting else ""
    end += f"; it {trial.journal.blind_spot}" if trial.journal.blind_spot else ""
    return Obstacle(start, quote, end, probe.node(values))


def _rank(failure: Attempt) -> tuple[int | bool, ...]:
    """Rank a failure, so that the one that got furthest is least. Of equals, the earliest is the simplest."""
    values, trial = failure
    asks = trial.journal.asks
    named = (name for name in asks if name not in values and name in trial.message)
    lacks_one = trial.lacks_attribute or any(_whole_word(name).search(trial.message) for name in named)
    # A word of the library's own that changes the failure has passed a check.
    has_library_word = any(
        guesses.is_library_word(typed) and guesses.first_text(typed) not in trial.message
        for typed in values.values()
    )
    read_nothing_of_ours = not trial.journal.settings_read.keys() & values.keys()
    return -len(asks), lacks_one, not has_library_word, read_nothing_of_ours


def _quoted_guess(values: Values, trial: Trial) -> tuple[str, str] | None:
    """Find a stock string that the message repeats. Returns its attribute and the string."""
    for name, typed in reversed(values.items()):
        if isinstance(name, str) and (text := guesses.first_text(typed)) and text in guesses.STOCK_TEXTS:
            is_cited = text in guesses.cited(trial.message) or trial.message.endswith(f" {text}")
            if is_cited or (text == STRING_MARKER and text in trial.message):
                return name, text
    return None


def _whole_word(word: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")


# Kernels that share their code


class SearchCache:
    """The searches that one process has made, so that kernels that share a function are searched once.

    The same code may read its op's own data, so an earlier result is reused only if that search's trials end
    the same way again. What is saved is the guessing and the reasoning.
    """

    def __init__(self) -> None:
        self._by_first_asks: dict[object, list[tuple[Probe, DetailedResult]]] = {}

    def search(self, probe: Probe) -> DetailedResult:
        if not (asks := probe.run({}).journal.asks):
            return search(probe)
        examples = tuple(tuple(example.items()) for example in probe.examples)
        searches = self._by_first_asks.setdefault((probe.is_shape_function, examples, *asks), [])
        left = probe.allowed - probe.spent
        for earlier, result in searches:
            probe.allowed = probe.spent + earlier.spent + 1  # Comparing is not paid from the search's budget.
            with suppress(OutOfTrialsError):
                if _first_call_sites(earlier) == _first_call_sites(probe) and _behaves_as(
                    earlier, result, probe
                ):
                    return result
        probe.allowed = probe.spent + left
        result = search(probe)
        probe.allowed = probe.spent + 1  # for `_first_call_sites`
        if len(searches) < _MOST_CACHED:
            searches.append((probe, result))
        return result


def _first_call_sites(probe: Probe) -> list[tuple[str, str, str]]:
    """List what the code asks of a node without attributes, and from where in the library."""
    return [event for event in probe.observe({}).journal.events if event[0] in ("ask", "site")]


def _behaves_as(earlier: Probe, result: DetailedResult, probe: Probe) -> bool:
    """Repeat the trials of an earlier search, and see whether each ends as it did then."""
    attempts = _significant_attempts(earlier, result)
    journals = {trial.journal for _, trial in attempts}
    reads_inputs = any(not isinstance(setting, str) for each in journals for setting in each.settings_read)
    if reads_inputs and nodes.sides_of(probe.kernel) != nodes.sides_of(earlier.kernel):
        return False
    if any(call in each.calls for each in journals for call in _CALLS_ABOUT_THE_OP):
        return False
    for values, trial in attempts:
        again = probe.run(values, snapshot=bool(trial.snapshot))
        if (again.outcome, again.message) != (trial.outcome, trial.message):
            return False
        if again.journal.events != trial.journal.events:
            return False
        if (trial.snapshot or trial.outputs) and snapshots.of(again) != snapshots.of(trial):
            return False
    return all(
        probe.observe(values, watched).journal.events == journal.events
        for values, watched, journal in earlier.comparisons
    )


def _significant_attempts(probe: Probe, result: DetailedResult) -> list[Attempt]:
    """List all attempts but those with words from the code that made no difference, which are the most."""
    choices = {word for found in result.attributes.values() for word in found.accepted}
    seen: set[object] = set()
    significant = []
    for values, trial in probe.history:
        words = {guesses.first_text(typed) for typed in values.values() if guesses.is_library_word(typed)}
        if words <= choices or (trial.journal, trial.outcome) not in seen:
            significant.append((values, trial))
        seen.add((trial.journal, trial.outcome))
    return significant
