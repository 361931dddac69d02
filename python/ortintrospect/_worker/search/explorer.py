"""Finding every attribute: vary each one from values that work, and follow each new question."""

from __future__ import annotations

from itertools import islice

from ortintrospect._worker.search import guesses
from ortintrospect._worker.search.accepted_values import OTHERS, minimal, reach
from ortintrospect._worker.search.guesses import MARKER, Clues
from ortintrospect._worker.search.nodes import Given, Values, is_wiring
from ortintrospect._worker.search.probe import Subject
from ortintrospect._worker.search.trials import Trial

_FIRST_SUCCESS = 600  # trials
_BRANCH = 250
_COMPANY = 40
_PATIENCE = 50  # words in a row that are refused
_MOST_CHOICES = 64  # past it, the code takes a class of strings rather than a list of them


class Explorer:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.base: Values | None = None  # the least values that succeed
        self.homes: dict[str, Values] = {}  # for each attribute, values that succeed and have it asked for
        self.taken: dict[str, list[Given]] = {}  # its values that succeed there
        self.choices: dict[str, list[str]] = {}  # the words that it takes, if it refuses others
        self.obstacles: list[tuple[str, Trial]] = []  # failures that were not mended, each with its setting
        self._waiting: list[Values] = []
        self._followed: set[object] = set()

    def explore(self) -> None:
        subject = self.subject
        first = subject.run({})
        if first.record.wanted:
            subject.check_repeatable({})
        starts = [self._typed(example) for example in subject.examples] + [{}]
        for start in starts:
            if (found := reach(subject, start, _FIRST_SUCCESS if not self._waiting else _BRANCH)) is not None:
                if found:
                    subject.check_repeatable(found)
                self._waiting += [minimal(subject, found), *([found] if start else [])]
        if not self._waiting:
            return
        self.base = min(self._waiting, key=lambda values: len(repr(values)))
        self._waiting.insert(0, self.base)
        while self._waiting:
            self._explore_from(self._waiting.pop(0))

    def _typed(self, example: Values) -> Values:
        """An example, with the types that the code asks for."""
        for _ in example:
            asks = self.subject.run(example).record.asks
            wrong = {
                name: asks[name][0]
                for name, (kind, _) in example.items()
                if kind not in asks.get(name, [kind]) and asks[name]
            }
            if not wrong:
                break
            example = example | {
                name: guesses.basic(self.subject, name, kind)[0] for name, kind in wrong.items()
            }
        return example

    def _explore_from(self, home: Values) -> None:
        wanted = self.subject.wanted(self.subject.run(home))
        new = [name for name in wanted if name not in self.homes]
        self.homes.update(dict.fromkeys(new, home))
        for name in new:
            self.taken[name] = []
            self._vary(name, home, wanted[name])
        if new:
            self._vary_together(home, [name for name in new if not is_wiring(name)])

    def _try(self, values: Values, setting: str = "", image: bool = False) -> Trial:
        """A trial whose new questions are followed up, with `setting` left as it is."""
        trial = self.subject.run(values, image=image)
        new = frozenset(trial.record.wanted.keys() - self.homes.keys())
        if new and new not in self._followed:
            self._followed.add(new)
            found = reach(self.subject, values, _BRANCH, fixed=[setting] if setting else values.keys() - new)
            if found is None and setting:
                found = reach(self.subject, values, _BRANCH)
            if found is not None and new <= self.subject.run(found).record.wanted.keys():
                self._waiting.append(found)
            else:
                self.obstacles.append((setting, trial))
        return trial

    def _take(self, name: str, home: Values, candidates: list[Given], image: bool = False) -> None:
        for given in candidates:
            if self._try({**home, name: given}, name, image).ok and given not in self.taken[name]:
                self.taken[name].append(given)

    def _vary(self, name: str, home: Values, kind: str) -> None:
        subject, taken = self.subject, self.taken[name]
        kinds = [*subject.kinds.get(name, ())] or [kind]
        for kind in kinds:
            own = [home[name]] if home.get(name, ("",))[0] == kind else []
            basic = guesses.basic(subject, name, kind)
            self._take(name, home, [*own, *basic], image=name not in home)
            if is_wiring(name):
                continue
            refusals = [trial for given in basic if not (trial := subject.run({**home, name: given})).ok]
            if kind.startswith("string") and not self._takes(name, MARKER):
                self._find_choices(name, home, kind, refusals[0].message if refusals else "")
            elif refusals and (kind == "int" or len(taken) < 2):
                self._take(name, home, guesses.further(kind)[: 3 if len(taken) > 1 else None])
                if len(taken) < 2:
                    self._take(name, home, guesses.from_message(kind, refusals[0].message))
        if not is_wiring(name) and not any(value not in ("", ()) for _, value in taken):
            self._find_company(name, home, guesses.basic(subject, name, kinds[0])[0])

    def _takes(self, name: str, word: str) -> bool:
        return any(value in (word, (word,)) for _, value in self.taken[name])

    def _find_company(self, name: str, home: Values, given: Given) -> None:
        """No value succeeds alone, but one may together with other changes."""
        found = reach(self.subject, {**home, name: given}, _COMPANY, fixed=[name], effort=OTHERS)
        if found is None:
            self.obstacles.append((name, self.subject.run({**home, name: given})))
        else:
            self._try(found, name)

    def _find_choices(self, name: str, home: Values, kind: str, refusal: str) -> None:
        taken = self.taken[name]
        self._take(name, home, guesses.from_others(kind, name, home), image=name not in home)
        depends = len([value for _, value in taken if value]) > (name in home)
        if depends and not self.subject.examples:
            return  # What it takes is made up in another attribute.
        self._take(name, home, guesses.further(kind))
        if any(not _is_word(value) for _, value in taken if value):
            return  # It parses the string.
        clues = Clues(self.subject.run(home, clues=True))
        self._take(name, home, [*guesses.from_message(kind, refusal), *clues.in_code(kind, name)])
        misses = 0
        for given in clues.in_constants(kind, name):
            before = len(taken)
            self._take(name, home, [given])
            misses = misses + 1 if len(taken) == before else 0
            if misses > _PATIENCE or len(taken) > _MOST_CHOICES + 1:
                break
        in_company = [values[name] for values, trial in self.subject.successes() if name in values]
        words = sorted(
            {
                word
                for was, value in in_company
                if was == kind
                for word in ((value,) if kind == "string" else value)
                if word
            }
        )
        others = [value for other, (was, value) in home.items() if was == "string" and other != name]
        if len(words) <= _MOST_CHOICES and not any(all(word in text for word in words) for text in others):
            self.choices[name] = words
            if len(words) == 1 and not self.subject.examples:  # There would be no point in a list of one.
                marker = MARKER if kind == "string" else (MARKER,)
                self.obstacles.append((name, self.subject.run({**home, name: (kind, marker)})))

    def _vary_together(self, home: Values, names: list[str]) -> None:
        """Some questions come only for a rare value, or for two values at once.

        Attributes that take anything all get the same rare value, so that one trial tests them all.
        """
        for place in range(3):
            chosen = {
                name: self.taken[name][place % len(self.taken[name])] for name in names if self.taken[name]
            }
            self._try({**home, **chosen})
        free = {
            "int": [name for name in names if ("int", 43) in self.taken[name]],
            "string": [name for name in names if ("string", MARKER) in self.taken[name]],
            "strings": [name for name in names if ("strings", (MARKER,)) in self.taken[name]],
        }
        if not any(free.values()):
            return
        clues = Clues(self.subject.run(home, clues=True))
        for kind, group in free.items():
            rare = [given for name in group for given in clues.in_code(kind, name)]
            rare += islice(clues.in_constants(kind, group[0]), 16) if group else []
            sets = [[name for name in group if name not in home], *([name] for name in group if name in home)]
            for given in list(dict.fromkeys(rare))[:120]:
                if not self._try({**home, **dict.fromkeys(group, given)}).ok and len(group) > 1:
                    for part in filter(None, sets):
                        self._try({**home, **dict.fromkeys(part, given)})


def _is_word(value: str | tuple[str, ...]) -> bool:
    text = value if isinstance(value, str) else value[0]
    return text not in guesses.FORMATS and len(text) <= 40 and "\n" not in text
