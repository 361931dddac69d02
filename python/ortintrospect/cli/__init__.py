"""The command line: a thin front on the Python API, with a module per command, imported when it is used."""

import importlib
import os
import sys
from typing import Any

import click

from ortintrospect import __version__
from ortintrospect._output import print_error
from ortintrospect._util import guard
from ortintrospect.cli import options, streams
from ortintrospect.errors import Error, explain_os_error

# Each is the `command` of the module of that name.
_COMMANDS = ("scan", "ops", "verify", "diff", "check", "rules", "placement", "model", "export", "docs")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def main(self, *arguments: Any, **keywords: Any) -> Any:
        with streams.checked_streams(), guard.protecting_inputs():
            guard.protect((1, 2), is_input=False)
            try:
                try:
                    return super().main(*arguments, **keywords)
                finally:
                    sys.stdout.flush()
            except streams.ReaderGoneError:
                sys.exit(141)
            except (Error, OSError) as error:
                print_error(error if isinstance(error, Error) else explain_os_error(error))
                sys.exit(2)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would make these two status 1, which here means "error findings".
            ctx.exit(130)
        except BrokenPipeError:
            ctx.exit(141)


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
