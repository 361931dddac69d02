"""Deciding whether an attribute is required, and what goes wrong without it.

One success without it proves that it is not. A failure without it proves less, because its default may
only be at odds with the other values, which we generated. And a failure proves nothing if the same happens
with the attribute, as on a machine without the device, or if one of our caps or confinement was the cause.
"""

import re
from collections.abc import Collection, Sequence

from ortintrospect._process import TrialOutcome
from ortintrospect._util import encode
from ortintrospect._worker.search import guesses
from ortintrospect._worker.search.call_sites import call_sites
from ortintrospect._worker.search.guesses import STRING_MARKER
from ortintrospect._worker.search.nodes import Setting, Values, Wiring, without
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.repair import Tier, failure_key, find_accepted_values
from ortintrospect._worker.search.trials import Trial
from ortintrospect.values import is_blank

# Words by which a library's message says that a value is needed.
_DEMANDS = re.compile("empty|missing|requir|must|should|specif|provide|positive|an exception of type", re.I)
_COMPLAINS = re.compile("invalid|bad|need", re.I)  # A driver says these too, so they count only by the name.
_REPAIR_TRIALS = 80
_MOST_CANDIDATES = 12  # for a default, from one source
_MOST_EARLIER_FAILURES = 8
_MOST_BARE_SUCCESSES = 32


def is_required(probe: Probe, name: str, choices: Sequence[str]) -> bool | None:
    """Decide whether the code needs the attribute. Returns None if the trials do not show it.

    `choices` are the words that it takes, if it refuses all others.
    """
    if _succeeded_without(probe, name):
        return False
    if (values := _best_values_with(probe, name)) is None:
        return None
    context = without(values, name)
    present, absent = probe.run(values), probe.run(context)
    if (
        name not in absent.journal.asks
        or _alike(present, absent)
        or _got_further_without(probe, name, absent)
    ):
        return False if absent.ok else None
    if absent.is_inconclusive or (present.blocked and not absent.lacks_attribute):
        return None
    # ORT loads a node whose constructor makes no kernel, and ignores a shape function's status.
    if absent.outcome is TrialOutcome.NO_KERNEL or _is_ignored_status(probe, absent):
        return None
    others = [other for other in absent.journal.settings_read if other != name]
    stops_at_it = absent.lacks_attribute and absent.journal.last_asked == name
    if present.ok and others and not (stops_at_it and context.keys() >= set(others)):
        tier = Tier.SUPPLY if stops_at_it else Tier.OTHERS
        find_accepted_values(probe, context, _REPAIR_TRIALS, fixed=[name], max_tier=tier)
        if _succeeded_without(probe, name):
            return False
    if stops_at_it or _is_absence_the_cause(probe, name, choices, context, present, absent):
        return True
    return None


def _best_values_with(probe: Probe, name: str) -> Values | None:
    """Find values for which the code asks for `name`: a success, or else the failure that asked the most."""
    for values, trial in probe.successes:
        if name in trial.journal.asks:
            return values
    furthest = sorted(probe.history, key=lambda attempt: -len(attempt[1].journal.asks))
    return next((values for values, trial in furthest if name in values and name in trial.journal.asks), None)


def _is_absence_the_cause(
    probe: Probe, name: str, choices: Sequence[str], context: Values, present: Trial, absent: Trial
) -> bool:
    """Whether the code fails for lack of a value, and not because it has a default that fails here."""
    if not present.ok:
        is_singled_out = name in absent.message or list(absent.journal.asks) == [name]
        if not is_singled_out or _fails_alike_with_it(probe, name, context, absent):
            return False
    kind = probe.first_kind(name)
    if present.ok and kind in guesses.LISTS and _alike(probe.run({**context, name: (kind, ())}), absent):
        # No change to the others made up for it, and a list's length does not depend on the machine.
        return not _has_default_list(probe, name, context)
    if choices and _fails_as_an_unknown_word(probe, name, context, absent):
        return not _has_default_word(probe, name, context, absent, choices)
    # A blank default may mean "choose a device", and fail for lack of one. Then the message is about that.
    if absent.has_own_message and not _demands(absent.message, name):
        return False
    return _only_blanks_fail_alike(probe, name, context, absent)


def _demands(message: str, name: str) -> bool:
    return bool(_DEMANDS.search(message) or (_COMPLAINS.search(message) and name.lower() in message.lower()))


def _got_further_without(probe: Probe, name: str, absent: Trial) -> bool:
    """Whether some trial without it took another path than `absent`, on which it may not be needed."""
    known = absent.journal.asks
    journals = (trial.journal for values, trial in probe.history if name not in values)
    return any(
        len(each.asks) > len(known) or (each.asks and each.last_asked not in known) for each in journals
    )


