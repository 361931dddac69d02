"""Checking a node against its op: the signature, the kernel that ORT would choose, and the attributes."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from ortintrospect._analysis import Inferred, NodeSpec, Step, Values, standard, type_names
from ortintrospect._features.check import attributes
from ortintrospect._features.check.op_code import Omissions, OpCode
from ortintrospect._lint import (
    Problem,
    check_rules as rules,
    describe_types,
    foreign_export,
    foreign_runners,
    misfit_problem,
    type_not_taken,
)
from ortintrospect._model import Model
from ortintrospect._process import NodeNames
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import arity, kernels, needs, releases
from ortintrospect._util import ANY, some
from ortintrospect.schema import BUILTIN, CPU, Kernel, Op
from ortintrospect.values import TensorType

_REMOTE = "AzureExecutionProvider"  # in most builds, and takes no node
_REMOVABLE = ("Identity", "Dropout")  # ORT drops these before it looks for kernels


class NodeChecks:
    """Finds the problems of one model's nodes. Nodes that agree in all that counts are checked once."""

    def __init__(
        self,
        model: Model,
        catalog: Catalog,
        providers: Sequence[str],
        code: OpCode | None,
        omissions: Omissions | None,
    ) -> None:
        self._model, self._catalog, self._providers = model, catalog, providers
        self._code, self._omissions = code, omissions
        self._of_op: dict[tuple[str, str], list[Problem]] = {}
        self._of_builtin: dict[Hashable, list[Problem]] = {}
        self._from_code: dict[Hashable, list[Problem]] = {}
        self._from_scan: dict[Hashable, list[Problem]] = {}
        listed = {_REMOTE, *kernels.listed_providers(catalog.builtins)}
        self._unlisted = tuple(name for name in providers if name not in listed)
        self.needed_providers: set[str] = set()  # those whose kernels the nodes get
        self.expanded: set[str] = set()  # the ops without a kernel here, which ORT replaces by their bodies

    def problems(self, step: Step) -> list[Problem]:
        """Check a node of a built-in or custom op."""
        assert step.inferred
        op = step.inferred.op
        if (key := (op.domain, op.name)) not in self._of_op:
            self._of_op[key] = list(self._op_problems(op))
        check = self._builtin_node if op.origin == BUILTIN else self._custom_node
        return self._of_op[key] + check(step, step.inferred)

    def _op_problems(self, op: Op) -> Iterator[Problem]:
        """Find what is wrong with every node of the op."""
        opset, functions = self._model.opsets.get(op.domain), self._model.functions
        if opset is None and not any(op.domain in function.opsets for function in functions):
            message = f"The model does not import the domain {op.domain or 'ai.onnx'}."
            yield Problem(rules.MISSING_OPSET_IMPORT, message)
        if op.deprecated:
            remedy = f"Replace the op, or import an opset below {op.since_version}."
            yield Problem(rules.OP_NOT_IN_OPSET, f"It is deprecated from opset {op.since_version}.", remedy)
        if any((function.domain, function.name) == (op.domain, op.name) for function in functions):
            owner = "ONNX Runtime" if op.origin == BUILTIN else op.origin
            message = f"The op of {owner} hides the model's function of this name."
            yield Problem(rules.FUNCTION_HIDDEN, message)
        if op.origin != BUILTIN and self._catalog.versions(op.domain, op.name)[-1].origin == BUILTIN:
            yield Problem(rules.BUILTIN_REPLACED, f"The op of {op.origin} replaces the built-in one.")

    def _builtin_node(self, step: Step, inferred: Inferred) -> list[Problem]:
        """Check a built-in node. Nearly all its problems follow from types alone, and are found once."""
        op, spec, outputs = inferred.op, step.spec, step.output_types
        key = (
            op.domain,
            op.name,
            *map(type_names, (spec.inputs, spec.outputs, outputs)),
            tuple(inferred.types),
            tuple([(each.name, each.type) for each in spec.attributes]),
        )
        if key not in self._of_builtin:
            problems = [misfit_problem(step, misfit) for misfit in step.misfits]
            problems = problems or list(_declared_otherwise(spec.outputs, inferred.types))
            if not problems and not op.deprecated and not self._catalog.kernels_unknown:
                problems += self._builtin_kernel(op, spec.inputs, outputs)
            self._of_builtin[key] = [*problems, *attributes.of_builtin(op, spec)]
        if self._providers[0] != CPU:
            return self._of_builtin[key]
        return [*self._of_builtin[key], *attributes.refused_on_cpu(op, spec, self._catalog.release)]

    def _builtin_kernel(self, op: Op, inputs: Values, outputs: Values) -> list[Problem]:
        if kernel := kernels.choose_with_casts(op, self._providers, inputs, outputs):
            self.needed_providers.add(kernel.provider)
            return []
        # ORT has the schemas of some TensorRT plugins.
        if not op.kernels and (origin := foreign_export(op.domain, op.name)):
            unknown = foreign_runners(op.domain, op.name, self._providers)
            return [Problem(rules.NO_KERNEL, *origin, sure=not self._unlisted, unknown_providers=unknown)]
        is_standard = standard.is_standard(op)
        if is_standard and standard.has_body(op):
            self.expanded.add(op.qualified_name)
            return []
        sure = is_standard and not self._unlisted and op.name not in _REMOVABLE
        problem = _no_kernel(op, self._providers, inputs, outputs)
        return [replace(problem, sure=sure, unknown_providers=self._unlisted)]

    def _custom_node(self, step: Step, inferred: Inferred) -> list[Problem]:
        """Check a custom node with the op's own code if that may run, and otherwise against the scan."""
        op, spec, node = inferred.op, step.spec, step.node
        if (known := self._from_code.get((inferred, spec))) is not None:
            return known
        if (self._code and self._code.may_run(op)) or (self._omissions and self._omissions.may_run(op)):
            # ORT renames the nodes and values of a function.
            names = None if step.scope.is_inlined else NodeNames(node.name, node.inputs, node.outputs)
            problems = self._custom_problems(step, inferred, names)
            if not (self._code and op.qualified_name in self._code.name_readers):
                self._from_code[inferred, spec] = problems
            return problems
        # Of a node's values, the scan judges only strings.
        outline = [(a.name, a.type, a.held if a.type == "string" else None) for a in spec.attributes]
        if (key := (inferred, spec.inputs, spec.outputs, *outline)) not in self._from_scan:
            self._from_scan[key] = self._custom_problems(step, inferred, None)
        return self._from_scan[key]

    def _custom_problems(self, step: Step, inferred: Inferred, names: NodeNames | None) -> list[Problem]:
        op, spec, release = inferred.op, step.spec, self._catalog.release
        problems = [misfit_problem(step, each) for each in step.misfits] or [*_blank_input(op, spec, release)]
        if not problems and inferred.no_kernel_takes_inputs:
            problems = [_no_kernel(op, self._providers, spec.inputs, ())]
        if problems:
            return [*problems, *attributes.from_scan(op, None, spec)]

        code = self._code if self._code and self._code.admit(op) else None
        problems += code.shape_problems(op, spec, inferred.answer) if code else ()
        problems += _untyped_outputs(spec.outputs, inferred.types)
        outputs, types = step.output_types, [None if kind == ANY else kind for kind in inferred.types]
        conflicts = [*_declared_otherwise(spec.outputs, types)] or [*_outputs_not_taken(op, outputs, release)]
        kernel = kernels.choose_with_casts(op, self._providers, spec.inputs, outputs)
        if conflicts or not kernel:
            conflicts = list(_unreachable_kernel(op, self._providers, spec, types)) or conflicts
        if kernel:
            self.needed_providers.add(kernel.provider)
            problems += self._struct_too_new(op, kernel)
            problems += self._for_another_opset(op, kernel)
            problems += self._left_on_the_cpu(op, kernel)
            problems += self._omissions.problems(op, kernel, spec) if self._omissions else ()
        elif not conflicts:
            problems.append(_no_kernel(op, self._providers, spec.inputs, outputs))
        if kernel and code:
            problems += code.constructor_problems(op, kernel, step, names)
        else:
            problems += attributes.from_scan(op, kernel, spec)
        return [*conflicts, *problems, *attributes.uninitialised(op, spec)]

    def _struct_too_new(self, op: Op, kernel: Kernel) -> Iterator[Problem]:
        """Find an op.version that this release refuses.

        A library that adapts its op.version to the host has shown that in its oldest release.
        """
        release, version = self._catalog.release, kernel.struct_version or 0
        if version <= release or release >= releases.TOLERATES_NEWER_OPS:
            return
        need = needs.of_library(next(each for each in self._catalog.libraries if each.name == op.origin))
        if need and need.release >= min(version, releases.TOLERATES_NEWER_OPS):
            message = f"The kernel has op.version {version}, which ONNX Runtime 1.{release} refuses."
            yield Problem(rules.NO_KERNEL, message, "Upgrade ONNX Runtime.")

    def _left_on_the_cpu(self, op: Op, kernel: Kernel) -> Iterator[Problem]:
        wanted = self._providers[0]
        if kernel.provider != CPU or wanted == CPU:
            return
        if op.providers == (CPU,):
            has = "only a CPU kernel"
        else:
            has = f"no kernel {'of these types ' if wanted in op.providers else ''}for {wanted}"
        message = f"The op has {has}, so the node runs on the CPU and not on {wanted}."
        remedy = f"If speed matters here, cast the values to the types of a kernel for {wanted}."
        yield Problem(rules.CPU_KERNEL_ONLY, message, remedy if wanted in op.providers else None)

    def _for_another_opset(self, op: Op, kernel: Kernel) -> Iterator[Problem]:
        """Find that the kernel which will run was written for other opsets than the model's."""
        if (opset := self._model.opsets.get(op.domain)) is None:
            return
        same = (kernel.provider, kernel.inputs, kernel.outputs)
        newer = [
            other
            for other in op.kernels
            if (other.provider, other.inputs, other.outputs) == same
            and kernel.start_version < other.start_version <= opset <= (other.end_version or opset)
        ]
        if newer or (kernel.end_version is not None and opset > kernel.end_version):
            message = f"The model imports opset {opset}, and the kernel for opset {kernel.opsets} will run"
            message += f", not the one for {newer[0].opsets}." if newer else "."
            remedy = f"If that kernel computes what the model means, import opset {kernel.start_version}."
            if newer:
                remedy = "Have the library's maker give the newer kernel a name or a domain of its own."
            yield Problem(rules.KERNEL_VERSION, message, remedy)


