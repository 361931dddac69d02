"""Writing Python code that calls ops: a snippet to paste, and a module of typed wrappers.

A library's names and docs only ever appear as string literals or sanitised identifiers, so they cannot run.
"""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ortintrospect._output.description import clean
from ortintrospect._output.python_signature import (
    PythonInput,
    PythonKeyword,
    PythonSignature,
    docstring_of,
    function_names,
    identifiers,
    signature_of,
)
from ortintrospect._runtime import LONGEST, array_code, array_from_tensor, is_numpy_type, literal
from ortintrospect._semantics import ENTRY, PLUGIN_ENTRY, arity, kernels
from ortintrospect._util import ANY, NUMPY_DTYPES, element_name, printable, some
from ortintrospect.errors import InputError
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Kernel, Op, Parameter, WorkingCall
from ortintrospect.values import Tensor, Value

# The names that a snippet itself uses.
_SNIPPET_NAMES = ("library", "node", "np", "ops", "ortintrospect")
_SNIPPET_WIDTH = 79

_MODULE_WIDTH = 100
_LONGEST_DEFAULT = 200
# The names that the module itself uses, apart from names with an underscore.
_MODULE_NAMES = (
    "Any", "NDArray", "Plain", "Sequence", "annotations", "bytes", "dict", "float", "globals", "int",
    "isinstance", "list", "load", "np", "object", "ortintrospect", "os", "str", "tuple",
)  # fmt: skip

_HEAD = '''\
from __future__ import annotations

import os
from collections.abc import Sequence
from importlib import metadata as _metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ortintrospect

__all__ = {names}

Plain = Sequence[Any] | float | np.generic  # Lists, strings and numbers take the type that the op needs.

_FILES: dict[str, str] = {files}  # each library's name, and the package that had it
_OPTIONS: dict[str, Any] = {options}
_ops: ortintrospect.Ops | None = None


def load(lib: Any = None, **options: Any) -> ortintrospect.Ops:
    """Choose the library and how it runs, with the arguments of `ortintrospect.load_ops`.

    Without this, the first call loads the library from beside this file, from this file's package or
    from the installed package that had it.
    """
    global _ops
    if lib is None:
        lib = [_find(name, package) for name, package in _FILES.items()]
    _ops = ortintrospect.load_ops(lib, **{{**_OPTIONS, **options}})
    return _ops


def _find(name: str, package: str) -> str:
    places = []
    if "__file__" in globals():
        folder = os.path.dirname(os.path.abspath(__file__))
        places.append(os.path.join(folder, name))
        if __package__:
            top = os.path.normpath(os.path.join(folder, *[".."] * __package__.count(".")))
            places += [os.path.join(below, name) for below, _, _ in os.walk(top)]
    for installed in _metadata.distributions(name=package) if package else ():
        places += [str(file.locate()) for file in installed.files or () if file.name == name]
    for path in places:
        if os.path.isfile(path):
            return path
    raise ortintrospect.InputError(
        f"The library {{name}} is neither beside the module {{__name__}} nor in its package.",
        f"Put it there, or call {{__name__}}.load(path) first.",
    )


def _array(op: str, inputs: Sequence[object], keywords: dict[str, object]) -> NDArray[Any]:
    output: NDArray[Any] = _arrays(op, inputs, keywords)[0]
    return output


def _arrays(op: str, inputs: Sequence[object], keywords: dict[str, object]) -> tuple[Any, ...]:
    outputs = (load() if _ops is None else _ops)[op](*inputs, **keywords)
    return outputs if isinstance(outputs, tuple) else (outputs,)


def _floats(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_floats(item) for item in value]
    is_exact = isinstance(value, int) and abs(value) < 2**127 and int(np.float32(value)) == value
    return float(value) if is_exact else value'''


class _SnippetCall(NamedTuple):
    """The arguments of the call that a snippet shows."""

    inputs: Sequence[str | None]  # the code of each
    outputs: int
    attributes: Mapping[str, Value | None]  # None: for the reader to fill in
    remark: str


