"""Tables as spreadsheets save them. A column's meaning is never guessed where two readings are possible."""

import csv
import io
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from tubule.checks import name_key
from tubule.errors import InputError
from tubule.io.atomic import PathLike
from tubule.io.messages import blaming, mention
from tubule.io.text_input import read_text
from tubule.wording import some_of

_NO_DATA = re.compile(
    r"sep=|#(?!\d|[0-9a-fA-F]{6}$|N/A|[A-Z/0]+[!?])"
)  # Colours and Excel's errors are data.
_SEPARATORS = "\t;,|"


class Row(NamedTuple):
    """The cells of a line that is not empty, without the space around them."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """Rows of one width, the titles of their columns as `name_key`s or empty, and the lines above those."""

    titles: list[str]
    rows: list[Row]
    heading: list[Row]

    @classmethod
    def of(cls, rows: list[Row], title: str, is_entry: Callable[[Row], bool]) -> "Sheet":
        """Find the titles above the first entry: in the row with most cells that match the pattern `title`.

        Where no cell does, the rows above count as entries, since a mistyped entry looks like a title.
        """
        above = list(takewhile(lambda row: not is_entry(row), rows))

        def known(row: Row) -> int:
            return sum(bool(re.fullmatch(title, name_key(cell))) for cell in row.cells)

        titles: list[str] = []
        heading, body = [], rows
        if any(map(known, above)):
            at = above.index(max(above, key=lambda row: (known(row), len(row.cells))))
            titles = list(map(name_key, rows[at].cells))
            heading = rows[:at]
            body = rows[at + 1 :]
        # Tables that were pasted together repeat their titles.
        body = [row for row in body if list(map(name_key, row.cells)) != titles]
        width = max([len(titles), *(len(row.cells) for row in body)])
        return cls(
            _padded(titles, width), [Row(line, _padded(cells, width)) for line, cells in body], heading
        )

    @cached_property
    def columns(self) -> list[list[str]]:
        """The cells of each column."""
        return [[row.cells[at] for row in self.rows] for at in range(len(self.titles))]

    def titled(self, pattern: str) -> list[int]:
        """Return the columns whose title matches."""
        return [at for at, title in enumerate(self.titles) if re.fullmatch(pattern, title)]

    def column(
        self, meaning: str, titles: Sequence[str], read: Callable[[str], object], taken: Collection[int] = ()
    ) -> int:
        """Return the one column that can hold `meaning`, as shows in `read` giving something for a cell of it.

        Columns whose title matches an earlier of the patterns in `titles` come first, and any other last.
        """
        values = {at: tuple(map(read, cells)) for at, cells in enumerate(self.columns) if at not in taken}
        able = [at for at, cells in values.items() if any(cell is not None for cell in cells)]
        for pattern in (*titles, ".+", ""):  # Beside titled columns, one without is a data frame's index.
            found = [at for at in able if re.fullmatch(pattern, self.titles[at])]
            if len({values[at] for at in found}) > 1:
                raise InputError(f"{' and '.join(map(self.label, found))} could each hold the {meaning}.")
            if found:
                return found[0]
        raise InputError(f"no column holds the {meaning}.")

    def label(self, column: int) -> str:
        """Name a column in a message."""
        title = self.titles[column]
        return f"column {column + 1} ('{title}')" if title else f"column {column + 1}"

    def mention_unused(self, path: PathLike, used: Collection[int]) -> None:
        """Name the cells that play no part."""
        unused = [f"line {row.line} ('{row.cells[0]}')" for row in self.heading]
        unused += [self.label(at) for at, cells in enumerate(self.columns) if at not in used and any(cells)]
        if unused:
            mention(f"Not used in {path}: {some_of(unused)}.")


def read_rows(path: PathLike) -> list[Row]:
    """Read a table whose cells are parted by commas, semicolons, tabs or bars, or else by spaces."""
    text = read_text(path)
    with blaming(path):
        rows = max((_parse(text, separator) for separator in _SEPARATORS), key=_parted)
        if _parted(rows) < len(rows) / 2 or not rows:
            rows = max(rows, _parse(text.replace("\t", " "), " "), key=_parted)
    return rows


def _parted(rows: list[Row]) -> int:
    """Count the rows that have more than one cell."""
    return sum(len(row.cells) > 1 for row in rows)


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def _parse(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = []
    for cells in reader:
        cells = [_unguarded(cell.replace("\xa0", " ").strip(" \t\r\n\u200b\ufeff")) for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not _NO_DATA.match(cells[0]):
            rows.append(Row(reader.line_num, cells))
    return rows


def _unguarded(cell: str) -> str:
    """Undo the ways of keeping a spreadsheet from converting a cell: `="007"` and `'007`."""
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell[1:] if cell.startswith("'") and not cell.endswith("'") else cell
