"""Write label maps as surfaces, as DICOM-SEG or in another format, and probabilities as images."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tubule import io
from tubule.errors import InputError, require
from tubule.execution.stages import Progress, silent
from tubule.execution.workers import Workers
from tubule.io.atomic import PathLike
from tubule.io.endings import is_dicom_seg
from tubule.io.folders import pair_images
from tubule.jobs.export.case import Exported, Exporter
from tubule.jobs.export.probability_maps import holds_probabilities, probability_file, read_probability_map
from tubule.jobs.export.targets import SURFACES, Target, output_files
from tubule.selection import Choice, Selection
from tubule.volume import Volume

__all__ = ["ExportResult", "Exported", "export", "read_probability_map"]

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ExportResult:
    """What was written for each of the `cases`, and the message of each that failed."""

    cases: dict[str, Exported]
    errors: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        cases = {name: asdict(case) for name, case in self.cases.items()}
        return {"format_version": FORMAT_VERSION, "cases": cases, "errors": self.errors}


def export(
    source: PathLike | Volume,
    out: PathLike,
    *,
    format: str | None = None,
    classes: Choice | None = None,
    image: PathLike | None = None,
    caps: bool = False,
    probabilities: bool = False,
    structures: bool = False,
    reading: io.Reading | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    memory: float | None = None,
    progress: Progress = silent,
) -> ExportResult:
    """Do what `tubule export` does.

    Parameters
    ----------
    source : path or Volume
        A label map, stored probabilities, or a folder of either.
    out : path
        A file, whose ending picks the format: `.stl`, `.vtp`, `.glb` or `.gltf` for a surface in LPS mm, `.dcm`
        for DICOM-SEG, or a label format. Or a folder, for a file of each case.
    format : str, optional
        The ending of the files in an output folder, such as `"stl"` or `"seg.nrrd"`.
    classes : str, list or mapping, optional
        The classes to keep and to group, such as `"aorta=1+2,rest"`. Probabilities are added up over them.
    image : path, optional
        The scan, or a folder of scans named like the cases. DICOM-SEG refers to it, so it must then be a DICOM
        series. Other label formats are put on its grid.
    caps : bool
        Cut each end of a surface square to its centreline, name the caps, and write `OUT.caps.csv`.
    probabilities : bool
        Write the probabilities that are stored with the label maps, and not the labels.
    structures : bool
        Read a folder as one label map, with a mask for each structure. So it is, too, if `out` is a file.
    reading : Reading, optional
        Spacing, names and the like.
    overwrite : bool
        Replace files that this job did not write. An input is never replaced.
    threads, scheduler, memory, progress
        As in `tubule.execution.workers.Workers`.

    Returns
    -------
    ExportResult
        Its `cases` give the `files` of each, and for `caps` their table. A case that fails costs no other, and
        is listed in `errors`.

    Raises
    ------
    InputError
        If an option or an output cannot be used, or if every case fails.
    """
    ending, folder = output_files(Path(out), format)
    reading = reading or io.Reading()
    sources: dict[str, Path | Volume]
    if isinstance(source, Volume):
        if folder or probabilities:
            raise InputError("a volume has no name and no probabilities. Name a file to write its labels to.")
        sources, paths = {Path(out).name: source}, {}
    else:
        source = Path(source)
        paths = io.label_maps(source, structures=structures or not folder)
        probabilities = probabilities or all(map(holds_probabilities, paths.values()))
        if probabilities:
            paths = {name: probability_file(path) for name, path in paths.items()}
        reading = (
            reading.near(source) if probabilities or len(paths) == 1 else reading.for_cohort(source, paths)
        )
        sources = dict(paths)
    _check_options(ending, image=bool(image), caps=caps, probabilities=probabilities)
    scans = pair_images(sources, Path(image)) if image else {}
    targets = {
        name: Target(
            one, Path(out, name + ending) if folder else Path(out), ending, folder, scans.get(name, ())
        )
        for name, one in sources.items()
    }
    outputs = [
        path for target in targets.values() for path in target.files(caps=caps, probabilities=probabilities)
    ]
    inputs = [None if isinstance(source, Volume) else source, reading.names_file, *paths.values()]
    # An earlier DICOM-SEG in the folder of a series is no part of the scan.
    guarded = [path for path in outputs if not is_dicom_seg(path)]
    io.refuse_overwrite(guarded, [path for files in scans.values() for path in files])
    workers = Workers(threads, scheduler, memory, progress)
    with io.claiming(outputs, job="export", inputs=inputs, overwrite=overwrite) as claim:
        exporter = Exporter(claim, reading, Selection.of(classes), caps, workers.threads_within(targets))
        work = partial(Exporter.probabilities if probabilities else Exporter.labels, exporter)
        done, errors = workers.map("Exporting", work, targets)
    if not done:
        raise InputError("\n".join(errors.values()))
    return ExportResult(done, errors)


def _check_options(ending: str, *, image: bool, caps: bool, probabilities: bool) -> None:
    if probabilities and not io.ending_of(ending):
        raise InputError(f"probabilities are written as an image, such as .nii.gz, and not as {ending}.")
    if caps and ending not in (".stl", ".vtp"):
        raise InputError(f"--caps needs .stl or .vtp as the output, which can name them, and not {ending}.")
    if image and (probabilities or ending in SURFACES):
        raise InputError(
            "--image serves DICOM-SEG and label formats. This output lies on its scan without it."
        )
    if ending == ".dcm":
        if not image:
            raise InputError(
                "a DICOM-SEG refers to a scan. Name the folder of its DICOM series with --image."
            )
        require("highdicom")
