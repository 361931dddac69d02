"""`ortintrospect rules`: what each rule means."""

from dataclasses import fields

import click

from ortintrospect._lint import GROUPS, lookup
from ortintrospect._output import print_heading, print_json, print_table, print_text
from ortintrospect.cli import options
from ortintrospect.findings import Rule

_PAGE_HEAD = """\
# Rules

Every finding names one of these rules. An error fails the command, a warning fails it under `--strict`,
and a note never does. In a run, a warning may [become an error](run.md#error-or-warning).
`ortintrospect rules ID` prints one rule. [Waivers](verify.md#waivers) set findings aside.

This page is the output of `ortintrospect rules --markdown`."""


@click.command("rules", epilog=options.examples("rules", "rules missing-dependency"))
@click.argument("name", required=False, metavar="[ID]")
@click.option("--markdown", is_flag=True, help="Print a reference page.")
@options.as_json
def command(name: str | None, markdown: bool, as_json: bool) -> None:
    """List the rules, or explain one."""
    if markdown and as_json:
        raise click.UsageError("--json and --markdown cannot both be given.")
    wanted = None if name is None else lookup(name)
    groups = {group: [rule for rule in rules if wanted in (None, rule)] for group, rules in GROUPS.items()}
    groups = {group: rules for group, rules in groups.items() if rules}
    if as_json:
        print_json({"rules": [_record(rule, group) for group in groups for rule in groups[group]]})
    elif markdown:
        print("\n\n".join([_PAGE_HEAD, *(_section(*item) for item in groups.items())]))
    elif wanted:
        print_heading(f"{wanted.id}: {wanted.severity}, in {next(iter(groups))}")
        print_text(f"\n{wanted.why}\n\nFix: {wanted.remedy}", hanging=0)
    else:
        rows = [(rule.id, rule.severity, group, rule.why) for group in groups for rule in groups[group]]
        print_table(("Rule", "Severity", "Command", "What happens"), rows)


def _record(rule: Rule, group: str) -> dict[str, object]:
    return {**{field.name: getattr(rule, field.name) for field in fields(Rule)}, "command": group}


def _section(group: str, rules: list[Rule]) -> str:
    rows = [(f"`{rule.id}`", rule.severity, rule.why, rule.remedy) for rule in rules]
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join(
        [f"## In {group}", "", "| Rule | Severity | What happens | Fix |", "|---|---|---|---|", *lines]
    )
