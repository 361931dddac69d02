"""Loading a library against the recording OrtApi, calling its entry point, and reading what it registered."""

import inspect
import os
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ortintrospect import _binary, _native, limits
from ortintrospect._process import KernelId, Registration
from ortintrospect._semantics import BRIDGE_ENTRY, PLUGIN_ENTRY, PLUGIN_EXIT, UNBOUNDED, entry_names
from ortintrospect._util import ANY, C_NAMES, Named, Source, decode, privacy, type_string
from ortintrospect._worker.journal import Journal, set_stage
from ortintrospect.errors import InputError, LimitError, RegistrationError, Stage
from ortintrospect.library import DomainObject, Factory, Fault, Library
from ortintrospect.schema import CPU, NOT_PROBED, Kernel, Op, Option, Parameter, Variadic, qualify

_OPTIONS: dict[int, Option] = {1: "optional", 2: "variadic"}  # by OrtCustomOpInputOutputCharacteristic
_MEMORY = {0: "default", -1: "cpu-output", -2: "cpu-input"}  # by OrtMemType
_UNUSED_BY_A_BRIDGE = ("CreateEp", "ReleaseEp")
_PYTHON_OPS_MODULE = "onnxruntime_extensions._ocos"


def import_modules(modules: Sequence[str]) -> None:
    """Import the modules that the user has named. The current folder is searched too, as by `python -m`."""
    if modules:
        sys.path.append(os.getcwd())
    for module in modules:
        set_stage(Stage.IMPORTING, module)
        try:
            __import__(module)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"Cannot import {module}: {type(error).__name__}: {error}.",
                "Give a module's name, without .py, that this Python can import from the current folder.",
            ) from None


class LoadedLibrary:
    """A library in this process. It alone knows addresses: everything else names a kernel by `KernelId`."""

    # Of the latest call of `register`
    registration: Registration
    addresses: dict[KernelId, int]  # in order of registration
    added_domains: list[int]
    journal: Journal  # since loading began
    variables: list[str]  # of the environment, that were read by then

    def __init__(self, source: Source) -> None:
        set_stage(Stage.LOADING)
        _native.start_recording()
        try:
            self._native = _native.Library(os.fsencode(source.path))
        except OSError as error:
            text = os.fsdecode(error.args[0])
            raise _binary.loader.explain_load_failure(source.path, text, source.entry) from None
        entries = [name for name in entry_names(source.entry) if self._exports(name)]
        if not entries:
            raise _binary.loader.explain_missing_entry(source.path, source.entry)
        self.entry = entries[0]
        self.source, self._given_source = source._replace(entry=self.entry), source

    def register(self, subject: str = "the library") -> Registration:
        """Call the entry point, and read the ops. `subject` names the library in errors."""
        set_stage(Stage.REGISTERING)
        earlier = _native.domains()
        failure, added, factories = self._native.register(os.fsencode(self.entry), self.entry == PLUGIN_ENTRY)
        known = _native.domains()
        made = [address for address in known if address not in earlier]
        if sum(len(known[address][2]) or 1 for address in made) > limits.OPS:
            raise LimitError(
                f"{subject} registers more than the limit of {limits.OPS:,} ops.",
                "Look for an endless loop in its entry point, or split the library.",
            )
        if failure:
            raise _explain_failure(subject, self.entry, *failure)
        reader, times = _OpReader(), Counter(added)
        for address in dict.fromkeys([*added, *made]):
            reader.read_domain(known.get(address), address, times[address])
        self.addresses, self.added_domains = reader.addresses, added
        self.journal = journal = Journal(_native.read_journal())
        self.variables = journal.lookups("variable")
        domain_names = {address: decode(name) for address, (name, _, _) in known.items()}
        library = Library(
            self._given_source.name,
            self._ops(reader.overloads),
            entry=self.entry,
            api_versions=tuple(sorted(map(int, journal.subjects("api")))),
            api_calls=tuple(sorted(journal.calls)),
            unanswered_calls=tuple(sorted(journal.subjects("unanswered"))),
            dependencies=tuple(os.path.basename(decode(name)) for name in self._native.needed()),
            domain_objects=tuple(reader.domains),
            factories=tuple(self._factory(each, domain_names) for each in factories),
            unlinked=tuple(map(os.path.basename, journal.subjects("unlinked"))),
            source=self._given_source,
        )
        self.registration = Registration(library, tuple(reader.faults), reader.twins)
        return self.registration

    def _exports(self, symbol: str) -> bool:
        return self._native.exports(os.fsencode(symbol))

    def _ops(self, overloads: dict[tuple[str, str], list[Kernel]]) -> tuple[Op, ...]:
        ops = (_merge(*name, kernels, self._given_source) for name, kernels in overloads.items())
        functions = _python_functions(self.source.path)
        return tuple(_with_function(op, functions[op.name]) if op.name in functions else op for op in ops)

    def _factory(self, fields: "_native.Factory", domain_names: dict[int, str]) -> Factory:
        name, vendor, version, api_version, addresses, missing = fields
        if self._exports(BRIDGE_ENTRY):
            missing = [callback for callback in missing if callback not in _UNUSED_BY_A_BRIDGE]
        if not self._exports(PLUGIN_EXIT):
            missing = [*missing, PLUGIN_EXIT]
        domains = tuple(domain_names[address] for address in addresses if address in domain_names)
        return Factory(_text(name), _text(vendor), _text(version), api_version, domains, tuple(missing))


