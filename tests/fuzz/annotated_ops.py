"""Holds annotation against the installed ONNX Runtime, on the onnx package's test cases for standard ops.

python tests/fuzz/annotated_ops.py

Each case loses its outputs' shapes, and is tried as it is, with constant inputs, and with open dimensions.
It prints each shape that a run contradicts, and fails if there is one.
"""

import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import ortintrospect
from ortintrospect._features.annotate import annotate_with
from support import annotated


def copy(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def dimensions(model):
    return [dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim]


def variants(case):
    model = copy(case.model)
    arrays = [np.asarray(each) if isinstance(each, np.generic) else each for each in case.data_sets[0][0]]
    feeds = {value.name: array for value, array in zip(model.graph.input, arrays, strict=False)}
    for value in model.graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    yield model, feeds
    for value in list(model.graph.input)[1:]:
        array = feeds.get(value.name)
        if isinstance(array, np.ndarray) and array.size < 20 and value.type.HasField("tensor_type"):
            model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(value.name), value.name))
            model.graph.input.remove(value)
    if model.graph.initializer:
        yield model, feeds
    places = range(len(dimensions(model)))
    for opened in (places, *([place] for place in places if "expanded" not in case.name)):
        variant = copy(model)
        for place in opened:
            dimensions(variant)[place].dim_param = f"d{place}"
        yield variant, feeds


def runs(model, feeds):
    try:
        for optimised in (False, True):
            annotated.session(model.SerializeToString(), optimised=optimised).run(None, feeds)
    except Exception:
        return False
    return True


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    catalog, counts = ortintrospect.catalog(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case in (each for each in collect_testcases() if each.data_sets):
            for model, feeds in (each for each in variants(case) if runs(*each)):
                source = Path(folder, "model.onnx")
                source.write_bytes(model.SerializeToString())
                result = annotate_with(ortintrospect.read_model(source), catalog, f"{folder}/copy.onnx", None)
                written = onnx.load(result.output)
                wrong = annotated.untruths(written, feeds) if runs(written, feeds) else "It no longer runs."
                counts.update(models=1, values=result.values, shaped=result.shaped, wrong=bool(wrong))
                if wrong:
                    print(case.name, wrong)
    print(dict(counts))
    sys.exit(bool(counts["wrong"]))
