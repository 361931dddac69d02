"""The fields of a model's header that its author may set. ONNX Runtime shows them beside the entries."""

import operator
from collections.abc import Mapping
from typing import SupportsIndex

from ortintrospect._model import protobuf
from ortintrospect._model.inspection import is_utf8
from ortintrospect._model.model import NO_VERSION, Model
from ortintrospect.errors import InputError

Header = Mapping[str, str | int]  # by the keywords of `set_metadata`

# As in ModelProto.
TAGS = {
    "producer": protobuf.tag(2),
    "producer_version": protobuf.tag(3),
    "domain": protobuf.tag(4),
    "version": protobuf.tag(5, protobuf.VARINT),
    "description": protobuf.tag(6),
}
_OTHER_NAMES = {
    "producer_name": "producer",
    "model_version": "version",
    "doc": "description",
    "doc_string": "description",
}


def header_of(model: Model) -> Header:
    return {
        "description": model.doc,
        "producer": model.producer_name,
        "producer_version": model.producer_version,
        "domain": model.domain,
        "version": 0 if model.model_version == NO_VERSION else model.model_version,
    }


def to_header(fields: Mapping[str, object]) -> Header:
    """The fields that are not None, checked."""
    given = {name: value for name, value in fields.items() if value is not None}
    return {
        name: _version(value) if name == "version" else _text(name, value) for name, value in given.items()
    }


def _version(value: object) -> int:
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        value = int(value)
    if isinstance(value, SupportsIndex) and 0 <= (number := operator.index(value)) < NO_VERSION:
        return number
    raise InputError(
        f"The header cannot hold the version {value!s:.80}: it takes a whole number from 0 to 2**63 - 2.",
        "Give such a number, or store the version as an entry, like release=1.10.",
    )


def _text(name: str, value: object) -> str:
    if not isinstance(value, str) or not is_utf8(value):
        raise InputError(f"The {name.replace('_', ' ')} is not UTF-8 text.", "Give a string.")
    return value


def field_named(key: str) -> str | None:
    """The field that the key of an entry may be meant for."""
    name = key.casefold().replace("-", "_").replace(" ", "_")
    return name if name in TAGS else _OTHER_NAMES.get(name)


def encoded(name: str, value: str | int) -> bytes:
    """An empty text is left out, as if it had never been set."""
    if isinstance(value, int):
        return protobuf.field_header(TAGS[name], value)
    return protobuf.field(TAGS[name] >> 3, value.encode()) if value else b""