def _explain_failure(subject: str, entry: str, thrown: bool, message: bytes) -> RegistrationError:
    what = "threw an exception" if thrown else "returned an error"
    remedy = "Remove the cause that the message names, or report it to the library's maker."
    journal = Journal(_native.read_journal())
    said = privacy.hide(
        decode(message)[: limits.MESSAGE_LENGTH], privacy.values_of(journal.lookups("variable"))
    )
    if unanswered := journal.subjects("unanswered"):
        remedy = (
            f"It called {', '.join(unanswered)}, which ortintrospect does not implement, so ONNX Runtime"
            " itself may accept it. Please report this."
        )
    error = RegistrationError(f"{entry} of {subject} {what}: {said}", remedy)
    error.unanswered = tuple(unanswered)
    return error


class _OpReader:
    """Reads the `OrtCustomOp`s of one domain after another, and notes those that cannot be read."""

    def __init__(self) -> None:
        self.overloads: dict[tuple[str, str], list[Kernel]] = {}  # by domain and name
        self.addresses: dict[KernelId, int] = {}
        self.twins: dict[KernelId, KernelId] = {}
        self.faults: list[Fault] = []
        self.domains: list[DomainObject] = []
        self._first_at: dict[int, KernelId] = {}

    def read_domain(
        self, domain: tuple[bytes, bool, list[int]] | None, address: int, times_added: int
    ) -> None:
        if domain is None:
            what = "was not made by CreateCustomOpDomain, or is gone" if address else "is null"
            self.faults.append(Fault("dangling", None, f"a domain that it added {what}"))
            return
        name, is_released, ops = domain
        if times_added and is_released:
            message = f"the domain '{decode(name)}' was released while the session options still hold it"
            self.faults.append(Fault("dangling", None, message))
        elif times_added:
            for place, op in enumerate(ops):
                self._read_op(op, name, place)
        if times_added or not is_released:
            self.domains.append(DomainObject(decode(name), len(ops), times_added))

    def _read_op(self, address: int, raw_domain: bytes, place: int) -> None:
        fields, domain = read_op(address, raw_domain), decode(raw_domain)
        name = _text(fields["name"])
        if name is None or "fault" in fields:
            kind, message = fields["fault"]
            op = None if name is None else qualify(domain, name)
            where = op or f"op {place} of the domain {domain!r}"
            self.faults.append(Fault(kind, op, f"{where}: {decode(message)}"))
            return
        overloads = self.overloads.setdefault((domain, name), [])
        kernel = KernelId(domain, name, len(overloads))
        overloads.append(_kernel(fields, domain_index=len(self.domains)))
        self.addresses[kernel] = address
        if (first := self._first_at.setdefault(address, kernel)) != kernel:
            self.twins[kernel] = first


