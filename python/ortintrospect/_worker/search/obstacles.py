"""Saying what kept a search from going on: the failure that is the code's own, not that of a poor guess."""

import os
import re
from typing import NamedTuple

from ortintrospect._process import TrialOutcome
from ortintrospect._worker.search import guesses
from ortintrospect._worker.search.accepted_values import failure_key
from ortintrospect._worker.search.nodes import Setting, Values
from ortintrospect._worker.search.trials import Trial

Failure = tuple[Values, Trial]

_WORD = re.compile(r"\w+(?:[:.-]\w+)*")
_OUR_ENDING = re.compile(r"( \(given |; it )")


class Obstacle(NamedTuple):
    """A part of the search that found no success."""

    setting: Setting | None  # what was being varied
    failures: list[Failure]
    took_one_word: bool = False  # There would be no point in a list of one, so others were missed.


def explain(obstacle: Obstacle) -> tuple[str, Values]:
    """Words that follow "the constructor", and the values with which it failed so."""
    distinct: dict[object, Failure] = {}
    for values, trial in obstacle.failures:
        distinct.setdefault(failure_key(values, trial), (values, trial))
    values, trial = min(distinct.values(), key=_rank)
    if obstacle.took_one_word:
        return f"may have choices for {obstacle.setting} that were not found: it took only one word", values
    words = trial.message
    if trial.ran_out_of_memory:
        words = "ran out of memory (--memory raises the cap)"
    elif trial.outcome is TrialOutcome.HUNG:
        words += " (--timeout raises the limit)"
    elif "status" in trial.record.subjects("refused"):
        words = words.removeprefix("it ")
    elif trial.has_own_message and (quoted := _quoted(values, trial)):
        # What it says of one guess is of little use, and would read as if the value were the library's.
        name, value = quoted
        words = f"needs a value of {name} that was not found; of a made-up one it said: "
        return words + _pattern(value).sub("...", trial.message), values
    elif trial.has_own_message:
        words = f"said: {words}"
    if isinstance(obstacle.setting, str) and obstacle.setting:
        words += f" (given {obstacle.setting})"
    return words + (f"; it {trial.record.blind_spot}" if trial.record.blind_spot else ""), values


def _rank(failure: Failure) -> tuple[int | bool, ...]:
    """The least comes first. Of equals that is the earliest, which had the plainest values."""
    values, trial = failure
    asks = trial.record.asks
    lacks = trial.lacks_attribute or any(name not in values and _names(trial, name) for name in asks)
    # A word of the library's own that changes the failure has passed a check.
    has_own_word = any(
        guesses.is_own_word(given) and guesses.first_text(given) not in trial.message
        for given in values.values()
    )
    return -len(asks), lacks, not has_own_word, not trial.record.wanted.keys() & values.keys()


def _names(trial: Trial, name: str) -> bool:
    return name in trial.message and _pattern(name).search(trial.message) is not None


def _pattern(word: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")


def _quoted(values: Values, trial: Trial) -> tuple[str, str] | None:
    """A made-up string that the message repeats, with its attribute."""
    for name, given in reversed(values.items()):
        if isinstance(name, str) and (text := guesses.first_text(given)) and text in guesses.MADE_UP_TEXTS:
            is_cited = text in guesses.cited(trial.message) or trial.message.endswith(f" {text}")
            if is_cited or (text == guesses.MARKER and text in trial.message):
                return name, text
    return None


def without_passing_words(text: str, said_elsewhere: str) -> str:
    """The ids, dates and counts that the code's message does not have in another process are left out."""
    lead, colon, rest = text.partition(": ")
    said, *ending = _OUR_ENDING.split(rest, maxsplit=1)
    lasting, words = set(_WORD.findall(said_elsewhere)), _WORD.findall(said)
    passing = {word for word in words if word not in lasting}
    if lasting.isdisjoint(words):  # It failed in another way there, so only numbers are suspect.
        passing = {word for word in passing if any(map(str.isdigit, word))}
    said = _WORD.sub(lambda word: "..." if word[0] in passing else word[0], said)
    return "".join([lead, colon, said, *ending])


def without_own_id(text: str) -> str:
    return re.sub(rf"(?<![\w.]){os.getpid()}(?!\w|\.\d)", "...", text) if os.getpid() > 99 else text
