"""Why a library has no entry point, and the words for a failed load that are the same on every system."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from ortintrospect._binary.demangling import demangle
from ortintrospect._semantics import ENTRY, entry_names
from ortintrospect._util import near
from ortintrospect.errors import EntryPointError, LoadError

_OTHER_HOST = "ONNX Runtime cannot load it. Give the build of these ops that is made for ONNX Runtime."
_BUILT_IN = "Run `ortintrospect ops` to list the built-in ops, or give a custom-op library."

# What is passed by mistake: a pattern over its exports, one over its dependencies and imports, the remedy.
_MISTAKES = (
    ("is ONNX Runtime itself", "OrtGetApiBase$|PyInit_onnxruntime_pybind11_state$", None, _BUILT_IN),
    ("is a part of ONNX Runtime", "GetProvider$|Provider_[GS]etHost$", None, _BUILT_IN),
    (
        "looks like a TensorRT plugin",
        "getPluginCreators$|getCreators$|setLoggerFinder$|initLibNvInferPlugins$|_Z.*8nvinfer1",
        r"libnvinfer|(?i:nvinfer\w*\.dll$)|getPluginRegistry$",
        _OTHER_HOST,
    ),
    (
        "looks like a PyTorch extension",
        None,
        r"libtorch|libc10|(?i:(torch|c10)(_\w+)?\.dll$)|_ZNK?(3c10|5torch|2at)\d|aoti_torch",
        _OTHER_HOST,
    ),
    (
        "looks like a TensorFlow plugin",
        None,
        r"libtensorflow|_ZNK?10tensorflow|(?i:(_pywrap_)?tensorflow\w*\.(dll|pyd)$)",
        _OTHER_HOST,
    ),
)


def mangled_entry(exports: Iterable[str], entry: str | None) -> str | None:
    """The export that is the entry point under a C++ name, in a namespace or not, or a decorated C name."""
    plain = "|".join(map(re.escape, entry_names(entry)))
    sized = "|".join(f"{len(name)}{re.escape(name)}" for name in entry_names(entry))
    itanium, msvc = rf"_Z(?:(?:{sized})|N\w+(?:{sized})E)", rf"\?(?:{plain})@(?:\w+@)*@Y"
    decorated = rf"[_@]?(?:{plain})@@?\d+$"  # by __stdcall, __fastcall or __vectorcall
    return min(filter(re.compile(f"{itanium}|{msvc}|{decorated}").match, exports), default=None)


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


def explain_refusal(
    name: str,
    exports: frozenset[str] | None,
    uses: Sequence[str],
    entry: str | None,
    explain: Callable[[], LoadError],
) -> LoadError:
    """What `explain` says, unless the file is the wrong one anyway. An unreadable file has no `exports`."""
    if exports is None or not exports.isdisjoint(entry_names(entry)):
        return explain()
    if mistake := _mistake(name, exports, uses, entry):
        return mistake
    error = explain()  # On Linux a dependency may still have the entry point, so this is not the verdict.
    error.remedy += f" It may be no op library at all: it does not export {entry or ENTRY}."
    return error


def describe_missing(path: str, needers: Mapping[str, str]) -> str:
    """A sentence. `needers` has the file that needs each missing dependency."""
    names = [
        name if needer == path else f"{name} (through {os.path.basename(needer)})"
        for name, needer in needers.items()
    ]
    return (
        f"{os.path.basename(path)} exists, but the loader cannot find its "
        f"{'dependency' if len(names) == 1 else 'dependencies'} {', '.join(names)}."
    )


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
