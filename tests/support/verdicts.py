"""The static verdict on a model beside real ORT's."""

from typing import NamedTuple

from ortintrospect import ModelError, check
from support import models


class Verdict(NamedTuple):
    refusal: str | None  # ORT's
    errors: str
    has_doubt: bool

    @property
    def agrees(self):
        return bool(self.refusal) == bool(self.errors)

    @property
    def outcome(self):
        if self.agrees:
            return "both refuse" if self.refusal else "both accept"
        return "false error" if self.errors else "only a warning" if self.has_doubt else "missed"


def compare(path):
    refusal = models.refusal(path)
    try:
        findings = check(path, static=True).findings
    except ModelError as error:
        return Verdict(refusal, str(error), False)
    errors = "\n".join(each.message for each in findings if each.severity == "error")
    return Verdict(refusal, errors, any("may not load" in each.message for each in findings))
