"""Seeking one attribute's default in one context, by comparing snapshots."""

import struct
from collections.abc import Iterator
from typing import Any

from ortintrospect._process import Given, Snapshot
from ortintrospect._worker.search import guesses, snapshots
from ortintrospect._worker.search.clues import Clues, clues_of
from ortintrospect._worker.search.guesses import MARKER
from ortintrospect._worker.search.nodes import Values
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.snapshots import FILL, Spot

_MOST_CANDIDATES = 12
_MOST_FROM_CODE = 24
# What the made-up node answers. A default that repeats it is the node's, not the library's.
_OUR_NAMES = {
    "KernelInfo_GetNodeName": "node",
    "KernelInfo_GetInputName": "input",
    "KernelInfo_GetOutputName": "output",
}


class Unset:
    """In place of a default: without the attribute, the kernel holds uninitialised memory."""


def snapshot_of(probe: Probe, values: Values, fill: int = 0) -> Snapshot | None:
    trial = probe.run(values, snapshot=True, fill=fill)
    return snapshots.of(trial) if trial.has_sound_state else None


def is_the_librarys(probe: Probe, value: object, context: Values) -> bool:
    if value in ("", ()):  # That is how code says that nothing was given.
        return False
    calls = probe.run(context).record.calls
    return not any(call in calls and word in str(value) for call, word in _OUR_NAMES.items())


