"""Changing a call's attributes and the contents of its inputs: first by a plan, and then at random.

A value from the user's example is replaced or kept, and never edited, because a report would show the edit.
"""

import functools
import itertools
import math
import random
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from ortintrospect import limits
from ortintrospect._fuzz import contents, sample_files, variations
from ortintrospect._fuzz.calls import Call, with_rank
from ortintrospect._fuzz.coverage import Clues
from ortintrospect._fuzz.vocabularies import LONG_WORD, PAIRS, is_free_text, with_vocabularies
from ortintrospect._process import Array
from ortintrospect._runtime import (
    Style,
    array_from_tensor,
    can_feed,
    kind_of,
    make_array,
    resized,
    tiled,
    type_of,
)
from ortintrospect._util import decode, encode
from ortintrospect.schema import Attribute
from ortintrospect.values import Tensor, Value, to_tensor

_MOST_ELEMENTS, _MOST_STRINGS = 8_192, 40  # in a mutant's inputs, unless the call had more
_LONGEST_AXIS = 1_000
_SIZES = (0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33)
_SMALL_INTS = (0, 1, 2, 3, 4, -1, -2)
# As a size, each of the large ones is refused at once, where a smaller one would take time.
_EDGE_INTS = (5, 8, 17, 256, -1000, 2**31 - 1, -(2**31), 2**32, 2**32 + 1, 2**62, 2**63 - 1, -(2**63))
_ODD_FLOATS = (0.0, -1.0, 0.5, 1.0, 2.0, 100.0, math.nan, math.inf, 1e30, -1e30, -math.inf, 1e-30, -0.5, 1.5)
_PARAMETER_EDGES = (0, 1, 100, -100)
_LONGEST_WORD = 8
_MOST_CLUES, _MOST_SIZES, _MOST_PARAMETERS = 12, 6, 4  # of one kind, that the plan tries


class MoveKind(IntEnum):
    """What a move changes."""

    ATTRIBUTE = auto()
    VALUES = auto()  # of one input
    SHAPE = auto()  # of one input, which then may not fit the others
    SIZES = auto()  # that several inputs share
    RANK = auto()


class Move(NamedTuple):
    kind: MoveKind
    target: int | str | None = None  # an input's index, or an attribute's name


class Mutant(NamedTuple):
    """A call, and how it came from another."""

    call: Call
    moves: tuple[Move, ...] = ()
    looks_valid: bool = True  # It differs from a call that works only as a real one might.

    def then(self, call: Call, move: Move, is_gentle: bool = False) -> "Mutant":
        return Mutant(call, (*self.moves, move), self.looks_valid and is_gentle)

    def with_input(self, index: int, array: Array, is_gentle: bool = False) -> "Mutant":
        return self.then(self.call.with_inputs({index: array}), Move(MoveKind.VALUES, index), is_gentle)

    def with_attributes(self, values: Mapping[str, Value], is_gentle: bool = False) -> "Mutant":
        changed = (name for name, value in values.items() if self.call.attributes.get(name) is not value)
        moves = (*self.moves, *(Move(MoveKind.ATTRIBUTE, name) for name in changed))
        return Mutant(self.call.with_attributes(values), moves, self.looks_valid and is_gentle)


def _private_inputs(call: Call) -> set[int]:
    return {index for index, array in call.given() if call.private.has_tensor(array)}


def _as_array(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8)


def _value_of(call: Call, attribute: Attribute) -> Value | None:
    """Give an attribute's present value, unless that is private or unknown."""
    if attribute.name not in call.attributes:
        return attribute.default
    return None if call.private_attribute(attribute.name) else call.attributes[attribute.name]


def _bounds(call: Call) -> list[int]:
    """List the inputs' ranks and sizes, which an axis or an index must stay below."""
    numbers = (each for _, array in call.given() for each in (array.ndim, *array.shape, array.size))
    return list(dict.fromkeys(numbers)) or [1]


