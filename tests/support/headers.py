"""ORT's real headers and libonnxruntime, from conda-forge or from ORTINTROSPECT_ORT_PREFIX."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from support.cache import cached

VERSION = (Path(__file__).parents[2] / "third_party/onnxruntime/header-version").read_text().strip()

# In a process of its own: rattler starts threads, and the tests fork.
_FETCH = """
import asyncio, os, sys, rattler

async def fetch(version, prefix):
    spec = f"onnxruntime-cpp =={version} *cpu"
    (records,) = await rattler.Gateway().query(["conda-forge"], ["linux-64"], [spec], recursive=False)
    await rattler.install(records[:1], prefix, show_progress=False)

asyncio.run(fetch(*sys.argv[1:]))
os._exit(0)
"""


@functools.cache
def prefix():
    if local := os.environ.get("ORTINTROSPECT_ORT_PREFIX"):
        return Path(local)
    return cached(
        f"onnxruntime-cpp-{VERSION}",
        lambda folder: subprocess.run([sys.executable, "-c", _FETCH, VERSION, folder], check=True),
    )


def include_dir():
    return next((prefix() / "include").rglob("onnxruntime_c_api.h")).parent


def lib_dir():
    return prefix() / "lib"
