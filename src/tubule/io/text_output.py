"""Write JSON, CSV and other text, atomically. Users' text stays text."""

import csv
import dataclasses
import io
import json
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from tubule.io.atomic import PathLike, replacing

_HARMLESS = {float, int, type(None)}
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NOT_IN_FILE_NAME = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]|^[. ]|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode(errors="backslashreplace"))


def json_text(data: Any) -> str:
    """Return valid JSON: an undefined number is null, and an infinite one the string "inf" or "-inf".

    >>> json_text(np.array([1.5, np.nan, np.inf])).split()
    ['[', '1.5,', 'null,', '"inf"', ']']
    """
    return json.dumps(_plain(data), indent=2, allow_nan=False)


def write_json(path: PathLike, data: Any) -> None:
    """Write `json_text(data)`, whole or not at all."""
    write_text(path, json_text(data) + "\n")


def csv_text(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Return a table in which text that a spreadsheet would run as a formula has an apostrophe in front.

    >>> csv_text(["name", "x"], [["=1+1", -2.5]]).split()
    ['name,x', "'=1+1,-2.5"]
    """
    text = io.StringIO()
    guarded = (
        [cell if type(cell) in _HARMLESS else _cell(cell) for cell in row] for row in chain([header], rows)
    )
    csv.writer(text).writerows(guarded)
    return text.getvalue()


def write_csv(path: PathLike, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Write `csv_text(header, rows)`, whole or not at all."""
    text = csv_text(header, rows)
    write_text(path, text if text.isascii() else "\ufeff" + text)  # Excel needs the mark to show accents.


def xml_text(text: str) -> str:
    """Replace the characters that no XML document may hold. The XML writer escapes the rest."""
    return _NOT_XML.sub("\ufffd", text)


def safe_name(text: str) -> str:
    """Return `text` as a single, visible file name that is valid on every system.

    >>> safe_name("../left ICA")
    '_._left ICA'
    """
    name = _NOT_IN_FILE_NAME.sub("_", text) or "_"
    return "_" + name if _WINDOWS_DEVICE.match(name) else name


def _cell(value: object) -> object:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str):
        return value
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
    parts = value.split(";")
    return ";".join(
        "'" + part if _FORMULA.match(part) and not _NUMBER.fullmatch(part) else part for part in parts
    )


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return os.fspath(value) if isinstance(value, os.PathLike) else value
