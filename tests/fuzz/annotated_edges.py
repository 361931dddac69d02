"""Holds annotation against the installed ONNX Runtime, on random nodes with unusual sizes and attributes.

python tests/fuzz/annotated_edges.py [NODES_PER_OP] [OP...]

These are the ops that compute a size. It prints each shape that a run contradicts, and fails if there is one.
"""

import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import onnx
from onnx import helper, numpy_helper

import ortintrospect
from ortintrospect._features.annotate import annotate_with
from support import annotated

rng = random.Random()
FAR = [2**31 - 1, 2**31, 2**63 - 1, 2**63 - 2, -(2**31), -(2**63), -(2**63) + 1]
ML = "ai.onnx.ml"
PADDINGS = ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


class Fed(tuple):
    """The shape of a float input of the graph. Any other input of a node is a constant."""


class Fixed(Fed):
    """The same, with no open dimension."""


def pick(*choices):
    return rng.choice(choices)


def ints(count, low, high):
    return [rng.randint(low, high) for _ in range(count)]


def fed(rank, *first):
    return Fed([*first, *(pick(0, 1, 1, 2, 3, 4, 5, 5, 6, 7, 10) for _ in range(rank))])


def axes(rank, least=0):
    return [axis - pick(0, rank) for axis in rng.sample(range(rank), rng.randint(least, rank))]


def i64(value):
    return np.array(value, np.int64)


def f32(value):
    return np.array(value, np.float32)


def some(**attributes):
    return {name: value for name, value in attributes.items() if value != [] and rng.random() < 0.6}


def window(rank):
    padding = pick({"auto_pad": pick(*PADDINGS)}, {"pads": ints(2 * rank, 0, 2)}, {})
    return padding | some(strides=ints(rank, 1, 4), dilations=ints(rank, 1, 3))


def pool():
    return [fed(1, 1, 1)], window(1) | {"kernel_shape": ints(1, 1, 4)} | some(ceil_mode=1)


def slice_():
    chosen, kind = axes(2, 1), pick(np.int64, np.int32)
    starts, ends = ([pick(rng.randint(-12, 12), pick(*FAR)) for _ in chosen] for _ in range(2))
    steps = [pick(-1, -1, -2, -3, 1, 2, pick(*FAR)) for _ in chosen]
    if rng.random() < 0.3:  # before opset 10
        return [fed(2)], {"starts": starts, "ends": ends, "axes": chosen}
    limits = np.iinfo(kind)
    return [
        fed(2),
        *(i64(v).clip(limits.min, limits.max).astype(kind) for v in (starts, ends, chosen, steps)),
    ], {}


def range_():
    kind = pick(np.float32, np.float64, np.int64, np.int32, np.int16)
    unit = pick(0.1, 0.3, 0.7, 1, 1 / 3) if kind in (np.float32, np.float64) else pick(1, 3, 2**27 + 1)
    numbers = (rng.randint(-15, 15), rng.randint(-15, 15), pick(-3, -1, 1, 2, 3))
    return [np.array(number * unit).astype(kind) for number in numbers], {}


def resize():
    chosen = pick([0, 1], axes(2, 1))
    attributes = {} if chosen == [0, 1] else {"axes": chosen}
    region = None
    if rng.random() < 0.3:
        attributes["coordinate_transformation_mode"] = "tf_crop_and_resize"
        region = f32([0.25] * len(chosen) + [0.75] * len(chosen))
    if rng.random() < 0.4:
        return [fed(2), region, f32([pick(0.1, 0.6, 0.7, 1, 1.3, 2, 1 / 3) for _ in chosen])], attributes
    policy = some(keep_aspect_ratio_policy=pick("not_larger", "not_smaller"))
    return [fed(2), region, None, i64(ints(len(chosen), 1, 15))], attributes | policy


def upsample():
    scales = [pick(1.0, 1.3, 1.4, 1.9, 2.0) for _ in range(2)]
    return pick(([fed(2), f32(scales)], {}), ([fed(2)], {"scales": scales}))


def conv_transpose():
    more = some(output_padding=ints(1, 0, 2)) | pick({}, {}, {"output_shape": ints(1, 1, 12)})
    return [fed(1, 1, 1), Fed([1, 2, rng.randint(1, 4)])], window(1) | more


def einsum():
    equation = pick(
        "ji", "ij,jk", "kj,ji", "Ba,aC", "b...a", "...a,...a", "ij,ij->ij", "...i,...i->...", "ii"
    )
    shapes = [
        Fed(ints(len(term.replace("...", "." * pick(0, 1, 2))), 1, 2))
        for term in equation.split("->")[0].split(",")
    ]
    return shapes, {"equation": equation}


def reduce_():
    chosen, attributes = axes(2), some(keepdims=0, noop_with_empty_axes=1)
    return pick(([fed(2), i64(chosen)], attributes), ([fed(2)], attributes | some(axes=chosen)))


