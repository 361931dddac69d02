"""Compiles op libraries against ORT's real headers: those in tests/libraries, and the example vendor's."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from support import headers
from support.cache import cached

LIBRARIES = Path(__file__).parents[1] / "libraries"
EXAMPLE = Path(__file__).parents[2] / "examples/vendor"


def build(source, *defines, name=None, flags=(), compiler=None):
    """The path of a library built from tests/libraries/`source`. It is cached: copy it before changing it.

    `defines` are `NAME` or `NAME=value`. `flags` follow the source on the command line. `compiler` is a
    program, or a list of it and its first arguments.
    """
    path = LIBRARIES / source
    name = name or f"lib{path.stem}.so"
    is_c = path.suffix == ".c"
    default = os.environ.get("CC", "cc") if is_c else os.environ.get("CXX", "c++")
    if compiler is None or _is_same_program(compiler, default):  # as g++ and c++ are, which then share builds
        compiler = default
    start = [compiler] if isinstance(compiler, str) else compiler
    start = start if is_c else [*start, "-std=c++17"]
    command = [*start, "-shared", "-fPIC", "-O1", f"-I{headers.include_dir()}", f"-I{LIBRARIES}"]
    command += [*(f"-D{define}" for define in defines), str(path), *map(str, flags)]
    return _compiled(command, path, name)


def build_cuda(source, *flags):
    """The path of a library that nvcc has built from tests/libraries/`source`. It is cached."""
    path = LIBRARIES / source
    name = f"lib{path.stem}.so"
    command = [
        "nvcc",
        "-shared",
        "-std=c++17",
        "-Xcompiler=-fPIC",
        f"-I{headers.include_dir()}",
        *flags,
        path,
    ]
    return _compiled(command, path, name)


def _compiled(command, path, name):
    digest = hashlib.sha256(repr((command, name, _text_with_includes(path))).encode()).hexdigest()[:16]

    def compile_into(folder):
        done = subprocess.run([*command, "-o", folder / name], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return cached(f"built/{path.stem}-{digest}", compile_into) / name


def _is_same_program(compiler, other):
    paths = [isinstance(name, str) and shutil.which(name) for name in (compiler, other)]
    return all(paths) and os.path.samefile(*paths)


def _text_with_includes(path):
    text = path.read_text()
    names = re.findall(r'#include "(.+?)"', text)
    ours = [
        folder / name for name in names for folder in (path.parent, LIBRARIES) if (folder / name).exists()
    ]
    return [text, *map(_text_with_includes, ours)]


def example_library():
    """libcustom.so, with `my.domain::Foo`. It is cached: copy it before changing it."""
    return build(EXAMPLE / "custom_ops.cc", name="libcustom.so")


def link(path, code, *flags, ops=False):
    """Build C `code` into the library `path`, which is also its SONAME. `ops` adds the example's op."""
    path.parent.mkdir(parents=True, exist_ok=True)
    objects = [build(EXAMPLE / "custom_ops.cc", name="custom_ops.o", flags=["-c"])] if ops else []
    command = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-w", "-xc", "-", "-xnone", *objects]
    command += [f"-Wl,--no-as-needed,-soname,{path.name}", *flags, "-o", path]
    subprocess.run(command, input=code, text=True, check=True)
    return path
