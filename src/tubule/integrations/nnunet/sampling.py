"""Take the skeleton through nnU-Net's own loader and augmentation, unbroken.

The loader crops and pads the labels and nothing else, so the skeleton rides in a spare bit of them. The first
transform takes it out as joined points, which follow the spatial transform's matrix and are drawn at the end.
"""

import copy
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from batchgeneratorsv2.transforms.base.basic_transform import BasicTransform
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform

from tubule.errors import MissingExtraError
from tubule.integrations.nnunet.settings import Mirror
from tubule.skeleton.carry import Polylines

MARK = 1 << 14
"""The loader casts labels to int16, so this is the highest bit, and the limit on the number of classes."""
_LINES = "tubule_skeleton"


@dataclass(frozen=True)
class _Crops:
    """An array whose crops are copies, since transforms work in place. `marks` are set in each."""

    array: Any
    dtype: type
    marks: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __getitem__(self, box: tuple[slice, ...]) -> np.ndarray:
        crop: np.ndarray = np.array(
            self.array[box], self.dtype, copy=isinstance(self.array, np.ndarray) or None
        )
        if self.marks is not None:
            voxels = self.marks - [side.start for side in box[1:]]
            crop[0][tuple(voxels[((voxels >= 0) & (voxels < crop.shape[1:])).all(axis=1)].T)] |= MARK
        return crop


class MarkedDataset:
    """An nnU-Net dataset whose labels carry the skeleton. Up to `keep` bytes of cases stay in memory."""

    def __init__(self, dataset: Any, skeletons: dict[str, np.ndarray], *, keep: int = 0) -> None:
        self.identifiers = dataset.identifiers
        self._dataset, self._skeletons, self._room = dataset, skeletons, keep
        self._kept: dict[str, tuple[Any, ...]] = {}

    def load_case(self, case: str) -> tuple[Any, ...]:
        """Return the image, labels, previous stage's labels and properties, as nnU-Net's datasets do."""
        image, labels, previous, properties = self._kept.get(case) or self._dataset.load_case(case)
        size = 6 * np.prod(image.shape)
        if case not in self._kept and size <= self._room:
            self._room -= size
            self._kept[case] = (image := image[:], labels := labels[:], previous, properties)
        return (
            _Crops(image, np.float32),
            _Crops(labels, np.int16, self._skeletons.get(case)),
            previous,
            properties,
        )


class TakeSkeleton(BasicTransform):
    """Move the skeleton out of the labels."""

    def apply(self, data_dict: dict[str, Any], **params: Any) -> dict[str, Any]:
        labels = data_dict["segmentation"][0].numpy()
        voxels = np.unravel_index(np.flatnonzero(labels >= MARK), labels.shape)
        labels[voxels] -= MARK
        return data_dict | {_LINES: Polylines.from_voxels(np.column_stack(voxels))}


class FollowSpatial(BasicTransform):
    """Run nnU-Net's spatial transform, and move the skeleton's points as it moves the image."""

    def __init__(self, spatial: SpatialTransform) -> None:
        super().__init__()
        if spatial.p_elastic_deform or spatial.random_crop:
            raise RuntimeError(
                "Tubule can carry a skeleton only through an affine transform about the centre."
            )
        _check_convention(spatial)
        self.spatial = spatial

    def apply(self, data_dict: dict[str, Any], **params: Any) -> dict[str, Any]:
        chosen = self.spatial.get_parameters(**data_dict)
        lines = data_dict[_LINES]
        source = data_dict["image"].shape[1:]
        matrix, offset = np.eye(lines.points.shape[1]), np.zeros(lines.points.shape[1])
        moved = slice(-len(source), None)  # Dummy-2D augmentation leaves the first axis alone.
        matrix[moved, moved], offset[moved] = _motion(chosen["affine"], source, self.spatial.patch_size)
        return self.spatial.apply(data_dict, **chosen) | {_LINES: lines.mapped(matrix, offset)}


