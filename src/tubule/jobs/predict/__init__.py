"""`tubule predict`: segment a file or a folder with a trained model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from tubule import io
from tubule.errors import InputError, require
from tubule.execution.stages import AUTOMATIC, Hardware, Progress, silent
from tubule.integrations.nnunet.folds import Fold
from tubule.io.atomic import PathLike
from tubule.io.endings import is_dicom
from tubule.jobs.predict.case import Delivery, ScanFiles, is_dicom_seg
from tubule.jobs.predict.many import Predictions, deliver
from tubule.jobs.predict.predictor import Models, Predictor, find_model

__all__ = ["Predictions", "Predictor", "find_model", "predict"]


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
    postprocess: bool = False,
    orientation: str | None = None,
    force: bool = False,
    probabilities: bool = False,
    dicom_seg: bool = False,
    overwrite: bool = False,
    scheduler: str | None = None,
    hardware: Hardware = AUTOMATIC,
    progress: Progress = silent,
) -> Predictions:
    """Segment each case into the folder `out`, or one case into the file `out`. A failure spares the rest.

    Parameters
    ----------
    model : path or sequence of paths
        The `OUT` of a run, or any nnU-Net v2 model's folder. Several are averaged.
    images : path or mapping
        A file, a DICOM series or a folder of either; or the files of each case, one for each channel.
    out : path
        A folder, or for one case a label file.
    spacing : sequence of float, optional
        Voxel size in mm along each array axis, for files that have none.
    checkpoint : {"final", "best", "latest"}
        Which weights of each fold to use.
    folds : sequence of int or "all"
        The folds to average; by default each numbered one that has the checkpoint, or else `fold_all`.
    step : float
        The greatest distance between tiles, as a share of their side.
    exact : bool
        Run every tile, in float32.
    refine : bool
        Apply the model's atlas, if it has one.
    postprocess : bool
        Keep only the largest pieces that the model's own `postprocessing.json` names. That can hide an occlusion.
    orientation : str, optional
        The axis codes of the training files, such as "LPS", for a model that does not tell them.
    force : bool
        Predict even scans that are clearly not of the model's kind, or that differ in orientation.
    probabilities : bool
        Also write the probabilities, where `tubule refine` finds them.
    dicom_seg : bool
        Write each case as `CASE.dcm`, a DICOM segmentation of its series. An `out` that ends so says the same.
    overwrite : bool
        Predict finished cases again, and replace files that are not known as predictions.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers see the same files and each load the model once.
    hardware : Hardware
        The device and the number of threads.
    progress : callable
        Is given each stage's title and size, and returns a context with a function to call after each step.

    Returns
    -------
    Predictions
        Each case's files, or why it failed. `require_all()` raises if any did.
    """
    options: dict[str, Any] = {
        "checkpoint": checkpoint,
        "folds": tuple(folds),
        "step": step,
        "exact": exact,
        "refine": refine,
        "postprocess": postprocess,
        "orientation": orientation,
        "force": force,
    }
    # With a cluster, the model here is only asked about itself.
    here = replace(hardware, device="cpu") if scheduler else hardware
    predictor = Predictor(model, **options, hardware=here)
    cases = _cases(images, Path(out), len(predictor.channels), dicom_seg)
    predictor.refuse_mixed_orientations(case.images[0] for case in cases)
    delivery = Delivery(
        predictor.origin(), None if spacing is None else list(map(float, spacing)), probabilities
    )
    outputs = delivery.outputs(cases)
    # A case is known by its origin and not by its inputs' paths, so that a cohort can come in parts.
    io.refuse_overwrite(outputs, [*predictor.files, *(path for case in cases for path in case.images)])
    with io.claiming(outputs, job="predict", inputs=(), overwrite=overwrite, check_first=False) as claim:
        if scheduler is None:
            work = partial(delivery.predict, predictor, claim, progress=progress)
        else:
            there = (*options.items(), ("hardware", hardware))
            work = partial(_on_worker, delivery, claim, predictor.folders, there)
        return deliver(
            work, cases, delivery, predictor, hardware=hardware, progress=progress, scheduler=scheduler
        )


def _cases(
    images: PathLike | Mapping[str, Sequence[PathLike]], out: Path, channels: int, dicom_seg: bool
) -> list[ScanFiles]:
    if isinstance(images, str | os.PathLike):
        if not Path(images).exists():
            raise InputError(f"{images} does not exist.")
        if not (found := io.list_images(images, channels=channels)):
            raise io.nothing_found(images, "images")
    else:
        found = {name: tuple(map(Path, files)) for name, files in images.items()}
    is_file = (io.ending_of(out) is not None or is_dicom_seg(out)) and not out.is_dir()
    if is_file and len(found) != 1:
        raise InputError(f"there are {len(found)} cases, so -o must be a folder, and not the file {out}.")
    if is_file and is_dicom_seg(out):
        dicom_seg = True
    elif is_file:
        io.writable_ending(out)
        if dicom_seg:
            raise InputError(f"a DICOM segmentation needs a file that ends in .dcm, and not {out}.")
    if dicom_seg:
        require("highdicom")
        for first, *_ in found.values():
            if not (first.is_dir() or is_dicom(first)):
                raise InputError(f"{first} is no DICOM series, to which a DICOM segmentation must refer.")
    if is_file:
        return [ScanFiles(name, files, out) for name, files in found.items()]
    if dicom_seg:
        return [ScanFiles(name, files, out / f"{name}.dcm") for name, files in found.items()]
    return [ScanFiles.into(out, name, files) for name, files in found.items()]


def _on_worker(
    delivery: Delivery,
    claim: io.Claim,
    folders: tuple[Path, ...],
    options: tuple[tuple[str, Any], ...],
    case: ScanFiles,
) -> bool:
    return delivery.predict(_loaded(folders, options, tuple(delivery.origin.values())), claim, case)


@lru_cache(maxsize=1)
def _loaded(folders: tuple[Path, ...], options: tuple[tuple[str, Any], ...], origin: object) -> Predictor:
    """Keep a worker's model until another is asked for; `origin` tells a retrained one apart."""
    return Predictor(folders, **dict(options))
