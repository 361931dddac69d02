"""Settling many attributes at once, so that an op with hundreds does not need trials for each.

Number the attributes, and take for each bit the half that has it set and the half that has not. Any two
attributes are then apart in some trial, and a byte of the kernel that follows only one spells its number.
Whatever does not behave so plainly is left to the search of one attribute at a time.
"""

from collections.abc import Iterator, Mapping, Sequence

from ortintrospect._process import Given, Snapshot
from ortintrospect._worker.search import guesses, snapshots
from ortintrospect._worker.search.nodes import Setting, Values
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.snapshots import FILL, Spot

_LEAST = 24  # Below that, one at a time is quick, and tries more.
_MOST_SPLITS = 64
_COLUMNS = 5  # the most basic values that a kind has


def find_plain(probe: Probe, context: Values, settings: Sequence[Setting]) -> dict[str, Given | None]:
    """The attributes that take every basic value and open no new question, with any defaults."""
    values = {
        name: guesses.basic(probe, name, kinds[0])
        for name in settings
        if isinstance(name, str)
        if len(kinds := probe.kinds_of(name)) == 1 and kinds != ["tensor"]
        if not any(name in example for example in probe.examples)
    }
    return _Group(probe, context, values).settle() if len(values) >= _LEAST else {}


class _Group:
    def __init__(self, probe: Probe, context: Values, values: dict[str, list[Given]]) -> None:
        self._probe, self._context, self._values = probe, context, values
        self._record = probe.run(context).record
        self._splits = 0

    def settle(self) -> dict[str, Given | None]:
        names = list(self._values)
        for column in range(_COLUMNS):
            names = self._harmless(names, column)
        for column in range(3):
            if not all(self._snapshot(self._column(half, column)) for half in _halves(names)):
                return {}
        defaults = self._defaults([name for name in names if name not in self._context])
        return {name: defaults.get(name) for name in names}

    def _column(self, names: Sequence[str], column: int) -> dict[str, Given]:
        return {name: self._values[name][column % len(self._values[name])] for name in names}

    def _snapshot(self, given: Mapping[str, Given], fill: int = 0) -> Snapshot | None:
        """None unless it succeeds, and asks just what it asks without them."""
        trial = self._probe.run({**self._context, **dict(given.items())}, snapshot=True, fill=fill)
        is_plain = trial.has_sound_state and trial.record.wanted == self._record.wanted
        return snapshots.of(trial) if is_plain else None

    def _harmless(self, names: list[str], column: int) -> list[str]:
        if self._snapshot(self._column(names, column)):
            return names
        self._splits += 1
        if len(names) < 2 or self._splits > _MOST_SPLITS:
            return []
        middle = len(names) // 2
        return self._harmless(names[:middle], column) + self._harmless(names[middle:], column)

    def _defaults(self, names: list[str]) -> dict[str, Given]:
        if not names:
            return {}
        absent, filled = self._snapshot({}), self._snapshot({}, FILL)
        columns = [self._snapshot(self._column(names, column)) or {} for column in range(_COLUMNS)]
        # A default may follow the inputs, and only the search of one attribute varies those.
        if not (absent and filled and all(columns)) or self._record.wanted.keys() != self._record.asks.keys():
            return {}
        spots, noise = self._spots(names, absent, columns), snapshots.noise(absent, filled, FILL)
        changes = [snapshots.differences(absent, column) for column in columns]
        stored, flags = {}, {}
        for name, own in spots.items():
            values = self._values[name]
            if not own.isdisjoint(noise):
                continue
            if default := _read(values, own, absent, columns[1]):
                alike = (
                    values[column % len(values)]
                    for column, each in enumerate(changes)
                    if own.isdisjoint(each)
                )
                if all(value == default for value in alike):  # as they are not if 0 stands for 256
                    stored[name] = default
            elif values[0][0] == "int" and _is_flag(own, columns):
                flags[name] = ("int", int(own.isdisjoint(changes[0])))
        together = self._snapshot(stored | flags)
        if not together or snapshots.differences(absent, together):
            return {}  # A flag beside a value, as in std::optional, is for the search of one attribute.
        return flags | self._without_twins(stored, spots, absent)

    def _spots(self, names: list[str], absent: Snapshot, columns: list[Snapshot]) -> dict[str, set[Spot]]:
        """The bytes that follow one attribute and no other. A flag shows in only some columns."""
        owners: dict[Spot, int] = {}
        shared: set[Spot] = set()
        for column in range(3):
            changed = snapshots.differences(absent, columns[column])
            halves = [self._snapshot(self._column(half, column)) or {} for half in _halves(names)]
            by_half = [snapshots.differences(absent, each) for each in halves]
            numbers = dict.fromkeys(changed, 0)
            for bit, (unset, is_set) in enumerate(zip(by_half[0::2], by_half[1::2], strict=True)):
                shared |= (unset & is_set) | (changed ^ (unset | is_set))
                for spot in is_set & changed:
                    numbers[spot] |= 1 << bit
            shared.update(
                spot for spot, number in numbers.items() if owners.setdefault(spot, number) != number
            )
        spots: dict[str, set[Spot]] = {}
        for spot, number in owners.items():
            if spot not in shared and number < len(names):
                spots.setdefault(names[number], set()).add(spot)
        return spots

    def _without_twins(
        self, defaults: dict[str, Given], spots: dict[str, set[Spot]], absent: Snapshot
    ) -> dict[str, Given]:
        """Those whose neighbours have another effect."""
        neighbours = {name: guesses.neighbours(default) for name, default in defaults.items()}
        for place in range(max(map(len, neighbours.values()), default=0)):
            given = {name: values[place] for name, values in neighbours.items() if place < len(values)}
            snapshot = self._snapshot(given)
            changed = _words(snapshots.differences(absent, snapshot) if snapshot else set())
            defaults = {
                name: each
                for name, each in defaults.items()
                if name not in given or _words(spots[name]) & changed
            }
        return defaults


def _words(spots: set[Spot]) -> set[Spot]:
    """Round markers leave a float's low bytes alone, and a near neighbour changes only those."""
    return {(place, offset // 4) for place, offset in spots}


def _halves(names: list[str]) -> Iterator[list[str]]:
    for bit in range(max(len(names) - 1, 0).bit_length()):
        for wanted in (0, 1):
            yield [name for number, name in enumerate(names) if number >> bit & 1 == wanted]


def _read(values: list[Given], spots: set[Spot], absent: Snapshot, marked: Snapshot) -> Given | None:
    """What absence leaves where the marker, which is the second basic value, is kept as it is."""
    kind, marker = values[1]
    places = {place for place, _ in spots}
    if isinstance(marker, tuple):
        parts = {place: marked[place] for place in places if place in marked}
        found = snapshots.read_list_like(marker, parts, spots, absent) if kind != "strings" else iter(())
    else:
        found = snapshots.read_like(marker, marked, spots, absent)
    value = guesses.held_as(kind, next(found, None))
    return None if value is None else (kind, value)


def _is_flag(spots: set[Spot], columns: list[Snapshot]) -> bool:
    """It is one byte with two values: one for 1, which is the first column, and one for 0, the third."""
    place, offset = min(spots)
    if len(spots) > 1 or offset == snapshots.WHOLE:
        return False
    held = [column.get(place, b"")[offset : offset + 1] for column in columns]
    return len(set(held)) == 2 and held[0] != held[2]
