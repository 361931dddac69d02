"""Windows' loader on x64: which files it takes, where it finds dependencies, and why it refuses a DLL."""

import ctypes
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from ctypes import c_uint, c_void_p, c_wchar_p

from ortintrospect._binary.diagnosis import (
    NO_LOAD,
    Dependencies,
    Missing,
    describe_other_machine,
    describe_use,
    explain_missing,
    explain_no_entry_point,
    explain_refusal,
)
from ortintrospect._binary.formats import OTHER_FILES, Problem, architecture_of, open_binary, read_image
from ortintrospect._binary.image import DamagedError, Image, OtherKindError, Symbol
from ortintrospect._binary.kinds import HEAD_SIZE, FileKind, kind_of
from ortintrospect._binary.symbols import demangle_msvc
from ortintrospect._semantics import entry_names
from ortintrospect._util import encode, some
from ortintrospect.errors import EntryPointError, LoadError, MissingDependencyError, UndefinedSymbolError

FORMAT = FileKind.PE
SUFFIXES = (".dll", ".pyd")
MODULE_SUFFIX = ".pyd"  # of a Python extension module
LIBRARY_NAME = re.compile(r"(?i)\.(dll|pyd)$")
SEARCH_VARIABLE = "PATH"
NVIDIA_DRIVER, NVIDIA_FOLDER = "nvcuda.dll", "bin"  # the second in each of its packages for pip
GIVE_LIBRARY = "Give the DLL (.dll or .pyd) that holds the ops."

_GET_WINDOWS = f"Give the Windows build (.dll) of the library. {NO_LOAD}"
_OTHER_FILES: dict[FileKind, Problem] = {
    **OTHER_FILES,
    FileKind.ELF: ("a Linux binary (ELF)", _GET_WINDOWS),
    FileKind.MACH_O: ("a macOS binary", _GET_WINDOWS),
    FileKind.STATIC_LIBRARY: (
        "a static library or an import library",
        f"{GIVE_LIBRARY} Link one with /DLL or -shared.",
    ),
}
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
# Such a name is no file's: Windows maps it to one of its own DLLs.
_API_SET = re.compile(r"(?i)(api|ext)-")
_SEARCH_SYSTEM32 = 0x800
_LONGEST_PATH = 32768

_kernel32 = ctypes.CDLL("kernel32")
_module_handle = ctypes.CFUNCTYPE(c_void_p, c_wchar_p)(("GetModuleHandleW", _kernel32))
_load_library = ctypes.CFUNCTYPE(c_void_p, c_wchar_p, c_void_p, c_uint)(("LoadLibraryExW", _kernel32))
_proc_address = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_void_p)(("GetProcAddress", _kernel32))


def quote(path: str) -> str:
    """Quote a path for cmd, which knows no single quotes, and for PowerShell."""
    return path if re.fullmatch(r"[\w.:\\/-]+", path) else f'"{path}"'


# Which files it takes


def read_pe(path: str) -> Image | None:
    """Read a DLL or a program. Returns None if it is unreadable or damaged."""
    return read_image(path, FORMAT)


def architecture() -> str:
    """The architecture of this process."""
    return "x86-64"


def find_problem(path: str, kind: FileKind) -> Problem | None:
    """Say why the loader cannot map a file of that kind. Its own error would not."""
    if kind is not FORMAT:
        return _OTHER_FILES.get(kind, ("not a DLL: it has no PE header", GIVE_LIBRARY))
    try:
        with open_binary(path, FORMAT) as dll:
            dll.check_library()
            theirs = dll.architecture
    except OtherKindError as what:
        return f"{what}, not a native DLL", GIVE_LIBRARY
    except DamagedError as what:
        return str(what), what.remedy
    if theirs != architecture():
        return describe_other_machine(
            f"32-bit {theirs}" if theirs in ("x86", "ARM") else theirs, architecture()
        )
    if "." not in (name := os.path.basename(path)):
        return f"a DLL without a suffix, so Windows would look for {name}.dll", f"Rename it to {name}.dll."
    return None


def is_candidate(path: str, entry: str | None) -> bool:
    """Whether a file exports the entry point, or is damaged and may have, so that its failure is reported."""
    try:
        with open_binary(path, FORMAT) as dll:
            dll.check_library()
            return any(map(dll.may_export, entry_names(entry)))
    except OtherKindError:
        return False
    except DamagedError:  # The exports follow the code, so a truncated file seldom has their names.
        return architecture_of(path, FORMAT) == architecture() and bool(LIBRARY_NAME.search(path))


