"""Read the file that says which cases train, validate and test."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from tubule.checks import name_key
from tubule.dataset.case_tables import (
    CaseFinder,
    choose_columns,
    explaining,
    json_entries,
    sheet_of_cases,
    table_entries,
)
from tubule.errors import InputError, check_format
from tubule.io import mention, read_json
from tubule.io.sheets import Row, read_rows

SPLIT_VERSION = 1
PARTS = ("train", "validation", "test")

_PART_OF_WORD = {
    **dict.fromkeys(["train", "training", "tr"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "ts"], "test"),
}
_PART_TITLE = "split|set|subset|part|partition"
_FORMS = """The accepted forms are
  a table under the titles case,split:   scan_1,train
  a column of cases under each of the titles train,validation,test
  JSON of either, the split of an earlier run, or a splits_final.json"""


def read_split(path: Path, names: Collection[str]) -> dict[str, str]:
    """Return the part of each case that a table, our own split file or a splits_final.json lists."""
    find = CaseFinder(names)
    if path.suffix.lower() != ".json":
        rows = read_rows(path)
        with explaining(path, _FORMS):
            return _parts(_split_of_table(path, rows, find))
    data = read_json(path)
    if isinstance(data, list) and data and isinstance(data[0], dict):
        if len(data) > 1:
            mention(f"Of the {len(data)} folds in {path}, the first is used.")
        data = data[0]
    if isinstance(data, dict):
        if "format_version" in data:
            check_format(data, SPLIT_VERSION, path)
        data = {key: item for key, item in data.items() if key not in ("format_version", "seed") or find(key)}
    with explaining(path, _FORMS):
        return _parts(json_entries(data, find))


def _split_of_table(path: Path, rows: list[Row], find: CaseFinder) -> Iterator[tuple[str, str]]:
    if any(map(_has_only_parts, rows)):  # They are the titles of a column each.
        sheet = sheet_of_cases(rows, "|".join(_PART_OF_WORD), find)
        for line, cells in sheet.rows:
            for cell, part in zip(cells, sheet.titles, strict=True):
                if cell:
                    yield find.require(cell, line), part
        sheet.mention_unused(path, range(len(sheet.titles)))
    else:
        sheet = sheet_of_cases(rows, _PART_TITLE, find)
        cases, column = choose_columns(sheet, _PART_TITLE, "parts", find)
        yield from table_entries(sheet, cases, column, find)
        sheet.mention_unused(path, [*cases, column])


def _has_only_parts(row: Row) -> bool:
    return len(row.cells) > 1 and all(name_key(cell) in _PART_OF_WORD for cell in row.cells)


def _parts(entries: Iterable[tuple[str, str]]) -> dict[str, str]:
    parts: dict[str, str] = {}
    for name, word in entries:
        if (part := _PART_OF_WORD.get(name_key(word))) is None:
            raise InputError(f"it puts '{name}' in '{word}', but the parts are train, validation and test.")
        if parts.setdefault(name, part) != part:
            raise InputError(
                f"the case '{name}' is a duplicate: it is in both {parts[name]} and {part}. Keep one."
            )
    return parts
