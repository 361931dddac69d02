"""Every error that the package raises on purpose. Each has a cause and a remedy."""

from __future__ import annotations

import errno

from ortintrospect._util.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ortintrospect.library import Fault, Library

_SHOWN_LINES = 20


class Error(Exception):
    """The root. `output` is the end of what foreign code printed, if any ran."""

    def __init__(self, cause: str, remedy: str = "", *, output: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.output = output

    def __str__(self) -> str:
        lines = [printable(text) for text in (self.cause, self.remedy) if text]
        if printed := self.output.strip().splitlines()[-_SHOWN_LINES:]:
            lines += ["It printed:", *(f"  | {printable(line[-400:])}" for line in printed)]
        return "\n".join(lines)

    def __reduce__(self) -> tuple[object, ...]:
        return (type(self), (self.cause,), self.__dict__)


class InputError(Error, ValueError):
    """An argument or a file that cannot be used as it is."""


class MissingFileError(InputError):
    """The path names nothing that can be read."""


class ManifestError(InputError):
    """A manifest is malformed, or of a newer format."""


class ModelError(InputError):
    """A model file cannot be read or written."""


class LimitError(InputError):
    """Input is past one of the limits in `ortintrospect.limits`."""


class UnknownOpError(Error, KeyError):
    """A name matches no op, or several."""


class MissingRuntimeError(Error):
    """The job needs the onnxruntime package, which is absent or does not import."""


class ShapeInferenceError(Error):
    """An op has no shape function, or it refused the inputs.

    `fatal`: it threw or crashed. ONNX Runtime ignores a mere error status, but not that.
    """

    fatal: bool = False


class LoadError(Error):
    """A library exists, but its ops could not be read."""


class NotALibraryError(LoadError):
    """The file is not a shared library for this machine."""


class MissingDependencyError(LoadError):
    """The library needs shared libraries, named in `missing`, that the loader cannot find."""

    missing: tuple[str, ...] = ()


class UndefinedSymbolError(LoadError):
    """The library uses a symbol that nothing defines."""


class EntryPointError(LoadError):
    """The library does not export the entry point."""


class RegistrationError(LoadError):
    """The entry point returned an error status or threw an exception.

    `unanswered` names the functions that it called and we do not implement, which may be the cause.
    """

    unanswered: tuple[str, ...] = ()


class BrokenOpError(LoadError):
    """Some registered ops cannot be read. `library` holds those that can."""

    faults: tuple[Fault, ...] = ()
    library: Library | None = None


class WorkerError(Error):
    """A worker process gave no result. `stage` says what it was doing, and `op` with which op."""

    stage: str = ""
    op: str | None = None


class CrashError(WorkerError):
    """Foreign code ended the worker. `how` is a signal's name or, for instance, `exit(0)`."""

    how: str = ""


class WorkerTimeoutError(WorkerError):
    """Foreign code did not return in time."""


class ResourceError(WorkerError):
    """The machine refused something that we need: a process, a descriptor, memory, a temporary folder."""


def explain_os_error(error: OSError) -> ResourceError:
    """For an error of the system that no caller has better words for."""
    remedies = {
        errno.EAGAIN: "Raise the limit on processes (ulimit -u), or end some.",
        errno.EMFILE: "Raise the limit on open files (ulimit -n).",
        errno.ENOMEM: "Raise the limit on memory (ulimit -v), or free some.",
        errno.EFBIG: "Raise the limit on file size (ulimit -f).",
    }
    what = f"access to {error.filename}" if error.filename else "a request"
    return ResourceError(
        f"The system refused {what}: {error.strerror or error}.",
        remedies.get(error.errno or 0, "Check that TMPDIR names a folder that is writable and has room."),
    )
