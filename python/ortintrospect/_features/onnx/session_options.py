"""Finding the custom ops that are registered on the user's `SessionOptions`.

Options cannot be asked, but ORT's refusal of a node shows the schema that it has found with them. So the op
libraries in this process are scanned, and their ops are held against such refusals. ORT refuses before it
calls a shape function, and no session is initialised, so no kernel is constructed in this process.
"""

import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from ortintrospect._binary import exports_of
from ortintrospect._model import CustomNode, is_standard_domain, serialize, unrelated_model
from ortintrospect._process import system
from ortintrospect._runtime import SessionOptions, installed_runtime
from ortintrospect._scan import ScanOptions, resolve, scan_each
from ortintrospect._semantics import (
    ENTRY,
    LAST_CUSTOM_OPSET,
    PLUGIN_ENTRY,
    UNBOUNDED,
    FailureKind,
    RefusedCount,
    RefusedType,
    arity,
    failure_kind,
    kernels,
    read_node_refusal,
    releases,
    tidy,
)
from ortintrospect._util import Named, elements, some
from ortintrospect.errors import InputError
from ortintrospect.library import Library
from ortintrospect.schema import Op, Parameter, qualify
from ortintrospect.values import TensorType

_NEVER_TAKEN = "tensor(complex64)"  # by a custom op
_COMMON_TYPES = [
    kind for kind in elements.ORT_TENSORS if elements.element_name(kind) not in releases.ANY_TAKES
]
_MOST_VALUES = 1024  # in a node that is tried
_QUIET = 4  # the log level for fatal errors
_GIVE_LIBRARY = "Give the library in place of the options."

_options_lock = threading.Lock()


def read_with(options: SessionOptions, model: bytes) -> SessionOptions | str:
    """Let ORT read a model with the options. Returns its copy of them, or its message if it refuses.

    No kernel is made, and nothing is written or logged. For that, two settings change while ORT reads.
    """
    binding = installed_runtime.import_runtime().capi.onnxruntime_pybind11_state
    with _options_lock:
        settings = options.enable_profiling, options.log_severity_level
        options.enable_profiling, options.log_severity_level = False, _QUIET
        try:
            # The last argument makes ORT parse ONNX, even if the options are set for its own format.
            copy: SessionOptions = binding.InferenceSession(options, model, False, True).session_options
        except Exception as error:  # ORT's exceptions have no common root.
            return str(error)
        finally:
            options.enable_profiling, options.log_severity_level = settings
    copy.enable_profiling, copy.log_severity_level = settings
    return copy


class _Outcome(Enum):
    UNKNOWN_OP = auto()
    FITS_SCHEMA = auto()


_Answer = _Outcome | RefusedCount | RefusedType


class _Trial(NamedTuple):
    """A node to show to ORT."""

    domain: str
    name: str
    inputs: tuple[str, ...]  # their types
    outputs: int
    opset: int = LAST_CUSTOM_OPSET  # At this one ORT finds no built-in op, even of the same name.


class _Registry:
    """The schemas that ORT has with some options, as far as its refusals show them."""

    def __init__(self, options: SessionOptions) -> None:
        self._options = options
        self._answers: dict[_Trial, _Answer] = {}

    def answer(self, trial: _Trial) -> _Answer:
        if trial not in self._answers:
            op = Op(trial.domain, trial.name, trial.opset, Named(), Named())
            node = CustomNode(op, kernels.as_types(trial.inputs), [TensorType(None)] * trial.outputs)
            result = read_with(self._options, serialize(node, opset=trial.opset))
            self._answers[trial] = _read_answer(trial, result if isinstance(result, str) else "")
        return self._answers[trial]

    def has(self, op: Op) -> bool:
        """Whether a custom op of this domain and name is registered, from whichever library."""
        return self.answer(_too_many_inputs(op)) is not _Outcome.UNKNOWN_OP

    def agrees(self, op: Op, trial: _Trial) -> bool:
        """Whether ORT answers as it would if this very op were registered."""
        return self.answer(trial) == _expected(op, trial)

    def has_counts_of(self, op: Op) -> bool:
        """Whether the registered op of this name takes as many inputs and outputs as this one."""
        if not self.agrees(op, _too_many_inputs(op)):
            return False
        # A node without inputs has none to be refused for, so it might reach a shape function.
        return not op.inputs or self.agrees(op, _too_many_outputs(op))


def _read_answer(trial: _Trial, message: str) -> _Answer:
    if refusal := read_node_refusal(message):
        return refusal
    if _NEVER_TAKEN not in trial.inputs:
        return _Outcome.FITS_SCHEMA
    # A standard domain has no such opset unless a library has registered ops in it.
    if failure_kind(message) is FailureKind.UNKNOWN_OP or is_standard_domain(trial.domain):
        return _Outcome.UNKNOWN_OP
    raise InputError(
        f"ONNX Runtime does not show whether the options have {qualify(trial.domain, trial.name)}:"
        f" {tidy(message)}",
        _GIVE_LIBRARY,
    )