def _blank_input(op: Op, spec: NodeSpec, release: int) -> Iterator[Problem]:
    """Find a blank input that crashes this release when it calls the op's shape function."""
    if op.has_shape_function and None in spec.inputs and release < releases.SHAPE_FUNCTION_TAKES_BLANKS:
        message = (
            f'Input {spec.inputs.index(None)} is "", and the op has a shape function. That crashes'
            f" ONNX Runtime before 1.{releases.SHAPE_FUNCTION_TAKES_BLANKS}."
        )
        remedy = "Upgrade ONNX Runtime, give the input, or end the node's list of inputs before it."
        yield Problem(rules.BLANK_INPUT, message, remedy)


def _untyped_outputs(declared: Values, types: Sequence[str | None]) -> Iterator[Problem]:
    for index, (value, kind) in enumerate(zip(declared, types, strict=True)):
        if kind == ANY and value and not value.type:
            message = f"The type of output {index} cannot be inferred, and the model does not declare it."
            yield Problem(rules.UNTYPED_VALUE, message)


def _declared_otherwise(declared: Values, types: Sequence[str | None]) -> Iterator[Problem]:
    """Find the outputs that are declared with another type than the op gives."""
    for index, (value, kind) in enumerate(zip(declared, types, strict=True)):
        if value and value.type and kind and value.type != kind:
            message = f"Output {index} is declared as {value.type}, and the op gives {kind}."
            yield Problem(rules.WRONG_TYPE, message, f"Declare it as {kind}.")


