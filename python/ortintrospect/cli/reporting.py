"""What the commands that report findings share: waivers, formats and the exit status."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

import click

from ortintrospect._features.diff import DiffReport
from ortintrospect._lint import Settings, Waiver, apply_waivers, parse_waivers, read_settings
from ortintrospect._output import failing, print_json, print_text, to_github, to_junit
from ortintrospect._util import replacing
from ortintrospect.cli import options
from ortintrospect.findings import Report, Rule

_OPTIONS = (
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
    style: str
    junit: str | None
    strict: bool
    quiet: bool
    verbose: bool
    waive: tuple[Waiver, ...]
    settings: Settings

    @property
    def is_text(self) -> bool:
        """Whether a command may print more for people, before the report."""
        return self.style == "text" and not self.quiet

    def conclude(self, report: Report, rules: Iterable[Rule]) -> Report:
        """Apply the waivers and write `--junit`. Files come before stdout, whose reader may leave early."""
        given = self.waive + self.settings.waivers
        elsewhere = self.settings.beyond(rules) - set(self.waive)
        if isinstance(report, DiffReport):
            elsewhere |= report.waivers_left_out(given)
        report = apply_waivers(report, given, elsewhere)
        report = replace(report, strict=self.strict)
        if self.junit is not None:
            text = to_junit(report, click.get_current_context().command_path)
            with replacing(self.junit) as file:
                file.write(f"{text}\n".encode())
        return report

    def finish(self, report: Report, rules: Iterable[Rule]) -> NoReturn:
        """`rules` are those that were applied."""
        self.print_and_exit(self.conclude(report, rules))

    def print_and_exit(self, report: Report, more: Mapping[str, object] = {}) -> NoReturn:
        """`more` adds keys to the JSON."""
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
                _print_report(shown.text(verbose=self.verbose))
        context.exit(0 if report.ok else 1)


def _failures_only(report: Report) -> Report:
    return replace(report, findings=tuple(failing(report)), checked=(), skipped_checks=(), waived=())


def _print_report(text: str) -> None:
    """On a terminal it is wrapped between words, except for a script, which must run when it is copied."""
    in_script = False
    for line in text.split("\n"):
        in_script = line == "  to reproduce:" or (in_script and line.startswith("    "))
        if in_script:
            print(line)
        else:
            print_text(line, hanging=4)


def report_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the report's options to a command, which gets them as one argument, `reporter`.

    A bad waiver or setting is refused before the command starts its work.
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
        command(
            reporter=Reporter(style, junit, strict, quiet, verbose, parse_waivers(waive), settings), **rest
        )

    return options.add(with_reporter, _OPTIONS)
