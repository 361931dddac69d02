"""What a report may have and still pass: waivers, a baseline and `strict`, applied in the right order."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ortintrospect._lint.baselines import Baseline, apply_baseline, read_baseline
from ortintrospect._lint.waivers import Waiver, apply_waivers, parse_waivers
from ortintrospect._util import StrPath
from ortintrospect.findings import Report


@dataclass(frozen=True)
class Policy:
    """Turns a feature's report into the final one."""

    waivers: tuple[Waiver, ...] = ()  # given for this command
    baseline: Baseline = ()
    strict: bool = False
    project_waivers: tuple[Waiver, ...] = ()  # These may be meant for another command.
    notes_project_waivers: bool = True  # if unused. A test sees too little of the project for that.

    def apply(self, report: Report) -> Report:
        """Set aside what is waived, and then what the baseline accepts."""
        waivers = self.waivers + self.project_waivers
        elsewhere = {
            waiver
            for waiver in self.project_waivers
            if waiver.rule not in report.scope.rules or not self.notes_project_waivers
        }
        unnoted = set(waivers) if report.was_interrupted else elsewhere - set(self.waivers)
        report = apply_waivers(report, waivers, unnoted)
        report = apply_baseline(report, self.baseline, waivers)
        report = apply_waivers(report, waivers, quiet_about=waivers)  # The baseline's notes can be waived.
        return replace(report, strict=self.strict)


def read_policy(waive: str | Iterable[str], baseline: StrPath | Report | None, strict: bool) -> Policy:
    """Check the keywords of a public function, and read its baseline."""
    return Policy(parse_waivers(waive), read_baseline(baseline), strict)
