"""Skeletonise a label map, or each one in a folder, and write the results."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tubule import io
from tubule.errors import InputError, check_choice, concerning
from tubule.execution.memory import reserve
from tubule.execution.stages import Progress, silent
from tubule.execution.workers import Workers
from tubule.exports import FORMATS, format_of, write_route, write_skeleton
from tubule.io.atomic import PathLike
from tubule.io.endings import is_dicom, surface_ending
from tubule.skeleton import Skeleton
from tubule.skeleton.tracing import Tracing, Vessels

if TYPE_CHECKING:
    from tubule.skeleton.topology import ClassTotal

FORMAT_VERSION = 1

_BYTES_PER_VOXEL = 150
_LPS_ENDINGS = {".nrrd", ".nhdr", ".seg.nrrd", ".mha", ".mhd", ".gipl", ".gipl.gz"}


@dataclass(frozen=True)
class SkeletonTotals:
    """The length, in `unit`, and the counts of one case's skeleton, and those of each class."""

    unit: str
    length: float
    branches: int
    tips: int
    junctions: int
    components: int
    loops: int
    classes: "dict[int, ClassTotal]"
    names: dict[int, str]

    @classmethod
    def of(cls, skeleton: Skeleton) -> "SkeletonTotals":
        """Add a skeleton up."""
        classes = skeleton.class_totals()
        return cls(
            unit=skeleton.grid.unit,
            length=sum(total.length for total in classes.values()),
            branches=len(skeleton.branches()),
            tips=len(skeleton.tips),
            junctions=len(skeleton.junctions),
            components=int(skeleton.topology.components.max(initial=-1)) + 1,
            loops=skeleton.loop_count,
            classes=classes,
            names=dict(skeleton.names),
        )


@dataclass(frozen=True)
class SkeletonResult:
    """The totals of each case that was done, and the message of each that failed."""

    cases: dict[str, SkeletonTotals]
    errors: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        cases = {name: asdict(totals) for name, totals in self.cases.items()}
        for case in cases.values():
            names = case.pop("names")
            case["classes"] = {
                value: {"name": names.get(value), **row} for value, row in case["classes"].items()
            }
        return {"format_version": FORMAT_VERSION, "cases": cases, "errors": self.errors}


class _SkeletonFiles(NamedTuple):
    """One label map, and each file to write from it with its format."""

    source: Path
    outputs: dict[Path, str]


def skeletonize_files(
    source: PathLike,
    outputs: PathLike | Sequence[PathLike] = (),
    *,
    formats: str | Sequence[str] = (),
    structures: bool = False,
    reading: io.Reading | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    memory: float | None = None,
    progress: Progress = silent,
    **tracing: Any,
) -> SkeletonResult:
    """Do what `tubule skeleton` does. A case that fails costs no other, and is listed in `errors`.

    Parameters
    ----------
    source : path
        A label map or a folder of them.
    outputs : path or sequence of path
        Files, whose endings name their formats; or one folder, for a file of each case in each of `formats`.
    formats : str or sequence of str
        What to write into a folder: `"mask"` (the default), `"swc"`, `"vtp"`, `"graphml"`, `"csv"` or `"png"`.
    structures : bool
        Read a folder as one map, with a mask for each structure.
    reading : Reading, optional
        Spacing, names and the like.
    overwrite : bool
        Replace files that this job did not write. An input is never replaced.
    threads, scheduler, memory
        As in `tubule.execution.workers.Workers`.
    progress : callable, optional
        Opens each stage, given its name and size, and yields the function that counts a step.
    **tracing
        The fields of `tubule.skeleton.tracing.Tracing`, such as `classes`, `prune` and `path`.

    Returns
    -------
    SkeletonResult
        The totals of each case in `cases`, and the message of each that failed in `errors`.
    """
    source, options = Path(source), Tracing(**tracing)
    paths = [Path(outputs)] if isinstance(outputs, str | os.PathLike) else [Path(path) for path in outputs]
    cases = _find_cases(source, paths, [formats] if isinstance(formats, str) else formats, structures)
    maps = {name: case.source for name, case in cases.items()}
    reading = (reading or io.Reading()).for_cohort(source, maps)
    workers = Workers(threads, scheduler, memory, progress)
    written = [path for case in cases.values() for path in case.outputs]
    inputs = [source, reading.names_file, *maps.values()]
    with io.claiming(written, job="skeleton", inputs=inputs, overwrite=overwrite) as claim:
        work = partial(_do_case, reading, options, workers.threads_within(cases), claim)
        return SkeletonResult(*workers.map("Skeletonising", work, cases))


