"""`ortintrospect verify`: will these libraries work?"""

from collections.abc import Iterator
from dataclasses import replace

import click

from ortintrospect._api import verify
from ortintrospect._docs import find_table
from ortintrospect._lint import (
    diff_rules as contract_rules,
    docs_rules,
    run_rules,
    verify_rules as library_rules,
)
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
from ortintrospect.cli.reporting import Reporter, report_options


@click.command(
    "verify",
    epilog=options.examples(
        "verify libcustom.so --run",
        "verify libcustom.so --against ops.json --docs ops.toml",
        "verify ops.jar --no-load",
    ),
)
@click.argument("libraries", nargs=-1, required=True, metavar="LIB...")
@click.option("--against", metavar="MANIFEST", help="Also fail on a change that breaks this contract.")
@click.option("--runtime", metavar="RELEASE", help="Fail unless it works with this release, such as 1.17.")
@click.option("--run", is_flag=True, help="Also run each kernel, to find crashes, memory faults and races.")
@click.option(
    "--no-load", is_flag=True, help="Only read the files, which may be for any platform. Nothing runs."
)
@options.seed
@options.docs
@options.loading_and_probing
@report_options
def command(
    libraries: tuple[str, ...],
    against: str | None,
    runtime: str | None,
    run: bool,
    no_load: bool,
    reporter: Reporter,
    **how: Keyword,
) -> None:
    """Find the faults of custom-op libraries.

    This runs their code, unless --no-load is given. LIB is a library, a manifest, a wheel or other archive, a
    folder or an installed package. Where ONNX Runtime is installed, each library is also tried in it.
    """
    if no_load:
        from ortintrospect._features.verify import binary_checks

        report = verify(libraries, against, runtime, run=run, load=False, **how)
        report = replace(report, skipped_checks=(*_unchecked_docs(), *report.not_checked))
        reporter.finish(report, binary_checks.RULES)
    report = verify(libraries, against, runtime, run=run, **how)
    rules = library_rules.RULES + (run_rules.RULES if run else ()) + (docs_rules.RULES if how["docs"] else ())
    reporter.finish(report, rules + (() if against is None else contract_rules.RULES))


def _unchecked_docs() -> Iterator[str]:
    _, table = find_table(click.get_current_context().params["config"]) or ("", None)
    if isinstance(table, dict) and "docs" in table:
        yield f"{table['docs']}: a docs file is held against the ops, which --no-load does not see"