def _expected(op: Op, trial: _Trial) -> _Answer:
    """Predict ORT's answer to the trial, if the op is registered."""
    if trial.opset < op.since_version:
        return _Outcome.UNKNOWN_OP
    sides = ("input", op.inputs, len(trial.inputs)), ("output", op.outputs, trial.outputs)
    for side, parameters, number in sides:
        if not arity.fits(parameters, number):
            least, most = arity.bounds(parameters)
            return RefusedCount(side, least, UNBOUNDED if most is None else most)
    for index, parameter, kind in arity.paired(op.inputs, trial.inputs):
        if not kernels.allows(parameter.types, kind):
            return RefusedType(f"input{index}")
    return _Outcome.FITS_SCHEMA


def _too_many_inputs(op: Op) -> _Trial:
    """Make a node that every custom op refuses: for a count or, if it is variadic, for the first type."""
    return _Trial(op.domain, op.name, (_NEVER_TAKEN,) * (len(op.inputs) + 1), len(op.outputs) + 1)


def _too_many_outputs(op: Op) -> _Trial:
    return _too_many_inputs(op)._replace(inputs=(_NEVER_TAKEN,) * _full_count(op.inputs))


def _full_count(parameters: Sequence[Parameter]) -> int:
    """Give the fewest values with which every parameter has one, but no more than are tried."""
    return min(max(len(parameters), arity.bounds(parameters)[0]), _MOST_VALUES)


def _telling_trials(rivals: Sequence[Op], may_fit: bool) -> Iterator[_Trial]:
    """Yield the nodes that tell apart ops of one name, by their fewest values, first opset or input types.

    The type of the last input can be tried only with a node that may fit the schema. That needs `may_fit`,
    and is left out if it could reach a shape function.
    """
    for op, other in itertools.permutations(rivals, 2):
        if op.inputs:  # Variadic parameters may differ in their fewest values.
            fewest = max(min(arity.bounds(op.inputs)[0], _MOST_VALUES), 1)
            yield _Trial(op.domain, op.name, (_NEVER_TAKEN,) * fewest, _full_count(op.outputs))
        if max(op.since_version, 1) < other.since_version and not is_standard_domain(op.domain):
            yield _too_many_inputs(op)._replace(opset=other.since_version - 1)
        taken = [_taken_types(arity.at(op.inputs, index)) for index in range(_full_count(op.inputs))]
        if not (other.inputs and all(taken)):
            continue
        for index, kinds in enumerate(taken):
            refused = (kind for kind in kinds if kind not in _taken_types(arity.at(other.inputs, index)))
            if (kind := next(refused, None)) is None:
                continue
            inputs = (*(each[0] for each in taken[:index]), kind, *[_NEVER_TAKEN] * (len(taken) - index - 1))
            trial = _Trial(op.domain, op.name, inputs, _full_count(op.outputs))
            takers = [each for each in rivals if _expected(each, trial) is _Outcome.FITS_SCHEMA]
            if not takers or (may_fit and all(each.has_shape_function is False for each in takers)):
                yield trial


def _taken_types(parameter: Parameter) -> list[str]:
    return [kind for kind in _COMMON_TYPES if kernels.allows(parameter.types, kind)]


def has_op_of(options: SessionOptions, library: Library) -> bool:
    """Whether the options seem to hold the library, because they know one of its ops."""
    op = next((op for op in library.ops if op.name), None)
    if op is None or isinstance(read_with(options, unrelated_model()), str):
        return False
    return _Registry(options).has(op)


class RegisteredOps(NamedTuple):
    """The custom ops of some options, and a sentence on each thing that could not be found out."""

    ops: list[Op]
    doubts: list[str]


def registered_ops(options: SessionOptions, how: ScanOptions) -> RegisteredOps:
    """Find the custom ops that are registered on the options. Only their own libraries are probed."""
    _require_usable(options)
    candidates, doubts = _loaded_libraries(options, how)
    registry, knows_all = _Registry(options), not doubts
    present: dict[str, dict[str, None]] = {}  # the names of the registered ops, by domain
    for op in (op for library in candidates for op in library.ops):
        if op.name and registry.has(op):
            present.setdefault(op.domain, {})[op.name] = None
    owners = {domain: _owners(domain, present, candidates, registry, knows_all) for domain in present}
    _settle(owners)
    paths = list(dict.fromkeys(_path(each) for libraries in owners.values() for each in libraries))
    probed = dict(zip(paths, resolve(paths, how.for_loaded(probe=how.probe)), strict=True))

    ops = []
    for domain, names in present.items():
        libraries = [probed[_path(each)] for each in owners[domain]]
        unexplained = []
        for name in names:
            versions = [each for library in libraries if (each := library.get(domain, name))]
            if versions:
                ops.append(_common_part(versions))
            else:
                unexplained.append(qualify(domain, name))
        if len(libraries) > 1:
            doubts.append(
                f"The options have the domain '{domain}' from {' or '.join(map(_path, libraries))}, and ONNX"
                f" Runtime does not show from which. Only what those agree on is listed. {_GIVE_LIBRARY}"
            )
        if unexplained:
            doubts.append(
                f"The options have {some(unexplained)}, but not as a library in this process was seen to"
                f" register that, so it is left out. {_GIVE_LIBRARY}"
            )
    return RegisteredOps(ops, doubts)


