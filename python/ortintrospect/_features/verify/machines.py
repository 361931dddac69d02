"""Whether a binary loads and runs on other machines: its linker's and compiler's choices, and its tag."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ortintrospect._binary import (
    LinkedBinary,
    demangle,
    flushes_to_zero,
    library_stem,
    read_linked,
    short_name,
    tags,
)
from ortintrospect._lint import Collector, machine_rules as rules
from ortintrospect._output import describe_demands, describe_machine
from ortintrospect._scan import on_disk, walk
from ortintrospect._semantics import floors
from ortintrospect._util import Source, some
from ortintrospect.errors import InputError
from ortintrospect.findings import Check, Finding
from ortintrospect.library import Demands

_ANDROID_PAGE = 16_384
_RARE_SETS = ("AVX-512", "FMA4", "XOP")  # Many of today's processors lack these.
_DEBUG_RUNTIME = re.compile(r"(?i)(ucrtbased|(msvcp|vcruntime|concrt|vcomp)140(_\d)?d\w*)\.dll")
_DYNAMIC_LOADER = re.compile(r"ld(64|-linux[\w-]*)\.so")
_BUILD_OLDER = "Build it in the manylinux image of that tag, or give it a later tag."
_LINK_BY_NAME = (
    "Give the dependency a name with `-Wl,-soname`, or on macOS an install name in `@rpath`, and link again."
    " Ship it with the library."
)
_LOWER_FLOOR = {
    floors.ANDROID: "Build it with -DANDROID_PLATFORM={}, or give it a later tag.",
    "macOS": "Build it with -mmacosx-version-min={}, or give it a later tag.",
    "iOS": "Build it with -mios-version-min={}, or give it a later tag.",
    "iOS simulator": "Build it with -mios-simulator-version-min={}, or give it a later tag.",
}


class Shipment(NamedTuple):
    """What a library comes in."""

    root: str | None = None  # the folder that holds its package's files
    archive: str | None = None  # the file that was unpacked there

    @property
    def is_for_android(self) -> bool:
        return (self.archive or "").lower().endswith((".aar", ".apk"))


def check_binary(
    path: str, shipment: Shipment, asked: Sequence[tags.TaggedMachine], has_loaded: bool = False
) -> list[Collector]:
    """Check each architecture in a file. The machines that are `asked` for take the place of a wheel's tag.

    A library that `has_loaded` here has found dependencies that suit it, though perhaps not in its archive.
    """
    binaries = read_linked(path)
    reports = [Collector() for _ in binaries]
    if not binaries:
        return []
    machines = [*(asked or _promised_by_wheel(shipment, reports[0])), *_promised_by_folder(path, shipment)]
    for binary, report in zip(binaries, reports, strict=True):
        checks = _BinaryChecks(binary, shipment, report)
        checks.check_defaults(machines, has_loaded and not shipment.archive)
        for machine in (each for each in machines if each.is_kind_for(binary.demands)):
            checks.check_on(machine)
    for machine in machines:
        if not (_suits(machine, binaries) or _has_other_build(path, shipment, machine)):
            reports[0].add(_wrong_kind([each.demands for each in binaries], machine))
    return reports


def check_source(source: Source, asked: Sequence[tags.TaggedMachine], has_loaded: bool) -> Collector:
    """Check the file of a library that was given to be scanned."""
    report = Collector()
    with on_disk(source) as file:
        shipment = Shipment(file.path[: -len(source.member)], source.path) if source.member else Shipment()
        for part in check_binary(file.path, shipment, asked, has_loaded):
            report.include(part)
    return report


def check_manifest(name: str, demands: Demands | None, asked: Sequence[tags.TaggedMachine]) -> Collector:
    """Hold what a manifest has kept of a library against the machines."""
    report = Collector()
    if demands is None and asked:
        raise InputError(
            f"The manifest does not say what {name} needs of a machine, so no platform can be checked.",
            "Give the library itself, or write the manifest again.",
        )
    if demands is None:
        return report
    report.done(f"it {describe_demands(demands)}")
    report.add(*_instruction_sets(demands))
    for machine in asked:
        if machine.is_kind_for(demands):
            _check_floors([LinkedBinary(name, demands)], machine, report)
        else:
            report.add(_wrong_kind([demands], machine))
    if asked:
        report.skip(Check.PLATFORM, "a manifest lacks them", what="its dependencies on that platform")
    return report


def _promised_by_folder(path: str, shipment: Shipment) -> Iterator[tags.TaggedMachine]:
    """Give the machine that a library's folder in an AAR or an APK stands for."""
    member = os.path.relpath(path, shipment.root).replace(os.sep, "/") if shipment.is_for_android else ""
    if machine := tags.of_folder(member):
        yield machine


