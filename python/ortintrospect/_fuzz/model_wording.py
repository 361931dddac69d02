"""The English for a model's results that differ, and the script that reproduces the difference."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ortintrospect._fuzz.given_inputs import GivenInputs
from ortintrospect._fuzz.model_comparison import Doubt, DoubtKind, Verdict
from ortintrospect._fuzz.result_wording import describe_difference
from ortintrospect._fuzz.tolerance import Aspect, Difference, largest_of
from ortintrospect._model import Model, Weight
from ortintrospect._process import Feeds
from ortintrospect._runtime import ModelRunner, array_code, is_numpy_type, kind_of, type_of
from ortintrospect._semantics import PLUGIN_ENTRY
from ortintrospect._util import count, some

_MOST_OUTPUTS = 3
_LONGEST_SHAPE = 8  # A list of int64 up to this length is taken for sizes, axes or pads.

_SCRIPT = '''\
import os, pickle, subprocess, sys, tempfile, zipfile, numpy as np, onnx
RUN = """
import importlib, pickle, sys, onnxruntime as ort
model, value, feeds, imports, libraries, providers, optimised, result = pickle.load(sys.stdin.buffer)
options, modules = ort.SessionOptions(), [importlib.import_module(name) for name in imports]
if not optimised:
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
for path in libraries:
    options.register_custom_ops_library(path)
values = ort.InferenceSession(model, options, providers).run(value and [value], feeds)
with open(result, "wb") as file:
    pickle.dump(values[0], file)
"""
folder = tempfile.TemporaryDirectory()
def unpacked(archive, member):
    zipfile.ZipFile(archive).extractall(place := tempfile.mkdtemp(dir=folder.name))
    return os.path.join(place, member)
def run(imports, libraries, providers, optimised):  # in a process of its own
    result = os.path.join(folder.name, "result")
    task = model, value, feeds, imports, libraries, providers, optimised, result
    assert subprocess.run([sys.executable, "-c", RUN], input=pickle.dumps(task)).returncode == 0
    with open(result, "rb") as file:
        return pickle.load(file)
model, value = {model!a}, {value!a}
feeds = {{{feeds}}}
{expose}expected = {expected}
actual = {actual}'''
_EXPOSE = """\
proto = onnx.load(model)
proto.graph.output.add(name=value)
model = proto.SerializeToString()
"""
_ASSERT = """
assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (actual, expected)
np.testing.assert_array_equal(actual, expected)"""


def describe_divergence(verdict: Verdict, model: Model, given: GivenInputs, source: str) -> str:
    """Say which node differs first, and how far the model's outputs move. It continues a sentence.

    `source` leads to the expected result, like "the old build gives".
    """
    assert verdict.divergence
    index, value, found = verdict.divergence
    name = f"output {value}" + ("" if index is None else f" of node {model.graph.label(index)}")
    text = describe_difference(found, name, source, is_private=_is_private(found, model, given))
    moves = [f"{output} {_describe_move(each)}" for output, each in verdict.moved.items()]
    if not moves:
        return f"{text}. No output of the model was seen to move."
    unplaced = " The node that causes it was not found." if index is None else ""
    more = f", and so do {len(moves) - _MOST_OUTPUTS:,} more" if len(moves) > _MOST_OUTPUTS else ""
    return f"{text}. Of the model's outputs, {'; '.join(moves[:_MOST_OUTPUTS])}{more}.{unplaced}"


def _is_private(found: Difference, model: Model, given: GivenInputs) -> bool:
    """Whether a result may give away the user's inputs, or the model's weights or texts."""
    is_text = any(each is not None and kind_of(each) == "O" for each in (found.expected, found.actual))
    has_weights = not all(map(_holds_sizes, model.all_weights()))
    return bool(given.arrays) or has_weights or (is_text and any(model.custom_texts()))


def _holds_sizes(weight: Weight) -> bool:
    return weight.type == "tensor(int64)" and math.prod(weight.shape) <= _LONGEST_SHAPE


def _describe_move(found: Difference) -> str:
    """Say how far an output moves, without its values."""
    expected, actual = found.expected, found.actual
    if expected is None or actual is None:
        return "is missing on one side"
    if found.aspect is Aspect.TYPE:
        return f"changes from {type_of(expected)} to {type_of(actual)}"
    if found.aspect is Aspect.SHAPE:
        return f"changes its shape from {list(expected.shape)} to {list(actual.shape)}"
    text = f"moves in {found.number:,} of {count(expected.size, 'element')}"
    if kind_of(expected) != "f":
        return text
    with np.errstate(all="ignore"):
        furthest = largest_of(np.asarray(expected.astype(np.float64) - actual.astype(np.float64)))
    return f"{text}, by up to {furthest:.2g}" if furthest else text


def describe_doubts(doubts: Mapping[str, Doubt], model: Model, expected: str) -> Iterator[tuple[str, str]]:
    """Give the outputs that were not compared, with the reason. `expected` is like "the old build"."""
    groups: dict[Doubt, list[str]] = {}
    for name, doubt in doubts.items():
        groups.setdefault(doubt, []).append(name)
    for (kind, index), names in groups.items():
        place = "" if index is None else f" at node {model.graph.label(index)}"
        reasons = {
            DoubtKind.NO_TENSOR: "only tensors are compared",
            DoubtKind.RANDOM: f"the model draws random numbers{place}",
            DoubtKind.VARIES: f"{expected} does not repeat its result, or has a memory fault{place}",
            DoubtKind.NOT_ALONE: f"there is a difference{place}, which cannot be run alone to confirm it",
            DoubtKind.ROUNDING: f"there is a difference, which may have grown from rounding{place}",
        }
        yield some(names), reasons[kind]


def model_script(
    expected: ModelRunner, actual: ModelRunner, feeds: Feeds, given: GivenInputs, verdict: Verdict | None
) -> str | None:
    """Write a script that shows a verdict's difference with plain ORT or, without one, that `actual` fails.

    The runners' files must be those that the user named. Returns None where `InferenceSession` alone would
    not do: for a plugin, or a type that numpy lacks.
    """
    model, value, arrays = expected.model, None, list(feeds.values())
    if verdict and verdict.divergence:
        _, value, found = verdict.divergence
        value, found = next(iter(verdict.moved.items()), (value, found))
        arrays += (each for each in (found.expected, found.actual) if each is not None)
    has_plugin = any(file.entry == PLUGIN_ENTRY for file in (*expected.files, *actual.files))
    if has_plugin or not all(is_numpy_type(type_of(array)) for array in arrays):
        return None
    codes = {
        name: given.code.get(name, "YOUR_VALUE") if name in given.arrays else array_code(array, "input")
        for name, array in feeds.items()
    }
    script = _SCRIPT.format(
        model="your_model.onnx" if model.origin.is_temporary else model.path,
        value=value,
        feeds=", ".join(f"{name!a}: {code}" for name, code in codes.items()),
        expose=_EXPOSE if verdict and not verdict.moved else "",
        expected=_run_code(expected),
        actual=_run_code(actual),
    )
    return script + (_ASSERT if verdict else "")


def _run_code(way: ModelRunner) -> str:
    imports = list(dict.fromkeys(name for file in way.files for name in file.imports))
    paths = (f"unpacked({f.path!a}, {f.member!a})" if f.member else ascii(f.path) for f in way.files)
    providers = [(name, dict(options)) for name, options in way.providers.items()]
    return f"run({imports!a}, [{', '.join(paths)}], {providers!a}, optimised={bool(way.optimised)})"