def stft():
    length = rng.randint(1, 6)
    inputs = [Fed([1, rng.randint(1, 12), 1]), i64(rng.randint(1, 3))]
    return inputs + pick([Fed([length])], [None, i64(length)]), some(onesided=pick(0, 1))


def recurrent(gates):
    sides, layout = pick(1, 2), some(layout=0)
    weights = [Fed([sides, gates * 2, 3]), Fed([sides, gates * 2, 2])]
    return [Fed([*ints(2, 1, 3), 3]), *weights], {
        "hidden_size": 2,
        "direction": ["forward", "bidirectional"][sides - 1],
    } | layout


def linear_classifier():
    scores = pick(1, 2, 3)
    attributes = {"coefficients": [1.0] * 2 * scores, "intercepts": [0.0] * scores, "domain": ML}
    return [Fed([*ints(pick(0, 1), 1, 3), 2])], attributes | {
        "classlabels_ints": list(range(pick(scores, 2)))
    }


def tree():
    zeros = "nodes_falsenodeids nodes_featureids nodes_nodeids nodes_treeids nodes_truenodeids target_ids"
    attributes = {name: [0] for name in (*zeros.split(), "target_nodeids", "target_treeids")}
    attributes |= {"nodes_modes": ["LEAF"], "nodes_values": [0.0], "target_weights": [1.0]}
    return [Fed(ints(rng.randint(1, 2), 1, 3))], attributes | {"n_targets": pick(1, 2), "domain": ML}


def small():
    return Fed(ints(rng.randint(0, 3), 1, 3))


def pair():
    return [Fed(ints(rng.randint(0, 3), 0, 2)) for _ in range(2)], {}


# The inputs and the attributes of a random node.
NODES = {
    "Add": pair,
    "ArgMax": lambda: ([fed(2)], some(axis=rng.randint(-2, 1), keepdims=0)),
    "ArrayFeatureExtractor": lambda: ([small(), np.zeros(small(), np.int64)], {"domain": ML}),
    "Attention": lambda: ([Fed([1, 2, rng.randint(1, 3), 4])] + [Fed([1, 1, 2, 4])] * 2, {}),
    "AveragePool": pool,
    "CenterCropPad": lambda: ([fed(2), i64(ints(1, 1, 9))], {"axes": ints(1, -2, 1)}),
    "Col2Im": lambda: (
        [Fed([1, 4, rng.randint(1, 4)]), i64(ints(1, 2, 5)), i64([2])],
        some(strides=[2], pads=[1, 0]),
    ),
    "Compress": lambda: ([fed(2), np.array(ints(2, 0, 1), bool)], some(axis=rng.randint(-2, 1))),
    "Concat": lambda: ([Fed([2, *fed(1)]) for _ in range(3)], {"axis": pick(1, -1)}),
    "Conv": lambda: ([fed(1, 1, 1), Fed([2, 1, rng.randint(1, 4)])], window(1)),
    "ConvTranspose": conv_transpose,
    "DFT": lambda: (
        [Fed([*fed(2, 1), pick(1, 2)]), pick(None, i64(rng.randint(1, 8)))],
        some(onesided=1, inverse=1, axis=pick(1, 2, -2)),
    ),
    "DepthToSpace": lambda: ([fed(2, 1, pick(4, 8))], {"blocksize": 2}),
    "Det": lambda: ([Fed([*fed(rng.randint(0, 1)), 2, 2])], {}),
    "Dropout": lambda: ([small()], {}),
    "Einsum": einsum,
    "Expand": lambda: ([pair()[0][0], i64(ints(rng.randint(0, 3), 0, 2))], {}),
    "Flatten": lambda: ([fed(rng.randint(0, 3))], some(axis=rng.randint(-3, 3))),
    "GRU": lambda: recurrent(3),
    "Gather": lambda: ([fed(2), np.zeros(fed(rng.randint(0, 2)), np.int64)], some(axis=-1)),
    "GatherND": lambda: (
        [fed(2, 2), np.zeros([2, *ints(rng.randint(1, 2), 0, 2)], np.int64)],
        some(batch_dims=1),
    ),
    "GlobalMaxPool": lambda: ([fed(rng.randint(2, 4))], {}),
    "GridSample": lambda: ([Fed([1, 2, 3, 3]), Fed([1, *ints(2, 1, 3), 2])], {}),
    "HannWindow": lambda: ([i64(rng.randint(1, 5))], some(periodic=0)),
    "Imputer": lambda: ([small()], {"domain": ML, "imputed_value_floats": [1.0]}),
    "LSTM": lambda: recurrent(4),
    "LayerNormalization": lambda: ([fed(1, 1, 1), Fed(ints(1, 1, 2))], some(axis=rng.randint(-3, 2))),
    "LinearClassifier": linear_classifier,
    "LpPool": pool,
    "MatMul": pair,
    "Max": pair,
    "MaxPool": pool,
    "MaxUnpool": lambda: (
        [Fed([1, 1, 2]), i64([[[0, 1]]]), pick(None, i64([1, 1, 12]))],
        {"kernel_shape": ints(1, 1, 3)} | some(strides=ints(1, 1, 3), pads=ints(2, 0, 1)),
    ),
    "NonZero": lambda: ([small()], {}),
    "Normalizer": lambda: ([small()], {"domain": ML}),
    "OneHot": lambda: (
        [fed(rng.randint(0, 2)), pick(i64(3), f32(2.7), i64([2])), f32([0, 1])],
        some(axis=rng.randint(-3, 2)),
    ),
    "OneHotEncoder": lambda: ([small()], {"domain": ML, "cats_int64s": [1, 2, 3]}),
    "PRelu": lambda: (list(map(Fixed, pair()[0])), {}),
    "Pad": lambda: ([fed(2), i64(ints(4, -3, 3))], some(mode=pick("edge", "reflect", "wrap"))),
    "Range": range_,
    "ReduceMax": reduce_,
    "ReduceSum": reduce_,
    "Reshape": lambda: ([Fed(ints(2, 0, 3)), i64(ints(rng.randint(0, 3), -1, 3))], some(allowzero=1)),
    "Resize": resize,
    "STFT": stft,
    "Scaler": lambda: ([small()], {"domain": ML, "offset": [0.0], "scale": [1.0]}),
    "Shape": lambda: ([fed(3)], some(start=rng.randint(-5, 5), end=rng.randint(-5, 5))),
    "Slice": slice_,
    "Split": lambda: pick(([fed(2)], some(num_outputs=3, axis=-1)), ([fed(1), i64(ints(3, 0, 2))], {})),
    "Squeeze": lambda: pick(
        ([Fed(ints(3, 1, 2)), pick(None, i64(axes(3)))], {}), ([Fed(ints(3, 1, 2))], some(axes=axes(3)))
    ),
    "StringNormalizer": lambda: (
        [np.array(pick(["a"], ["a", "b"], [["a", "b"]]), object)],
        some(stopwords=["a"]) | {"is_case_sensitive": 1, "locale": "C"},
    ),
    "Tile": lambda: ([fed(2), i64(ints(2, 0, 3))], {}),
    "TopK": lambda: ([fed(2), i64(ints(1, 0, 3))], some(axis=0)),
    "TreeEnsembleRegressor": tree,
    "Unique": lambda: ([Fed(ints(rng.randint(0, 2), 1, 3))], some(axis=rng.randint(-2, 1))),
    "Unsqueeze": lambda: pick(([fed(1), pick(i64(axes(3)), i64(0))], {}), ([fed(1)], {"axes": axes(3, 1)})),
    "Upsample": upsample,
}
OUTPUTS = {"GRU": 2, "LSTM": 3, "LayerNormalization": 3, "Split": 3, "TopK": 2, "Unique": 4}
OUTPUTS |= {"Dropout": 2, "LinearClassifier": 2}


