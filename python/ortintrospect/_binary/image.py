"""The one record for ELF, PE and Mach-O: what a library shows without being loaded, and the errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ortintrospect._binary.kinds import FileKind

BUILD_AGAIN = "Build or download it again."

# "lazy": loaded at the first call. "weak": may be absent. "re-exported": its exports count as the library's.
Linkage = Literal["required", "lazy", "weak", "re-exported"]
SymbolType = Literal["function", "object", "thread-local"]
Symbol = str | int  # a name or, in a DLL, an ordinal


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
