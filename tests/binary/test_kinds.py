"""What kind a file is. Every command asks the same function, so they agree."""

import onnx
import pytest
from onnx import helper

from ortintrospect import InputError, Library, save_manifest
from ortintrospect._binary import FileKind, intended_kind, kind_of

PE = b"MZ\x90\0" + bytes(200)
JAVA_CLASS = b"\xca\xfe\xba\xbe\0\0\0\x3d" + bytes(200)
EMPTY_ZIP = b"PK\x05\x06" + bytes(18)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
MODEL = helper.make_model(helper.make_graph([], "g", [], [])).SerializeToString()
TENSOR = helper.make_tensor("x", onnx.TensorProto.FLOAT, [1], [1.0]).SerializeToString()

HEADS = {
    "a DLL": (PE, FileKind.PE),
    "text that starts like a DLL": (b"MZ is a place\n", FileKind.UNKNOWN),
    "a fat Mach-O file": (b"\xca\xfe\xba\xbe\0\0\0\2", FileKind.MACH_O),
    "a Java class": (JAVA_CLASS, FileKind.OTHER_CODE),
    "an empty archive": (EMPTY_ZIP, FileKind.ZIP),
    "text that starts like an archive": (b'PKG = "x"\n', FileKind.UNKNOWN),
    "a model": (MODEL, FileKind.ONNX_MODEL),
    "a model that is cut short": (MODEL[:2], FileKind.ONNX_MODEL),
    "a far newer model": (
        onnx.ModelProto(ir_version=999, domain="d").SerializeToString(),
        FileKind.ONNX_MODEL,
    ),
    "a tensor, whose first byte is a model's": (TENSOR, FileKind.UNKNOWN),
    "an .ort model": (b"\x14\0\0\0ORTM", FileKind.ORT_MODEL),
    "JSON after blank lines": (b"\n" * 100 + b"{}", FileKind.JSON),
    "JSON in UTF-16": (" {}".encode("utf-16"), FileKind.JSON),
    "JSON in UTF-16 without a mark": (" {}".encode("utf-16-be"), FileKind.JSON),
    "nothing": (b"", FileKind.EMPTY),
}


@pytest.mark.parametrize("name", HEADS)
def test_the_content_tells(name):
    head, kind = HEADS[name]
    assert kind_of(head) is kind


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("ops.json", PE, FileKind.PE),
        ("ops.whl", PE, FileKind.PE),
        ("ops.onnx", PE, FileKind.PE),
        ("ops.json", EMPTY_ZIP, FileKind.ZIP),
        ("ops.json", MODEL, FileKind.ONNX_MODEL),
        ("ops.onnx", b"{}", FileKind.JSON),
        ("ops.json", b"[]", FileKind.JSON),
        ("ops.whl", b"damaged", FileKind.ZIP),
        ("ops.whl", b"", FileKind.EMPTY),
        ("OPS.ONNX", LFS_POINTER, FileKind.ONNX_MODEL),
        ("ops.so", LFS_POINTER, FileKind.GIT_LFS_POINTER),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_name_counts_only_if_the_content_is_nothing_that_we_take(tmp_path, name, content, kind):
    (tmp_path / name).write_bytes(content)
    assert intended_kind(tmp_path / name) is kind


CODE = """7f454c46 4d5a9000 cefaedfe cffaedfe feedface feedfacf cafebabe cafebabf bebafeca bfbafeca
01df 01f7 6486 64aa 4c01 4243c0de dec0170b 50ed55ba"""
OTHER_CODE = (
    JAVA_CLASS,
    b"!<arch>\n",
    b"!<thin>\n",
    b"<bigaf>\n",
    b"\0asm",
    b"dex\n035",
    b"#!/bin",
    b"#! /bin",
)


def test_no_code_or_archive_is_overwritten(tmp_path):
    refused = dict.fromkeys((*map(bytes.fromhex, CODE.split()), *OTHER_CODE), "a library or a program")
    refused |= dict.fromkeys((b"PK\x03\x04", EMPTY_ZIP), "a wheel or another archive")
    for head, what in refused.items():
        (tmp_path / "out").write_bytes(head)
        with pytest.raises(InputError, match=what):
            save_manifest(Library("empty", ()), tmp_path / "out")
        assert (tmp_path / "out").read_bytes() == head
