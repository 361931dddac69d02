"""The whole study of one constructor or shape function: explore, then decide about each attribute."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ortintrospect import limits
from ortintrospect._protocol.search import Found, Study
from ortintrospect._worker.search import nodes, required
from ortintrospect._worker.search.defaults import UNINITIALISED, Defaults
from ortintrospect._worker.search.explorer import Explorer
from ortintrospect._worker.search.guesses import MARKER
from ortintrospect._worker.search.probe import OutOfTrials, Subject
from ortintrospect._worker.search.trials import CRASHED, NULL, Trial

if TYPE_CHECKING:
    from ortintrospect import _native

_FOR_EACH_ATTRIBUTE = 150  # more trials, to decide about it


def study(subject: Subject) -> Study:
    explorer = Explorer(subject)
    stopped_by = None
    try:
        explorer.explore()
    except OutOfTrials:
        stopped_by = (
            f"it used up the budget of {limits.TRIALS:,} trials" if explorer.base is not None else None
        )
    subject.allowed = subject.spent + limits.TRIALS // 4 + _FOR_EACH_ATTRIBUTE * min(len(subject.kinds), 200)
    defaults = Defaults(explorer)
    if echoes := _echoes(subject):
        stopped_by = "it asks for attributes whose names are made from another's value"
    known = [name for name in subject.kinds if name not in echoes]
    found = {name: _decide(subject, explorer, defaults, name) for name in known}
    seen = subject.kinds.keys() - _echoes(subject)
    late = {
        name: Found(tuple(kinds), None, None, (), None)
        for name, kinds in subject.kinds.items()
        if name in seen
    }
    for name in sorted(late.keys() - found.keys()):
        stopped_by = stopped_by or f"it asked for {name} too late for that to be followed up"
    calls: dict[str, tuple[int, _native.Node]] = {}
    records = {
        trial.record: values for values, trial in reversed(list(subject.successes()) or subject.history)
    }
    for record, values in records.items():
        node = nodes.made_up(subject.kernel, values)
        calls.update((name, (since, node)) for name, since in record.calls.items())
    example = explorer.base
    if example is None:
        example = next((values for values, _ in subject.successes()), None)
    return Study(
        late | found,
        stopped_by or _obstacle(subject, explorer),
        None
        if example is None
        else {name: given for name, given in example.items() if not nodes.is_wiring(name)},
        tuple(sorted({index for _, trial in subject.history for index in trial.record.constants})),
        calls,
    )


def _echoes(subject: Subject) -> set[str]:
    """Names that were asked for only because of a string that we made up."""
    patterns = [name for name in subject.kinds if MARKER in name]
    if not patterns:
        return set()
    own = set()
    for values, trial in subject.history:
        texts = (
            value if kind == "strings" else (value,) for kind, value in values.values() if "string" in kind
        )
        made = {pattern.replace(MARKER, text) for group in texts for text in group for pattern in patterns}
        own |= trial.record.asks.keys() - made
    return subject.kinds.keys() - own


def _decide(subject: Subject, explorer: Explorer, defaults: Defaults, name: str) -> Found:
    is_required = default = when_absent = None
    with suppress(OutOfTrials):
        is_required = required.decide(subject, name, bool(explorer.choices.get(name)))
        when_absent = "crash" if required.crashes_without(subject, name) else None
        if is_required is False and required.is_needed_by_default(subject, name, explorer.choices):
            is_required, when_absent = None, when_absent or "refused"
        default = defaults.find(name) if is_required is False else None
    if isinstance(default, str):
        default, when_absent = None, when_absent or UNINITIALISED
    return Found(
        tuple(subject.kinds[name]), is_required, default, tuple(explorer.choices.get(name, ())), when_absent
    )


def _obstacle(subject: Subject, explorer: Explorer) -> str | None:
    if explorer.base is None:
        # The last message to be new, among those of the trials that asked the most.
        furthest = max(len(trial.record.asks) for _, trial in subject.history)
        trials = [(values, trial) for values, trial in subject.history if len(trial.record.asks) == furthest]
        trial = next(
            (trial for values, trial in trials if trial.record.asks.keys() <= values.keys()), trials[0][1]
        )
        return _in_its_words(trial) + (f"; {trial.record.blind_spot}" if trial.record.blind_spot else "")
    for setting, trial in explorer.obstacles:
        if not trial.ok:
            return _in_its_words(trial) + (
                f" (given {setting})" if setting and not nodes.is_wiring(setting) else ""
            )
    return next((spot for _, trial in subject.history if (spot := trial.record.blind_spot)), None)


def _in_its_words(trial: Trial) -> str:
    return trial.message if trial.outcome in (NULL, CRASHED) else f"it said: {trial.message}"
