"""Explaining an op that nothing defines: what its author may have meant, and which library may have it.

Libraries in LD_PRELOAD and in installed packages are searched for the op's name. None is loaded.
"""

import os
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ortintrospect._analysis import standard
from ortintrospect._binary import held_strings, is_op_library, is_same_name, loader, packages
from ortintrospect._lint import check_rules as rules
from ortintrospect._lint.problems import Problem
from ortintrospect._model import Model, Node, is_standard_domain, model_stamp, stamps
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import opsets_with_op
from ortintrospect._util import bare_name, near, some
from ortintrospect.library import Library, Package
from ortintrospect.schema import BUILTIN, Op, qualify

_SECONDS = 5.0  # for listing the op libraries, and again for reading them, in case the disk is slow
_DOMAINS = 20  # that are looked for
_OPS = 100  # of each
_SUGGESTIONS = 200  # A search for near names is slow, and a model may have any number of unknown ops.

_TENSORRT = (
    "It looks like a TensorRT plugin, which only TensorrtExecutionProvider can run.",
    "Export the model for ONNX Runtime, or load it with that provider and the plugin.",
)
_RUN_TENSORRT = ("TensorrtExecutionProvider", "NvTensorRTRTXExecutionProvider")
_PYTORCH = (
    "It looks like a PyTorch op that the exporter did not translate.",
    "Export the model again, with a newer opset or a translation for this op and without fall-through.",
)


