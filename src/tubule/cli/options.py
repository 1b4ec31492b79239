"""Options that mean the same in several commands."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds several options, in this order."""

    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def take(given: dict[str, Any], *names: str) -> dict[str, Any]:
    """Move some options out of those given."""
    return {name: given.pop(name) for name in names}


def out(meaning: str, **settings: Any) -> Decorator:
    """Return `-o` for one path."""
    return click.option("-o", "--output", "out", type=click.Path(path_type=Path), help=meaning, **settings)


class Numbers(click.ParamType):
    """Two or three numbers in one word, such as `5,1,1` or `5x1x1`."""

    name = "numbers"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[float, ...]:
        try:
            numbers = (
                tuple(map(float, re.split(r"[,x\s]+", value.strip()))) if isinstance(value, str) else value
            )
        except ValueError:
            numbers = ()
        if len(numbers) not in (2, 3):
            self.fail(
                f"{value!r} must be two or three numbers with commas between, such as 5,1,1.", param, ctx
            )
        return numbers


class PointOrClass(Numbers):
    """A point, or else the text that names a class or gives its value."""

    name = "point or class"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        is_point = (
            re.fullmatch(r"\s*[-+.\de]+([,x\s]+[-+.\de]+)+\s*", value) if isinstance(value, str) else True
        )
        return super().convert(value, param, ctx) if is_point else value


spacing = click.option(
    "--spacing",
    type=Numbers(),
    metavar="A,B,C",
    help="Voxel size in mm along each array axis, two in 2D, for files that have none (TIFF: page,row,column).",
)
threads = click.option("--threads", type=click.IntRange(min=1), help="Threads to use.  [default: all cores]")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace files that exist, but never an input.")
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run the cases on a Dask cluster whose workers see the same files, such as tcp://HOST:8786.",
)
memory = click.option(
    "--memory",
    type=click.FloatRange(min=0, min_open=True),
    metavar="GB",
    help="Start no further case while those in progress may need this much.  [default: 4]",
)
classes = click.option(
    "--classes",
    multiple=True,
    metavar="CLASS,...",
    help="Keep these classes, by name or value. A+B or NAME=A+B makes one class of several, and `rest` keeps "
    "all others apart: aorta=1+2,rest.  [default: all]",
)
tracing = together(
    classes,
    click.option("--merge-classes", is_flag=True, help="Trace all classes as one vessel."),
    click.option("--loops/--no-loops", default=True, help="Keep loops, or open each at its narrowest."),
    click.option("--open-faces", is_flag=True, help="Take the volume's faces for cuts, not for walls."),
    click.option(
        "--prune", type=click.FloatRange(min=0), metavar="MM", help="Remove spurs shorter than this."
    ),
    click.option(
        "--root",
        multiple=True,
        type=PointOrClass(),
        metavar="POINT|CLASS",
        help="Start a tree at this point, I,J[,K], or at the proximal end of this class; can be repeated.  "
        "[default: from taper and fork angles]",
    ),
    click.option(
        "--path",
        nargs=2,
        type=Numbers(),
        metavar="POINT POINT",
        help="Keep only the way between two points. Where a loop gives a choice, it takes the thick way.",
    ),
    click.option("--ras", is_flag=True, help="The points are X,Y,Z in RAS mm.  [default: array indices]"),
)
cohort = together(threads, memory, scheduler)
