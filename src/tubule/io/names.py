"""Class names from dataset.json, Slicer, ITK-SNAP and tables."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from tubule.errors import InputError
from tubule.io.atomic import PathLike
from tubule.io.endings import ending_of, is_dicom
from tubule.io.labels import read_labels
from tubule.io.messages import blaming, mention
from tubule.io.sheets import Row, Sheet, read_rows
from tubule.io.text_input import read_json, read_text

_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d\d?)?")
_ITK_SNAP_LINE = re.compile(r'\s*(\d+)(?:\s+[\d.,]+){6}\s+"(.*)"\s*')
_SLICER_LINE = re.compile(r"\s*(\d+)\s+(\S+)(?:\s+\d+){4}\s*")
_VALUE_TITLES = ("(label |class )?value|labelvalue", "(label|class)( id)?", "id|index|number|no|nr")
_NAME_TITLES = ("((class|label|structure|segment) ?)?name", "structure|segment|label|class")
_FORM = "Give lines such as 1,artery, under the titles value,name."


class Names(dict[int, str]):
    """Class names by value, which remember the `file` that they came from."""

    def __init__(self, names: Any = (), file: Path | None = None) -> None:
        super().__init__(names)
        self.file = file


@dataclass(frozen=True)
class Declared:
    """What a dataset.json declares: plain classes, the value to ignore, regions and channels."""

    names: dict[int, str] = field(default_factory=dict)
    ignore: int | None = None
    regions: dict[str, tuple[int, ...]] = field(default_factory=dict)
    channel_names: tuple[str, ...] = ()


def read_names(path: PathLike) -> dict[int, str]:
    """Read class names, without the background's.

    The file is a dataset.json, a Slicer segmentation or colour table, an ITK-SNAP label file, or a table with
    a column of values and one of names.
    """
    if ending_of(path) or is_dicom(Path(path)):
        names = read_labels(path).names
    elif Path(path).suffix.lower() == ".json":
        names = read_declared(path).names
    else:
        lines = [line for line in read_text(path).splitlines() if line.strip() and line.lstrip()[0] != "#"]
        matches = [_ITK_SNAP_LINE.fullmatch(line) or _SLICER_LINE.fullmatch(line) for line in lines]
        rows = [] if all(matches) else read_rows(path)
        with blaming(path):
            names = _collect(
                _table_entries(path, rows) if rows else [(int(m[1]), m[2]) for m in matches if m]
            )
    if not names:
        raise InputError(f"{path}: it names no classes. {_FORM}")
    return Names(names, Path(path))


def declaration_near(path: PathLike) -> Path | None:
    """Return the dataset.json that lies in the folder of `path`, or just above it."""
    folder = Path(path).absolute() if Path(path).is_dir() else Path(path).absolute().parent
    return next(filter(Path.is_file, [folder / "dataset.json", folder.parent / "dataset.json"]), None)


def names_near(path: PathLike) -> dict[int, str]:
    """Return the class names of the data set that a file or folder belongs to, if it has any."""
    file = declaration_near(path)
    return Names(read_declared(file).names, file) if file else {}


def read_declared(path: PathLike) -> Declared:
    """Read a dataset.json of nnU-Net 2 or 1, or a plain JSON object of values and names."""
    data = read_json(path)
    with blaming(path):
        labels = data.get("labels", data) if isinstance(data, dict) else None
        if not isinstance(labels, dict):
            raise InputError('it must hold "labels": {"background": 0, "artery": 1, ...}.')
        if labels is data and not all(
            _whole(key) is not None or _whole(item) is not None for key, item in data.items()
        ):
            labels = {}  # Some other description of the data set.
        entries, regions, ignore = [], {}, None
        for key, item in labels.items():
            name, stated = (item, key) if isinstance(item, str) and _whole(key) is not None else (key, item)
            values = [_whole(value) for value in (stated if isinstance(stated, list) else [stated])]
            if not values or None in values:
                raise InputError(
                    f"the label '{name}' has the value {stated!r}, but it must be a whole number."
                )
            if len(values) > 1:
                regions[name] = tuple(value for value in values if value is not None)
            elif name == "ignore":
                ignore = values[0]
            else:
                entries.append((values[0] or 0, name))
        channels = data.get("channel_names", data.get("modality", {}))
        keys = sorted(channels, key=lambda key: _whole(key) or 0) if isinstance(channels, dict) else []
        return Declared(_collect(entries), ignore, regions, tuple(str(channels[key]) for key in keys))


def _whole(value: Any) -> int | None:
    text = str(value).strip()
    number = Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else -1
    return int(number) if 0 <= number < 2**63 and number == int(number) else None


def _collect(entries: Iterable[tuple[int, str]]) -> dict[int, str]:
    names: dict[int, str] = {}
    for value, name in entries:
        if value and names.setdefault(value, name) != name:
            raise InputError(f"the value {value} is named both '{names[value]}' and '{name}'. Keep one.")
    return dict(sorted(names.items()))


def _table_entries(path: PathLike, rows: list[Row]) -> Iterable[tuple[int, str]]:
    known = "|".join(_VALUE_TITLES + _NAME_TITLES)
    sheet = Sheet.of(rows, known, _is_entry)
    if not any(sheet.titles):  # Titles in other words or languages.
        sheet = Sheet.of(rows, r"[^\W\d].*", _is_entry)
    if not any(map(_is_entry, sheet.rows)):
        return
    try:
        values = sheet.column("values", _VALUE_TITLES, lambda cell: cell if _NUMBER.fullmatch(cell) else None)
        names = sheet.column("names", _NAME_TITLES, _word, [values])
    except InputError as error:
        raise InputError(f"{error} {_FORM}") from None
    if any(sheet.titles) and not re.fullmatch(r"\D{2,}|#|", sheet.titles[values]):
        raise InputError(f"'{sheet.titles[values]}' is neither a title nor a whole number. {_FORM}")
    for line, cells in sheet.rows:
        if (number := _whole(cells[values])) is None or not cells[names]:
            raise InputError(f"line {line} is '{','.join(cells)}', but must give a whole number and a name.")
        yield number, cells[names]
    if any(sheet.titles) and not re.fullmatch(known, sheet.titles[values]):
        mention(f"In {path}, '{sheet.titles[values]}' and '{sheet.titles[names]}' are taken for titles.")
    sheet.mention_unused(path, (values, names))


def _is_entry(row: Row) -> bool:
    return any(map(_NUMBER.fullmatch, row.cells)) and any(map(_word, row.cells))


def _word(cell: str) -> str | None:
    return cell if cell and not _NUMBER.fullmatch(cell) else None
