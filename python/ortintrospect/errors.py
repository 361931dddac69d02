"""Every error that the package raises on purpose. Each has a cause and a remedy."""

from __future__ import annotations

import errno
from enum import Enum
from typing import TYPE_CHECKING

from ortintrospect._util import (
    Error as Error,
    InputError as InputError,
    LimitError as LimitError,
    MissingFileError as MissingFileError,
    UnknownOpError as UnknownOpError,
)

if TYPE_CHECKING:
    from ortintrospect.library import Fault, Library


class Stage(Enum):
    """What a worker is doing. Each value completes a sentence like "It crashed while ..."."""

    IMPORTING = "importing {}"
    STUBBING = "its dependencies were being replaced"
    LOADING = "loading"
    REGISTERING = "registering its ops"
    READING_OPS = "describing its ops"
    PROBING = "its attributes were being probed"
    REGISTERING_AGAIN = "registering its ops again"
    STARTING_ORT = "starting"
    REGISTERING_IN_ORT = "registering {}"
    LOADING_MODEL = "loading the model"
    RUNNING_MODEL = "running the model"
    RUNNING_AGAIN = "running the model on unaligned inputs"
    FILLING_MEMORY = "running the model, which filled memory"
    RELEASING_SESSION = "releasing the session"


class ModelWarning(UserWarning):
    """A model was written, but perhaps not as its author meant."""


class ArgumentError(InputError, TypeError):
    """The inputs, outputs or attributes of a call or a node do not suit the op."""


class RunError(Error):
    """ONNX Runtime, or the kernel, refused the node or its inputs."""


class ManifestError(InputError):
    """A manifest is malformed, or of a newer format."""


class ModelError(InputError):
    """A model file cannot be read or written."""


class MissingRuntimeError(Error):
    """The command needs the onnxruntime package, which is absent or does not import."""


class ShapeInferenceError(Error):
    """An op has no shape function, or it refused the inputs.

    `fatal` is set if it threw or crashed. ONNX Runtime ignores a mere error status, but not that.
    """

    fatal: bool = False


class LoadError(Error):
    """A library exists, but its ops could not be read."""


class NotALibraryError(LoadError):
    """The file is not a shared library for this machine."""


class MissingDependencyError(LoadError):
    """The library needs shared libraries, named in `missing`, that the loader cannot find."""

    missing: tuple[str, ...] = ()


class SystemTooOldError(LoadError):
    """The library needs a newer glibc or libstdc++ than this machine has."""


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
    stage_id: Stage | None = None  # the same, for programs
    op: str | None = None


class CrashError(WorkerError):
    """Foreign code ended the worker. `how` is a signal's name or, for instance, `exit(0)`."""

    how: str = ""


class WorkerTimeoutError(WorkerError):
    """Foreign code did not return in time."""


class ResourceError(WorkerError):
    """The machine refused something that we need: a process, a descriptor, memory, a temporary folder."""


class UnsupportedError(ResourceError):
    """The work needs the native core, which this installation does not have."""


def explain_missing_core(purpose: str) -> UnsupportedError:
    """Make the error for work that needs the native core. `purpose` is like "Loading libcustom.so"."""
    return UnsupportedError(
        f"{purpose} needs ortintrospect's native core. It is for Linux and Windows x64, and this"
        " installation has none.",
        "Run `ortintrospect scan LIB -o ops.json` there, and give that manifest in place of the library."
        " `ortintrospect verify --no-load` checks a binary on any system.",
    )


def explain_os_error(error: OSError) -> ResourceError:
    """Make the error, with a remedy, for a failed system call that the caller cannot explain better."""
    remedies = {
        errno.EAGAIN: "Raise the limit on processes (ulimit -u), or end some.",
        errno.EMFILE: "Raise the limit on open files (ulimit -n).",
        errno.ENOMEM: "Raise the limit on memory (ulimit -v), or free some.",
        errno.EFBIG: "Raise the limit on file size (ulimit -f).",
    }
    remedy = remedies.get(error.errno or 0, "")
    if not remedy and str(error.filename).startswith("/proc/"):
        remedy = "Mount /proc, which workers need to clean up after a library."
    elif error.errno in (errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.ENOENT):
        remedy = "If this is a temporary file, set TMPDIR to a folder that is writable and has room."
    what = f"access to {error.filename}" if error.filename else "a request"
    if error.errno == errno.EAGAIN:
        what = "a new process or thread"
    return ResourceError(f"The system refused {what}: {error.strerror or error}.", remedy)
