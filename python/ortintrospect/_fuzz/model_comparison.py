"""Comparing two ways of running one model, and finding the first node that differs.

Rounding adds up from node to node, and a floor or an argmax turns it into a jump. So it proves nothing that
outputs differ. A node is blamed only if it gives another result for the same inputs: the expected way runs it
alone, on what it got in the other way.
"""

import bisect
import re
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from ortintrospect import limits
from ortintrospect._analysis import producers_first
from ortintrospect._fuzz.runner import FILLS
from ortintrospect._fuzz.tolerance import Aspect, Difference, Inputs, find_difference, largest_of
from ortintrospect._model import Model, Node, is_standard_domain, with_ancestors
from ortintrospect._process import Array, Cut, Feeds, Observation, Outputs
from ortintrospect._runtime import ModelRunner, OrtClient, OrtFailure, kind_of, type_of
from ortintrospect._util import BlockedError, Permissions, elements
from ortintrospect.schema import CPU
from ortintrospect.values import TensorType, Tolerance

Values = Mapping[str, Array | None]  # by name. None: it is no tensor, or was not made.

# The share of a value's size by which many nodes together may round otherwise. A GPU multiplies with 10 bits.
_FLOAT_SHARE, _DEVICE_SHARE, _HALF_SHARE, _QUANTISED_SHARE = 1e-3, 1e-2, 3e-2, 5e-2
_JUMP = 4  # A node is blamed only if its inputs agree so many times better than is asked of its outputs.
_TINY = 2e-6  # Any float may be off by this. ORT's Sigmoid, for one, has no more digits near 0.
_REPEATS = 8
_RANDOM_OP = re.compile("Random.*|Multinomial|Bernoulli")
_QUANTISING_OP = re.compile(".*(Quantize|Dequantize|Quantized|Integer|NBits|Bnb4).*|Q[A-Z].*")
_HALF_TYPES = ("float16", "bfloat16")


class DoubtKind(Enum):
    """Why a value is not compared."""

    NO_TENSOR = auto()
    RANDOM = auto()  # It follows a random op of ONNX.
    VARIES = auto()  # The expected way does not repeat it, or has a memory fault on the way to it.
    NOT_ALONE = auto()  # It differs, and the node cannot be run by itself to learn why.
    ROUNDING = auto()  # It differs, but no node was found to do more than pass on a difference of rounding.


class Doubt(NamedTuple):
    """Why a value is not compared, and the node of the main graph that causes it, if that is known."""

    kind: DoubtKind
    node: int | None = None


class Divergence(NamedTuple):
    """The first value that differs."""

    node: int | None  # that makes it, in the main graph. None: it is unknown, and the value is an output.
    value: str
    difference: Difference


class Verdict(NamedTuple):
    """How the two ways compare on one set of inputs."""

    divergence: Divergence | None
    moved: dict[str, Difference]  # the model's outputs that differ by more than rounding
    doubts: dict[str, Doubt]  # for the outputs that were not compared


class _Trace(NamedTuple):
    """What the suspects' own inputs and outputs have shown."""

    divergence: Divergence | None = None
    has_rounded: bool = False  # One of them rounds otherwise.
    is_complete: bool = True  # The values of all could be fetched.


