"""What files of groups and of splits share: cells that name cases, each with a label beside it."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tubule.checks import name_key
from tubule.errors import InputError
from tubule.io import ending_of
from tubule.io.sheets import Row, Sheet

_CASE_TITLE = "(case|scan|image|file) ?(id|name)?"
_NUMBERED_TITLE = r"(case|scan|image|file) ?\d+"
_VAGUE_TITLE = "name|id"


class CaseFinder:
    """Finds the case that a cell means, even with its file ending or without its leading zeros."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._loosely: dict[str, list[str]] = {}
        for name in names:
            self._loosely.setdefault(self._loose(name), []).append(name)

    @staticmethod
    def _loose(name: str) -> str:
        return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", name_key(name.removesuffix("_0000")))

    def __call__(self, cell: object) -> str | None:
        text = str(cell)
        if text in self._names:
            return text
        file = re.split(r"[/\\]", text.strip())[-1]
        stem = file[: len(file) - len(ending_of(file) or "")]
        similar = [stem] if stem in self._names else self._loosely.get(self._loose(stem), [])
        return similar[0] if len(similar) == 1 else None

    def require(self, cell: object, line: int | None = None) -> str:
        """Return the case, or refuse the cell."""
        if (name := self(cell)) is None:
            place = f"line {line} names" if line else "it names"
            raise InputError(f"{place} '{cell}', which is neither a case of the data set nor a known title.")
        return name


@contextmanager
def explaining(path: Path, forms: str) -> Iterator[None]:
    """Name the file in each error, and show the forms that are accepted."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error} {forms}") from None


def sheet_of_cases(rows: list[Row], label_title: str, find: CaseFinder) -> Sheet:
    """Tell the entries from the titles, which are those of a column of cases or match `label_title`."""
    if not any(find(cell) for row in rows for cell in row.cells):
        raise InputError("it names no case of the data set.")
    titles = f"{_CASE_TITLE}|{_VAGUE_TITLE}|{label_title}"
    return Sheet.of(rows, titles, lambda row: any(map(find, row.cells)))


def choose_columns(sheet: Sheet, label_title: str, meaning: str, find: CaseFinder) -> tuple[list[int], int]:
    """Return the columns of cases and that of their labels, by their titles.

    A table of two columns needs no titles.
    """
    numbered = sheet.titled(_NUMBERED_TITLE)
    cases = numbered or sheet.titled(_CASE_TITLE)[:1] or sheet.titled(_VAGUE_TITLE)[:1]
    labels = sheet.titled(label_title)
    filled = [at for at, cells in enumerate(sheet.columns) if any(cells)]
    if len(filled) == 2:
        cases = cases or [at for at in filled if at not in labels and any(map(find, sheet.columns[at]))][:1]
        labels = labels or [at for at in filled if at not in cases][:1]
    if len(labels) > 1:
        raise InputError(f"{' and '.join(map(sheet.label, labels))} could each hold the {meaning}.")
    if not (cases and labels):
        lacking = meaning if cases else "cases"
        raise InputError(f"no title says which column holds the {lacking}.")
    return cases, labels[0]


def table_entries(sheet: Sheet, cases: list[int], label: int, find: CaseFinder) -> Iterator[tuple[str, str]]:
    """Yield (case, label). Of several columns of cases, some may be empty in a row."""
    for line, cells in sheet.rows:
        for at in cases:
            if cells[at] or len(cases) == 1:
                yield find.require(cells[at], line), cells[label]


def json_entries(data: Any, find: CaseFinder) -> Iterator[tuple[str, str]]:
    """Yield (case, label) from `{case: label}` or `{label: [cases]}`."""
    if not isinstance(data, dict) or not data:
        raise InputError("it holds no object that names cases.")
    for key, item in data.items():
        if isinstance(item, list):
            yield from ((find.require(cell), key) for cell in item)
        else:
            yield find.require(key), "" if item is None else str(item)
