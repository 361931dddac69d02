"""Finding an optional attribute's default: the one value that leaves the kernel just as its absence does.

`_DefaultSearch` looks for it in one context. `DefaultFinder` chooses the contexts, and checks that the value
holds in others too.
"""

import struct
from collections.abc import Iterator
from typing import Any

from ortintrospect._process import TypedAttributes, TypedValue
from ortintrospect._worker.search import guesses, snapshots
from ortintrospect._worker.search.call_sites import CallSites, call_sites
from ortintrospect._worker.search.explorer import Explorer
from ortintrospect._worker.search.guesses import INT_MARKER, INT_MARKERS, STRING_MARKER
from ortintrospect._worker.search.nodes import Values, without
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.snapshots import FILL, Position
from ortintrospect._worker.search.trials import Snapshot

_MOST_SAMPLES = 70
_MOST_CANDIDATES = 12
_MOST_FROM_CODE = 24
_MOST_VARIED_CHOICES = 12
# What the generated node answers. A default that repeats it is the node's, and not the library's.
_GENERATED_NAMES = {
    "KernelInfo_GetNodeName": "node",
    "KernelInfo_GetInputName": "input",
    "KernelInfo_GetOutputName": "output",
}


class Uninitialised:
    """Stands in for a default: without the attribute, the kernel holds uninitialised memory."""


class DefaultFinder:
    """Finds the defaults of one function's attributes, once the explorer is done."""

    def __init__(self, explorer: Explorer) -> None:
        self._explorer, self._probe = explorer, explorer.probe
        self.contexts: dict[str, Values] = {}  # in which each default was found
        # The bytes in which even the default differs from absence, like the flag of a std::optional.
        self.flags: dict[str, set[Position]] = {}
        self._variations: dict[object, list[Values]] = {}

    def find(self, name: str) -> TypedValue | Uninitialised | None:
        """Find the attribute's default. Returns None if it is unknown, or is not one fixed value."""
        kinds = self._probe.kinds_of(name)
        context = self._explorer.contexts.get(name)
        if context is not None and (default := self._explorer.in_bulk.get(name)):
            self.contexts[name] = context
            return default if _is_real_default(self._probe, default[1], context) else None
        if context is None or name in context:
            asking = (values for values, trial in self._probe.successes if name in trial.journal.asks)
            context = next((values for values in asking if name not in values), None)
        if context is None or not kinds or kinds[0] == "tensor":
            return None
        samples = [typed for typed in self._explorer.accepted.get(name, ()) if typed[0] == kinds[0]]
        for values, more_samples in self._contexts_to_try(name, kinds[0], context):
            search = _DefaultSearch(self._probe, name, kinds[0], values)
            found = search.run([*samples, *more_samples])
            if search.is_empty:
                return None
            if found is None:
                continue
            self.contexts[name], self.flags[name] = values, search.flags
            if isinstance(found, Uninitialised):
                return found
            return found if all(self._holds(name, found, each) for each in self._varied(values)) else None
        return None

    def _contexts_to_try(
        self, name: str, kind: str, context: Values
    ) -> Iterator[tuple[Values, list[TypedValue]]]:
        """Give contexts in which the attribute's value may show, each with further values to try there."""
        yield context, []
        basic = guesses.basic(self._probe, name, kind)
        needed = {key: typed for each in self._explorer.contexts.values() for key, typed in each.items()}
        if (fuller := without(needed | context, name)) != context:  # Its other values may need those.
            yield fuller, basic
        strings = {key: value for key, (was, value) in context.items() if was == "string"}
        tables = {key: text for key, text in strings.items() if len(text) < guesses.LONGEST_TEXT}
        if kind == "string" and tables:  # The kernel may keep only its index in another attribute.
            texts = [*call_sites(self._probe, context).texts.get(name, ())]
            for key, table in tables.items():
                for typed in guesses.with_entries(table, texts):
                    yield {**context, key: typed}, [*basic, *((kind, text) for text in texts)]

    def depending_on_others(self, found: TypedAttributes) -> set[str]:
        """Name the defaults that fail with values that `find` has not tried. All are tried at once."""
        failing: set[str] = set()
        contexts = {frozenset(self.contexts[name].items()): self.contexts[name] for name in found}
        for context in contexts.values():
            defaults = {name: typed for name, typed in found.items() if self.contexts[name] == context}
            in_bulk = {name: typed for name, typed in defaults.items() if self._explorer.in_bulk.get(name)}
            trials = [(values, in_bulk) for values in self._varied(context) if in_bulk]
            for values in (context | mode for mode in self._explorer.mode_strings):
                trials.append((values, {name: each for name, each in defaults.items() if name not in values}))
            for values, given in trials:
                rest = {key: each for key, each in values.items() if key not in given}
                if self._probe.snapshot(rest) != self._probe.snapshot({**rest, **dict(given.items())}):
                    failing.update(name for name, each in given.items() if not self._holds(name, each, rest))
        return failing

    def _holds(self, name: str, default: TypedValue, values: Values) -> bool:
        """Whether the default has the effect of absence beside these other values."""
        rest = without(values, name)
        absent, present = self._probe.snapshot(rest), self._probe.snapshot({**rest, name: default})
        if absent is None or present is None:
            return absent is present
        if not (changed := snapshots.differences(absent, present)):
            return True
        if (filled := self._probe.snapshot({**rest, name: default}, FILL)) is None:
            return False
        return changed - snapshots.noise(present, filled) <= self.flags.get(name, set())

    def _varied(self, context: Values) -> list[Values]:
        """List successes in which as many settings as possible differ from `context`, and from each other."""
        if (key := frozenset(context.items())) not in self._variations:
            accepted = {name: values for name, values in self._explorer.accepted.items() if values}
            choices = [len(values) for name, values in accepted.items() if name in self._explorer.choices]
            count = min(max(choices), _MOST_VARIED_CHOICES) if max(choices, default=0) > 3 else 2
            self._variations[key] = [
                self._changed(context, {name: values[n % len(values)] for name, values in accepted.items()})
                for n in range(1, count + 1)
            ]
        return self._variations[key]

    def _changed(self, context: Values, changes: Values) -> Values:
        """Make all the changes or, if the code refuses that, each one that it accepts."""
        if self._probe.run(values := context | changes).ok:
            return values
        for name, typed in changes.items():
            if self._probe.run(values := {**context, name: typed}).ok:
                context = values
        return context


