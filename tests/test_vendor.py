"""Runs the example vendor's PyTorch export, wheel and CI gate, as the tutorial and the workflow spell them.

`.ci/vendor` installs what these tests need, and runs them.
"""

import os
import platform
import re
import shutil
import subprocess
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import headers
from support.building import EXAMPLE, example_library
from support.pages import NEEDS_PYTORCH, run_examples

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not all(map(find_spec, ["torch", "auditwheel", "scikit_build_core", "yaml"])),
        reason="needs PyTorch and the tools for wheels, which .ci/vendor installs",
    ),
]

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial-vendor.md"
WORKFLOW = ".github/workflows/wheel.yml"
GATE = "Verify the wheel"

COMPARE_WITH_PYTORCH = """
import acme_ops, export_model, onnxruntime, torch
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(acme_ops.LIBRARY)
session = onnxruntime.InferenceSession("model.onnx", options)
model, x = export_model.load_model(), torch.randn(7, 4)
(y,) = session.run(None, {"x": x.numpy()})
assert y.any()
torch.testing.assert_close(torch.tensor(y), model(x))
"""


class Vendor:
    """A copy of the example, and a virtual environment to install its wheel in, which sees our packages."""

    def __init__(self, folder):
        self.project = folder / "project"
        shutil.copytree(EXAMPLE, self.project, ignore=shutil.ignore_patterns("build", "dist", "wheelhouse"))
        prefix = folder / "venv"
        venv.create(prefix, symlinks=True)
        (prefix / "bin/pip").write_text('#!/bin/sh\nexec python -m pip "$@"\n')
        (prefix / "bin/pip").chmod(0o755)
        (packages,) = prefix.glob("lib/*/site-packages")
        (packages / "ours.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
        path = os.pathsep.join([str(prefix / "bin"), sysconfig.get_path("scripts"), os.environ["PATH"]])
        self.environment = {**os.environ, "PATH": path, "PIP_NO_INDEX": "1", "PIP_QUIET": "0"}

    def edit(self, file, old, new):
        path = self.project / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def run(self, *command, cwd=None, **variables):
        options = {"cwd": cwd or self.project, "env": {**self.environment, **variables}, "text": True}
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)

    def run_workflow(self, **variables):
        """Run the workflow's `run` steps until one fails. Returns that step's name, or None, and its output.

        The host stands in for the manylinux image, so the tag is that of the host's glibc.
        """
        import yaml

        workflow = yaml.safe_load((self.project / WORKFLOW).read_text())
        variables = {
            **workflow["env"],
            "PLATFORM": f"manylinux_{platform.libc_ver()[1].replace('.', '_')}_{platform.machine()}",
            "ORTINTROSPECT_URL": "ortintrospect",  # which is installed already
            "GITHUB_PATH": os.devnull,
            **variables,
        }
        for step in workflow["jobs"]["wheel"]["steps"]:
            if step.get("with", {}).get("repository") == "microsoft/onnxruntime":
                (self.project / step["with"]["path"]).symlink_to(headers.prefix())
            elif "run" in step:
                done = self.run("sh", "-ec", step["run"], **variables)
                if done.returncode:
                    return step["name"], done.stdout
            elif step["uses"].startswith("actions/upload-artifact"):
                assert len(list(self.project.glob(step["with"]["path"]))) == 1
        return None, ""


@pytest.fixture
def vendor(tmp_path):
    return Vendor(tmp_path)


def test_the_tutorial(vendor, tmp_path):
    shutil.copy(example_library(), tmp_path)
    (tmp_path / "ort").symlink_to(headers.prefix())
    _, rest = TUTORIAL.read_text().split(NEEDS_PYTORCH)
    run_examples(rest, vendor.project, vendor.environment)

    done = vendor.run("python", "-c", COMPARE_WITH_PYTORCH)
    assert done.returncode == 0, done.stdout

    excerpts = re.findall(r"^```(?:py|yaml)\n# From (\S+)\n(.*?)^```", rest, re.S | re.M)
    assert excerpts
    for name, excerpt in excerpts:
        assert " ".join(excerpt.split()) in " ".join((EXAMPLE / name).read_text().split()), name


def test_the_workflow_gives_a_typed_wheel_that_works_without_its_source(vendor, tmp_path):
    failed, output = vendor.run_workflow()
    assert failed is None, output
    shutil.rmtree(vendor.project)
    (tmp_path / "user.py").write_text("import acme_ops\nprint(acme_ops.Foo([1, 2], alpha=3))\n")
    assert vendor.run("python", "user.py", cwd=tmp_path).stdout == "[3. 6.]\n"

    (tmp_path / "typo.py").write_text("import acme_ops\nacme_ops.Foo([1, 2], alhpa=3)\n")
    said = vendor.run("python", "-m", "mypy", "--strict", "user.py", "typo.py", cwd=tmp_path).stdout
    assert 'typo.py:2: error: Unexpected keyword argument "alhpa"' in said and "Found 1 error" in said


@pytest.mark.parametrize(
    ("file", "right", "wrong", "rule"),
    [
        ("custom_ops.cc", "alpha_ = 0.5F", "alpha_ = 0.25F", "default-changed"),
        ("custom_ops.cc", "i < count;", "i <= count;", "out-of-bounds"),
        ("torch_ops.py", "x * alpha", "x + alpha", "wrong-result"),
    ],
    ids=["contract", "run", "reference"],
)
def test_the_gate_stops_a_broken_build(vendor, file, right, wrong, rule):
    vendor.edit(file, right, wrong)
    failed, output = vendor.run_workflow()
    assert failed == GATE and rule in output, output


def test_the_gate_stops_a_build_from_too_new_a_system(vendor):
    """auditwheel would refuse it first, so this wheel goes to the gate as it was built."""
    vendor.edit(WORKFLOW, "auditwheel repair", "cp -r dist wheelhouse #")
    failed, output = vendor.run_workflow(PLATFORM=f"manylinux_2_17_{platform.machine()}")
    assert failed == GATE and "wrong-platform" in output and "GLIBCXX" in output, output


def test_the_workflow_stops_an_export_that_does_not_fit_the_kernel(vendor):
    vendor.edit("torch_ops.py", "float(alpha)", "alpha")
    failed, output = vendor.run_workflow()
    assert failed == "Check a PyTorch model with the wheel" and "ignored-attribute" in output, output