# Where it finds dependencies


def key_of(name: str) -> str:
    """A DLL's name in the form in which the loader compares it."""
    return name.lower() if "." in name else f"{name.lower()}.dll"


def find_dependencies(path: str) -> Dependencies:
    """Repeat the loader's search, for it names no DLL that it misses. Delay-loaded DLLs are left out."""
    result = Dependencies(paths={key_of(os.path.basename(path)): path})
    folders = [*_own_folders(path), *filter(None, os.environ.get("PATH", "").split(os.pathsep))]
    windows = os.path.normcase(_windows_folder() + os.sep)
    queue = [path]
    for needer in queue:
        if (image := read_pe(needer)) is None:
            continue
        result.found[needer] = image
        for name in (name for name, linkage in image.dependencies.items() if linkage == "required"):
            if (key := key_of(name)) in result.paths or key in result.loaded or key in result.missing:
                continue
            if module := _find_loaded(name):
                result.loaded[key] = module
                continue
            place, unusable = _search(name if "." in name else key, folders)
            if place:
                result.paths[key] = place
                queue.append(place)
            # Windows' own DLLs may import an API set that this edition leaves empty.
            elif not (_API_SET.match(name) and os.path.normcase(needer).startswith(windows)):
                result.missing[key] = Missing(name, needer, unusable=unusable)
    return result


def _search(name: str, folders: Sequence[str]) -> tuple[str | None, tuple[str, Problem] | None]:
    """Find the first file of that name that can be loaded, or else the first that cannot, and why."""
    unusable = None
    for place in filter(os.path.isfile, (os.path.join(folder, name) for folder in folders)):
        if place.lower().endswith(".exe") and architecture_of(place, FORMAT) == architecture():
            return place, None
        try:
            with open(place, "rb") as file:
                problem = find_problem(place, kind_of(file.read(HEAD_SIZE)))
        except OSError as error:
            problem = f"unreadable: {error.strerror}", ""
        if problem is None:
            return place, None
        unusable = unusable or (place, problem)
    return None, unusable


def how_to_search(folders: Sequence[str]) -> str:
    """Say how ONNX Runtime is made to look in these folders."""
    return f"add {quote(';'.join(folders))} to PATH before Python starts"


def _own_folders(path: str) -> list[str]:
    """The folders that LOAD_WITH_ALTERED_SEARCH_PATH searches before PATH, for indirect dependencies too.

    Python's folder is not among them, nor any that `os.add_dll_directory` added.
    """
    buffer, windows = ctypes.create_unicode_buffer(_LONGEST_PATH), _windows_folder()
    _kernel32.GetDllDirectoryW(len(buffer), buffer)
    system = [os.path.join(windows, "System32"), os.path.join(windows, "System"), windows]
    return [os.path.dirname(path), *([buffer.value, *system] if buffer.value else [*system, os.getcwd()])]


def _windows_folder() -> str:
    buffer = ctypes.create_unicode_buffer(_LONGEST_PATH)
    _kernel32.GetSystemWindowsDirectoryW(buffer, len(buffer))
    return buffer.value


def _find_loaded(name: str) -> int | None:
    """The module that serves an import of `name` without a search."""
    handle: int | None = _module_handle(name)
    if handle is None and _API_SET.match(name):
        handle = _load_library(name, None, _SEARCH_SYSTEM32)
    return handle


def _file_of(module: int) -> str:
    buffer = ctypes.create_unicode_buffer(_LONGEST_PATH)
    _kernel32.GetModuleFileNameW(c_void_p(module), buffer, len(buffer))
    return buffer.value


# Which file defines the entry point. GetProcAddress searches no dependency, but follows a forward.


def find_entry(path: str, entry: str | None) -> str | None:
    """Find the name of the entry point that a load would use, without loading anything."""
    exports = (read_pe(path) or Image(FORMAT)).exports
    return next((name for name in entry_names(entry) if name in exports), None)


def choose_op_libraries(files: Iterable[str], exporters: Sequence[str], entry: str | None) -> list[str]:
    """Choose which of a package's files to scan. `exporters` are those that export the entry point.

    One that merely forwards it to an exporter beside it has that one's ops, and is left out.
    """
    targets = {os.path.normcase(file): _forwarded_to(file, entry) for file in exporters}
    definers = {file for file, target in targets.items() if target is None}
    return [file for file in exporters if targets[os.path.normcase(file)] not in definers]