@contextmanager
def traced(source: Path, reading: io.Reading, tracing: Tracing, threads: int) -> Iterator[Vessels]:
    """Read and trace one label map, and hold its share of the memory until the block ends."""
    try:
        volume = reading.labels(source)
    except InputError as error:
        hint = " A folder is read as one map if its output is a file, or with --structures."
        raise InputError(f"{error}{hint if source.is_dir() else ''}") from error
    io.warn_if_pixels([volume.grid])
    with reserve(_BYTES_PER_VOXEL * volume.foreground.count):
        with concerning(source):
            vessels = tracing.trace(volume, threads)
        if volume.foreground.count and not vessels.volume.foreground.count:
            logging.getLogger("tubule").warning("%s has none of the chosen classes.", source)
        yield vessels


def _find_cases(
    source: Path, outputs: Sequence[Path], formats: Sequence[str], structures: bool
) -> dict[str, _SkeletonFiles]:
    """Decide what is written where."""
    for kind in formats:
        check_choice("the format", kind, FORMATS)
    files = [path for path in outputs if _names_a_file(path, source)]
    if files and len(files) == len(outputs):
        if len(formats) > 1:
            raise InputError("several formats need a folder as the output, or one -o for each file.")
        return {
            io.case_name(source): _SkeletonFiles(source, {path: format_of(path, *formats) for path in files})
        }
    if len(outputs) > 1:
        raise InputError("give either one output folder, or files whose endings name their formats.")
    return {
        name: _SkeletonFiles(path, _targets(name, path, outputs, formats))
        for name, path in io.label_maps(source, structures=structures).items()
    }


def _names_a_file(output: Path, source: Path) -> bool:
    if source.is_dir():  # Its output folder may well have a dot in its name.
        return output.suffix.lower()[1:] in FORMATS or bool(io.ending_of(output))
    return bool(output.suffix) and not output.is_dir()


def _targets(name: str, source: Path, folders: Sequence[Path], formats: Sequence[str]) -> dict[Path, str]:
    endings = {
        kind: io.output_ending(source) if kind == "mask" else f".{kind}" for kind in formats or ["mask"]
    }
    if len(set(endings.values())) < len(endings):
        raise InputError(f"the mask and the picture of {source} would both be {name}.png. Use two folders.")
    return {folder / (name + ending): kind for folder in folders for kind, ending in endings.items()}


def _do_case(
    reading: io.Reading, tracing: Tracing, threads: int, claim: io.Claim, case: _SkeletonFiles
) -> SkeletonTotals:
    with traced(case.source, reading, tracing, threads) as vessels, claim.writing():
        skeleton = vessels.kept()
        for path, kind in case.outputs.items():
            if vessels.route and kind == "csv":
                write_route(path, vessels.route, skeleton)
            else:
                write_skeleton(path, skeleton, kind=kind, volume=vessels.volume, space=_space_of(case.source))
        return SkeletonTotals.of(skeleton)


def _space_of(source: Path) -> Literal["RAS", "LPS"]:
    """ParaView shows each scan and surface in its own file's coordinates."""
    return (
        "LPS" if io.ending_of(source) in _LPS_ENDINGS or surface_ending(source) or is_dicom(source) else "RAS"
    )
