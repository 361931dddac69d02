"""`diff --model`: running one model with the old libraries and with the new ones."""

from collections.abc import Sequence

from ortintrospect._features.diff.affected import Change
from ortintrospect._features.diff.options import Comparing
from ortintrospect._lint import Collector
from ortintrospect._model import Model
from ortintrospect._scan import ScanOptions
from ortintrospect.findings import Check
from ortintrospect.library import Library


def compare_on_model(
    model: Model,
    old: Sequence[Library],
    new: Sequence[Library],
    changes: Sequence[Change],
    options: ScanOptions,
    how: Comparing,
    report: Collector,
) -> list[Change]:
    """Give the `changes` that affect the model as its runs settle them, and the changes of its results."""
    report.skip(Check.RESULTS, "the model was not run")
    return list(changes)
