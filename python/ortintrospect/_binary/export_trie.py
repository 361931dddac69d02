"""The prefix tree in which a Mach-O file lists its exports. macholib does not read it."""

from ortintrospect._binary.image import DamagedError
from ortintrospect._util import decode

_REEXPORT = 0x08
_MOST_NAME_BYTES = 1 << 28  # a small tree can spell far more than its own size
_DAMAGED = "damaged: its list of exports cannot be read"


def read_trie(trie: bytes) -> dict[str, tuple[int, str] | None]:
    """Each export. One that is re-exported has its library's number, from 1, and any other name there."""
    exports: dict[str, tuple[int, str] | None] = {}
    pending = [(0, b"")] if trie else []
    seen, spelt = set(), 0
    while pending:
        node, name = pending.pop()
        if node in seen:
            raise DamagedError(_DAMAGED)
        seen.add(node)
        size, at = _number(trie, node)
        if size:
            exports[decode(name)] = _origin(trie[at : at + size])
        children, at = trie[at + size], at + size + 1
        for _ in range(children):
            end = trie.index(0, at)
            longer = name + trie[at:end]
            if (spelt := spelt + len(longer)) > _MOST_NAME_BYTES:
                raise DamagedError(_DAMAGED)
            child, at = _number(trie, end + 1)
            pending.append((child, longer))
    return exports


def _origin(export: bytes) -> tuple[int, str] | None:
    flags, at = _number(export, 0)
    if not flags & _REEXPORT:
        return None
    library, at = _number(export, at)
    return library, decode(export[at:].partition(b"\0")[0])


def _number(data: bytes, at: int) -> tuple[int, int]:
    """The ULEB128 number at `at`, and the offset after it."""
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise DamagedError(_DAMAGED)
