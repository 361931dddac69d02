"""How `diff` and `verify --against` compare what two builds compute."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from ortintrospect.values import Tolerance

if TYPE_CHECKING:
    from ortintrospect._fuzz import InputSources


class Comparing(NamedTuple):
    """The options for comparing results."""

    static: bool = False  # No kernel is run.
    tolerance: Tolerance = Tolerance()
    seed: int = 0
    inputs: "InputSources" = ()  # the user's, for a model
    dims: Mapping[str, int] | None = None