def random_model(op):
    """A model of one node, and its feeds. About a quarter of the dimensions are open."""
    given, attributes = NODES[op]()
    names = ["" if value is None else f"x{index}" for index, value in enumerate(given)]
    outputs = [f"y{index}" for index in range(OUTPUTS.get(op, 1))]
    graph = helper.make_graph([helper.make_node(op, names, outputs, **attributes)], "g", [], [])
    feeds = {}
    for name, value in zip(names, given, strict=True):
        if isinstance(value, Fed):
            feeds[name] = np.ones(value, np.float32)
            dims = [pick(size, size, size, f"{name}_{axis}") for axis, size in enumerate(value)]
            shape = value if isinstance(value, Fixed) else dims
            graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        elif value is not None:
            graph.initializer.append(numpy_helper.from_array(value, name))
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    opsets = [
        helper.make_opsetid("", pick(7, 9, 10, 11, 13, 17, 18, 19, 21, 22, 23)),
        helper.make_opsetid(ML, pick(1, 3)),
    ]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), feeds


def runs(model, feeds):
    try:
        annotated.run(model, feeds)
    except Exception:
        return False
    return True


if __name__ == "__main__":
    catalog, counts = ortintrospect.catalog(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for op in sys.argv[2:] or NODES:
            rng.seed(op)
            tried = (random_model(op) for _ in range(int(sys.argv[1]) if sys.argv[1:] else 500))
            for model, feeds in (each for each in tried if runs(*each)):
                onnx.save(model, source := f"{folder}/model.onnx")
                result = annotate_with(ortintrospect.read_model(source), catalog, f"{folder}/copy.onnx", None)
                wrong = annotated.untruths(onnx.load(result.output), feeds)
                counts.update(models=1, values=result.values, shaped=result.shaped, wrong=bool(wrong))
                if wrong:
                    fed_shapes = [array.shape for array in feeds.values()]
                    print(op, wrong, fed_shapes, *onnx.printer.to_text(model).split(), flush=True)
    print(dict(counts))
    sys.exit(bool(counts["wrong"]))
