"""Windows Python under Wine, driven from Linux, and DLLs for it. `.ci/platforms windows` sets it up."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import building, zig
from support.building import EXAMPLE

PYTHON = os.environ.get("ORTINTROSPECT_WINDOWS_PYTHON")
only = pytest.mark.skipif(not PYTHON, reason="run by .ci/platforms windows")


def path(file):
    """The name that Windows programs have for a Linux path."""
    return "Z:" + os.path.abspath(file).replace("/", "\\")


def python(*arguments, cwd=None, env=None):
    """Run Python to its end. `env` adds to the environment. A Path, there or as an argument, is converted."""
    added = {name: _word(value) for name, value in (env or {}).items()}
    return subprocess.run(
        [PYTHON, *map(_word, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONIOENCODING": "utf-8", **added},
        input="",
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
    )


def cli(*arguments, cwd=None, env=None):
    return python("-m", "ortintrospect", *arguments, cwd=cwd, env=env)


def build(source, *defines, name=None, flags=()):
    """A DLL, as `support.building.build` gives a library. With no `dllexport` in it, it exports all."""
    source = Path(source)
    # zig takes -O0 as a mode, for which it would spend minutes on another build of its own libraries.
    flags = [word for flag in flags for word in (["-Xclang", flag] if flag == "-O0" else [flag])]
    compiler = zig.command("cc" if source.suffix == ".c" else "c++")
    return building.build(source, *defines, name=name or f"{source.stem}.dll", flags=flags, compiler=compiler)


def link(path, code, *flags, ops=False):
    """Build C `code` into the DLL `path`. `ops` adds the example's op. A DLL in `flags` is linked to."""
    path.parent.mkdir(parents=True, exist_ok=True)
    objects = [build(EXAMPLE / "custom_ops.cc", name="custom_ops.obj", flags=["-c"])] if ops else []
    code += _tell_linker("-exclude-symbols:atexit,_CRT_INIT,__mingw_module_is_dll")  # the C runtime's own
    if ops and "dllexport" in code:
        code += _tell_linker("-export:RegisterCustomOps")
    command = [*zig.command("c++" if ops else "cc"), "-shared", "-O1", "-w", "-xc", "-", "-xnone", *objects]
    with tempfile.TemporaryDirectory() as scratch:
        command += [f"-Wl,--out-implib,{scratch}/unused.lib", *flags, "-o", path]
        subprocess.run(command, input=code, text=True, check=True)
    return path


def _tell_linker(option):
    return f'\n__asm__(".section .drectve\\n.ascii \\" {option}\\"\\n.text");'


def _word(value):
    return path(value) if isinstance(value, Path) else str(value)
