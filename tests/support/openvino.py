"""The command line on a build of ONNX Runtime that has the OpenVINO provider."""

import json
import os
import subprocess
import sys

import pytest

from support.cache import cached
from support.cli import run_cli

_PYTHONS = {"1.20.0": [(3, 10), (3, 11), (3, 12)], "1.24.1": [(3, 11), (3, 12), (3, 13)]}


def run_json(*arguments, release="1.24.1"):
    """Run a command with `--json`, and return its status and what it printed."""
    if sys.version_info[:2] not in _PYTHONS[release]:
        pytest.skip("that release has no wheel for this Python")

    def install(folder):
        options = "--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", f"--target={folder}"
        subprocess.run(
            [sys.executable, "-m", "pip", "install", *options, f"onnxruntime-openvino=={release}"], check=True
        )

    build = cached(f"openvino-{release}-{sys.implementation.cache_tag}", install)
    search_path = os.pathsep.join(filter(None, [str(build), os.environ.get("PYTHONPATH")]))
    done = run_cli(*arguments, "--json", env={**os.environ, "PYTHONPATH": search_path})
    return done.returncode, json.loads(done.stdout)