def usage_snippet(library: Library, op: Op, *, was_run: bool) -> str:
    """Write code to paste, which makes a node of the op and calls it.

    It shows a call that was seen to work, if one is recorded. Otherwise it says that its values are made up.
    """
    signature, kernel = signature_of(op), _best_kernel(op)
    call = (
        _recorded_call(kernel.working_call)
        if kernel.working_call
        else _generated_call(op, kernel, signature, was_run)
    )
    wanted = [arity.at(op.inputs, index).name for index in range(len(call.inputs))]
    wanted += [arity.at(op.outputs, index).name for index in range(call.outputs)]
    names = identifiers(wanted, _SNIPPET_NAMES)
    inputs = [name if code else None for name, code in zip(names, call.inputs, strict=False)]
    outputs = names[len(inputs) :]

    in_call = {each.attribute.name: each.name for each in signature.keywords}
    in_node = {name: name for name, identifier in in_call.items() if name == identifier}
    keywords = _keyword_arguments(call.attributes, in_call)
    if call.outputs != len(arity.spread(kernel.outputs, op.outputs)):
        keywords.append(f"_outputs={call.outputs}")
    if kernel.provider != CPU and len(op.providers) > 1:
        keywords.append(f"_provider={kernel.provider!a}")

    key = ascii(f"{op.domain}::{op.name}")
    node = [ascii(inputs), ascii(outputs), *_keyword_arguments(call.attributes, in_node)]
    lines = [
        "import numpy as np",
        "import ortintrospect",
        "",
        *_scan_lines(library),
        _call_code(f"node = library[{key}].make_node", node),
        "",
        f"# {call.remark}",
        *(f"{name} = {code}" for name, code in zip(inputs, call.inputs, strict=True) if name),
        "with ortintrospect.load_ops(library) as ops:",
        _call_code(f"{', '.join(outputs) or '_'} = ops[{key}]", [*map(str, inputs), *keywords], "    "),
    ]
    return printable("\n".join(lines), keep="\n")


def _best_kernel(op: Op) -> Kernel:
    """Choose the kernel to show, or make up an untyped one for a manifest that lists none."""
    untyped = Kernel(CPU, (ANY,) * len(op.inputs), (ANY,) * len(op.outputs))
    return min(kernels.usable(op), key=lambda k: (not k.working_call, k.provider != CPU), default=untyped)


def _recorded_call(call: WorkingCall) -> _SnippetCall:
    inputs = [None if each is None else _value_code(each, "input") for each in call.inputs]
    return _SnippetCall(inputs, call.outputs, call.attributes, "This call was seen to work.")


def _generated_call(op: Op, kernel: Kernel, signature: PythonSignature, was_run: bool) -> _SnippetCall:
    """Make up a call, with the attributes that constructed the kernel and the defaults that are numbers."""
    attributes: dict[str, Value | None] = {}
    for keyword in signature.keywords:
        if keyword.is_required or isinstance(keyword.default, int | float):
            attributes[keyword.attribute.name] = keyword.default
    attributes.update(kernel.example or {})
    inputs = [_placeholder(each) for each in arity.spread(kernel.inputs, op.inputs)] if op.inputs else []
    outputs = len(arity.spread(kernel.outputs, op.outputs)) if op.outputs else 0
    hint = "--run found no sound call: try --example." if was_run else "--run looks for a call that works."
    return _SnippetCall(inputs, outputs, attributes, f"These values are made up. {hint}")


def _scan_lines(library: Library) -> list[str]:
    """Write the lines that set `library`."""
    path = library.path or library.name
    with suppress(OSError):  # The current folder may have been removed.
        path = path.removeprefix(os.path.join(os.getcwd(), ""))
    arguments = [ascii(path), *(f"{name}={value!a}" for name, value in _loading_keywords(library).items())]
    if library.source and library.source.member:  # Its wheel may hold others.
        choice = f"library = next(each for each in found if each.name == {library.name!a})"
        return [_call_code("found = ortintrospect.scan_all", arguments), choice]
    remark = [] if library.source else ["# A manifest knows only the file's name. Put its path here."]
    return [*remark, _call_code("library = ortintrospect.scan", arguments)]


