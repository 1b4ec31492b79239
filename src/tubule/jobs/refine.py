"""`tubule refine`: name and clean a label map, or each one in a folder."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tubule import io
from tubule.errors import InputError, concerning
from tubule.execution.memory import reserve
from tubule.execution.stages import Progress, silent
from tubule.execution.workers import Workers
from tubule.io.atomic import PathLike
from tubule.io.probabilities import find_probabilities, read_probabilities
from tubule.probabilities import Probabilities
from tubule.refining import Atlas, Refined, refine
from tubule.refining.changes import FORMAT
from tubule.refining.islands import IslandLimits, Limit, remove_islands
from tubule.refining.storage import atlas_path, changes_path, doubts_path, write_changes
from tubule.volume import Volume

_BYTES_PER_VOXEL = 300


@dataclass(frozen=True)
class RefinedFiles:
    """What became of each case.

    Attributes
    ----------
    files : dict of str to Path
        The label files that were written.
    cases : dict of str to dict
        Their changes and doubts, as in `CASE.changes.json`.
    errors : dict of str to str
        Why the other cases failed.
    """

    files: dict[str, Path]
    cases: dict[str, dict[str, Any]]
    errors: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {"format_version": FORMAT, "cases": self.cases, "errors": self.errors}


class _Refinable(NamedTuple):
    labels: Path
    probabilities: Path | None
    target: Path


def refine_files(
    source: PathLike,
    out: PathLike,
    atlas: PathLike | None = None,
    *,
    bare: bool | None = None,
    remove_unnamed: bool = False,
    probabilities: bool = True,
    min_voxels: Limit = None,
    min_volume: Limit = None,
    keep_largest: Limit = None,
    reading: io.Reading | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    memory: float | None = None,
    progress: Progress = silent,
) -> RefinedFiles:
    """Do what `tubule refine` does. A case that fails is listed in `errors`, and spares the others.

    Parameters
    ----------
    source : path
        A label map, or a folder of them.
    out : path
        A label file for one case, or a folder in which the files keep their names.
    atlas : path, optional
        An atlas's file, or the name of one that comes with Tubule. Without one, only islands are removed.
    bare, remove_unnamed : bool, optional
        See `tubule.refine`.
    probabilities : bool
        Use those that `predict --probabilities` or nnU-Net's `--save_probabilities` left beside a label file.
    min_voxels, min_volume, keep_largest : number or mapping, optional
        Which islands to remove, in the place of an atlas. See `tubule.refining.remove_islands`.
    reading, overwrite, threads, scheduler, memory, progress
        As in `tubule.jobs.skeleton.skeletonize_files`.

    Returns
    -------
    RefinedFiles
    """
    source = Path(source)
    out = Path(out)
    reading = reading or io.Reading()
    limits = IslandLimits(min_voxels, min_volume, keep_largest)
    _refuse_idle_options(atlas, limits, bare, remove_unnamed)
    maps = io.label_maps(source)
    loaded = Atlas.load(atlas) if atlas else None
    cohort = reading.for_cohort(source, maps)
    method = _Method(loaded, bare, remove_unnamed, limits)
    to_file = bool(out.suffix) and not out.is_dir() and (io.ending_of(out) is not None or not source.is_dir())
    if to_file:
        io.writable_ending(out)
    if (out.is_file() and not to_file) or (to_file and len(maps) > 1):
        raise InputError(f"{out} names a file, but the cases in {source} need a folder.")
    cases = {
        name: _Refinable(
            path,
            find_probabilities(path) if probabilities and atlas else None,
            out if to_file else out / (name + io.output_ending(path)),
        )
        for name, path in maps.items()
    }
    targets = [case.target for case in cases.values()]
    outputs = [*targets, *map(changes_path, targets), *map(doubts_path, targets)]
    inputs = [source, atlas and atlas_path(atlas), reading.names_file, *maps.values()]
    inputs += [case.probabilities for case in cases.values()]
    io.refuse_overwrite(outputs, filter(None, [cohort.names_file]))
    with io.claiming(outputs, job="refine", inputs=inputs, overwrite=overwrite) as claim:
        work = partial(_do_case, _Reader(reading, cohort), method, claim)
        done, errors = Workers(threads, scheduler, memory, progress).map("Refining", work, cases)
    return RefinedFiles({name: cases[name].target for name in done}, done, errors)


def _refuse_idle_options(
    atlas: PathLike | None, limits: IslandLimits, bare: bool | None, remove_unnamed: bool
) -> None:
    by_size = "--min-voxels, --min-volume or --keep-largest"
    if not atlas and not limits:
        raise InputError(f"there is nothing to refine by. Give --atlas, or remove islands with {by_size}.")
    if atlas and limits:
        raise InputError(f"an atlas decides by itself what to remove. Give either --atlas, or {by_size}.")
    if limits and (bare is not None or remove_unnamed):
        raise InputError("--bare, --named and --remove-unnamed need --atlas.")


@dataclass(frozen=True)
class _Reader:
    """Reads a case under its own class values, where it has any."""

    given: io.Reading
    cohort: io.Reading

    def labels(self, path: Path) -> Volume:
        if path.is_dir():  # Masks have no values of their own.
            return self.cohort.labels(path)
        volume = self.given.labels(path)
        return volume if volume.names else replace(volume, names=dict(self.cohort.names or {}))


@dataclass(frozen=True)
class _Method:
    atlas: Atlas | None
    bare: bool | None
    remove_unnamed: bool
    limits: IslandLimits

    def apply(self, volume: Volume, probabilities: Probabilities | None) -> Refined:
        if self.atlas is None:
            return remove_islands(volume, **vars(self.limits))
        return refine(
            volume,
            self.atlas,
            probabilities=probabilities,
            bare=self.bare,
            remove_unnamed=self.remove_unnamed,
            warn=False,
        )


def _do_case(reader: _Reader, method: _Method, claim: io.Claim, case: _Refinable) -> dict[str, Any]:
    volume = reader.labels(case.labels)
    probabilities = read_probabilities(case.probabilities, like=volume) if case.probabilities else None
    with reserve(_BYTES_PER_VOXEL * volume.foreground.count), concerning(case.labels):
        refined = method.apply(volume, probabilities)
    if refined.message:
        logging.getLogger("tubule").warning(f"{case.labels}: {refined.message}")
    with claim.writing():
        io.write_labels(case.target, refined.foreground, like=volume.grid, names=refined.names)
        write_changes(case.target, refined)
    return refined.to_json() | {"probabilities": case.probabilities and str(case.probabilities)}