def _fails_alike_with_it(probe: Probe, name: str, context: Values, absent: Trial) -> bool:
    """Whether a real value fails in the same words, apart from the numbers and the value that they quote."""
    key = failure_key(context, absent)
    real = (typed for typed in guesses.basic(probe, name, probe.first_kind(name)) if not is_blank(typed[1]))
    trials = ({**context, name: typed} for typed in real)
    return any(failure_key(values, probe.run(values)) == key for values in trials)


def _has_default_list(probe: Probe, name: str, context: Values) -> bool:
    """Whether the code has a default list, which shows in its holding more memory than for an empty one."""
    empty = {**context, name: (probe.first_kind(name), ())}
    one, other = (probe.observe(values).journal for values in (context, empty))
    return one.failed_at == other.failed_at and one.bytes_at_failure > other.bytes_at_failure


def _fails_as_an_unknown_word(probe: Probe, name: str, context: Values, absent: Trial) -> bool:
    marked = probe.run({**context, name: ("string", STRING_MARKER)})
    return _alike(marked._replace(message=marked.message.replace(STRING_MARKER, "")), absent)


def _has_default_word(
    probe: Probe, name: str, context: Values, absent: Trial, choices: Sequence[str]
) -> bool:
    """Whether the code has a default word, which may be refused only on this machine.

    That word is what the choices are compared with when the attribute is absent.
    """

    def compared(values: Values, text: str) -> list[str]:
        return probe.observe(values, encode(text)).journal.subjects("compared")

    texts = [text for choice in choices[:_MOST_CANDIDATES] for text in compared(context, choice)]
    if not compared({**context, name: ("string", STRING_MARKER)}, STRING_MARKER):  # It compares inline.
        texts += call_sites(probe, context).texts.get(name, ())
    words = (("string", text) for text in dict.fromkeys(texts))
    return any(
        word[1] not in guesses.STOCK_TEXTS
        and word not in context.values()
        and _alike(probe.run({**context, name: word}), absent)
        for word in words
    )


def _only_blanks_fail_alike(probe: Probe, name: str, context: Values, absent: Trial) -> bool:
    """Whether no candidate for a default fails as absence does, except zero, empty or negative ones."""
    kind, sites = probe.first_kind(name), call_sites(probe, context)
    candidates = [*guesses.basic(probe, name, kind), *guesses.from_message(kind, absent.message)]
    if kind == "string":
        candidates += [(kind, text) for text in sites.texts.get(name, ())]
    elif kind in ("int", "float"):
        candidates += [(kind, number) for number in sites.in_locals(kind, name)[:_MOST_CANDIDATES]]
    earlier = [values[name] for values, trial in probe.failures if name in values and _alike(trial, absent)]
    candidates += earlier[:_MOST_EARLIER_FAILURES]
    return all(
        is_blank(typed[1]) for typed in candidates if _alike(probe.run({**context, name: typed}), absent)
    )


def crashes_without(probe: Probe, name: str) -> bool:
    """Whether a success turns into a crash when only this attribute is taken away."""
    values = next((values for values, trial in probe.successes if name in trial.journal.asks), None)
    absent = None if values is None else probe.run(without(values, name))
    return absent is not None and absent.outcome is TrialOutcome.CRASHED and not absent.is_inconclusive


def is_needed_by_default(probe: Probe, name: str, with_choices: Collection[Setting]) -> bool:
    """Whether a node with nothing optional is refused for lack of it, although some other node is not.

    `with_choices` are the attributes whose value picks a path, so that no one value stands for all.
    """
    for values, trial in probe.failures:
        if trial.journal.last_asked != name or name in values or trial.is_inconclusive:
            continue
        if trial.lacks_attribute or re.search(rf"\b{re.escape(name)}\b", trial.message):
            is_bare = not any(other in with_choices or _succeeded_without(probe, other) for other in values)
            if is_bare and not _is_ignored_status(probe, trial):
                return not any(probe.run(without(each, name)).ok for each in _bare_successes(probe, name))
    return False


def _bare_successes(probe: Probe, name: str) -> list[Values]:
    """List the successes that have no optional attribute but `name`, and the usual inputs or fewer."""
    optional = {other for other in probe.kinds if other != name and _succeeded_without(probe, other)}
    return [
        values
        for values, _ in probe.successes
        if not any(
            key in optional or (not isinstance(key, str) and typed != (Wiring.ARITY.value, -1))
            for key, typed in values.items()
        )
    ][:_MOST_BARE_SUCCESSES]


def _succeeded_without(probe: Probe, name: Setting) -> bool:
    return any(name not in values or name not in trial.journal.asks for values, trial in probe.successes)


def _is_ignored_status(probe: Probe, trial: Trial) -> bool:
    return probe.is_shape_function and trial.outcome is TrialOutcome.REFUSED


def _alike(one: Trial, other: Trial) -> bool:
    return (one.outcome, one.message, one.journal.asks) == (other.outcome, other.message, other.journal.asks)
