"""Searching for a call that a kernel accepts.

When a call fails in a new way, it has probably passed one more of the kernel's checks. Such a call is a lead,
and the search goes on with small changes to it.
"""

import itertools
import random
from collections import deque
from collections.abc import Iterator, Sequence

from ortintrospect._fuzz import guesses
from ortintrospect._fuzz.confirming import ConfirmedFaults
from ortintrospect._fuzz.examiner import Examination, Examiner
from ortintrospect._fuzz.guesses import Template
from ortintrospect._runtime import Declared, Style
from ortintrospect._semantics import FailureKind

# The search has a budget of effort rather than of time, so that it makes the same calls on every machine.
_BUDGET = 2_000
_SMALL_BUDGET = 600  # while no node loads, and from when a call has returned with a fault
_LOAD_COST, _ENDING_COST = 4, 20
_RUNAWAY_SECONDS, _RUNAWAY_COST = 0.2, 500  # for a call that fails only at the cap on time or on memory
_MOST_ELEMENTS = 1 << 18  # that are made up for one call
_MOST_NEAR = 24
_MOST_TEMPLATES = 42  # that are tried before any lead


class Search:
    """One search for a working call. The faults that it meets on the way are added to `confirmed`."""

    def __init__(self, examiner: Examiner, confirmed: ConfirmedFaults, rng: random.Random) -> None:
        self._examiner, self._confirmed, self._rng = examiner, confirmed, rng
        self._spent, self._stop_at = 0, _BUDGET
        self._tried: set[object] = set()
        self._leads: dict[object, tuple[Template, Examination]] = {}  # the first call to fail in each way
        self._near: deque[Iterator[Template]] = deque()  # changes to the leads' inputs, the likeliest first
        self._far: deque[Iterator[Template]] = deque()  # speculative calls
        self._faulty: Examination | None = None  # the first call that returned, if with a fault

    @property
    def closest(self) -> Examination | None:
        """The failed call that got furthest. That is taken to be the latest to fail in a new way."""
        outcomes = [
            each
            for template, each in self._leads.values()
            if (each.faults or each.failure) and not template.is_speculative
        ]
        loaded = [outcome for outcome in outcomes if outcome.has_loaded]
        return next(reversed(loaded or outcomes), None)

    @property
    def _has_loaded(self) -> bool:
        return any(outcome.has_loaded for _, outcome in self._leads.values())

    def find(
        self, starts: Sequence[Template], leads: Sequence[Template], is_brief: bool
    ) -> Examination | None:
        """Find a call without faults, or else one that at least returns. `leads` are tried first."""
        for template in itertools.chain(leads, self._candidates(starts)):
            budget = _BUDGET if self._has_loaded and not is_brief else _SMALL_BUDGET
            if self._spent > min(budget, self._stop_at) or not self._examiner.has_time:
                break
            self._spent += 1
            is_too_large = sum(array.size for _, array in template.free_inputs) > _MOST_ELEMENTS
            key = template.call.key, self._examiner.declared
            if is_too_large or key in self._tried or not template.call.reaches_kernel:
                continue
            self._tried.add(key)
            if (outcome := self._try(template)).is_clean:
                return outcome
        if self._faulty is None:
            return None
        outcome = self._examiner.confirm(self._faulty.call)
        self._confirmed.add_confirmed(self._examiner, outcome, looks_valid=True)  # No input does better.
        return outcome if outcome.result else None

    def find_near(self, template: Template) -> Examination | None:
        """Find a call without faults, trying only the ranks and sizes that one call's error message names."""
        refusal = self._examiner.examine(template.call)
        if not (refusal.has_loaded and guesses.numbers_in_message(refusal)):
            return None
        for each in itertools.islice(guesses.around(template, refusal, self._rng), _MOST_NEAR):
            if each.call.size <= _MOST_ELEMENTS and (outcome := self._try(each)).is_clean:
                return outcome
        return None

    def _try(self, template: Template) -> Examination:
        runner = self._examiner.runner
        loads, endings = runner.loads, runner.endings
        outcome = self._examiner.examine(template.call)
        if not template.is_speculative:
            outcome = self._confirmed.confirm_new_faults(self._examiner, outcome)
        if outcome.is_clean:  # A kernel that reads past a shape's dimensions works only by luck.
            outcome = self._examiner.confirm(template.call)
            if not template.is_speculative:
                self._confirmed.add_confirmed(self._examiner, outcome)
        if outcome.has_returned and not template.is_speculative and self._faulty is None:
            self._faulty, self._stop_at = outcome, self._spent + _SMALL_BUDGET
        self._spent += (runner.loads - loads) * _LOAD_COST + (runner.endings - endings) * _ENDING_COST
        if outcome.failure and outcome.seconds > _RUNAWAY_SECONDS:
            self._spent += _BUDGET if outcome.failure.is_out_of_memory else _RUNAWAY_COST
        self._follow(template, outcome)
        return outcome

    def _follow(self, template: Template, outcome: Examination) -> None:
        """Queue changes to a call, if it has failed in a new way."""
        way = _way_of_failing(outcome)
        is_promising = way in self._leads and _attribute_matters(self._leads[way][1], outcome)
        if is_promising:
            way = _exact_failure(outcome)
        if way in self._leads:
            return
        self._leads[way] = template, outcome
        inputs, attributes = (
            guesses.around(template, outcome, self._rng),
            guesses.with_other_attributes(template),
        )
        speculative = (inputs, attributes) if outcome.has_loaded else (attributes,)
        if not template.is_speculative:
            has_clue = outcome.has_returned or bool(
                outcome.failure and (outcome.failure.message or outcome.failure.printed)
            )
            self._near.insert(0 if has_clue else len(self._near), inputs)
            self._far.appendleft(attributes)
        elif is_promising:
            self._far.extendleft(reversed(speculative))
        else:
            self._far.extend(speculative)

    def _candidates(self, starts: Sequence[Template]) -> Iterator[Template]:
        first, rng = starts[0], self._rng
        yield from (guesses.filled(first, [shape], Style.TYPICAL, rng) for shape in guesses.SHAPES)
        yield from guesses.with_files(first)
        for start in starts[1:_MOST_TEMPLATES]:
            others = (guesses.filled(start, [shape], Style.TYPICAL, rng) for shape in guesses.SHAPES)
            if start.is_speculative:
                self._far.append(others)
            else:
                yield from (next(others) for _ in range(3))
                self._near.append(others)
        if not self._leads:  # None of them reached the kernel.
            return
        yield from self._with_declared_shapes(first)
        plan = deque([guesses.planned(first, rng)])
        likely = [start for start in starts if not start.is_speculative] or starts
        # Each source of guesses has a share. Speculative calls need other sessions, so they come together.
        while True:
            inputs_matter = self._has_loaded or first.call.kernel.constant_inputs or not self._far
            for _ in range(8 if inputs_matter else 0):
                yield from (_take(self._near) or self._mutated() for _ in range(3))
                yield _take(plan) or guesses.at_random(rng.choice(likely), rng)
            yield from filter(None, (_take(self._far) for _ in range(12)))
            self._far.rotate(-1)

    def _with_declared_shapes(self, template: Template) -> Iterator[Template]:
        """Try sessions that declare their shapes, if all calls have failed alike.

        A constructor may note the shapes that the model declares, and the kernel insist on those.
        """
        is_stuck = len(self._leads) == 1 and self._has_loaded and not self._faulty
        if is_stuck and self._examiner.declared is Declared.NOTHING:
            self._examiner.declared = Declared.SHAPES
            yield from (
                guesses.filled(template, [shape], Style.TYPICAL, self._rng) for shape in guesses.SHAPES[:4]
            )
            if len(self._leads) == 1:
                self._examiner.declared = Declared.NOTHING

    def _mutated(self) -> Template:
        leads = [lead for lead in self._leads.values() if not lead[0].is_speculative] or [
            *self._leads.values()
        ]
        template, outcome = self._rng.choices(leads, range(1, len(leads) + 1))[0]
        return guesses.mutated(template, outcome, self._rng)


