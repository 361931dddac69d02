"""Why a library did not load, or has no entry point, and what to do about it."""

import os

from ortintrospect._binary.demangling import demangle
from ortintrospect._binary.diagnosis import describe_missing, explain_exports, explain_refusal
from ortintrospect._binary.elf import Elf, read_elf
from ortintrospect._binary.linux.dependencies import Missing, find_dependencies
from ortintrospect.errors import EntryPointError, LoadError, MissingDependencyError, UndefinedSymbolError

# Words in the loader's other messages, and the remedy for each.
_REMEDIES = (
    ("version `", "It was built against a newer library than this one. Upgrade that, or build it here."),
    ("failed to map segment", "Move it off a file system mounted noexec; for a wheel, set TMPDIR."),
    ("static TLS", "Build it without -ftls-model=initial-exec, or name that library in LD_PRELOAD."),
    ("executable stack", "Link it with -Wl,-z,noexecstack."),
)


def explain_missing_entry(path: str, entry: str | None) -> EntryPointError:
    elf = read_elf(path) or Elf()
    return explain_exports(os.path.basename(path), elf.exports, _uses(elf), entry)


def explain_load_failure(path: str, dlerror: str, entry: str | None) -> LoadError:
    elf = read_elf(path)
    exports, uses = (elf.exports, _uses(elf)) if elf else (None, [])
    return explain_refusal(os.path.basename(path), exports, uses, entry, lambda: _explain(path, dlerror))


def _explain(path: str, dlerror: str) -> LoadError:
    if error := _missing_dependencies(path, dlerror) or _undefined_symbol(path, dlerror):
        return error
    known = (remedy for words, remedy in _REMEDIES if words in dlerror)
    remedy = next(known, "Check that the file named there is intact and built for this system.")
    return LoadError(f"The loader refused {os.path.basename(path)}: {dlerror}.", remedy)


def _uses(elf: Elf) -> list[str]:
    return [*elf.needed, *(symbol.name for symbol in elf.imports)]


def _missing_dependencies(path: str, dlerror: str) -> MissingDependencyError | None:
    first, found, _ = dlerror.partition(": cannot open shared object file")
    if not found or first == path:
        return None
    missing = find_dependencies(path).missing
    missing.setdefault(first, Missing(path, ()))
    needers = {name: why.needed_by for name, why in missing.items()}
    folders = dict.fromkeys(folder for why in missing.values() for folder in why.folders)
    unset = "" if os.environ.get("LD_LIBRARY_PATH") else " (LD_LIBRARY_PATH is not set)"
    error = MissingDependencyError(
        f"{describe_missing(path, needers)} "
        f"It looked in {', '.join([*folders, '/etc/ld.so.cache'])} and the system's library folders{unset}.",
        "Install what is missing, add its folder to LD_LIBRARY_PATH, or name a Python module that loads it "
        "with --import. To list the ops without it, pass --stub-missing (stub_missing=True in Python).",
    )
    error.missing = tuple(missing)
    return error


def _undefined_symbol(path: str, dlerror: str) -> UndefinedSymbolError | None:
    user, found, rest = dlerror.rpartition(": undefined symbol: ")
    if not found:
        return None
    symbol, _, version = rest.partition(", version ")
    readable = demangle(symbol)
    shown = readable + (f" ({symbol})" if readable != symbol else "") + (f" at {version}" if version else "")
    through = "" if user == path else f", through {os.path.basename(user)},"
    return UndefinedSymbolError(
        f"{os.path.basename(path)} uses{through} the undefined symbol {shown}.",
        "Link it with the library that defines the symbol, in the version it was built against. If a Python "
        "module such as torch provides it, load that first with --import (imports= in Python).",
    )
