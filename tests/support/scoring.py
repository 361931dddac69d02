"""Scoring scans against the answer keys."""

import math
from dataclasses import dataclass, field


@dataclass
class Score:
    attributes: int = 0
    found: int = 0
    decided: int = 0
    defaults: int = 0
    recovered: int = 0
    missed: list = field(default_factory=list)
    invented: list = field(default_factory=list)
    undecided: list = field(default_factory=list)
    wrongly_decided: list = field(default_factory=list)
    unrecovered: list = field(default_factory=list)
    wrong_defaults: list = field(default_factory=list)
    wrongly_complete: list = field(default_factory=list)

    def add(self, library, key):
        for entry in key["ops"]:
            op = library[f"{entry['domain']}::{entry['name']}"]
            names = {attribute["name"] for attribute in entry["attributes"]}
            self.invented += [f"{op.name}.{each.name}" for each in op.attributes if each.name not in names]
            for expected in entry["attributes"]:
                self._add_attribute(op, expected, entry.get("required_ambiguous", False))
        return self

    def _add_attribute(self, op, expected, is_ambiguous):
        place = f"{op.name}.{expected['name']}"
        self.attributes += 1
        self.defaults += "default" in expected
        attribute = op.attributes.get(expected["name"])
        if attribute is None or attribute.type != expected["type"]:
            self.missed.append(place)
            self.wrongly_complete += [place] * op.attributes_complete
            return
        self.found += 1
        if attribute.required is None:
            self.undecided.append(place)
        elif not is_ambiguous:  # These count as undecided.
            self.decided += 1
            self.wrongly_decided += [place] * (attribute.required != expected["required"])
        if attribute.default is None:
            self.unrecovered += [place] * ("default" in expected)
        elif "default" in expected and _equal(attribute.default, expected["default"]):
            self.recovered += 1
        else:
            self.wrong_defaults.append(f"{place} = {attribute.default!r}")


def _equal(ours, theirs):
    if isinstance(ours, float):
        return math.isclose(ours, theirs, rel_tol=1e-6)
    return ours == (tuple(theirs) if isinstance(theirs, list) else theirs)
