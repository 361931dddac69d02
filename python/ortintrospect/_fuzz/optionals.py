"""Leaving out each optional input and output of a working call, to learn which the kernel needs."""

import random
from dataclasses import dataclass, field, replace

from ortintrospect._fuzz.evidence import ConfirmedFaults, confirm_smallest
from ortintrospect._fuzz.examiner import Examination, Examiner
from ortintrospect._fuzz.faults import KernelFault
from ortintrospect._fuzz.search import Search
from ortintrospect._fuzz.templates import Template
from ortintrospect._lint import run_rules as rules
from ortintrospect._runtime import Call

Side = tuple[str, int]  # "input" or "output", and an index


@dataclass
class Omitter:
    examiner: Examiner
    evidence: ConfirmedFaults
    rng: random.Random
    base: Examination
    _needed: dict[Side, bool] = field(default_factory=dict)
    _crashes: dict[Side, KernelFault] = field(default_factory=dict)

    def leave_out_each(self) -> dict[Side, bool]:
        """Whether each is needed, where that could be tried."""
        call = self.base.call
        sides = ("output", call.op.outputs, call.outputs), ("input", call.op.inputs, call.inputs)
        for side, parameters, values in sides:
            for index in reversed(range(len(parameters))):
                if parameters[index].option != "optional":
                    continue
                if index >= len(values) or values[index] is None:
                    self._needed[side, index] = False
                elif side == "output" and len(parameters) == 1:  # No model can fetch a result without it.
                    self._needed[side, index] = True
                else:
                    self._leave_out((side, index))
        if self._crashes and rules.OPTIONAL_IS_NEEDED not in self.evidence.faults:
            self._report()
        return self._needed

    def _forms(self, side: str, index: int) -> list[Call]:
        """A node can lack a value in two ways: its list ends before it, or has a blank name for it."""
        call = self.base.call
        if side == "input":
            short, blank = replace(call, inputs=call.inputs[:index]), call.with_inputs({index: None})
        else:
            before, after = call.outputs[:index], call.outputs[index + 1 :]
            short, blank = replace(call, outputs=before), replace(call, outputs=(*before, None, *after))
        later_is_needed = any(
            self._needed[each] for each in self._needed if each[0] == side and each[1] > index
        )
        return [form for form in ([blank] if later_is_needed else [short, blank]) if form.reaches_kernel]

    def _leave_out(self, place: Side) -> None:
        usual, works = {fault.rule for fault in self.base.faults}, list[bool]()
        for form in self._forms(*place) if self.examiner.has_time else ():
            outcome = self.examiner.examine(form)
            if crashes := [fault for fault in outcome.faults if fault.failure and fault.rule not in usual]:
                self._crashes[place] = crashes[0]
                works.append(False)
                break
            if not outcome.has_loaded and outcome.failure and outcome.failure.ending:
                continue  # Some releases of ORT crash on a blank name when the op has a shape function.
            outcome = self.evidence.weigh(self.examiner, outcome)
            works.append(outcome.has_returned or (not works and self._works_on_other_inputs(form)))
        if works:
            self._needed[place] = not any(works)

    def _works_on_other_inputs(self, refused: Call) -> bool:
        """A default, such as built-in weights, may suit only some shapes."""
        template = Template(refused, is_long_shot=True)
        search = Search(self.examiner, self.evidence, self.rng)
        return search.find_near(template) is not None

    def _report(self) -> None:
        first, *others = self._crashes
        if fault := confirm_smallest(self.examiner, self._crashes[first]):
            names = tuple(map(self._name, (first, *sorted(others))))
            self.evidence.add(replace(fault, rule=rules.OPTIONAL_IS_NEEDED, without=names))

    def _name(self, place: Side) -> str:
        """A kernel that counts its values works if the list ends early, and crashes on a blank name."""
        return f"{place[0]} {place[1]}" + ("" if self._needed[place] else ' (as "")')
