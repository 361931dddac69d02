"""What a shared library of any platform shows without being loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# "lazy": loaded at the first call. "weak": may be absent. "re-exported": its exports count as the library's.
Linkage = Literal["required", "lazy", "weak", "re-exported"]


@dataclass(frozen=True)
class Image:
    """The code for one architecture. A fat Mach-O file has several, and any other file one."""

    format: Literal["ELF", "PE", "Mach-O"]
    platform: str  # the system, where the file names one, and the architecture
    exports: frozenset[str]  # as dlsym or GetProcAddress takes them
    dependencies: Mapping[str, Linkage]
    undefined: frozenset[str] = frozenset()  # not for PE, where each import names its library
    # The exports that stand for another library's: that library, and the name there.
    forwards: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    folders: tuple[str, ...] = ()  # where it says that its dependencies are


class UnreadableError(Exception):
    """A file is no shared library. The text follows "it is"."""

    remedy = "Give the shared library (.so, .dll or .dylib) that holds the ops."


class DamagedError(UnreadableError):
    """It may have been meant as one."""

    def __init__(self, what: str, remedy: str = "Build or download it again.") -> None:
        super().__init__(what)
        self.remedy = remedy


class OtherKindError(UnreadableError):
    """It is something else, such as a program."""


def require_size(size: int, needed: int) -> None:
    if needed > size:
        raise DamagedError(f"truncated: it has {size:,} bytes, and its headers need at least {needed:,}")
