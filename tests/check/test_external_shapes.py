"""Constants that decide a shape cannot be external, for ONNX's inference does not read such data."""

import numpy as np
import onnx
import pytest

import ortintrospect
from support import models

pytestmark = pytest.mark.runtime

# A node, its constant `c`, and the severity when the input's shape is known, and when it is not.
CASES = [
    ("y = Reshape(x, c)", [4, -1], "error", "error"),
    ("y = ConstantOfShape(c)", [2], "error", "error"),
    ("y = Unsqueeze(x, c)", [0], "error", "warning"),
    ("y = Squeeze(x, c)", [0], "error", "warning"),
    ("y = Slice(x, c, c)", [0], "error", "warning"),
    ("y = Expand(x, c)", [1, 2, 2], "error", "warning"),
    ("y = Tile(x, c)", [1, 1, 1], "error", "warning"),
    ("y = Pad(x, c)", [0] * 6, "error", "warning"),
    ('y = Resize(x, "", "", c)', [1, 4, 4], "error", "warning"),
    ("y = Split(x, c)", [1], "error", "warning"),
    ("y, z = TopK(x, c)", [1], "error", "warning"),
    ("y = ReduceMean(x, c)", [0], "error", "warning"),
    ("y = Gather(x, c)", [0], None, None),
]


@pytest.mark.parametrize(("node", "values", "with_shape", "without_shape"), CASES)
def test_an_external_constant(tmp_path, node, values, with_shape, without_shape):
    for name, shape, severity in ("known", "[1, 2, 2]", with_shape), ("unknown", "[]", without_shape):
        model = models.parse(f"g (float{shape} x) => (float[] y) {{ {node} }}", {"": 18})
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(values, np.int64), "c"))
        path = tmp_path / f"{name}.onnx"
        onnx.save(model, path, save_as_external_data=True, size_threshold=0)
        report = ortintrospect.check(path, static=True)
        assert [each.severity for each in report.findings] == ([severity] if severity else [])
        assert report.ok == (models.refusal(path) is None)
