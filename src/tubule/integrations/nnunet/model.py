"""A trained model's folder, ready to segment images as our readers return them."""

import logging
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tubule import inference
from tubule.dataset import Classes
from tubule.errors import InputError
from tubule.execution.stages import Progress, silent
from tubule.foreground import Foreground
from tubule.geometry import Reorientation
from tubule.geometry.axes import AxisOrder, reorients
from tubule.integrations.nnunet import fit, networks, preprocessing
from tubule.integrations.nnunet.checkpoints import read_checkpoint
from tubule.integrations.nnunet.folds import Fold
from tubule.integrations.nnunet.model_files import ModelFiles
from tubule.integrations.nnunet.records import digest_files
from tubule.integrations.nnunet.settings import ModelNotes
from tubule.planning.parents import resolve
from tubule.probabilities import Probabilities, Segmentation
from tubule.volume import Grid, Image, Volume

_FLAT_SPACING = 999.0
"""What nnU-Net's readers report across a 2D image."""
_PICTURE_READERS = ("NaturalImage2DIO", "Tiff3DIO")
_FIXED_SCALES = ("CTNormalization", "NoNormalization", "RGBTo01Normalization")
_MOST_VOXELS = 2**33

log = logging.getLogger("tubule")


@dataclass(frozen=True)
class _Effort:
    step: float
    exact: bool
    probabilities: bool
    progress: Progress