class UnknownOps:
    """Explains the unknown ops of one model."""

    def __init__(self, model: Model, catalog: Catalog) -> None:
        self._model, self._catalog = model, catalog
        self._stamped = {op: name for name, ops in model_stamp(model).items() for op in ops}
        self._packages = stamps.read_packages(model.metadata)
        self._suppliers = _Suppliers(model, catalog.libraries)
        self._suggested = 0
        self._problems: dict[Hashable, Problem] = {}
        self.wanted: set[str] = set()  # the given libraries that an unknown op seems to be meant for

    def problem(self, node: Node) -> Problem:
        """Say why the node's op is unknown, and what to do."""
        key = (node.domain, node.op_type, frozenset(each.name for each in node.raw_attributes), node.overload)
        if key not in self._problems:
            self._problems[key] = self._explain(*key)
        return self._problems[key]

    def _explain(self, domain: str, name: str, attributes: frozenset[str], overload: str) -> Problem:
        catalog, qualified = self._catalog, qualify(domain, name)
        if versions := catalog.versions(domain, name):
            return self._wrong_opset(versions[0])
        if own := [f'"{f.overload}"' for f in self._model.functions if (f.domain, f.name) == (domain, name)]:
            message = f'The model has this function, but not its overload "{overload}".'
            return Problem(rules.UNKNOWN_OP, message, f"Give the node one that exists: {some(own)}.")
        owners = [each for each in catalog.libraries if domain in each.domains]
        self.wanted.update(each.name for each in catalog.libraries if each in owners or name in each)
        if library := self._stamped.get(qualified):
            return self._from_stamp(library, domain, name, owners)
        if is_standard_domain(domain) and not catalog.runtime_version:
            return Problem(
                rules.UNCONFIRMED_OP, "No library has it, nor does the ONNX standard.", self._near(qualified)
            )
        origin = foreign_export(domain, name, attributes) or self._newer_runtime(domain, name)
        if owners and not (origin and is_standard_domain(domain)):
            return self._lacked(owners[0], domain, name, origin)
        if origin:
            return Problem(rules.UNKNOWN_OP, *origin)
        if catalog.libraries or is_standard_domain(domain):
            message = "It is not built in" + (", and no given library has it." if catalog.libraries else ".")
            problem = Problem(rules.UNKNOWN_OP, message, self._near(qualified) or self._domains(domain))
        else:
            remedy = self._near(qualified) if name in catalog else None
            problem = Problem(rules.MISSING_LIBRARY, "It is not built in, so it needs a library.", remedy)
        return self._suppliers.advised(problem, domain, name)

    def _lacked(self, library: Library, domain: str, name: str, origin: tuple[str, str] | None) -> Problem:
        """Explain an op whose domain a given library registers."""
        given = stamps.label(library.name, library.package)
        message = f"{given} has the domain {domain or 'ai.onnx'}, but not this op."
        if origin:
            return Problem(rules.UNKNOWN_OP, f"{message} {origin[0]}", origin[1])
        ops = some(op.name for op in library.ops if op.domain == domain) or "no op"
        remedy = f"Get a release or a build of the library that has the op. This one has {ops} there."
        is_misspelt = name in self._catalog or near(name, {op.name: None for op in library.ops}, 1)
        guess = self._near(qualify(domain, name)) if is_misspelt or is_standard_domain(domain) else None
        return Problem(rules.UNKNOWN_OP, message, guess or remedy)

    def _from_stamp(self, library: str, domain: str, name: str, owners: list[Library]) -> Problem:
        """Explain an op whose library the model's stamp names.

        A package may rename its library from one version, or one Python, to the next.
        """
        package = self._packages.get(library)
        message = f"The model's stamp says that it comes from {stamps.label(library, package)}"
        for given in self._catalog.libraries:
            if given.name == library or (is_same_name(given.package, package) and given in owners):
                self.wanted.add(given.name)
                message += f", but the given one{f' ({given.package})' if given.package else ''} lacks it."
                if package and package != given.package:
                    return Problem(rules.UNKNOWN_OP, message, f"Get {package}, which has the op.")
                return Problem(rules.UNKNOWN_OP, message, "Get the release of the library that has the op.")
        if owners and not is_standard_domain(domain):
            message += f". The given {owners[0].name} has the domain, but not this op"
        problem = Problem(rules.MISSING_LIBRARY, f"{message}.", f"Get {library}, and give it with `--lib`.")
        if package:
            return self._suppliers.advised_of(problem, package, library)
        return self._suppliers.advised(problem, domain, name)

    def _wrong_opset(self, op: Op) -> Problem:
        opset, domain = self._model.opsets[op.domain], op.domain or "ai.onnx"
        allowed = opsets_with_op(op.since_version, opset)
        message = f"It exists in opset {allowed}, and the model imports {domain} at {opset}."
        sure = op.origin != BUILTIN or bool(self._catalog.runtime_version)  # ORT backdates a few ops
        return Problem(rules.OP_NOT_IN_OPSET, message, f"Export the model for opset {allowed}.", sure)

    def _newer_runtime(self, domain: str, name: str) -> tuple[str, str] | None:
        """Give the message and the remedy for a standard op that the installed ORT does not have yet."""
        if not is_standard_domain(domain):
            return None
        if (opset := standard.first_opset(domain, name)) is None:
            return None
        message = f"It came with opset {opset}, and ONNX Runtime {self._catalog.runtime_version} lacks it."
        return message, "Upgrade ONNX Runtime, or export the model for an older opset."

    def _near(self, qualified: str) -> str | None:
        """Suggest the ops and functions that a name may be a typo for."""
        self._suggested += 1
        if self._suggested > _SUGGESTIONS:
            return None
        similar = self._catalog.suggest(qualified)
        functions = (qualify(each.domain, each.name) for each in self._model.functions)
        bare = bare_name(qualified).casefold()
        similar += [name for name in functions if bare_name(name).casefold() == bare]
        same = [name for name in similar if bare_name(name).casefold() == bare]
        names = [
            name if "::" in name else f"ai.onnx::{name}" for name in same or similar if name != qualified
        ]
        note = " Domain and letter case must match." if same else ""
        return f"Did you mean {' or '.join(names)}?{note}" if names else None

    def _domains(self, domain: str) -> str | None:
        given = dict.fromkeys(name for library in self._catalog.libraries for name in library.domains)
        if not given or domain in given:
            return None
        return f"Add the library that has the op. Those given register {some(d or 'ai.onnx' for d in given)}."


