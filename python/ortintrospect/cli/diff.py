"""`ortintrospect diff`: can the new library break a model that the old one ran?"""

import click

from ortintrospect._api import diff
from ortintrospect._diff import rules
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
from ortintrospect.cli.reporting import Reporter, report_options


@click.command("diff")
@click.argument("old")
@click.argument("new")
@options.loading_and_probing
@report_options
def command(old: str, new: str, reporter: Reporter, **how: Keyword) -> None:
    """Find the changes that can break an existing model.

    OLD and NEW are each a library, a manifest, a wheel, a folder or an installed package.
    """
    reporter.finish(diff(old, new, **how), rules.RULES)