def _motion(affine: np.ndarray | None, source: Any, patch: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix and offset that take an index in the source to its place in the patch."""
    source, patch = np.array(source), np.array(patch)
    if affine is None:
        return np.eye(len(patch)), patch // 2 - source // 2
    matrix = np.linalg.inv(affine)
    return matrix, (patch - 1) / 2 - matrix @ (source - 1) / 2


def _check_convention(spatial: SpatialTransform) -> None:
    """Crop and turn an image of its own coordinates, to see that it moves as `_motion` says."""
    probe, ndim = copy.copy(spatial), len(spatial.patch_size)
    probe.patch_size, source = (5, 4, 6)[:ndim], (18, 19, 20)[:ndim]
    probe.rotation, probe.scaling = 0.4, 1.2
    for probe.p_rotation in (0, 1):
        probe.p_scaling = probe.p_rotation
        sample = {"image": torch.from_numpy(np.indices(source, np.float32))}
        chosen = probe.get_parameters(**sample)
        matrix, offset = _motion(chosen.get("affine"), source, probe.patch_size)
        origins = probe.apply(sample, **chosen)["image"].flatten(1).T.numpy()
        if not np.allclose(origins @ matrix.T + offset, list(np.ndindex(probe.patch_size)), atol=0.01):
            raise MissingExtraError(
                f"batchgeneratorsv2 {version('batchgeneratorsv2')} turns images in a way that the skeleton "
                'cannot follow. Run: pip install "batchgeneratorsv2>=0.3.4,<0.4"'
            )


class MirrorSides(BasicTransform):
    """Flip half of the samples from left to right, and swap their paired classes."""

    def __init__(self, mirror: Mirror, classes: int) -> None:
        super().__init__()
        self.axis = mirror.axis
        # After the classes come the ignore label and, at index -1, the padding.
        self.swapped = torch.tensor([*mirror.swapped(classes + 1), -1], dtype=torch.int16)

    def apply(self, data_dict: dict[str, Any], **params: Any) -> dict[str, Any]:
        if torch.rand(()) < 0.5:
            return data_dict
        image = data_dict["image"] = data_dict["image"].flip(self.axis + 1)
        data_dict["segmentation"] = self.swapped[data_dict["segmentation"].flip(self.axis + 1).int()]
        if _LINES in data_dict:
            flipped = np.arange(image.ndim - 1) == self.axis
            offset = flipped * (image.shape[self.axis + 1] - 1.0)
            data_dict[_LINES] = data_dict[_LINES].mapped(np.diag(1.0 - 2 * flipped), offset)
        return data_dict


class AppendTargets(BasicTransform):
    """Add the thin skeleton, then what the loss prepares from it, to nnU-Net's list of label levels."""

    def __init__(self, loss: Any) -> None:
        super().__init__()
        self.loss = loss

    def apply(self, data_dict: dict[str, Any], **params: Any) -> dict[str, Any]:
        levels = [level[None] for level in data_dict["segmentation"]]
        if _LINES in data_dict:
            thin = torch.from_numpy(data_dict.pop(_LINES).draw(levels[0].shape[2:]))[None, None]
            prepared = self.loss.prepare(levels, thin)
        else:
            thin = self.loss.skeletonize(levels[0])
            prepared = self.loss.prepare(levels, thin if self.loss.reference_skeleton == "thinning" else None)
        return data_dict | {"segmentation": [target[0] for target in (*levels, thin, *prepared)]}


class TargetListLoss(torch.nn.Module):
    """A Tubule loss as nnU-Net calls one, on the list that `AppendTargets` made. Keeps the last terms."""

    def __init__(self, loss: Any) -> None:
        super().__init__()
        self.loss = loss
        self.terms: dict[str, torch.Tensor] = {}

    def forward(self, logits: list[torch.Tensor], targets: list[torch.Tensor]) -> torch.Tensor:
        labels, (thin, *prepared) = targets[: len(logits)], targets[len(logits) :]
        total, self.terms = self.loss.with_terms(logits, labels, thin, prepared=prepared)
        return total
