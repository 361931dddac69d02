"""Telling the user how much of each kernel's code the search for faults has reached."""

from collections.abc import Sequence

from ortintrospect._fuzz import Coverage, OpRun, name_kernels
from ortintrospect._lint import Collector
from ortintrospect._runtime import lines_at
from ortintrospect._util import Source
from ortintrospect.findings import Check, KernelCoverage, UnreachedCode

_MOST_PIECES = 3  # of one kernel
_FEWEST_BLOCKS = 3  # in a piece. A smaller one is mostly a check of a status.


def report_coverage(results: Sequence[OpRun], file: Source, report: Collector) -> None:
    """Add the figures of each kernel that has run. `file` is the library as ORT loaded it."""
    corpora = [
        (result.op, index, run.corpus)
        for result in results
        for index, run in result.runs.items()
        if run.corpus
    ]
    pieces = [_largest_pieces(corpus.coverage) for _, _, corpus in corpora]
    places = lines_at(file.path, {start for each in pieces for start, _ in each})
    for (op, index, corpus), largest in zip(corpora, pieces, strict=True):
        blocks, reached = corpus.coverage.count() if corpus.coverage else (0, 0)
        located = ((size, places[start]) for start, size in largest if start in places)
        unreached = [UnreachedCode(size, at.function, at.file, at.line) for size, at in located if at.file]
        name = name_kernels([(op, index)])
        figures = KernelCoverage(
            op.qualified_name, name, corpus.calls, blocks, reached, tuple(unreached[:_MOST_PIECES])
        )
        report.coverage.append(figures)
    if unguided := [(op, index) for op, index, corpus in corpora if corpus.coverage is None]:
        report.skip(
            Check.COVERAGE,
            "breakpoints cannot be set in the code, so the search went on without them",
            what=f"the coverage of {name_kernels(unguided)}",
            ops=dict.fromkeys(op.qualified_name for op, _ in unguided),
        )


def _largest_pieces(coverage: Coverage | None) -> list[tuple[int, int]]:
    """List more pieces than are shown, for some lie in code that the author did not write."""
    pieces = coverage.unreached_pieces() if coverage else []
    return [(start, size) for start, size in pieces[: 4 * _MOST_PIECES] if size >= _FEWEST_BLOCKS]
