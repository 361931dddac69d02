"""`ortintrospect diff`: what has changed between two libraries or two models, and what can break."""

import click

from ortintrospect._api import diff
from ortintrospect._diff import rules
from ortintrospect._model.recognition import is_model
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
from ortintrospect.cli.reporting import Reporter, report_options


@click.command("diff")
@click.argument("old")
@click.argument("new")
@options.loading_and_probing
@report_options
def command(old: str, new: str, reporter: Reporter, **how: Keyword) -> None:
    """Compare two libraries or two models, and fail on a change that can break their users.

    OLD and NEW are each a library, a manifest, a wheel, a folder or an installed package. Or both are models,
    whose metadata, inputs, outputs, opsets and op counts are compared.
    """
    reporter.finish(diff(old, new, **how), rules.MODEL_RULES if is_model(old) else rules.RULES)
