"""Running the command line on a terminal."""

import os
import pty
import subprocess
import sys


def on_a_terminal(*arguments, columns=120, **variables):
    """Run a command on a pseudo-terminal, and return what it shows on both streams."""
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": str(columns), **variables}
    command = [sys.executable, "-m", "ortintrospect", *map(str, arguments)]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        try:
            while chunk := os.read(ours, 65536):
                shown += chunk
        except OSError:  # the other side has closed
            os.close(ours)
    return shown.decode()
