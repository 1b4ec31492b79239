"""Measure a label map or a cohort, and write the tables and the report."""

from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tubule import io
from tubule.errors import InputError
from tubule.execution.stages import Progress, silent
from tubule.execution.workers import Workers
from tubule.exports import write_columns
from tubule.geometry import describe, reorientation_between
from tubule.io.atomic import PathLike
from tubule.io.folders import pair_images
from tubule.jobs.skeleton import traced
from tubule.measuring import Columns, Measurements, tabulate
from tubule.report.measurements import PackedCase, pack_case, write_measurements
from tubule.skeleton import Skeleton
from tubule.skeleton.tracing import Tracing
from tubule.volume import Image

FORMAT_VERSION = 1
TABLES = tuple(field.name for field in fields(Measurements))


@dataclass(frozen=True)
class MeasuredCohort:
    """What `measure_files` wrote.

    Attributes
    ----------
    tables : Measurements
        With a first column `case`.
    cases : list of str
        The cases in them.
    errors : dict
        The message of each case that failed.
    report : Path
    """

    tables: Measurements
    cases: list[str]
    errors: dict[str, str]
    report: Path

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints: the rows of the class table under their cases."""
        cases: dict[str, dict[int, Any]] = {name: {} for name in self.cases}
        table: Columns = self.tables.classes
        for cells in zip(*(column.tolist() for column in table.values()), strict=True):
            row = dict(zip(table, cells, strict=True))
            cases[row.pop("case")][row.pop("class")] = row
        return {"format_version": FORMAT_VERSION, "cases": cases, "errors": self.errors}


class _Measurable(NamedTuple):
    labels: Path
    image: tuple[Path, ...]


def measure_files(
    source: PathLike,
    out: PathLike,
    *,
    image: PathLike | None = None,
    pictures: int | None = None,
    structures: bool = False,
    reading: io.Reading | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    memory: float | None = None,
    progress: Progress = silent,
    **tracing: Any,
) -> MeasuredCohort:
    """Do what `tubule measure` does. A case that fails is listed in `errors`; if all fail, nothing is written.

    Parameters
    ----------
    source : path
        A label map or a folder of them. With `structures`, a folder is one map with a mask for each structure.
    out : path
        The folder for `report.html` and a CSV file for each table of `tubule.measure`. They appear all or none.
    image : path, optional
        The scan, or a folder of scans named like the label maps, from which the report straightens vessels.
    pictures : int, optional
        The most cases whose surface and scan the report holds, the worst first. The others show their
        centrelines. By default as many as fit in 20 MB.
    structures, reading, overwrite, threads, scheduler, memory, progress, **tracing
        As in `tubule.jobs.skeleton.skeletonize_files`.

    Returns
    -------
    MeasuredCohort
    """
    source = Path(source)
    out = Path(out)
    options = Tracing(**tracing)
    if out.is_file():
        raise InputError(f"{out} is a file, but the tables and the report need a folder.")
    maps = io.label_maps(source, structures=structures)
    images = pair_images(maps, Path(image)) if image else {}
    reading = (reading or io.Reading()).for_cohort(source, maps)
    workers = Workers(threads, scheduler, memory, progress)
    shown = {} if pictures == 0 else images
    cases = {name: _Measurable(path, shown.get(name, ())) for name, path in maps.items()}
    files = {table: out / f"{table}.csv" for table in TABLES}
    report = out / "report.html"
    inputs = [source, reading.names_file, *maps.values()]
    io.refuse_overwrite([*files.values(), report], [path for paths in images.values() for path in paths])
    with io.claiming(
        [*files.values(), report], job="measure", inputs=inputs, cohort=maps, overwrite=overwrite
    ) as claim:
        work = partial(_do_case, reading, options, workers.threads_within(cases))
        done, errors = workers.map("Measuring", work, cases)
        if not done:
            raise InputError("\n".join(errors.values()))
        tables = Measurements.of_cohort({name: measured for name, (measured, _) in done.items()})
        title = f"Measurements of {source.resolve().name}"
        packed = {name: own for name, (_, own) in done.items()}
        with claim.writing():
            for table, path in files.items():
                write_columns(path, getattr(tables, table))
            write_measurements(report, title, packed, errors, pictures=pictures)
    return MeasuredCohort(tables, list(done), errors, report)


def _do_case(
    reading: io.Reading, tracing: Tracing, threads: int, case: _Measurable
) -> tuple[Measurements, PackedCase]:
    with traced(case.labels, reading, tracing, threads) as vessels:
        skeleton = vessels.kept()
        tables = tabulate(vessels, skeleton)
        image = _image_under(skeleton, case, reading) if case.image else None
        return tables, pack_case(tables, vessels.volume, image)


def _image_under(skeleton: Skeleton, case: _Measurable, reading: io.Reading) -> Image:
    """Read the scan. It may lie on another grid than the labels, if both say where they are in the body."""
    image = io.read_image(case.image[0], spacing=reading.spacing)
    grid = skeleton.grid
    if turn := reorientation_between(image.grid, grid):
        return replace(turn.apply(image), grid=grid)
    shape, affine = image.grid.shape, image.grid.affine
    indices = (skeleton.points - affine[:3, 3]) @ np.linalg.pinv(affine[:3, : len(shape)]).T
    covers = ((indices > -1) & (indices < shape)).all(axis=1).any() or not len(indices)
    if not (covers and grid.has_orientation and image.grid.has_orientation and len(shape) == len(grid.shape)):
        raise InputError(
            f"{case.image[0]} is not the scan of {case.labels}:\n  scan: {describe(image.grid)}\n"
            f"  labels: {describe(grid)}"
        )
    return image
