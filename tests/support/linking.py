"""The example vendor's library, linked with snippets of C that give it dependencies and symbols."""

import os
import subprocess
from pathlib import Path

from support.building import build

EXAMPLE = Path(__file__).parents[2] / "examples/vendor"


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