def _take(queue: deque[Iterator[Template]]) -> Template | None:
    while queue:
        if template := next(queue[0], None):
            return template
        queue.popleft()
    return None


def _attribute_matters(lead: Examination, outcome: Examination) -> bool:
    """Whether other attributes, on the same shapes, have changed the numbers in a failure."""
    is_comparable = (
        lead.call.shapes == outcome.call.shapes and lead.call.attributes != outcome.call.attributes
    )
    return is_comparable and _exact_failure(lead) != _exact_failure(outcome)


def _exact_failure(outcome: Examination) -> object:
    """Give a key that is equal for calls that fail alike, down to the numbers in a message."""
    failure = outcome.failure
    if outcome.faults:
        return outcome.faults[0].symptom, outcome.faults[0].input, outcome.faults[0].output
    if failure is None:
        return None
    if failure.is_out_of_memory:
        return FailureKind.OUT_OF_MEMORY
    if failure.ending:
        return outcome.has_loaded, failure.ending.cause, failure.ending.how
    return failure.error.kind, failure.error.text


def _way_of_failing(outcome: Examination) -> object:
    """Give a key that is equal for calls that fail at the same place in the kernel, whatever their sizes."""
    failure = outcome.failure or next((fault.failure for fault in outcome.faults), None)
    if failure and failure.ending:
        return failure.ending.trace.frames[:12]
    if outcome.faults:
        fault = outcome.faults[0]
        return type(fault.symptom), fault.input is None, fault.output is None
    if failure and not failure.is_out_of_memory:
        return outcome.reason_for_refusal
    return _exact_failure(outcome)
