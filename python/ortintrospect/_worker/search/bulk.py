"""Settling many attributes at once, so that an op with hundreds does not need trials for each.

This is group testing. Number the attributes, and for each bit give values to the half that has it set, and
then to the half that has not. Any two attributes are then apart in some trial, so the trials in which a byte
of the kernel changes spell the number of the one attribute that it depends on. An attribute that does not
behave so simply is left to the search of one attribute at a time.

In *round* n, each attribute gets the nth of its basic values.
"""

from collections.abc import Iterator, Sequence

from ortintrospect._process import TypedAttributes, TypedValue
from ortintrospect._worker.search import guesses, snapshots
from ortintrospect._worker.search.nodes import Setting, Values
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.snapshots import FILL, Position
from ortintrospect._worker.search.trials import Snapshot

_FEWEST = 24  # attributes. Below that, one at a time is quick, and tries more.
_MOST_SPLITS = 64
_ROUNDS = 5  # the most basic values that a kind has
_HALVED_ROUNDS = 3  # the first ones, which are also tried by halves
_ONE_ROUND, _MARKER_ROUND, _ZERO_ROUND = range(3)  # in which an int is 1, the marker, and 0


def settle_in_bulk(
    probe: Probe, context: Values, settings: Sequence[Setting]
) -> dict[str, TypedValue | None]:
    """Find the attributes that take every basic value and lead to no new one, with their known defaults."""
    values = {
        name: guesses.basic(probe, name, kinds[0])
        for name in settings
        if isinstance(name, str)
        if len(kinds := probe.kinds_of(name)) == 1 and kinds != ["tensor"]
        if not any(name in example for example in probe.examples)
    }
    return _GroupTest(probe, context, values).settle() if len(values) >= _FEWEST else {}


