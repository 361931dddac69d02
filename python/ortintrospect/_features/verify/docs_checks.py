"""A docs file held against the libraries that it describes."""

from collections.abc import Sequence

from ortintrospect._docs import Docs, drift
from ortintrospect._lint import docs_rules as rules
from ortintrospect._util import count, some
from ortintrospect.findings import Report
from ortintrospect.schema import Op


def check(docs: Docs, ops: Sequence[Op]) -> Report:
    """`ops` are as they were scanned, without the file's words."""
    findings = [
        rules.DOCS_DRIFT.finding(each.message, op=each.op) for each in drift.contradictions(docs, ops)
    ]
    not_checked = []
    for op in ops:
        if (missing := drift.undescribed(docs, op)) != []:
            what = (
                f"its {'attributes' if len(missing) > 1 else 'attribute'} {some(missing)}"
                if missing
                else "it"
            )
            findings.append(
                rules.UNDOCUMENTED.finding(f"{docs.path} does not mention {what}.", op=op.qualified_name)
            )
        if unseen := drift.unconfirmed(docs, op):
            not_checked.append(
                f"{docs.path}: whether {op.qualified_name} reads {some(unseen)}: the scan is incomplete"
            )
    checked = f"{docs.path}: {count(len(docs.ops), 'entry', 'entries')} against {count(len(ops), 'op')}"
    return Report(tuple(findings), (checked,), tuple(not_checked))
