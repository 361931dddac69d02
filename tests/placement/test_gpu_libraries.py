"""Why the CUDA and TensorRT providers do not start, with real wheels and without a GPU."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ortintrospect
from support import cases, models
from support.building import link
from support.cache import cached
from support.cli import run_cli

RELU = "g (float[4] x) => (float[4] y) { y = Relu(x) }"
# All but cudart take gigabytes, so empty libraries stand in for them where they must be found.
LARGE = {
    "cublas": ["libcublasLt.so.12", "libcublas.so.12"],
    "curand": ["libcurand.so.10"],
    "cufft": ["libcufft.so.11"],
    "cudnn": ["libcudnn.so.9"],
    "cuda_nvrtc": ["libnvrtc.so.12"],
}


def installed(*requirements):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", *requirements]
    name = f"{'-'.join(requirements)}-{sys.implementation.cache_tag}"
    return cached(name, lambda folder: subprocess.run([*pip, f"--target={folder}"], check=True))


@pytest.fixture
def site(tmp_path):
    """A folder with onnxruntime-gpu for CUDA 12, and that CUDA's runtime as pip installs it."""
    if sys.version_info >= (3, 14) or Path("/dev/nvidiactl").exists():
        pytest.skip("needs that release's wheel, and a machine without a GPU")
    wheels = installed("onnxruntime-gpu==1.22.0", "nvidia-cuda-runtime-cu12==12.9.*")
    return Path(shutil.copytree(wheels, tmp_path / "site", copy_function=os.symlink)).resolve()


def failures(site, *arguments, library_path="", model=RELU):
    environment = {**os.environ, "PYTHONPATH": str(site), "LD_LIBRARY_PATH": library_path}
    done = run_cli(*arguments, models.save(site.parent, model), "--json", env=environment)
    findings = json.loads(done.stdout)["findings"]
    assert done.returncode == 1 and {each["rule"] for each in findings} == {"provider-fails"}
    return [(each["message"], each["remedy"]) for each in findings]


@pytest.mark.slow
def test_all_that_is_missing_is_said_at_once(site):
    link(site / "nvidia/cudnn/lib/libcudnn.so.8", "")
    (cuda, cuda_fix), (tensorrt, tensorrt_fix) = failures(
        site, "check", "--provider=cuda", "--provider=tensorrt"
    )
    assert "needs CUDA 12, cuDNN 9." in cuda and "No NVIDIA driver" in cuda
    assert all(name in cuda.partition("Not installed")[2] for names in LARGE.values() for name in names)
    assert f"libcudnn.so.9 (in another major version: {site}/nvidia/cudnn/lib/libcudnn.so.8)" in cuda
    assert f"In {site}/nvidia, where the loader does not look: libcudart.so.12." in cuda
    assert (
        '"nvidia-cudnn-cu12==9.*"' in cuda_fix
        and "preload_dlls()" in cuda_fix
        and "runtime-cu12" not in cuda_fix
    )
    assert "TensorRT 10" in tensorrt and "tensorrt-cu12-libs==10.*" in tensorrt_fix
    assert f"{site}/tensorrt_libs" in tensorrt_fix and "preload_dlls" not in tensorrt_fix


@pytest.mark.slow
def test_the_fix_makes_the_libraries_found_and_an_old_driver_is_named(site, tmp_path):
    for package, names in LARGE.items():
        for name in names:
            link(site / "nvidia" / package / "lib" / name, "")
    ((_, fix),) = failures(site, "placement", "--provider=cuda")
    assert fix.startswith("Call `onnxruntime.preload_dlls()`")
    (site / "preload.py").write_text("import onnxruntime; onnxruntime.preload_dlls()")
    link(tmp_path / "driver/libcuda.so.1", "int cuDriverGetVersion(int* v) { *v = 11080; return 0; }")
    arguments = "placement", "--provider=cuda", "--import=preload"
    ((message, fix),) = failures(site, *arguments, library_path=str(tmp_path / "driver"))
    assert "All its libraries are found. The NVIDIA driver supports CUDA 11.8." in message
    assert re.fullmatch("Install an NVIDIA driver for CUDA 12 .*", fix)
    # A node may need the provider without its being asked for. The module counts then too.
    arguments = "check", "--lib", cases.library("cuda_only"), "--import=preload"
    ((message, _),) = failures(
        site, *arguments, model="g (float[1] x) => (float[1] y) { y = test.ops.Foo(x) }"
    )
    assert "CUDAExecutionProvider does not start" in message and "All its libraries are found" in message


CALL_ON_CUDA = """
import sys, numpy as np, ortintrospect
for isolated in (True, False):
    ops = ortintrospect.load_ops(sys.argv[1], isolated=isolated)
    try:
        ops.Foo(np.ones(1, "f"), _provider="CUDAExecutionProvider")
    except ortintrospect.RunError as error:
        print(error.cause)
"""


@pytest.mark.slow
def test_the_cpus_kernel_does_not_stand_in_for_one_whose_provider_does_not_start(site):
    path, environment = (
        cases.library("cpu_cuda"),
        {**os.environ, "PYTHONPATH": str(site), "LD_LIBRARY_PATH": ""},
    )
    report = json.loads(run_cli("verify", path, "--run", "--json", env=environment).stdout)
    assert (report["kernels_run"], report["kernels_not_run"]) == (1, 1)
    (finding,) = (each for each in report["findings"] if each["rule"] == "kernel-not-run")
    assert "needs CUDA 12, cuDNN 9." in finding["message"] and "pip install" in finding["remedy"]
    assert any("loading a node for 1 of 2 kernels" in line for line in report["checked"])
    called = subprocess.run(
        [sys.executable, "-c", CALL_ON_CUDA, path], env=environment, capture_output=True, text=True
    )
    assert called.stdout.count("CUDAExecutionProvider does not start.") == 2, called.stderr


@pytest.mark.parametrize("function", [ortintrospect.check, ortintrospect.placement])
def test_a_module_is_imported_without_a_library(function, tmp_path):
    with pytest.raises(ortintrospect.InputError, match="Cannot import no_such_module"):
        function(models.save(tmp_path, RELU), imports="no_such_module")
