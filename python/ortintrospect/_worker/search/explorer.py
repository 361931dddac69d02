"""Finding every attribute: start from values that work, vary each setting, and follow each new one.

A setting's *context* is a set of values with which the code succeeds, and reads that setting.
"""

from collections.abc import Iterator
from itertools import combinations, islice, product
from typing import NamedTuple

from ortintrospect._process import TypedValue, written_size
from ortintrospect._worker.search import guesses, snapshots
from ortintrospect._worker.search.bulk import settle_in_bulk
from ortintrospect._worker.search.call_sites import ComparedWords, call_sites, compared_lists
from ortintrospect._worker.search.guesses import INT_MARKER, STRING_MARKER
from ortintrospect._worker.search.nodes import Setting, Values, without
from ortintrospect._worker.search.probe import Attempt, Probe
from ortintrospect._worker.search.repair import Tier, find_accepted_values, minimal
from ortintrospect._worker.search.trials import Trial

# The trials that a repair may take:
_FIRST_SUCCESS_TRIALS = 600
_BRANCH_TRIALS = 250  # for a further start, or for values that lead to a new setting
_RETRY_TRIALS = 40  # for an attribute of which no value succeeds alone

_FORMATS_WANTED = 2  # accepted ones, to see where a parsed value is kept
_MOST_MODE_STRINGS = 4
_MOST_SITES = 64  # attributes whose surrounding code is read for one group
_MOST_RARE_VALUES = 120
_NEAR_WORDS = 16  # from the constants around an attribute's name
_FAR_WORDS = 64  # where just one choice is known, so that others must be missing
_LONGEST_WORD = 40  # A longer string is taken for content, and not for a choice.
_LONGEST_RARE_WORD = 16
_MOST_PAIRED = 8  # choices of an attribute that is tried in pairs with others
_MOST_PAIRS = 120
_MOST_CHOICES = 64  # Past it, the code takes a class of strings rather than a list of them.


class DeadEnd(NamedTuple):
    """A part of the search that found no success."""

    setting: Setting | None  # what was being varied
    failures: list[Attempt]
    took_one_word: bool = False  # No code has a list of one choice, so others were missed.


