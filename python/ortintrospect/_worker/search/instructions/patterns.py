"""What the search asks of a machine's instructions. A false answer only costs a trial."""

from typing import NamedTuple


class TextPieces(NamedTuple):
    """A compiler spells a short string as numbers, in pieces of 8, 4, 2 and 1 bytes."""

    compared: dict[int, dict[bytes, None]]  # by the offset of the memory that they are compared with
    loaded: list[bytes]  # into a register or memory
    steps: list[tuple[int, int, bytes]]  # of an inlined strcmp, each after its instruction's start and end


class Patterns:
    """Each method reads the code around `site`, a return address, and answers in the code's order.

    This base class finds nothing, and serves a machine whose instructions we cannot read.
    """

    can_read = False
    constant_segments: tuple[int, ...] = (0,)  # where linkers put a library's constants, likeliest first

    def addresses_taken(self, site: int) -> list[int]:
        return []

    def addresses_used(self, site: int) -> list[int]:
        """Those that are taken, and those from which a pointer may be loaded."""
        return []

    def text_pieces(self, site: int) -> TextPieces:
        return TextPieces({}, [], [])

    def ints_compared(self, site: int) -> list[int]:
        return []

    def ints_stored(self, site: int) -> list[int]:
        """The items of lists that are built from constants."""
        return []

    def immediates(self, site: int) -> bytes:
        """Four bytes for each number that is loaded close to the site. It may be an integer or a float."""
        return b""

    def floats_read(self, site: int) -> bytes:
        """Four bytes for each float constant."""
        return b""
