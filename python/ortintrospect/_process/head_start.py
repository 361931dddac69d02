"""Starting a worker before our own imports, so that the two Pythons start up side by side.

Without this, a scan of signatures misses its time target.
"""

import sys

from ortintrospect._process.core import CAN_FORK

if CAN_FORK:
    from ortintrospect._process.linux.launch import launch_spare, take_spare


class HeadStart:
    """For a block that imports the scanner and then scans. If it `will_probe`, the worker gets ready."""

    def __init__(self, will_probe: bool = False) -> None:
        self._will_probe = will_probe

    def __enter__(self) -> None:
        if CAN_FORK and "ortintrospect._process.worker" not in sys.modules:
            try:
                launch_spare(self._will_probe)
            except OSError:  # `Worker` tries again, and explains.
                return

    def __exit__(self, *_: object) -> None:
        if CAN_FORK and (guardian := take_spare()):
            from ortintrospect._process.linux.guardian import GuardedHost

            GuardedHost(guardian).close()