class Explorer:
    """Finds the attributes of one function, which the `Probe` notes, and the values that each takes."""

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.base: Values | None = None  # the fewest values that succeed
        self.contexts: dict[Setting, Values] = {}
        self.accepted: dict[Setting, list[TypedValue]] = {}  # the values that succeed in its context
        self.choices: dict[str, list[str]] = {}  # the words that an attribute takes, if it refuses others
        self.dead_ends: list[DeadEnd] = []
        self.in_bulk: dict[str, TypedValue | None] = {}  # the attributes settled together, with defaults
        self.mode_strings: list[Values] = []  # words that the kernel acts on, although it takes any string
        self._waiting: list[Values] = []  # contexts that are yet to be explored
        self._followed: set[object] = set()

    def explore(self) -> None:
        """Explore from each example and from no attributes at all. May raise `OutOfTrialsError`."""
        probe = self.probe
        if probe.run({}).journal.settings_read:
            probe.check_repeatable({})
        for start in [*map(self._with_asked_types, probe.examples), {}]:
            trials = _BRANCH_TRIALS if self._waiting else _FIRST_SUCCESS_TRIALS
            if (found := find_accepted_values(probe, start, trials)) is not None:
                if found:
                    probe.check_repeatable(found)
                self._waiting.append(minimal(probe, found))
                if start:
                    self._waiting.append(found)
        if not self._waiting:
            return
        self.base = min(self._waiting, key=written_size)
        self._waiting.insert(0, self.base)
        while self._waiting:
            self._explore_from(self._waiting.pop(0))

    def smallest_context(self, name: str) -> Values | None:
        """Give the context of `name`, less the values that the code does not need to succeed and read it."""
        context = self.contexts.get(name)
        if context is None or context is self.base:
            return context
        for other in reversed(context):
            if other in (self.base or {}):
                continue
            trial = self.probe.run(fewer := without(context, other))
            if trial.ok and name in trial.journal.asks:
                context = fewer
        return context

    def _with_asked_types(self, example: Values) -> Values:
        """Replace each value of an example that has another type than the code asks for."""
        for _ in example:
            asks = self.probe.run(example).journal.asks
            wrong = {
                name: kinds[0]
                for name, kinds in asks.items()
                if kinds and name in example and example[name][0] not in kinds
            }
            if not wrong:
                break
            example = example | {
                name: guesses.basic(self.probe, name, kind)[0] for name, kind in wrong.items()
            }
        return example

    def _explore_from(self, context: Values) -> None:
        """Vary each setting that the code reads in this context, and had not read before."""
        kinds = self.probe.settings_read(self.probe.run(context))
        new = [name for name in kinds if name not in self.contexts]
        self.contexts.update(dict.fromkeys(new, context))
        self.in_bulk |= settle_in_bulk(self.probe, context, new)
        for name in new:
            is_settled = name in self.in_bulk
            own_kinds = self.probe.kinds_of(name) or [kinds[name]]
            self.accepted[name] = guesses.basic(self.probe, name, kinds[name]) if is_settled else []
            if name in context:  # Without it, the code may turn to another attribute.
                self._try(without(context, name))
            if not is_settled:
                self._vary(name, context, own_kinds)
        if new:
            self._vary_together(context, [name for name in new if isinstance(name, str)])

    def _try(self, values: Values, setting: Setting | None = None, snapshot: bool = False) -> Trial:
        """Run a trial. If it reads a new setting, find that a context, keeping `setting` if possible."""
        trial = self.probe.run(values, snapshot=snapshot)
        if trial.journal in self._followed:
            return trial
        self._followed.add(trial.journal)
        new = frozenset(trial.journal.settings_read.keys() - self.contexts.keys())
        if new and new not in self._followed:
            self._followed.add(new)
            earlier = len(self.probe.failures)
            fixed = [setting] if setting else values.keys() - new
            found = find_accepted_values(self.probe, values, _BRANCH_TRIALS, fixed)
            if found is None and setting:
                found = find_accepted_values(self.probe, values, _BRANCH_TRIALS)
            if found is not None and new <= self.probe.run(found).journal.settings_read.keys():
                self._waiting.append(found)
            else:
                self.dead_ends.append(DeadEnd(setting, [(values, trial), *self.probe.failures[earlier:]]))
        return trial

    def _try_each(
        self, name: Setting, context: Values, candidates: list[TypedValue], snapshot: bool = False
    ) -> None:
        """Try each candidate for one setting, and note those that are accepted."""
        for typed in candidates:
            if self._try({**context, name: typed}, name, snapshot).ok and typed not in self.accepted[name]:
                self.accepted[name].append(typed)

    # Varying one setting

    def _vary(self, name: Setting, context: Values, kinds: list[str]) -> None:
        """Try the basic values of each kind, and look further if the code refuses some."""
        probe, accepted = self.probe, self.accepted[name]
        for kind in kinds:
            own = [context[name]] if context.get(name, ("",))[0] == kind else []
            basic = guesses.basic(probe, name, kind)
            self._try_each(name, context, [*own, *basic], snapshot=name not in context)
            if not isinstance(name, str):
                continue
            refusals = [trial for typed in basic if not (trial := probe.run({**context, name: typed})).ok]
            takes_any_string = any(value in (STRING_MARKER, (STRING_MARKER,)) for _, value in accepted)
            if kind.startswith("string") and not takes_any_string:
                self._find_choices(name, context, kind, refusals[0].message if refusals else "")
            elif refusals and (kind == "int" or len(accepted) < 2):
                self._try_further_values(name, context, kind, refusals[0].message)
        if isinstance(name, str) and not any(value not in ("", ()) for _, value in accepted):
            self._retry_with_other_changes(name, {**context, name: guesses.basic(probe, name, kinds[0])[0]})

    def _try_further_values(self, name: str, context: Values, kind: str, refusal: str) -> None:
        """Look for two accepted values, and for all cases of an int that takes only some."""
        accepted = self.accepted[name]
        self._try_each(name, context, guesses.further(kind)[: 3 if len(accepted) > 1 else None])
        if len(accepted) < 2:
            self._try_each(name, context, guesses.from_message(kind, refusal))
            self._try_each(name, context, [*compared_lists(self.probe, context, name, kind)])
        if len(accepted) < 2 or (kind == "int" and (kind, INT_MARKER) not in accepted):
            small = [(kind, number) for number in guesses.SMALL_NUMBERS if kind == "int"]
            self._try_each(name, context, [*small, *call_sites(self.probe, context).in_code(kind, name)])

    def _retry_with_other_changes(self, name: str, values: Values) -> None:
        """Keep an attribute of which no value succeeds alone, and change the other settings."""
        found = find_accepted_values(self.probe, values, _RETRY_TRIALS, fixed=[name], max_tier=Tier.OTHERS)
        if found is None:
            self.dead_ends.append(DeadEnd(name, [(values, self.probe.run(values))]))
        else:
            self._try(found, name)

    def _find_choices(self, name: str, context: Values, kind: str, refusal: str) -> None:
        """Find what a string takes that refuses the marker: a part of another, a format, or certain words."""
        accepted = self.accepted[name]
        self._try_each(name, context, guesses.from_others(kind, name, context), snapshot=name not in context)
        already_known = 1 if name in context else 0
        if len([value for _, value in accepted if value]) > already_known and not self.probe.examples:
            return  # What it takes depends on a value that we generated for another attribute.
        for typed in guesses.further(kind):
            if len([value for _, value in accepted if value and not _is_word(value)]) < _FORMATS_WANTED:
                self._try_each(name, context, [typed])
        if any(not _is_word(value) for _, value in accepted if value):
            return  # It parses the string.
        self._try_words(name, context, kind, refusal)
        worked = [
            values[name]
            for values, trial in self.probe.successes
            if name in values and name in trial.journal.asks
        ]
        lists = [(value,) if kind == "string" else value for was, value in worked if was == kind]
        words = sorted({word for each in lists for word in each if word})
        others = [value for other, (was, value) in context.items() if was == "string" and other != name]
        if len(words) <= _MOST_CHOICES and not any(all(word in text for word in words) for text in others):
            self.choices[name] = words
            if len(words) == 1 and not self.probe.examples:
                self._note_lone_choice(name, context, kind)

    def _try_words(self, name: str, context: Values, kind: str, refusal: str) -> None:
        """Try words from the message and the library, turning to weaker sources while few are accepted."""
        accepted, sites = self.accepted[name], call_sites(self.probe, context)
        comparing = ComparedWords(self.probe, context, [name], kind)
        self._try_each(name, context, [*guesses.from_message(kind, refusal), *sites.in_code(kind, name)])
        # Where the code near the call holds the choices, words of every length would show no more.
        are_in_code = sum(map(guesses.is_library_word, accepted)) > 1 and not comparing.in_one_trial()
        compared = [] if are_in_code else comparing.find_all()
        self._try_each(name, context, compared)
        words = [typed for typed in accepted if guesses.is_library_word(typed)]
        if comparing.is_hashed or (not compared and (len(words) == 1 or not self.probe.shows_hashing)):
            self._try_each(name, context, sites.in_tables(kind, name))
        if len(set(compared) & set(accepted)) < 2 and (words or not self.probe.shows_hashing):
            most = _FAR_WORDS if len(words) == 1 else _NEAR_WORDS
            self._try_each(name, context, sites.near_name(kind, name, most))
        if not compared and sum(map(guesses.is_library_word, accepted)) < 2:  # Comparisons may be inline.
            refused = call_sites(self.probe, {**context, name: guesses.as_string(kind, STRING_MARKER)})
            self._try_each(name, context, refused.before_failure(kind)[:_FAR_WORDS])

    def _note_lone_choice(self, name: str, context: Values, kind: str) -> None:
        """Note a dead end for an attribute that took one word. Others may have failed only a later check."""
        marked = {**context, name: guesses.as_string(kind, STRING_MARKER)}
        refusal = self.probe.run(marked)
        later = [
            (values, trial)
            for values, trial in self.probe.failures
            if name in values and without(values, name) == without(context, name)
            if guesses.is_library_word(values[name]) and trial.journal.failed_at != refusal.journal.failed_at
        ]
        self.dead_ends.append(DeadEnd(name, later or [(marked, refusal)], took_one_word=not later))

    # Varying several attributes at once

    def _vary_together(self, context: Values, names: list[str]) -> None:
        """Look for attributes that are read only for two values at once, or for a rare value."""
        for place in range(3):
            chosen: Values = {
                name: self.accepted[name][place % len(self.accepted[name])]
                for name in names
                if self.accepted[name]
            }
            self._try({**context, **chosen})
        self._try_pairs(context, names)
        for marker in (("int", INT_MARKER), ("string", STRING_MARKER), ("strings", (STRING_MARKER,))):
            if group := [name for name in names if marker in self.accepted[name]]:
                self._try_rare_values(context, group, kind=marker[0])

    def _try_pairs(self, context: Values, names: list[str]) -> None:
        """Try each choice of one attribute with each choice of another."""
        choices = {name: cases for name in names if 1 < len(cases := self._cases(name)) <= _MOST_PAIRED}
        pairs: Iterator[Values] = (
            {one: first, other: second}
            for one, other in combinations(choices, 2)
            for first, second in product(choices[one], choices[other])
        )
        for pair in islice(pairs, _MOST_PAIRS):
            self._try({**context, **pair})

    def _cases(self, name: str) -> list[TypedValue]:
        """List the values of an attribute that takes only certain words or integers. Another has none."""
        accepted = self.accepted[name]
        is_enum = self.probe.kinds_of(name) == ["int"] and ("int", INT_MARKER) not in accepted
        return accepted if is_enum or name in self.choices else []

    def _try_rare_values(self, context: Values, group: list[str], kind: str) -> None:
        """Try values from the code on attributes that take anything. All get the same, to save trials."""
        optional = [name for name in group if name not in context]
        parts = [part for part in (optional, *([name] for name in group if name in context)) if part]
        for typed in list(dict.fromkeys(self._rare_values(context, group, kind)))[:_MOST_RARE_VALUES]:
            may_be_mode = kind == "string" and len(self.mode_strings) < _MOST_MODE_STRINGS
            trial = self._try({**context, **dict.fromkeys(group, typed)}, snapshot=may_be_mode)
            if trial.ok and may_be_mode:
                marker: TypedValue = kind, STRING_MARKER
                marked = self.probe.run({**context, **dict.fromkeys(group, marker)}, snapshot=True)
                if marked.ok and snapshots.differ_in_numbers(snapshots.of(trial), snapshots.of(marked)):
                    self.mode_strings.append(dict.fromkeys(group, typed))
            if not trial.ok and len(group) > 1:
                for part in parts:
                    self._try({**context, **dict.fromkeys(part, typed)})

    def _rare_values(self, context: Values, group: list[str], kind: str) -> list[TypedValue]:
        sites = call_sites(self.probe, context)
        in_code = [typed for name in group[:_MOST_SITES] for typed in sites.in_code(kind, name)]
        if kind == "int":
            return [*((kind, number) for number in guesses.SMALL_NUMBERS[:6]), *in_code]
        comparing = ComparedWords(self.probe, context, group, kind)
        compared = comparing.find_all(_LONGEST_RARE_WORD)
        if comparing.is_hashed:
            return [*compared, *sites.in_tables(kind, group[0]), *in_code]
        return [*compared, *in_code, *(() if self.probe.shows_hashing else sites.in_tables(kind, group[0]))]


def _is_word(value: str | tuple[str, ...]) -> bool:
    text = value if isinstance(value, str) else value[0]
    return text not in guesses.FORMATS and len(text) <= _LONGEST_WORD and "\n" not in text