class _GroupTest:
    def __init__(self, probe: Probe, context: Values, values: dict[str, list[TypedValue]]) -> None:
        self._probe, self._context, self._values = probe, context, values
        self._journal = probe.run(context).journal
        self._splits = 0

    def settle(self) -> dict[str, TypedValue | None]:
        names = list(self._values)
        for number in range(_ROUNDS):
            names = self._harmless(names, number)
        for number in range(_HALVED_ROUNDS):
            if not all(self._snapshot(self._round(half, number)) for half in _halves(names)):
                return {}
        defaults = self._defaults([name for name in names if name not in self._context])
        return {name: defaults.get(name) for name in names}

    def _round(self, names: Sequence[str], number: int) -> TypedAttributes:
        """Give the values that these attributes have in a round."""
        return {name: self._values[name][number % len(self._values[name])] for name in names}

    def _snapshot(self, given: TypedAttributes, fill: int = 0) -> Snapshot | None:
        """Try these values. Returns None unless the code succeeds, and reads what it does without them."""
        trial = self._probe.run({**self._context, **dict(given.items())}, snapshot=True, fill=fill)
        is_simple = trial.has_sound_state and trial.journal.settings_read == self._journal.settings_read
        return snapshots.of(trial) if is_simple else None

    def _harmless(self, names: list[str], number: int) -> list[str]:
        """Find by bisection the attributes whose value in this round has a `_snapshot`."""
        if self._snapshot(self._round(names, number)):
            return names
        self._splits += 1
        if len(names) < 2 or self._splits > _MOST_SPLITS:
            return []
        middle = len(names) // 2
        return self._harmless(names[:middle], number) + self._harmless(names[middle:], number)

    def _defaults(self, names: list[str]) -> TypedAttributes:
        """Read the defaults from the kernel that has none of the attributes, and check them together."""
        if not names:
            return {}
        absent, filled = self._snapshot({}), self._snapshot({}, FILL)
        rounds = [self._snapshot(self._round(names, number)) or {} for number in range(_ROUNDS)]
        # A default may depend on the inputs, and only the search of one attribute varies those.
        reads_inputs = self._journal.settings_read.keys() != self._journal.asks.keys()
        if not (absent and filled and all(rounds)) or reads_inputs:
            return {}
        positions, noise = self._positions(names, absent, rounds), snapshots.noise(absent, filled)
        changes = [snapshots.differences(absent, each) for each in rounds]
        stored, flags = {}, {}
        for name, own in positions.items():
            values = self._values[name]
            if not own.isdisjoint(noise):
                continue
            if default := _read_default(values[_MARKER_ROUND], own, absent, rounds[_MARKER_ROUND]):
                as_absent = (
                    values[n % len(values)] for n, each in enumerate(changes) if own.isdisjoint(each)
                )
                if all(value == default for value in as_absent):  # They differ if 0 stands for 256, say.
                    stored[name] = default
            elif values[0][0] == "int" and _is_flag(own, rounds):
                flags[name] = ("int", int(own.isdisjoint(changes[_ONE_ROUND])))
        together = self._snapshot(stored | flags)
        if not together or snapshots.differences(absent, together):
            return {}  # A flag beside a value, as in std::optional, is for the search of one attribute.
        return flags | self._unambiguous(stored, positions, absent)

    def _positions(
        self, names: list[str], absent: Snapshot, rounds: list[Snapshot]
    ) -> dict[str, set[Position]]:
        """Find the bytes that depend on one attribute and no other. A flag shows in only some rounds."""
        owners: dict[Position, int] = {}
        shared: set[Position] = set()
        for number in range(_HALVED_ROUNDS):
            changed = snapshots.differences(absent, rounds[number])
            halves = [self._snapshot(self._round(half, number)) or {} for half in _halves(names)]
            by_half = [snapshots.differences(absent, each) for each in halves]
            indices = dict.fromkeys(changed, 0)
            for bit, (unset, is_set) in enumerate(zip(by_half[0::2], by_half[1::2], strict=True)):
                shared |= (unset & is_set) | (changed ^ (unset | is_set))
                for position in is_set & changed:
                    indices[position] |= 1 << bit
            for position, index in indices.items():
                if owners.setdefault(position, index) != index:
                    shared.add(position)
        positions: dict[str, set[Position]] = {}
        for position, index in owners.items():
            if position not in shared and index < len(names):
                positions.setdefault(names[index], set()).add(position)
        return positions

    def _unambiguous(
        self, defaults: TypedAttributes, positions: dict[str, set[Position]], absent: Snapshot
    ) -> TypedAttributes:
        """Keep the defaults whose neighbouring values all have another effect."""
        neighbours = {name: guesses.neighbours(default) for name, default in defaults.items()}
        for place in range(max(map(len, neighbours.values()), default=0)):
            given = {name: values[place] for name, values in neighbours.items() if place < len(values)}
            snapshot = self._snapshot(given)
            changed = _in_fours(snapshots.differences(absent, snapshot) if snapshot else set())
            defaults = {
                name: each
                for name, each in defaults.items()
                if name not in given or _in_fours(positions[name]) & changed
            }
        return defaults


def _halves(names: list[str]) -> Iterator[list[str]]:
    """For each bit of an index, give the names that have it unset, and then those that have it set."""
    for bit in range(max(len(names) - 1, 0).bit_length()):
        for wanted in (0, 1):
            yield [name for index, name in enumerate(names) if index >> bit & 1 == wanted]


def _in_fours(positions: set[Position]) -> set[Position]:
    """Count in units of four bytes. A marker leaves a float's low bytes alone, and a neighbour the others."""
    return {(part, offset // 4) for part, offset in positions}


def _read_default(
    typed_marker: TypedValue, positions: set[Position], absent: Snapshot, marked: Snapshot
) -> TypedValue | None:
    """Read what the kernel holds without the attribute, at the place where it keeps the marker unchanged."""
    kind, marker = typed_marker
    if isinstance(marker, tuple):
        parts = {part: marked[part] for part in {part for part, _ in positions} if part in marked}
        found = snapshots.read_list_like(marker, parts, positions, absent) if kind != "strings" else iter(())
    else:
        found = snapshots.read_like(marker, marked, positions, absent)
    value = guesses.fitted(kind, next(found, None))
    return None if value is None else (kind, value)


def _is_flag(positions: set[Position], rounds: list[Snapshot]) -> bool:
    """Whether an int is kept in one byte with just two values: one for 1, and the other for 0."""
    part, offset = min(positions)
    if len(positions) > 1 or offset == snapshots.WHOLE:
        return False
    held = [snapshot.get(part, b"")[offset : offset + 1] for snapshot in rounds]
    return len(set(held)) == 2 and held[_ONE_ROUND] != held[_ZERO_ROUND]
