"""The command line: a thin front on the Python API.

This module has the group of commands. It turns errors, interrupts and failures of the standard streams into a
message and an exit status.
"""

import importlib
import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TYPE_CHECKING, Any

import click

from ortintrospect import __version__, _output
from ortintrospect._util import protect, protecting_inputs
from ortintrospect.cli import options
from ortintrospect.errors import Error, explain_os_error

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# Each command's module and function, in the order of --help. A module is imported only when it is needed.
_COMMANDS = {
    "scan": ("scanning", "scan"),
    "ops": ("catalog", "ops"),
    "verify": ("reports", "verify"),
    "diff": ("reports", "diff"),
    "check": ("reports", "check"),
    "rules": ("reports", "list_rules"),
    "placement": ("reports", "placement"),
    "model": ("model", "command"),
    "export": ("catalog", "export"),
    "docs": ("scanning", "docs"),
}
_FAILED, _INTERRUPTED, _READER_GONE = 2, 130, 141  # exit statuses; 1 means that there are error findings


class _Commands(click.Group):
    """The group of commands. It imports a command on first use, and turns failures into exit statuses."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, function = _COMMANDS[cmd_name]
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), function)
        return command

    def main(self, *arguments: Any, **keywords: Any) -> Any:
        with protecting_inputs(), ExitStack() as streams:
            try:
                streams.enter_context(_checked_streams())  # They stay in place for the error message.
                protect((1, 2), is_input=False)
                try:
                    return super().main(*arguments, **keywords)
                finally:
                    sys.stdout.flush()
            except _ReaderGoneError:
                sys.exit(_READER_GONE)
            except (Error, OSError) as error:
                _output.print_error(error if isinstance(error, Error) else explain_os_error(error))
                sys.exit(_FAILED)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would give these two the status 1.
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            ctx.exit(_READER_GONE)


def _print_cmake_dir(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        print(os.path.join(os.path.dirname(os.path.dirname(__file__)), "cmake"))
        ctx.exit()


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog=options.examples(
        "scan libcustom.so", "verify libcustom.so --run", "check model.onnx --lib libcustom.so"
    ),
)
@click.version_option(__version__, prog_name="ortintrospect")
@click.option(
    "--cmakedir",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_cmake_dir,
    help="Print the folder of the CMake package and exit.",
)
def commands() -> None:
    """See what is inside an ONNX Runtime custom-op library, and whether a model will load.

    Exit status: 0 for no error finding, 1 for error findings, 2 when the command could not do its job.
    """


def main() -> None:
    commands(prog_name="ortintrospect")


class _ReaderGoneError(Exception):
    """The reader of stdout has gone, as `head` does. It is no OSError, which click would make status 1."""


class _Stdout(io.FileIO):
    """A stdout that raises at its first failed write only, so that the last flush stays quiet."""

    has_failed = False

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            while (written := len(memoryview(data)) if self.has_failed else super().write(data)) is None:
                time.sleep(0.01)  # Whoever shares the pipe has made it non-blocking, and it is full.
            return written
        except OSError as error:
            self.has_failed = True
            if isinstance(error, BrokenPipeError):
                raise _ReaderGoneError from None
            why = "it is closed" if sys.__stdout__ is None else error.strerror
            raise Error(f"Cannot write to stdout: {why}.", "Send the output somewhere else.") from None


class _Stderr(io.FileIO):
    """A stderr that ignores a failed write. A message that cannot be shown must not change the status."""

    def write(self, data: "ReadableBuffer", /) -> int:
        with suppress(OSError):
            return super().write(data)
        return len(memoryview(data))


@contextmanager
def _checked_streams() -> Iterator[None]:
    """Replace stdout and stderr, inside the block, with streams that handle a failed write."""
    # A closed stream gets a descriptor that refuses writes, so that no file of ours can take its number.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        pass
    os.close(descriptor)
    with ExitStack() as stack:
        if _is_plain(sys.stdout, sys.__stdout__):
            stack.enter_context(redirect_stdout(_as_text(_Stdout(1, "w", closefd=False), sys.stdout)))
        if _is_plain(sys.stderr, sys.__stderr__):
            stack.enter_context(redirect_stderr(_as_text(_Stderr(2, "w", closefd=False), sys.stderr)))
        yield


def _is_plain(stream: object, original: object) -> bool:
    """Whether a stream is the process's own, and writes bytes to a file or is closed.

    A program that embeds the command may have its own stream, and a Windows console takes text.
    """
    buffer = getattr(stream, "buffer", None)
    return stream is original and isinstance(getattr(buffer, "raw", buffer), io.FileIO | None)


def _as_text(raw: io.FileIO, original: object) -> io.TextIOWrapper:
    """Wrap a raw stream for text, in the encoding of the stream that it replaces.

    Each line goes out at once, so that stdout, stderr and `--junit /dev/stdout` stay in order.
    """
    encoding = getattr(original, "encoding", None)
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=True)
