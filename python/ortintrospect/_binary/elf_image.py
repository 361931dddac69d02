"""Reading an ELF library of any architecture, word size and byte order."""

from mmap import mmap
from typing import Any, BinaryIO, cast

from elftools.elf.elffile import ELFFile

from ortintrospect._binary.elf import read_elf
from ortintrospect._binary.elf_header import DF_1_PIE, architecture
from ortintrospect._binary.image import DamagedError, Image, OtherKindError, require_size

_KINDS = {"ET_REL": "an object file", "ET_EXEC": "an executable", "ET_CORE": "a core dump"}


def read_image(path: str, data: mmap) -> Image:
    require_size(len(data), 64)
    file = cast(Any, ELFFile(cast(BinaryIO, data)))
    if file["e_type"] in _KINDS:
        raise OtherKindError(_KINDS[file["e_type"]])
    if file["e_type"] != "ET_DYN":
        raise DamagedError("damaged: its ELF type is unknown")
    require_size(len(data), file["e_phoff"] + file["e_phnum"] * file["e_phentsize"])
    require_size(len(data), file["e_shoff"] + file["e_shnum"] * file["e_shentsize"])
    segments = [segment for segment in file.iter_segments() if segment["p_filesz"]]
    dynamic = next((segment for segment in segments if segment["p_type"] == "PT_DYNAMIC"), None)
    if dynamic is None:
        raise OtherKindError("a file without a dynamic section (debug information, perhaps)")
    for segment in segments:
        if segment["p_type"] in ("PT_LOAD", "PT_DYNAMIC"):
            require_size(len(data), segment["p_offset"] + segment["p_filesz"])
    if any(tag["d_val"] & DF_1_PIE for tag in dynamic.iter_tags("DT_FLAGS_1")):
        raise OtherKindError("an executable")
    if (elf := read_elf(path)) is None:
        raise DamagedError("damaged: its dynamic symbols cannot be read")
    system = "Android" if file.has_section(".note.android.ident") else "ELF"
    return Image(
        "ELF",
        f"{system} {architecture(data[:20])}",
        elf.exports,
        dict.fromkeys(elf.needed, "required"),
        frozenset(symbol.name for symbol in elf.imports),
        folders=(*elf.rpath, *elf.runpath),
    )
