"""What kind of file something is, by its first bytes."""

import os
import re
from enum import Enum, auto

from ortintrospect._util import StrPath, reading

HEAD_SIZE = 4096  # the bytes to give `kind_of`, for JSON may start with much white space
ELF_MAGIC = b"\x7fELF"
MODEL_SUFFIXES = (".onnx", ".ort")


class FileKind(Enum):
    ELF = auto()
    PE = auto()
    MACH_O = auto()
    STATIC_LIBRARY = auto()
    OTHER_CODE = auto()  # an object file, bytecode or a script, of any platform
    ZIP = auto()  # also a wheel, a jar or a PyTorch checkpoint
    GZIP = auto()
    OTHER_ARCHIVE = auto()  # xz, zstd or bzip2
    ONNX_MODEL = auto()
    ORT_MODEL = auto()
    HDF5 = auto()
    GGUF = auto()
    JSON = auto()  # an object, such as a manifest
    MARKUP = auto()  # HTML or XML
    LINKER_SCRIPT = auto()
    GIT_LFS_POINTER = auto()
    GIT_ANNEX_POINTER = auto()
    EMPTY = auto()
    UNKNOWN = auto()

    @property
    def is_binary(self) -> bool:
        """Whether it is one of the formats of shared libraries. The file may also be a program."""
        return self in (FileKind.ELF, FileKind.PE, FileKind.MACH_O)

    @property
    def is_code(self) -> bool:
        """Whether it is a library or a program of any sort."""
        return self.is_binary or self in (FileKind.STATIC_LIBRARY, FileKind.OTHER_CODE)

    @property
    def is_model(self) -> bool:
        return self in (FileKind.ONNX_MODEL, FileKind.ORT_MODEL)


# Patterns over the start of a file. The first that matches counts.
_SIGNATURES = (
    (FileKind.ELF, ELF_MAGIC),
    (FileKind.PE, rb"MZ.{0,61}\0"),  # Text may start with these letters too, but has no NUL.
    (FileKind.MACH_O, rb"[\xce\xcf]\xfa\xed\xfe|\xfe\xed\xfa[\xce\xcf]"),
    # A fat file goes on with its number of slices, and a Java class with its version, which is 45 or more.
    (FileKind.MACH_O, rb"\xca\xfe\xba[\xbe\xbf](?:\0\0\0[\0-\x2c]|\0*\Z)"),
    (FileKind.STATIC_LIBRARY, rb"!<(?:arch|thin)>\n"),
    (FileKind.OTHER_CODE, rb"\xca\xfe\xba[\xbe\xbf]"),  # a Java class
    (FileKind.OTHER_CODE, rb"[\xbe\xbf]\xba\xfe\xca"),  # fat Mach-O in the other byte order
    (FileKind.OTHER_CODE, rb"\x01[\xdf\xf7]|<bigaf>\n"),  # AIX
    (FileKind.OTHER_CODE, rb"\x64[\x86\xaa]|\x4c\x01"),  # Windows' object files
    (FileKind.OTHER_CODE, rb"BC\xc0\xde|\xde\xc0\x17\x0b"),  # LLVM bitcode
    (FileKind.OTHER_CODE, rb"\x50\xed\x55\xba"),  # a CUDA fat binary
    (FileKind.OTHER_CODE, rb"\0asm|dex\n0"),  # WebAssembly, and Android's bytecode
    (FileKind.OTHER_CODE, rb"#! ?/"),  # a script
    (FileKind.ZIP, rb"PK(?:\x03\x04|\x05\x06|\x07\x08)"),  # with entries, empty, or in parts
    (FileKind.ORT_MODEL, rb"....ORTM"),
    # Every writer starts a ModelProto with ir_version. Another of its fields follows, unless it is cut short.
    (
        FileKind.ONNX_MODEL,
        rb"\x08[\x80-\xff]*(?:[\0-\x7f]?\Z|[\0-\x7f][\x12\x1a\x22\x28\x32\x3a\x42\x72\xa2\xca\xd2])",
    ),
    (FileKind.GZIP, rb"\x1f\x8b"),
    (FileKind.OTHER_ARCHIVE, rb"\xfd7zXZ|\x28\xb5\x2f\xfd|BZh"),
    (FileKind.HDF5, rb"\x89HDF"),
    (FileKind.GGUF, rb"GGUF"),
    (FileKind.GIT_LFS_POINTER, rb"\s*version https://git-lfs"),
    (FileKind.GIT_ANNEX_POINTER, rb"\s*/annex/objects/"),
    (FileKind.LINKER_SCRIPT, rb"\s*(?:/\*|(?:INPUT|GROUP|OUTPUT_FORMAT)\s*\()"),
    (FileKind.MARKUP, rb"\s*<"),
    (FileKind.EMPTY, rb"\Z"),
)


def kind_of(head: bytes) -> FileKind:
    """Tell what a file is from `head`, its first `HEAD_SIZE` bytes. Nothing checks that the rest is sound."""
    for kind, pattern in _SIGNATURES:
        if re.match(pattern, head, re.DOTALL):
            return kind
    import json  # A scan of a library never comes here, and is timed.

    text = head.decode(json.detect_encoding(head), "replace")
    return FileKind.JSON if text.lstrip(" \t\r\n\ufeff").startswith("{") else FileKind.UNKNOWN


def intended_kind(path: StrPath) -> FileKind:
    """Tell what a file that the user names is meant to be. Raises `MissingFileError` if it cannot be read.

    A library, a wheel, a manifest or a model is known by its content, whatever its name. For any other
    content the suffix decides, so that a damaged file gets the error of the right reader.
    """
    with reading(path) as file:
        kind = kind_of(file.read(HEAD_SIZE))
    if kind.is_binary or kind.is_model or kind in (FileKind.ZIP, FileKind.JSON):
        return kind
    name = os.fsdecode(path).lower()
    if name.endswith(MODEL_SUFFIXES):
        return FileKind.ORT_MODEL if name.endswith(".ort") else FileKind.ONNX_MODEL
    if name.endswith(".json"):
        return FileKind.JSON
    return FileKind.ZIP if name.endswith(".whl") and kind is not FileKind.EMPTY else kind
