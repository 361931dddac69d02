"""The first bytes by which libraries, programs and their archives are known."""

HEAD_SIZE = 64  # bytes that `is_code` needs

ELF_MAGIC = b"\x7fELF"
ZIP_MAGIC = b"PK\x03\x04"
STATIC_LIBRARY = (b"!<arch>\n", b"!<thin>\n")
MACH_O = (
    *(b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe", b"\xfe\xed\xfa\xce", b"\xfe\xed\xfa\xcf"),  # thin
    *(b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf"),  # fat; a Java class also starts so
)
_OTHER_CODE = (
    *(b"\xbe\xba\xfe\xca", b"\xbf\xba\xfe\xca"),  # fat Mach-O in the other byte order
    *(b"\x01\xdf", b"\x01\xf7", b"<bigaf>\n"),  # AIX
    *(b"\x64\x86", b"\x64\xaa", b"\x4c\x01"),  # Windows' object files
    *(b"BC\xc0\xde", b"\xde\xc0\x17\x0b"),  # LLVM bitcode
    b"\x50\xed\x55\xba",  # a CUDA fat binary
    b"\0asm",  # WebAssembly
    b"dex\n0",  # Android
    *(b"#!/", b"#! /"),  # a script
)


def is_code(head: bytes) -> bool:
    """Whether a file that starts so is a library or a program, of any platform."""
    if head.startswith(b"MZ"):  # Text may start with these letters, but only a DLL's header has a NUL.
        return b"\0" in head
    return head.startswith((ELF_MAGIC, *MACH_O, *STATIC_LIBRARY, *_OTHER_CODE))
