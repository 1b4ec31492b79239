"""The skeleton of a whole case, as the mask that a framework's pipeline carries to the loss."""

from collections.abc import Sequence

import numpy as np

from tubule.errors import InputError
from tubule.skeleton import Method, skeletonize


def skeleton_mask(
    name: str, labels: np.ndarray, spacing: Sequence[float], method: Method, ignore_label: int | None
) -> np.ndarray:
    """Return 1 on the skeleton of channel-first labels and 0 elsewhere, in the same shape."""
    if labels.ndim not in (3, 4) or len(labels) != 1:
        raise InputError(
            f"{name!r} has shape {labels.shape}, but must be (1, *volume) with a 2D or 3D volume. "
            "Compute the skeleton after adding the channel axis, and before making labels one-hot."
        )
    mask = np.zeros(labels.shape, np.uint8)
    volume = labels[0]
    drawn = mask[0]
    sizes = list(spacing[: labels.ndim - 1])
    if volume.ndim == 3 and 1 in volume.shape:  # A 2D image, as TorchIO holds them.
        axis = volume.shape.index(1)
        volume, drawn = volume.squeeze(axis), drawn.squeeze(axis)
        del sizes[axis]
    if ignore_label is not None:
        volume = volume * (volume != ignore_label)
    drawn[tuple(skeletonize(volume, spacing=sizes, method=method).voxels.T)] = 1
    return mask
