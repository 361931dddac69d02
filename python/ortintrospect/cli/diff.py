"""`ortintrospect diff`: can the new library break a model that the old one ran?"""

from __future__ import annotations

from typing import Any

import click

from ortintrospect._diff import rules as contract_rules
from ortintrospect._diff.contracts import diff
from ortintrospect.cli import options
from ortintrospect.cli.reporting import Reporter, report_options


@click.command("diff")
@click.argument("old")
@click.argument("new")
@options.probing
@options.loading
@report_options
def command(old: str, new: str, no_probe: bool, reporter: Reporter, **how: Any) -> None:
    """Find the changes that can break an existing model.

    OLD and NEW are each a library, a manifest, a wheel, a folder or an installed package.
    """
    reporter.finish(diff(old, new, probe=not no_probe, **how), contract_rules.RULES)
