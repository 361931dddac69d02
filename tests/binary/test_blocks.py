"""A breakpoint may only go where an instruction starts. objdump is the judge of that."""

import re
import shutil
import subprocess

import pytest

from ortintrospect._binary import read_code
from support import real
from support.building import build

ARM = "aarch64-linux-gnu-"


def disassembly(path, prefix):
    """Give each instruction's text by its address."""
    if not shutil.which(f"{prefix}objdump"):
        pytest.skip(f"{prefix}objdump is not installed")
    command = [f"{prefix}objdump", "-d", "--no-show-raw-insn", path]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {int(address, 16): text for address, text in re.findall(r"^ +(\w+):\t(.*)", listing, re.M)}


def all_blocks(path):
    code = read_code(str(path))
    return {start: block for function in code.functions for start, block in code.blocks_of(function).items()}


@pytest.mark.parametrize("prefix", ["", ARM])
def test_blocks_and_their_constants(prefix):
    if not shutil.which(f"{prefix}g++"):
        pytest.skip(f"{prefix}g++ is not installed")
    path = build("deep.cc", flags=["-g", "-pthread"], compiler=f"{prefix}g++")
    blocks, instructions = all_blocks(path), disassembly(path, prefix)
    assert len(blocks) > 500 and blocks.keys() <= instructions.keys()
    assert {each for block in blocks.values() for each in block.successors} <= blocks.keys()
    assert any(0x31584950 in block.numbers for block in blocks.values())
    assert any(ord("z") in block.numbers and 1 in block.offsets for block in blocks.values())
    throwing = [start for start, block in blocks.items() if "<__cxa_throw@plt>" in instructions[start]]
    dead_ends = [block for block in blocks.values() if not block.may_return]
    assert len(dead_ends) > 50 and not any(blocks[start].may_return for start in throwing)


@pytest.mark.slow
def test_a_real_library():
    path = real.library("onnxruntime-extensions")
    blocks, instructions = all_blocks(path), disassembly(path, "")
    assert len(blocks) > 100_000 and blocks.keys() <= instructions.keys()
    assert max(len(block.successors) for block in blocks.values()) > 10  # the cases of a switch


def test_a_file_without_code_that_we_can_read(tmp_path):
    (tmp_path / "lib.dll").write_bytes(b"MZ" + bytes(200))
    assert read_code(str(tmp_path / "lib.dll")) is None and read_code(str(tmp_path / "absent.so")) is None
