"""`tubule predict`: segment a file or a folder with a trained model."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from tubule import io
from tubule.errors import InputError
from tubule.execution.stages import AUTOMATIC, Hardware, Progress, silent
from tubule.execution.workers import Workers
from tubule.integrations.nnunet.folds import Fold
from tubule.io.atomic import PathLike
from tubule.jobs.predict.case import Delivery, ScanFiles
from tubule.jobs.predict.predictor import Models, Predictor, find_model
from tubule.volume import Image

__all__ = ["Predictions", "Predictor", "find_model", "predict"]

_CASES_BESIDE_A_GPU = 3
"""One is read and one is written while the network runs on the third."""


@dataclass
class Predictions:
    """What became of each case.

    Attributes
    ----------
    files : dict of str to Path
        The label file of each case that has one.
    skipped : list of str
        Those among them that were finished before.
    failures : dict of str to str
        Why the others failed.
    probabilities, unrefined : dict of str to Path
        Those files, if they were asked for.
    changes : dict of str to dict
        What refining changed and doubts in each refined case.
    """

    files: dict[str, Path] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    probabilities: dict[str, Path] = field(default_factory=dict)
    unrefined: dict[str, Path] = field(default_factory=dict)
    changes: dict[str, dict[str, Any]] = field(default_factory=dict)

    def require_all(self) -> None:
        """Raise one error that lists every failure."""
        if self.failures:
            count = f"{len(self.failures)} of {len(self.failures) + len(self.files)} cases failed:\n"
            raise InputError(
                count * bool(self.files or len(self.failures) > 1) + "\n".join(self.failures.values())
            )


def predict(
    model: Models,
    images: PathLike | Mapping[str, Sequence[PathLike]],
    out: PathLike,
    *,
    spacing: Sequence[float] | None = None,
    checkpoint: str = "final",
    folds: Sequence[Fold] = (),
    step: float = 0.5,
    exact: bool = False,
    refine: bool = True,
    force: bool = False,
    probabilities: bool = False,
    unrefined: PathLike | None = None,
    read: Callable[[str], Image] | None = None,
    overwrite: bool = False,
    refresh: bool = False,
    scheduler: str | None = None,
    hardware: Hardware = AUTOMATIC,
    progress: Progress = silent,
) -> Predictions:
    """Segment each case into the folder `out`, or one case into the file `out`. A failure spares the rest.

    `Predictor` describes `model` and the options from `checkpoint` to `force`.

    Parameters
    ----------
    images : path or mapping
        A file, a DICOM series or a folder of either; or the files of each case, one for each channel.
    spacing : sequence of float, optional
        Voxel size in mm along each array axis, for files that have none.
    probabilities : bool
        Also write the probabilities, where `tubule refine` finds them.
    unrefined : path, optional
        A folder that also gets the network's own labels.
    read : callable, optional
        Returns a case's image, in the place of `read_image`.
    overwrite : bool
        Predict finished cases again, and replace files that are not known as predictions.
    refresh : bool
        Predict those again that were finished with another step, exactness or atlas.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers see the same files and each load the model once.
    """
    options = {"checkpoint": checkpoint, "step": step, "exact": exact, "refine": refine, "force": force}
    options |= {"folds": tuple(folds), "hardware": hardware}
    here = options | {"hardware": replace(hardware, device="cpu")} if scheduler else options
    predictor = Predictor(model, **here)  # type: ignore[arg-type]
    cases = _cases(images, Path(out), len(predictor.channels))
    delivery = Delivery(
        predictor.origin(),
        spacing=None if spacing is None else list(spacing),
        probabilities=probabilities,
        unrefined=None if unrefined is None else Path(unrefined),
        read=read,
        overwrite=overwrite,
        refresh=refresh,
    )
    io.refuse_overwrite(
        [path for case in cases for path in delivery.files(case).values()],
        [*predictor.files, *(path for case in cases for path in case.images)],
    )
    from tubule.integrations.nnunet.devices import borrowed_torch

    if scheduler is None:
        work = partial(delivery.predict, predictor, progress=progress)
    else:
        work = partial(_on_worker, delivery, predictor.folders, tuple(options.items()))
    at_once = 1 if str(predictor.device) == "cpu" else _CASES_BESIDE_A_GPU
    workers = Workers(at_once, scheduler, progress=progress if len(cases) > 1 or scheduler else silent)
    with borrowed_torch(hardware.threads):
        done, failures = workers.map("Predicting", work, {case.name: case for case in cases})

    result = Predictions(failures=failures)
    for case in (case for case in cases if case.name in done):
        files = delivery.files(case)
        result.files[case.name] = case.labels
        if not done[case.name]:
            result.skipped.append(case.name)
        for role in delivery.wanted & {"probabilities", "unrefined"}:
            getattr(result, role)[case.name] = files[role]
        if "changes" in delivery.wanted:
            result.changes[case.name] = io.read_json(files["changes"])
    return result


def _cases(images: PathLike | Mapping[str, Sequence[PathLike]], out: Path, channels: int) -> list[ScanFiles]:
    if isinstance(images, str | os.PathLike):
        if not Path(images).exists():
            raise InputError(f"{images} does not exist.")
        if not (found := io.list_images(images, channels=channels)):
            raise io.nothing_found(images, "images")
    else:
        found = {name: tuple(map(Path, files)) for name, files in images.items()}
    if io.ending_of(out) is None or out.is_dir():
        return [
            ScanFiles(name, files, out / (name + io.output_ending(files[0]))) for name, files in found.items()
        ]
    if len(found) != 1:
        raise InputError(f"there are {len(found)} cases, so -o must be a folder, and not the file {out}.")
    io.writable_ending(out)
    return [ScanFiles(name, files, out) for name, files in found.items()]


def _on_worker(
    delivery: Delivery, folders: tuple[Path, ...], options: tuple[tuple[str, Any], ...], case: ScanFiles
) -> bool:
    return delivery.predict(_loaded(folders, options, tuple(delivery.origin.values())), case)


@lru_cache(maxsize=1)
def _loaded(folders: tuple[Path, ...], options: tuple[tuple[str, Any], ...], origin: object) -> Predictor:
    """Keep a worker's model until another is asked for; `origin` tells a retrained one apart."""
    return Predictor(folders, **dict(options))
