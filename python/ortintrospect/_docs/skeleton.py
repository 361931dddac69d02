"""Writing a docs file with its blanks, and adding new ops and attributes to one that exists."""

import os
from collections.abc import Iterator, Sequence

from ortintrospect import limits
from ortintrospect._docs.file import Docs, dotted_key, parse_docs, quoted
from ortintrospect._util import is_utf8, printable, read_text
from ortintrospect._writing import check_output, descriptor_named, locked, replacing
from ortintrospect.errors import InputError
from ortintrospect.library import Library
from ortintrospect.schema import Attribute, Op, Parameter, are_twins

_HEAD = """\
# Descriptions are Markdown, and every key may be left out. Inputs and outputs go by position.
# Where a library declares one optional, `required` says whether the kernel needs it even so.
"""


def new_skeleton(libraries: Sequence[Library]) -> str:
    """Write the text of a docs file for the libraries, with blanks for what they do not say."""
    title, doc = (
        next(filter(None, (getattr(each, key) for each in libraries)), "") for key in ("title", "doc")
    )
    blocks = [f"{_HEAD}title = {_text(title)}\ndoc = {_text(doc)}"]
    blocks += [_op(key, op) for key, op in _by_key(libraries).items()]
    return "\n\n".join(blocks) + "\n"


def write_skeleton(libraries: Sequence[Library], path: str) -> int:
    """Write a docs file, or append to it what it lacks. Returns the number of ops and attributes added."""
    real = os.path.realpath(path)
    if descriptor_named(path) is not None or not os.path.isfile(real) or not os.path.getsize(real):
        with replacing(path) as file:
            file.write(new_skeleton(libraries).encode())
        return len(_by_key(libraries))
    check_output(path)
    with locked(path):
        old = read_text(path, limits.DOCS_SIZE)
        if blocks := list(_additions(parse_docs(path, old), libraries)):
            newline = "\r\n" if "\r\n" in old else "\n"
            added = ("" if old.endswith(("\n", "\r")) else "\n") + "".join(f"\n{each}\n" for each in blocks)
            new = old + added.replace("\n", newline)
            _require_valid(path, new)
            with replacing(path, is_edit=True) as file:
                file.write(new.encode())
    return len(blocks)


def _require_valid(path: str, text: str) -> None:
    try:
        parse_docs(path, text)
    except InputError:
        raise InputError(
            f"{path} was not changed: TOML does not let anything be added to a table in braces.",
            "Leave out -o to print a whole skeleton, and copy what is new from it.",
        ) from None


def _additions(docs: Docs, libraries: Sequence[Library]) -> Iterator[str]:
    """Yield a block of TOML for each attribute and each op that the file lacks."""
    ops = [op for library in libraries for op in library.ops]
    new_attributes = {}
    for op in ops:
        entry = docs.about(op)
        for attribute in _attributes(op):
            if entry and attribute.name not in entry.attributes:
                new_attributes["ops", entry.key, "attributes", attribute.name] = attribute
    for path, attribute in new_attributes.items():
        yield f"[{dotted_key(path)}]  # {attribute}\ndoc = {_text(attribute.doc)}"
    lacking = {key for op in ops if not docs.about(op) for key in (op.name, f"{op.domain}::{op.name}")}
    yield from (_op(key, op) for key, op in _by_key(libraries).items() if key in lacking)


def _by_key(libraries: Sequence[Library]) -> dict[str, Op]:
    """Give each op its key. One entry serves an op that several domains have with the same signature."""
    named: dict[str, list[Op]] = {}
    for op in (op for library in libraries for op in library.ops if is_utf8(op.qualified_name)):
        named.setdefault(op.name, []).append(op)
    keyed = {}
    for name, ops in sorted(named.items()):
        if len({op.domain for op in ops}) > 1 and are_twins(ops):
            keyed[name] = ops[0]
        else:
            keyed.update({f"{op.domain}::{name}": op for op in ops})
    return keyed


def _op(key: str, op: Op) -> str:
    lines = [f"[{dotted_key(('ops', key))}]", f"doc = {_text(op.doc)}"]
    for side, parameters in ("inputs", op.inputs), ("outputs", op.outputs):
        lines += [f"{side} = [", *map(_parameter, parameters), "]"] if parameters else [f"{side} = []"]
    for each in _attributes(op):
        lines.append(f"{dotted_key(('attributes', each.name, 'doc'))} = {_text(each.doc)}  # {each}")
    return "\n".join(lines)


def _parameter(parameter: Parameter) -> str:
    keys, comment = f"name = {_text(parameter.name)}, doc = {_text(parameter.doc)}", str(parameter)
    if parameter.option == "optional" and parameter.is_needed is not None:
        keys += f", required = {str(parameter.is_needed).lower()}"
    elif parameter.option == "optional":
        comment += ": add required = true or false"
    return f"  {{{keys}}},  # {comment}"


def _attributes(op: Op) -> list[Attribute]:
    """List those that TOML can name: it cannot spell bytes that are not UTF-8."""
    return [each for each in op.attributes if is_utf8(each.name)]


def _text(text: str) -> str:
    return quoted(text if is_utf8(text) else printable(text, keep="\n"))
