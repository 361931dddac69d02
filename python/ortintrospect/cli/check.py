"""`ortintrospect check`."""

from __future__ import annotations

import click

from ortintrospect._check import rules as model_rules
from ortintrospect._check.checker import check
from ortintrospect.cli import options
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
    entry: str | None,
    imports: tuple[str, ...],
    stub_missing: bool,
    timeout: float,
    reporter: Reporter,
) -> None:
    """Say whether a model will load with these libraries, and list every reason why not."""
    report = check(
        model,
        libraries,
        static=static,
        providers=providers,
        entry=entry,
        imports=imports,
        stub_missing=stub_missing,
        timeout=timeout,
    )
    reporter.finish(report, model_rules.RULES)
