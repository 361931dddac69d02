"""The search for faults that follows coverage: which mutants are tried, and for how long.

A call that reaches new code is kept, and mutated further. A plan comes first, so that the likeliest mistakes
are tried on every kernel. Random moves follow for as long as they find enough.
"""

import itertools
import math
import random
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ortintrospect._fuzz import mutations, variations
from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.confirming import ConfirmedFaults
from ortintrospect._fuzz.corpus import BATCH, Corpus, Find, MutantRunner
from ortintrospect._fuzz.examiner import Examiner
from ortintrospect._fuzz.faults import SkippedTrial
from ortintrospect._fuzz.mutations import Move, MoveKind, Mutant, Mutator
from ortintrospect._fuzz.vocabularies import PLAIN_TABLES
from ortintrospect._process import CallEnd
from ortintrospect._util import Permissions
from ortintrospect.values import Value

# In the units of `MutantRunner.effort`. Random moves get the first, and the second for each of their finds.
_RANDOM_EFFORT, _EFFORT_PER_FIND, _MOST_EFFORT = 450, 40, 1_700
_LARGE_OUTPUT = 10_000  # elements, from which on a find is mutated less often
_MOST_TABLES = 2  # further finds whose tables are edited
_FAMILY = 10  # random calls that share a session
_MOST_FAILURES = 4  # of one move in one stage of the plan, after which that may leave it out
_FEW = 5  # mutants that a stage gets to show that it suits the kernel
_MOST_CROSSED = 3  # finds whose attributes meet the inputs of others
_OTHER_INPUTS = 3  # that follow each planned change of attributes


