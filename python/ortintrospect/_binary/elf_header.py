"""The layout of an ELF file's headers, for the code that does without pyelftools."""

import struct

from ortintrospect._util import ELF_MAGIC

MAGIC = ELF_MAGIC
HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
TAG = struct.Struct("<QQ")
ET_DYN = 3
PT_LOAD, PT_DYNAMIC = 1, 2
MACHINES = {
    3: "x86", 8: "MIPS", 20: "PowerPC", 21: "ppc64", 22: "s390x", 40: "ARM", 62: "x86-64", 164: "Hexagon",
    183: "aarch64", 190: "CUDA devices", 243: "RISC-V", 258: "LoongArch",
}  # fmt: skip

DF_1_PIE = 0x8000000


def architecture(head: bytes) -> str:
    machine = machine_of(head)
    name = MACHINES.get(machine, f"ELF machine {machine}")
    return ("32-bit " if head[4] == 1 else "") + ("big-endian " if head[5] == 2 else "") + name


def machine_of(head: bytes) -> int:
    return int.from_bytes(head[18:20], "big" if head[5] == 2 else "little")