def _placeholder(type_name: str) -> str:
    """Write the code of a made-up input of this type."""
    dtype = NUMPY_DTYPES.get("float" if type_name == ANY else element_name(type_name))
    if dtype is None:
        return f"...  # {type_name!a}, which numpy does not have"
    return "['text']" if dtype == "object" else f"np.ones(2, {dtype!r})"


def _keyword_arguments(attributes: Mapping[str, Value | None], keywords: Mapping[str, str]) -> list[str]:
    """Write each attribute as an argument: by its name in `keywords`, or else as an unpacked dict."""
    code = {name: _value_code(value, "attribute") for name, value in attributes.items()}
    return [
        f"{keywords[name]}={text}" if name in keywords else f"**{{{name!a}: {text}}}"
        for name, text in code.items()
    ]


def _value_code(value: Value | None, what: str) -> str:
    """Write a value as code, or as `...` for the reader to fill in."""
    if isinstance(value, Tensor):
        return array_code(array_from_tensor(value), what) if is_numpy_type(value.element) else "..."
    return "..." if value is None or len(code := literal(value)) > LONGEST else code


def _call_code(start: str, arguments: Sequence[str], indent: str = "") -> str:
    return indent + _bracketed(f"{start}(", arguments, ")", indent, _SNIPPET_WIDTH)


def render_wrappers(libraries: Sequence[Library], title: str | None) -> str:
    """Write a module with a typed function for each op of the libraries."""
    _require_distinct(libraries)
    names = function_names(libraries, _MODULE_NAMES)
    title = title or next((each.title for each in libraries if each.title), "")
    about = [
        title or f"The ops of {', '.join(library.name for library in libraries)}.",
        *dict.fromkeys(clean(library.doc) for library in libraries if library.doc),
        "This module is generated by `ortintrospect export`. Do not edit it.",
    ]
    options = {name: value for library in libraries for name, value in _loading_keywords(library).items()}
    head = _HEAD.format(
        names=_bracketed("[", [repr(name) for name in sorted([*names, "load"])], "]"),
        files=ascii(
            {os.path.basename(each.name): each.package.name if each.package else "" for each in libraries}
        ),
        options=ascii(options),
    )
    functions = ["\n".join(_function(name, op)) for name, (_, op) in sorted(names.items())]
    return "\n\n\n".join([_docstring("\n\n".join(about), "") + "\n\n" + head, *functions]) + "\n"


def _require_distinct(libraries: Sequence[Library]) -> None:
    """Raise if a file name or an op occurs twice, because the module finds them by their names."""
    names = [os.path.basename(library.name) for library in libraries]
    names += [f"{op.domain}::{op.name}" for library in libraries for op in library.ops]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(
            f"The libraries have {some(repeated, 3)} more than once.", "Write a module for each library."
        )


def _function(name: str, op: Op) -> Iterator[str]:
    """Yield the lines of the op's wrapper."""
    signature = signature_of(op)
    parameters = [_input(each) for each in signature.inputs]
    keywords = [_keyword(each) for each in signature.keywords]
    passed = [f"{_key(each)!a}: {_passed(each)}" for each in signature.keywords]
    if arity.variadic(op.outputs):
        keywords.append("_outputs: int | None = None")
        passed.append("'_outputs': _outputs")
    if not op.attributes_complete:
        keywords.append("**_attributes: object")
        passed.append("**_attributes")
    has_star = any(each.is_variadic for each in signature.inputs)
    if keywords and not has_star and not keywords[0].startswith("**"):
        parameters.append("*")
    inputs = ", ".join("*" * each.is_variadic + each.name for each in signature.inputs)
    returned, is_single = _returned(op)
    call = [ascii(f"{op.domain}::{op.name}"), f"[{inputs}]", _bracketed("{", passed, "}", " " * 8)]
    yield _bracketed(f"def {name}(", [*parameters, *keywords], f") -> {returned}:")
    yield "    " + _docstring(docstring_of(op, signature), "    ")
    yield "    " + _bracketed("return _array(" if is_single else "return _arrays(", call, ")", "    ")


