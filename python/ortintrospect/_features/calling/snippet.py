"""Code to paste: it makes a node of an op, and calls the op."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ortintrospect._features.calling.names import identifiers
from ortintrospect._features.calling.signature import Signature, signature_of
from ortintrospect._runtime import DTYPES, LONGEST, array_code, array_from_tensor, can_feed, literal
from ortintrospect._semantics import ENTRY, PLUGIN_ENTRY, arity, kernels
from ortintrospect._util import ANY, element_name, printable
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Kernel, Op, WorkingCall
from ortintrospect.values import Tensor, Value

_TAKEN = ("library", "node", "np", "ops", "ortintrospect")
_WIDTH = 79


def loading_keywords(library: Library) -> dict[str, object]:
    """What `scan` needs to load it again."""
    keywords: dict[str, object] = {}
    if library.entry not in (None, ENTRY, PLUGIN_ENTRY):
        keywords["entry"] = library.entry
    if library.source and library.source.imports:
        keywords["imports"] = list(library.source.imports)
    if library.stubbed:
        keywords["stub_missing"] = True
    return keywords


class _Call(NamedTuple):
    inputs: Sequence[str | None]  # the code of each
    outputs: int
    attributes: Mapping[str, Value | None]  # None: for the reader to fill in
    remark: str


def usage_snippet(library: Library, op: Op, *, was_run: bool) -> str:
    """With a call that was seen to work, if one is recorded. Otherwise it says that it is made up."""
    signature, kernel = signature_of(op), _best_kernel(op)
    call = _seen(kernel.working_call) if kernel.working_call else _made_up(op, kernel, signature, was_run)
    wanted = [arity.at(op.inputs, index).name for index in range(len(call.inputs))]
    wanted += [arity.at(op.outputs, index).name for index in range(call.outputs)]
    names = identifiers(wanted, _TAKEN)
    inputs = [name if code else None for name, code in zip(names, call.inputs, strict=False)]
    outputs = names[len(inputs) :]

    in_call = {each.attribute.name: each.name for each in signature.keywords}
    in_node = {name: name for name, identifier in in_call.items() if name == identifier}
    keywords = _keywords(call.attributes, in_call)
    if call.outputs != len(arity.spread(kernel.outputs, op.outputs)):
        keywords.append(f"_outputs={call.outputs}")
    if kernel.provider != CPU and len(op.providers) > 1:
        keywords.append(f"_provider={kernel.provider!a}")

    key = ascii(f"{op.domain}::{op.name}")
    node = [ascii(inputs), ascii(outputs), *_keywords(call.attributes, in_node)]
    lines = [
        "import numpy as np",
        "import ortintrospect",
        "",
        *_scanning(library),
        _call(f"node = library[{key}].make_node", node),
        "",
        f"# {call.remark}",
        *(f"{name} = {code}" for name, code in zip(inputs, call.inputs, strict=True) if name),
        "with ortintrospect.load_ops(library) as ops:",
        _call(f"    {', '.join(outputs) or '_'} = ops[{key}]", [*map(str, inputs), *keywords]),
    ]
    return printable("\n".join(lines), keep="\n")


def _best_kernel(op: Op) -> Kernel:
    """A manifest may list none."""
    untyped = Kernel(CPU, (ANY,) * len(op.inputs), (ANY,) * len(op.outputs))
    return min(kernels.usable(op), key=lambda k: (not k.working_call, k.provider != CPU), default=untyped)


def _seen(call: WorkingCall) -> _Call:
    inputs = [None if each is None else _code(each, "input") for each in call.inputs]
    return _Call(inputs, call.outputs, call.attributes, "This call was seen to work.")


def _made_up(op: Op, kernel: Kernel, signature: Signature, was_run: bool) -> _Call:
    """Its attributes are those that were seen to construct the kernel, and the defaults that are numbers."""
    attributes: dict[str, Value | None] = {}
    for keyword in signature.keywords:
        if keyword.is_required or isinstance(keyword.default, int | float):
            attributes[keyword.attribute.name] = keyword.default
    attributes.update(kernel.example or {})
    inputs = [_placeholder(each) for each in arity.spread(kernel.inputs, op.inputs)] if op.inputs else []
    outputs = len(arity.spread(kernel.outputs, op.outputs)) if op.outputs else 0
    hint = "--run found no sound call: try --example." if was_run else "--run looks for a call that works."
    return _Call(inputs, outputs, attributes, f"These values are made up. {hint}")


def _scanning(library: Library) -> list[str]:
    """The lines that set `library`."""
    path = library.path or library.name
    if os.path.exists("."):
        path = path.removeprefix(os.path.join(os.getcwd(), ""))
    arguments = [ascii(path), *(f"{name}={value!a}" for name, value in loading_keywords(library).items())]
    if library.source and library.source.member:  # Its wheel may hold others.
        choice = f"library = next(each for each in found if each.name == {library.name!a})"
        return [_call("found = ortintrospect.scan_all", arguments), choice]
    remark = [] if library.source else ["# A manifest knows only the file's name. Put its path here."]
    return [*remark, _call("library = ortintrospect.scan", arguments)]


def _placeholder(type_name: str) -> str:
    dtype = DTYPES.get("float" if type_name == ANY else element_name(type_name))
    if dtype is None:
        return f"...  # {type_name!a}, which numpy does not have"
    return "['text']" if dtype == "object" else f"np.ones(2, {dtype!r})"


def _keywords(attributes: Mapping[str, Value | None], identifiers: Mapping[str, str]) -> list[str]:
    code = {name: _code(value, "attribute") for name, value in attributes.items()}
    return [
        f"{identifiers[name]}={text}" if name in identifiers else f"**{{{name!a}: {text}}}"
        for name, text in code.items()
    ]


def _code(value: Value | None, what: str) -> str:
    if isinstance(value, Tensor):
        return array_code(array_from_tensor(value), what) if can_feed(value.element) else "..."
    return "..." if value is None or len(code := literal(value)) > LONGEST else code


def _call(start: str, arguments: Sequence[str]) -> str:
    if len(line := f"{start}({', '.join(arguments)})") <= _WIDTH:
        return line
    indent = " " * (len(start) - len(start.lstrip()))
    return "\n".join([f"{start}(", *(f"{indent}    {each}," for each in arguments), f"{indent})"])
