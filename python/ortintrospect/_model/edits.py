"""What a model's entries and header become when `model set` is given files, entries and fields."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ortintrospect._model import stamps
from ortintrospect._model.entries import to_entries
from ortintrospect._model.entry_files import EntryFile
from ortintrospect._model.header import Header, field_named, header_of, to_header
from ortintrospect._model.model import Model, model_stamp
from ortintrospect._util import FrozenMap, printable, some
from ortintrospect.errors import InputError, ModelError, ModelWarning
from ortintrospect.schema import qualify


def warn(message: str) -> None:
    """On behalf of the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("ortintrospect."):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), ModelWarning, stacklevel=level)


@dataclass(frozen=True)
class Edit:
    """A later file wins over an earlier one, and `values` and `fields` over all."""

    files: Sequence[EntryFile]
    values: Mapping[str, object]
    fields: Mapping[str, object]  # of the header; None leaves one as it is
    replace: bool
    removed: Sequence[str]
    with_header: bool = False  # also take the header of each model among the files

    def entries(self, model: Model) -> dict[str, str]:
        """All that the model is to have."""
        found = {} if self.replace else self._kept(model)
        for file in self.files:
            taken = self._written(file.values, model) if file.header is None else self._copied(file)
            if stamps.KEY in taken:
                self._fit_stamp(taken, file.name, model)
            found.update(taken)
        return found | self._written(self.values, model)

    def header(self, model: Model) -> Header:
        """The fields that are to change."""
        present, given = header_of(model), to_header(self.fields)
        copied: dict[str, object] = {}
        for file in self.files:
            other = {name: value for name, value in (file.header or {}).items() if name not in given}
            if self.with_header:
                copied.update(other)
            elif names := [name for name, value in other.items() if value and value != present[name]]:
                words = ", ".join(names).replace("_", " ")
                warn(f"The header of {file.name} has another {words}. Only --with-header copies that.")
        changed = {name: value for name, value in copied.items() if value != present[name]}
        return {**to_header(changed), **given}

    def _kept(self, model: Model) -> dict[str, str]:
        for key in self.removed:
            if key not in model.metadata and not any(key in file.values for file in self.files):
                warn(f"{model.name} has no metadata entry {key} to remove.")
        return {key: value for key, value in model.metadata.items() if key not in self.removed}

    def _written(self, values: Mapping[str, object], model: Model) -> dict[str, str]:
        """Entries that the user wrote."""
        entries = to_entries(values)
        if both := [key for key in self.removed if key in entries]:
            raise InputError(f"The key {both[0]} is to be both set and removed.", "Ask for one of the two.")
        for key in entries:
            if key not in model.metadata and (name := field_named(key)) and self.fields[name] is None:
                option = f"--{name.replace('_', '-')} ({name}= in Python)"
                field = "version, a whole number" if name == "version" else name.replace("_", " ")
                warn(f"The key {key} makes an entry. To set the header's own {field}, use {option}.")
        return entries

    def _copied(self, file: EntryFile) -> dict[str, str]:
        """Another model's entries. Were there none, `replace` with the two models swapped would lose all."""
        if not file.values and (self.replace or not self.with_header):
            raise InputError(
                f"{file.name} has no metadata entries. Nothing was written.",
                "Take them from the model that has them. For the header's fields alone, add --with-header.",
            )
        return to_entries({key: value for key, value in file.values.items() if key not in self.removed})

    def _fit_stamp(self, taken: dict[str, str], origin: str, model: Model) -> None:
        """A stamp speaks of the model that it was made for, so only what is true of this one stays."""
        text = taken.pop(stamps.KEY)
        if not self.replace and model_stamp(model):
            if text != model.metadata[stamps.KEY]:
                warn(f"{model.name} keeps its own stamp, not that of {origin}.")
            return
        try:
            stamp = stamps.read_stamp({stamps.KEY: text})
        except ModelError as error:
            warn(f"The stamp of {origin} is left out. {error.cause}")
            return
        used = {qualify(domain, op) for domain, ops in model.op_counts.items() for op in ops}
        if not (unused := [op for ops in stamp.values() for op in ops if op not in used]):
            taken[stamps.KEY] = text
            return
        cut = ((name, tuple(op for op in ops if op in used)) for name, ops in stamp.items())
        if kept := FrozenMap((name, ops) for name, ops in cut if ops):
            taken[stamps.KEY] = stamps.dumps(kept, stamps.read_packages({stamps.KEY: text}))
        outcome = "copied only in part" if kept else "left out"
        warn(f"{model.name} does not use {some(unused)}, so the stamp of {origin} is {outcome}.")
