"""`ortintrospect placement`."""

import sys
from contextlib import nullcontext, redirect_stdout

import click

from ortintrospect._features.placement import placement
from ortintrospect._lint import placement_rules as rules
from ortintrospect._output import print_table, print_text
from ortintrospect._process import LEVELS, Level
from ortintrospect._util import replacing
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
from ortintrospect.cli.reporting import Reporter, report_options


@click.command(
    "placement",
    epilog=options.examples(
        "placement model.onnx --provider cuda --provider cpu",
        "placement model.onnx --lib libcustom.so --nodes",
    ),
)
@click.argument("model")
@options.providers
@options.libraries
@click.option(
    "--level",
    type=click.Choice(list(LEVELS)),
    help="The session's level of graph optimisation.  [default: all]",
)
@click.option("--nodes", "each_node", is_flag=True, help="List the nodes that run, then the others.")
@click.option(
    "--dot", is_flag=False, flag_value="-", metavar="[FILE]", help="Draw the partitions for Graphviz."
)
@options.loading
@report_options
def command(
    model: str,
    providers: tuple[str, ...],
    libraries: tuple[str, ...],
    level: Level | None,
    each_node: bool,
    dot: str | None,
    reporter: Reporter,
    **how: Keyword,
) -> None:
    """Say which execution provider runs each node.

    Without --provider, a session has only the CPU.
    """
    if dot == "-" and reporter.style != "text":
        raise click.UsageError("--dot and the report would share stdout. Give --dot a file.")
    found = placement(model, providers, libraries, level=level, **how)
    if dot is not None and dot != "-":
        with replacing(dot) as file:
            file.write(f"{found.to_dot()}\n".encode())
    report = reporter.conclude(found.report, rules.RULES)
    if dot == "-":
        print(found.to_dot())
    with redirect_stdout(sys.stderr) if dot == "-" else nullcontext():
        if reporter.is_text:
            print_text(found.overview, hanging=4)
        if reporter.is_text and each_node:
            rows = []
            for node in sorted(found.nodes, key=lambda node: node.provider is None):
                note = "added" if node.status == "added" else ""
                rows.append((node.label, node.op_type, node.provider or node.status, node.reason or note))
            print_table(("node", "op", "provider", "note"), rows)
        reporter.print_and_exit(report, found.to_json())
