"""Models that are loaded once, and then segment images in memory."""

import json
import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tubule import refining
from tubule.checks import name_key
from tubule.errors import InputError, check_choice, require
from tubule.execution.stages import AUTOMATIC, Hardware, Progress, silent
from tubule.geometry import PICTURE
from tubule.geometry.turning import axis_codes, checked_codes
from tubule.integrations.nnunet.folds import Fold, FoldFolder
from tubule.integrations.nnunet.postprocessing import Groups, keep_largest, stored_groups
from tubule.integrations.nnunet.project import only_model
from tubule.integrations.nnunet.records import digest_files
from tubule.io import read_image
from tubule.io.atomic import PathLike
from tubule.io.images import read_grid
from tubule.probabilities import Segmentation
from tubule.volume import Grid, Image, Volume

if TYPE_CHECKING:
    from tubule.integrations.nnunet.model import Model

CHECKPOINTS = ("final", "best", "latest")
Models = PathLike | Sequence[PathLike]
Scan = Image | Volume | PathLike | ArrayLike

log = logging.getLogger("tubule")


def find_model(path: Path) -> Path:
    """Return the model's folder, given itself or the `OUT` of a run."""
    path = only_model(path)
    if not FoldFolder.all_in(path):
        raise InputError(
            f"{path} is neither the OUT of a run nor a model's folder, which holds fold_0 and the like."
        )
    return path


def _interface(model: "Model") -> tuple[object, ...]:
    """Return what the members of an ensemble must share."""
    names = {value: name_key(name) for value, name in model.names.items()}
    # A single channel has no order, and its name only picks each model's own normalisation.
    channels = list(map(name_key, model.channels)) if len(model.channels) > 1 else None
    return channels, model.values, names


def _described(model: "Model") -> str:
    classes = ", ".join(f"{value} {model.names.get(value, '')}".strip() for value in model.values)
    return f"the channels {', '.join(model.channels)} and the classes {classes}"