def foreign_export(
    domain: str, name: str, attributes: frozenset[str] = frozenset()
) -> tuple[str, str] | None:
    """Recognise an op that was exported for TensorRT or PyTorch. Returns a message and a remedy."""
    words = {*domain.casefold().split("."), *name.replace("::", "_").casefold().split("_")}
    if (
        words & {"trt", "tensorrt"}
        or name.startswith("TRT")
        or attributes & {"plugin_version", "plugin_namespace"}
    ):
        return _TENSORRT
    if words & {"aten", "prim", "prims", "pytorch", "torch", "torchvision", "caffe2", "_caffe2", "pythonop"}:
        return _PYTORCH
    return None


def foreign_runners(
    domain: str, name: str, providers: Sequence[str], attributes: frozenset[str] = frozenset()
) -> tuple[str, ...]:
    """Give those of the providers that may bring the op themselves, as TensorRT does its plugins."""
    if foreign_export(domain, name, attributes) is not _TENSORRT:
        return ()
    return tuple(each for each in providers if each in _RUN_TENSORRT)


class _Candidate(NamedTuple):
    """An op library that was not given."""

    path: str
    package: Package | None  # None: it is in LD_PRELOAD
    is_alone: bool = False  # in its package, whose name then serves as the library's

    @property
    def remedy(self) -> str:
        target, file = (self.package.name, self.path) if self.package and self.is_alone else (self.path, "it")
        return f"Give it with `--lib {loader.quote(target)}`, and register {file} in the session's options."


class _Suppliers:
    """Finds the library that seems to have an op. Nothing is read before the first question."""

    def __init__(self, model: Model, given: Sequence[Library]) -> None:
        self._model = model
        self._given = {os.path.normcase(os.path.realpath(each.path)) for each in given if each.path}
        self._matches: dict[str, list[tuple[_Candidate, set[str]]]] = {}
        self._seconds = _SECONDS

    def advised(self, problem: Problem, domain: str, name: str) -> Problem:
        """Add the library that seems to have an unknown op to its problem."""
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
        """Add advice to the problem of an unknown op whose package a stamp names."""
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
    def _preloaded(self) -> list[_Candidate]:
        """The op libraries in LD_PRELOAD that were not given."""
        return [
            _Candidate(path, None) for path in loader.preloaded_op_libraries() if not self._is_given(path)
        ]

    def _in_package(self, package: Package, library: str) -> _Candidate | None:
        """Find the installed package's library that a stamp's name for it means."""
        own = [each for each in self._installed if is_same_name(each.package, package)]
        stem = library.partition(".")[0]  # An extension module's name goes on with its Python's version.
        named = (
            each for each in own if each.is_alone or os.path.basename(each.path).partition(".")[0] == stem
        )
        return next(named, None)

    def _likely(self, domain: str, name: str) -> tuple[_Candidate, bool] | None:
        """Find a library that seems to register the domain, and say whether the op's name is in it too."""
        if domain not in self._matches and len(self._matches) < _DOMAINS:
            self._matches[domain] = list(self._search(domain))
        matches = [(candidate, name in held) for candidate, held in self._matches.get(domain, ())]
        return max(matches, key=lambda match: match[1], default=None)

    def _search(self, domain: str) -> Iterator[tuple[_Candidate, set[str]]]:
        """Yield each library that holds the domain's name, with the model's ops whose names it holds.

        A domain of one word may be any of a library's strings, so it counts only beside an op's name.
        """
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
    def _installed(self) -> list[_Candidate]:
        deadline, found = time.monotonic() + _SECONDS, []
        for package, files in packages.installed_libraries():
            if time.monotonic() > deadline:
                break
            paths = [path for path in files if not _is_part_of_ort(path) and is_op_library(path)]
            found += [_Candidate(path, package, len(paths) == 1) for path in paths]
        return found


def _is_part_of_ort(path: str) -> bool:
    """Whether it is one of ORT's own binaries, which hold the names of other people's domains."""
    return os.path.dirname(path).endswith(os.path.join(os.sep, "onnxruntime", "capi"))
