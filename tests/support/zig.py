"""The compiler for Windows. This module needs only pip, so CI can use it before anything is installed.

`python -m support.zig` has zig build its own C and C++ libraries, which takes minutes the first time.
"""

import importlib.util
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from support.cache import cached


def program():
    """The path of zig. It stays in one place, because in a new one it would build its libraries again."""
    if installed := importlib.util.find_spec("ziglang"):
        return Path(installed.origin).with_name("zig")
    (requirement,) = re.findall(r'"(ziglang.+?)"', (Path(__file__).parents[2] / "pyproject.toml").read_text())
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", requirement, "--target"]
    folder = cached(requirement.rstrip(".*"), lambda folder: subprocess.run([*pip, folder], check=True))
    return folder / "ziglang/zig"


def command(driver):
    """The start of a command that compiles for Windows. `driver` is "cc" or "c++"."""
    # With -s, as in zig-windows.cmake, the wheel and the tests share one build of zig's own libraries.
    return [str(program()), driver, "-target", "x86_64-windows-gnu", "-s"]


def _build_own_libraries():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.cc").touch()
        subprocess.run([*command("c++"), "-shared", "-O2", "empty.cc"], cwd=folder, check=True)


if __name__ == "__main__":
    _build_own_libraries()
