"""Records the built-in ops, the CPU's kernels and the version limits of each release, for `check`.

    cd tests && python -m history.record

Run it with Python 3.11, for which every release has a wheel, when a release appears.
"""

import json
import lzma
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import ortintrospect
from history import runtimes
from ortintrospect._model import unrelated_model
from ortintrospect._runtime import OrtClient, recorded
from ortintrospect._semantics import releases
from ortintrospect._util import Named
from ortintrospect.schema import CPU

FIRST = 17  # the oldest that the project supports
_TRIED = range(1, 100)
_TARGET = Path(__file__).parents[2] / "python/ortintrospect/_runtime" / recorded.FILE


def as_text(op):
    """The op as JSON, without what `check` does not judge by."""
    signature = replace(
        op,
        doc="",
        inputs=Named(replace(each, doc="") for each in op.inputs),
        outputs=Named(replace(each, doc="") for each in op.outputs),
        attributes=Named(replace(each, doc="", default=None) for each in op.attributes),
        kernels=tuple(each for each in op.kernels if each.provider == CPU),
    )
    return json.dumps(signature.to_json(), separators=(",", ":"))


def describe_installed():
    """The limits of the installed release, which it tells only by refusing, and its ops as JSON."""
    ops = ortintrospect.catalog().builtins
    with OrtClient() as ort:
        ir_version = max(each for each in _TRIED if ort.loads(unrelated_model(ir_version=each)))
        opsets = {
            domain: max(each for each in _TRIED if ort.loads(unrelated_model(imports=((domain, each),))))
            for domain in sorted({op.domain for op in ops})
        }
    limited = {domain: opset for domain, opset in opsets.items() if opset < _TRIED[-1]}
    return {"ir_version": ir_version, "opsets": limited}, list(map(as_text, ops))


def _describe(release):
    numpy = "numpy<2" if release < releases.NUMPY_2 else "numpy"
    path = (runtimes.package(each, "3.11") for each in (f"onnxruntime==1.{release}.*", numpy))
    code = "import json, history.record as r; print(json.dumps(r.describe_installed()))"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))


def main():
    limits, having = {}, {}
    for release in range(FIRST, releases.NEWEST + 1):
        limits[release], texts = _describe(release)
        for text in texts:
            having.setdefault(text, []).append(str(release))
    ops = {text: json.loads(text) for text in having}
    in_order = sorted(ops, key=lambda text: [ops[text][key] for key in ("domain", "name", "since_version")])
    lines = [json.dumps(limits), *(f"{ops[t]['name']}\t{' '.join(having[t])}\t{t}" for t in in_order)]
    _TARGET.write_bytes(lzma.compress("\n".join(lines).encode(), preset=9 | lzma.PRESET_EXTREME))
    print(f"{len(limits)} releases and {len(ops)} forms of ops, in {_TARGET.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
