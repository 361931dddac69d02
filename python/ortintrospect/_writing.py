"""Writing files so that nothing is lost: not to a failure, a signal, a second writer or a mistyped path.

`_util.reading` notes each file that a command reads, and `replacing` refuses to write over one. So a new
command or option is guarded without doing anything.
"""

import os
import shutil
import signal
import stat
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ortintrospect._binary import HEAD_SIZE, MODEL_SUFFIXES, FileKind, kind_of
from ortintrospect._util import StrPath, file_calls, protect, protected_as_input, reading, remove_quietly
from ortintrospect.errors import InputError

_MOST_LINKS = 40
_CHUNK = 1 << 20


@contextmanager
def replacing(path: StrPath, *, is_model: bool = False, is_edit: bool = False) -> Iterator[BinaryIO]:
    """Write a new file and rename it over `path`, through any symlink.

    Only with `is_model` may it replace a model, and only with `is_edit` one of the command's inputs.
    A device, a pipe or a name for an open descriptor, such as /dev/stdout, is written to as it stands.
    """
    with _explaining_failure(path):
        descriptor = None if is_edit else descriptor_named(path)
        check_target(path, is_model=is_model, is_edit=is_edit)
        if descriptor is not None or _is_special(path):
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                yield stream
        else:
            with _renamed_over(real := os.path.realpath(path)) as file:
                yield file
            protect([real], is_input=False)


def check_target(path: StrPath, *, is_model: bool = False, is_edit: bool = False) -> None:
    """Raise if `replacing` would refuse `path`. This lets a caller fail before its work."""
    is_descriptor = not is_edit and descriptor_named(path) is not None
    if not is_edit:
        check_output(path, is_descriptor=is_descriptor, is_model=is_model)
    if not is_descriptor:
        _check_not_read_only(path, is_edit=is_edit)


def check_output(path: StrPath, *, is_descriptor: bool = False, is_model: bool = False) -> None:
    """Raise if writing to `path` would destroy something. A descriptor may be shared with other output."""
    # The real path is what gets replaced. It exists also for `lib.so/` and for `absent/../lib.so`.
    real = os.path.realpath(path)
    if not os.path.isfile(real):
        return
    is_input = protected_as_input(real)
    if is_input:
        raise _refusal(path, "also an input")
    if is_input is not None and not is_descriptor:
        raise _refusal(path, "also another output")
    names = (os.fspath(path), real)  # In a download cache, only the link has the model's name.
    if (
        os.path.getsize(real)
        and not is_model
        and any(name.lower().endswith(MODEL_SUFFIXES) for name in names)
    ):
        raise _refusal(path, "a model")
    kind = FileKind.UNKNOWN
    with suppress(OSError), open(real, "rb") as file:
        kind = kind_of(file.read(HEAD_SIZE))
    # We write neither kind, and a library's dependencies are inputs that only its loader opens.
    if kind.is_code:
        raise _refusal(path, "a library or a program")
    if kind is FileKind.ZIP:
        raise _refusal(path, "a wheel or another archive")


def _refusal(path: StrPath, what: str) -> InputError:
    return InputError(f"{os.fspath(path)} is {what}, so it is not overwritten.", "Write to another file.")


def _check_not_read_only(path: StrPath, *, is_edit: bool) -> None:
    """Raise if `path` is a read-only file. Its mode stops neither a rename over it, nor root.

    An edit keeps what the file holds, so it may change another user's file in a folder that they share.
    """
    real = os.path.realpath(path)
    if not os.path.isfile(real):
        return
    if not os.stat(real).st_mode & stat.S_IWUSR or not (is_edit or os.access(real, os.W_OK)):
        raise InputError(
            f"{os.fspath(path)} is read-only, so it is not overwritten.",
            "Write to another file, or make this one writable.",
        )


@contextmanager
def new_copy(source: str, path: str) -> Iterator[None]:
    """Copy `source` to `path`, which must not exist, and make the folders that it needs.

    All of that is removed again if the copying or the block fails.
    """
    with _cleaning_up_on_signals(), ExitStack() as undo:
        with _explaining_failure(path), reading(source) as old:
            for folder in reversed(Path(path).parents):
                if not folder.is_dir():
                    folder.mkdir()
                    undo.callback(_remove_if_empty, folder)
            mode = os.fstat(old.fileno()).st_mode & 0o066 | 0o600  # A private file's copy is private too.
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as new:
                undo.callback(remove_quietly, path)
                shutil.copyfileobj(old, new, _CHUNK)
                new.flush()
                os.fsync(new.fileno())
        yield
        undo.pop_all()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _is_special(path: StrPath) -> bool:
    """Whether it names something other than a regular file, such as a device or a pipe."""
    return any(os.path.exists(end) and not os.path.isfile(end) for end in (path, os.path.realpath(path)))


@contextmanager
def _explaining_failure(path: StrPath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot write {os.fspath(path)}: {error.strerror}. Nothing was changed.",
            "Check that the folder exists, is writable and has room.",
        ) from None


@contextmanager
def locked(path: StrPath) -> Iterator[None]:
    """Make edits of one file wait for each other. Hold it from reading the file to replacing it.

    The lock is a file of its own, so that `flock FILE ortintrospect ...` does not wait for itself.
    """
    with _cleaning_up_on_signals(), ExitStack() as held:
        # Where nothing can be locked, the edit still notices a change before it replaces the file.
        with suppress(OSError, ValueError):
            folder, name = os.path.split(os.path.realpath(path))
            file_calls.lock(
                os.path.join(folder, f".ortintrospect-{zlib.crc32(os.fsencode(name)):08x}.lock"), held
            )
        yield


@contextmanager
def _renamed_over(target: str) -> Iterator[BinaryIO]:
    temporary = os.path.join(os.path.dirname(target), f".ortintrospect-{os.urandom(6).hex()}.tmp")
    with _cleaning_up_on_signals():
        try:
            with open(temporary, "xb") as file:
                if os.path.exists(target):
                    file_calls.copy_permissions(target, file.fileno())
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, target)
        finally:
            remove_quietly(temporary)


def descriptor_named(path: StrPath) -> int | None:
    """The open descriptor that `path` stands for, such as 1 for /dev/stdout, or None.

    Opening such a name anew would truncate a log that the shell appends to.
    """
    place = os.path.abspath(path)
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(place)
        if name.isdecimal() and len(name) < 10 and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(place):
            break
        place = os.path.join(folder, os.readlink(place))
    return None


@contextmanager
def _cleaning_up_on_signals() -> Iterator[None]:
    """Make a signal that would end the process unwind the block first, so that its clean-up runs."""
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    taken = []
    if threading.current_thread() is threading.main_thread():  # only it can set handlers
        taken = [each for each in file_calls.ENDING_SIGNALS if signal.getsignal(each) is signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, unwind)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
