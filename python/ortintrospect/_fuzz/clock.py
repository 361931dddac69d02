"""How long a kernel may take. Waiting for hangs is costly, so the limits follow what was seen."""

import time

from ortintrospect import limits
from ortintrospect._runtime import Call

_SHORT = limits.RUN_SECONDS / 4
_QUICK = 0.02  # seconds for a run that is far below every limit


class Clock:
    """For one kernel. A timeout other than the default is the user's word on how long a run may take."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._deadline = time.monotonic() + max(timeout, limits.KERNEL_SECONDS)
        self._slowest = 0.0  # of the runs that returned
        self._has_run_away = False
        self._quick: list[object] = []  # the attributes with which the kernel was quick

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def learn(self, call: Call, seconds: float, *, has_returned: bool) -> None:
        """From a run in a new process, which has any set-up in it."""
        if has_returned:
            self._slowest = max(self._slowest, seconds)
            if seconds < _QUICK:
                self._quick.append(call.attributes)
        elif seconds > _SHORT:
            self._has_run_away = True

    def first_try(self, call: Call) -> float:
        """A timeout here proves nothing."""
        is_short = call.may_be_slow or self._has_run_away or call.attributes in self._quick
        return min(self._timeout, max(_SHORT if is_short else limits.RUN_SECONDS, 4 * self._slowest))

    def second_try(self, call: Call) -> float:
        if self._timeout != limits.DEFAULT_TIMEOUT:
            return self._timeout
        usual = limits.HANG_SECONDS / 5 if call.attributes in self._quick else limits.HANG_SECONDS
        return round(max(usual, 10 * self._slowest), 1)
