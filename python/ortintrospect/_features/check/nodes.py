"""The verdict on one use of an op: its problems, and what its outputs will be."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ortintrospect._features.check import attributes, signatures, standard
from ortintrospect._features.check.names import exporter
from ortintrospect._features.check.observer import Observer
from ortintrospect._features.check.omissions import Omissions
from ortintrospect._features.check.uses import UNKNOWN, NodeSpec, Values
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import Model, Node
from ortintrospect._process import NodeNames
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import arity, kernels, needs, releases
from ortintrospect._util import ANY
from ortintrospect.schema import BUILTIN, CPU, Kernel, Op
from ortintrospect.values import TensorType

_REMOTE = "AzureExecutionProvider"  # in most builds, and takes no node
_REMOVABLE = ("Identity", "Dropout")  # ORT drops these before it looks for kernels


class NodeVerdict(NamedTuple):
    problems: tuple[Problem, ...]
    outputs: Values
    sources: tuple[int | None, ...] = ()  # for each output of a built-in op, the input that gives its type


class _TypeVerdict(NamedTuple):
    """The part of a built-in op's `NodeVerdict` that holds whatever the shapes."""

    problems: tuple[Problem, ...]
    types: Sequence[str | None]  # of the outputs, as the op gives them
    sources: tuple[int | None, ...] = ()