def _is_real_default(probe: Probe, value: object, context: Values) -> bool:
    """Whether the value is neither empty, which is how code notes absence, nor a name from our node."""
    if value in ("", ()):
        return False
    calls = probe.run(context).journal.calls
    return not any(call in calls and word in str(value) for call, word in _GENERATED_NAMES.items())


class _DefaultSearch:
    """Compares the kernel that lacks one attribute with the kernels that have various values of it.

    A value *matches* if its kernel is equal to that of absence in every byte that depends on the attribute.
    """

    _absent: Snapshot

    def __init__(self, probe: Probe, name: str, kind: str, context: Values) -> None:
        self._probe, self._name, self._kind, self._context = probe, name, kind, context
        self.flags: set[Position] = set()  # where even the default differs from absence
        self.is_empty = False  # Only an empty value matches, so no other context will show a default.
        self._by_value: dict[object, Snapshot] = {}  # of the values that the code accepts
        self._from_absent: dict[object, set[Position]] = {}  # where each of those differs from absence
        self._positions: set[Position] = set()  # that depend on the value
        self._noise: set[Position] = set()
        self._read_values: set[object] = set()  # the candidates that came from the kernel or the call site

    def run(self, samples: list[TypedValue]) -> TypedValue | Uninitialised | None:
        """Find the default, starting from values that the code is known to accept."""
        absent, filled = (self._probe.snapshot(self._context, fill) for fill in (0, FILL))
        for _, value in samples[:_MOST_SAMPLES]:
            self._add(value)
        if absent is None or not self._by_value:
            return None
        self._absent = absent
        self._noise = set() if filled is None else snapshots.noise(absent, filled)
        if len(self._by_value) < 2:
            self._add_candidates()
        if filled is None and self._probe.run(self._context, snapshot=True, fill=FILL).blocked:
            return None
        if filled is None or self._noise & self._positions:
            return self._explain_noise(filled)
        return self._choose()

    def _with(self, value: object) -> Values:
        return {**self._context, self._name: (self._kind, value)}

    def _call_sites(self) -> CallSites:
        return call_sites(self._probe, self._context)

    def _add(self, value: object) -> None:
        """Try a value, and keep its snapshot if the code accepts it."""
        if value in self._by_value:
            return
        if (snapshot := self._probe.snapshot(self._with(value))) is not None:
            self._positions |= snapshots.differences(next(iter(self._by_value.values()), snapshot), snapshot)
            self._by_value[value] = snapshot

    def _matching(self) -> list[Any]:
        """List the values that match."""
        for value in self._by_value.keys() - self._from_absent.keys():
            self._from_absent[value] = snapshots.differences(self._absent, self._by_value[value])
        positions = self._positions - self._noise
        # Where a block changes its size with the value, all of it is the value.
        resized = {part for part, offset in positions if offset == snapshots.WHOLE}
        return [
            value
            for value, changed in ((each, self._from_absent[each]) for each in self._by_value)
            if positions.isdisjoint(changed) and not any(part in resized for part, _ in changed - self._noise)
        ]

    def _explain_noise(self, filled: Snapshot | None) -> TypedValue | Uninitialised | None:
        """Decide why absence gives an unsteady kernel: harmless noise, a random value, or an unset one."""
        value, present = next(iter(self._by_value.items()))
        if (again := self._probe.snapshot(self._with(value), FILL)) is None:
            return None
        unsteady = self._noise & self._positions
        self._noise = snapshots.noise(present, again)
        unsteady -= self._noise
        if filled is not None and not unsteady:
            return self._choose()
        if self._kind not in ("int", "float"):
            return None  # The unused end of a buffer may well be unset.
        repeated = self._probe.observe(self._context)
        if not repeated.ok or snapshots.differences(self._absent, snapshots.of(repeated)) & unsteady:
            return None  # random, rather than unset
        for value in self._by_value if filled is not None else ():
            # A value that leaves the same bytes unset stands for "none", so the code expects that.
            other = self._probe.snapshot(self._with(value), FILL)
            if filled and other and unsteady.isdisjoint(snapshots.differences(filled, other)):
                return None
        # A flag that tells absence from any value, as in std::optional, makes unset bytes harmless.
        flag = snapshots.differences(self._absent, present) - self._positions - self._noise - unsteady
        if filled is not None:
            flag -= snapshots.differences(self._absent, filled)
        return None if flag else Uninitialised()

    # Finding values that match

    def _add_more_values(self) -> None:
        """Try the candidates for the default, and then the neighbours of those that match."""
        if not self._matching() or self._kind == "int":
            self._add_candidates()
        elif self._matching() == [""]:  # It may mean "keep the default", which the kernel then holds.
            for text in snapshots.read_like(STRING_MARKER, {}, self._positions - self._noise, self._absent):
                self._add(text)
        if not self._matching() and self._kind in ("int", "float") and self._positions - self._noise:
            self._add_from_code()
        tried: set[object] = set()
        while len(tried) < _MOST_CANDIDATES and (values := set(self._likeliest_matches()) - tried):
            tried |= values
            for value in sorted(values):
                for _, neighbour in guesses.neighbours((self._kind, value)):
                    self._add(neighbour)
            if self._kind not in guesses.LISTS:  # Only a list may be cut further.
                break

    def _add_candidates(self) -> None:
        for candidate in list(dict.fromkeys(self._candidates()))[:_MOST_CANDIDATES]:
            if (value := guesses.fitted(self._kind, candidate)) not in (None, ()):
                self._read_values.add(value)
                self._add(value)

    def _candidates(self) -> Iterator[object]:
        """Give what absence leaves where the kernel keeps our marker, and what was at hand at the call."""
        if self._kind == "strings":
            self._add(tuple(f"{STRING_MARKER}{number}" for number in range(16)))
        positions = self._positions - self._noise
        positions = positions or snapshots.differences(self._absent, next(iter(self._by_value.values())))
        distinctive = sorted(
            self._by_value, key=lambda value: (not guesses.is_marker(value), -len(str(value)))
        )
        for value in distinctive[: 3 if self._kind in guesses.LISTS else 1]:
            if value and isinstance(value, tuple):
                yield from snapshots.read_list_like(value, self._by_value[value], positions, self._absent)
            elif value:
                yield from snapshots.read_like(value, self._by_value[value], positions, self._absent)
        if self._kind in ("int", "float") and (held := self._in_out_parameter()):
            yield held
        elif self._kind == "string":
            yield from self._call_sites().texts.get(self._name, ())

    def _add_from_code(self) -> None:
        """Try the numbers around the call, for a value of which the kernel keeps only something computed."""
        sites = self._call_sites()
        numbers = [*sites.in_locals(self._kind, self._name), *sites.loaded(self._kind, self._name)]
        for number in list(dict.fromkeys(numbers))[:_MOST_FROM_CODE]:
            self._add(number)
            if self._matching():
                return

    def _likeliest_matches(self) -> list[Any]:
        """List the matches whose neighbours are worth a trial."""
        matching = self._matching()
        if self._kind == "int":
            read = [each for each in matching if each in self._read_values]
            return [*sorted(matching, key=abs)[:1], *read][:3]
        return matching if len(matching) == 1 else sorted(filter(None, matching), key=_length)[:1]

    def _in_out_parameter(self) -> int | float | None:
        """Read the number that the out-parameter held before the call. Code often puts the default there."""
        raw = self._call_sites().out_parameters.get(self._name)
        number = struct.unpack_from("q" if self._kind == "int" else "f", raw)[0] if raw else None
        is_address = isinstance(number, int) and 2**32 < number < 2**48
        return None if is_address or number != number else number

    # Choosing among them

    def _choose(self) -> TypedValue | None:
        """Pick the default among the values that match, and check that nothing speaks against it."""
        self._add_more_values()
        matching = self._matching()
        if len(matching) == len(self._by_value):
            value = self._only_accepted_value() if len(matching) == 1 else None
        else:
            value = self._choose_among(matching) if len(matching) > 1 else next(iter(matching), None)
        if value in ("", ()):  # It may also mean "take the default", which is then a word on the stack.
            self.is_empty = not any(map(str.isidentifier, self._call_sites().texts.get(self._name, ())))
        if value is None or not _is_real_default(self._probe, value, self._context):
            return None
        without_it, with_it = (self._probe.run(each).journal for each in (self._context, self._with(value)))
        if (without_it.asks.keys() - with_it.asks.keys()) & self._context.keys():
            return None  # Without it, the code turns to another attribute, whose value is ours.
        remaining = self._from_absent[value] - self._noise
        if not value and remaining:
            return None  # A zero next to a has-value flag, as in std::optional, means "not given".
        if not snapshots.are_flags(remaining, self._absent, self._by_value[value]):
            return None  # It has another effect than absence, although our values all agreed there.
        self.flags = self._from_absent[value]
        return self._kind, value

    def _only_accepted_value(self) -> object:
        """Give the one value that the code accepts, if it has just the effect of absence."""
        (value,) = self._by_value
        if self._from_absent[value] - self._noise or self._kind in guesses.LISTS:
            return None
        if self._kind != "string":
            return value
        is_at_hand = value in (*self._call_sites().texts.get(self._name, ()), *self._absent.values())
        return value if is_at_hand else None

    def _choose_among(self, matching: list[Any]) -> object:
        """Choose among several values that match. Returns None if nothing singles one out."""
        if self._kind in ("ints", "floats"):
            return self._choose_list(matching)
        if self._kind == "string" and STRING_MARKER not in matching:
            return self._choose_string(matching)
        return self._choose_number(matching) if self._kind in ("int", "float") else None

    def _choose_list(self, matching: list[Any]) -> object:
        """Choose the shortest list, if the code ignores further items. If not, zeros may just be padding."""
        shortest = min(filter(None, matching), key=len, default=())
        if not shortest or not all(each[: len(shortest)] == shortest for each in matching if each):
            return None
        self._add(longer := guesses.fitted(self._kind, (*shortest, *INT_MARKERS[:2])))
        neighbours = (other for _, other in guesses.neighbours((self._kind, shortest)))
        if any(len(other) <= len(shortest) and other in matching for other in neighbours):
            return None
        return shortest if longer in self._matching() or matching == [shortest, ()] else None

    def _choose_string(self, matching: list[Any]) -> object:
        """Choose the string that is on the stack at the call, or else the one that the kernel holds."""
        on_stack = self._call_sites().texts.get(self._name, ())
        in_its_place = [self._absent.get(part) for part, _ in self._positions - self._noise]
        for source in (on_stack, in_its_place, self._absent.values()):
            if found := [text for text in matching if text in source]:
                return found[0] if len(found) == 1 else None
        return None

    def _choose_number(self, matching: list[Any]) -> object:
        """Choose 0 or 1 for a flag, and otherwise the number that the code had at hand."""
        others = [snapshot for value, snapshot in self._by_value.items() if value not in matching]
        positions = self._positions - self._noise
        has_two_effects = not any(snapshots.differences(others[0], other) & positions for other in others)
        is_flag = self._kind == "int" and has_two_effects and {0, 1} <= self._by_value.keys()
        held = self._in_out_parameter()
        if is_flag and (0 in matching) != (1 in matching):
            if INT_MARKER in self._by_value and -1 not in self._by_value:
                return None  # Only a size or a count takes any number but a negative one.
            # The out-parameter may hold a third mode, or -1 for "automatic".
            is_other = held not in (0, 1) and held in matching and (0 in matching or held == -1)
            return None if is_other and self._is_deliberate(held, matching) else int(1 in matching)
        if held and held in matching and self._is_deliberate(held, matching):
            return held
        # Others, such as negative numbers, may mean "keep it". The default is then the one that was at hand.
        alone = [
            value
            for value in matching
            if not any(other in matching for _, other in guesses.neighbours((self._kind, value)))
        ]
        is_one_read = len(alone) == 1 and alone[0] in self._read_values
        if is_one_read and alone[0] in self._call_sites().in_locals(self._kind, self._name):
            return alone[0]
        least = min(matching, key=abs)  # A narrow field shows -1 and 4294967295 alike.
        is_truncated = self._kind == "int" and all((value - least) % 2**32 == 0 for value in matching)
        return least if is_truncated else None

    def _is_deliberate(self, held: object, matching: list[object]) -> bool:
        """Whether the number in the out-parameter is no leftover: the code loads it, or relies on it."""
        if held != 1 and held in self._call_sites().loaded(self._kind, self._name):
            return True
        other = next(value for value in self._by_value if value not in matching)
        trial = self._probe.withhold(self._with(other), self._name)
        differences = snapshots.differences(self._absent, snapshots.of(trial))
        return trial.ok and bool(differences & (self._positions - self._noise))


def _length(value: object) -> int:
    return len(value) if isinstance(value, tuple) else 0
