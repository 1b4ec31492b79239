"""The `tubule` command. Each subcommand is a module here, imported only when it runs."""

import io
import logging
import sys
from importlib import import_module
from typing import Any

import click

from tubule.errors import InputError, MissingExtraError

_COMMANDS = {
    "run": "Check, split, plan, train, predict and score a data set.",
    "demo": "Run the whole job on a generated data set, on a CPU.",
    "check": "List every problem of a data set.",
    "plan": "Measure the shapes and choose the training patch.",
    "train": "Train a model with Shape-aware Sampling.",
    "predict": "Segment images with a trained model.",
    "atlas": "Learn an atlas of an anatomy from label maps.",
    "refine": "Name and clean predictions or bare masks.",
    "measure": "Measure whole vessels, and find their lesions.",
    "review": "Check and correct label maps in the browser.",
    "skeleton": "Skeletonise a label map or a folder of them.",
    "evaluate": "Score predictions against the truth.",
    "export": "Write label maps as surfaces, DICOM-SEG or another format.",
    "doctor": "Report versions, the device, and what is wrong with the install.",
    "ablate": "Compare training with and without FDPS and MPC-Skel.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command = import_module(f"tubule.cli.{cmd_name}").command
        command.name = cmd_name
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of the output has gone.
        except (InputError, MissingExtraError, OSError, MemoryError) as error:
            from tubule.cli.terminal import printable

            raise click.ClickException(printable(str(error) or "Out of memory.")) from error


class _Messages(logging.Handler):
    """Print the library's messages to whatever standard error is now, as a progress bar swaps it."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        from tubule.cli.terminal import printable

        message = printable(record.getMessage())
        warning = record.levelno >= logging.WARNING
        if message not in self.said:
            print(f"Warning: {message}" if warning else message, file=sys.stderr)
        if warning or getattr(record, "once", False):  # One job may read a file several times.
            self.said.add(message)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tubule")
@click.pass_context
def main(context: click.Context) -> None:
    """Segment, name, check and measure vessels and airways, with Shape-aware Sampling on stock nnU-Net.

    \b
    Examples:
      tubule run DATASET -o out --quick
      tubule predict out scans -o labels
      tubule review labels -o checked --images scans
      tubule measure checked -o measurements
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # A class name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, handler = logging.getLogger("tubule"), _Messages()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    context.call_on_close(lambda: logger.removeHandler(handler))
