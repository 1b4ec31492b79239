"""Read the file that says which cases belong together."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from tubule.dataset.case_tables import (
    CaseFinder,
    choose_columns,
    explaining,
    json_entries,
    sheet_of_cases,
    table_entries,
)
from tubule.errors import InputError
from tubule.io import read_json
from tubule.io.sheets import Row, Sheet, read_rows

_GROUP_TITLE = "(group|patient|subject|participant) ?(id)?"
_FORMS = """The accepted forms are
  a table under the titles case,group, with a group in every row:   scan_1,patient_a
  a table under the titles patient,scan1,scan2:   patient_a,scan_1,scan_2
  JSON:   {"patient_a": ["scan_1", "scan_2"]}"""


def read_groups(path: Path, names: Collection[str]) -> list[list[str]]:
    """Return the groups of a table of cases and groups, or of JSON."""
    find = CaseFinder(names)
    is_json = path.suffix.lower() == ".json"
    data = read_json(path) if is_json else read_rows(path)
    with explaining(path, _FORMS):
        if not is_json:
            groups = _groups_of_table(path, data, find)
        elif isinstance(data, list) and all(isinstance(group, list) for group in data):
            groups = [[find.require(cell) for cell in group] for group in data]
        else:
            groups = _by_label(json_entries(data, find))
        if all(len(set(group)) < 2 for group in groups) and set(names).difference(*groups):
            raise InputError("it keeps no two cases together and leaves some out, so it is not understood.")
    return groups


def _groups_of_table(path: Path, rows: list[Row], find: CaseFinder) -> list[list[str]]:
    sheet = sheet_of_cases(rows, _GROUP_TITLE, find)
    cases, group = choose_columns(sheet, _GROUP_TITLE, "groups", find)
    groups = _by_label(table_entries(sheet, cases, group, find))
    _refuse_other_cases(sheet, cases, group, find)
    sheet.mention_unused(path, [*cases, group])
    return groups


def _refuse_other_cases(sheet: Sheet, cases: list[int], group: int, find: CaseFinder) -> None:
    """A further column of cases, such as a follow-up beside each scan, would be lost and so could leak."""
    own = [find(cell) for cell in sheet.columns[cases[0]]]
    for at, cells in enumerate(sheet.columns):
        if at in cases or at in sheet.titled(_GROUP_TITLE):
            continue
        # A number in a spare column may as well be an age.
        named = [find(cell) for cell in cells if at == group or not cell.isdigit()]
        if any(named) and named != own:
            raise InputError(f"{sheet.label(at)} names cases too, but its title does not say so.")


def _by_label(entries: Iterable[tuple[str, str]]) -> list[list[str]]:
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, label in entries:
        if not (key := _words_and_numbers(label)):  # Merged cells are saved as one full cell and empty ones.
            raise InputError(
                f"the case '{name}' has no group: it may be alone, or belong with the one above."
            )
        groups.setdefault(key, []).append(name)
    return list(groups.values())


def _words_and_numbers(label: str) -> tuple[str, ...]:
    """Joining two groups is safe and parting one is not, so little of a name counts: "P1" is "p-01."."""
    text = unicodedata.normalize("NFKC", label).casefold()
    text = re.sub(r"(?<=\d)[.,]0+$", "", text)  # A spreadsheet may write 7 as 7.0.
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", text))
