"""Small DLLs and dylibs, written field by field so that tests need no cross compiler."""

import struct
import zipfile

ENTRY = "RegisterCustomOps"
X86, X64, ARM64 = 0x14C, 0x8664, 0xAA64
MAC_X64, MAC_ARM64 = 0x1000007, 0x100000C
LOAD, WEAK, REEXPORT = 0xC, 0x80000018, 0x8000001F


def dll(exports=(ENTRY,), imports=(), delayed=(), forwards=None, machine=X64, managed=False):
    """A DLL with one section, at the address 0x1000, which holds every table."""
    body, directories = bytearray(), {}

    def add(data):
        body.extend(data)
        return 0x1000 + len(body) - len(data)

    def text(name):
        return add(name.encode() + b"\0")

    def array(code, values):
        return add(struct.pack(f"<{len(values)}{code}", *values))

    code = add(b"\xc3" * 16)
    if names := sorted([*exports, *(forwards or ())]):
        start = 0x1000 + len(body)
        add(bytes(40))
        addresses = [text(forwards[name]) if name in (forwards or ()) else code for name in names]
        tables = array("I", addresses), array("I", list(map(text, names))), array("H", range(len(names)))
        struct.pack_into("<5I", body, start - 0x1000 + 20, len(names), len(names), *tables)
        directories[0] = start, 0x1000 + len(body) - start
    for index, layout, libraries in ((1, "<12xI4x", imports), (13, "<4xI24x", delayed)):
        if libraries:
            table = b"".join(struct.pack(layout, at) for at in [*map(text, libraries), 0])
            directories[index] = add(table), len(table)
    if managed:
        directories[14] = add(bytes(72)), 72
    body += bytes(-len(body) % 0x200)
    magic, middle = (0x10B, 28) if machine == X86 else (0x20B, 44)
    optional = struct.pack(f"<H30xII16xII{middle}xI", magic, 0x1000, 0x200, 0x1000 + len(body), 0x200, 16)
    optional += b"".join(struct.pack("<II", *directories.get(index, (0, 0))) for index in range(16))
    head = struct.pack("<2s58xI4sHH12xHH", b"MZ", 64, b"PE", machine, 1, len(optional), 0x2002) + optional
    head += struct.pack("<8s4I12xI", b".text", len(body), 0x1000, len(body), 0x200, 0x60000020)
    return head.ljust(0x200, b"\0") + body


def trie(exports):
    """A Mach-O export trie. `exports` maps each name to the library number that it comes from, or to 0."""
    at = 2 + sum(len(name) + 4 for name in exports)
    root, leaves = bytes([0, len(exports)]), b""
    for name, library in exports.items():
        offset = at + len(leaves)
        root += f"_{name}\0".encode() + bytes([offset & 0x7F | 0x80, offset >> 7])
        leaves += bytes([3, 8, library, 0, 0] if library else [2, 0, 16, 0])
    return root + leaves


def dylib(exports=(ENTRY,), links=(), machine=MAC_ARM64, kind=6, tree=None):
    """A Mach-O library. `links` are pairs of a load command and a path. `tree` replaces the export trie."""
    tree = trie(dict.fromkeys(exports, 0)) if tree is None else tree
    commands = [struct.pack("<3I12x", 0x32, 24, 1), struct.pack("<4I", 0x80000033, 16, 1024, len(tree))]
    commands += [struct.pack("<3I12x104s", command, 128, 24, path.encode()) for command, path in links]
    joined = b"".join(commands)
    head = struct.pack("<6I8x", 0xFEEDFACF, machine, 0, kind, len(commands), len(joined)) + joined
    return head.ljust(1024, b"\0") + tree


def fat(*slices):
    head, body = struct.pack(">II", 0xCAFEBABE, len(slices)), b""
    for each in slices:
        head += struct.pack(">5I", int.from_bytes(each[4:8], "little"), 0, 128 + len(body), len(each), 0)
        body += each
    return head.ljust(128, b"\0") + body


def archive(path, members):
    with zipfile.ZipFile(path, "w") as file:
        for name, content in members.items():
            file.writestr(name, bytes(content))
    return path
