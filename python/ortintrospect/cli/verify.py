"""`ortintrospect verify`: will these libraries work?"""

from __future__ import annotations

from typing import Any

import click

from ortintrospect._diff import rules as contract_rules
from ortintrospect._verify import rules as library_rules
from ortintrospect._verify.verifier import verify
from ortintrospect.cli import options
from ortintrospect.cli.reporting import Reporter, report_options


@click.command("verify")
@click.argument("libraries", nargs=-1, required=True, metavar="LIB...")
@click.option("--against", metavar="MANIFEST", help="Also fail on a change that breaks this contract.")
@click.option("--runtime", metavar="RELEASE", help="Fail unless it works with this release, such as 1.17.")
@options.probing
@options.loading
@report_options
def command(
    libraries: tuple[str, ...],
    against: str | None,
    runtime: str | None,
    no_probe: bool,
    reporter: Reporter,
    **how: Any,
) -> None:
    """Find the faults of custom-op libraries. This runs their code.

    LIB is a library, a manifest, a wheel, a folder or an installed package. Where ONNX Runtime is
    installed, each library is also tried in it.
    """
    report = verify(libraries, against, runtime, probe=not no_probe, **how)
    reporter.finish(report, library_rules.RULES + (() if against is None else contract_rules.RULES))