def _promised_by_wheel(shipment: Shipment, report: Collector) -> Sequence[tags.TaggedMachine]:
    """Give the machines that a wheel's name stands for."""
    if tag := tags.of_wheel(shipment.archive or ""):
        with suppress(InputError):
            return tags.parse(tag)
        report.skip(Check.PLATFORM, f"the wheel's tag {tag} names none that is known (give --platform)")
    return []


def _suits(machine: tags.TaggedMachine, binaries: Sequence[LinkedBinary]) -> bool:
    return any(machine.is_kind_for(each.demands) for each in binaries)


def _has_other_build(path: str, shipment: Shipment, machine: tags.TaggedMachine) -> bool:
    """Whether its package has a library of its name for that machine. A folder of an AAR needs its own."""
    files = walk(shipment.root) if shipment.root and not machine.is_folder else ()
    namesakes = (each for each in files if library_stem(each) == library_stem(path) and os.path.isfile(each))
    return any(_suits(machine, read_linked(each, with_code=False)) for each in namesakes)


def _wrong_kind(built: Sequence[Demands], machine: tags.TaggedMachine, subject: str = "It") -> Finding:
    kinds = " and ".join(describe_machine(each.system, each.architecture) for each in built)
    wanted = describe_machine(machine.systems[0], machine.architecture)
    return rules.WRONG_PLATFORM.finding(
        f"{subject} is built for {kinds}, and {machine.tag} stands for {wanted}. It cannot load there.",
        remedy=f"Build it for {wanted}, or name the platform that it is for.",
    )


def _check_floors(shipped: Sequence[LinkedBinary], machine: tags.TaggedMachine, report: Collector) -> None:
    """Hold a library, which comes first, and its dependencies against the versions that a machine has."""
    found = len(report.findings)
    for binary in shipped:
        if not machine.is_kind_for(binary.demands):
            report.add(_wrong_kind([binary.demands], machine, _subject(binary, shipped)))
        needed = binary.demands.floors
        parts = [
            each for each in needed if floors.is_above(needed[each], machine.versions.get(each, needed[each]))
        ]
        if parts:
            needs = ", ".join(floors.name(each, needed[each]) + _for_symbols(binary, each) for each in parts)
            has = ", ".join(floors.name(each, machine.versions[each]) for each in parts)
            message = f"{_subject(binary, shipped)} needs {needs}, and {machine.tag} promises only {has}."
            remedy = _LOWER_FLOOR.get(parts[0], _BUILD_OLDER).format(machine.versions[parts[0]])
            report.add(rules.WRONG_PLATFORM.finding(message, remedy=remedy))
        if debug := list(filter(_DEBUG_RUNTIME.fullmatch, binary.dependencies)):
            message = f"{_subject(binary, shipped)} needs {some(debug)}, which only Visual Studio installs."
            report.add(rules.WRONG_PLATFORM.finding(message, remedy="Build it for release, with /MD."))
    if len(report.findings) == found:
        report.done(f"it suits {machine.tag}")


def _for_symbols(binary: LinkedBinary, part: str) -> str:
    names = [short_name(demangle(each)) for each in binary.symbols.get(part, ())]
    return f" (for {some(dict.fromkeys(names), 2)})" if names else ""


def _subject(binary: LinkedBinary, shipped: Sequence[LinkedBinary]) -> str:
    return "It" if binary is shipped[0] else f"Its dependency {os.path.basename(binary.path)}"


def _instruction_sets(demands: Demands) -> Iterator[Finding]:
    if rare := [each for each in demands.instruction_sets or () if each in _RARE_SETS]:
        yield rules.INSTRUCTION_SET.finding(
            f"It has instructions of {' and '.join(rare)}, and never asks what the processor has. Where that"
            " lacks them, it crashes with SIGILL."
        )


