"""`ortintrospect check`."""

import click

from ortintrospect._api import check
from ortintrospect._check import rules
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
from ortintrospect.cli.reporting import Reporter, report_options


@click.command("check")
@click.argument("model")
@options.libraries
@click.option("--static", is_flag=True, help="Do not let ONNX Runtime load the model.")
@options.providers
@options.loading
@report_options
def command(
    model: str,
    libraries: tuple[str, ...],
    static: bool,
    providers: tuple[str, ...],
    reporter: Reporter,
    **how: Keyword,
) -> None:
    """Say whether a model will load with these libraries, and list every reason why not."""
    report = check(model, libraries, static=static, providers=providers, **how)
    reporter.finish(report, rules.RULES)