class GuidedSearch:
    """Chooses the mutants of one kernel, and runs them in one worker."""

    def __init__(
        self, corpus: Corpus, examiner: Examiner, confirmed: ConfirmedFaults, rng: random.Random
    ) -> None:
        self._corpus, self._rng = corpus, rng
        self._runs = MutantRunner(corpus, examiner, confirmed)
        self._deadline = time.monotonic() + examiner.clock.search_seconds
        self._most_effort: float = _MOST_EFFORT
        # An attribute may be a path or a port, and the user has permitted only what the op's own need.
        self._varies_attributes = examiner.runner.file.permissions == Permissions()
        examiner.runner.restart()

    def explore(self, start: Mutant) -> None:
        """Make the usual search, from this call."""
        corpus, runs = self._corpus, self._runs
        for mutants in self._plan(runs.start(start)):
            self._try(mutants)
        effort, finds = runs.effort + _RANDOM_EFFORT, len(corpus.finds)
        while self._may_go_on and runs.effort < effort + _EFFORT_PER_FIND * (len(corpus.finds) - finds):
            self._try_random()
        runs.look_before_tables()
        if time.monotonic() > self._deadline:
            corpus.skipped_trials.add(SkippedTrial.SOME_INPUTS)
        if not self._varies_attributes and start.call.op.attributes:
            corpus.skipped_trials.add(SkippedTrial.ATTRIBUTES)

    def explore_further(self, deadline: float) -> None:
        """Make random moves until `time.monotonic` reaches the deadline."""
        self._deadline, self._most_effort = deadline, math.inf
        while self._may_go_on:
            self._try_random()

    @property
    def _may_go_on(self) -> bool:
        runs = self._runs
        return max(runs.effort, runs.delay) < self._most_effort and time.monotonic() < self._deadline

    def _try(self, mutants: Iterable[Mutant]) -> None:
        """Run the mutants, but for those whose move keeps ending in a fault that is known."""
        corpus = self._corpus
        earlier_uses, earlier_failures = corpus.uses.copy(), corpus.failures.copy()

        def is_promising(mutant: Mutant) -> bool:
            return all(
                corpus.failures[move] - earlier_failures[move]
                < max(_MOST_FAILURES, (corpus.uses[move] - earlier_uses[move]) / 6)
                for move in mutant.moves
            )

        new, waiting = filter(self._runs.is_new, filter(is_promising, mutants)), deque[Mutant]()
        while self._may_go_on:
            waiting += itertools.islice(new, BATCH - len(waiting))
            if not waiting:
                return
            self._runs.run_some(waiting)
            waiting = deque(filter(is_promising, waiting))

    # The plan

    def _plan(self, start: Find) -> Iterator[Iterable[Mutant]]:
        """Give the mutants in stages, each of which builds on what the earlier ones have found."""
        corpus, first, known = self._corpus, start.mutant, len(self._corpus.finds)
        if self._varies_attributes:
            yield mutations.valid_attributes(first)
        yield mutations.valid_files(first)
        fitting = sorted(corpus.finds[known:], key=_misfit)
        has_better = fitting and fitting[0].end is CallEnd.RETURNED and not first.call.is_private
        best = fitting[0] if has_better else start
        yield mutations.file_variants(best.as_parent())
        yield from self._plan_for_inputs(start, best, known)
        if self._varies_attributes:
            for find in dict.fromkeys((best, start, *fitting[:_MOST_TABLES])):
                yield mutations.broken_tables(find.as_parent())
            parent = best.as_parent()
            for tables in self._simplest_tables():
                yield mutations.broken_tables(parent.with_attributes(tables))
            yield self._with_other_inputs(mutations.edge_attributes(parent))
            yield self._with_other_inputs(mutations.mode_pairs(parent, self._modes(parent.call)))
        yield mutations.in_turns(mutations.broken_files(find.as_parent()) for find in (start, *fitting))
        yield mutations.deep_texts(best.as_parent())
        yield from self._while_fruitful(mutations.patterns(best.as_parent()))
        if self._varies_attributes:
            yield from self._while_fruitful(mutations.json_syntax(best.as_parent()))
            for find in self._best_finds(MoveKind.ATTRIBUTE)[:_MOST_CROSSED]:
                others = self._best_finds(MoveKind.VALUES)
                yield from self._while_fruitful(_with_inputs_of(find.mutant, each) for each in others)

    def _best_finds(self, kind: MoveKind) -> list[Find]:
        """List the working finds that a move of this kind has led to, first those that got furthest."""
        finds = sorted(self._corpus.working, key=_misfit)
        return [find for find in finds if any(move.kind is kind for move in find.mutant.moves)]

    def _while_fruitful(self, mutants: Iterator[Mutant]) -> Iterator[Iterable[Mutant]]:
        """Give the mutants a few at a time, until a few in a row reach no new code."""
        known = -1
        while known < len(self._corpus.finds):
            known = len(self._corpus.finds)
            yield itertools.islice(mutants, _FEW)

    def _plan_for_inputs(self, start: Find, best: Find, known: int) -> Iterator[Iterable[Mutant]]:
        """Give the stages that keep the attributes. The corpus had `known` finds before this search."""
        corpus, call = self._corpus, start.mutant.call
        others = itertools.chain(variations.other_types(call, self._rng), variations.other_counts(call))
        yield (Mutant(each, looks_valid=False) for each in others)
        yield mutations.empty_rows(best.as_parent())
        for find in dict.fromkeys((best, start)):
            yield mutations.sample_texts(find.as_parent(), corpus.clues(start))
        # Passing one check of a header leads to the next, so the list grows as it is read.
        for find in itertools.chain([start], itertools.islice(corpus.finds, known, None)):
            if find.end in (CallEnd.REFUSED, CallEnd.FAULTED):
                yield mutations.magic_numbers(find.as_parent(), corpus.clues(find))
        if best.end is CallEnd.RETURNED:
            yield mutations.edge_elements(best.as_parent())
            yield mutations.edge_parameters(best.as_parent())
            yield mutations.token_ids(best.as_parent())
            shorter = len(corpus.working)
            yield mutations.several_elements(best.as_parent())
            for find in corpus.working[shorter:][:1]:
                yield mutations.edge_elements(find.as_parent())
        for find in corpus.working[-1:]:  # That is the one behind the most checks.
            yield mutations.edge_bytes(find.as_parent())

    def _simplest_tables(self) -> list[dict[str, Value]]:
        """List a plain table that has worked for each attribute. It may have reached no new code."""
        working = self._corpus.working_values.items()
        tables: dict[str, Value] = {
            name: each for name, values in working for each in values if each in PLAIN_TABLES
        }
        return [{name: table} for name, table in tables.items()][:_MOST_TABLES]

    def _with_other_inputs(self, mutants: Iterable[Mutant]) -> Iterator[Mutant]:
        """Follow each mutant with its bools inverted and a few working inputs: sessions are costly."""
        for mutant in mutants:
            yield mutant
            yield from mutations.inverted_bools(mutant)
            working = self._corpus.working
            for find in self._rng.sample(working, min(len(working), _OTHER_INPUTS)):
                yield _with_inputs_of(mutant, find)

    def _modes(self, call: Call) -> dict[str, list[Value]]:
        """List for each attribute the words and the small numbers that work."""
        modes: dict[str, list[Value]] = {}
        for attribute in call.op.attributes:
            worked = (*self._corpus.working_values.get(attribute.name, ()), attribute.default)
            small = [each for each in dict.fromkeys(worked) if type(each) is int and 0 <= each <= 3]
            if attribute.accepted or small:
                modes[attribute.name] = [*attribute.accepted, *small]
        return modes

    # Random moves

    def _try_random(self) -> None:
        self._runs.effort += 1  # It may be that all of them were tried before.
        self._try([mutant for _ in range(BATCH // _FAMILY) for mutant in self._family()])

    def _family(self) -> Iterator[Mutant]:
        """Pick a find, perhaps change its attributes, and then give it several other inputs."""
        corpus, rng = self._corpus, self._rng
        finds = list(corpus.finds)
        (find,) = rng.choices(finds, list(map(_weight, finds)))
        find.picks += 1
        mutator = Mutator(rng, corpus.clues(rng.choice((find, find, rng.choice(finds)))))
        parent = find.as_parent()
        names = [each.name for each in parent.call.op.attributes] if self._varies_attributes else []
        if names and (find.end is CallEnd.NOT_LOADED or rng.random() < 0.5):
            parent = self._mutated(mutator, parent, [Move(MoveKind.ATTRIBUTE, name) for name in names])
            yield parent
        if moves := mutations.input_moves(parent.call):
            for _ in range(1 if find.end is CallEnd.NOT_LOADED else _FAMILY):
                yield self._mutated(mutator, parent, moves)

    def _mutated(self, mutator: Mutator, mutant: Mutant, moves: Sequence[Move]) -> Mutant:
        """Make one move, or a few. One that often ends in a known fault, which is costly, is chosen less."""
        uses, failures = self._corpus.uses, self._corpus.failures
        weights = [(uses[move] + 4) / (uses[move] + 4 + 40 * failures[move]) for move in moves]
        for move in self._rng.choices(moves, weights, k=self._rng.choice((1, 1, 1, 2, 2, 3))):
            mutant = mutator.apply(mutant, move)
        return mutant


def _with_inputs_of(mutant: Mutant, find: Find) -> Mutant:
    """Give the find's call the mutant's attributes."""
    call = replace(find.mutant.call, attributes=mutant.call.attributes)
    return Mutant(call, mutant.moves, looks_valid=False)


def _misfit(find: Find) -> tuple[bool, int]:
    """Give a key that is least for the vocabulary or the file that fits best: it works, and gets furthest."""
    return find.end is not CallEnd.RETURNED, -len(find.hits)


def _weight(find: Find) -> float:
    """Say how much a find deserves to be mutated next. Calls that work, and look valid, come first."""
    worth = 3 + 3 * find.mutant.looks_valid if find.end is CallEnd.RETURNED else 1
    return worth / (1 + find.picks + find.output_size / _LARGE_OUTPUT)