class Comparison:
    """The kernel without one attribute, beside the kernels with various values of it."""

    def __init__(self, probe: Probe, name: str, kind: str, context: Values) -> None:
        self.probe, self.name, self.kind, self.context = probe, name, kind, context
        self.by_value: dict[object, Snapshot] = {}
        self.from_absent: dict[object, set[Spot]] = {}
        self.spots: set[Spot] = set()  # where the value shows
        self.noise: set[Spot] = set()
        self.flags: set[Spot] = set()  # where even the default differs from absence
        # Only an empty value has the effect of absence, so there is no default to seek.
        self.is_empty = False
        self._stored: set[object] = set()  # the candidates that were read from the kernel or the question

    def default(self, samples: list[Given]) -> Given | Unset | None:
        absent, filled = (snapshot_of(self.probe, self.context, fill) for fill in (0, FILL))
        for _, value in samples[:70]:
            self._add(value)
        if absent is None or not self.by_value:
            return None
        self.absent = absent
        self.noise = set() if filled is None else snapshots.noise(absent, filled, FILL)
        if len(self.by_value) < 2:
            self._add_candidates()
        if filled is None and self.probe.run(self.context, snapshot=True, fill=FILL).blocked:
            return None
        if filled is None or self.noise & self.spots:
            return self._explain_noise(filled)
        return self._choose()

    def _add(self, value: object) -> None:
        if value in self.by_value:
            return
        snapshot = snapshot_of(self.probe, {**self.context, self.name: (self.kind, value)})
        if snapshot is not None:
            self.spots |= snapshots.differences(next(iter(self.by_value.values()), snapshot), snapshot)
            self.by_value[value] = snapshot

    def _explain_noise(self, filled: Snapshot | None) -> Given | Unset | None:
        """Absence gives an unsteady result. Is that so with a value too?"""
        value, present = next(iter(self.by_value.items()))
        again = snapshot_of(self.probe, {**self.context, self.name: (self.kind, value)}, FILL)
        if again is None:
            return None
        unsteady = self.noise & self.spots
        self.noise = snapshots.noise(present, again, FILL)
        unsteady -= self.noise
        if filled is not None and not unsteady:
            return self._choose()
        if self.kind not in ("int", "float"):
            return None  # The unused end of a buffer may well be unset.
        repeated = self.probe.observe(self.context)
        if not repeated.ok or snapshots.differences(self.absent, snapshots.of(repeated)) & unsteady:
            return None  # random, rather than unset
        for value in self.by_value if filled is not None else ():
            # A value that leaves the same bytes unset stands for "none", so the code expects that.
            other = snapshot_of(self.probe, {**self.context, self.name: (self.kind, value)}, FILL)
            if filled and other and unsteady.isdisjoint(snapshots.differences(filled, other)):
                return None
        # A flag that tells absence from any value, as in std::optional, makes unset bytes harmless.
        has_flag = snapshots.differences(self.absent, present) - self.spots - self.noise - unsteady
        if filled is not None:
            has_flag -= snapshots.differences(self.absent, filled)
        return None if has_flag else Unset()

    def _matching(self) -> list[Any]:
        for value in self.by_value.keys() - self.from_absent.keys():
            self.from_absent[value] = snapshots.differences(self.absent, self.by_value[value])
        spots = self.spots - self.noise
        # Where a block changes its size with the value, all of it is the value.
        resized = {place for place, offset in spots if offset == snapshots.WHOLE}
        return [
            value
            for value, changed in ((each, self.from_absent[each]) for each in self.by_value)
            if spots.isdisjoint(changed) and not any(spot[0] in resized for spot in changed - self.noise)
        ]

    def _choose(self) -> Given | None:
        if not self._matching() or self.kind == "int":
            self._add_candidates()
        elif self._matching() == [""]:  # It may mean "keep the default", which the kernel then holds.
            for text in snapshots.read_like(MARKER, {}, self.spots - self.noise, self.absent):
                self._add(text)
        if not self._matching() and self.kind in ("int", "float") and self.spots - self.noise:
            self._add_from_code()
        tried: set[object] = set()
        while len(tried) < _MOST_CANDIDATES and (values := set(self._telling_matches()) - tried):
            tried |= values
            for value in sorted(values):
                for _, neighbour in guesses.neighbours((self.kind, value)):
                    self._add(neighbour)
            if self.kind not in guesses.LISTS:  # Only a list may be cut further.
                break
        matching = self._matching()
        if len(matching) == len(self.by_value):
            value = self._only_value() if len(matching) == 1 else None
        else:
            value = self._settle(matching) if len(matching) > 1 else next(iter(matching), None)
        if value in ("", ()):  # It may also mean "take the default", which is then a word at hand.
            self.is_empty = not any(map(str.isidentifier, self._clues().texts.get(self.name, ())))
        if value is None or not is_the_librarys(self.probe, value, self.context):
            return None
        asked, given = self.probe.run(self.context), {**self.context, self.name: (self.kind, value)}
        if (asked.record.asks.keys() - self.probe.run(given).record.asks.keys()) & self.context.keys():
            return None  # Without it, the code turns to another attribute, whose value is ours.
        if not value and self.from_absent[value] - self.noise:
            return None  # A zero next to a has-value flag, as in std::optional, means "not given".
        if not snapshots.are_flags(self.from_absent[value] - self.noise, self.absent, self.by_value[value]):
            return None  # It has another effect than absence, although our values all agreed there.
        self.flags = self.from_absent[value]
        return self.kind, value

    def _telling_matches(self) -> list[Any]:
        """Those whose neighbours are worth a trial."""
        matching = self._matching()
        if self.kind == "int":
            return [*sorted(matching, key=abs)[:1], *(each for each in matching if each in self._stored)][:3]
        return matching if len(matching) == 1 else sorted(filter(None, matching), key=_length)[:1]

    def _only_value(self) -> object:
        """Every other value is refused, and the one that is left has the effect of absence."""
        (value,) = self.by_value
        if self.from_absent[value] - self.noise or self.kind in guesses.LISTS:
            return None
        is_at_hand = self.kind != "string" or value in (
            *self._clues().texts.get(self.name, ()),
            *self.absent.values(),
        )
        return value if is_at_hand else None

    def _settle(self, matching: list[Any]) -> object:
        """Several values have the same effect."""
        if self.kind in ("ints", "floats"):
            return self._shortest_list(matching)
        if self.kind == "string" and MARKER not in matching:
            seen = self._clues().texts.get(self.name, ())
            named = [text for text in matching if text in seen]
            kept = [self.absent.get(place) for place, _ in self.spots - self.noise]
            named = named or [text for text in matching if text in kept]
            named = named or [text for text in matching if text in self.absent.values()]
            return named[0] if len(named) == 1 else None
        if self.kind not in ("int", "float"):
            return None
        others = [snapshot for value, snapshot in self.by_value.items() if value not in matching]
        spots = self.spots - self.noise
        has_two_effects = not any(snapshots.differences(others[0], other) & spots for other in others)
        is_flag = self.kind == "int" and has_two_effects and {0, 1} <= self.by_value.keys()
        held = self._held()
        if is_flag and (0 in matching) != (1 in matching):
            if 43 in self.by_value and -1 not in self.by_value:
                return None  # Only a size or a count takes any number but a negative one.
            # The out-parameter may hold a third mode, or -1 for "automatic".
            is_other = held not in (0, 1) and held in matching and (0 in matching or held == -1)
            return None if is_other and self._was_put_there(held, matching) else int(1 in matching)
        if held and held in matching and self._was_put_there(held, matching):
            return held
        # Others, such as negative numbers, may mean "keep it". The default is then the one that was at hand.
        alone = [
            value
            for value in matching
            if not any(other in matching for _, other in guesses.neighbours((self.kind, value)))
        ]
        if (
            len(alone) == 1
            and alone[0] in self._stored
            and alone[0] in self._clues().near(self.kind, self.name)
        ):
            return alone[0]
        least = min(matching, key=abs)  # A narrow field shows -1 and 4294967295 alike.
        is_cut = self.kind == "int" and all((value - least) % 2**32 == 0 for value in matching)
        return least if is_cut else None

    def _shortest_list(self, matching: list[Any]) -> object:
        """Code may ignore the items past those that it needs. If it does not, zeros may just be padding."""
        shortest = min(filter(None, matching), key=len, default=())
        if not shortest or not all(each[: len(shortest)] == shortest for each in matching if each):
            return None
        self._add(longer := guesses.held_as(self.kind, (*shortest, 43, 44)))
        has_twin = any(
            len(other) <= len(shortest) and other in matching
            for _, other in guesses.neighbours((self.kind, shortest))
        )
        return (
            shortest if not has_twin and (longer in self._matching() or matching == [shortest, ()]) else None
        )

    def _clues(self) -> Clues:
        return clues_of(self.probe, self.context)

    def _held(self) -> int | float | None:
        raw = self._clues().held.get(self.name)
        number = struct.unpack_from("q" if self.kind == "int" else "f", raw)[0] if raw else None
        is_address = isinstance(number, int) and 2**32 < number < 2**48
        return None if is_address or number != number else number

    def _was_put_there(self, held: object, matching: list[object]) -> bool:
        """What the out-parameter holds may be stale. It is not if the code spells it or uses it."""
        if held != 1 and held in self._clues().loaded(self.kind, self.name):
            return True
        other = next(value for value in self.by_value if value not in matching)
        trial = self.probe.withhold({**self.context, self.name: (self.kind, other)}, self.name)
        differences = snapshots.differences(self.absent, snapshots.of(trial))
        return trial.ok and bool(differences & self.spots - self.noise)

    def _add_candidates(self) -> None:
        for candidate in list(dict.fromkeys(self._candidates()))[:_MOST_CANDIDATES]:
            if (value := guesses.held_as(self.kind, candidate)) not in (None, ()):
                self._stored.add(value)
                self._add(value)

    def _add_from_code(self) -> None:
        """For a value that is kept only as what was computed from it."""
        clues = self._clues()
        numbers = [*clues.near(self.kind, self.name), *clues.loaded(self.kind, self.name)]
        for number in list(dict.fromkeys(numbers))[:_MOST_FROM_CODE]:
            self._add(number)
            if self._matching():
                return

    def _candidates(self) -> Iterator[object]:
        if self.kind == "strings":
            self._add(tuple(f"{MARKER}{number}" for number in range(16)))
        spots = self.spots - self.noise or snapshots.differences(
            self.absent, next(iter(self.by_value.values()))
        )
        telling = sorted(self.by_value, key=lambda value: (not _is_marker(value), -len(str(value))))
        for value in telling[: 3 if self.kind.endswith("s") else 1]:
            if value and isinstance(value, tuple):
                yield from snapshots.read_list_like(value, self.by_value[value], spots, self.absent)
            elif value:
                yield from snapshots.read_like(value, self.by_value[value], spots, self.absent)
        if self.kind in ("int", "float") and (held := self._held()):
            yield held
        elif self.kind == "string":
            yield from self._clues().texts.get(self.name, ())


def _is_marker(value: object) -> bool:
    first = value[0] if isinstance(value, tuple) and value else value
    return first in (43, 0.34375) or (isinstance(first, str) and first.startswith(MARKER))


def _length(value: object) -> int:
    return len(value) if isinstance(value, tuple) else 0
