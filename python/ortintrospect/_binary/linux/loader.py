"""Linux's dynamic loader: which files it takes, where it finds dependencies, and why it refuses a library."""

import ctypes
import functools
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from shlex import quote as quote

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
from ortintrospect._binary.formats import (
    OTHER_FILES,
    Problem,
    architecture_of,
    is_op_library,
    open_binary,
    read_image,
)
from ortintrospect._binary.image import DamagedError, DlopenObstacle, Image, ObjectFileError, OtherKindError
from ortintrospect._binary.kinds import HEAD_SIZE, FileKind, kind_of
from ortintrospect._binary.symbols import demangle
from ortintrospect._semantics import entry_names, floors
from ortintrospect._util import decode, encode
from ortintrospect.errors import (
    EntryPointError,
    LoadError,
    MissingDependencyError,
    SystemTooOldError,
    UndefinedSymbolError,
    explain_os_error,
)

FORMAT = FileKind.ELF
SUFFIXES = (".so",)
MODULE_SUFFIX = ".so"  # of a Python extension module
LIBRARY_NAME = re.compile(r"\.so(\.\d+)*$")
SEARCH_VARIABLE = "LD_LIBRARY_PATH"
NVIDIA_DRIVER, NVIDIA_FOLDER = "libcuda.so.1", "lib"  # the second in each of its packages for pip
GIVE_LIBRARY = "Give the shared library (.so) that holds the ops."

_THIS_PROGRAM = "/proc/self/exe"
_LINK_SHARED = "Link it as a shared library (-shared -fPIC)."
_GET_LINUX = f"Give the Linux build (.so) of the library. {NO_LOAD}"
_OTHER_FILES: dict[FileKind, Problem] = {
    **OTHER_FILES,
    FileKind.PE: ("a Windows binary", _GET_LINUX),
    FileKind.MACH_O: ("a macOS binary", _GET_LINUX),
    FileKind.STATIC_LIBRARY: ("a static library", _LINK_SHARED),
}
_SYMBOLS_END = 8 << 20  # how much of a damaged file is searched for the entry point's name
# Words in the loader's other messages, and the remedy for each.
_REMEDIES = (
    ("version `", "It was built against a newer library than this one. Upgrade that, or build it here."),
    ("failed to map segment", "Move it off a file system mounted noexec; for a wheel, set TMPDIR."),
    ("static TLS", DlopenObstacle.STATIC_TLS.remedy),
    ("cannot be dlopen()ed", DlopenObstacle.NO_DLOPEN.remedy),
    ("executable stack", "Link it with -Wl,-z,noexecstack."),
)
_ASAN_RUNTIME = re.compile(r"libasan[.-]|libclang_rt\.asan")
# AddressSanitizer looks for the function that throws exceptions when it starts, and Python has none.
_CXX_RUNTIME = "libstdc++.so.6"

_ImageReader = Callable[[str], Image | None]


# Which files it takes


def _read_elf(path: str) -> Image | None:
    """Read a library or a program. Returns None if it is unreadable, damaged or not linked dynamically."""
    return read_image(path, FORMAT)


@functools.cache
def architecture() -> str:
    """The architecture of this process."""
    try:
        with open_binary(_THIS_PROGRAM, FORMAT) as program:
            return program.architecture
    except OSError as error:
        raise explain_os_error(error) from None


def find_problem(path: str, kind: FileKind) -> Problem | None:
    """Say why the loader cannot map a file of that kind. It would die of SIGBUS on a truncated one."""
    if kind is not FORMAT:
        return _OTHER_FILES.get(kind, ("not a shared library: it has no ELF header", GIVE_LIBRARY))
    here = architecture()
    try:
        with open_binary(path, FORMAT) as elf:
            if elf.architecture != here:
                return describe_other_machine(elf.architecture, here)
            elf.check_library()
    except OtherKindError as what:
        remedy = _LINK_SHARED if isinstance(what, ObjectFileError) else GIVE_LIBRARY
        return f"{what}, not a shared library", remedy
    except DamagedError as what:
        return str(what), what.remedy
    return None


