"""`ortintrospect check`."""

import click

from ortintrospect._api import check
from ortintrospect._lint import check_rules as rules
from ortintrospect._util import printable
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
from ortintrospect.cli.reporting import Reporter, report_options


def _parse_inputs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    inputs = {}
    for text in given:
        name, _equals, path = text.partition("=")
        if not (name and path) or name in inputs:
            raise click.BadParameter(f"{printable(text)}: write NAME=FILE.npy, once for each name.")
        inputs[name] = path
    return inputs


@click.command(
    "check",
    epilog=options.examples(
        "check model.onnx --lib libcustom.so", "check model.onnx --lib libcustom.so --run"
    ),
)
@click.argument("model")
@options.libraries
@click.option("--static", is_flag=True, help="Do not let ONNX Runtime load the model.")
@click.option("--run", is_flag=True, help="Also run the model, on inputs made from its declared shapes.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=FILE.npy",
    callback=_parse_inputs,
    help="Run the model with this array for one of its inputs.",
)
@options.seed
@options.providers
@options.docs
@options.confining
@options.loading
@report_options
def command(
    model: str,
    libraries: tuple[str, ...],
    static: bool,
    run: bool,
    inputs: dict[str, str],
    providers: tuple[str, ...],
    reporter: Reporter,
    **how: Keyword,
) -> None:
    """Say whether a model will load, and every reason why not."""
    report = check(model, libraries, static=static, providers=providers, run=run, inputs=inputs, **how)
    reporter.finish(report, rules.RULES + (rules.RUN_RULES if run or inputs else ()))
