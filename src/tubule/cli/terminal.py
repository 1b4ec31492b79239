"""Tables on standard output and progress on standard error. Users' text stays text in both."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from tubule.execution.stages import duration

_FIRST_LINE_SECONDS, _MOST_SILENT_SECONDS = 5.0, 60.0
_displays: list[Progress] = []
"""The one that is open, if any. A terminal can show only one, so nested stages share it."""
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the control characters that could steer a terminal, apart from line breaks."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> None:
    """Print a table whose first `text_columns` columns are aligned left, and the others right."""
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(printable(title)), justify="left" if index < text_columns else "right")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=10_000).print(table)  # Wide enough that no cell is ever cut.


@contextmanager
def progress(description: str, total: int, *, say_end: bool = False) -> Iterator[Callable[[], None]]:
    """Show a stage with its time left, and yield the function that advances it. Stages may be nested.

    A terminal gets a bar. A pipe gets a line now and then, and with `say_end` one when the stage is done.
    """
    console = Console(stderr=True)
    description = printable(description)
    with (
        _bar(console, description, total)
        if console.is_terminal
        else _lines(description, total, say_end) as advance
    ):
        yield advance


@contextmanager
def _bar(console: Console, description: str, total: int) -> Iterator[Callable[[], None]]:
    with ExitStack() as stack:
        if not _displays:
            title = TextColumn("{task.description}", markup=False)
            columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
            _displays.append(stack.enter_context(Progress(*columns, console=console, transient=True)))
            stack.callback(_displays.clear)
        task = _displays[0].add_task(description, total=total)
        stack.callback(_displays[0].remove_task, task)
        yield partial(_displays[0].advance, task)


@contextmanager
def _lines(description: str, total: int, say_end: bool) -> Iterator[Callable[[], None]]:
    start, done, due = monotonic(), 0, _FIRST_LINE_SECONDS

    def advance() -> None:
        nonlocal done, due
        done, taken = done + 1, monotonic() - start
        if taken >= due and done < total:
            due = taken + min(taken, _MOST_SILENT_SECONDS)
            left = duration(taken * (total - done) / done)
            print(f"{description}: {done:,} of {total:,}, about {left} left.", file=sys.stderr, flush=True)

    yield advance
    if say_end:
        print(f"{description}: {done:,} of {total:,} in {duration(monotonic() - start)}.", file=sys.stderr)