class NodeChecker:
    """`providers` are in order of preference. `observer` is None where no op's code is to run."""

    def __init__(
        self,
        model: Model,
        catalog: Catalog,
        providers: Sequence[str],
        observer: Observer | None,
        omissions: Omissions | None = None,
    ) -> None:
        self._omissions = omissions
        self._model, self._catalog, self._providers, self._observer = model, catalog, providers, observer
        self._by_types: dict[Hashable, _TypeVerdict] = {}
        self._inferences: dict[Hashable, Values | None] = {}
        self._observed: dict[Hashable, NodeVerdict] = {}
        self._scanned: dict[Hashable, NodeVerdict] = {}
        self.needed_providers: dict[str, None] = {}
        listed = {kernel.provider for op in catalog.builtins for kernel in op.kernels}
        self._knows_kernels = listed.issuperset(set(providers) - {_REMOTE})
        # Shapes cost the import of onnx, and only a custom op's shape function has a use for them.
        self.follows_shapes = observer is not None and any(
            op.source and op.has_shape_function and model.uses(op)
            for library in catalog.libraries
            for op in library.ops
        )

    def verdict(self, op: Op, use: NodeSpec, node: Node | None = None) -> NodeVerdict:
        """`node` is None in a function, whose nodes and values ONNX Runtime renames."""
        return self._builtin_verdict(op, use) if op.origin == BUILTIN else self._custom_verdict(op, use, node)

    def _builtin_verdict(self, op: Op, use: NodeSpec) -> NodeVerdict:
        """Its problems follow from types alone, so uses that differ in shapes or values share them."""
        inferred = self._inferred(op, use) if self.follows_shapes else None
        key = (
            op.domain,
            op.name,
            _types(use.inputs),
            _types(use.outputs),
            inferred and _types(inferred),
            tuple([(each.name, each.type) for each in use.attributes]),
            signatures.named_type(op, use),
        )
        if (known := self._by_types.get(key)) is None:
            known = self._by_types[key] = self._builtin(op, use, inferred)
        return NodeVerdict(known.problems, _merged(use.outputs, known.types, inferred), known.sources)

    def _inferred(self, op: Op, use: NodeSpec) -> Values | None:
        """What the standard infers, for a node that fits its op and leaves something to infer."""
        if all(map(_is_settled, use.outputs)):
            return None
        key = (op.domain, op.name, standard.seen_by_inference(op, use))
        try:
            return self._inferences[key]
        except KeyError:
            found = self._inferences[key] = None if self._mismatches(op, use) else standard.infer(op, use)
            return found

    def _custom_verdict(self, op: Op, use: NodeSpec, node: Node | None) -> NodeVerdict:
        key = (op.domain, op.name, use)
        if (known := self._observed.get(key)) is not None:
            return known
        if not self._may_run_code(op):
            return self._scanned_verdict(op, use)
        known = self._custom(op, use, NodeNames(node.name, node.inputs, node.outputs) if node else None)
        if not (self._observer and op.qualified_name in self._observer.name_readers):
            self._observed[key] = known
        return known

    def _may_run_code(self, op: Op) -> bool:
        if self._observer and self._observer.would_admit(op):
            return True
        return self._omissions is not None and self._omissions.may_run(op)

    def _scanned_verdict(self, op: Op, use: NodeSpec) -> NodeVerdict:
        """Of a node's values, the scan judges only strings."""
        outline = [(a.name, a.type, a.held if a.type == "string" else None) for a in use.attributes]
        key = (op.domain, op.name, use.inputs, use.outputs, *outline)
        if (known := self._scanned.get(key)) is None:
            known = self._scanned[key] = self._custom(op, use, None)
        return known

    def _builtin(self, op: Op, use: NodeSpec, inferred: Values | None) -> _TypeVerdict:
        named = list(attributes.of_builtin(op, use))
        if problems := self._mismatches(op, use):
            return _TypeVerdict((*problems, *named), [None] * len(use.outputs))
        types = signatures.builtin_outputs(op, use)
        problems = list(signatures.output_types(use.outputs, types))
        if not problems and not op.deprecated and not self._catalog.kernels_unknown:
            problems += self._builtin_kernel(op, use.inputs, _merged(use.outputs, types, inferred))
        return _TypeVerdict((*problems, *named), types, tuple(signatures.sources(op, use)))

    def _builtin_kernel(self, op: Op, inputs: Values, outputs: Values) -> list[Problem]:
        if kernel := kernels.choose_with_casts(op, self._providers, inputs, outputs):
            self.needed_providers[kernel.provider] = None
            return []
        if not op.kernels and (origin := exporter(op.domain, op.name)):  # ORT has schemas for some plugins
            return [Problem(rules.NO_KERNEL, *origin, sure=self._knows_kernels)]
        is_standard = standard.is_standard(op)
        if is_standard and standard.has_body(op):
            return []
        sure = is_standard and self._knows_kernels and op.name not in _REMOVABLE
        return [replace(signatures.no_kernel(op, self._providers, inputs, outputs), sure=sure)]

    def _mismatches(self, op: Op, use: NodeSpec) -> list[Problem]:
        release = self._catalog.release
        return list(signatures.wrong_arity(op, use, release)) or list(
            signatures.input_types(op, use.inputs, release)
        )

    def _custom(self, op: Op, use: NodeSpec, names: NodeNames | None) -> NodeVerdict:
        release = self._catalog.release
        op = needs.as_registered(op, release)
        problems = self._mismatches(op, use) or list(signatures.beyond_release(op, use, release))
        types = None if problems else kernels.infer_output_types(op, use.inputs, len(use.outputs), release)
        if types is None:
            problems = problems or [signatures.no_kernel(op, self._providers, use.inputs, ())]
            return NodeVerdict((*problems, *attributes.from_scan(op, None, use)), use.outputs)
        observer = self._observer if self._observer and self._observer.admit(op) else None
        inferred, problems = observer.shapes(op, use) if observer else (None, [])
        if op.has_shape_function and release >= releases.SHAPE_FUNCTION_SETS_TYPES:
            types = with_shape_function(op, types, inferred, release)
        problems += _settle_open_types(use, types)
        conflicts = list(signatures.output_types(use.outputs, types))
        outputs = _merged(
            use.outputs, types, inferred and tuple(v and TensorType(None, v.shape) for v in inferred)
        )
        conflicts = conflicts or list(signatures.untaken_outputs(op, outputs, release))
        kernel = kernels.choose_with_casts(op, self._providers, use.inputs, outputs)
        if conflicts or not kernel:
            conflicts = list(signatures.unreachable(op, self._providers, use, types)) or conflicts
        if kernel:
            self.needed_providers[kernel.provider] = None
            problems += self._struct_version(op, kernel)
            problems += self._version(op, kernel)
            problems += self._on_the_cpu(op, kernel)
            problems += self._omissions.problems(op, kernel, use) if self._omissions else ()
        elif not conflicts:
            problems.append(signatures.no_kernel(op, self._providers, use.inputs, outputs))
        if kernel and observer:
            problems += observer.construction(op, kernel, use, outputs, names)
        else:
            problems += attributes.from_scan(op, kernel, use)
        return NodeVerdict((*conflicts, *problems, *attributes.uninitialised(op, use)), outputs)

    def _struct_version(self, op: Op, kernel: Kernel) -> list[Problem]:
        """A library that adapts its op.version to the host has shown that in its oldest release."""
        release, version = self._catalog.release, kernel.struct_version or 0
        if version <= release or release >= releases.TOLERATES_NEWER_OPS:
            return []
        library = next(each for each in self._catalog.libraries if each.name == op.origin)
        if not (need := needs.of_library(library)) or need.release < min(
            version, releases.TOLERATES_NEWER_OPS
        ):
            return []
        message = f"The kernel has op.version {version}, which ONNX Runtime 1.{release} refuses."
        return [Problem(rules.NO_KERNEL, message, "Upgrade ONNX Runtime.")]

    def _on_the_cpu(self, op: Op, kernel: Kernel) -> list[Problem]:
        wanted = self._providers[0]
        if kernel.provider != CPU or wanted == CPU:
            return []
        lack = (
            f"no kernel of these types for {wanted}" if wanted in op.providers else f"no kernel for {wanted}"
        )
        has = "only a CPU kernel" if op.providers == (CPU,) else lack
        return [
            Problem(
                rules.CPU_KERNEL_ONLY, f"The op has {has}, so the node runs on the CPU and not on {wanted}."
            )
        ]

    def _version(self, op: Op, kernel: Kernel) -> list[Problem]:
        if (opset := self._model.opsets.get(op.domain)) is None:
            return []
        same = (kernel.provider, kernel.inputs, kernel.outputs)
        newer = [
            other
            for other in op.kernels
            if (other.provider, other.inputs, other.outputs) == same
            and kernel.start_version < other.start_version <= opset <= (other.end_version or opset)
        ]
        if not newer and (kernel.end_version is None or opset <= kernel.end_version):
            return []
        message = f"The model imports opset {opset}, and the kernel for opset {kernel.opsets} will run"
        message += f", not the one for {newer[0].opsets}." if newer else "."
        return [Problem(rules.KERNEL_VERSION, message)]


