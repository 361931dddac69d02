"""Finding every attribute: vary each one from values that work, and follow each new question."""

from collections.abc import Iterator
from itertools import combinations, islice, product

from ortintrospect._process import Given
from ortintrospect._worker.search import guesses, operands, snapshots
from ortintrospect._worker.search.accepted_values import Tier, find_accepted_values, minimal
from ortintrospect._worker.search.clues import clues_of
from ortintrospect._worker.search.guesses import MARKER
from ortintrospect._worker.search.nodes import Setting, Values, without
from ortintrospect._worker.search.obstacles import Obstacle
from ortintrospect._worker.search.plain import find_plain
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.trials import Trial

_FIRST_SUCCESS = 600  # trials
_BRANCH = 250
_RETRY = 40
_FORMATS_WANTED = 2  # accepted ones, to see where a parsed value is kept
_MOST_TELLING = 4
_MOST_SITES = 64  # attributes whose surrounding code is read for one group
_NEAR_WORDS = 16  # from the constants around an attribute's name
_FAR_WORDS = 64  # where just one choice is known, so that others must be missing
_LONGEST_FREE_WORD = 16
_MOST_PAIRED = 8  # choices of an attribute that is tried in pairs with others
_MOST_PAIRS = 120
_MOST_CHOICES = 64  # past it, the code takes a class of strings rather than a list of them