# The plan


def in_turns(series: Iterable[Iterable[Mutant]]) -> Iterator[Mutant]:
    """Give the first mutant of each series, then the second, and so on. The budget may end at any point."""
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*series)))


def valid_attributes(parent: Mutant) -> Iterator[Mutant]:
    """Give the call each mode, table and vocabulary."""
    for call in (*variations.other_modes(parent.call), *with_vocabularies(parent.call)):
        yield parent.with_attributes(call.attributes, is_gentle=True)


def valid_files(parent: Mutant) -> Iterator[Mutant]:
    """Put each sample file into each input of bytes."""
    for index, array in parent.call.given():
        if array.dtype.name == "uint8":
            known = _format_of(array)
            for write in sample_files.FORMATS:
                # A kernel that decodes one image is meant for others, but not for a sound.
                is_meant = known is not None and sample_files.is_audio(known) == sample_files.is_audio(write)
                yield parent.with_input(index, _as_array(sample_files.valid_file(write)), is_gentle=is_meant)


def file_variants(parent: Mutant) -> Iterator[Mutant]:
    """Replace each sample file among the inputs with those that use more features of the formats."""
    for index, array in parent.call.given():
        if write := _format_of(array):
            files = sample_files.variants(sample_files.is_audio(write))
            yield from (parent.with_input(index, _as_array(data)) for data in files)


def _format_of(array: Array) -> sample_files.Format | None:
    data = array.tobytes() if array.dtype.name == "uint8" else b""
    return next(
        (each for each in sample_files.FORMATS if data and sample_files.valid_file(each) == data), None
    )


def broken_files(parent: Mutant) -> Iterator[Mutant]:
    """Cut each sample file among the inputs short, and change the fields of its headers."""
    for index, array in parent.call.given():
        if write := _format_of(array):
            for data in (*contents.cuts(array.tobytes()), *sample_files.with_odd_fields(write)):
                yield parent.with_input(index, _as_array(data))


def magic_numbers(parent: Mutant, clues: Clues) -> Iterator[Mutant]:
    """Give each vector of bytes the lengths, and the constants at their offsets, that the code looks for."""
    long_numbers = [each for each in map(contents.as_bytes, clues.numbers) if len(set(each)) > 1]
    pieces = [(0, each) for each in (*long_numbers[:_MOST_CLUES], *clues.texts[:_MOST_CLUES])]
    for offset, number in clues.fields[-2 * _MOST_CLUES :]:
        pieces += ((offset, contents.as_bytes(number).ljust(width, b"\0")) for width in (1, 4))
    lengths = [number + 1 for number in clues.numbers if 0 < number < _LONGEST_AXIS][-_MOST_CLUES:]
    for index, array in parent.call.given():
        if array.dtype.name == "uint8" and not parent.call.private.has_tensor(array):
            data = array.tobytes()
            edits = [contents.overwritten(data.ljust(32, b"\1"), *each) for each in pieces]
            edits += (data.ljust(length, b"\1") for length in lengths)
            yield from (parent.with_input(index, _as_array(each)) for each in edits)


def sample_texts(parent: Mutant, clues: Clues) -> Iterator[Mutant]:
    """Give each input of strings or bytes each sample text, valid and not, and the words in the code."""
    words = [decode(each) for each in clues.texts if each.isalnum() and len(each) <= _LONGEST_WORD]
    for index, array in parent.call.given():
        for text in (*contents.VALID_TEXTS, *contents.INVALID_TEXTS, *words[:_MOST_CLUES]):
            if array.dtype.kind == "O":
                yield parent.with_input(index, tiled([text], array.dtype, array.shape))
            elif array.dtype.name == "uint8":
                yield parent.with_input(index, _as_array(encode(text)))


