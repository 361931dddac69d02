"""Finding out which of a kernel's optional inputs and outputs it needs after all."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.confirming import ConfirmedFaults, confirm_smallest
from ortintrospect._fuzz.examiner import Examination, Examiner
from ortintrospect._fuzz.faults import FaultKind, KernelFault, OmittedValue, Side
from ortintrospect._fuzz.guesses import Template
from ortintrospect._fuzz.search import Search
from ortintrospect.schema import Parameter

Position = tuple[Side, int]  # of one input or output


@dataclass
class OptionalValues:
    """Leaves out each optional input and output of a working call, to learn which the kernel needs."""

    examiner: Examiner
    confirmed: ConfirmedFaults
    rng: random.Random
    base: Examination
    _needed: dict[Position, bool] = field(default_factory=dict)
    _crashes: dict[Position, KernelFault] = field(default_factory=dict)

    def leave_out_each(self) -> dict[Position, bool]:
        """Say for each optional value whether it is needed, where that could be tried."""
        call = self.base.call
        sides: list[tuple[Side, Sequence[Parameter], Sequence[object]]] = [
            ("output", call.op.outputs, call.outputs),
            ("input", call.op.inputs, call.inputs),
        ]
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
        if self._crashes and not self.confirmed.has(FaultKind.OPTIONAL_IS_NEEDED):
            self._record_fault()
        return self._needed

    def _forms(self, side: Side, index: int) -> list[Call]:
        """Give the calls that lack a value: the node's list ends before it, or has a blank name for it."""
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

    def _leave_out(self, place: Position) -> None:
        usual, works = {fault.kind for fault in self.base.faults}, list[bool]()
        for form in self._forms(*place) if self.examiner.has_time else ():
            outcome = self.examiner.examine(form)
            if crashes := [fault for fault in outcome.faults if fault.failure and fault.kind not in usual]:
                self._crashes[place] = crashes[0]
                works.append(False)
                break
            if not outcome.has_loaded and outcome.failure and outcome.failure.ending:
                continue  # Some releases of ORT crash on a blank name when the op has a shape function.
            outcome = self.confirmed.confirm_new_faults(self.examiner, outcome)
            works.append(outcome.has_returned or (not works and self._works_on_other_inputs(form)))
        if works:
            self._needed[place] = not any(works)

    def _works_on_other_inputs(self, refused: Call) -> bool:
        """Whether a refused call works with other shapes. A built-in default may suit only some."""
        template = Template(refused, is_speculative=True)
        search = Search(self.examiner, self.confirmed, self.rng)
        return search.find_near(template) is not None

    def _record_fault(self) -> None:
        """Record one fault for all the values without which the kernel crashes."""
        first, *others = self._crashes
        if fault := confirm_smallest(self.examiner, self._crashes[first]):
            without = tuple(
                OmittedValue(*each, only_if_blank=not self._needed[each]) for each in (first, *sorted(others))
            )
            self.confirmed.add(replace(fault, kind=FaultKind.OPTIONAL_IS_NEEDED, without=without))
