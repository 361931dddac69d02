"""Unpacking a wheel, within limits."""

import os
import re
import shutil
import zipfile
from typing import BinaryIO

from ortintrospect import limits
from ortintrospect._util.files import reading
from ortintrospect.errors import Error, InputError, LimitError

_CHECK = "Check that it is the wheel you meant, or unpack it yourself and give the folder."


def unpack(path: str, folder: str) -> None:
    try:
        with reading(path) as file, _open(path, file) as archive:
            for name, member in _members(path, archive).items():
                target = os.path.join(folder, name)
                os.makedirs(os.path.dirname(target), exist_ok=True)
                with archive.open(member) as packed, open(target, "wb") as plain:  # a symlink stays data
                    shutil.copyfileobj(packed, plain, limits.MIB)
    except Error:
        raise
    except OSError as error:
        remedy = "Check that the wheel is intact, and that the temporary folder (TMPDIR) has room."
        raise InputError(f"Cannot unpack {path}: {error.strerror or error}.", remedy) from None
    except Exception as error:  # zipfile passes on what each decompressor and decoder raises
        raise InputError(f"{path} is not a readable wheel: {error}.", "Build or download it again.") from None


def _open(path: str, file: BinaryIO) -> zipfile.ZipFile:
    # zipfile reads the whole directory at once, so the count in the ZIP64 end record is checked first.
    file.seek(max(0, os.fstat(file.fileno()).st_size - 98))
    if (tail := file.read()).startswith(b"PK\x06\x06"):
        _check_entries(path, int.from_bytes(tail[32:40], "little"))
    return zipfile.ZipFile(file)


def _check_entries(path: str, entries: int) -> None:
    if entries > limits.WHEEL_ENTRIES:
        raise LimitError(f"{path} has {entries:,} entries; the limit is {limits.WHEEL_ENTRIES:,}.", _CHECK)


def _members(path: str, archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The files by the place that an installer gives them, which their $ORIGIN paths count on."""
    entries = archive.infolist()
    _check_entries(path, len(entries))
    size = sum(entry.file_size for entry in entries)  # zipfile never reads past a declared size
    if size > limits.WHEEL_SIZE:
        sizes = f"{size // limits.MIB:,} MiB; the limit is {limits.WHEEL_SIZE // limits.MIB:,} MiB"
        raise LimitError(f"{path} unpacks to {sizes}.", _CHECK)
    members = {}
    for entry in entries:
        name = re.sub(r"^[^/]+\.data/(?:plat|pure)lib/", "", entry.filename)
        if name.startswith("/") or ".." in name.split("/"):
            cause = f"{path} has the entry {entry.filename}, which points outside the wheel."
            raise InputError(cause, "Do not use this wheel. Nothing was unpacked.")
        if not entry.is_dir():
            members[name] = entry
    return members