class Explorer:
    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.base: Values | None = None  # the least values that succeed
        self.context_by_attribute: dict[Setting, Values] = {}  # values that succeed and have it asked for
        self.accepted: dict[Setting, list[Given]] = {}  # its values that succeed there
        self.choices: dict[str, list[str]] = {}  # the words that it takes, if it refuses others
        self.obstacles: list[Obstacle] = []
        self.plain: dict[str, Given | None] = {}  # the attributes that were settled together, with defaults
        self.telling: list[Values] = []  # rare words that have more effect than being kept
        self._waiting: list[Values] = []
        self._followed: set[object] = set()

    def explore(self) -> None:
        probe = self.probe
        first = probe.run({})
        if first.record.wanted:
            probe.check_repeatable({})
        starts = [self._typed(example) for example in probe.examples] + [{}]
        for start in starts:
            found = find_accepted_values(probe, start, _BRANCH if self._waiting else _FIRST_SUCCESS)
            if found is not None:
                if found:
                    probe.check_repeatable(found)
                self._waiting.append(minimal(probe, found))
                if start:
                    self._waiting.append(found)
        if not self._waiting:
            return
        self.base = min(self._waiting, key=lambda values: len(repr(values)))
        self._waiting.insert(0, self.base)
        while self._waiting:
            self._explore_from(self._waiting.pop(0))

    def least_context(self, name: str) -> Values | None:
        """The context of `name`, without the values that neither success nor the question needs."""
        context = self.context_by_attribute.get(name)
        if context is None or context is self.base:
            return context
        for other in reversed(context):
            if other in (self.base or {}):
                continue
            trial = self.probe.run(fewer := without(context, other))
            if trial.ok and name in trial.record.asks:
                context = fewer
        return context

    def _typed(self, example: Values) -> Values:
        """An example, with the types that the code asks for."""
        for _ in example:
            asks = self.probe.run(example).record.asks
            wrong = {name: kinds[0] for name, kinds in asks.items() if kinds and name in example}
            wrong = {name: kind for name, kind in wrong.items() if example[name][0] not in asks[name]}
            if not wrong:
                break
            example = example | {
                name: guesses.basic(self.probe, name, kind)[0] for name, kind in wrong.items()
            }
        return example

    def _explore_from(self, context: Values) -> None:
        wanted = self.probe.wanted(self.probe.run(context))
        new = [name for name in wanted if name not in self.context_by_attribute]
        self.context_by_attribute.update(dict.fromkeys(new, context))
        self.plain |= find_plain(self.probe, context, new)
        for name in new:
            self.accepted[name] = []
            if isinstance(name, str) and name in self.plain:
                self.accepted[name] = guesses.basic(self.probe, name, wanted[name])
                if name in context:
                    self._try(without(context, name))
            else:
                self._vary(name, context, wanted[name])
        if new:
            self._vary_together(context, [name for name in new if isinstance(name, str)])

    def _try(self, values: Values, setting: Setting | None = None, snapshot: bool = False) -> Trial:
        """A trial whose new questions are followed up, with `setting` left as it is."""
        trial = self.probe.run(values, snapshot=snapshot)
        if trial.record in self._followed:
            return trial
        self._followed.add(trial.record)
        new = frozenset(trial.record.wanted.keys() - self.context_by_attribute.keys())
        if new and new not in self._followed:
            self._followed.add(new)
            earlier = len(self.probe.failures)
            found = find_accepted_values(
                self.probe, values, _BRANCH, fixed=[setting] if setting else values.keys() - new
            )
            if found is None and setting:
                found = find_accepted_values(self.probe, values, _BRANCH)
            if found is not None and new <= self.probe.run(found).record.wanted.keys():
                self._waiting.append(found)
            else:
                self.obstacles.append(Obstacle(setting, [(values, trial), *self.probe.failures[earlier:]]))
        return trial

    def _try_each(
        self, name: Setting, context: Values, candidates: list[Given], snapshot: bool = False
    ) -> None:
        for given in candidates:
            if self._try({**context, name: given}, name, snapshot).ok and given not in self.accepted[name]:
                self.accepted[name].append(given)

    def _vary(self, name: Setting, context: Values, kind: str) -> None:
        probe, accepted = self.probe, self.accepted[name]
        kinds = probe.kinds_of(name) or [kind]
        if name in context:  # The code may turn to another in its place.
            self._try(without(context, name))
        for kind in kinds:
            own = [context[name]] if context.get(name, ("",))[0] == kind else []
            basic = guesses.basic(probe, name, kind)
            self._try_each(name, context, [*own, *basic], snapshot=name not in context)
            if not isinstance(name, str):
                continue
            refusals = [trial for given in basic if not (trial := probe.run({**context, name: given})).ok]
            if kind.startswith("string") and not self._accepts(name, MARKER):
                self._find_choices(name, context, kind, refusals[0].message if refusals else "")
            elif refusals and (kind == "int" or len(accepted) < 2):
                self._try_each(name, context, guesses.further(kind)[: 3 if len(accepted) > 1 else None])
                if len(accepted) < 2:
                    self._try_each(name, context, guesses.from_message(kind, refusals[0].message))
                    self._try_each(name, context, [*operands.find_lists(probe, context, name, kind)])
                if len(accepted) < 2 or (kind == "int" and (kind, 43) not in accepted):  # a list of cases
                    small = [(kind, number) for number in guesses.SMALL_NUMBERS if kind == "int"]
                    self._try_each(name, context, [*small, *clues_of(probe, context).in_code(kind, name)])
        if isinstance(name, str) and not any(value not in ("", ()) for _, value in accepted):
            self._retry_with_other_changes(name, context, guesses.basic(probe, name, kinds[0])[0])

    def _accepts(self, name: str, word: str) -> bool:
        return any(value in (word, (word,)) for _, value in self.accepted[name])

    def _retry_with_other_changes(self, name: str, context: Values, given: Given) -> None:
        """No value succeeds alone, but one may together with other changes."""
        found = find_accepted_values(
            self.probe, {**context, name: given}, _RETRY, fixed=[name], max_tier=Tier.OTHERS
        )
        if found is None:
            self._note_obstacle(name, {**context, name: given})
        else:
            self._try(found, name)

    def _note_obstacle(self, name: str, values: Values) -> None:
        self.obstacles.append(Obstacle(name, [(values, self.probe.run(values))]))

    def _find_choices(self, name: str, context: Values, kind: str, refusal: str) -> None:
        accepted = self.accepted[name]
        self._try_each(name, context, guesses.from_others(kind, name, context), snapshot=name not in context)
        already_known = 1 if name in context else 0
        if len([value for _, value in accepted if value]) > already_known and not self.probe.examples:
            return  # What it takes is made up in another attribute.
        for given in guesses.further(kind):
            if len([value for _, value in accepted if value and not _is_word(value)]) < _FORMATS_WANTED:
                self._try_each(name, context, [given])
        if any(not _is_word(value) for _, value in accepted if value):
            return  # It parses the string.
        self._try_words(name, context, kind, refusal)
        worked = [
            values[name]
            for values, trial in self.probe.successes
            if name in values and name in trial.record.asks
        ]
        lists = [(value,) if kind == "string" else value for was, value in worked if was == kind]
        words = sorted({word for each in lists for word in each if word})
        others = [value for other, (was, value) in context.items() if was == "string" and other != name]
        if len(words) <= _MOST_CHOICES and not any(all(word in text for word in words) for text in others):
            self.choices[name] = words
            if len(words) == 1 and not self.probe.examples:
                self._note_lone_choice(name, context, kind)

    def _note_lone_choice(self, name: str, context: Values, kind: str) -> None:
        """Other words may have passed as choices, and failed a later check."""
        marked = {**context, name: guesses.wrapped(kind, [MARKER])[0]}
        refusal = self.probe.run(marked)
        later = [
            (values, trial)
            for values, trial in self.probe.failures
            if name in values and without(values, name) == without(context, name)
            if guesses.is_own_word(values[name]) and trial.record.failed_at != refusal.record.failed_at
        ]
        self.obstacles.append(Obstacle(name, later or [(marked, refusal)], took_one_word=not later))

    def _try_words(self, name: str, context: Values, kind: str, refusal: str) -> None:
        accepted, clues = self.accepted[name], clues_of(self.probe, context)
        comparing = operands.Words(self.probe, context, [name], kind)
        self._try_each(name, context, [*guesses.from_message(kind, refusal), *clues.in_code(kind, name)])
        # Where the code near the call spells the choices, words of every length would show no more.
        is_spelt = sum(map(guesses.is_own_word, accepted)) > 1 and not comparing.glance()
        shown = [] if is_spelt else comparing.find()
        self._try_each(name, context, shown)
        words = [given for given in accepted if guesses.is_own_word(given)]
        if comparing.is_hashed or (not shown and (len(words) == 1 or not self.probe.shows_hashing)):
            self._try_each(name, context, clues.in_tables(kind, name))
        if len(set(shown) & set(accepted)) < 2 and (words or not self.probe.shows_hashing):
            most = _FAR_WORDS if len(words) == 1 else _NEAR_WORDS
            self._try_each(name, context, clues.in_constants(kind, name, most))
        if not shown and sum(map(guesses.is_own_word, accepted)) < 2:  # The comparisons may be inline.
            refused = clues_of(self.probe, {**context, name: guesses.wrapped(kind, [MARKER])[0]})
            self._try_each(name, context, refused.before_failure(kind)[:_FAR_WORDS])

    def _vary_together(self, context: Values, names: list[str]) -> None:
        """Some questions come only for a rare value, or for two values at once.

        Attributes that take anything all get the same rare value, so that one trial tests them all.
        """
        for place in range(3):
            chosen: Values = {
                name: self.accepted[name][place % len(self.accepted[name])]
                for name in names
                if self.accepted[name]
            }
            self._try({**context, **chosen})
        self._try_pairs(context, names)
        free = {
            "int": [name for name in names if ("int", 43) in self.accepted[name]],
            "string": [name for name in names if ("string", MARKER) in self.accepted[name]],
            "strings": [name for name in names if ("strings", (MARKER,)) in self.accepted[name]],
        }
        for kind, group in free.items():
            rare = self._rare_values(context, group, kind) if group else []
            sets = [
                [name for name in group if name not in context],
                *([name] for name in group if name in context),
            ]
            for given in list(dict.fromkeys(rare))[:120]:
                may_tell = kind == "string" and len(self.telling) < _MOST_TELLING
                trial = self._try({**context, **dict.fromkeys(group, given)}, snapshot=may_tell)
                if trial.ok and may_tell:
                    marked = self.probe.run(
                        {**context, **dict.fromkeys(group, (kind, MARKER))}, snapshot=True
                    )
                    if marked.ok and snapshots.differ_in_numbers(snapshots.of(trial), snapshots.of(marked)):
                        self.telling.append(dict.fromkeys(group, given))
                if not trial.ok and len(group) > 1:
                    for part in filter(None, sets):
                        self._try({**context, **dict.fromkeys(part, given)})

    def _try_pairs(self, context: Values, names: list[str]) -> None:
        """Each choice of one attribute with each choice of another."""
        choices = {name: cases for name in names if 1 < len(cases := self._cases(name)) <= _MOST_PAIRED}
        pairs: Iterator[Values] = (
            {one: first, other: second}
            for one, other in combinations(choices, 2)
            for first, second in product(choices[one], choices[other])
        )
        for pair in islice(pairs, _MOST_PAIRS):
            self._try({**context, **pair})

    def _cases(self, name: str) -> list[Given]:
        """The values of an attribute that takes only certain words or integers."""
        accepted = self.accepted[name]
        is_closed = name in self.choices or (
            self.probe.kinds_of(name) == ["int"] and ("int", 43) not in accepted
        )
        return accepted if is_closed else []

    def _rare_values(self, context: Values, group: list[str], kind: str) -> list[Given]:
        clues = clues_of(self.probe, context)
        in_code = [given for name in group[:_MOST_SITES] for given in clues.in_code(kind, name)]
        if kind == "int":
            return [*((kind, number) for number in guesses.SMALL_NUMBERS[:6]), *in_code]
        comparing = operands.Words(self.probe, context, group, kind)
        shown = comparing.find(_LONGEST_FREE_WORD)
        if comparing.is_hashed:
            return [*shown, *clues.in_tables(kind, group[0]), *in_code]
        return [*shown, *in_code, *(() if self.probe.shows_hashing else clues.in_tables(kind, group[0]))]


def _is_word(value: str | tuple[str, ...]) -> bool:
    text = value if isinstance(value, str) else value[0]
    return text not in guesses.FORMATS and len(text) <= 40 and "\n" not in text
