"""Whether an attribute is required.

One success without it proves that it is not. A failure without it proves less, because its default may
only be at odds with the other values, which we made up. And it proves nothing if the same happens with
the attribute, as on a machine without the device, or if one of our caps or confinement was the cause.
"""

import re
from collections.abc import Collection, Sequence

from ortintrospect._process import TrialOutcome
from ortintrospect._util import encode
from ortintrospect._worker.search import guesses
from ortintrospect._worker.search.accepted_values import Tier, failure_key, find_accepted_values
from ortintrospect._worker.search.clues import clues_of
from ortintrospect._worker.search.nodes import Setting, Values, Wiring, without
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.trials import Trial
from ortintrospect.values import is_blank

_DEMANDS = re.compile("empty|missing|requir|must|should|specif|provide|positive|an exception of type", re.I)
_COMPLAINS = re.compile("invalid|bad|need", re.I)  # as a driver does too, so these count only beside the name
_REPAIR = 80  # trials
_MOST_NEAR = 12


def decide(probe: Probe, name: str, choices: Sequence[str]) -> bool | None:
    """`choices` are the only words that it takes, if it is so. They come from the library itself."""
    if _succeeded_without(probe, name):
        return False
    successes = [values for values, trial in probe.successes if name in trial.record.asks]
    if not successes:
        successes = [
            values for values, trial in _furthest(probe) if name in values and name in trial.record.asks
        ]
    if not successes:
        return None
    context = without(successes[0], name)
    present, absent = probe.run(successes[0]), probe.run(context)
    if name not in absent.record.asks or _same(present, absent) or _passed_without(probe, name, absent):
        return False if absent.ok else None
    if absent.proves_nothing or (present.blocked and not absent.lacks_attribute):
        return None
    # ORT loads a node whose constructor makes no kernel, and ignores a shape function's status.
    if absent.outcome is TrialOutcome.NO_KERNEL or (
        probe.is_shape_function and absent.outcome is TrialOutcome.REFUSED
    ):
        return None
    others = [other for other in absent.record.wanted if other != name]
    is_plain = absent.lacks_attribute and absent.record.last_asked == name
    if present.ok and others and not (is_plain and context.keys() >= set(others)):
        find_accepted_values(
            probe, context, _REPAIR, fixed=[name], max_tier=Tier.SUPPLY if is_plain else Tier.OTHERS
        )
        if _succeeded_without(probe, name):
            return False
    if is_plain:
        return True
    if not present.ok:
        is_singled_out = name in absent.message or list(absent.record.asks) == [name]
        if not is_singled_out or _fails_alike_with_it(probe, name, context, absent):
            return None
    kind = next(iter(probe.kinds[name]), "int")
    if present.ok and kind in guesses.LISTS and _same(probe.run({**context, name: (kind, ())}), absent):
        # No change to the others made up for it, and a list's length is not the machine's.
        return None if _has_a_list_in_its_place(probe, name, context) else True
    if choices and _fails_as_an_unknown_word(probe, name, context, absent):
        return None if _has_a_word_in_its_place(probe, name, context, absent, choices) else True
    # A blank default may mean "choose a device", and fail for lack of one. Then the message is about that.
    if absent.has_own_message and not _demands(absent.message, name):
        return None
    return True if _absence_is_refused(probe, name, context, absent) else None


def _demands(message: str, name: str) -> bool:
    return bool(_DEMANDS.search(message) or (_COMPLAINS.search(message) and name.lower() in message.lower()))


def is_needed_by_default(probe: Probe, name: str, chosen: Collection[Setting]) -> bool:
    """Whether a node with nothing optional is refused for lack of it, though some other node is not.

    `chosen` are attributes whose value picks a way, so that no one value stands for all.
    """
    for values, trial in probe.failures:
        if trial.record.last_asked != name or name in values or trial.proves_nothing:
            continue
        if trial.lacks_attribute or re.search(rf"\b{re.escape(name)}\b", trial.message):
            is_bare = not any(other in chosen or _succeeded_without(probe, other) for other in values)
            if is_bare and not (probe.is_shape_function and trial.outcome is TrialOutcome.REFUSED):
                return not any(probe.run(without(each, name)).ok for each in _bare(probe, name))
    return False