def _outputs_not_taken(op: Op, outputs: Values, release: int) -> Iterator[Problem]:
    """Find the untyped outputs that have a type which this release does not count as "any"."""
    for index, parameter, value in arity.paired(op.outputs, outputs):
        if value.type and ANY in parameter.types and not kernels.allows(parameter.types, value.type, release):
            yield type_not_taken("output", index, value.type, parameter)


def _unreachable_kernel(
    op: Op, providers: Sequence[str], spec: NodeSpec, types: Sequence[str | None]
) -> Iterator[Problem]:
    """Find the overload that the node was meant for, if ORT infers other output `types` than that has."""
    if not all(value is None or value.type for value in spec.inputs):
        return
    given = [value and TensorType(kind) for value, kind in zip(spec.outputs, types, strict=True)]
    meant = kernels.choose(op, providers, spec.inputs, spec.outputs)
    if meant is None or kernels.takes(op, meant, (), given):
        return
    source = (
        "its first kernel's shape function"
        if op.has_shape_function
        else "the first kernel that takes the inputs"
    )
    message = (
        f"Kernel {op.kernels.index(meant)}, {meant}, is for this node, but cannot be reached: ONNX Runtime"
        f" takes the output types from {source}, which gives {describe_types(spec.inputs, tuple(given))}."
    )
    is_declared = any(_declared_otherwise(spec.outputs, types))
    remedy = (
        "Have the library's maker give the kernel a name of its own, or a shape function that chooses it."
    )
    yield Problem(rules.WRONG_TYPE if is_declared else rules.NO_KERNEL, message, remedy)


