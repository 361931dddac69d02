"""Finding a project's table `[tool.ortintrospect]` in its pyproject.toml."""

import os
from collections.abc import Iterator
from functools import lru_cache

from ortintrospect import _util, limits
from ortintrospect._util import StrPath, read_text
from ortintrospect.errors import InputError


def find_table(path: StrPath | None, start: StrPath = ".") -> tuple[StrPath, object] | None:
    """Find the table and its file: `path`, or the nearest pyproject.toml at or above `start` that has one."""
    for file in _project_files(start) if path is None else [path]:
        text = read_text(file, limits.MANIFEST_SIZE)
        # A file that does not mention us is not ours to parse, or to complain about.
        if path is None and "ortintrospect" not in text:
            continue
        if (table := _table(os.fspath(file), text)) is not None:
            return file, table
    return None


def docs_file(path: StrPath | None, start: StrPath = ".") -> str | None:
    """Find the docs file that the table names. A relative path starts at the table's own file."""
    file, table = find_table(path, start) or ("", None)
    if not isinstance(table, dict) or "docs" not in table:
        return None
    place = f"{os.fspath(file)}, [tool.ortintrospect]"
    if not isinstance(table["docs"], str):
        raise InputError(f"{place}: `docs = {table['docs']!r:.80}` is not a path.", 'Write `docs = "FILE"`.')
    if not os.path.exists(docs := os.path.join(os.path.dirname(file), table["docs"])):
        remedy = "Correct `docs` there, or write the file with `ortintrospect docs LIB -o FILE`."
        raise InputError(f"{place}: there is no docs file {docs}.", remedy)
    return docs


def _project_files(start: StrPath) -> Iterator[str]:
    """Yield each pyproject.toml from `start` up to the root of its git repository."""
    try:
        folder = os.path.abspath(start)
    except OSError:
        return
    while True:
        if os.path.isfile(file := os.path.join(folder, "pyproject.toml")):
            yield file
        if os.path.exists(os.path.join(folder, ".git")) or folder == os.path.dirname(folder):
            return
        folder = os.path.dirname(folder)


@lru_cache(maxsize=16)  # A command asks for its docs file and for its waivers.
def _table(name: str, text: str) -> object:
    tool = _util.parse_toml(text, name, "Correct it.").table.get("tool")
    return tool.get("ortintrospect") if isinstance(tool, dict) else None