def _bare(probe: Probe, name: str) -> list[Values]:
    """The successes that have no optional attribute but `name`, and usual inputs or fewer."""
    optional = {other for other in probe.kinds if other != name and _succeeded_without(probe, other)}
    return [
        values
        for values, _ in probe.successes
        if not any(
            key in optional or (not isinstance(key, str) and given != (Wiring.ARITY.value, -1))
            for key, given in values.items()
        )
    ][:32]


def crashes_without(probe: Probe, name: str) -> bool:
    """Whether a success turns into a crash when only this attribute is taken away."""
    values = next((values for values, trial in probe.successes if name in trial.record.asks), None)
    absent = None if values is None else probe.run(without(values, name))
    return absent is not None and absent.outcome is TrialOutcome.CRASHED and not absent.proves_nothing


def _succeeded_without(probe: Probe, name: Setting) -> bool:
    return any(name not in values or name not in trial.record.asks for values, trial in probe.successes)


def _furthest(probe: Probe) -> list[tuple[Values, Trial]]:
    return sorted(probe.history, key=lambda entry: -len(entry[1].record.asks))


def _passed_without(probe: Probe, name: str, absent: Trial) -> bool:
    """Whether some failure without it took another way, on which it may not be needed."""
    known = absent.record.asks
    records = (trial.record for values, trial in probe.history if name not in values)
    return any(
        len(each.asks) > len(known) or (each.asks and each.last_asked not in known) for each in records
    )


def _same(one: Trial, other: Trial) -> bool:
    return (one.outcome, one.message, one.record.asks) == (other.outcome, other.message, other.record.asks)


def _fails_as_an_unknown_word(probe: Probe, name: str, context: Values, absent: Trial) -> bool:
    marked = probe.run({**context, name: ("string", guesses.MARKER)})
    return _same(marked._replace(message=marked.message.replace(guesses.MARKER, "")), absent)


def _has_a_word_in_its_place(
    probe: Probe, name: str, context: Values, absent: Trial, choices: Sequence[str]
) -> bool:
    """Such a default may be refused only on this machine. It is what the choices are compared with."""

    def compared(values: Values, text: str) -> list[str]:
        return probe.observe(values, encode(text)).record.subjects("compared")

    texts = [text for choice in choices[:_MOST_NEAR] for text in compared(context, choice)]
    if not compared({**context, name: ("string", guesses.MARKER)}, guesses.MARKER):  # It compares inline.
        texts += clues_of(probe, context).texts.get(name, ())
    words = (("string", text) for text in dict.fromkeys(texts))
    return any(
        word[1] not in guesses.MADE_UP_TEXTS
        and word not in context.values()
        and _same(probe.run({**context, name: word}), absent)
        for word in words
    )


def _has_a_list_in_its_place(probe: Probe, name: str, context: Values) -> bool:
    """Such a default may only be at odds with our other values. It takes more memory than an empty list."""
    empty = {**context, name: (next(iter(probe.kinds[name])), ())}
    one, other = (probe.observe(values).record for values in (context, empty))
    return one.failed_at == other.failed_at and one.bytes_at_failure > other.bytes_at_failure


def _fails_alike_with_it(probe: Probe, name: str, context: Values, absent: Trial) -> bool:
    """Whether a real value fails in the same words, apart from the numbers and the value that they quote."""
    kind, key = next(iter(probe.kinds[name]), "int"), failure_key(context, absent)
    trials = (
        {**context, name: given} for given in guesses.basic(probe, name, kind) if not is_blank(given[1])
    )
    return any(failure_key(values, probe.run(values)) == key for values in trials)


def _absence_is_refused(probe: Probe, name: str, context: Values, absent: Trial) -> bool:
    """No value fails as absence does, or only blank ones."""
    kind = next(iter(probe.kinds[name]), "int")
    clues = clues_of(probe, context)
    candidates = [*guesses.basic(probe, name, kind), *guesses.from_message(kind, absent.message)]
    if kind == "string":
        candidates += [(kind, text) for text in clues.texts.get(name, ())]
    elif kind in ("int", "float"):
        candidates += [(kind, number) for number in clues.near(kind, name)[:_MOST_NEAR]]
    candidates += [
        values[name] for values, trial in probe.failures if name in values and _same(trial, absent)
    ][:8]
    return all(
        is_blank(given[1]) for given in candidates if _same(probe.run({**context, name: given}), absent)
    )