def _no_kernel(op: Op, providers: Sequence[str], inputs: Values, outputs: Values) -> Problem:
    """Say why no kernel serves the node."""
    fitting = [kernel for kernel in op.kernels if kernels.takes(op, kernel, inputs, outputs)]
    if elsewhere := list(dict.fromkeys(k.provider for k in fitting if kernels.serves(op, k))):
        message = f"Its kernel is for {some(elsewhere)}, and the session would have {some(providers)}."
        remedy = "Add the provider, from a build or a plugin that has it. `--provider` checks for one."
        return Problem(rules.NO_KERNEL, message, remedy)
    if fitting:
        message = (
            f"The kernel for these types is for opset {fitting[0].opsets}, but ONNX Runtime looks only for"
            f" one of opset {op.since_version}, where the op's first kernel starts."
        )
        return Problem(rules.NO_KERNEL, message, "Give all kernels of the op one start version.")
    if not op.kernels and not standard.is_standard(op):
        remedy = "Use a provider that has the op, such as CUDA, or export the model without it."
        return Problem(rules.NO_KERNEL, f"The op has no kernel for {some(providers)}.", remedy)
    if not op.kernels:
        message = f"ONNX Runtime has no kernel for version {op.since_version} of the op."
        return Problem(
            rules.NO_KERNEL, message, "Export the model for another opset, or upgrade ONNX Runtime."
        )
    message = f"No kernel takes {describe_types(inputs, outputs)}."
    if op.origin != BUILTIN:
        listed = (describe_types(kernels.as_types(k.inputs), kernels.as_types(k.outputs)) for k in op.kernels)
        message += f" There are kernels for {some(dict.fromkeys(listed), 6)}."
    return Problem(rules.NO_KERNEL, message)
