"""Why a DLL did not load, or has no entry point, and what to do about it."""

import os
import re

from ortintrospect._binary.diagnosis import describe_missing, explain_exports, explain_refusal
from ortintrospect._binary.pe import Symbol
from ortintrospect._binary.windows import loader
from ortintrospect._binary.windows.contents import read_dll
from ortintrospect._binary.windows.dependencies import find_dependencies, find_undefined
from ortintrospect._binary.windows.symbols import readable_name
from ortintrospect._semantics import entry_names
from ortintrospect._util import some
from ortintrospect.errors import EntryPointError, LoadError, MissingDependencyError, UndefinedSymbolError

# The loader's text is in the system's language, so only its number is used.
_MODULE_NOT_FOUND, _FUNCTION_NOT_FOUND, _BAD_ORDINAL, _BAD_FORMAT = 126, 127, 182, 193
_ACCESS_VIOLATION, _START_FAILED = 998, 1114

# Patterns over the names of missing DLLs, and where those come from.
_SOURCES = (
    (
        r"(vcruntime|msvcp|vcomp|concrt)\d+(_\d)?d[._]|ucrtbased\.",
        "It is a Debug build, which needs Visual Studio.",
    ),
    (r"(vcruntime|msvcp|vcomp|concrt)\d+(_\w+)?\.", "It needs the Microsoft Visual C++ Redistributable."),
    (r"python3\d+t?\.", "It is built for another version of Python."),
)


def explain_missing_entry(path: str, entry: str | None) -> LoadError:
    name, image = os.path.basename(path), read_dll(path)
    if image is None:
        return explain_exports(name, frozenset(), [], entry, is_dll=True)
    for wanted in entry_names(entry):
        if wanted in image.forwards:
            return _broken_forward(name, wanted, *image.forwards[wanted])
    return explain_exports(name, image.exports, list(image.dependencies), entry, is_dll=True)


def explain_load_failure(path: str, text: str, entry: str | None) -> LoadError:
    """`text` is like "error 126: Module not found"."""
    image = read_dll(path)
    exports, uses = (image.exports, list(image.dependencies)) if image else (None, [])
    return explain_refusal(os.path.basename(path), exports, uses, entry, lambda: _explain(path, text))


def _explain(path: str, text: str) -> LoadError:
    name = os.path.basename(path)
    number = int(found[1]) if (found := re.match(r"error (\d+)", text)) else None
    if number in (_MODULE_NOT_FOUND, _BAD_FORMAT) and (missing := _missing_dependencies(path)):
        return missing
    if number in (_FUNCTION_NOT_FOUND, _BAD_ORDINAL) and (undefined := _undefined_symbols(path)):
        return undefined
    if number in (_START_FAILED, _ACCESS_VIOLATION):
        return LoadError(
            f"{name} or one of its dependencies failed to start (error {number}): a DllMain returned FALSE,"
            " or it or the constructor of a global object crashed or threw an exception.",
            "Load it under a debugger. If it needs a Python module loaded first, name that with --import.",
        )
    return LoadError(
        f"The loader refused {name}: {text.strip().rstrip('.')}.",
        "Check that it and the DLLs that it needs are present, intact and built for this system.",
    )


def _missing_dependencies(path: str) -> MissingDependencyError | None:
    if not (missing := find_dependencies(path).missing.values()):
        return None
    folders = ", ".join(dict.fromkeys(loader.own_folders(path)))
    cause = [
        describe_missing(path, {each.name: each.needed_by for each in missing}),
        *(f"{each.unusable}." for each in missing if each.unusable),
        f"It looked in {folders} and the folders in PATH.",
    ]
    remedy = [
        *(hint for pattern, hint in _SOURCES if any(re.match(pattern, each.name, re.I) for each in missing)),
        "Put an x86-64 build of what is missing beside the library, add its folder to PATH, or name a Python"
        " module that loads it with --import; os.add_dll_directory does not apply. To list the ops without"
        " it, pass --stub-missing (stub_missing=True in Python).",
    ]
    error = MissingDependencyError(" ".join(cause), " ".join(remedy))
    error.missing = tuple(each.name for each in missing)
    return error


def _undefined_symbols(path: str) -> UndefinedSymbolError | None:
    absent: dict[tuple[str, str], list[str]] = {}
    for user, symbol, file in find_undefined(find_dependencies(path)):
        absent.setdefault((user, file), []).append(_show(symbol))
    if not absent:
        return None
    causes = []
    for (user, file), symbols in absent.items():
        through = "" if user == path else f", through {os.path.basename(user)},"
        causes.append(
            f"{os.path.basename(path)} uses{through} {some(symbols)}, which {file} does not export."
        )
    return UndefinedSymbolError(
        " ".join(causes),
        "Put the version of that DLL that it was built against beside it. A DLL of the same name that Python"
        " or a module has already loaded is taken first.",
    )


def _show(symbol: Symbol) -> str:
    if isinstance(symbol, int):
        return f"the ordinal {symbol}"
    return symbol if readable_name(symbol) == symbol else f"{readable_name(symbol)} ({symbol})"


def _broken_forward(name: str, entry: str, library: str, symbol: str) -> LoadError:
    cause = f"{name} forwards {entry} to {symbol} in {library}, which"
    if loader.find_loaded(library):
        return EntryPointError(f"{cause} does not export that.", f"Export {symbol} from {library}.")
    error = MissingDependencyError(
        f"{cause} the loader cannot find or load, or which does not export that.",
        f"Scan {library} itself, or add its folder to PATH: a forward may not be looked for beside {name}.",
    )
    error.missing = (library,)
    return error
