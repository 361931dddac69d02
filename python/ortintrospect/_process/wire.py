"""Messages on a byte stream."""

import pickle

_MAGIC = b"\xf5ort"
_HEADER = len(_MAGIC) + 8


class StrayWriteError(Exception):
    """Something else wrote to our stream."""


def pack(message: object) -> bytes:
    body = pickle.dumps(message, 5)
    return _MAGIC + len(body).to_bytes(8, "little") + body


def take(buffer: bytearray) -> object:
    """Remove the first message from `buffer`. None if it has not all arrived."""
    if len(buffer) < _HEADER:
        return None
    if not buffer.startswith(_MAGIC):
        raise StrayWriteError
    end = _HEADER + int.from_bytes(buffer[len(_MAGIC) : _HEADER], "little")
    if len(buffer) < end:
        return None
    message = pickle.loads(buffer[_HEADER:end])
    del buffer[:end]
    return message
