"""An optional attribute's default: the one value that leaves the kernel just as its absence does."""

from collections.abc import Iterator

from ortintrospect._process import Given
from ortintrospect._worker.search import guesses, snapshots
from ortintrospect._worker.search.clues import clues_of
from ortintrospect._worker.search.comparison import Comparison, Unset, is_the_librarys, snapshot_of
from ortintrospect._worker.search.explorer import Explorer
from ortintrospect._worker.search.nodes import Values, without
from ortintrospect._worker.search.snapshots import FILL, Spot


class Defaults:
    def __init__(self, explorer: Explorer) -> None:
        self.explorer = explorer
        self.probe = explorer.probe
        self.contexts: dict[str, Values] = {}  # in which each default was found
        self.flags: dict[str, set[Spot]] = {}  # where even the default differs from absence
        self._settings: dict[object, list[Values]] = {}

    def find(self, name: str) -> Given | Unset | None:
        """None: unknown."""
        kinds = list(self.probe.kinds[name])
        context = self.explorer.context_by_attribute.get(name)
        if context is not None and (default := self.explorer.plain.get(name)):
            self.contexts[name] = context
            return default if is_the_librarys(self.probe, default[1], context) else None
        if context is None or name in context:
            asking = (values for values, trial in self.probe.successes if name in trial.record.asks)
            context = next((values for values in asking if name not in values), None)
        if context is None or not kinds or kinds[0] == "tensor":
            return None
        samples = [given for given in self.explorer.accepted.get(name, ()) if given[0] == kinds[0]]
        for setting, more in self._contexts(name, kinds[0], context):
            comparison = Comparison(self.probe, name, kinds[0], setting)
            found = comparison.default([*samples, *more])
            if comparison.is_empty:
                return None
            if found is not None:
                self.contexts[name], self.flags[name] = setting, comparison.flags
                return found if isinstance(found, Unset) or self._is_constant(name, found, setting) else None
        return None

    def _contexts(self, name: str, kind: str, context: Values) -> Iterator[tuple[Values, list[Given]]]:
        """Settings in which the attribute's value may show, each with further values to try there."""
        yield context, []
        basic = guesses.basic(self.probe, name, kind)
        needed = {
            key: given for each in self.explorer.context_by_attribute.values() for key, given in each.items()
        }
        if (fuller := without(needed | context, name)) != context:  # Its other values need those.
            yield fuller, basic
        tables = {
            key: value for key, (was, value) in context.items() if was == "string" and len(value) < 2000
        }
        if kind == "string" and tables:  # It may be kept only as its place in another.
            texts = [*clues_of(self.probe, context).texts.get(name, ())]
            for key, table in tables.items():
                for given in guesses.enriched(table, texts):
                    yield {**context, key: given}, [*basic, *((kind, text) for text in texts)]

    def _is_constant(self, name: str, default: Given, context: Values) -> bool:
        """A default that follows another attribute, or the inputs, is not one value."""
        return all(self._holds(name, default, setting) for setting in self._other_settings(context))

    def following_others(self, found: dict[str, Given]) -> set[str]:
        """The defaults that fail in settings where `find` has not tried them. All are tried at once."""
        failing: set[str] = set()
        for context in {
            frozenset(self.contexts[name].items()): self.contexts[name] for name in found
        }.values():
            defaults = {name: given for name, given in found.items() if self.contexts[name] == context}
            plain = {name: given for name, given in defaults.items() if self.explorer.plain.get(name)}
            trials = [(setting, plain) for setting in self._other_settings(context) if plain]
            for setting in (context | changes for changes in self.explorer.telling):
                trials.append(
                    (setting, {name: each for name, each in defaults.items() if name not in setting})
                )
            for setting, given in trials:
                rest = {key: each for key, each in setting.items() if key not in given}
                if snapshot_of(self.probe, rest) != snapshot_of(self.probe, {**rest, **dict(given.items())}):
                    failing.update(name for name, each in given.items() if not self._holds(name, each, rest))
        return failing

    def _holds(self, name: str, default: Given, setting: Values) -> bool:
        rest = without(setting, name)
        absent, present = snapshot_of(self.probe, rest), snapshot_of(self.probe, {**rest, name: default})
        if absent is None or present is None:
            return absent is present
        if not (changed := snapshots.differences(absent, present)):
            return True
        filled = snapshot_of(self.probe, {**rest, name: default}, FILL)
        return filled is not None and changed - snapshots.noise(present, filled, FILL) <= self.flags.get(
            name, set()
        )

    def _other_settings(self, context: Values) -> list[Values]:
        """Successes in which as many attributes as possible differ from `context`, and from each other."""
        if (key := frozenset(context.items())) not in self._settings:
            accepted = {name: values for name, values in self.explorer.accepted.items() if values}
            most = max(
                [3, *(len(values) for name, values in accepted.items() if name in self.explorer.choices)]
            )
            settings = []
            for place in range(1, 3 if most == 3 else min(most, 12) + 1):
                changes = {name: values[place % len(values)] for name, values in accepted.items()}
                setting = {**context, **changes}
                if not self.probe.run(setting).ok:
                    setting = context
                    for name, given in changes.items():
                        if self.probe.run({**setting, name: given}).ok:
                            setting = {**setting, name: given}
                settings.append(setting)
            self._settings[key] = settings
        return self._settings[key]
