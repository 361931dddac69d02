"""A live session keeps only its model's path, which may name another file by now."""

import onnxruntime
import pytest

from ortintrospect import InputError, placement
from support import models


def test_another_model_at_the_sessions_path_is_refused(tmp_path):
    path = models.save(tmp_path, "g (float[1] x) => (float[1] y) { y = Neg(x) }", opsets={"": 17})
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    models.save(tmp_path, "g (float[1] a) => (float[1] b) { b = Abs(a) }", opsets={"": 17})
    with pytest.raises(InputError, match="has changed since the session was made"):
        placement(session)
