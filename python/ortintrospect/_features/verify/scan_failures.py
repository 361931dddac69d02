"""The findings for a library that could not be scanned, and finding out whether the scan is to blame."""

from ortintrospect import errors
from ortintrospect._binary import loader
from ortintrospect._features.verify import release_checks
from ortintrospect._features.verify.confirmation import confirm
from ortintrospect._lint import Collector, verify_rules as rules
from ortintrospect._process import PrepareProcess, Worker
from ortintrospect._runtime import OrtClient
from ortintrospect._scan import on_disk
from ortintrospect._semantics import ENTRY
from ortintrospect._util import last_words
from ortintrospect.errors import Stage
from ortintrospect.findings import Finding, Rule
from ortintrospect.library import Failure, Fault, Library

_LOADING: dict[type, Rule] = {
    errors.MissingDependencyError: rules.MISSING_DEPENDENCY,
    errors.SystemTooOldError: rules.SYSTEM_TOO_OLD,
    errors.UndefinedSymbolError: rules.UNDEFINED_SYMBOL,
    errors.EntryPointError: rules.NO_ENTRY_POINT,
    errors.RegistrationError: rules.REGISTRATION_FAILS,
}
_FAULTS = {
    "null-op": rules.NULL_OP,
    "null-callback": rules.NULL_CALLBACK,
    "null-name": rules.NULL_NAME,
    "dangling": rules.DANGLING_OP,
    "absurd": rules.ABSURD_COUNT,
    "exception": rules.BROKEN_CALLBACK,
}
_BREAKS_ALL = "Once the library is registered, loading any model fails or crashes."
_NOT_THE_LIBRARY = (None, Stage.IMPORTING, Stage.STUBBING)


def explain(error: errors.Error) -> list[Finding]:
    """Turn a scan's error into findings. One that says nothing about the library is raised again."""
    if isinstance(error, errors.BrokenOpError):
        return [_fault(fault) for fault in error.faults]
    seen = f"{error.cause.rstrip('. ')}.{last_words(error.output)}"
    if isinstance(error, errors.LoadError):
        rule = _LOADING.get(type(error), rules.NOT_A_LIBRARY)
        is_doubtful = isinstance(error, errors.RegistrationError) and error.unanswered
        effect = "Nothing about it could be checked." if is_doubtful else "ONNX Runtime cannot register it."
        return [rule.finding(f"{seen} {effect}", remedy=error.remedy)]
    if isinstance(error, errors.LimitError):
        return [rules.ABSURD_COUNT.finding(seen, remedy=error.remedy)]
    if not isinstance(error, errors.WorkerError) or error.stage_id in _NOT_THE_LIBRARY:
        raise error
    hangs = isinstance(error, errors.WorkerTimeoutError)
    if error.stage_id is Stage.READING_OPS:
        # Without a name, it was the object itself that could not be read.
        rule = rules.BROKEN_CALLBACK if error.op or hangs else rules.DANGLING_OP
        return [rule.finding(f"{seen} {_BREAKS_ALL}", op=error.op)]
    rule = rules.REGISTRATION_HANGS if hangs else rules.REGISTRATION_CRASHES
    remedy = error.remedy if isinstance(error, errors.CrashError) and error.how == "SIGILL" else None
    return [rule.finding(f"{seen} It does the same to an application that registers it.", remedy=remedy)]


def _fault(fault: Fault) -> Finding:
    seen = fault.message.removeprefix(f"{fault.op}: ")
    return _FAULTS[fault.kind].finding(f"{seen[:1].upper()}{seen[1:]}. {_BREAKS_ALL}", op=fault.op)


def blame_stubs(failure: Failure, timeout: float | None) -> Finding | None:
    """Give a `missing-dependency` finding if a library failed to register with stubs for its dependencies.

    Nothing says that it would fail with the real ones.
    """
    if not failure.source.stub_missing:
        return None
    with on_disk(failure.source) as file, Worker(file.name, timeout, preload=file.preload) as worker:
        stubbed = worker.call(PrepareProcess(file, worker.timeout))
    if not stubbed:
        return None
    return rules.MISSING_DEPENDENCY.finding(
        f"It cannot be scanned without the real {', '.join(stubbed)}, so nothing about it was checked."
        f" With stubs: {failure.error.cause.rstrip('. ')}.{last_words(failure.error.output)}",
        remedy="Verify it on a machine that has its dependencies.",
    )


def ask_runtime(failure: Failure, ort: OrtClient, runtime: str | None) -> Collector | None:
    """Try in ORT a library that failed to register in a scan. Returns its report if ORT accepts it."""
    with on_disk(failure.source) as file:
        entry = loader.find_entry(file.path, failure.source.entry) or failure.source.entry or ENTRY
    library, tried = Library(failure.name, (), entry, source=failure.source), Collector()
    if not ort.obstacle(library):
        confirm(ort, library, tried)
    if not (tried.checked and tried.report().ok):
        return None
    report = Collector()
    message = (
        f"ONNX Runtime accepts it, but the scan failed, so its ops went unchecked. {failure.error.cause}"
    )
    report.add(rules.INCOMPLETE_SCAN.finding(message), *release_checks.check(library, runtime, None, 0))
    report.done(*tried.checked)
    return report