def read_op(address: int, domain: bytes = b"") -> "_native.OpFields":
    """Call the functions by which the `OrtCustomOp` at `address` describes itself."""
    set_stage(Stage.READING_OPS)
    return _native.describe(address, domain, limits.PARAMETERS, limits.NAME_LENGTH)


def _text(raw: bytes | None) -> str | None:
    return None if raw is None else decode(raw)


def _kernel(fields: "_native.OpFields", domain_index: int) -> Kernel:
    input_types, input_options, variadic_input = fields["inputs"]
    output_types, output_options, variadic_output = fields["outputs"]
    return Kernel(
        provider=CPU if fields["provider"] is None else decode(fields["provider"]),
        inputs=tuple(type_string(number, C_NAMES) for number in input_types),
        outputs=tuple(type_string(number, C_NAMES) for number in output_types),
        start_version=1 if fields["start"] is None else fields["start"],
        end_version=None if fields["end"] == UNBOUNDED else fields["end"],
        struct_version=fields["version"],
        input_options=tuple(_OPTIONS.get(number, "single") for number in input_options),
        output_options=tuple(_OPTIONS.get(number, "single") for number in output_options),
        variadic_input=Variadic(*variadic_input) if variadic_input else None,
        variadic_output=Variadic(*variadic_output) if variadic_output else None,
        input_memory=tuple(_MEMORY.get(number, f"unknown:{number}") for number in fields["memory"]),
        may_inplace=tuple(fields["may_inplace"]),
        aliases=tuple(fields["aliases"]),
        callbacks=tuple(fields["callbacks"].split()),
        domain_index=domain_index,
    )


def _merge(domain: str, name: str, kernels: list[Kernel], source: Source) -> Op:
    """Make one op of its overloads, as ORT does: the first gives the schema, and the others add types."""
    first = kernels[0]
    return Op(
        domain,
        name,
        first.start_version,
        _parameters("Input", [k.inputs for k in kernels], first.input_options, first.variadic_input),
        _parameters("Output", [k.outputs for k in kernels], first.output_options, first.variadic_output),
        incomplete_reason=NOT_PROBED,
        kernels=tuple(kernels),
        has_shape_function="InferOutputShapeFn" in (first.callbacks or ()),
        origin=source.name,
        source=source,
    )


def _parameters(
    prefix: str, overloads: list[tuple[str, ...]], options: tuple[Option, ...], variadic: Variadic | None
) -> Named[Parameter]:
    parameters = []
    for index, option in enumerate(options):
        types = tuple(dict.fromkeys(each[index] for each in overloads if index < len(each)))
        types = (ANY,) if ANY in types else types
        name = f"{prefix}{index}"
        if option != "variadic":
            parameters.append(Parameter(name, types, option))
        elif variadic:
            parameters.append(Parameter(name, types, option, variadic.min_arity, variadic.homogeneous))
        else:  # ORT ignores a variadic mark on a struct too old to state its terms.
            parameters.append(Parameter(name, types))
    return Named(parameters)


def _python_functions(path: str) -> dict[str, object]:
    """Find the functions declared with `@onnx_op` by op name, if `path` is onnxruntime-extensions' library.

    That package has no public list of them.
    """
    functions = {}
    with suppress(AttributeError, KeyError, OSError):
        module = sys.modules[_PYTHON_OPS_MODULE]
        if os.path.samefile(module.get_library_path(), path):
            for declared in module.Opdef._odlist.values():
                functions[declared.op_type] = declared.body
    return functions


def _with_function(op: Op, function: object) -> Op:
    """Give a Python op its function's docstring, and name its inputs after the positional parameters."""
    names = []
    if callable(function):
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(function).parameters.values()
            names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    inputs = [replace(each, name=name) for each, name in zip(op.inputs, names, strict=False)]
    inputs += op.inputs[len(inputs) :]
    is_unique = len({each.name for each in inputs}) == len(inputs)
    doc = inspect.getdoc(function) if inspect.isroutine(function) else None
    return replace(op, inputs=Named(inputs) if is_unique else op.inputs, doc=doc or "")
