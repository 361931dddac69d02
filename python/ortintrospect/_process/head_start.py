"""Starting a worker before our own imports, so that the two Pythons start up side by side.

Without this, a scan of signatures misses its time target.
"""

import sys

from ortintrospect._process.linux.launch import Child, launch_guardian

_spare: list[Child] = []  # The next `Worker` takes it.


class HeadStart:
    """For a block that imports the scanner and then scans. If it `will_probe`, the worker gets ready."""

    def __init__(self, will_probe: bool = False) -> None:
        self._will_probe = will_probe

    def __enter__(self) -> None:
        if "ortintrospect._process.worker" not in sys.modules:
            try:
                _spare.append(launch_guardian(will_probe=self._will_probe))
            except OSError:  # `Worker` tries again, and explains.
                return

    def __exit__(self, *_: object) -> None:
        if guardian := take():
            from ortintrospect._process.system import GuardedHost

            GuardedHost(guardian).close()


def take() -> Child | None:
    try:
        return _spare.pop()
    except IndexError:
        return None
