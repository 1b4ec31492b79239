"""The options that say how to read label maps, declared once for every command."""

import itertools
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from tubule.errors import InputError
from tubule.geometry.numbering import common_numbering, is_placeholder, numbering_by_name, with_names
from tubule.io.atomic import PathLike
from tubule.io.endings import ending_of, is_dicom
from tubule.io.folders import case_files
from tubule.io.formats import read_segments
from tubule.io.labels import read_labels
from tubule.io.messages import blaming, mention
from tubule.io.names import Names, names_near, read_names
from tubule.volume import Volume

_ENDINGS_WITH_NAMES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".seg.nhdr", ".nhdr", ".dcm")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read label maps.

    Attributes
    ----------
    spacing : sequence of float, optional
        Voxel size in mm along each array axis, for files that have none.
    names : mapping of int to str, optional
        Class names. The path of a file that `read_names` takes will do too.
    priority : sequence of str
        Names of structures, strongest first. An overlap that it does not decide is refused.
    resample : bool
        Move labels that lie on another grid by nearest neighbour.
    """

    spacing: Sequence[float] | None = None
    names: Mapping[int, str] | None = None
    priority: Sequence[str] = ()
    resample: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.names, str | os.PathLike):
            object.__setattr__(self, "names", read_names(self.names))
        if isinstance(self.priority, str):
            object.__setattr__(self, "priority", (self.priority,))

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that `read_labels` and `open_dataset` take."""
        return {name: getattr(self, name) for name in Reading.__dataclass_fields__}

    @property
    def names_file(self) -> Path | None:
        """The file that the names came from. It is an input, which no output may replace."""
        return self.names.file if isinstance(self.names, Names) else None

    def near(self, path: PathLike) -> Self:
        """Unless names were given, take those of a dataset.json near `path`, and say so."""
        if self.names or not (names := names_near(path)):
            return self
        found = replace(self, names=names)
        mention(f"Class names are taken from {found.names_file}.")
        return found

    def for_cohort(self, source: PathLike, maps: Mapping[str, Path]) -> "Reading":
        """Return a reading under which one value is one structure in all `maps`, which lie in `source`.

        Masks and segments are matched by their names, first to the given names or those of a dataset.json near
        `source`, and then to each other. Only file names and headers are read for that.
        """
        reading = self.near(source)
        declared = dict(reading.names or {})
        named = {case: _own_names(path, declared) for case, path in maps.items()}
        shared = common_numbering(dict.fromkeys(named, ()), named, declared)[1]
        if shared == declared:
            return reading
        return _CohortReading(**reading.options, shared=shared)

    @property
    def class_names(self) -> dict[int, str]:
        """The names that hold for every map that is read."""
        return dict(self.names or {})

    def labels(self, path: PathLike) -> Volume:
        """Read a label map, or a folder with one mask per structure."""
        return read_labels(path, **self.options)


@dataclass(frozen=True, kw_only=True)
class _CohortReading(Reading):
    """Gives each named class the value that it has in `shared`."""

    shared: Mapping[int, str]

    @property
    def class_names(self) -> dict[int, str]:
        return dict(self.shared)

    def labels(self, path: PathLike) -> Volume:
        volume = super().labels(path)
        telling = {value: name for value, name in volume.names.items() if not is_placeholder(value, name)}
        matched = with_names(replace(volume, names=telling), self.shared)
        placeholders = {value: volume.names[value] for value in volume.names.keys() - telling.keys()}
        return replace(matched, names=dict(sorted((placeholders | matched.names).items())))


def _own_names(path: Path, declared: Mapping[int, str]) -> dict[int, str]:
    """Return the names of a case's masks or segments, under the values that reading it alone gives them."""
    own: dict[int, str] = {}
    with suppress(InputError), blaming(path):  # Whoever reads a damaged case reports it.
        if path.is_dir():
            own = dict(enumerate(case_files(path), max(declared, default=0) + 1))
        elif is_dicom(path) or ending_of(path) in _ENDINGS_WITH_NAMES:
            segments = read_segments(path)
            fresh = itertools.count(max((segment.value for segment in segments), default=0) + 1)
            for segment in segments:  # Slicer's layers each count from 1.
                own[next(fresh) if segment.value in own else segment.value] = segment.name
    values = numbering_by_name(own, declared)
    return {values[value]: name for value, name in own.items()}
