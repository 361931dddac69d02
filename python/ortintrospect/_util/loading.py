"""How a library is loaded: from which file, with which permissions, and what confinement then blocked."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from ortintrospect._util.errors import Error, InputError
from ortintrospect._util.files import StrPath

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
    """What code that runs on generated values may do, beyond reading and writing to its own folder."""

    network: bool = False
    folders: tuple[str, ...] = ()  # absolute, and without links

    @property
    def programs(self) -> bool:
        """Whether it may use programs that we cannot confine."""
        return self.network and bool(self.folders)

    def joined(self, other: "Permissions") -> "Permissions":
        return Permissions(self.network or other.network, tuple(dict.fromkeys(self.folders + other.folders)))


def to_permissions(allow_network: bool, allow_write: StrPath | Iterable[StrPath]) -> Permissions:
    """Check `--allow-network` and `--allow-write`, and resolve the folders."""
    folders = [allow_write] if isinstance(allow_write, str | os.PathLike | bool) else list(allow_write)
    for folder in folders:
        if not (isinstance(folder, str | os.PathLike) and os.path.isdir(folder)):
            raise InputError(
                f"Writing cannot be allowed in {folder}, which is not a folder.",
                "Give --allow-write (allow_write=) a folder that exists.",
            )
    return Permissions(bool(allow_network), tuple(os.path.realpath(folder) for folder in folders))


class Source(NamedTuple):
    """Where a library's binary is and how it was loaded, so that it can be loaded again."""

    path: str  # absolute; the wheel, if `member` is set
    member: str | None = None
    entry: str | None = None  # None: RegisterCustomOps or, failing that, CreateEpFactories
    imports: tuple[str, ...] = ()
    stub_missing: bool = False
    preload: tuple[str, ...] = ()  # a sanitizer's runtime, which must be in the process from its start
    permissions: Permissions = Permissions()  # for its code, when that runs on generated values

    @property
    def name(self) -> str:
        return os.path.basename(self.member or self.path)


class Blocked(NamedTuple):
    """A call that confinement refused."""

    kind: str  # write, network or program
    target: str  # a path, an address or a command

    def describe(self, *, with_target: bool = True) -> str:
        """Say what was blocked, as words that follow "it".

        Leave out the target where the text is stored, for it may be private or differ between machines.
        """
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