def is_candidate(path: str, entry: str | None) -> bool:
    """Whether a file exports the entry point, or is damaged and may have, so that its failure is reported."""
    is_named_so = bool(LIBRARY_NAME.search(path))
    if image := _read_elf(path):
        is_program = image.interpreter and not is_named_so
        return not is_program and any(map(image.defines, entry_names(entry)))
    if not is_named_so:
        return False
    with open(path, "rb") as file:
        start = file.read(_SYMBOLS_END)
    return kind_of(start[:HEAD_SIZE]) is FORMAT and any(encode(name) in start for name in entry_names(entry))


# Where it finds dependencies


def search_folders(image: Image, rpath: tuple[str, ...]) -> tuple[str, ...]:
    """Where it looks for a file's dependencies before the system's folders. `rpath` may be inherited."""
    folders = (*_library_path(), *image.runpath) if image.runpath else (*rpath, *_library_path())
    return tuple(dict.fromkeys(map(os.path.normpath, folders)))


def how_to_search(folders: Sequence[str]) -> str:
    """Say how the loader is made to look in these folders."""
    return f"run `export LD_LIBRARY_PATH={quote(':'.join(folders))}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}`"


def _library_path() -> tuple[str, ...]:
    return tuple(filter(None, re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", ""))))


def find_dependencies(path: str) -> Dependencies:
    """Ask the loader for all of a library's dependencies, as ldd does. dlopen stops at a missing one."""
    result = Dependencies()
    library, python = _read_elf(path), _read_elf(os.path.realpath(_THIS_PROGRAM))
    if library is None or python is None or python.interpreter is None:
        return result
    # The program's RPATH (conda's Python has one) serves every library that has no RUNPATH.
    places = _trace(python.interpreter, path, (*(() if library.runpath else python.rpath), *_library_path()))
    result.found[path] = library
    queue, seen = [(path, library, python.rpath)], set()
    for needer, image, inherited in queue:
        rpath = (*image.rpath, *inherited)
        for name in image.dependencies:
            if name in seen:
                continue
            seen.add(name)
            if handle := _find_loaded(name):
                result.loaded[name] = handle
            elif name in places and places[name] is None:
                folders = search_folders(image, rpath)
                result.missing[name] = Missing(name, needer, folders, _for_other_machine(name, folders))
            elif (place := places.get(name)) and (dependency := _read_elf(place)):
                result.found[place], result.paths[name] = dependency, place
                queue.append((place, dependency, rpath))
    return result


def _for_other_machine(name: str, folders: Iterable[str]) -> tuple[str, Problem] | None:
    """Find a file of that name which the loader has passed over for its architecture."""
    for file in filter(os.path.isfile, (os.path.join(folder, name) for folder in folders)):
        if (theirs := architecture_of(file, FORMAT)) not in (None, architecture()):
            return file, describe_other_machine(str(theirs), architecture())
    return None


def _trace(loader: str, path: str, folders: tuple[str, ...]) -> dict[str, str | None]:
    """List where the loader finds each name, or None where it does not. No code of the library runs."""
    environment = {**os.environ, "LD_TRACE_LOADED_OBJECTS": "1", "LD_LIBRARY_PATH": ":".join(folders)}
    listing = subprocess.run([loader, path], env=environment, capture_output=True, check=False).stdout
    places: dict[str, str | None] = {}
    for line in re.finditer(
        r"^\t(.+?)(?: => not found|(?: => (.+))? (\(0x[0-9a-f]+\)))$", decode(listing), re.M
    ):
        name, place, address = line.groups()
        places.setdefault(name, (place or name) if address else None)
    return places


def _find_loaded(name: str) -> int | None:
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD)._handle
    except (OSError, UnicodeError):
        return None


# Which file defines the entry point. dlsym also searches a library's dependencies.


def find_entry(path: str, entry: str | None) -> str | None:
    """Find the name of the entry point that a load would use, without loading anything."""
    found = _find_definer(path, entry, _read_elf)
    return found[0] if found else None


def choose_op_libraries(files: Iterable[str], exporters: Sequence[str], entry: str | None) -> list[str]:
    """Choose which of a package's files to scan. `exporters` are those that export the entry point.

    A library whose dependency has the entry point is chosen if that dependency is no exporter, or if it is
    only a part that needs the library's symbols. Otherwise the library merely has the exporter's ops.
    """
    read = functools.cache(_read_elf)
    by_real_path = {os.path.realpath(file): file for file in exporters}
    chosen, parts = list(exporters), set()
    for file in filter(LIBRARY_NAME.search, files):
        if file in exporters or (found := _find_definer(file, entry, read)) is None or found[1] == file:
            continue
        library, definer = read(file) or Image(FORMAT), read(found[1]) or Image(FORMAT)
        exporter = by_real_path.get(os.path.realpath(found[1]))
        is_part = any(each.name in library.exports and not each.library for each in definer.imports)
        if exporter is None or is_part:
            chosen.append(file)
        if exporter and is_part:
            parts.add(exporter)
    return [file for file in chosen if file not in parts]


def _find_definer(path: str, entry: str | None, read: _ImageReader) -> tuple[str, str] | None:
    """The entry point's name, and the file that has it."""
    for name in entry_names(entry):
        for file, image in _load_order(path, read):
            if name in image.exports:
                return name, file
    return None


def _load_order(path: str, read: _ImageReader) -> Iterator[tuple[str, Image]]:
    """The library and its dependencies, except those in the system's folders."""
    queue: list[tuple[str, tuple[str, ...]]] = [(path, ())]
    seen = set()
    for file, inherited in queue:
        if (image := read(file)) is None:
            continue
        yield file, image
        rpath = (*image.rpath, *inherited)
        for name in image.dependencies:
            if name not in seen:
                seen.add(name)
                places = [os.path.join(folder, name) for folder in search_folders(image, rpath)]
                found = filter(os.path.isfile, [name] if "/" in name else places)
                queue += [(os.path.normpath(place), rpath) for place in found][:1]


# Why it refused a library


def explain_missing_entry(path: str, entry: str | None) -> EntryPointError:
    """Say why dlsym did not find the entry point."""
    return explain_no_entry_point(path, _read_elf(path) or Image(FORMAT), entry)


def explain_load_failure(path: str, dlerror: str, entry: str | None) -> LoadError:
    """Say why dlopen failed in this process, and what to do about it."""
    error = (
        _missing_dependencies(path, dlerror)
        or _undefined_symbol(path, dlerror)
        or _system_too_old(path, dlerror)
        or _refused(path, dlerror)
    )
    return explain_refusal(path, _read_elf(path), entry, error)


def _missing_dependencies(path: str, dlerror: str) -> MissingDependencyError | None:
    first, found, _ = dlerror.partition(": cannot open shared object file")
    if not found or first == path:
        return None
    missing = find_dependencies(path).missing
    missing.setdefault(first, Missing(first, path))
    folders = [*(folder for each in missing.values() for folder in each.folders), "/etc/ld.so.cache"]
    unset = "" if os.environ.get("LD_LIBRARY_PATH") else " (LD_LIBRARY_PATH is not set)"
    remedy = (
        "Install what is missing, add its folder to LD_LIBRARY_PATH, or name a Python module that loads it"
        " with --import."
    )
    if os.path.isabs(first):
        remedy = "It is linked by that very path. Put it there, or give it a soname and link again."
    if all(each.unusable for each in missing.values()):
        remedy = f"Put the build for {architecture()} in its place."
    return explain_missing(
        path,
        missing.values(),
        folders,
        f"the system's library folders{unset}",
        remedy,
    )


def _undefined_symbol(path: str, dlerror: str) -> UndefinedSymbolError | None:
    user, found, rest = dlerror.rpartition(": undefined symbol: ")
    if not found:
        return None
    symbol, _, version = rest.partition(", version ")
    readable = demangle(symbol)
    shown = readable + (f" ({symbol})" if readable != symbol else "") + (f" at {version}" if version else "")
    return UndefinedSymbolError(
        f"{describe_use(path, user)} the undefined symbol {shown}.",
        "Link it with the library that defines the symbol, in the version it was built against. If a Python "
        "module such as torch provides it, load that first with --import (imports= in Python).",
    )


def _system_too_old(path: str, dlerror: str) -> SystemTooOldError | None:
    families = "|".join(floors.SYMBOL_FAMILIES)
    found = re.fullmatch(rf"(.+): version `((?:{families})_\S+)' not found \(required by (.+)\)", dlerror)
    if not found:
        return None
    return SystemTooOldError(
        f"{describe_use(path, found[3])} {found[2]}, which this machine's {found[1]} does not have yet.",
        "Use a newer system, or build it on an older one, such as a manylinux image.",
    )


def _refused(path: str, dlerror: str) -> LoadError:
    known = (remedy for words, remedy in _REMEDIES if words in dlerror)
    remedy = next(known, "Check that the file named there is intact and built for this system.")
    return LoadError(f"The loader refused {os.path.basename(path)}: {dlerror}.", remedy)


# What it loads before Python starts


def ask_number(library: str, function: str) -> int | None:
    """Call a function that gives an int through its argument, and returns 0. None: that fails."""
    number = ctypes.c_int()
    try:
        return number.value if ctypes.CDLL(library)[function](ctypes.byref(number)) == 0 else None
    except (OSError, AttributeError):
        return None


def find_preload(path: str) -> tuple[str, ...]:
    """Find what a worker must preload, if the library or a dependency is built with AddressSanitizer."""
    dependencies = find_dependencies(path)
    for found in dependencies.found:
        if found != path and _ASAN_RUNTIME.match(os.path.basename(found)):
            return found, _CXX_RUNTIME
    if not any("__asan_init" in image.undefined for image in dependencies.found.values()):
        return ()
    # clang does not link a shared library with its runtime, or else keeps that out of the loader's path.
    names = [name for name in dependencies.missing if _ASAN_RUNTIME.match(name)]
    names = names or [f"libclang_rt.asan-{os.uname().machine}.so", "libclang_rt.asan.so", "libasan.so"]
    for name in names:
        if runtime := _ask_compilers(name):
            return runtime, _CXX_RUNTIME
    error = MissingDependencyError(
        f"{os.path.basename(path)} is built with AddressSanitizer, whose runtime {names[0]} was not found.",
        "Install the compiler that built it, or name the runtime in ORTINTROSPECT_WORKER_PRELOAD.",
    )
    error.missing = (names[0],)
    raise error


def preloaded_op_libraries() -> list[str]:
    """The op libraries that LD_PRELOAD names."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    found: list[str] = []
    for name in filter(None, re.split(r"[ :]", os.environ.get("LD_PRELOAD", ""))):
        places = [name] if os.sep in name else [os.path.join(each, name) for each in folders if each]
        found += [place for place in places if is_op_library(place, FORMAT)][:1]
    return found


def _ask_compilers(name: str) -> str | None:
    for compiler in filter(None, (os.environ.get("CXX"), "clang", "cc")):
        try:
            done = subprocess.run([compiler, f"-print-file-name={name}"], capture_output=True, check=False)
        except OSError:
            continue
        if os.path.isabs(found := decode(done.stdout).strip()) and os.path.isfile(found):
            return os.path.realpath(found)
    return None
