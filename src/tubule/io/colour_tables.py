"""Classes' colours as users have chosen them, and the tables in which Slicer and ITK-SNAP take them."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from tubule.checks import name_key
from tubule.colours import colour_bytes, css_colour
from tubule.io.colour_labels import painted_colour
from tubule.io.endings import ending_of, is_dicom, surface_ending
from tubule.io.formats import read_segments
from tubule.io.messages import blaming
from tubule.io.text_input import read_text
from tubule.io.text_output import write_text
from tubule.wording import class_name

_RGB = r"(?P<rgb>(?:\s+\d+){3})"
_ITK_SNAP_LINE = re.compile(rf'\s*\d+{_RGB}(?:\s+[\d.,]+){{3}}\s+"(?P<name>.*)"\s*')
_SLICER_LINE = re.compile(rf"\s*\d+\s+(?P<name>\S+){_RGB}\s+\d+\s*")
_MOST_VALUE = 2**16 - 1
"""ITK-SNAP holds no higher class, and Slicer makes a row for each value up to the highest."""


def read_colours(files: Iterable[Path | None], names: Mapping[int, str]) -> dict[int, str]:
    """Return the CSS colour of each named class that some of the files have one for. The last file wins.

    They are label maps or tables of names. Colours go by name, since values change as a cohort is matched.
    """
    found = {
        name_key(name): colour for file in files if file and names for name, colour in _named_colours(file)
    }
    colours = {value: found.get(name_key(name)) or painted_colour(name) for value, name in names.items()}
    return {value: colour for value, colour in colours.items() if colour}


def _named_colours(path: Path) -> list[tuple[str, str]]:
    if is_dicom(path) or (path.is_file() and ending_of(path)):
        with blaming(path):
            segments = read_segments(path)
        return [(segment.name, segment.colour) for segment in segments if segment.colour]
    if path.is_dir() or surface_ending(path):
        return []
    lines = (
        _ITK_SNAP_LINE.fullmatch(line) or _SLICER_LINE.fullmatch(line)
        for line in read_text(path).splitlines()
    )
    return [
        (line["name"], css_colour(int(part) / 255 for part in line["rgb"].split())) for line in lines if line
    ]


def write_colour_table(
    path: Path, classes: Iterable[int], names: Mapping[int, str], colours: Mapping[int, str]
) -> None:
    """Write Slicer's colour table if `path` ends in .ctbl, and ITK-SNAP's label descriptions otherwise."""
    rows = [
        (value, class_name(value, names).split(), " ".join(map(str, colour_bytes(value, colours))))
        for value in classes
        if value <= _MOST_VALUE
    ]
    if path.suffix == ".ctbl":
        lines = ["# Color table file: value name R G B A", "0 Background 0 0 0 0"]
        lines += [f"{value} {'_'.join(words)} {rgb} 255" for value, words, rgb in rows]
    else:
        lines = [
            "# ITK-SnAP Label Description File: IDX R G B A VIS MSH LABEL",
            '0 0 0 0 0 0 0 "Clear Label"',
        ]
        for value, words, rgb in rows:
            name = " ".join(words).replace('"', "'")
            lines.append(f'{value} {rgb} 1 1 1 "{name}"')
    write_text(path, "\n".join(lines) + "\n")
