"""What is loaded before Python starts: what a build with AddressSanitizer needs, and LD_PRELOAD."""

import os
import re
import subprocess

from ortintrospect._binary.linux.contents import is_op_library
from ortintrospect._binary.linux.dependencies import find_dependencies
from ortintrospect._util import decode
from ortintrospect.errors import MissingDependencyError

_RUNTIME = re.compile(r"libasan[.-]|libclang_rt\.asan")
# AddressSanitizer looks for the function that throws exceptions when it starts, and Python has none.
_CXX_RUNTIME = "libstdc++.so.6"


def find_preload(path: str) -> tuple[str, ...]:
    """Empty unless the library or one of its dependencies is built with AddressSanitizer."""
    dependencies = find_dependencies(path)
    for found in dependencies.found:
        if found != path and _RUNTIME.match(os.path.basename(found)):
            return found, _CXX_RUNTIME
    symbols = {symbol.name for elf in dependencies.found.values() for symbol in elf.imports}
    if "__asan_init" not in symbols:
        return ()
    # clang does not link a shared library with its runtime, or else keeps that out of the loader's path.
    names = [name for name in dependencies.missing if _RUNTIME.match(name)]
    names = names or [f"libclang_rt.asan-{os.uname().machine}.so", "libclang_rt.asan.so", "libasan.so"]
    for name in names:
        if runtime := _ask_compilers(name):
            return runtime, _CXX_RUNTIME
    error = MissingDependencyError(
        f"{os.path.basename(path)} is built with AddressSanitizer, whose runtime {names[0]} was not found.",
        "Install the compiler that built it, or name the runtime in ORTINTROSPECT_WORKER_PRELOAD.",
    )
    error.missing = (names[0],)
    raise error


def preloaded_op_libraries() -> list[str]:
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    found: list[str] = []
    for name in filter(None, re.split(r"[ :]", os.environ.get("LD_PRELOAD", ""))):
        places = [name] if os.sep in name else [os.path.join(each, name) for each in folders if each]
        found += list(filter(is_op_library, places))[:1]
    return found


def _ask_compilers(name: str) -> str | None:
    for compiler in filter(None, (os.environ.get("CXX"), "clang", "cc")):
        try:
            done = subprocess.run([compiler, f"-print-file-name={name}"], capture_output=True, check=False)
        except OSError:
            continue
        if os.path.isabs(found := decode(done.stdout).strip()) and os.path.isfile(found):
            return os.path.realpath(found)
    return None