def patterns(parent: Mutant) -> Iterator[Mutant]:
    """Give the first input of strings a text, and the second each regular expression."""
    strings = [(index, array) for index, array in parent.call.given() if array.dtype.kind == "O"]
    for pattern in contents.PATTERNS if len(strings) > 1 else ():
        mutant = parent
        for (index, array), text in zip(strings, (contents.MIXED_TEXT, pattern), strict=False):
            mutant = mutant.with_input(index, tiled([text], array.dtype, array.shape))
        yield mutant


def deep_texts(parent: Mutant) -> Iterator[Mutant]:
    """Give the first input of strings a text that may exhaust the stack, and the others a pattern for it."""
    call = parent.call
    for index, array in itertools.islice((each for each in call.given() if each[1].dtype.kind == "O"), 1):
        pattern = [contents.RECURSIVE_PATTERN]
        others = {
            i: tiled(pattern, array.dtype, each.shape)
            for i, each in call.given()
            if each.dtype == array.dtype
        }
        with_patterns = parent._replace(call=call.with_inputs(others))
        for text in contents.DEEP_TEXTS if array.size else ():
            yield with_patterns.with_input(index, _with_element(others[index], 0, text))


def edge_elements(parent: Mutant) -> Iterator[Mutant]:
    """Put a number at and past each size into single places of each input, for it may be an index there."""
    call = parent.call
    sizes = sorted({size for _, array in call.given() for size in (*array.shape, array.size)})[:_MOST_SIZES]
    for index, array in itertools.islice(call.given(), _MOST_SIZES):
        if kind_of(array) not in "iuf" or array.itemsize == 1 or call.private.has_tensor(array):
            continue
        places = dict.fromkeys(place % array.size for place in (-1, -2, 0, 1)) if array.size else {}
        for number in dict.fromkeys((-1, *sizes, max(sizes) + 1)):
            yield parent.with_input(index, tiled([number], array.dtype, array.shape))
            for place in places if kind_of(array) != "f" else ():
                yield parent.with_input(index, _with_element(array, place, number))


def token_ids(parent: Mutant) -> Iterator[Mutant]:
    """Give each input of integers all ids up to 255, if an attribute holds a text that they may index."""
    call = parent.call
    if any(is_free_text(each) and each.name in call.attributes for each in call.op.attributes):
        for index, array in call.given():
            if kind_of(array) in "iu" and array.itemsize > 1:
                yield parent.with_input(index, tiled(range(256), array.dtype, (*array.shape[:-1], 256)))


def inverted_bools(parent: Mutant) -> Iterator[Mutant]:
    """Invert each input that holds one bool. It selects a mode, as an attribute does."""
    for index, array in parent.call.given():
        if array.dtype.kind == "b" and array.size == 1:
            yield parent.with_input(index, tiled([not array.item()], array.dtype, array.shape))


def several_elements(parent: Mutant) -> Iterator[Mutant]:
    """Lengthen each group of axes of size 1. Indices can be out of order only if there are several."""
    call = parent.call
    for axes in variations.tied_axes(call) if call.has_integers and not call.is_private else ():
        if variations.size_of(call, axes) == 1:
            yield parent.then(variations.with_size(call, axes, 3), Move(MoveKind.SIZES))


def edge_parameters(parent: Mutant) -> Iterator[Mutant]:
    """Give edge values to each pair of inputs that hold one integer, such as a window's size and its step."""
    call = parent.call
    parameters = [
        (index, array)
        for index, array in call.given()
        if kind_of(array) in "iu" and array.size == 1 and not call.private.has_tensor(array)
    ]
    for pair in itertools.combinations(parameters[:_MOST_PARAMETERS], 2):
        for numbers in itertools.product(_PARAMETER_EDGES, repeat=2):
            mutant = parent
            for (index, array), number in zip(pair, numbers, strict=True):
                mutant = mutant.with_input(index, _with_element(array, 0, number))
            yield mutant


def empty_rows(parent: Mutant) -> Iterator[Mutant]:
    """Give each input another axis, of size 0. A kernel may count its elements by the first size alone."""
    call = parent.call
    for index, array in call.given():
        yield parent.then(call.with_shapes({index: (*array.shape, 0)}), Move(MoveKind.SHAPE, index))


