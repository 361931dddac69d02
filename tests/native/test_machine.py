"""Posing as another machine."""

import subprocess
import sys

SCRIPT = """
import ctypes, time
from ortintrospect import _native

before = time.time(), time.monotonic()
_native.emulate_machine(3)
print(time.time() - before[0], time.monotonic() - before[1], ctypes.CDLL(None).time(None) - before[0])
"""


def test_the_clock_goes_back_for_a_library_and_not_for_python():
    printed = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True
    ).stdout
    date, uptime, librarys_date = map(float, printed.split())
    assert date > -60 and uptime >= 0
    assert librarys_date < -365 * 24 * 3600
