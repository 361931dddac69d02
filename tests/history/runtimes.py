"""Installing releases of ONNX Runtime, and asking one of them."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from history.generating import UNRELATED
from support import conda
from support.cache import cached


def _python(version):
    if sys.version.startswith(f"{version}."):
        return sys.executable
    prefix = cached(f"python-{version}", lambda folder: conda.install(folder, f"python {version}.*"))
    return prefix / "bin/python"


def package(requirement, python_version):
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--only-binary=:all:"]
    pip += ["--python-version", python_version, requirement, "--target"]
    name = f"history/{requirement.replace('<', '-below-').rstrip('.*')}-py{python_version}"
    return cached(name, lambda folder: subprocess.run([*pip, folder], check=True))


def install(release):
    """The Python and the PYTHONPATH with which a release runs."""
    # No Python has wheels of every release.
    version, numpy = ("3.10", "numpy<2") if release < 24 else ("3.11", "numpy")
    packages = (package(each, version) for each in (f"onnxruntime==1.{release}.*", numpy))
    return _python(version), os.pathsep.join(map(str, packages))


def ask(release, requests):
    """The full version, and the answers of server.py. A `release` of None is the installed one."""
    python, environment = sys.executable, {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
    if release is not None:
        python, environment["PYTHONPATH"] = install(release)
    done = subprocess.run(
        [python, Path(__file__).with_name("server.py")],
        input=pickle.dumps((UNRELATED, requests)),
        stdout=subprocess.PIPE,
        env={**os.environ, **environment},
        check=True,
    )
    return pickle.loads(done.stdout)
