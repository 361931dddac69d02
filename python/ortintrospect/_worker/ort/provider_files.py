"""Finding the libraries that a provider of ONNX Runtime needs, where its own library names them.

This runs in the worker, because a module that the user imports there may have loaded some of them.
"""

import glob
import os
import sys
from collections.abc import Iterator
from importlib import metadata

from ortintrospect import _binary
from ortintrospect._process import ProviderFiles
from ortintrospect._runtime import import_runtime
from ortintrospect._semantics import PROVIDER_LIBRARIES, VendorLibrary

# Where pip's packages keep their libraries, below a folder of `sys.path`
_PACKAGE_FOLDERS = (
    "nvidia/*/lib",
    "nvidia/*/bin",
    "nvidia/*/bin/*",
    "tensorrt_libs",
    "openvino/libs",
    "torch/lib",
)
_SYSTEM_FOLDERS = (
    "/usr/local/cuda*/lib64", "/usr/local/cuda*/lib", "/usr/lib/*-linux-gnu", "/usr/lib64",
    "/opt/intel/openvino*/runtime/lib/*",
)  # fmt: skip
_DRIVER = _binary.loader.NVIDIA_DRIVER


def find_provider_files(provider: str) -> ProviderFiles | None:
    """Look for all that a provider links. Returns None if it has no library of its own."""
    ort = import_runtime()
    package = os.path.dirname(str(ort.__file__))
    site_packages = os.path.realpath(os.path.dirname(package))
    pattern = f"*onnxruntime_providers_{PROVIDER_LIBRARIES.get(provider)}.*"
    if not (paths := glob.glob(os.path.join(glob.escape(package), "capi", pattern))):
        return None
    found = _binary.loader.find_dependencies(paths[0])
    linked = found.found[paths[0]].dependencies if found.found else {}
    # ONNX Runtime loads its own parts by their paths.
    missing = [name for name in found.missing if "onnxruntime" not in name and name != _DRIVER]
    stems = {each.stem for each in map(VendorLibrary.named, missing) if each}
    others = [path for path in _vendor_files() if (each := VendorLibrary.named(path)) and each.stem in stems]
    return ProviderFiles(
        needed=list(linked),
        missing=missing,
        elsewhere=others,
        requirements=_requirements(site_packages),
        site_packages=site_packages,
        can_preload=hasattr(ort, "preload_dlls"),
        driver_version=_binary.loader.ask_number(_DRIVER, "cuDriverGetVersion"),
    )


def _vendor_files() -> Iterator[str]:
    """List the files in the folders where such libraries are usually installed, those of pip first."""
    patterns = [
        os.path.join(glob.escape(root), each) for root in filter(None, sys.path) for each in _PACKAGE_FOLDERS
    ]
    named = os.environ.get(_binary.loader.SEARCH_VARIABLE, "").split(os.pathsep)
    named += [
        os.path.join(root, part)
        for root in (sys.prefix, os.environ.get("CUDA_PATH"))
        if root
        for part in ("lib", "bin")
    ]
    patterns += [*map(glob.escape, filter(None, named)), *_SYSTEM_FOLDERS]
    folders = (os.path.realpath(each) for pattern in patterns for each in sorted(glob.glob(pattern)))
    for folder in dict.fromkeys(folders):
        yield from sorted(glob.glob(os.path.join(glob.escape(folder), "*.*")))


def _requirements(site_packages: str) -> list[str]:
    """List what the wheel's metadata asks for. Only that names the libraries which it loads on demand."""
    builds = metadata.distributions(name="onnxruntime-gpu", path=[site_packages])
    return [requirement for build in builds for requirement in build.requires or ()]
