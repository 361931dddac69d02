"""The commands that report findings: `verify`, `diff`, `check` and `placement`. `rules` explains those.

They share their options for waivers, formats and the exit status, which `Reporter` carries out.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, fields, replace
from typing import NoReturn

import click

from ortintrospect import _api
from ortintrospect._docs import find_table
from ortintrospect._features import placement as placement_feature
from ortintrospect._lint import (
    GROUPS,
    Policy,
    check_rules,
    lookup,
    parse_waivers,
    read_baseline,
    read_settings,
    with_scope,
)
from ortintrospect._output import (
    print_heading,
    print_json,
    print_report,
    print_table,
    print_text,
    to_github,
    to_junit,
)
from ortintrospect._process import LEVELS, Level
from ortintrospect._util import protected_as_input
from ortintrospect._writing import check_target, replacing
from ortintrospect.cli import options
from ortintrospect.cli.options import Keyword
from ortintrospect.findings import Check, Report, Rule, RunInterrupted, SkippedCheck

_RULES_PAGE_HEAD = """\
# Rules

Every finding names one of these rules. An error fails the command, a warning fails it under `--strict`,
and a note never does. In a run, a warning may [become an error](run.md#error-or-warning).
`ortintrospect rules ID` prints one rule. [Waivers](verify.md#waivers) set findings aside.

This page is the output of `ortintrospect rules --markdown`."""

_BASELINE_OPTIONS = (
    click.option(
        "--baseline",
        metavar="REPORT.json",
        help="Accept the findings of this earlier --json report. [default: from pyproject.toml]",
    ),
    click.option("--no-baseline", is_flag=True, help="Do without the baseline of pyproject.toml."),
)
_REPORT_OPTIONS = (
    options.as_json,
    click.option(
        "--format",
        "style",
        type=click.Choice(["text", "json", "junit", "github"]),
        help="How to print the report.  [default: text]",
    ),
    click.option("--junit", metavar="FILE", help="Also write the report to this file as JUnit XML."),
    click.option("--strict/--no-strict", default=None, help="Fail on warnings too."),
    click.option("--waive", multiple=True, metavar="RULE[:OP]", help="Set this rule's findings aside."),
    click.option("--config", metavar="FILE", help="Read [tool.ortintrospect] from here, not pyproject.toml."),
    click.option("-q", "--quiet", is_flag=True, help="Print only the findings that fail."),
    click.option(
        "-v",
        "--verbose",
        is_flag=True,
        help="Print each fault of a kernel with its script, and each node of a diff.",
    ),
)


@dataclass(frozen=True)
class Reporter:
    """Applies the policy to a command's report, prints it in the chosen format, and exits."""

    style: str
    junit: str | None
    quiet: bool
    verbose: bool
    policy: Policy

    @property
    def is_text(self) -> bool:
        """Whether a command may print more for people, before the report."""
        return self.style == "text" and not self.quiet

    def conclude(self, report: Report) -> Report:
        """Apply the waivers and the baseline, write `--junit`, and return the final report.

        The file is written before anything is printed, because the reader of stdout may leave early.
        """
        report = self.policy.apply(report)
        if self.junit is not None:
            text = to_junit(report, click.get_current_context().command_path)
            with replacing(self.junit) as file:
                file.write(f"{text}\n".encode())
        return report

    def finish(self, report: Report) -> NoReturn:
        """`conclude` the report, print it and exit."""
        self.print_and_exit(self.conclude(report))

    def print_and_exit(self, report: Report, more: Mapping[str, object] = {}) -> NoReturn:
        """Print the final report, and exit with status 1 if it fails. `more` adds keys to the JSON."""
        context = click.get_current_context()
        if self.style == "json":
            print_json({**more, **report.to_json()})
        elif self.style == "junit":
            print(to_junit(report, context.command_path))
        elif not (self.quiet and report.ok):
            shown = _failures_only(report) if self.quiet else report
            if self.style == "github":
                print(to_github(shown))
            else:
                print_report(shown, verbose=self.verbose)
        if report.was_interrupted:
            raise KeyboardInterrupt
        context.exit(0 if report.ok else 1)


def _failures_only(report: Report) -> Report:
    return replace(report, findings=report.failing, checked=(), coverage=(), skipped_checks=(), waived=())


def _report_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the report's options to a command, which gets them as one argument, `reporter`.

    A bad waiver, setting or baseline is refused before the command starts its work.
    """

    @functools.wraps(command)
    def with_reporter(
        as_json: bool,
        style: str | None,
        junit: str | None,
        strict: bool | None,
        waive: tuple[str, ...],
        config: str | None,
        quiet: bool,
        verbose: bool,
        **rest: object,
    ) -> None:
        if as_json and style not in (None, "json"):
            raise click.UsageError(f"--json and --format {style} cannot both be given.")
        settings = read_settings(config)
        style = "json" if as_json else style or "text"
        strict = settings.strict if strict is None else strict
        baseline = read_baseline(_choose_baseline(rest, settings.baseline))
        if junit is not None and os.path.isfile(junit) and protected_as_input(junit):
            check_target(junit)  # This refuses it now, and not after the work.
        policy = Policy(parse_waivers(waive), baseline, strict, settings.waivers)
        command(reporter=Reporter(style, junit, quiet, verbose, policy), **rest)

    return options.add(with_reporter, _REPORT_OPTIONS)


def _report_and_baseline_options(command: Callable[..., None]) -> Callable[..., None]:
    return options.add(_report_options(command), _BASELINE_OPTIONS)


def _choose_baseline(given: dict[str, Keyword], of_project: str | None) -> str | None:
    """Take the baseline's options out of `given`, and return its path. A command without them has none."""
    if "baseline" not in given:
        return None
    path, is_off = given.pop("baseline"), given.pop("no_baseline")
    if is_off and path is not None:
        raise click.UsageError("--baseline and --no-baseline cannot both be given.")
    if path == "":
        raise click.UsageError("--baseline names no file. To do without one, give --no-baseline.")
    return None if is_off else path or of_project


@click.command(
    "verify",
    epilog=options.examples(
        "verify libcustom.so --run",
        "verify libcustom.so --for 60",
        "verify libcustom.so --reference reference.py",
        "verify libcustom.so --against ops.json --docs ops.toml",
        "verify libcustom.so --run --baseline known.json --op '!Old*'",
        "verify libcustom.so --platform manylinux_2_28_x86_64",
        "verify ops.jar --no-load",
    ),
)
@click.argument("libraries", nargs=-1, required=True, metavar="LIB...")
@click.option("--against", metavar="MANIFEST", help="Also fail on a change that breaks this contract.")
@click.option("--runtime", metavar="RELEASE", help="Fail unless it works with this release, such as 1.17.")
@click.option(
    "--platform",
    metavar="TAG",
    multiple=True,
    help="Fail unless it can load there, such as on manylinux_2_28_x86_64.",
)
@click.option("--run", is_flag=True, help="Also run each kernel, to find crashes, memory faults and races.")
@click.option(
    "--for",
    "for_",
    type=float,
    metavar="SECONDS",
    help="Search for faults so much longer, on all cores. Implies --run.",
)
@click.option(
    "--reference",
    metavar="FILE.py",
    help="Hold each kernel against the Python function of its name. Implies --run.",
)
@click.option(
    "--no-load", is_flag=True, help="Only read the files, which may be for any platform. Nothing runs."
)
@click.option(
    "--op", multiple=True, metavar="PATTERN", help="Verify only these ops: a name or a glob. ! excludes."
)
@options.seed
@options.tolerances
@options.docs
@options.loading_and_probing
@_report_and_baseline_options
def verify(
    libraries: tuple[str, ...],
    against: str | None,
    runtime: str | None,
    run: bool,
    no_load: bool,
    reporter: Reporter,
    **how: Keyword,
) -> None:
    """Find the faults of custom-op libraries.

    This runs their code, unless --no-load is given. LIB is a library, a manifest, a wheel or other archive, a
    folder or an installed package. Where ONNX Runtime is installed, each library is also tried in it.
    """
    try:
        report = _api.verify(libraries, against, runtime, run=run, load=not no_load, **how)
    except RunInterrupted as interruption:
        report = interruption.report
    if no_load:
        report = replace(report, skipped_checks=(*_unchecked_docs(), *report.skipped_checks))
    reporter.finish(report)


def _unchecked_docs() -> Iterator[SkippedCheck]:
    """Report the project's docs file, if it has one, as skipped under --no-load."""
    _, table = find_table(click.get_current_context().params["config"]) or ("", None)
    if isinstance(table, dict) and "docs" in table:
        reason = "a docs file is held against the ops, which --no-load does not see"
        yield SkippedCheck(Check.DOCS, reason, what=table["docs"])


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
@click.option(
    "--model", metavar="MODEL", help="Keep only the changes that may affect this model, and run it."
)
@options.inputs
@options.dims
@click.option("--static", is_flag=True, help="Run no kernel, and so compare no results.")
@options.seed
@options.tolerances
@options.docs
@options.loading_and_probing
@_report_and_baseline_options
def diff(old: str, new: str, model: str | None, reporter: Reporter, **how: Keyword) -> None:
    """Show what changed between two libraries or two models.

    It fails on a change that can break their users. OLD and NEW are each a library, a manifest, a wheel, a
    folder or an installed package. Or both are models, whose metadata, inputs, outputs, opsets and op counts
    are compared.
    """
    report = _api.diff(old, new, model=model, **how)
    reporter.finish(report)


@click.command(
    "check",
    epilog=options.examples(
        "check model.onnx --lib libcustom.so",
        "check model.onnx --lib libcustom.so --run",
        "check model.onnx --runtime 1.20",
    ),
)
@click.argument("model")
@options.libraries
@click.option("--static", is_flag=True, help="Do not let ONNX Runtime load the model.")
@click.option("--runtime", metavar="RELEASE", help="Judge for this release, such as 1.20, installed or not.")
@click.option("--run", is_flag=True, help="Also run the model, and compare its optimised and plain results.")
@options.inputs
@options.dims
@options.seed
@options.tolerances
@options.providers
@options.docs
@options.confining
@options.loading
@_report_and_baseline_options
def check(
    model: str,
    libraries: tuple[str, ...],
    static: bool,
    run: bool,
    providers: tuple[str, ...],
    reporter: Reporter,
    **how: Keyword,
) -> None:
    """Say whether a model will load, and every reason why not."""
    report = _api.check(model, libraries, static=static, providers=providers, run=run, **how)
    reporter.finish(report)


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
@_report_options
def placement(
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
    found = placement_feature.placement(model, providers, libraries, level=level, **how)
    if dot is not None and dot != "-":
        with replacing(dot) as file:
            file.write(f"{found.to_dot()}\n".encode())
    report = reporter.conclude(with_scope(found.report, None, check_rules.PLACEMENT_RULES))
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


@click.command("rules", epilog=options.examples("rules", "rules missing-dependency"))
@click.argument("name", required=False, metavar="[ID]")
@click.option("--markdown", is_flag=True, help="Print a reference page.")
@options.as_json
def list_rules(name: str | None, markdown: bool, as_json: bool) -> None:
    """List the rules, or explain one."""
    if markdown and as_json:
        raise click.UsageError("--json and --markdown cannot both be given.")
    wanted = None if name is None else lookup(name)
    groups = {group: [rule for rule in rules if wanted in (None, rule)] for group, rules in GROUPS.items()}
    groups = {group: rules for group, rules in groups.items() if rules}
    if as_json:
        print_json({"rules": [_rule_json(rule, group) for group in groups for rule in groups[group]]})
    elif markdown:
        print("\n\n".join([_RULES_PAGE_HEAD, *(_rules_section(*item) for item in groups.items())]))
    elif wanted:
        print_heading(f"{wanted.id}: {wanted.severity}, in {next(iter(groups))}")
        print_text(f"\n{wanted.why}\n\nFix: {wanted.remedy}", hanging=0)
    else:
        rows = [(rule.id, rule.severity, group, rule.why) for group in groups for rule in groups[group]]
        print_table(("Rule", "Severity", "Command", "What happens"), rows)


def _rule_json(rule: Rule, group: str) -> dict[str, object]:
    return {**{field.name: getattr(rule, field.name) for field in fields(Rule)}, "command": group}


def _rules_section(group: str, rules: list[Rule]) -> str:
    rows = [(f"`{rule.id}`", rule.severity, rule.why, rule.remedy) for rule in rules]
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join(
        [f"## In {group}", "", "| Rule | Severity | What happens | Fix |", "|---|---|---|---|", *lines]
    )
