"""Python's names for ops and their parameters. A library may use any bytes in a name."""

import keyword
import re
from collections.abc import Iterable, Sequence

from ortintrospect.library import Library
from ortintrospect.schema import Op, are_twins


def identifiers(names: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """A different one for each name, and none of `taken`. A name that is one already is kept if it can be."""
    used = set(taken)
    found: dict[int, str] = {}
    for index, name in sorted(enumerate(names), key=lambda item: _identifier(item[1]) != item[1]):
        chosen = stem = _identifier(name)
        number = 1
        while chosen in used:
            chosen = f"{stem}_{number if number > 1 else ''}"
            number += 1
        used.add(chosen)
        found[index] = chosen
    return [found[index] for index in range(len(names))]


def _identifier(name: str) -> str:
    """In ASCII, because Python takes some other letters for one another. A leading underscore is ours."""
    word = re.sub(r"[^A-Za-z0-9_]+", "_", name).lstrip("_")
    if not word or word[0].isdigit():
        return f"x{word}"
    return f"{word}_" if keyword.iskeyword(word) else word


def are_one_op(owners: Sequence[tuple[Library, Op]]) -> bool:
    """Two libraries' ops never are, for their code differs."""
    return len({id(library) for library, _ in owners}) == 1 and are_twins([op for _, op in owners])


def function_names(libraries: Sequence[Library], taken: Iterable[str] = ()) -> dict[str, tuple[Library, Op]]:
    """One name serves an op that a library has in several domains. If they differ, each gets its domain's."""
    named: dict[str, list[tuple[Library, Op]]] = {}
    for library in libraries:
        for op in library.ops:
            named.setdefault(op.name, []).append((library, op))
    wanted: list[tuple[str, tuple[Library, Op]]] = []
    for name, owners in named.items():
        if are_one_op(owners):
            wanted.append((name, owners[0]))
        else:
            wanted += [(f"{op.domain or 'ai.onnx'}.{name}", (library, op)) for library, op in owners]
    names = identifiers([name for name, _ in wanted], taken)
    return {name: owner for name, (_, owner) in zip(names, wanted, strict=True)}
