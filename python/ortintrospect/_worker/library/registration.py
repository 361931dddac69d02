"""Loading a library, calling its entry point and reading the ops that it registered."""

from __future__ import annotations

import os
import sys

from ortintrospect import _native, limits
from ortintrospect._protocol.library import Registration
from ortintrospect._semantics import releases
from ortintrospect._semantics.entry_points import ENTRY, PLUGIN_ENTRY
from ortintrospect._util.text import decode
from ortintrospect._worker import server as inside
from ortintrospect._worker.library import journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from ortintrospect.errors import Error


def prepare(path: str, imports: Sequence[str], stub_missing: bool) -> tuple[str, ...]:
    """All that comes before dlopen. Returns the dependencies that stand-ins replaced."""
    _native.become_the_runtime()
    _native.pose_as(releases.NEWEST, False)
    import_all(imports)
    if not stub_missing:
        return ()
    from ortintrospect._worker.library.stubs import load_stand_ins

    inside.stage("its dependencies were being replaced")
    return load_stand_ins(path)


def import_all(modules: Sequence[str]) -> None:
    """The current folder is searched too, as by `python -m`."""
    if modules:
        sys.path.append(os.getcwd())
    for module in modules:
        inside.stage(f"importing {module}")
        try:
            __import__(module)
        except (Exception, SystemExit) as error:
            from ortintrospect.errors import InputError

            raise InputError(
                f"Cannot import {module}: {type(error).__name__}: {error}.",
                "Give a module's name, without .py, that this Python can import from the current folder.",
            ) from None


def load(path: str, entry: str | None) -> tuple[_native.Library, str]:
    """The loaded library and the name of its entry point. The journal starts here."""
    inside.stage("loading")
    _native.start_recording()
    try:
        library = _native.Library(os.fsencode(path))
    except OSError as error:
        from ortintrospect._binary.diagnosis import explain_load_failure

        raise explain_load_failure(path, os.fsdecode(error.args[0]), entry) from None
    for name in (entry,) if entry else (ENTRY, PLUGIN_ENTRY):
        if library.exports(os.fsencode(name)):
            return library, name
    from ortintrospect._binary.diagnosis import explain_missing_entry

    raise explain_missing_entry(path, entry)


def register(library: _native.Library, entry: str, subject: str) -> Registration:
    inside.stage("registering its ops")
    earlier = _native.domains()
    failure, added, factories = library.register(os.fsencode(entry), entry == PLUGIN_ENTRY)
    known = _native.domains()
    _check_size(
        subject, sum(len(ops) or 1 for address, (_, _, ops) in known.items() if address not in earlier)
    )
    if failure:
        raise _refusal(subject, entry, *failure)
    result = Registration()
    result.entry, result.needed, result.added = entry, [*map(decode, library.needed())], added
    times = dict.fromkeys([*added, *(address for address in known if address not in earlier)], 0)
    for address in added:
        times[address] += 1
    for address, times_added in times.items():
        if address not in known:
            what = "is null" if not address else "was not made by CreateCustomOpDomain, or is gone"
            result.faults.append(("dangling", None, f"a domain that it added {what}"))
            continue
        name, released, ops = known[address]
        if times_added and released:
            message = f"the domain '{decode(name)}' was released while the session options still hold it"
            result.faults.append(("dangling", None, message))
        elif times_added:
            _describe_all(name, ops, result)
        if times_added or not released:
            result.domains.append((decode(name), len(ops), times_added))
    for *texts, api_version, domains in factories:
        name_, vendor, version = (None if text is None else decode(text) for text in texts)
        names = tuple(decode(known[address][0]) for address in domains if address in known)
        result.factories.append((name_, vendor, version, api_version, names))
    result.events = journal.read()
    return result


def _describe_all(raw_domain: bytes, addresses: list[int], result: Registration) -> None:
    domain = decode(raw_domain)
    for place, address in enumerate(addresses):
        kernel = _native.describe(address, raw_domain, limits.PARAMETERS, limits.NAME_LENGTH)
        name = None if kernel["name"] is None else decode(kernel["name"])
        if "fault" in kernel:
            kind, message = kernel["fault"]
            op = name if name is None or not domain else f"{domain}::{name}"
            result.faults.append(
                (kind, op, f"{op or f'op {place} of the domain {domain!r}'}: {decode(message)}")
            )
            continue
        provider = None if kernel["provider"] is None else decode(kernel["provider"])
        kernel.update(name=name, provider=provider, domain=domain, address=address, place=len(result.domains))
        result.kernels.append(kernel)


def _check_size(subject: str, registered: int) -> None:
    if registered > limits.OPS:
        from ortintrospect.errors import LimitError

        raise LimitError(
            f"{subject} registers more than the limit of {limits.OPS:,} ops.",
            "Look for an endless loop in its entry point, or split the library.",
        )


def _refusal(subject: str, entry: str, thrown: bool, message: bytes) -> Error:
    from ortintrospect.errors import RegistrationError

    what = "threw an exception" if thrown else "returned an error"
    remedy = "Mend what the message names, or report it to the library's maker."
    if unanswered := journal.subjects(journal.read(), "unanswered"):
        remedy = (
            f"It called {', '.join(unanswered)}, which ortintrospect does not implement, so ONNX Runtime"
            " itself may accept it. Please report this."
        )
    error = RegistrationError(
        f"{entry} of {subject} {what}: {decode(message)[: limits.MESSAGE_LENGTH]}", remedy
    )
    error.unanswered = tuple(unanswered)
    return error
