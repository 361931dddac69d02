"""Where the library for an unknown op may be: in LD_PRELOAD, or in an installed package. None is loaded."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ortintrospect._binary import contents, held_strings, names, packages, preloads
from ortintrospect._lint import Problem
from ortintrospect._model import Model, is_standard_domain
from ortintrospect._util import some
from ortintrospect.library import Library, Package

_SECONDS = 5.0  # for listing the op libraries, and again for reading them, in case the disk is slow
_DOMAINS = 20  # that are looked for
_OPS = 100  # of each


class Candidate(NamedTuple):
    path: str
    package: Package | None  # None: it is in LD_PRELOAD
    is_alone: bool = False  # in its package, whose name then serves as the library's

    @property
    def remedy(self) -> str:
        target, file = (self.package.name, self.path) if self.package and self.is_alone else (self.path, "it")
        return f"Give it with `--lib {names.quote(target)}`, and register {file} in the session's options."


class Suppliers:
    """Nothing is read before the first question."""

    def __init__(self, model: Model, given: Sequence[Library]) -> None:
        self._model = model
        self._given = {os.path.normcase(os.path.realpath(each.path)) for each in given if each.path}
        self._matches: dict[str, list[tuple[Candidate, set[str]]]] = {}
        self._seconds = _SECONDS

    def advised(self, problem: Problem, domain: str, name: str) -> Problem:
        """The problem of an unknown op, with the library that seems to have it."""
        if is_standard_domain(domain):
            return problem
        if match := self._likely(domain, name):
            found, has_op = match
            file = os.path.basename(found.path)
            place = f"The installed package {found.package}" if found.package else "A preloaded library"
            if has_op:
                seen = f"{place} probably has it: the names of the domain and the op are in {file}."
            else:
                seen = f"{place} may have it: the domain's name is in {file}, but the op's was not seen."
            problem = replace(problem, message=f"{problem.message} {seen}", remedy=found.remedy)
        return self._with_preload(problem)

    def advised_of(self, problem: Problem, package: Package, library: str) -> Problem:
        """The same, where a stamp names the library's package."""
        message = problem.message
        remedy = f"Install {package.name}=={package.version}, and give its library with `--lib`."
        if present := packages.installed(package.name):
            message += f" {present} is installed."
            if found := self._in_package(package, library):
                remedy = found.remedy
            elif present.version == package.version:
                remedy = f"Give it with `--lib {package.name}`."
        return self._with_preload(replace(problem, message=message, remedy=remedy))

    def _is_given(self, path: str) -> bool:
        return os.path.normcase(os.path.realpath(path)) in self._given

    def _with_preload(self, problem: Problem) -> Problem:
        if not self._preloaded:
            return problem
        files = some(os.path.basename(each.path) for each in self._preloaded)
        return replace(
            problem, message=f"{problem.message} LD_PRELOAD loads {files}, but does not register it."
        )

    @cached_property
    def _preloaded(self) -> list[Candidate]:
        """The op libraries in LD_PRELOAD that were not given."""
        return [
            Candidate(path, None) for path in preloads.preloaded_op_libraries() if not self._is_given(path)
        ]

    def _in_package(self, package: Package, library: str) -> Candidate | None:
        """The installed package's library that a stamp's name for it means."""
        own = [each for each in self._installed if packages.is_same_name(each.package, package)]
        stem = library.partition(".")[0]  # An extension module's name goes on with its Python's version.
        named = (
            each for each in own if each.is_alone or os.path.basename(each.path).partition(".")[0] == stem
        )
        return next(named, None)

    def _likely(self, domain: str, name: str) -> tuple[Candidate, bool] | None:
        """A library that seems to register the domain, and whether the op's name is in it too."""
        if domain not in self._matches and len(self._matches) < _DOMAINS:
            self._matches[domain] = list(self._search(domain))
        matches = [(candidate, name in held) for candidate, held in self._matches.get(domain, ())]
        return max(matches, key=lambda match: match[1], default=None)

    def _search(self, domain: str) -> Iterator[tuple[Candidate, set[str]]]:
        """A domain of one word may be any of a library's strings, so it counts only beside an op's name."""
        ops = list(islice(self._model.op_counts.get(domain, ()), _OPS))
        for candidate in (*self._preloaded, *self._installed):
            if self._seconds < 0 or self._is_given(candidate.path):
                continue
            start = time.monotonic()
            has_domain = bool(held_strings(candidate.path, [domain]))
            held = held_strings(candidate.path, (), ops) if has_domain else set()
            self._seconds -= time.monotonic() - start
            if held or (has_domain and "." in domain):
                yield candidate, held

    @cached_property
    def _installed(self) -> list[Candidate]:
        deadline, found = time.monotonic() + _SECONDS, []
        for package, files in packages.installed_libraries():
            if time.monotonic() > deadline:
                break
            paths = [path for path in files if not _is_part_of_ort(path) and contents.is_op_library(path)]
            found += [Candidate(path, package, len(paths) == 1) for path in paths]
        return found


def _is_part_of_ort(path: str) -> bool:
    """Every build keeps its binaries there, and they hold the names of other people's domains."""
    return os.path.dirname(path).endswith(os.path.join(os.sep, "onnxruntime", "capi"))
