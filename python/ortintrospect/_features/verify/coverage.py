"""Telling the user how much of each kernel's code the search for faults has reached."""

from collections.abc import Iterator, Sequence

from ortintrospect._fuzz import Coverage, OpRun, name_kernels
from ortintrospect._runtime import lines_at
from ortintrospect._util import Source
from ortintrospect.findings import KernelCoverage, UnreachedCode

_MOST_PIECES = 3  # of one kernel
_FEWEST_BLOCKS = 3  # in a piece. A smaller one is mostly a check of a status.


def coverage_of(results: Sequence[OpRun], file: Source) -> Iterator[KernelCoverage]:
    """Give the figures of each kernel that has run. `file` is the library as ORT loaded it."""
    corpora = [
        (result.op, index, run.corpus)
        for result in results
        for index, run in result.runs.items()
        if run.corpus
    ]
    pieces = {id(corpus): _largest_pieces(corpus.coverage) for _, _, corpus in corpora}
    places = lines_at(file.path, {start for each in pieces.values() for start, _ in each})
    for op, index, corpus in corpora:
        blocks, reached = corpus.coverage.count() if corpus.coverage else (0, 0)
        located = ((size, places[start]) for start, size in pieces[id(corpus)] if start in places)
        unreached = [UnreachedCode(size, at.function, at.file, at.line) for size, at in located if at.file]
        name = name_kernels([(op, index)])
        yield KernelCoverage(
            op.qualified_name, name, corpus.calls, blocks, reached, tuple(unreached[:_MOST_PIECES])
        )


def _largest_pieces(coverage: Coverage | None) -> list[tuple[int, int]]:
    """List more pieces than are shown, for some lie in code that the author did not write."""
    pieces = coverage.unreached_pieces() if coverage else []
    return [(start, size) for start, size in pieces[: 4 * _MOST_PIECES] if size >= _FEWEST_BLOCKS]
