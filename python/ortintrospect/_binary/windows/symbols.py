"""The functions at addresses of a DLL, as far as its exports tell. Its PDB file is not read."""

import re

from ortintrospect._binary import pe
from ortintrospect._binary.place import SourcePlace

_PLAIN_CXX_NAME = re.compile(r"\?((?:[A-Za-z_]\w*@)+)@")


def places_at(path: str, address: int) -> list[SourcePlace]:
    """`address` is relative to the DLL's base. The nearest export is usually another function."""
    try:
        with open(path, "rb") as file, pe.parsed(file) as dll:
            start = pe.function_start(dll, address)
            names = [name for name, at in pe.named_exports(dll) if at == start]
    except Exception:  # pefile has no one error for damage
        names = []
    # The linker folds functions that have the same code, and then nothing says which was called.
    return [SourcePlace(readable_name(names[0]) if len(names) == 1 else None)]


def readable_name(symbol: str) -> str:
    """`Foo::Compute` for MSVC's `?Compute@Foo@@...`. Templates and operators stay as they are."""
    found = _PLAIN_CXX_NAME.match(symbol)
    return "::".join(reversed(found[1].split("@")[:-1])) if found else symbol