def _path(library: Library) -> str:
    assert library.path
    return library.path


def _require_usable(options: SessionOptions) -> None:
    """Raise if no model loads with the options. Every refusal of a node would then be for that reason."""
    if isinstance(message := read_with(options, unrelated_model()), str):
        remedy = ""
        if failure_kind(message) is FailureKind.DUPLICATE_DOMAIN:
            remedy = "Make new options, and register only one library for each domain, once."
        raise InputError(f"No model loads with these session options: {tidy(message)}", remedy)


def _loaded_libraries(options: SessionOptions, how: ScanOptions) -> tuple[Sequence[Library], list[str]]:
    """Scan the op libraries in this process, without probing. Also says which could not be scanned."""
    system.require_core("Listing the ops of session options")
    # A plugin's ops come with its provider.
    entries = (ENTRY, PLUGIN_ENTRY) if getattr(options, "has_providers", bool)() else (ENTRY,)
    # A library that only links an op library also has its entry point.
    paths = [
        path for entry in entries for path in system.loaded_libraries(entry) if entry in exports_of(path)
    ]
    scanned = scan_each(sorted(paths), how.for_loaded(probe=False))
    lacking = "If it is registered on the options, its ops are missing from the list."
    doubts = [
        f"{failure.name} is loaded in this process, and cannot be scanned. {lacking} {failure.error.cause}"
        f" {failure.error.remedy}"
        for failure in scanned.failures
    ]
    doubts += [
        f"{path} has been {'replaced' if os.path.exists(path) else 'removed'} since this process loaded it."
        f" {lacking}"
        for entry in entries
        for path in system.replaced_libraries(entry)
    ]
    return scanned, doubts


def _owners(
    domain: str,
    present: dict[str, dict[str, None]],
    candidates: Sequence[Library],
    registry: _Registry,
    knows_all: bool,
) -> list[Library]:
    """Find the libraries that may have registered the domain. Only one has, or no model would load.

    `knows_all` says that every op library in the process is among the candidates.
    """

    def is_present(op: Op) -> bool:
        return op.name in present.get(op.domain, ())

    def own(library: Library) -> list[Op]:
        return [op for op in library.ops if op.domain == domain and is_present(op)]

    def is_whole(library: Library) -> bool:
        return all(is_present(op) for op in library.ops if op.name)

    fitting = [each for each in candidates if own(each) and all(map(registry.has_counts_of, own(each)))]
    covering = [each for each in fitting if len(own(each)) == len(present[domain])]
    # A library may register other ops here than in a scan, so one that fits in part is the last choice.
    owners = list(filter(is_whole, covering)) or ((covering or fitting) if knows_all else [])
    for name in present[domain]:
        rivals = [op for library in owners if (op := library.get(domain, name))]
        for trial in dict.fromkeys(_telling_trials(rivals, may_fit=knows_all)):
            owners = [
                each
                for each in owners
                if (rival := each.get(domain, name)) is None or registry.agrees(rival, trial)
            ]
    return owners


def _settle(owners: dict[str, list[Library]]) -> None:
    """Narrow down each domain's possible owners by the others', for a library registers all its domains."""
    for domain, libraries in owners.items():
        consistent = [
            library
            for library in libraries
            if all(
                any(library is each for each in owners[other]) for other in library.domains if other in owners
            )
        ]
        owners[domain] = consistent or libraries
    certain = {_path(libraries[0]) for libraries in owners.values() if len(libraries) == 1}
    for domain, libraries in owners.items():
        owners[domain] = [library for library in libraries if _path(library) in certain] or libraries


def _common_part(versions: Sequence[Op]) -> Op:
    """Describe an op that is one of `versions` by what they agree on. It then has no `origin`."""
    first, *others = versions
    if not others:
        return first

    def parameters(sides: Sequence[Sequence[Parameter]]) -> Named[Parameter]:
        return Named(
            alike[0]
            if len({(each.types, each.option) for each in alike}) == 1
            else replace(alike[0], types=())
            for alike in zip(*sides, strict=False)
        )

    attributes = [each for each in first.attributes if all(each in tuple(op.attributes) for op in others)]
    is_complete = all(op.attributes_complete and len(op.attributes) == len(attributes) for op in versions)
    shared = set.intersection(*({str(kernel) for kernel in op.kernels} for op in versions))
    has_shape_function = {op.has_shape_function for op in versions}
    return Op(
        first.domain,
        first.name,
        max(op.since_version for op in versions),
        parameters([op.inputs for op in versions]),
        parameters([op.outputs for op in versions]),
        Named(attributes),
        is_complete,
        None if is_complete else "it is not known which library the op comes from",
        tuple(kernel for kernel in first.kernels if str(kernel) in shared),
        has_shape_function.pop() if len(has_shape_function) == 1 else None,
    )
