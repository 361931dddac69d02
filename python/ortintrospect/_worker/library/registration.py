"""Loading a library, calling its entry point and reading the ops that it registered."""

import os
import sys
from collections import Counter
from collections.abc import Sequence

from ortintrospect import _native, limits
from ortintrospect._process import (
    KernelId,
    OpFault,
    Parameters,
    PythonOp,
    RegisteredFactory,
    RegisteredKernel,
    Registration,
)
from ortintrospect._semantics import BRIDGE_ENTRY, PLUGIN_ENTRY, PLUGIN_EXIT, entry_names, releases
from ortintrospect._util import Source, decode, privacy
from ortintrospect._worker.library.journal import Journal
from ortintrospect._worker.stages import set_stage
from ortintrospect.errors import InputError, LimitError, RegistrationError, Stage

_UNUSED_BY_A_BRIDGE = ("CreateEp", "ReleaseEp")


def prepare(imports: Sequence[str]) -> None:
    _native.become_the_runtime()
    _native.pose_as(releases.NEWEST, 0, False)
    import_modules(imports)


def import_modules(modules: Sequence[str]) -> None:
    """The current folder is searched too, as by `python -m`."""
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
    addresses: dict[KernelId, int]
    added_domains: list[int]
    variables: list[str]  # of the environment, that were read by then

    def __init__(self, source: Source) -> None:
        set_stage(Stage.LOADING)
        _native.start_recording()
        try:
            self._native = _native.Library(os.fsencode(source.path))
        except OSError as error:
            from ortintrospect._binary import failures

            text = os.fsdecode(error.args[0])
            raise failures.explain_load_failure(source.path, text, source.entry) from None
        entries = [name for name in entry_names(source.entry) if self._native.exports(os.fsencode(name))]
        if not entries:
            from ortintrospect._binary import failures

            raise failures.explain_missing_entry(source.path, source.entry)
        self.source = source._replace(entry=entries[0])
        self._entry = entries[0]

    def register(self, subject: str = "the library") -> Registration:
        set_stage(Stage.REGISTERING)
        earlier = _native.domains()
        failure, added, factories = self._native.register(
            os.fsencode(self._entry), self._entry == PLUGIN_ENTRY
        )
        known = _native.domains()
        made = [address for address in known if address not in earlier]
        if sum(len(known[address][2]) or 1 for address in made) > limits.OPS:
            raise LimitError(
                f"{subject} registers more than the limit of {limits.OPS:,} ops.",
                "Look for an endless loop in its entry point, or split the library.",
            )
        if failure:
            raise _refusal(subject, self._entry, *failure)
        self.addresses, self.added_domains = {}, added
        reader, times = _OpReader(self.addresses), Counter(added)
        for address in dict.fromkeys([*added, *made]):
            reader.read_domain(known.get(address), address, times[address])
        described = []
        for name, vendor, version, api_version, domains, null in factories:
            names = tuple(decode(known[address][0]) for address in domains if address in known)
            described.append(
                RegisteredFactory(
                    _text(name), _text(vendor), _text(version), api_version, names, self._missing(null)
                )
            )
        journal = Journal(_native.read_journal())
        self.variables = journal.lookups("variable")
        self.registration = Registration(
            self._entry,
            reader.kernels,
            reader.faults,
            reader.domains,
            described,
            dependencies=[decode(name) for name in self._native.needed()],
            stubbed=(),
            api_versions=sorted(map(int, journal.subjects("api"))),
            asks_for_release=bool(journal.subjects("version")),
            calls=journal.calls,
            unanswered=journal.subjects("unanswered"),
            twins=reader.twins,
            unlinked=journal.subjects("unlinked"),
            python_ops=self._python_ops(),
        )
        return self.registration

    def _python_ops(self) -> dict[str, PythonOp]:
        if not self.source.imports:  # Nothing can have declared one, and `inspect` is slow to import.
            return {}
        from ortintrospect._worker.library.python_ops import python_ops

        return python_ops(self.source.path)

    def _missing(self, null_callbacks: list[str]) -> tuple[str, ...]:
        """What ORT would call for a factory, and not find."""
        if self._native.exports(BRIDGE_ENTRY.encode()):
            null_callbacks = [name for name in null_callbacks if name not in _UNUSED_BY_A_BRIDGE]
        if self._native.exports(PLUGIN_EXIT.encode()):
            return tuple(null_callbacks)
        return (*null_callbacks, PLUGIN_EXIT)


class _OpReader:
    def __init__(self, addresses: dict[KernelId, int]) -> None:
        self._addresses = addresses
        self._overloads: Counter[tuple[str, str]] = Counter()
        self.kernels: dict[KernelId, RegisteredKernel] = {}
        self._first_at: dict[int, KernelId] = {}
        self.twins: dict[KernelId, KernelId] = {}
        self.faults: list[OpFault] = []
        self.domains: list[tuple[str, int, int]] = []

    def read_domain(
        self, domain: tuple[bytes, bool, list[int]] | None, address: int, times_added: int
    ) -> None:
        if domain is None:
            what = "was not made by CreateCustomOpDomain, or is gone" if address else "is null"
            self.faults.append(OpFault("dangling", None, f"a domain that it added {what}"))
            return
        name, is_released, ops = domain
        if times_added and is_released:
            message = f"the domain '{decode(name)}' was released while the session options still hold it"
            self.faults.append(OpFault("dangling", None, message))
        elif times_added:
            for place, op in enumerate(ops):
                self._read_op(op, name, place)
        if times_added or not is_released:
            self.domains.append((decode(name), len(ops), times_added))

    def _read_op(self, address: int, raw_domain: bytes, place: int) -> None:
        read, domain = describe(address, raw_domain), decode(raw_domain)
        name = _text(read["name"])
        if name is None or "fault" in read:
            kind, message = read["fault"]
            op = f"{domain}::{name}" if domain and name is not None else name
            where = "" if op else f"op {place} of the domain {domain!r}: "
            self.faults.append(OpFault(kind, op, where + decode(message)))
            return
        kernel = KernelId(domain, name, self._overloads[domain, name])
        self._overloads[domain, name] += 1
        self._addresses[kernel] = address
        if (first := self._first_at.setdefault(address, kernel)) != kernel:
            self.twins[kernel] = first
        self.kernels[kernel] = RegisteredKernel(
            _text(read["provider"]),
            read["version"],
            Parameters(*read["inputs"]),
            Parameters(*read["outputs"]),
            read["memory"],
            read["start"],
            read["end"],
            tuple(read["may_inplace"]),
            tuple(read["aliases"]),
            tuple(read["callbacks"].split()),
            domain_index=len(self.domains),
        )


def describe(address: int, domain: bytes = b"") -> "_native.Description":
    set_stage(Stage.READING_OPS)
    return _native.describe(address, domain, limits.PARAMETERS, limits.NAME_LENGTH)


def _text(raw: bytes | None) -> str | None:
    return None if raw is None else decode(raw)


def _refusal(subject: str, entry: str, thrown: bool, message: bytes) -> RegistrationError:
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