class Model:
    """The ensemble of the `folds` that have the checkpoint ("final", "best" or "latest").

    `orientation` states the axis codes of the training files, for a model that does not record them.

    Attributes
    ----------
    folds : list of FoldFolder
        Those that are used.
    channels : list of str
    names : dict of int to str
        The classes, in the values of the training labels.
    values : list of int
        Those values, with or without a name.
    orientation : str or None
        The axis codes to which scans are turned, if they are known and matter.
    ndim : int
        Of the training images.
    pictures : bool
        Whether the training files were pictures or stacks, whose axes are (page,) row and column.
    """

    def __init__(
        self,
        folder: Path,
        device: torch.device,
        checkpoint: str = "final",
        folds: Sequence[Fold] = (),
        orientation: str | None = None,
    ) -> None:
        self._stored = ModelFiles.read(folder, checkpoint, folds)
        self._device = device
        self.folds = self._stored.folds
        self.files = self._stored.checkpoints + self._stored.edited
        self._plans, self._description = self._stored.plans, self._stored.description
        self._configuration = resolve(self._plans, self._stored.configuration_name)
        if "architecture" not in self._configuration:  # Plans from before nnU-Net 2.3.
            self._configuration = networks.modernised(self._configuration)
        preprocessing.check_supported(self._configuration)
        self.notes = ModelNotes.of(self._configuration)
        channels = self._description.get("channel_names") or self._description["modality"]
        self.channels = [channels[key] for key in sorted(channels, key=int)]
        self._classes = Classes.from_json(self.notes.classes) if self.notes.classes else None
        self.names = dict(self._classes.names) if self._classes else self._declared_names()
        self.values = list(self._classes.values) if self._classes else self._network_classes()
        self._reader = self._plans["image_reader_writer"]
        unplaced = self._classes is not None and not self.notes.orientation
        self.pictures = self._description.get("pictures", self._reader in _PICTURE_READERS or unplaced)
        self.orientation = self._training_orientation(orientation)
        self.ndim = 2 if self._plans["original_median_shape_after_transp"][0] == 1 else 3
        self._one_at_a_time = threading.Lock()

        self._previous = None
        if previous := self._configuration.get("previous_stage"):
            sibling = folder.resolve().parent / f"{folder.resolve().name.rpartition('__')[0]}__{previous}"
            if not sibling.is_dir():
                raise InputError(
                    f"{folder} is the second stage of a cascade, and needs its first in {sibling}."
                )
            self._previous = Model(sibling, device, checkpoint, orientation=self.orientation)

    def digest(self) -> str:
        """Hash the model's files, to tell this model's predictions from another's."""
        return digest_files(self.files + (self._previous.files if self._previous else []))

    @property
    def takes_scans_as_stored(self) -> bool:
        """Whether scans cannot be turned to the training files' orientation, because that is unknown."""
        return not self.orientation and not reorients(self._reader)

    def own_values(self, classes: Sequence[int]) -> list[int]:
        """Return the values that some of the network's classes have in the training labels."""
        value_of = dict(zip(self._network_classes(), self.values, strict=True))
        return [value_of[number] for number in classes if number in value_of]

    def segment(
        self,
        image: Image,
        source: object = "the image",
        *,
        step: float = 0.5,
        exact: bool = False,
        probabilities: bool = True,
        force: bool = False,
        progress: Progress = silent,
    ) -> Segmentation:
        """Return the network's result on the image's own grid, in the values of the training labels.

        `source` names the image in messages. `force` predicts a scan whose spacing or intensities are
        clearly not the model's. For the other options, see `inference.segment`.
        """
        self._check(image, source)
        turn = self._turn(image.grid, source)
        array = turn.apply(image.array)
        spacing = self._spacing(image.grid, turn, source)
        if len(spacing) == 2:
            array, spacing = array[:, None], [_FLAT_SPACING, *spacing]
        if not self._takes(array.shape[1:], len(turn.axes)):
            kind = "2D images" if self.ndim == 2 else "volumes"
            raise InputError(f"{source} has shape {image.grid.shape}, but the model was trained on {kind}.")
        if not force and (misfit := self._misfit(array, spacing, turn)):
            raise InputError(f"{source} {misfit}, or give --force to predict it as it is.")
        box = preprocessing.nonzero_box(array)
        try:
            labels, found = self._predict(
                array[:, *box], spacing, _Effort(step, exact, probabilities, progress)
            )
        except InputError as error:
            raise InputError(f"{source} {error}") from error
        except FloatingPointError as error:
            raise InputError(f"{source}: {error}. Try --exact, or another --checkpoint.") from error

        def uncropped(part: Foreground) -> Foreground:
            corner = np.array([box[axis].start for axis in (0, 1, 2, 2)], np.int32)
            return Foreground(array.shape[-len(turn.axes) :], part.runs + corner, part.values)

        back = turn.inverse
        labels = back.apply(uncropped(labels))
        found = replace(found, support=uncropped(found.support))
        if self._classes:
            values = np.array([0, *self._classes.values], np.min_scalar_type(max(self._classes.values)))
            labels = self._classes.decode(labels)
            found = replace(found, classes=values[found.classes])
        return Segmentation(Volume(labels, image.grid, self.names), found.turned(back.axes, back.flips))

    def _takes(self, shape: tuple[int, ...], ndim: int) -> bool:
        """Tell whether a scan of `ndim` axes, which has this `shape` for the network, is of the model's kind."""
        is_flat = shape[0] == 1
        if self.ndim == 2:
            return is_flat
        works_by_slices = len(self._configuration["patch_size"]) == 2
        slices_are_pictures = ndim == 3 or self._plans["transpose_forward"][0] == 0
        return not is_flat or (works_by_slices and slices_are_pictures)

    def _predict(
        self, image: np.ndarray, spacing: list[float], effort: _Effort
    ) -> tuple[Foreground, Probabilities]:
        resampling = preprocessing.resampling(image.shape[1:], spacing, self._configuration)
        if math.prod(resampling.shape) > _MOST_VOXELS:
            raise InputError(
                f"would have {' x '.join(map(str, resampling.shape))} voxels at the model's spacing, and the "
                f"limit is {_MOST_VOXELS:,}. Check the units in its header."
            )
        coarse = None
        if self._previous:
            earlier, _ = self._previous._predict(image, spacing, replace(effort, probabilities=False))
            coarse = earlier.to_array(np.int16)
        normalised = preprocessing.normalised(image, self._configuration, self._intensities)
        with self._one_at_a_time:
            return inference.segment(
                normalised, self._network, resampling, coarse=coarse, device=self._device, **vars(effort)
            )

    @cached_property
    def _network(self) -> inference.TileNetwork:
        classes = self._network_classes()
        has_regions = max(map(np.size, self._description["labels"].values())) > 1
        regions = self._description["regions_class_order"] if has_regions else []
        coarse = classes if self._previous else []
        counts = len(self.channels) + len(coarse), len(regions) or len(classes) + 1
        folds = []
        for number, file in enumerate(self._stored.checkpoints):
            checkpoint = read_checkpoint(file) if number else self._stored.first
            try:
                folds.append(networks.load_network(checkpoint, self._plans, self._configuration, *counts))
            except (RuntimeError, ImportError) as error:
                raise InputError(
                    f"cannot be predicted: the weights in {file} do not fit the network of its plans. If "
                    f"{checkpoint['trainer_name']} builds its own, name its folder in nnUNet_extTrainer."
                ) from error
        return networks.combine(
            folds,
            self._configuration["patch_size"],
            counts[1],
            regions=regions,
            flips=self._stored.first.get("inference_allowed_mirroring_axes") or (),
            mirror=self.notes.mirror,
            coarse=coarse,
        )

    @property
    def _intensities(self) -> dict[str, Any]:
        """The training data's, by channel. Early plans had another word for a channel."""
        key = "foreground_intensity_properties"
        return self._plans.get(f"{key}_per_channel") or self._plans[f"{key}_by_modality"]

    def _network_classes(self) -> list[int]:
        labels = [value for name, value in self._description["labels"].items() if name != "ignore"]
        return sorted(set(np.hstack(labels).astype(int).tolist()) - {0})

    def _training_orientation(self, stated: str | None) -> str | None:
        recorded = self.notes.orientation
        if stated and recorded and stated != recorded:
            raise InputError(
                f"--orientation is {stated}, but {self._stored.folder} records that its training files were "
                f"{recorded}. Leave the option out."
            )
        if recorded or stated or self.pictures or reorients(self._reader):
            return recorded or stated
        return self._stored.training_orientation()

    def _declared_names(self) -> dict[int, str]:
        """Name the classes; a region's name serves only if the region is one class."""
        declared = {name: np.ravel(values) for name, values in self._description["labels"].items()}
        return {
            int(values[0]): name
            for name, values in declared.items()
            if len(values) == 1 and int(values[0]) and name != "ignore"
        }

    def _check(self, image: Image, source: object) -> None:
        if len(image.array) != len(self.channels):
            raise InputError(
                f"{source} has {len(image.array)} channel(s), but the model was trained on "
                f"{len(self.channels)}: {', '.join(self.channels)}."
            )
        if not np.isfinite([image.array.min(), image.array.max()]).all():
            raise InputError(f"{source} holds NaN or infinite values. Replace them first.")

    def _turn(self, grid: Grid, source: object) -> Reorientation:
        """Return the change from a scan's axes to the network's."""
        stored, trained = AxisOrder.of(grid), self.orientation
        if trained and not stored.orientation:
            log.warning(f"{source} has no orientation. It is taken to be stored as the training files were.")
        if stored.orientation and self.takes_scans_as_stored:
            log.warning(
                "The model does not record the orientation of its training data, so images are used as stored, "
                f"which is {stored.orientation}. If those were stored otherwise, give theirs with --orientation."
            )
        read = stored.assuming(trained).towards(AxisOrder.of_reader(self._reader, trained), len(grid.shape))
        order = self._plans["transpose_forward"] if len(grid.shape) == 3 else (0, 1)
        return Reorientation(
            tuple(read.axes[axis] for axis in order), tuple(order.index(axis) for axis in read.flips)
        )

    def _spacing(self, grid: Grid, turn: Reorientation, source: object) -> list[float]:
        if not (self.notes.in_pixels or self._reader == "NaturalImage2DIO"):
            if grid.has_spacing:
                spacing = preprocessing.spacing_as_read(grid)
                return [spacing[axis] for axis in turn.axes]
            log.warning(f"{source} has no spacing, so that of the training images is used. See --spacing.")
        return list(self._plans["original_median_spacing_after_transp"][-len(turn.axes) :])

    def _misfit(self, image: np.ndarray, spacing: list[float], turn: Reorientation) -> str | None:
        usual = self._plans["original_median_spacing_after_transp"]
        first = 3 - len(self._configuration["spacing"])
        in_file_order = [axis + 3 - len(turn.axes) for axis in turn.inverse.axes]
        resampled = [axis for axis in in_file_order if axis >= first]
        misfits = [fit.spacing_misfit(*(np.take(sizes, resampled).tolist() for sizes in (spacing, usual)))]
        for channel, scheme in enumerate(self._configuration["normalization_schemes"]):
            if scheme in _FIXED_SCALES:
                misfits.append(fit.intensity_misfit(image[channel], self._intensities[str(channel)]))
        return next(filter(None, misfits), None)
