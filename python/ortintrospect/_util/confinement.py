"""What the user permits confined code to do, and the words for what it was kept from doing."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from ortintrospect._util.errors import Error, InputError

if TYPE_CHECKING:
    from ortintrospect._util.guard import StrPath

# For each kind of blocked call: words without its target, words with it, and the options that permit it.
_WORDS = {
    "write": ("writing outside its folder", "writing to {}", "--allow-write DIR"),
    "network": ("using the network", "reaching {}", "--allow-network"),
    "program": (
        "using another program",
        "using another program: {}",
        "--allow-network with --allow-write DIR",
    ),
}


class Permissions(NamedTuple):
    """What code that runs on made-up values may do, beyond reading and writing to its own folder."""

    network: bool = False
    folders: tuple[str, ...] = ()  # absolute, and without links

    @property
    def programs(self) -> bool:
        """Whether it may use programs that we cannot confine."""
        return self.network and bool(self.folders)

    def joined(self, other: "Permissions") -> "Permissions":
        return Permissions(self.network or other.network, tuple(dict.fromkeys(self.folders + other.folders)))


def to_permissions(allow_network: bool, allow_write: "StrPath | Iterable[StrPath]") -> Permissions:
    """Check the two options, and resolve the folders."""
    folders = [allow_write] if isinstance(allow_write, str | os.PathLike | bool) else list(allow_write)
    for folder in folders:
        if not (isinstance(folder, str | os.PathLike) and os.path.isdir(folder)):
            raise InputError(
                f"Writing cannot be allowed in {folder}, which is not a folder.",
                "Give --allow-write (allow_write=) a folder that exists.",
            )
    return Permissions(bool(allow_network), tuple(os.path.realpath(folder) for folder in folders))


class Blocked(NamedTuple):
    """A call that confinement refused."""

    kind: str  # write, network or program
    target: str  # a path, an address or a command

    def describe(self, *, with_target: bool = True) -> str:
        """Give words that follow "it". The target may differ between machines, or be private."""
        general, particular, option = _WORDS[self.kind]
        what = particular.format(self.target) if with_target else general
        return f"was blocked from {what} ({option} permits that)"


class BlockedError(Error):
    """Confinement refused a call, so how the code ended proves nothing. Each check says what it left out."""

    def __init__(self, blocked: Blocked) -> None:
        super().__init__(f"it {blocked.describe()}")
        self.blocked = blocked

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.blocked,)
