"""The parts of a page. They hold plain text, which the templates escape."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Text:
    """A paragraph. One that `is_answer` stands out."""

    text: str
    is_answer: bool = False


@dataclass(frozen=True)
class Facts:
    """A few headline figures by their titles, some with a line below."""

    values: Mapping[str, str]
    notes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Cell:
    """Text with the `colour` of its class, a link to its `case` in the viewer, or a `shade` from 0 to 1."""

    text: str
    colour: str | None = None
    case: str | None = None
    shade: float | None = None


@dataclass(frozen=True)
class Table:
    """Rows that the reader can sort: as text in the first `text_columns` columns, and else as numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    text_columns: int = 1
    title: str = ""


@dataclass(frozen=True)
class Interval:
    """A mean between two ends, which may be NaN. One that is not `clear` gets a hollow dot."""

    label: str | Cell
    text: str
    mean: float
    low: float = math.nan
    high: float = math.nan
    clear: bool = True


@dataclass(frozen=True)
class Intervals:
    """A dot and a line for each row, on one axis that holds zero and `reach`."""

    title: str
    rows: Sequence[Interval]
    reach: float = 0.0

    @property
    def ticks(self) -> list[float]:
        """Round numbers, of which the first and the last are the ends of the axis."""
        ends = [end for row in self.rows for end in (row.mean, row.low, row.high) if math.isfinite(end)]
        low, high = min([0, *ends]), max([self.reach, *ends])
        least = (high - low) / 4 if high - low > 1e-3 else 1
        power = 10.0 ** math.floor(math.log10(least))
        step = next(size * power for size in (1, 2, 2.5, 5, 10) if size * power >= least)
        first = math.floor(low / step)
        return [step * index for index in range(first, max(math.ceil(high / step), first + 1) + 1)]


@dataclass(frozen=True)
class Outlines:
    """Boxes around one centre, by name, seen along each axis at one scale. Sides are in `unit`."""

    axes: Sequence[str]
    boxes: Mapping[str, Sequence[float]]
    unit: str
    caption: str


@dataclass(frozen=True)
class Figure:
    """An encoded picture, such as "image/png", with a caption."""

    data: bytes
    media_type: str
    caption: str = ""

    @property
    def url(self) -> str:
        """The picture itself as a URL, so that the page needs no other file."""
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"


@dataclass(frozen=True)
class Viewer:
    """Cases to turn and zoom. Each is what `scenes.scene` returns, and all have the same methods."""

    scenes: Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Explorer:
    """Measured cases to search and draw.

    Attributes
    ----------
    columns : mapping
        For each table, by its key: its `title` and the columns that it shows.
    rows : str
        Those of all tables, packed.
    cases : mapping
        What is drawn of each case, by its name.
    without_script : Table
        The worst lesions, for a browser that runs no script.
    """

    columns: Mapping[str, Mapping[str, Any]]
    rows: str
    cases: Mapping[str, Mapping[str, Any]]
    without_script: Table


@dataclass(frozen=True)
class Gallery:
    """Blocks side by side, as many in a row as fit."""

    blocks: Sequence["Block"]


Block = Text | Facts | Table | Intervals | Outlines | Figure | Viewer | Explorer | Gallery
"""The template has a macro for each, named after its class."""


@dataclass(frozen=True)
class Section:
    """A heading, which may be empty, and what stands under it."""

    title: str
    blocks: Sequence[Block]