class Predictor:
    """A trained model, or an ensemble of several. Call it with a scan to get its labels.

    Parameters
    ----------
    model : path or sequence of paths
        The `OUT` of a run, or any nnU-Net v2 model's folder. Several must have the same channels and classes.
    checkpoint : {"final", "best", "latest"}
        Which weights of each fold to use.
    folds : sequence of int or "all"
        The folds to average; by default each numbered one that has the checkpoint, or else `fold_all`.
    step : float
        The greatest distance between tiles, as a share of their side.
    exact : bool
        Run every tile, in float32.
    refine : bool
        Apply the atlas of the first model's first fold, if it has one.
    postprocess : bool
        Keep only the largest pieces that the model's own `postprocessing.json` names. That can hide an occlusion.
    orientation : str, optional
        The axis codes of the training files, such as "LPS", for a model that does not tell them.
    force : bool
        Predict even a scan whose spacing or intensities are clearly not those of the training data.
    hardware : Hardware
        The device and the number of threads.

    Attributes
    ----------
    channels : list of str
        What the model takes, in order.
    names : dict of int to str
        The classes that it gives.
    """

    def __init__(
        self,
        model: Models,
        *,
        checkpoint: str = "final",
        folds: Sequence[Fold] = (),
        step: float = 0.5,
        exact: bool = False,
        refine: bool = True,
        postprocess: bool = False,
        orientation: str | None = None,
        force: bool = False,
        hardware: Hardware = AUTOMATIC,
    ) -> None:
        require("nnunetv2")
        check_choice("checkpoint", checkpoint, CHECKPOINTS)
        if not 0 < step <= 1:
            raise InputError(f"step is {step}, but must be above 0 and at most 1.")
        paths = [model] if isinstance(model, str | os.PathLike) else model
        self.folders = tuple(find_model(Path(path)).absolute() for path in paths)
        if not self.folders:
            raise InputError("no model is given.")
        from tubule.integrations.nnunet.devices import choose_device
        from tubule.integrations.nnunet.model import Model

        self.device = choose_device(hardware.device)
        self._threads = hardware.threads
        self._step, self._exact, self._force = step, exact, force
        self._orientation = orientation and checked_codes(orientation)
        self._models = [
            Model(folder, self.device, checkpoint, folds, self._orientation) for folder in self.folders
        ]
        first = self._models[0]
        self.channels, self.names = first.channels, first.names
        for folder, other in zip(self.folders, self._models, strict=True):
            if _interface(other) != _interface(first):
                raise InputError(
                    f"{folder} has {_described(other)}, but {self.folders[0]} has {_described(first)}. "
                    "An ensemble needs the same."
                )
        self._atlas_file = first.folds[0].atlas if refine and first.folds[0].atlas.exists() else None
        self.files = [*(file for model in self._models for file in model.files), first.folds[0].atlas]
        self._atlas = refining.Atlas.load(self._atlas_file) if self._atlas_file else None
        self._largest_of: Groups | None = None
        if postprocess:
            file, groups = stored_groups(self.folders, [fold.fold for fold in first.folds])
            if self._atlas:
                raise InputError("--postprocess takes the place of the model's atlas. Give --no-refine too.")
            self._largest_of = [first.own_values(group) for group in groups]
            self.files.append(file)

    def __call__(
        self, scan: Scan, *, spacing: ArrayLike | None = None, progress: Progress = silent
    ) -> Volume:
        """Return the labels of a file, an `Image` or an array, on its own grid.

        An array has the axes of the training files, and any channels first; a picture may have them last.
        `spacing`, in mm along each axis, serves a scan that has none.
        """
        return self.refined(self.segment(scan, spacing=spacing, probabilities=False, progress=progress))

    def segment(
        self,
        scan: Scan,
        *,
        spacing: ArrayLike | None = None,
        source: object = None,
        probabilities: bool = True,
        progress: Progress = silent,
    ) -> Segmentation:
        """Return the network's own labels and probabilities. `source` names the scan in messages.

        Without `probabilities`, they are computed only if an ensemble or an atlas needs them.
        """
        from tubule.inference.ensemble import average
        from tubule.integrations.nnunet.devices import borrowed_torch

        source = source or (scan if isinstance(scan, str | os.PathLike) else "the image")
        image = self._as_image(scan, spacing)
        probabilities |= len(self._models) > 1 or self._atlas is not None
        with borrowed_torch(self._threads):
            members = [
                model.segment(
                    image,
                    source,
                    step=self._step,
                    exact=self._exact,
                    probabilities=probabilities,
                    force=self._force,
                    progress=progress,
                )
                for model in self._models
            ]
        result = average(members)
        if not result.volume.foreground.count:
            log.warning(f"The prediction for {source} is empty: the model found nothing in it.")
        return result

    def refined(self, segmentation: Segmentation, source: object = "the image") -> Volume:
        """Return what the atlas or the post-processing makes of the network's result, or else its labels."""
        if self._largest_of:
            labels = segmentation.volume
            return replace(labels, foreground=keep_largest(labels.foreground, self._largest_of))
        if self._atlas is None:
            return segmentation.volume
        try:
            result = refining.refine(
                segmentation.volume,
                self._atlas,
                probabilities=segmentation.probabilities,
                bare=False,
                warn=False,
            )
        except InputError as error:
            raise InputError(f"{source} cannot be refined, so give --no-refine: {error}") from error
        if result.message:
            log.warning(f"{source}: {result.message}")
        return result

    def origin(self) -> dict[str, object]:
        """Return all that, beside a scan, decides its labels."""
        return {
            "model": "+".join(model.digest() for model in self._models),
            "step": self._step,
            "exactness": self._exact,
            "refining": self._atlas_file and digest_files([self._atlas_file]),
            "post-processing": json.dumps(self._largest_of) if self._largest_of else None,
            "orientation": self._orientation,
        }

    def refuse_mixed_orientations(self, scans: Iterable[Path]) -> None:
        """Raise if scans would be used as stored and differ in that, since some must then be wrong."""
        if self._force or not any(model.takes_scans_as_stored for model in self._models):
            return
        examples: dict[str | None, Path] = {}
        for scan in scans:
            with suppress(InputError):  # A damaged scan fails as a case, and spares the others.
                examples.setdefault(axis_codes(read_grid(scan)), scan)
        examples.pop(None, None)
        if len(examples) > 1:
            listed = ", ".join(f"{scan} is {codes}" for codes, scan in examples.items())
            raise InputError(
                f"the scans differ in orientation ({listed}), and the model does not tell that of its training "
                "files. Give theirs with --orientation, or --force to predict each scan as it is stored."
            )

    def _as_image(self, scan: Scan, spacing: ArrayLike | None) -> Image:
        if isinstance(scan, str | os.PathLike):
            return read_image(scan, spacing=spacing)
        if isinstance(scan, Image | Volume):
            grid = scan.grid if spacing is None or scan.grid.has_spacing else scan.grid.with_spacing(spacing)
            return Image(scan.array.reshape(-1, *grid.shape), grid)
        array = np.asarray(scan)
        first = self._models[0]
        count = len(self.channels)
        if array.ndim == first.ndim:
            array = array[None]
        if array.ndim != first.ndim + 1 or array.dtype.kind not in "biuf" or not array.size:
            raise InputError(
                f"the image has shape {np.shape(scan)} and type {array.dtype}, but the model takes numbers "
                f"in {first.ndim}D with {count} channel(s)."
            )
        if len(array) != count == array.shape[-1]:
            array = np.moveaxis(array, -1, 0)
        grid = Grid.from_spacing(array.shape[1:], spacing)
        return Image(array, replace(grid, header=PICTURE) if first.pictures else grid)
