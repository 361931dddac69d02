"""The one record for ELF, PE and Mach-O: what a library shows without being loaded, and the errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from ortintrospect._binary.kinds import FileKind

BUILD_AGAIN = "Build or download it again."

# "lazy": loaded at the first call. "weak": may be absent. "re-exported": its exports count as the library's.
Linkage = Literal["required", "lazy", "weak", "re-exported"]
SymbolType = Literal["function", "object", "thread-local"]
Symbol = str | int  # a name or, in a DLL, an ordinal


class DlopenObstacle(Enum):
    """Why glibc loads a library only at a program's start: words that follow its name, and the remedy."""

    NO_DLOPEN = "is marked so that dlopen refuses it", "Link that file without `-z nodlopen`."
    STATIC_TLS = (
        "needs more static thread-local storage than glibc keeps for dlopen",
        "Build it without -ftls-model=initial-exec, or name that library in LD_PRELOAD.",
    )

    def __init__(self, what: str, remedy: str) -> None:
        self.what, self.remedy = what, remedy


@dataclass(frozen=True)
class Import:
    """A symbol that another file must define before this one can load."""

    name: str  # empty if it has an ordinal instead
    library: str | None = None  # that must define it: known in PE, and for a versioned symbol in ELF
    version: str | None = None
    type: SymbolType = "function"  # Only ELF records it.
    ordinal: int = 0

    @property
    def symbol(self) -> Symbol:
        return self.name or self.ordinal


@dataclass(frozen=True)
class Image:
    """The code for one architecture. A fat Mach-O file has several, and any other file one."""

    kind: FileKind
    platform: str = ""  # the system, where the file names one, and the architecture
    exports: frozenset[str] = frozenset()  # as dlsym or GetProcAddress takes them
    dependencies: Mapping[str, Linkage] = field(default_factory=dict)
    imports: tuple[Import, ...] = ()
    # The exports that stand for another library's: that library, and the name there.
    forwards: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # Where it says that its dependencies are, with $ORIGIN and @loader_path expanded.
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    interpreter: str | None = None  # ELF: the dynamic loader that a program names
    versions: tuple[tuple[str, str], ...] = ()  # ELF: each library and symbol version that it needs
    ordinals: frozenset[int] = frozenset()  # PE: those that it exports
    # ELF: the symbols that have only a hidden version. A library can import them, but dlsym finds none.
    hidden_versions: frozenset[str] = frozenset()
    variables: frozenset[str] = frozenset()  # ELF: the exports that are data
    dlopen_obstacle: DlopenObstacle | None = None  # ELF

    def defines(self, name: str) -> bool:
        """Whether it has a dynamic symbol of this name, even one that dlsym does not find."""
        return name in self.exports or name in self.hidden_versions

    @property
    def is_dll(self) -> bool:
        return self.kind is FileKind.PE

    @property
    def folders(self) -> tuple[str, ...]:
        """Every folder that it names for its dependencies."""
        return (*self.rpath, *self.runpath)

    @property
    def undefined(self) -> frozenset[str]:
        """The imports that any loaded library may supply. A DLL has none, for each names its library."""
        return frozenset() if self.is_dll else frozenset(each.name for each in self.imports)


class UnreadableError(Exception):
    """A file is no shared library. The text completes the sentence "It is ..."."""

    remedy = "Give the shared library (.so, .dll or .dylib) that holds the ops."


class DamagedError(UnreadableError):
    """The file may have been meant as a shared library."""

    def __init__(self, what: str, remedy: str = BUILD_AGAIN) -> None:
        super().__init__(what)
        self.remedy = remedy


class OtherKindError(UnreadableError):
    """The file is sound, but something else, such as a program."""


class ObjectFileError(OtherKindError):
    """The file is compiled code that has not been linked."""

    def __init__(self) -> None:
        super().__init__("an object file")


def require_size(size: int, needed: int) -> None:
    """Raise if a file's headers point past its end."""
    if needed > size:
        raise DamagedError(f"truncated: it has {size:,} bytes, and its headers need at least {needed:,}")
