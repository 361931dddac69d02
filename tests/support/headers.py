"""ORT's real headers and libonnxruntime, from conda-forge or from ORTINTROSPECT_ORT_PREFIX."""

import functools
import os
from pathlib import Path

from support import conda
from support.cache import cached

VERSION = (Path(__file__).parents[2] / "third_party/onnxruntime/header-version").read_text().strip()


@functools.cache
def prefix():
    if local := os.environ.get("ORTINTROSPECT_ORT_PREFIX"):
        return Path(local)
    spec = f"onnxruntime-cpp =={VERSION} *cpu"
    return cached(f"onnxruntime-cpp-{VERSION}", lambda folder: conda.install(folder, "--no-deps", spec))


def include_dir():
    return next((prefix() / "include").rglob("onnxruntime_c_api.h")).parent


def lib_dir():
    return prefix() / "lib"