def with_shape_function(
    op: Op, types: list[str | None], inferred: Values | None, release: int
) -> list[str | None]:
    """The type that it sets replaces the inferred one. If it was not run, an open type is unknown."""
    found = list(types)
    for index in range(len(types)):
        if not kernels.is_open(arity.at(op.outputs, index)):
            continue
        if inferred is None:
            found[index] = None
        elif index < len(inferred) and (given := inferred[index]) and given.type:
            found[index] = needs.type_as_registered(given.type, release)
    return found


def _settle_open_types(use: NodeSpec, types: list[str | None]) -> list[Problem]:
    """An output whose type nothing infers takes the declared one."""
    problems = []
    for index, declared in enumerate(use.outputs):
        if types[index] == ANY:
            types[index] = None
            if declared and not declared.type:
                message = f"The type of output {index} cannot be inferred, and the model does not declare it."
                problems.append(Problem(rules.UNTYPED_VALUE, message))
    return problems


def _types(values: Values) -> tuple[str | None, ...]:
    """None for a value that is left out, and "" for an unknown type."""
    return tuple([None if value is None else value.type or "" for value in values])


def _is_settled(declared: TensorType | None) -> bool:
    return declared is None or (declared.type is not None and declared.shape is not None)


def _merged(declared: Values, types: Sequence[str | None], inferred: Values | None) -> Values:
    """After a conflict, later nodes are judged by the declared type, so that one mistake is one finding."""
    found: list[TensorType | None] = []
    for index, value in enumerate(declared):
        if value is None or _is_settled(value):
            found.append(value)
            continue
        given = (inferred[index] if inferred and index < len(inferred) else None) or UNKNOWN
        shape = given.shape if value.shape is None else value.shape
        found.append(TensorType(value.type or types[index] or given.type, shape))
    return tuple(found)
