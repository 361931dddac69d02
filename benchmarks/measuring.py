"""Whole processes measured side by side."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Container, Sequence
from dataclasses import dataclass

# A child's peak memory starts at its parent's, so each command is started from a small process.
_LAUNCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak of the largest process


@dataclass(frozen=True)
class Row:
    """One line of the table. It is met when `value` is at most `limit`."""

    work: str
    detail: str  # the raw figures
    value: float
    limit: float
    unit: str = "x"

    @property
    def cells(self) -> tuple[str, str, str, bool]:
        measured = f"{self.value:.2f}{self.unit} ({self.detail})".removesuffix(" ()")
        return self.work, measured, f"{self.limit:g}{self.unit}", self.value <= self.limit


def measure(
    *commands: Sequence[object], rounds: int = 15, cwd: str | None = None, statuses: Container[int] = (0,)
) -> list[Cost]:
    """The median cost of each command. They take turns, after one round that warms the caches.

    Each must end with one of the exit `statuses`.
    """
    costs = [[_once(command, cwd, statuses) for command in commands] for _ in range(rounds + 1)][1:]
    return [
        Cost(statistics.median(c.seconds for c in runs), statistics.median(c.megabytes for c in runs))
        for runs in zip(*costs, strict=True)
    ]


def time_ratio(work: str, ours: Cost, theirs: Cost, limit: float) -> Row:
    detail = f"{ours.seconds * 1000:,.0f} ms / {theirs.seconds * 1000:,.0f} ms"
    return Row(work, detail, ours.seconds / theirs.seconds, limit)


def memory_ratio(work: str, ours: Cost, theirs: Cost, limit: float) -> Row:
    detail = f"{ours.megabytes:,.0f} MB / {theirs.megabytes:,.0f} MB"
    return Row(work, detail, ours.megabytes / theirs.megabytes, limit)


def _once(command: Sequence[object], cwd: str | None, statuses: Container[int]) -> Cost:
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.NamedTemporaryFile("r") as report:
        launch = [sys.executable, "-S", "-c", _LAUNCH, report.name, *map(str, command)]
        done = subprocess.run(launch, stdout=subprocess.DEVNULL, env=environment, cwd=cwd)
        if done.returncode not in statuses:
            raise subprocess.CalledProcessError(done.returncode, launch)
        return Cost(*map(float, report.read().split()))
