"""`verify --no-load`: the checks of binaries of any platform, which are read and never run.

This also runs on macOS and Windows, so it starts no worker.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ortintrospect._binary import (
    HEAD_SIZE,
    DamagedError,
    FileKind,
    Image,
    UnreadableError,
    explain_no_entry_point,
    has_library_name,
    intended_kind,
    kind_of,
    library_stem,
    mangled_entry,
    read_images,
    tags,
    wheels,
)
from ortintrospect._features.verify.machines import Shipment, check_binary
from ortintrospect._lint import (
    Collector,
    is_runtime_library,
    links_runtime,
    machine_rules,
    verify_rules as rules,
)
from ortintrospect._scan import (
    distinct_files,
    listed,
    nothing_there,
    package_listings,
    walk,
)
from ortintrospect._semantics import ENTRY, PLUGIN_ENTRY, PLUGIN_EXIT, entry_names
from ortintrospect._util import count, reading, some
from ortintrospect.errors import InputError, MissingFileError, explain_os_error
from ortintrospect.findings import Check, Finding, Report
from ortintrospect.library import Target, Targets

NO_LOAD_RULES = (
    rules.NOT_A_LIBRARY,
    rules.NO_ENTRY_POINT,
    rules.LINKS_ONNXRUNTIME,
    rules.API_NOT_LINKED,
    rules.INCOMPLETE_PLUGIN,
    *machine_rules.RULES,
)

_API = "OrtGetApiBase"
_SYSTEM_LIBRARY = re.compile(
    r"/usr/lib/|/System/|ld[-6.]"
    r"|lib(c|m|dl|rt|pthread|atomic|gomp|gcc_s|stdc\+\+|c\+\+\w*|log|android)\."
)
_CANNOT_REGISTER = "ONNX Runtime cannot register it."
_SCOPED = re.compile(r"_ZN|\?\w+@\w")  # as Itanium and MSVC mangle it
_GIVE_BINARY = "Give a library, an archive, a folder or a package."
# The keywords of `verify` that need the library loaded, and their flags.
_NEED_LOADING = {
    "against": "--against",
    "runtime": "--runtime",
    "reference": "--reference",
    "run": "--run",
    "for_": "--for",
    "op": "--op",
    "docs": "--docs",
    "examples": "--example",
    "imports": "--import",
    "stub_missing": "--stub-missing",
    "timeout": "--timeout",
    "memory": "--memory",
}


@dataclass(frozen=True)
class _Wanted:
    """What the user asks of each library."""

    entry: str | None
    machines: Sequence[tags.TaggedMachine]


@dataclass(frozen=True)
class _Binary:
    """A file that may be a shared library."""

    path: str
    images: tuple[Image, ...] = ()
    problem: UnreadableError | None = None  # why it has none


class _Binaries:
    """Reads each file once. `files` are those of a package, among which dependencies are looked for."""

    def __init__(self, files: Iterable[str] = ()) -> None:
        self._read: dict[str, _Binary] = {}
        self._by_name: dict[str, list[str]] = {}
        for file in files:
            self._by_name.setdefault(os.path.basename(file).casefold(), []).append(file)

    def read(self, path: str) -> _Binary:
        if path not in self._read:
            with reading(path) as file:
                try:
                    self._read[path] = _Binary(path, read_images(path, file))
                except UnreadableError as problem:
                    self._read[path] = _Binary(path, problem=problem.with_traceback(None))
        return self._read[path]

    def find(self, path: str, image: Image, dependency: str) -> tuple[str, Image] | None:
        """Find a dependency for the same platform: where the library says, beside it, or in its package."""
        name = _base_name(dependency)
        nearby = [os.path.join(folder, name) for folder in (*image.folders, os.path.dirname(path))]
        for file in filter(os.path.isfile, (*nearby, *self._by_name.get(name.casefold(), ()))):
            try:
                images = self.read(file := os.path.normpath(file)).images
            except MissingFileError:
                continue
            for other in images:
                if other.platform == image.platform:
                    return file, other
        return None

    def load_order(self, path: str, image: Image) -> list[tuple[str, Image]]:
        """List the library, and those of its direct and indirect dependencies that are found."""
        order, seen = [(path, image)], set()
        for file, each in order:
            for name in each.dependencies:
                if name not in seen and (found := self.find(file, each, name)):
                    order.append(found)
                seen.add(name)
        return order

    def definer(self, path: str, image: Image, symbol: str) -> str | None:
        """Give the file in which the loader finds `symbol`. Only on Windows does it skip dependencies."""
        if symbol in image.exports:
            return path
        searched = () if image.is_dll else self.load_order(path, image)
        return next((file for file, each in searched if symbol in each.exports), None)


def refuse_loading(keywords: Mapping[str, object]) -> None:
    """Raise `InputError` if any of these keywords of `verify` needs a library to be loaded."""
    given = [
        f"{flag} ({keyword}=)"
        for keyword, flag in _NEED_LOADING.items()
        if keywords.get(keyword) not in (None, False, (), [])
    ]
    if given:
        raise InputError(
            f"--no-load (load=False) loads nothing, so it cannot be combined with {', '.join(given)}.",
            "Leave out one or the other.",
        )


def read_targets(targets: Targets, entry: str | None, machines: Sequence[tags.TaggedMachine]) -> Report:
    """Check the libraries in the targets by their headers and symbols alone."""
    paths = dict.fromkeys(map(_path_of, listed(targets)))
    if not paths:
        raise InputError("There is nothing to verify.", _GIVE_BINARY)
    report = Collector()
    for path in paths:
        report.include(_target(path, _Wanted(entry, machines)))
    what = "loading, registering, the ops and their kernels, and whether the imports are found"
    report.skip(Check.LOAD, "nothing ran, because --no-load only reads the files", what=what)
    return report.report()


def _path_of(target: Target) -> str:
    if not isinstance(target, str | bytes | os.PathLike):
        raise InputError(f"load=False reads files, and a {type(target).__name__} is not one.", _GIVE_BINARY)
    return os.fsdecode(target)


def _target(path: str, wanted: _Wanted) -> Collector:
    """Check a file, an archive, a folder or an installed package."""
    if os.path.isdir(path):
        root = os.path.abspath(path)
        return _package(path, Shipment(root), walk(root), wanted)
    if not os.path.exists(path):
        return _installed(path, wanted)
    if not os.path.isfile(path):
        raise MissingFileError(f"{path} is not a regular file.", _GIVE_BINARY)
    kind = intended_kind(path)
    if kind is FileKind.JSON:
        raise InputError(
            f"{path} is a manifest, and --no-load reads binaries.",
            "Leave out --no-load (load=False): verifying a manifest loads nothing either.",
        )
    if kind is FileKind.ZIP:
        return _archive(path, wanted)
    binaries = _Binaries()
    return _library(path, binaries.read(os.path.abspath(path)), binaries, Shipment(), wanted)


def _archive(path: str, wanted: _Wanted) -> Collector:
    try:
        scratch = tempfile.TemporaryDirectory(prefix="ortintrospect-", ignore_cleanup_errors=True)
    except OSError as error:
        raise explain_os_error(error) from None
    with scratch as folder:
        wheels.unpack(path, folder)
        return _package(path, Shipment(folder, path), walk(folder), wanted)


def _installed(name: str, wanted: _Wanted) -> Collector:
    """Check an installed package. The name may be a module's and a distribution's, with different files."""
    listings = list(package_listings(name))
    if not listings:
        raise nothing_there(name)
    files = [file for listing in listings for file in listing if os.path.isfile(file)]
    root = os.path.commonpath([os.path.dirname(file) for file in files]) if files else ""
    return _package(name, Shipment(root), files, wanted)


def _package(name: str, shipment: Shipment, found: Iterable[str], wanted: _Wanted) -> Collector:
    """Check the op libraries among the files of a package."""
    every, entry = list(found), wanted.entry
    files, binaries = distinct_files(every), _Binaries(every)

    def inside(file: str) -> str:
        return os.path.relpath(file, shipment.root).replace(os.sep, "/")

    libraries = list(_libraries_among(files, binaries))
    nested = [inside(file) for file in files if _holds_libraries(file)]
    if not libraries:
        remedy = f"Give the archives in it themselves: {some(nested)}." if nested else _GIVE_BINARY
        raise InputError(f"{name} has no native shared library.", remedy)
    chosen = _op_libraries(libraries, binaries, entry)
    report, about_package = Collector(), Collector()
    for each in chosen:
        report.include(_library(f"{name}: {inside(each.path)}", each, binaries, shipment, wanted))
    for archive in nested:
        about_package.skip(Check.FILE, "it is an archive of its own, so give it by itself", what=archive)
    chosen_paths = {each.path for each in chosen}
    others = [inside(each.path) for each in libraries if each.path not in chosen_paths]
    if not chosen:
        about_package.add(_no_op_library(others, entry))
    elif others:
        what = f"{count(len(others), 'library', 'libraries')} without the entry point, taken for helpers"
        about_package.skip(Check.FILE, ", ".join(others), what=what)
    report.include(about_package, name)
    return report


def _holds_libraries(file: str) -> bool:
    return file.lower().endswith(wheels.SUFFIXES) and any(map(has_library_name, wheels.names_in(file)))


def _no_op_library(libraries: list[str], entry: str | None) -> Finding:
    seen = count(len(libraries), "shared library", "shared libraries")
    message = f"It has no library that exports {entry or ENTRY} among its {seen}: {some(libraries, 10)}."
    remedy = (
        'Export the function as extern "C", on Windows with __declspec(dllexport) or a .def file. If it has'
        " another name, give that with --entry (entry= in Python)."
    )
    return rules.NO_ENTRY_POINT.finding(message, remedy=remedy)


# Which files are op libraries


def _base_name(dependency: str) -> str:
    return re.split(r"[/\\]", dependency)[-1]


def _libraries_among(files: Iterable[str], binaries: _Binaries) -> Iterator[_Binary]:
    """Give the shared libraries, whatever their names, and the damaged files that are named like one."""
    for file in files:
        if has_library_name(file) or _starts_like_binary(file):
            binary = binaries.read(file)
            if binary.images or (isinstance(binary.problem, DamagedError) and has_library_name(file)):
                yield binary


def _op_libraries(libraries: list[_Binary], binaries: _Binaries, entry: str | None) -> list[_Binary]:
    """Choose the libraries that have the entry point or should have it, and the damaged ones, which may."""
    names = entry_names(entry)
    sound = [
        (each.path, image) for each in libraries for image in each.images if any(map(image.defines, names))
    ]
    # What an op library links may well have a C++ function of the same name.
    parts = {file for path, image in sound for file, _ in binaries.load_order(path, image)[1:]}
    mangled = [
        (each.path, image)
        for each in libraries
        for image in each.images
        if each.path not in parts and _has_mangled_entry(image, entry)
    ]
    platforms: dict[str, set[str]] = {}
    for path, image in (*sound, *mangled):
        platforms.setdefault(library_stem(path), set()).add(image.platform)

    def is_another_build(library: _Binary) -> bool:
        """Whether it is named like an op library of another platform, as ops.dll is like libops.so.

        It does not count if its own platform already has an op library of that name.
        """
        known = platforms.get(library_stem(library.path))
        return bool(known and library.path not in parts and library.images[0].platform not in known)

    chosen = {path for path, _ in (*sound, *mangled)}
    return [each for each in libraries if each.problem or each.path in chosen or is_another_build(each)]


def _has_mangled_entry(image: Image, entry: str | None) -> bool:
    """Whether it exports the entry point under a C++ name.

    A function in a namespace or class may share the name by chance, so such a one must take ORT's types.
    """
    likely = (name for name in image.exports if "Ort" in name or not _SCOPED.match(name))
    return mangled_entry(likely, entry) is not None


def _starts_like_binary(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return kind_of(file.read(HEAD_SIZE)).is_binary
    except OSError:
        return False


# The checks of one library


def _library(
    name: str, binary: _Binary, binaries: _Binaries, shipment: Shipment, wanted: _Wanted
) -> Collector:
    """Check each of a file's images. A universal Mach-O file has several."""
    report = Collector()
    if problem := binary.problem:
        what = (
            str(problem) if isinstance(problem, DamagedError) else f"{problem}, not a native shared library"
        )
        message = f"It is {what}. Nothing can load it."
        report.add(rules.NOT_A_LIBRARY.finding(message, subject=name, remedy=problem.remedy))
        return report
    if not (on_machines := check_binary(binary.path, shipment, wanted.machines)):
        message = "It is damaged: what it needs of a machine cannot be read."
        report.add(rules.NOT_A_LIBRARY.finding(message, subject=name, remedy="Build or download it again."))
    for image, on_machine in zip(binary.images, on_machines, strict=False):
        part = _ImageChecks(binary.path, image, binaries).run(wanted.entry)
        part.include(on_machine)
        report.include(part, f"{name} ({image.platform})")
    return report


