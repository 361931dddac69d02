"""Which op a node's name means to ORT and, if none, what its author may have meant."""

from collections.abc import Iterator

from ortintrospect._binary import is_same_name
from ortintrospect._features.check import standard
from ortintrospect._features.check.suppliers import Suppliers
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import Model, is_standard_domain, model_stamp, stamps
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import opsets_with_op
from ortintrospect._util import near, some
from ortintrospect.library import Library
from ortintrospect.schema import BUILTIN, Op, qualify

_SUGGESTIONS = 200  # A search for near names is slow, and a model may have any number of unknown ops.

_TENSORRT = (
    "It looks like a TensorRT plugin, which only TensorrtExecutionProvider can run.",
    "Export the model for ONNX Runtime, or load it with that provider and the plugin.",
)
_PYTORCH = (
    "It looks like a PyTorch op that the exporter did not translate.",
    "Export the model again, with a newer opset or a translation for this op and without fall-through.",
)


class Names:
    def __init__(self, model: Model, catalog: Catalog) -> None:
        self._model, self._catalog = model, catalog
        self._stamped = {op: name for name, ops in model_stamp(model).items() for op in ops}
        self._packages = stamps.read_packages(model.metadata)
        self._suppliers = Suppliers(model, catalog.libraries)
        self._suggested = 0
        self.wanted: set[str] = set()  # the given libraries that an unknown op seems to be meant for

    def op(self, domain: str, name: str) -> Op | None:
        """A function's nodes are inlined, so the model's imports decide for them too."""
        return self._catalog.get(domain, name, self._model.opsets.get(domain))

    def remarks(self, op: Op) -> Iterator[Problem]:
        """What is wrong with any use of an op that exists."""
        opset, functions = self._model.opsets.get(op.domain), self._model.functions
        if opset is None and not any(op.domain in function.opsets for function in functions):
            message = f"The model does not import the domain {op.domain or 'ai.onnx'}."
            yield Problem(rules.MISSING_OPSET_IMPORT, message)
        if op.deprecated:
            remedy = f"Replace the op, or import an opset below {op.since_version}."
            yield Problem(rules.OP_NOT_IN_OPSET, f"It is deprecated from opset {op.since_version}.", remedy)
        if any((function.domain, function.name) == (op.domain, op.name) for function in functions):
            owner = "ONNX Runtime" if op.origin == BUILTIN else op.origin
            yield Problem(
                rules.FUNCTION_HIDDEN, f"The op of {owner} hides the model's function of this name."
            )
        if op.origin != BUILTIN and self._catalog.versions(op.domain, op.name)[-1].origin == BUILTIN:
            yield Problem(rules.BUILTIN_REPLACED, f"The op of {op.origin} replaces the built-in one.")

    def unknown(self, domain: str, name: str, attributes: frozenset[str], overload: str = "") -> Problem:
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
        origin = exporter(domain, name, attributes) or self._newer_runtime(domain, name)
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
        """A package may rename its library from one version, or one Python, to the next."""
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
        if not is_standard_domain(domain):
            return None
        if (opset := standard.first_opset(domain, name)) is None:
            return None
        message = f"It came with opset {opset}, and ONNX Runtime {self._catalog.runtime_version} lacks it."
        return message, "Upgrade ONNX Runtime, or export the model for an older opset."

    def _near(self, qualified: str) -> str | None:
        self._suggested += 1
        if self._suggested > _SUGGESTIONS:
            return None
        similar = self._catalog.suggest(qualified)
        functions = (qualify(each.domain, each.name) for each in self._model.functions)
        bare = qualified.rpartition("::")[2].casefold()
        similar += [name for name in functions if name.rpartition("::")[2].casefold() == bare]
        same = [name for name in similar if name.rpartition("::")[2].casefold() == bare]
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


def exporter(domain: str, name: str, attributes: frozenset[str] = frozenset()) -> tuple[str, str] | None:
    """The marks that an export for another runtime leaves."""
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
