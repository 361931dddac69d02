"""Running the command line as a user does."""

import subprocess
import sys


def run_cli(*arguments, **options):
    """The finished process, with text output. No input may ever bring a traceback."""
    command = [sys.executable, "-m", "ortintrospect", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="surrogateescape", **options)
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done


def can_unshare():
    """Whether this machine lets a test have user and mount namespaces of its own."""
    return subprocess.run("unshare -Urm true", shell=True, capture_output=True).returncode == 0