class _ImageChecks:
    """The rules that need only the headers and symbols of one library for one platform."""

    def __init__(self, path: str, image: Image, binaries: _Binaries) -> None:
        self._path, self._image, self._binaries = path, image, binaries
        self._report = Collector()

    def run(self, entry: str | None) -> Collector:
        self._check_can_be_opened()
        self._check_entry_point(entry)
        self._check_dependencies()
        self._check_api_is_linked()
        return self._report

    def _definer(self, symbol: str) -> str | None:
        return self._binaries.definer(self._path, self._image, symbol)

    def _check_can_be_opened(self) -> None:
        for file, image in self._binaries.load_order(self._path, self._image):
            if obstacle := image.dlopen_obstacle:
                name = os.path.basename(file)
                which = name if file == self._path else f"Its dependency {name}"
                message = f"{which} {obstacle.what}. {_CANNOT_REGISTER}"
                self._report.add(rules.NOT_A_LIBRARY.finding(message, remedy=obstacle.remedy))

    def _check_entry_point(self, entry: str | None) -> None:
        for name in entry_names(entry):
            if definer := self._definer(name):
                break
        else:
            self._report.add(self._no_entry_point(entry))
            return
        if any(name in image.variables for image in self._binaries.read(definer).images):
            message = f"{name} is a variable, and ONNX Runtime would call it as a function."
            remedy = "Define it as a function, not as a pointer to one."
            self._report.add(rules.NO_ENTRY_POINT.finding(message, remedy=remedy))
        elif name in self._image.forwards:
            self._check_forwarded(name)
        elif definer == self._path:
            self._report.done(f"it exports {name}")
        else:
            self._report.done(f"its dependency {os.path.basename(definer)} exports {name}")
        if name == PLUGIN_ENTRY and not self._definer(PLUGIN_EXIT):
            message = f"It exports {PLUGIN_ENTRY} but not {PLUGIN_EXIT}. {_CANNOT_REGISTER}"
            remedy = f'Export {PLUGIN_EXIT} as extern "C".'
            self._report.add(rules.INCOMPLETE_PLUGIN.finding(message, remedy=remedy))

    def _no_entry_point(self, entry: str | None) -> Finding:
        path, image = self._path, self._image
        error = explain_no_entry_point(path, image, entry)
        unseen = [
            name
            for name, how in image.dependencies.items()
            if how == "re-exported" and not self._binaries.find(path, image, name)
        ]
        if not unseen:
            return rules.NO_ENTRY_POINT.finding(f"{error.cause} {_CANNOT_REGISTER}", remedy=error.remedy)
        return rules.NO_ENTRY_POINT.finding(
            f"{error.cause} It re-exports {', '.join(unseen)}, which was not found and may have it.",
            remedy=f"If so, put that library beside it. Otherwise: {error.remedy}",
        )

    def _check_forwarded(self, name: str) -> None:
        """Follow an entry point that the library forwards to another."""
        library, symbol = self._image.forwards[name]
        forwards = f"forwards {name} to {symbol} in {library}"
        found = self._binaries.find(self._path, self._image, library)
        if found is None or symbol.startswith("#"):
            why = "that is an ordinal" if found else "that library was not found"
            self._report.skip(Check.SYMBOLS, why, what=f"whether {library} exports {symbol}")
        elif not self._binaries.definer(*found, symbol):
            message = f"It {forwards}, which does not export that. {_CANNOT_REGISTER}"
            self._report.add(rules.NO_ENTRY_POINT.finding(message, remedy=f"Export {symbol} from {library}."))
            return
        self._report.done(f"it {forwards}")

    def _check_dependencies(self) -> None:
        imports = []
        for name, how in self._image.dependencies.items():
            imports.append(name if how == "required" else f"{name} ({how})")
            if is_runtime_library(_base_name(name)):
                self._report.add(links_runtime(name, is_required=how not in ("lazy", "weak")))
        self._report.done(f"it imports {', '.join(imports) or 'no library'}")

    def _check_api_is_linked(self) -> None:
        if _API not in self._image.undefined or self._definer(_API):
            return
        unseen = [
            name
            for file, each in self._binaries.load_order(self._path, self._image)
            for name in each.dependencies
            if is_runtime_library(_base_name(name))
            or not (_SYSTEM_LIBRARY.match(name) or self._binaries.find(file, each, name))
        ]
        if any(is_runtime_library(_base_name(name)) for name in unseen):
            return
        if unseen:
            self._report.skip(
                Check.SYMBOLS, what=f"whether {' or '.join(unseen)} defines {_API}, which it uses"
            )
            return
        message = (
            f"It uses {_API} and does not link ONNX Runtime, as happens without ORT_API_MANUAL_INIT. From"
            " Python, registering it fails on that undefined symbol."
        )
        self._report.add(rules.API_NOT_LINKED.finding(message))
