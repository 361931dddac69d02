"""Runs the command line: in the test's own process, or in a new one."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import threading
import warnings
from unittest import mock

import ortintrospect.cli

# Python, the dynamic loader and the C library read these only when a process starts.
_START_UP_PREFIXES = ("PYTHON", "LD_", "LC_", "LANG", "TMP")


def _start_up_variables(environment):
    return {name: str(value) for name, value in environment.items() if name.startswith(_START_UP_PREFIXES)}


_OUR_START_UP = _start_up_variables(os.environ)


def run_cli(*arguments, cwd=None, env=None, **options):
    """Run a command in this process, and return a `CompletedProcess` with text output.

    This saves the start of Python and the imports. The command gets its own standard descriptors, folder,
    environment and warning filters. It still goes to `run_cli_process` if it has other `options` of
    `subprocess.run`, or a variable that is read only at start-up, such as PYTHONPATH, or is run by a thread.
    """
    starts_as_we_did = _start_up_variables(os.environ if env is None else env) == _OUR_START_UP
    if options or not starts_as_we_did or threading.current_thread() is not threading.main_thread():
        return run_cli_process(*arguments, cwd=cwd, env=env, **options)
    argv = ["ortintrospect", *map(str, arguments)]
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        with _streams(stdout, stderr), _surroundings(argv, cwd, env), _default_warnings():
            try:
                ortintrospect.cli.main()
                status = 0
            except SystemExit as stop:
                status = stop.code or 0
        return _without_traceback(subprocess.CompletedProcess(argv, status, _text(stdout), _text(stderr)))


def run_cli_process(*arguments, **options):
    """Run a command in a new process: for end-to-end tests, signals, limits and what a command imports."""
    done = subprocess.run(
        command_line(*arguments), capture_output=True, text=True, errors="surrogateescape", **options
    )
    return _without_traceback(done)


def command_line(*arguments):
    return [sys.executable, "-m", "ortintrospect", *map(str, arguments)]


def can_unshare():
    """Whether this machine lets a test have user and mount namespaces of its own."""
    return subprocess.run("unshare -Urm true", shell=True, capture_output=True).returncode == 0


def _without_traceback(done):
    """No input may ever bring a traceback."""
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done


def _text(file):
    file.seek(0)
    return io.TextIOWrapper(io.BytesIO(file.read()), errors="surrogateescape").read()


@contextlib.contextmanager
def _streams(stdout, stderr):
    """Replace descriptors 0 to 2, and make Python's streams on them as a new interpreter would."""
    with contextlib.ExitStack() as stack:
        stdin = stack.enter_context(open(os.devnull))
        for number, (name, file) in enumerate({"stdin": stdin, "stdout": stdout, "stderr": stderr}.items()):
            saved = os.dup(number)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, number)
            os.dup2(file.fileno(), number)
            stream = stack.enter_context(open(number, "w" if number else "r", closefd=False))
            stack.enter_context(mock.patch.multiple(sys, **{name: stream, f"__{name}__": stream}))
        try:
            yield
        finally:
            sys.stdout.flush()
            sys.stderr.flush()


@contextlib.contextmanager
def _surroundings(argv, cwd, env):
    """Set the arguments, folder and environment. As under `python -m`, the folder leads `sys.path`."""
    variables = {name: os.fspath(value) for name, value in (os.environ if env is None else env).items()}
    earlier = os.getcwd()
    os.chdir(cwd or earlier)
    try:
        with (
            mock.patch.multiple(sys, argv=argv, path=[os.getcwd(), *sys.path]),
            mock.patch.dict(os.environ, variables, clear=True),
        ):
            yield
    finally:
        os.chdir(earlier)


@contextlib.contextmanager
def _default_warnings():
    """Print warnings to stderr as Python does by default, where pytest would collect them."""

    def show(message, category, filename, lineno, file=None, line=None):
        sys.stderr.write(warnings.formatwarning(message, category, filename, lineno, line))

    with warnings.catch_warnings():
        warnings.resetwarnings()
        for category in (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning):
            warnings.simplefilter("ignore", category)
        warnings.showwarning = show
        yield
