"""Why a library does not load or has no entry point: the records and the words that all systems share."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ortintrospect._binary.formats import Problem
from ortintrospect._binary.image import Image
from ortintrospect._binary.symbols import demangle
from ortintrospect._semantics import ENTRY, entry_names
from ortintrospect._util import misspelt
from ortintrospect.errors import EntryPointError, LoadError, MissingDependencyError

NO_LOAD = "`ortintrospect verify --no-load` checks a library of any platform by reading it."
BUILD_FOR_BASELINE = "Compile it for a baseline such as -march=x86-64-v2, or choose the code at run time."


@dataclass(frozen=True)
class Missing:
    """A dependency that the loader cannot find."""

    name: str
    needed_by: str  # a path
    folders: tuple[str, ...] = ()  # Linux: those that were searched before the system's
    unusable: tuple[str, Problem] | None = None  # a file of that name, and why it was passed over


@dataclass
class Dependencies:
    """A library's dependencies, direct and indirect, as this process would find them.

    A name is a key in the form in which the system's loader compares names.
    """

    found: dict[str, Image] = field(default_factory=dict)  # by path: the library, then what loading it adds
    paths: dict[str, str] = field(default_factory=dict)  # of those, by name
    loaded: dict[str, int] = field(default_factory=dict)  # the handles of those that the process has already
    missing: dict[str, Missing] = field(default_factory=dict)


class _WrongLibrary(NamedTuple):
    """A kind of library that is given by mistake."""

    what: str
    exports: str | None  # a pattern over its exports
    uses: str | None  # one over the names of its dependencies and undefined symbols
    remedy: str


_OTHER_HOST = "ONNX Runtime cannot load it. Give the build of these ops that is made for ONNX Runtime."
_BUILT_IN = "Run `ortintrospect ops` to list the built-in ops, or give a custom-op library."

_MISTAKES = (
    _WrongLibrary(
        "is ONNX Runtime itself", "OrtGetApiBase$|PyInit_onnxruntime_pybind11_state$", None, _BUILT_IN
    ),
    _WrongLibrary("is a part of ONNX Runtime", "GetProvider$|Provider_[GS]etHost$", None, _BUILT_IN),
    _WrongLibrary(
        "looks like a TensorRT plugin",
        "getPluginCreators$|getCreators$|setLoggerFinder$|initLibNvInferPlugins$|_Z.*8nvinfer1",
        r"libnvinfer|(?i:nvinfer\w*\.dll$)|getPluginRegistry$",
        _OTHER_HOST,
    ),
    _WrongLibrary(
        "looks like a PyTorch extension",
        None,
        r"libtorch|libc10|(?i:(torch|c10)(_\w+)?\.dll$)|_ZNK?(3c10|5torch|2at)\d|aoti_torch",
        _OTHER_HOST,
    ),
    _WrongLibrary(
        "looks like a TensorFlow plugin",
        None,
        r"libtensorflow|_ZNK?10tensorflow|(?i:(_pywrap_)?tensorflow\w*\.(dll|pyd)$)",
        _OTHER_HOST,
    ),
)


def mangled_entry(exports: Iterable[str], entry: str | None) -> str | None:
    """Find the entry point among the exports under a C++ name, in a namespace or not, or a decorated name."""
    plain = "|".join(map(re.escape, entry_names(entry)))
    sized = "|".join(f"{len(name)}{re.escape(name)}" for name in entry_names(entry))
    itanium, msvc = rf"_Z(?:(?:{sized})|N\w+(?:{sized})E)", rf"\?(?:{plain})@(?:\w+@)*@Y"
    decorated = rf"[_@]?(?:{plain})@@?\d+$"  # by __stdcall, __fastcall or __vectorcall
    return min(filter(re.compile(f"{itanium}|{msvc}|{decorated}").match, exports), default=None)


def explain_no_entry_point(path: str, image: Image, entry: str | None) -> EntryPointError:
    """Say why the entry point is not among a library's exports."""
    if mistake := _mistake(path, image, entry):
        return mistake
    wanted = entry or ENTRY
    plain = sorted(symbol for symbol in image.exports if not symbol.startswith(("_Z", "?")))
    likely = [*misspelt(wanted, plain), *filter(re.compile("(?i)regist.*op|CreateEpFactories").search, plain)]
    how = "__declspec(dllexport) or a .def file" if image.is_dll else "default visibility"
    remedy = f'Define it as extern "C" with {how}, or name another with --entry (entry= in Python).'
    if likely:
        remedy += f" It exports {', '.join(list(dict.fromkeys(likely))[:5])}."
    return EntryPointError(f"{os.path.basename(path)} does not export the entry point {wanted}.", remedy)