def edge_bytes(parent: Mutant) -> Iterator[Mutant]:
    """Make each byte at the start of each vector of bytes large, for it may be a size in a header."""
    for index, array in parent.call.given():
        if (array.dtype.name, array.ndim) == ("uint8", 1) and not parent.call.private.has_tensor(array):
            places = range(min(array.size, contents.HEADER_SIZE))
            yield from (parent.with_input(index, _with_element(array, place, 0x7F)) for place in places)


def _with_element(array: Array, place: int, item: object) -> Array:
    other = array.copy()
    other.flat[place] = tiled([item], array.dtype, (1,))[0]
    return other


def edge_attributes(parent: Mutant) -> Iterator[Mutant]:
    """Give one attribute at a time a value at or past its likely edges. The attributes take turns."""
    call = parent.call
    return in_turns(
        [parent.with_attributes({each.name: value}) for value in _edges(call, each)]
        for each in call.op.attributes
    )


def broken_tables(parent: Mutant) -> Iterator[Mutant]:
    """Make the usual mistakes in each attribute that holds a table or a vocabulary."""
    call = parent.call
    texts = {each.name: _value_of(call, each) for each in filter(is_free_text, call.op.attributes)}
    words = [text for text in texts.values() if isinstance(text, str)]
    return in_turns(
        [parent.with_attributes({name: edit}) for edit in contents.table_edits(text, words)]
        for name, text in texts.items()
        if isinstance(text, str) and re.search(r"[\s,;]", text)
    )


def json_syntax(parent: Mutant) -> Iterator[Mutant]:
    """Put each kind of token, valid and not, into the attributes that hold a JSON object."""
    for attribute in filter(is_free_text, parent.call.op.attributes):
        if isinstance(text := _value_of(parent.call, attribute), str):
            yield from (parent.with_attributes({attribute.name: edit}) for edit in contents.json_edits(text))


def _edges(call: Call, attribute: Attribute) -> list[Value]:
    now, rank = _value_of(call, attribute), _bounds(call)[0]
    largest = max((size for _, array in call.given() for size in array.shape), default=1)
    edges: Sequence[Value] = ()
    if attribute.type == "int":
        near = _multiples(now) if isinstance(now, int) and 3 < now < 2**31 else ()
        edges = (0, 1, 2, -1, rank, largest + 1, 3, -rank - 1, *map(int, near), 2**31 - 1, -(2**63))
    elif attribute.type == "float":
        edges = (0.0, -1.0, 0.5, 2.0, *(_multiples(now) if isinstance(now, float) else ()), math.nan, 1e30)
    elif attribute.type in ("ints", "floats", "strings"):
        number: Callable[[int], Any] = {"ints": int, "floats": float, "strings": str}[attribute.type]
        items: tuple[Any, ...] = now if isinstance(now, tuple) and now else (number(1),) * max(rank, 1)
        ends = ((*items[:-1], number(each)) for each in (0, -1, largest + 1))
        edges = (items[:1], items[:-1], items + items[-1:], (), *ends, (number(0),) * len(items), items * 9)
    elif is_free_text(attribute):
        edges = ("", "a", LONG_WORD, *([PAIRS] if now is None else []))
    return [value for value in dict.fromkeys(edges) if value != now]


def _multiples(number: float) -> tuple[float, ...]:
    """Give numbers that may pass a bound that follows from another attribute, as half a sample rate does."""
    return number * 1.5, number / 2, number * 4


def mode_pairs(parent: Mutant, modes: Mapping[str, Sequence[Value]]) -> Iterator[Mutant]:
    """Combine up to three values of each attribute. Any two of four neighbours meet in all their pairs."""
    for first, second in itertools.product(range(3), repeat=2) if len(modes) > 1 else ():
        columns = itertools.cycle((first, second, (first + second) % 3, (first + 2 * second) % 3))
        chosen = {name: values[next(columns) % len(values)] for name, values in modes.items()}
        yield parent.with_attributes(chosen)


