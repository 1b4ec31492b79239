"""From an input file to the labels that a reviewer is shown first."""

import hashlib
import math
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tubule import io
from tubule._kernels.lazy import lazy
from tubule.checks import are_binary_masks
from tubule.errors import InputError, check_format
from tubule.findings.differences import Patch
from tubule.foreground import Foreground
from tubule.geometry.numbering import is_placeholder, numbering_by_name, renumbered, with_names
from tubule.jobs.review.class_table import ClassTable
from tubule.refining import UNNAMED, Atlas, assess, changes, refine
from tubule.refining.storage import changes_path
from tubule.reviewing.hints import Likeliest
from tubule.volume import Volume
from tubule.wording import class_name, some_of

MAX_FOREGROUND = 20_000_000
"""A browser cannot draw more."""
_SAMPLED, _STRAY_MASKS = 10, 0.2
"""A cohort counts as named if, of so many cases, at most this share are binary."""


@dataclass(frozen=True, eq=False)
class Start:
    """A case's first labels in the review's class values, and what is known about them."""

    volume: Volume
    unrefined: Foreground | None = None
    doubts: list[dict[str, Any]] = field(default_factory=list)
    expected_dice: float | None = None
    note: str | None = None
    likeliest: Likeliest | None = None


@dataclass(frozen=True, eq=False)
class Preparer:
    """Reads inputs, and names or refines them if there is an atlas. `bare` is as in `tubule.refine`."""

    reading: io.Reading
    table: ClassTable
    atlas: Atlas | None
    bare: bool | None
    cohort: list[Path]

    def read(self, path: Path) -> Volume:
        """Read an input as it is."""
        volume = self.reading.labels(path)
        if volume.foreground.count > MAX_FOREGROUND:
            raise InputError(
                f"{path}: it has {volume.foreground.count:,} labelled voxels, past the limit of "
                f"{MAX_FOREGROUND:,} for a review. Crop it."
            )
        return volume

    def prepare(self, path: Path, volume: Volume) -> Start:
        """Return the start of the case that was read from `path`."""
        bare = self._is_bare(volume)
        if bare:
            value = int(volume.foreground.values.max(initial=1))
            start = self._adopted(
                Start(Volume(volume.foreground.relabelled(value), volume.grid, {value: UNNAMED}))
            )
        else:
            start = self._adopted(_as_recorded(path, volume))
        if self.atlas is None or not volume.foreground.count:
            return start
        try:
            return self._refined(start, self.atlas, bare=bare)
        except InputError as error:
            return replace(start, note=f"The atlas was not used: {error}")

    def _is_bare(self, volume: Volume) -> bool:
        if self.bare is not None or not volume.foreground.count:
            return bool(self.bare)
        names = [value for value, name in volume.names.items() if not is_placeholder(value, name)]
        has_one_class = names == volume.foreground.classes.tolist()
        is_mask = are_binary_masks([volume.foreground.classes.tolist()])
        if is_mask and not has_one_class and volume.foreground.classes[0] in volume.names:
            return not self._is_cohort_named  # A view may show the first class alone.
        return is_mask and (self.atlas is not None or not has_one_class)

    @lazy
    def _is_cohort_named(self) -> bool:
        """Whether nearly all of a sample of the cases are more than binary masks."""
        sample = self.cohort[:: math.ceil(len(self.cohort) / _SAMPLED)]
        masks = 0
        for path in sample:
            with suppress(InputError):
                masks += are_binary_masks([self.read(path).foreground.classes.tolist()])
            if masks > _STRAY_MASKS * len(sample):
                return False
        return True

    def _refined(self, start: Start, atlas: Atlas, *, bare: bool) -> Start:
        given = replace(start.volume, names={}) if bare else with_names(start.volume, atlas.names)
        known = [
            *atlas.classes,
            *atlas.solid,
            *(value for value, name in given.names.items() if name == UNNAMED),
        ]
        if bare or np.isin(given.foreground.classes, known).all():
            refined = refine(given, atlas, bare=bare, warn=False)
        else:  # As an atlas of the first few cases often does, it lacks some class.
            refined = assess(given, atlas)
            lacking = [
                class_name(value, given.names) for value in np.setdiff1d(given.foreground.classes, known)
            ]
            refined = replace(
                refined, message=f"Not refined, since the atlas does not know {some_of(lacking, 3)}."
            )
        doubts = [asdict(place) for place in refined.doubts]
        result = Start(refined, None, doubts, refined.expected_dice, refined.message, refined.likeliest)
        unrefined = None if bare else start.unrefined or start.volume.foreground
        return replace(self._adopted(result), unrefined=unrefined)

    def _adopted(self, start: Start) -> Start:
        """Give a start the table's class values."""
        maps = [start.volume.foreground, *([start.unrefined] if start.unrefined else [])]
        present = [value for labels in maps for value in labels.classes.tolist()]
        values = self.table.adopt(start.volume.names, present)
        labels, *unrefined = (renumbered(one, values) for one in maps)

        def likeliest(voxels: np.ndarray, count: int) -> list[tuple[int, float]]:
            assert start.likeliest
            return [(values.get(own, own), chance) for own, chance in start.likeliest(voxels, count)]

        return replace(
            start,
            volume=Volume(labels, start.volume.grid, self.table.named),
            unrefined=next(iter(unrefined), None),
            doubts=[_translated(doubt, values) for doubt in start.doubts],
            likeliest=start.likeliest and likeliest,
        )


def outline_digest(labels: Foreground) -> str:
    """Return what tells one input from another of the same name, however each is stored or numbered."""
    return hashlib.sha256(
        repr(labels.shape).encode() + labels.merged().runs.astype("<i4").tobytes()
    ).hexdigest()


def _as_recorded(path: Path, volume: Volume) -> Start:
    """Add what `predict` or `refine` wrote beside a label map, unless that is missing or of other labels."""
    with suppress(InputError, KeyError, TypeError, ValueError):
        record = check_format(io.read_json(changes_path(path)), changes.FORMAT, path)
        # The record has the file's own values, which reading may have changed to suit the cohort.
        values = numbering_by_name({int(key): name for key, name in record["names"].items()}, volume.names)
        doubts = [_translated(doubt, values) for doubt in record["doubts"]]
        start = Start(volume, None, doubts, record.get("expected_dice"), record["message"])
        if not record.get("patch"):
            return start
        patch = Patch(
            *(renumbered(side, values) for side in Patch.from_text(record["patch"], volume.grid.shape))
        )
        if unrefined := patch.undone(volume.foreground):
            return replace(start, unrefined=unrefined)
    return Start(volume)


def _translated(doubt: dict[str, Any], values: dict[int, int]) -> dict[str, Any]:
    """Keep what the page shows of a doubt, in other class values."""
    classes = {key: values.get(doubt[key], doubt[key]) for key in ("label", "other_label")}
    return {
        "voxel": doubt["voxel"],
        **classes,
        "confidence": doubt["confidence"],
        "reason": doubt.get("reason"),
    }
