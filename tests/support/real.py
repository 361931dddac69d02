"""Real libraries from their wheels, the answer keys that say what is in them, and a scan's score."""

import importlib.util
import json
import math
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from support.cache import cached

KEYS = Path(__file__).parents[1] / "data/answer-keys"

# A short name: the wheel, and the library within it.
_WHEELS = {
    "mmdeploy": ("mmdeploy==1.3.1", "mmdeploy/lib/libmmdeploy_onnxruntime_ops.so"),
    "onnx-extended": ("onnx-extended==0.5.0", "onnx_extended/ortops/tutorial/cpu/libortops_tutorial_cpu.so"),
    "onnx-extended-optim": ("onnx-extended==0.5.0", "onnx_extended/ortops/optim/cpu/libortops_optim_cpu.so"),
}
KEYED = ("onnxruntime-extensions", "mmdeploy", "onnx-extended")


def wheel(requirement, platform=None):
    """The file of a wheel like `mmdeploy==1.3.1`. Its libraries do not depend on the Python version."""

    def download(folder):
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.11", f"--dest={folder}"]
        options += [f"--platform={platform}"] if platform else []
        subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)

    return next(cached(f"wheels/{requirement}{platform or ''}", download).glob("*.whl"))


def unpacked(requirement, platform=None):
    def unpack(folder):
        with zipfile.ZipFile(wheel(requirement, platform)) as archive:
            archive.extractall(folder)

    return cached(f"unpacked/{requirement}{platform or ''}", unpack)


def library(name):
    """The path of one of `KEYED`, or of `onnx-extended-optim`, whose key is scored apart."""
    if name == "onnxruntime-extensions":  # a Python extension module, so it is installed
        package = Path(importlib.util.find_spec("onnxruntime_extensions").origin).parent
        return next(package.glob("_extensions_pydll*.so"))
    requirement, member = _WHEELS[name]
    return unpacked(requirement) / member


def dll(name):
    """The Windows build of a library that is in a wheel of its own. MSVC built it."""
    requirement, member = _WHEELS[name]
    path = unpacked(requirement, "win_amd64") / member
    return path.with_name(f"{path.stem.removeprefix('lib')}.dll")


def answer_key(name):
    return json.loads(next(KEYS.glob(f"{name}-[0-9]*.json")).read_text())


def examples():
    """The `examples=` for onnxruntime-extensions: a model in a binary format, which no search can guess."""
    with zipfile.ZipFile(wheel("blingfire==0.1.8")) as archive:
        return {"BlingFireSentenceBreaker": {"model": archive.read("blingfire/wbd_chuni.bin")}}


@dataclass
class Score:
    attributes: int = 0
    found: int = 0
    decided: int = 0
    defaults: int = 0
    recovered: int = 0
    missed: list = field(default_factory=list)
    invented: list = field(default_factory=list)
    undecided: list = field(default_factory=list)
    wrongly_decided: list = field(default_factory=list)
    unrecovered: list = field(default_factory=list)
    wrong_defaults: list = field(default_factory=list)
    wrongly_complete: list = field(default_factory=list)

    def add(self, library, key):
        for entry in key["ops"]:
            op = library[f"{entry['domain']}::{entry['name']}"]
            names = {attribute["name"] for attribute in entry["attributes"]}
            self.invented += [f"{op.name}.{each.name}" for each in op.attributes if each.name not in names]
            for expected in entry["attributes"]:
                self._add_attribute(op, expected, entry.get("required_ambiguous", False))
        return self

    def _add_attribute(self, op, expected, is_ambiguous):
        place = f"{op.name}.{expected['name']}"
        self.attributes += 1
        self.defaults += "default" in expected
        attribute = op.attributes.get(expected["name"])
        if attribute is None or attribute.type != expected["type"]:
            self.missed.append(place)
            self.wrongly_complete += [place] * op.attributes_complete
            return
        self.found += 1
        if attribute.required is None:
            self.undecided.append(place)
        elif not is_ambiguous:  # These count as undecided.
            self.decided += 1
            self.wrongly_decided += [place] * (attribute.required != expected["required"])
        if attribute.default is None:
            self.unrecovered += [place] * ("default" in expected)
        elif "default" in expected and _equal(attribute.default, expected["default"]):
            self.recovered += 1
        else:
            self.wrong_defaults.append(f"{place} = {attribute.default!r}")


def _equal(ours, theirs):
    if isinstance(ours, float):
        return math.isclose(ours, theirs, rel_tol=1e-6)
    return ours == (tuple(theirs) if isinstance(theirs, list) else theirs)