class _BinaryChecks:
    """The checks of one architecture's code, and of the dependencies that are shipped with it."""

    def __init__(self, binary: LinkedBinary, shipment: Shipment, report: Collector) -> None:
        self._binary, self._shipment, self._report = binary, shipment, report
        self._shipped = [binary]
        self._of_system: list[str] = []  # the other dependencies' names
        self._foreign: list[LinkedBinary] = []  # files of those names, for another architecture
        self._find_dependencies()

    def _find_dependencies(self) -> None:
        seen, own = set[str](), self._binary.demands
        for user in self._shipped:
            folders = [*user.own_folders, *self._binary.own_folders]
            if self._shipment.is_for_android or own.system == "Android":
                folders.append(os.path.dirname(user.path))
            for name in (each for each in user.dependencies if each not in seen):
                seen.add(name)
                places = [] if name in user.absolute_dependencies else folders
                files = filter(os.path.isfile, dict.fromkeys(os.path.join(each, name) for each in places))
                found = [each for file in files for each in read_linked(file, with_code=False)]
                if fitting := [each for each in found if each.demands.architecture == own.architecture]:
                    self._shipped.append(fitting[0])
                else:
                    self._of_system.append(name)
                    self._foreign += found[:1]

    def check_defaults(self, machines: Sequence[tags.TaggedMachine], has_loaded: bool) -> None:
        """State its demands, and apply the rules that hold for any machine."""
        binary, report = self._binary, self._report
        causes = {part: _for_symbols(binary, part) for part in binary.symbols}
        report.done(f"it {describe_demands(binary.demands, causes)}")
        report.add(*_instruction_sets(binary.demands))
        if binary.demands.architecture == "x86-64" and binary.demands.instruction_sets is None:
            report.skip(Check.PLATFORM, "that takes an ELF file with .eh_frame", what="its instruction sets")
        for each in () if has_loaded else self._foreign:
            name = os.path.basename(each.path)
            message = (
                f"Its dependency {name} is there, but is built for {each.demands.architecture}, not"
                f" {binary.demands.architecture}. The loader passes it over, and says that it is not found."
            )
            report.add(replace(rules.FOREIGN_DEPENDENCY.finding(message), about=name))
        is_android = binary.demands.system == "Android" or any("Android" in each.systems for each in machines)
        for each in self._shipped:
            report.add(*self._effects_of_loading(each, is_android))
        for finding in self._absolute_paths():
            report.add(replace(finding, severity="warning") if self._shipment.archive else finding)

    def _effects_of_loading(self, binary: LinkedBinary, is_android: bool) -> Iterator[Finding]:
        subject = _subject(binary, self._shipped)
        if flushes_to_zero(binary.path):
            yield rules.FLUSHES_TO_ZERO.finding(
                f"{subject} turns on flush-to-zero as it loads, in the application's thread and in each that"
                " this starts. Other code there then takes floats under 1e-38 for 0."
            )
        if binary.has_executable_stack:
            message = f"{subject} asks for an executable stack. glibc refuses to load that from 2.41 on."
            yield rules.EXECUTABLE_STACK.finding(message)
        is_64_bit = not binary.demands.architecture.startswith("32-bit")
        if is_android and is_64_bit and binary.alignment and binary.alignment < _ANDROID_PAGE:
            yield rules.SMALL_PAGES.finding(
                f"{subject} is aligned to {binary.alignment / 1024:g} KB, so it does not load on a 64-bit"
                " Android device that has pages of 16 KB."
            )

    def _absolute_paths(self) -> Iterator[Finding]:
        if folders := self._binary.absolute_folders:
            yield rules.ABSOLUTE_RUN_PATH.finding(
                f"It looks for its dependencies in {some(folders)}. Another machine has other files there,"
                " or none."
            )
        for binary in self._shipped:
            if files := binary.absolute_dependencies:
                subject = _subject(binary, self._shipped)
                message = (
                    f"{subject} links {some(files)} by that path, and loads only where the file is there."
                )
                yield rules.ABSOLUTE_RUN_PATH.finding(message, remedy=_LINK_BY_NAME)

    def check_on(self, machine: tags.TaggedMachine) -> None:
        """Hold it against a machine of its own system and architecture."""
        _check_floors(self._shipped, machine, self._report)
        if "GLIBC" in self._binary.demands.floors and "GLIBC" not in machine.versions:
            self._report.skip(
                Check.PLATFORM, f"{machine.tag} names none", what="the oldest glibc of a machine"
            )
        if machine.libraries is None:
            return
        lacking = [
            name
            for name in self._of_system
            if name not in machine.libraries and not _DYNAMIC_LOADER.match(name)
        ]
        if lacking:
            why = f"it does not come with the library, and {machine.tag} does not promise it"
            self._report.skip(Check.PLATFORM, why, what=f"whether a machine has {some(lacking, 10)}")
