"""The findings for a library that could not be scanned."""

from ortintrospect import errors
from ortintrospect._lint import verify_rules as rules
from ortintrospect._util import last_words
from ortintrospect.errors import Stage
from ortintrospect.findings import Finding, Rule
from ortintrospect.library import Fault

_LOADING: dict[type, Rule] = {
    errors.MissingDependencyError: rules.MISSING_DEPENDENCY,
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
    """An error that says nothing about the library, such as an unreadable file, is raised again."""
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
    return [rule.finding(f"{seen} It does the same to an application that registers it.")]


def _fault(fault: Fault) -> Finding:
    seen = fault.message.removeprefix(f"{fault.op}: ")
    return _FAULTS[fault.kind].finding(f"{seen[:1].upper()}{seen[1:]}. {_BREAKS_ALL}", op=fault.op)