def _forwarded_to(path: str, entry: str | None) -> str | None:
    """The file beside it to which it passes on its entry point under the same name."""
    image, name = read_pe(path), find_entry(path, entry)
    if image is None or name is None or name not in image.forwards:
        return None
    library, symbol = image.forwards[name]
    return os.path.normcase(os.path.join(os.path.dirname(path), library)) if symbol == name else None


# Why it refused a DLL


def explain_missing_entry(path: str, entry: str | None) -> LoadError:
    """Say why GetProcAddress did not find the entry point."""
    image = read_pe(path) or Image(FORMAT)
    for wanted in entry_names(entry):
        if wanted in image.forwards:
            return _broken_forward(os.path.basename(path), wanted, *image.forwards[wanted])
    return explain_no_entry_point(path, image, entry)


def explain_load_failure(path: str, text: str, entry: str | None) -> LoadError:
    """Say why LoadLibrary failed in this process. `text` is like "error 126: Module not found"."""
    return explain_refusal(path, read_pe(path), entry, _explain(path, text))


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
    remedy = [
        *(hint for pattern, hint in _SOURCES if any(re.match(pattern, each.name, re.I) for each in missing)),
        "Put an x86-64 build of what is missing beside the library, add its folder to PATH, or name a Python"
        " module that loads it with --import; os.add_dll_directory does not apply.",
    ]
    return explain_missing(path, missing, _own_folders(path), "the folders in PATH", " ".join(remedy))


def _undefined_symbols(path: str) -> UndefinedSymbolError | None:
    absent: dict[tuple[str, str], list[str]] = {}
    for user, symbol, file in _find_undefined(find_dependencies(path)):
        absent.setdefault((user, file), []).append(_show(symbol))
    if not absent:
        return None
    causes = (
        f"{describe_use(path, user)} {some(symbols)}, which {file} does not export."
        for (user, file), symbols in absent.items()
    )
    return UndefinedSymbolError(
        " ".join(causes),
        "Put the version of that DLL that it was built against beside it. A DLL of the same name that Python"
        " or a module has already loaded is taken first.",
    )


def _find_undefined(dependencies: Dependencies) -> Iterator[tuple[str, Symbol, str]]:
    """List the imports that nothing satisfies: the importing file, the symbol and the file that lacks it."""
    for user, image in dependencies.found.items():
        for each in image.imports:
            key = key_of(each.library or "")
            if module := dependencies.loaded.get(key):
                if not _proc_address(module, encode(each.name) or each.ordinal):
                    yield user, each.symbol, _file_of(module)
            elif other := dependencies.found.get(file := dependencies.paths.get(key, "")):
                exported = other.exports if each.name else other.ordinals
                if each.symbol not in exported:
                    yield user, each.symbol, file


def _show(symbol: Symbol) -> str:
    if isinstance(symbol, int):
        return f"the ordinal {symbol}"
    return symbol if demangle_msvc(symbol) == symbol else f"{demangle_msvc(symbol)} ({symbol})"


def _broken_forward(name: str, entry: str, library: str, symbol: str) -> LoadError:
    cause = f"{name} forwards {entry} to {symbol} in {library}, which"
    if _find_loaded(library):
        return EntryPointError(f"{cause} does not export that.", f"Export {symbol} from {library}.")
    error = MissingDependencyError(
        f"{cause} the loader cannot find or load, or which does not export that.",
        f"Scan {library} itself, or add its folder to PATH: a forward may not be looked for beside {name}.",
    )
    error.missing = (library,)
    return error


# What it loads before Python starts


def ask_number(library: str, function: str) -> int | None:
    """Call a function that gives an int through its argument, and returns 0. None: that fails."""
    number = ctypes.c_int()
    try:
        return number.value if ctypes.CDLL(library)[function](ctypes.byref(number)) == 0 else None
    except (OSError, AttributeError):
        return None


def find_preload(path: str) -> tuple[str, ...]:
    """Nothing needs preloading here: a sanitizer's runtime is a dependency like any other."""
    return ()


def preloaded_op_libraries() -> list[str]:
    """Windows has nothing like LD_PRELOAD."""
    return []
