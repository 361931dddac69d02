"""Why a library did not load, or has no entry point, and what to do about it."""

import os
import re
from collections.abc import Iterable, Sequence

from ortintrospect._binary.dependencies import Missing, find_dependencies
from ortintrospect._binary.elf import Elf, read_elf
from ortintrospect._binary.symbols import demangle
from ortintrospect._semantics.entry_points import ENTRY, entry_names
from ortintrospect._util.text import near
from ortintrospect.errors import EntryPointError, LoadError, MissingDependencyError, UndefinedSymbolError

_OTHER_HOST = "ONNX Runtime cannot load it. Give the build of these ops that is made for ONNX Runtime."
_BUILT_IN = "Run `ortintrospect ops` to list the built-in ops, or give a custom-op library."

# What is passed by mistake: a pattern over its exports, one over its dependencies and imports, the remedy.
_MISTAKES = (
    ("is ONNX Runtime itself", "OrtGetApiBase$|PyInit_onnxruntime_pybind11_state$", None, _BUILT_IN),
    ("is a part of ONNX Runtime", "GetProvider$|Provider_[GS]etHost$", None, _BUILT_IN),
    (
        "looks like a TensorRT plugin",
        "getPluginCreators$|getCreators$|setLoggerFinder$|initLibNvInferPlugins$|_Z.*8nvinfer1",
        "libnvinfer|getPluginRegistry$",
        _OTHER_HOST,
    ),
    (
        "looks like a PyTorch extension",
        None,
        r"libtorch|libc10|_ZNK?(3c10|5torch|2at)\d|aoti_torch",
        _OTHER_HOST,
    ),
    ("looks like a TensorFlow plugin", None, "libtensorflow|_ZNK?10tensorflow", _OTHER_HOST),
)

# Words in the loader's other messages, and the remedy for each.
_REMEDIES = (
    ("version `", "It was built against a newer library than this one. Upgrade that, or build it here."),
    ("failed to map segment", "Move it off a file system mounted noexec; for a wheel, set TMPDIR."),
    ("static TLS", "Build it without -ftls-model=initial-exec, or name that library in LD_PRELOAD."),
    ("executable stack", "Link it with -Wl,-z,noexecstack."),
)


def mangled_entry(exports: Iterable[str], entry: str | None) -> str | None:
    """The export that is the entry point under a C++ name, in a namespace or not, or a decorated C name."""
    plain = "|".join(map(re.escape, entry_names(entry)))
    sized = "|".join(f"{len(name)}{re.escape(name)}" for name in entry_names(entry))
    itanium, msvc = rf"_Z(?:(?:{sized})|N\w+(?:{sized})E)", rf"\?(?:{plain})@(?:\w+@)*@Y"
    decorated = rf"[_@]?(?:{plain})@@?\d+$"  # by __stdcall, __fastcall or __vectorcall
    return min(filter(re.compile(f"{itanium}|{msvc}|{decorated}").match, exports), default=None)


def explain_missing_entry(path: str, entry: str | None) -> EntryPointError:
    elf = read_elf(path) or Elf()
    return explain_exports(os.path.basename(path), elf.exports, _uses(elf), entry)


def explain_exports(
    name: str, exports: frozenset[str], uses: Sequence[str], entry: str | None, is_dll: bool = False
) -> EntryPointError:
    """Why the entry point is not among the exports. `uses` are its dependencies and undefined symbols."""
    if mistake := _mistake(name, exports, uses, entry):
        return mistake
    wanted = entry or ENTRY
    plain = sorted(symbol for symbol in exports if not symbol.startswith(("_Z", "?")))
    likely = [*near(wanted, plain), *filter(re.compile("(?i)regist.*op|CreateEpFactories").search, plain)]
    how = "__declspec(dllexport) or a .def file" if is_dll else "default visibility"
    remedy = f'Define it as extern "C" with {how}, or name another with --entry (entry= in Python).'
    if likely:
        remedy += f" It exports {', '.join(list(dict.fromkeys(likely))[:5])}."
    return EntryPointError(f"{name} does not export the entry point {wanted}.", remedy)


def explain_load_failure(path: str, dlerror: str, entry: str | None) -> LoadError:

    elf = read_elf(path)
    lacks_entry = elf is not None and elf.exports.isdisjoint(entry_names(entry))
    if elf and lacks_entry and (mistake := _mistake(os.path.basename(path), elf.exports, _uses(elf), entry)):
        return mistake
    error: LoadError | None = _missing_dependencies(path, dlerror) or _undefined_symbol(path, dlerror)
    if error is None:
        known = (remedy for words, remedy in _REMEDIES if words in dlerror)
        remedy = next(known, "Check that the file named there is intact and built for this system.")
        error = LoadError(f"The loader refused {os.path.basename(path)}: {dlerror}.", remedy)
    if lacks_entry:  # One of its dependencies still might, so this is not the verdict.
        error.remedy += f" It may be no op library at all: it does not export {entry or ENTRY}."
    return error


def _uses(elf: Elf) -> list[str]:
    return [*elf.needed, *(symbol.name for symbol in elf.imports)]


def _mangled(name: str, symbol: str) -> EntryPointError:
    if not symbol.startswith(("_Z", "?")):
        return EntryPointError(
            f"{name} exports its entry point only under the decorated name {symbol}.",
            "List the plain name under EXPORTS in a .def file or, with MinGW, link with -Wl,--kill-at.",
        )
    readable = "" if demangle(symbol) == symbol else f", {demangle(symbol)}"
    return EntryPointError(
        f"{name} exports its entry point only under the C++-mangled name {symbol}{readable}.",
        'Declare it extern "C".',
    )


def _mistake(
    name: str, exports: frozenset[str], uses: Sequence[str], entry: str | None
) -> EntryPointError | None:
    wanted = entry or ENTRY
    if symbol := mangled_entry(exports, entry):
        return _mangled(name, symbol)
    if not exports.isdisjoint(entry_names(None)):  # an op library, whatever else it is
        return None
    for what, exported, used, remedy in _MISTAKES:
        signs = ((exported, exports), (used, uses))
        if any(pattern and any(map(re.compile(pattern).match, names)) for pattern, names in signs):
            return EntryPointError(f"{name} {what}, not a custom-op library: it has no {wanted}.", remedy)
    return None


def _missing_dependencies(path: str, dlerror: str) -> MissingDependencyError | None:

    first, found, _ = dlerror.partition(": cannot open shared object file")
    if not found or first == path:
        return None
    missing = find_dependencies(path).missing
    missing.setdefault(first, Missing(path, ()))
    names = [
        name if why.needed_by == path else f"{name} (through {os.path.basename(why.needed_by)})"
        for name, why in missing.items()
    ]
    folders = dict.fromkeys(folder for why in missing.values() for folder in why.folders)
    unset = "" if os.environ.get("LD_LIBRARY_PATH") else " (LD_LIBRARY_PATH is not set)"
    error = MissingDependencyError(
        f"{os.path.basename(path)} exists, but the loader cannot find its "
        f"{'dependency' if len(names) == 1 else 'dependencies'} {', '.join(names)}. "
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
