"""Locks, permissions and the null device on Windows."""

import os
import signal
import sys
import time
from contextlib import ExitStack

assert sys.platform == "win32"

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGBREAK)
CAN_REMOVE_MAPPED_FILES = False

_PAUSE = 0.02
_MOST_REFUSALS = 25


def lock(path: str, held: ExitStack) -> None:
    """Wait until the file at `path` can be made. The system removes it when its holder closes it or ends."""
    refusals = 0
    while True:
        try:
            held.callback(os.close, os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_TEMPORARY))
            return
        except FileExistsError:
            _remove_if_abandoned(path)
        except PermissionError:  # It is just being removed, or else the folder is not ours to write to.
            if (refusals := refusals + 1) > _MOST_REFUSALS:
                raise
        time.sleep(_PAUSE)


def _remove_if_abandoned(path: str) -> None:
    """Remove a lock file that nobody holds, as after a power cut. One that is held cannot be opened."""
    try:
        os.close(os.open(path, os.O_RDONLY))
        os.unlink(path)
    except OSError:
        return


def copy_permissions(old: str, new: int) -> None:
    """Do nothing: the new file inherits the permissions of its folder."""


def null_file_in(folder: str) -> str:
    """Give a name that stands for the null device in that folder.

    It is at the drive's root: ONNX Runtime fails on a folder whose name is not in the system's code page.
    """
    return "\\NUL"


def is_in_code_page(path: str) -> bool:
    """Whether C++ can name the path with a string of bytes."""
    try:
        path.encode("mbcs")
    except UnicodeEncodeError:
        return False
    return True