def _bracketed(
    start: str, items: Sequence[str], end: str, indent: str = "", width: int = _MODULE_WIDTH
) -> str:
    """Write the items between `start` and `end`: on one line if they fit, or else one on each."""
    if len(line := start + ", ".join(items) + end) + len(indent) <= width and "\n" not in line:
        return line
    return "\n".join([start, *(f"{indent}    {item}," for item in items), indent + end])


def _docstring(text: str, indent: str) -> str:
    """Quote text as a docstring. mypy reads a line that starts with `# mypy:` even inside a string."""
    safe = (
        printable(text, keep="\n")
        .replace("\\", "\\\\")
        .replace('"""', '\\"\\"\\"')
        .replace("# mypy:", "\\x23 mypy:")
    )
    first, *others = ("\\" + safe if safe.startswith('"') else safe).split("\n")
    return "\n".join([f'"""{first}', *(indent + line if line else "" for line in others), f'{indent}"""'])


def _input(each: PythonInput) -> str:
    annotation = f"{_array_type(each.parameter, 'np.str_ | np.bytes_ | np.object_')} | Plain"
    if each.is_variadic:
        return f"*{each.name}: {annotation}"
    return f"{each.name}: {annotation}{' | None' * each.takes_none}{' = None' * each.has_default}"


def _array_type(parameter: Parameter, strings: str = "np.object_") -> str:
    dtypes = [NUMPY_DTYPES.get(element_name(each)) for each in parameter.types]
    if not dtypes or None in dtypes:
        return "NDArray[Any]"
    scalars = ({"object": strings, "bool": "np.bool_"}.get(str(each), f"np.{each}") for each in dtypes)
    return f"NDArray[{' | '.join(scalars)}]"


def _returned(op: Op) -> tuple[str, bool]:
    """Return the annotation of the result, and whether the result is a single array."""
    types = [_array_type(each) + " | None" * (each.required is False) for each in op.outputs]
    if arity.variadic(op.outputs):
        return f"tuple[{types[0] if len(set(types)) == 1 else 'NDArray[Any]'}, ...]", False
    return (types[0], True) if len(types) == 1 else (f"tuple[{', '.join(types) or '()'}]", False)


def _keyword(keyword: PythonKeyword) -> str:
    annotation = " | ".join(keyword.types)
    if keyword.is_required:
        return f"{keyword.name}: {annotation}"
    if default := _default(keyword):
        return f"{keyword.name}: {annotation} = {default}"
    return f"{keyword.name}: {annotation} | None = None"


def _default(keyword: PythonKeyword) -> str:
    """Return the code of the default, or "" if none can be shown.

    Infinity and NaN cannot, because they need `float`, which a parameter may hide.
    """
    if (value := keyword.default) is None:
        return ""
    code = (
        f"({literal(value)[1:-1]}{',' * (len(value) == 1)})" if isinstance(value, tuple) else literal(value)
    )
    return code if len(code) <= _LONGEST_DEFAULT and "float(" not in code else ""


def _key(keyword: PythonKeyword) -> str:
    """Return the attribute's own name, or its Python name if `load_ops` would take that for an option."""
    return keyword.name if keyword.attribute.name.startswith("_") else keyword.attribute.name


def _passed(keyword: PythonKeyword) -> str:
    """Write the expression that passes the keyword on.

    A float is converted here, because the scan at run time has no examples and may not know the type.
    """
    is_float = keyword.types in (["float"], ["Sequence[float]"])
    return f"_floats({keyword.name})" if is_float else keyword.name


def _loading_keywords(library: Library) -> dict[str, object]:
    """Return the keywords that `scan` needs to load the library again."""
    keywords: dict[str, object] = {}
    if library.entry not in (None, ENTRY, PLUGIN_ENTRY):
        keywords["entry"] = library.entry
    if library.source and library.source.imports:
        keywords["imports"] = list(library.source.imports)
    if library.stubbed:
        keywords["stub_missing"] = True
    return keywords
