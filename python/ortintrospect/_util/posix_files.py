"""Locks, permissions and the null device on Linux, macOS and their like."""

import fcntl
import os
import signal
import stat
from contextlib import ExitStack, suppress

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
CAN_REMOVE_MAPPED_FILES = True


def lock(path: str, held: ExitStack) -> None:
    """Wait for the lock file at `path`. It is released and removed with `held`."""
    while True:
        is_another_users = os.path.exists(path) and not os.access(path, os.W_OK)
        access = os.O_RDONLY if is_another_users else os.O_RDWR  # NFS locks only what can be written
        descriptor = os.open(path, access | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        held.callback(os.close, descriptor)
        with suppress(OSError):
            os.fchmod(descriptor, 0o666)  # whatever the umask, other users must be able to wait
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if os.fstat(descriptor).st_nlink:  # else its holder has removed it meanwhile
            held.callback(_remove_lock, path)
            return
        held.close()


def _remove_lock(path: str) -> None:
    with suppress(OSError):  # In a sticky folder, another user's lock file stays.
        os.unlink(path)


def copy_permissions(old: str, new: int) -> None:
    """Give the open file `new` the group, owner, extended attributes and mode of `old`, as far as we may.

    A member of the file's group can keep the group, but not the owner.
    """
    status = os.stat(old)
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.fchown(new, owner, group)
    if hasattr(os, "listxattr"):  # Python has it only on Linux.
        with suppress(OSError):
            for name in os.listxattr(old):  # these include the access control list
                with suppress(OSError):
                    os.setxattr(new, name, os.getxattr(old, name))
    os.fchmod(new, stat.S_IMODE(status.st_mode))


def null_file_in(folder: str) -> str:
    """Give a name that stands for the null device in that folder."""
    os.symlink(os.devnull, os.path.join(folder, "null"))
    return "null"


def is_in_code_page(path: str) -> bool:
    """Whether C++ can name the path with a string of bytes. Here every path is one."""
    return True
