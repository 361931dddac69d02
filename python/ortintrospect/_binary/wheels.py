"""Unpacking a wheel, or another ZIP archive such as a jar, within limits."""

import os
import re
import shutil
import stat
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from typing import BinaryIO

from ortintrospect import limits
from ortintrospect._util import reading
from ortintrospect.errors import Error, InputError, LimitError

SUFFIXES = (".whl", ".jar", ".aar", ".apk", ".nupkg", ".zip")
_LONGEST_LINK = 4096
_CHECK = "Check that it is the file you meant, or unpack it yourself and give the folder."


def noun_for(path: str) -> str:
    """What a message calls the file."""
    return "wheel" if path.endswith(".whl") else "archive"


def names_in(path: str) -> list[str]:
    """The names of its entries, or none if it cannot be read."""
    try:
        with open(path, "rb") as file, _open(path, file) as archive:
            return archive.namelist()
    except Exception:  # as in `unpack`
        return []


def unpack(path: str, folder: str) -> None:
    """Write its files into `folder`. Raises if it is damaged, is past a limit or points outside itself."""
    try:
        with reading(path) as file, _open(path, file) as archive:
            links = {}
            for name, member in _members(path, archive).items():
                target = os.path.join(folder, name)
                os.makedirs(os.path.dirname(target), exist_ok=True)
                with archive.open(member) as packed:
                    # pip writes a wheel's link as a plain file, so that is what its user gets.
                    if stat.S_ISLNK(member.external_attr >> 16) and noun_for(path) != "wheel":
                        links[target] = os.fsdecode(packed.read(_LONGEST_LINK))
                        continue
                    with open(target, "wb") as plain:
                        shutil.copyfileobj(packed, plain, limits.MIB)
            _make_links(links, folder)
    except Error:
        raise
    except OSError as error:
        remedy = (
            f"Check that the {noun_for(path)} is intact, and that the temporary folder (TMPDIR) has room."
        )
        raise InputError(f"Cannot unpack {path}: {error.strerror or error}.", remedy) from None
    except Exception as error:  # zipfile passes on what each decompressor and decoder raises
        cause = f"{path} is not a readable {noun_for(path)}: {error}."
        raise InputError(cause, "Build or download it again.") from None


def _make_links(links: Mapping[str, str], folder: str) -> None:
    """Make the symbolic links that lead to something within `folder`. `links` has the text of each path.

    All files and folders must exist by now, so that nothing is ever written through a link.
    """
    made = []
    for link, text in links.items():
        if not os.path.isabs(text) and not os.path.splitdrive(text)[0]:
            with suppress(OSError, ValueError):  # Its name may be taken, and Windows may allow no links.
                os.symlink(text.replace("/", os.sep), link)
                made.append(link)
    root = os.path.join(os.path.realpath(folder), "")
    strays = [link for link in made if not os.path.join(os.path.realpath(link), "").startswith(root)]
    for link in strays:
        os.unlink(link)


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
    """Check the entries, and list the files by where an installer puts them, as $ORIGIN paths expect."""
    entries = archive.infolist()
    _check_entries(path, len(entries))
    size = sum(entry.file_size for entry in entries)  # zipfile never reads past a declared size
    if size > limits.WHEEL_SIZE:
        sizes = f"{size // limits.MIB:,} MiB; the limit is {limits.WHEEL_SIZE // limits.MIB:,} MiB"
        raise LimitError(f"{path} unpacks to {sizes}.", _CHECK)
    members = {}
    for entry in entries:
        name = re.sub(r"^[^/]+\.data/(?:plat|pure)lib/", "", entry.filename)
        if name.startswith("/") or ".." in name.split("/") or os.path.splitdrive(name)[0]:
            cause = f"{path} has the entry {entry.filename}, which points outside the {noun_for(path)}."
            raise InputError(cause, f"Do not use this {noun_for(path)}. Nothing was unpacked.")
        if not entry.is_dir():
            members[name] = entry
    return members
