"""How `diff` and `verify --against` compare what two builds compute."""

from typing import NamedTuple

from ortintrospect.values import Tolerance


class Comparing(NamedTuple):
    """The options for comparing results."""

    static: bool = False  # No kernel is run.
    tolerance: Tolerance = Tolerance()
    seed: int = 0