def explain_refusal(path: str, image: Image | None, entry: str | None, error: LoadError) -> LoadError:
    """Choose between `error`, the loader's reason to refuse a file, and that it is the wrong file anyway."""
    if image is None or not image.exports.isdisjoint(entry_names(entry)):
        return error
    if mistake := _mistake(path, image, entry):
        return mistake
    # On Linux a dependency may still have the entry point, so this is not the verdict.
    error.remedy += f" It may be no op library at all: it does not export {entry or ENTRY}."
    return error


def explain_missing(
    path: str, missing: Collection[Missing], folders: Iterable[str], elsewhere: str, remedy: str
) -> MissingDependencyError:
    """Name the missing dependencies, and say that the loader looked in `folders` and `elsewhere`."""
    names = [
        each.name if each.needed_by == path else f"{each.name} (through {os.path.basename(each.needed_by)})"
        for each in missing
    ]
    sentences = [
        f"{os.path.basename(path)} exists, but the loader cannot find its "
        f"{'dependency' if len(names) == 1 else 'dependencies'} {', '.join(names)}.",
        *(f"{file} is {what}." for file, (what, _) in filter(None, (each.unusable for each in missing))),
        f"It looked in {', '.join(dict.fromkeys(folders))} and {elsewhere}.",
    ]
    stub = "To list the ops without it, pass --stub-missing (stub_missing=True in Python)."
    error = MissingDependencyError(" ".join(sentences), f"{remedy} {stub}")
    error.missing = tuple(each.name for each in missing)
    return error


def describe_use(path: str, user: str) -> str:
    """Start a sentence about a symbol that the library at `path` needs, or its dependency `user` does."""
    through = "" if user == path else f", through {os.path.basename(user)},"
    return f"{os.path.basename(path)} uses{through}"


def describe_other_machine(theirs: str, here: str) -> Problem:
    return (
        f"built for another architecture: {theirs}, where this machine is {here}",
        f"Give a build for {here}, or scan it on its own architecture and bring the manifest here. {NO_LOAD}",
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


def _mistake(path: str, image: Image, entry: str | None) -> EntryPointError | None:
    """Recognise an entry point with a hidden version or a mangled name, or a library for something else."""
    name = os.path.basename(path)
    if hidden := next((each for each in entry_names(entry) if each in image.hidden_versions), None):
        return EntryPointError(
            f"{name} has {hidden} only under a hidden symbol version, where dlsym does not find it.",
            f"Make that version the default: in `.symver`, write {hidden}@@VERSION with two @.",
        )
    if symbol := mangled_entry(image.exports, entry):
        return _mangled(name, symbol)
    if not image.exports.isdisjoint(entry_names(None)):  # an op library, whatever else it is
        return None
    uses = [*(re.split(r"[/\\]", each)[-1] for each in image.dependencies), *image.undefined]
    for mistake in _MISTAKES:
        if _any_match(mistake.exports, image.exports) or _any_match(mistake.uses, uses):
            cause = f"{name} {mistake.what}, not a custom-op library: it has no {entry or ENTRY}."
            return EntryPointError(cause, mistake.remedy)
    return None


def _any_match(pattern: str | None, names: Iterable[str]) -> bool:
    return pattern is not None and any(map(re.compile(pattern).match, names))
