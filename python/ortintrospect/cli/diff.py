"""`ortintrospect diff`: what has changed between two libraries or two models, and what can break."""

import click

from ortintrospect._api import diff
from ortintrospect._lint import diff_rules as rules
from ortintrospect._model import is_model
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
from ortintrospect.cli.reporting import Reporter, report_options


@click.command(
    "diff",
    epilog=options.examples(
        "diff v1/libops.so v2/libops.so",
        "diff ops-1.0.whl ops-2.0.whl --model model.onnx",
        "diff contract.json build/libops.so",
        "diff old.onnx new.onnx",
    ),
)
@click.argument("old")
@click.argument("new")
@click.option("--model", metavar="MODEL", help="Keep only the changes that may affect this model.")
@options.loading_and_probing
@report_options
def command(old: str, new: str, model: str | None, reporter: Reporter, **how: Keyword) -> None:
    """Show what changed between two libraries or two models.

    It fails on a change that can break their users. OLD and NEW are each a library, a manifest, a wheel, a
    folder or an installed package. Or both are models, whose metadata, inputs, outputs, opsets and op counts
    are compared.
    """
    report = diff(old, new, model=model, **how)
    reporter.finish(report, rules.MODEL_RULES if is_model(old) else rules.RULES)