# Random moves


def input_moves(call: Call) -> list[Move]:
    indices = [index for index, _ in call.given()]
    moves = [Move(change, index) for index in indices for change in (*[MoveKind.VALUES] * 3, MoveKind.SHAPE)]
    return [*moves, Move(MoveKind.SIZES), Move(MoveKind.SIZES), Move(MoveKind.RANK)] if moves else []


class Mutator:
    """Makes random moves, with the help of the `clues` that the kernel's code gives."""

    def __init__(self, rng: random.Random, clues: Clues) -> None:
        self._rng, self._clues = rng, clues

    @functools.cached_property
    def _pieces(self) -> list[bytes]:
        """The bytes that the code looks for."""
        return [*map(contents.as_bytes, self._clues.numbers), *self._clues.texts]

    @functools.cached_property
    def _words_in_code(self) -> list[str]:
        return [decode(each) for each in self._pieces if b"\0" not in each and not each.endswith(b"\xff")]

    def apply(self, parent: Mutant, move: Move) -> Mutant:
        """Make the move, unless an input would become too large, or no longer be recognised as private."""
        call, is_gentle = parent.call, False
        if move.kind is MoveKind.ATTRIBUTE:
            attribute = call.op.attributes[str(move.target)]
            value = self._attribute(call, attribute)
            call = call if value is None else call.with_attribute(attribute.name, value)
            is_gentle = value in attribute.accepted
        elif move.kind is MoveKind.SIZES and (groups := variations.tied_axes(call)):
            call = variations.with_size(call, self._rng.choice(groups), self._size(call))
            is_gentle = variations.sizes_still_agree(parent.call, call)
        elif move.kind is MoveKind.RANK:
            call = self._rng.choice([*variations.at_rank(call, self._rng.randint(0, limits.HIGHEST_RANK))])
        elif isinstance(move.target, int) and (array := call.inputs[move.target]) is not None:
            other = self._shape(call, array) if move.kind is MoveKind.SHAPE else self._values(call, array)
            call = call.with_inputs({move.target: other})
        most = max(_MOST_STRINGS if call.has_strings else _MOST_ELEMENTS, parent.call.size)
        if call.size > most:
            return parent
        if move.kind is not MoveKind.VALUES and _private_inputs(parent.call) - _private_inputs(call):
            return parent
        return parent.then(call, move, is_gentle)

    def _size(self, call: Call) -> int:
        size = self._rng.choice(_SIZES) if self._rng.random() < 0.7 else self._integer(call)
        return size if 0 <= size <= _LONGEST_AXIS else 1

    def _shape(self, call: Call, array: Array) -> Array:
        shape = list(array.shape)
        if shape and self._rng.random() < 0.8:
            shape[self._rng.randrange(len(shape))] = self._size(call)
        else:
            shape = list(with_rank(array.shape, self._rng.randint(0, limits.HIGHEST_RANK)))
        return resized(array, tuple(shape)) if math.prod(shape) <= _MOST_ELEMENTS else array

    def _integer(self, call: Call) -> int:
        rng = self._rng
        match rng.choice(("small", "small", "small", "bound", "bound", "clue", "clue", "edge")):
            case "bound":
                return rng.choice((1, 1, 1, -1)) * (rng.choice(_bounds(call)) + rng.choice((-1, 0, 0, 1)))
            case "clue" if self._clues.numbers:
                number = rng.choice(self._clues.numbers) + rng.choice((-1, 0, 0, 1))
                return (number + 2**63) % 2**64 - 2**63
            case "edge":
                return rng.choice(_EDGE_INTS)
        return rng.choice(_SMALL_INTS)

    def _float(self, call: Call) -> float:
        if self._rng.random() < 0.5:
            return self._rng.choice(_ODD_FLOATS)
        return float(np.float32(self._integer(call) + self._rng.choice((0, 0, -0.5, 0.5))))

    def _text(self, call: Call, text: str) -> str:
        if self._rng.random() < 0.2:
            return self._rng.choice((*contents.VALID_TEXTS, *contents.INVALID_TEXTS))
        return contents.edit_text(text, self._words(call), self._rng)

    def _words(self, call: Call) -> list[str]:
        """List the strings that the code looks for, and a few words of the call's own attributes."""
        words = list(self._words_in_code)
        for attribute in filter(is_free_text, call.op.attributes):
            if isinstance(value := _value_of(call, attribute), str):
                words += value[self._rng.randint(0, max(len(value) - 60, 0)) :][:60].split()[:4]
        return words

    def _attribute(self, call: Call, attribute: Attribute) -> Value | None:
        now, rng = _value_of(call, attribute), self._rng
        match attribute.type:
            case "int" | "float" if isinstance(now, int | float) and abs(now) < 2**31 and rng.random() < 0.25:
                return type(now)(rng.choice((*_multiples(now), now + 1, now - 1)))
            case "int":
                return self._integer(call)
            case "float":
                return self._float(call)
            case "string" if attribute.accepted and rng.random() < 0.8:
                return rng.choice(attribute.accepted)
            case "string":
                return self._text(call, now if isinstance(now, str) else "")
            case "ints" | "floats" | "strings":
                return self._list(call, attribute.type, now if isinstance(now, tuple) else ())
            case "tensor" if isinstance(now, Tensor) and can_feed(now.element):
                change = rng.choice((self._shape, self._values))
                return to_tensor(change(call, array_from_tensor(now)))
        return None

    def _list(self, call: Call, kind: str, items: tuple[Any, ...]) -> Value:
        rng = self._rng
        item: Any
        if kind == "strings":
            item = self._text(call, "a")
        else:
            item = self._integer(call) if kind == "ints" else self._float(call)
        at = rng.randint(0, max(len(items) - 1, 0))
        length = rng.choice((1, 2, 3, 4, _bounds(call)[0], 2 * _bounds(call)[0]))
        rising = tuple(type(item)(number) for number in range(length))
        changed = (*items[:at], item, *items[at + 1 :])
        other: Value = rng.choice(
            (changed, changed, changed, (*items, item), items[:at], (item,) * length, rising, items[::-1])
        )
        return other

    def _values(self, call: Call, array: Array) -> Array:
        rng = self._rng
        if call.private.has_tensor(array) or rng.random() < 0.15:
            return make_array(type_of(array), array.shape, rng.choice(list(Style)), rng)
        if array.dtype.name == "uint8" and self._clues.fields and rng.random() < 0.2:
            offset, number = rng.choice(self._clues.fields)
            piece = contents.as_bytes(number + rng.choice((-1, 0, 0, 1))).ljust(rng.choice((1, 2, 4)), b"\0")
            return _as_array(contents.overwritten(array.tobytes(), offset, piece))
        if array.dtype.name == "uint8" and array.ndim == 1:
            return _as_array(contents.edit_bytes(array.tobytes(), self._pieces, rng))
        if not array.size:
            return array
        place = rng.choice((0, array.size - 1, rng.randrange(array.size)))
        count = rng.choice((1, 1, 2, 3, 7))
        if array.dtype.kind == "O":
            items: list[object] = [self._text(call, str(array.flat[place])) for _ in range(min(count, 2))]
        else:
            items = [(self._float if kind_of(array) == "f" else self._integer)(call) for _ in range(count)]
        if rng.random() < 0.5:
            other = tiled(items, array.dtype, array.shape)
            # Offsets and segments' ids must rise.
            return (
                np.sort(other, None).reshape(array.shape) if other.dtype.kind in "iu" and count > 2 else other
            )
        return _with_element(array, place, items[0])
