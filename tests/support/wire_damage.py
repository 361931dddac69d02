"""Odd and broken encodings of a model, at any depth of its messages."""

import onnx


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def tag(number, wire_type=2):
    return number << 3 | wire_type


def field_header(key, size):
    return varint(key) + varint(size)


def field(number, contents):
    return field_header(tag(number), len(contents)) + contents


def fields(data):
    """The tag, the start of the contents and the end of each field of a message that onnx wrote."""
    at = 0

    def number():
        nonlocal at
        at += 1
        return data[at - 1] if data[at - 1] < 0x80 else data[at - 1] & 0x7F | number() << 7

    while at < len(data):
        key = number()
        size = {1: 8, 5: 4}.get(key & 7) or number()
        start, at = at, at + (size if key & 7 else 0)
        yield key, start, at


START, END = varint(tag(99, 3)), varint(tag(99, 4))
HARMLESS = {
    "group": START + field_header(8, 1) + END,
    "nested groups": START + varint(tag(1, 3)) + field(7, b"\xff") + varint(tag(1, 4)) + END,
    "group with a known number": varint(tag(1, 3)) + varint(tag(1, 4)),
    "unknown fields": field_header(tag(90, 0), -1) + varint(tag(91, 1)) + bytes(8) + field(92, b"\xff"),
    "known number of another type": varint(tag(1, 1)) + bytes(8),
    "padded number": varint(tag(90, 0)) + b"\x81\x80\x80\x00",
}
BROKEN = {
    "open group": START,
    "stray end": END,
    "crossed groups": START + varint(tag(98, 4)),
    "field 0": bytes(2),
    "wire type 6": varint(tag(90, 6)),
    "endless number": varint(tag(90, 0)) + b"\x80" * 10 + b"\x01",
    "long field": field_header(tag(90), 2**20),
    "deep groups": START * 101 + END * 101,
}


def damaged(data, dice, descriptor=onnx.ModelProto.DESCRIPTOR):
    """Adds odd bytes to a message, or cuts one in two, which protobuf merges unless it is in a list."""
    parts, start = [], 0
    for key, value, stop in fields(data):
        parts.append((data[start:stop], descriptor.fields_by_number[key >> 3], data[value:stop]))
        start = stop
    pieces = [whole for whole, _, _ in parts]
    inner = [index for index, (_, known, _) in enumerate(parts) if known.message_type]
    if not inner or dice.random() < 0.2:
        odd = dice.choice(list(dice.choice([HARMLESS, HARMLESS, BROKEN]).values()))
        pieces.insert(dice.randint(0, len(pieces)), odd)
        return b"".join(pieces)
    (index,) = dice.choices(inner, [len(pieces[index]) for index in inner])
    _, known, contents = parts[index]
    if dice.random() < 0.15:
        cut = dice.choice([0, *(stop for _, _, stop in fields(contents))])
        pieces[index] = field(known.number, contents[:cut]) + field(known.number, contents[cut:])
    else:
        pieces[index] = field(known.number, damaged(contents, dice, known.message_type))
    return b"".join(pieces)