class ModelComparison:
    """Compares the `actual` way of running a model with the `expected` one. They may share a client.

    `suspects` are the nodes of the main graph whose code differs between the two, if those are known. Each
    is then held to its own tolerance, as a single op is, even if the model's outputs hide what it does.
    """

    def __init__(
        self,
        expected: ModelRunner,
        actual: ModelRunner,
        tolerance: Tolerance,
        suspects: Mapping[int, Tolerance] = {},
    ) -> None:
        self.expected, self.actual, self._tolerance = expected, actual, tolerance
        self._model, self._graph = expected.model, expected.model.graph
        self._order = list(producers_first(self._graph) or ())
        self._outputs = [value.name for value in self._graph.outputs]
        self._opened: dict[OrtClient, tuple[ModelRunner, Cut | None]] = {}
        self._is_quantised = any(map(_quantises, self._model.all_nodes()))
        self._share = max(
            _QUANTISED_SHARE if self._is_quantised else _HALF_SHARE if _has_halves(self._model) else 0,
            _FLOAT_SHARE if list(actual.providers) == [CPU] else _DEVICE_SHARE,
        )
        self._random: dict[str, Doubt] = {}
        for index in self._order:
            if any(map(_is_random, self._model.nodes_within(self._graph.nodes[index]))):
                self._taint(self._random, Doubt(DoubtKind.RANDOM, index))
        self._varying = self._following(value.name for value in self._graph.inputs)  # Others are constants.
        self._needed = {*self._outputs, *(name for node in self._graph.nodes for name in node.reads)}
        self._suspects, self._bounds = [index for index in self._order if index in suspects], suspects
        self._scales: dict[str, float] = {}  # the largest element that each of their outputs has had
        self._has_traced = False

    # Running

    def open(self, way: ModelRunner, cut: Cut | None = None) -> OrtFailure | None:
        """Make a session, unless it is the one that the client still has."""
        if self._opened.get(way.ort) == (way, cut):
            return None
        self._opened.pop(way.ort, None)
        if (failure := way.open(cut)) is None:
            self._opened[way.ort] = way, cut
        return failure

    def run(
        self,
        way: ModelRunner,
        feeds: Feeds,
        cut: Cut | None = None,
        *,
        fill: int | None = None,
        seconds: float | None = None,
    ) -> Observation | OrtFailure:
        """Run the model or a cut of it. The keywords are those of `ModelRunner.run_opened`."""
        if failure := self.open(way, cut):
            return failure
        session = self._opened.pop(way.ort)
        seen = way.run_opened(feeds, limits.COMPARED_BYTES, fill=fill, seconds=seconds)
        if not (isinstance(seen, OrtFailure) and seen.spoils_the_process):
            self._opened[way.ort] = session
        return seen

    def forget_sessions(self) -> None:
        """Have the next runs start new processes. Call it after other code has used one of the clients."""
        self._opened.clear()

    def _fetch(
        self, way: ModelRunner, feeds: Feeds, cut: Cut | None, fill: int | None = None
    ) -> Values | None:
        """Give the outputs by name. Returns None if the run fails, harms memory, or they are too large."""
        seen = self.run(way, feeds, cut, fill=fill)
        if isinstance(seen, OrtFailure) or seen.outputs is None or seen.damage.overruns:
            return None
        return dict(zip(cut.outputs if cut else self._outputs, seen.outputs, strict=True))

    def _fetch_both(self, feeds: Feeds, cut: Cut) -> tuple[Values, Values] | None:
        expected = self._fetch(self.expected, feeds, cut)
        actual = expected and self._fetch(self.actual, feeds, cut)
        return (expected, actual) if expected and actual else None

    def _rerun(
        self,
        way: ModelRunner,
        feeds: Feeds,
        cut: Cut | None,
        names: Sequence[str],
        output: str,
        inputs: Inputs,
    ) -> Outputs | None:
        """Fetch one output again, with made-up values for the named inputs, and so confined."""
        changed = {name: array for name, array in zip(names, inputs, strict=True) if array is not None}
        confined = way._replace(permissions=way.permissions or Permissions())
        try:
            values = self._fetch(confined, {**feeds, **changed}, cut)
        except BlockedError:
            return None
        return None if values is None else [values[output]]

    def _unrepeated(self, way: ModelRunner, feeds: Feeds, cut: Cut | None, first: Values) -> set[str]:
        """Name the values that come out otherwise in a new process, on a later run, or with other memory."""
        self._opened.pop(way.ort, None)
        names: set[str] = set()
        for turn in range(_REPEATS):
            fill = FILLS[turn % 2] if cut and self._suspects else None
            if (again := self._fetch(way, feeds, cut, fill)) is None:
                return set(first)
            names.update(name for name in first if _strictly(first[name], again[name], Tolerance()))
        return names

    # Comparing

    def compare(self, feeds: Feeds, expected_outputs: Outputs, actual_outputs: Outputs) -> Verdict:
        """Judge the outputs that the two ways have given for these feeds."""
        expected, actual = (
            dict(zip(self._outputs, each, strict=True)) for each in (expected_outputs, actual_outputs)
        )
        doubts = dict(self._random)
        doubts.update(
            (name, Doubt(DoubtKind.NO_TENSOR)) for name in expected if expected[name] is actual[name] is None
        )
        trace = _Trace()
        # Equal outputs may hide a node that differs. Looking for one takes new sessions, so it is done once.
        if self._suspects and not (self._has_traced and _are_identical(expected, actual, expected)):
            self._has_traced, trace = True, self._among_suspects(feeds, doubts)
        divergence, names = trace.divergence, [name for name in expected if name not in doubts]
        moved = self._differences(expected, actual, names)
        for name in () if trace.is_complete else names:
            if name not in moved and _strictly(expected[name], actual[name], self._tolerance):
                doubts[name] = Doubt(DoubtKind.ROUNDING)
        if moved:
            varying = self._unrepeated(self.expected, feeds, None, expected) & moved.keys()
            doubts.update(dict.fromkeys(varying, Doubt(DoubtKind.VARIES)))
        for name in list(moved):
            if divergence or name in doubts:
                continue
            if self._is_ill_conditioned(feeds, name, expected[name], actual[name]):
                del moved[name]
            elif trace.has_rounded:
                doubts[name] = Doubt(DoubtKind.ROUNDING)
            else:
                divergence = self._leading_to(name, moved[name], feeds, doubts)
        if divergence:  # What follows a proven difference is no rounding, however small it is.
            after = self._following([divergence.value]) & expected.keys() - moved.keys()
            slight = {
                name: _strictly(expected[name], actual[name], self._tolerance) for name in sorted(after)
            }
            moved.update((name, found) for name, found in slight.items() if found)
        return Verdict(
            divergence,
            {name: found for name, found in moved.items() if name not in doubts},
            {name: doubts[name] for name in expected if name in doubts},
        )

    def first_refused(self) -> int | None:
        """Find the first suspect with which the model does not load in the actual way."""

        def is_refused(number: int) -> bool:
            return self.open(self.actual, self._around(self._suspects[: number + 1])) is not None

        numbers = range(len(self._suspects) if self._model.format == "onnx" else 0)
        place = bisect.bisect_left(numbers, True, key=is_refused)
        return self._suspects[place] if place < len(numbers) else None

    def is_steady(self, index: int, feeds: Feeds) -> bool:
        """Whether the expected way runs this node without a memory fault, as far as that can be tried."""
        if index not in self._suspects or self._model.format != "onnx":
            return True
        reads = self._computed_reads(index)
        cut = Cut(with_ancestors(self._graph, [index]), (*reads, *self._made_by(index)))
        if (values := self._fetch(self.expected, feeds, cut)) is None:
            return True
        way, fed, alone = self._alone(index, feeds, values)
        return self.open(way, alone) is not None or all(self._fetch(way, fed, alone, each) for each in FILLS)

    def _among_suspects(self, feeds: Feeds, doubts: dict[str, Doubt]) -> _Trace:
        """Find the first suspect that computes something else. One that varies goes into `doubts`."""
        if self._model.format != "onnx":
            return _Trace(is_complete=False)
        together, trace = self._fetch_both(feeds, self._around(self._suspects)), _Trace()
        for index in self._suspects:
            if not (names := [name for name in self._made_by(index) if name not in doubts]):
                continue
            if not (both := together or self._fetch_both(feeds, self._around([index]))):
                trace = trace._replace(is_complete=False)
                continue
            expected, actual = both
            self._scales.update((n, max(self._scales.get(n, 0), largest_of(expected[n]))) for n in names)
            found = None
            if any(_strictly(expected[name], actual[name], self._bounds[index]) for name in names):
                found = self._judge(index, names, feeds, actual, is_suspect=True)
            if isinstance(found, Divergence):
                return _Trace(found)
            if found:
                self._taint(doubts, Doubt(found, index))
            elif not _are_identical(expected, actual, names):
                trace = trace._replace(has_rounded=True)
        return trace

    def _is_ill_conditioned(
        self, feeds: Feeds, name: str, expected: Array | None, actual: Array | None
    ) -> bool:
        """Whether the last bits of the model's inputs move an output as far as the two ways are apart."""
        if self._tolerance.atol is not None:
            return False
        rerun = partial(self._rerun, self.expected, feeds, None, list(feeds), name)
        inputs = list(feeds.values())
        return not find_difference(
            [expected], [actual], inputs, self._tolerance, (rerun, None), allows_flips=True
        )

    def _leading_to(
        self, output: str, moved: Difference, feeds: Feeds, doubts: dict[str, Doubt]
    ) -> Divergence | None:
        """Find the node from which on an output differs. If that only rounds, it goes into `doubts`.

        Asking for every value at once would keep ORT from fusing nodes. So this halves the graph, and fetches
        only the values that cross the cut.
        """
        unplaced = Divergence(None, output, moved)
        if self._model.format != "onnx" or output not in self._graph.producers:
            return unplaced
        ancestors = with_ancestors(self._graph, [self._graph.producers[output]])
        nodes = [index for index in self._order if index in ancestors]
        fetched: dict[int, tuple[Values, Values] | None] = {-1: ({}, {})}

        def differences(place: int, strictness: float = 1) -> dict[str, Difference] | None:
            if place not in fetched:
                fetched[place] = self._fetch_both(feeds, self._up_to(nodes, place))
            both = fetched[place]
            return both and self._differences(*both, both[0], strictness)

        place = bisect.bisect_left(range(len(nodes)), True, key=lambda place: differences(place) != {})
        if place == len(nodes) or not (found := differences(place)):
            return unplaced
        index, before, after = nodes[place], fetched[place - 1], fetched[place]
        assert before and after
        names = [name for name in self._made_by(index) if name in found]
        drifted = differences(place - 1, _JUMP) if self._tolerance == Tolerance() else None
        result: Divergence | DoubtKind | None = DoubtKind.ROUNDING
        if not drifted and names:
            result = self._judge(index, names, feeds, {**before[1], **after[1]}, is_suspect=False)
        elif not drifted:  # With this node in the graph, an earlier value changes.
            name, first = next(iter(found.items()))
            result = Divergence(self._graph.producers[name], name, first)
        if isinstance(result, Divergence):
            return result
        self._taint(doubts, Doubt(result or DoubtKind.ROUNDING, index))
        doubts.setdefault(output, Doubt(DoubtKind.ROUNDING, index))
        return None

    def _judge(
        self, index: int, names: Sequence[str], feeds: Feeds, actual: Values, *, is_suspect: bool
    ) -> Divergence | DoubtKind | None:
        """Hold some outputs of a node against what the expected way makes of the same inputs.

        Returns None if they agree. A node that is no suspect may be the last of several that were fused.
        """
        way, fed, cut = self._alone(index, feeds, actual)
        if (expected := self._fetch(way, fed, cut)) is None:
            return DoubtKind.NOT_ALONE
        reads = [name for name in dict.fromkeys(self._graph.nodes[index].reads) if name in fed]
        inputs = [fed[name] for name in reads]
        tolerance = self._bounds[index] if is_suspect else self._tolerance
        if is_suspect:
            names = [name for name in names if _strictly(expected[name], actual[name], tolerance)]
        else:
            names = list(self._differences(expected, actual, names))
        varying = self._unrepeated(way, fed, cut, expected) if names else set()
        for name in (name for name in names if name not in varying):
            rerun = partial(self._rerun, way, fed, cut, reads, name) if tolerance.atol is None else None
            found = find_difference(
                [expected[name]],
                [actual[name]],
                inputs,
                tolerance,
                (rerun, None),
                allows_flips=not is_suspect,
                scales={0: self._scales.get(name, 0)},
            )
            if found:
                return Divergence(index, name, found)
        return DoubtKind.VARIES if varying else None

    def _differences(
        self, expected: Values, actual: Values, names: Iterable[str], strictness: float = 1
    ) -> dict[str, Difference]:
        """Find the values that differ by more than the rounding of many nodes."""
        found = {
            name: self._loosely(expected[name], actual[name], self._share / strictness) for name in names
        }
        return {name: difference for name, difference in found.items() if difference}

    def _loosely(self, expected: Array | None, actual: Array | None, share: float) -> Difference | None:
        """Compare two values. An element may be off by a share of its own size, and of a usual element's.

        A step of quantisation follows the largest element, and so does the bound in a quantised model.
        """
        found = _strictly(expected, actual, Tolerance(0, 0))
        if found is None or found.aspect is not Aspect.VALUES:
            return found
        assert expected is not None and actual is not None
        is_steps = self._is_quantised and kind_of(expected) in "iu" and expected.itemsize <= 2
        if kind_of(expected) != "f" and not is_steps:
            return found
        sizes = np.abs(expected.astype(np.float64))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        quantile = 1 if self._is_quantised else 0.5 if self._share >= _HALF_SHARE else 0.25
        usual = float(np.sort(sizes)[int(quantile * (sizes.size - 1))]) if sizes.size else 0.0
        bounds = self._tolerance.over(Tolerance(share, max(share * usual, 1.0 if is_steps else _TINY)))
        if is_steps:
            return _strictly(expected.astype(np.float64), actual.astype(np.float64), bounds) and found
        return _strictly(expected, actual, bounds)

    # Parts of the graph

    def _following(self, names: Iterable[str]) -> set[str]:
        """Give these values, and all that are computed from them."""
        found = set(names)
        for node in (self._graph.nodes[index] for index in self._order):
            if not found.isdisjoint(node.reads):
                found.update(filter(None, node.outputs))
        return found

    def _taint(self, doubts: dict[str, Doubt], doubt: Doubt) -> None:
        """Extend a doubt about a node to all values that follow it."""
        assert doubt.node is not None
        for name in self._following(filter(None, self._graph.nodes[doubt.node].outputs)):
            doubts.setdefault(name, doubt)

    def _made_by(self, index: int) -> list[str]:
        """List the node's outputs that the model uses."""
        return [name for name in self._graph.nodes[index].outputs if name and name in self._needed]

    def _computed_reads(self, index: int) -> list[str]:
        """List what the node reads from other nodes. Constants must stay so, for its constructor."""
        reads = dict.fromkeys(self._graph.nodes[index].reads)
        return [name for name in reads if name in self._graph.producers and name in self._varying]

    def _around(self, indices: Sequence[int]) -> Cut:
        """Cut the graph so that it gives the inputs and the outputs of these nodes."""
        names = (name for index in indices for name in (*self._computed_reads(index), *self._made_by(index)))
        return Cut(with_ancestors(self._graph, indices), tuple(dict.fromkeys(names)))

    def _up_to(self, nodes: Sequence[int], place: int) -> Cut:
        """Cut the graph after one of these nodes. It gives that one's outputs, and what the rest reads."""
        kept = frozenset(nodes[: place + 1])
        later = (name for index in nodes[place + 1 :] for name in self._computed_reads(index))
        names = [
            *self._made_by(nodes[place]),
            *(name for name in later if self._graph.producers[name] in kept),
        ]
        return Cut(kept, tuple(dict.fromkeys(names)))

    def _alone(self, index: int, feeds: Feeds, values: Values) -> tuple[ModelRunner, Feeds, Cut]:
        """Prepare a plain run of one node in the expected way, on those of its inputs that `values` has."""
        known = {name: values.get(name) for name in self._computed_reads(index)}
        fed = {name: array for name, array in known.items() if array is not None}
        producers = self._graph.producers
        others = [
            producers[name]
            for name in self._graph.nodes[index].reads
            if name in producers and name not in fed
        ]
        nodes = with_ancestors(self._graph, others)
        fed = {name: array for name, array in fed.items() if producers[name] not in nodes}
        inputs = tuple((name, TensorType(type_of(array), array.shape)) for name, array in fed.items())
        cut = Cut(nodes | {index}, tuple(self._made_by(index)), inputs)
        return self.expected._replace(optimised=False), {**feeds, **fed}, cut


def _strictly(expected: Array | None, actual: Array | None, tolerance: Tolerance) -> Difference | None:
    return find_difference([expected], [actual], (), tolerance)


def _are_identical(expected: Values, actual: Values, names: Iterable[str]) -> bool:
    return not any(_strictly(expected[name], actual[name], Tolerance(0, 0)) for name in names)


def _is_random(node: Node) -> bool:
    return is_standard_domain(node.domain) and bool(_RANDOM_OP.fullmatch(node.op_type))


def _quantises(node: Node) -> bool:
    return is_standard_domain(node.domain) and bool(_QUANTISING_OP.fullmatch(node.op_type))


def _has_halves(model: Model) -> bool:
    """Whether the model has an input, a weight or a cast of 16-bit floats."""
    types = {elements.element_name(value.type or "") for value in model.graph.inputs}
    types.update(elements.element_name(weight.type) for weight in model.all_weights())
    casts = (node.attributes.get("to") for node in model.all_nodes() if node.qualified_name == "Cast")
    types.update(elements.NAMES.get(to, "") for to in casts if isinstance(to, int))
    return not types.isdisjoint(_HALF_TYPES)
