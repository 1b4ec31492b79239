"""`tubule refine`: name and clean a label map, or each one in a folder."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tubule import io
from tubule.errors import InputError, concerning
from tubule.execution.memory import reserve
from tubule.execution.stages import Progress, silent
from tubule.execution.threads import one_blas_thread
from tubule.execution.workers import Workers
from tubule.io.atomic import PathLike
from tubule.io.probabilities import find_probabilities, read_probabilities
from tubule.refining import Atlas, refine
from tubule.refining.changes import FORMAT
from tubule.refining.storage import changes_path, write_changes

_BYTES_PER_VOXEL = 300


@dataclass(frozen=True)
class RefinedFiles:
    """Each case's label file and its list of changes and doubts, and the message of each case that failed."""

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


@one_blas_thread
def refine_files(
    source: PathLike,
    out: PathLike,
    atlas: PathLike,
    *,
    bare: bool | None = None,
    probabilities: bool = True,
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
    atlas : path
        An atlas's file.
    bare : bool, optional
        See `tubule.refine`.
    probabilities : bool
        Use those that `predict --probabilities` or nnU-Net's `--save_probabilities` left beside a label file.
    reading, overwrite, threads, scheduler, memory
        As in `tubule.jobs.skeleton.skeletonize_files`.
    """
    source, out, reading = Path(source), Path(out), reading or io.Reading()
    maps, loaded = io.label_maps(source), Atlas.load(atlas)
    to_file = bool(out.suffix) and not out.is_dir() and (io.ending_of(out) is not None or not source.is_dir())
    if to_file:
        io.writable_ending(out)
    if (out.is_file() and not to_file) or (to_file and len(maps) > 1):
        raise InputError(f"{out} names a file, but the cases in {source} need a folder.")
    cases = {
        name: _Refinable(
            path,
            find_probabilities(path) if probabilities else None,
            out if to_file else out / (name + io.output_ending(path)),
        )
        for name, path in maps.items()
    }
    outputs = [path for case in cases.values() for path in (case.target, changes_path(case.target))]
    inputs = [source, atlas, reading.names_file, *(path for case in cases.values() for path in case[:2])]
    with io.claiming(outputs, job="refine", inputs=inputs, overwrite=overwrite):
        work = partial(_do_case, reading, loaded, bare)
        done, errors = Workers(threads, scheduler, memory, progress).map("Refining", work, cases)
    return RefinedFiles({name: cases[name].target for name in done}, done, errors)


def _do_case(reading: io.Reading, atlas: Atlas, bare: bool | None, case: _Refinable) -> dict[str, Any]:
    volume = reading.labels(case.labels)
    probabilities = read_probabilities(case.probabilities, like=volume) if case.probabilities else None
    with reserve(_BYTES_PER_VOXEL * volume.foreground.count), concerning(case.labels):
        refined = refine(volume, atlas, probabilities=probabilities, bare=bare, warn=False)
    if refined.message:
        logging.getLogger("tubule").warning(f"{case.labels}: {refined.message}")
    io.write_labels(case.target, refined.foreground, like=volume.grid, names=refined.names)
    write_changes(case.target, refined)
    return refined.to_json() | {"probabilities": case.probabilities and str(case.probabilities)}
