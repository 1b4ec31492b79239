"""What a configuration's plans ask to be done to a scan: cropping, normalising and resampling."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nnunetv2.preprocessing.normalization import default_normalization_schemes

from tubule.errors import InputError
from tubule.inference import Resampling
from tubule.inference.resizing import ORDERS
from tubule.volume import Grid

_ANISOTROPY = 3
"""Where slices are thicker than this many voxels, nnU-Net resamples across them with a lower order."""
_RESAMPLED = ("data", "seg", "probabilities")


def check_supported(configuration: dict[str, Any]) -> None:
    """Refuse plans that name code which is no part of stock nnU-Net, rather than predict with other steps."""
    unknown = {configuration["preprocessor_name"]} - {"DefaultPreprocessor"}
    unknown |= set(configuration["normalization_schemes"]) - set(vars(default_normalization_schemes))
    for what in _RESAMPLED:
        if not set(_orders(configuration, what)) <= set(ORDERS[:2] if what == "probabilities" else ORDERS):
            unknown.add(
                f"{configuration[f'resampling_fn_{what}']} with {configuration[f'resampling_fn_{what}_kwargs']}"
            )
    if unknown:
        raise InputError(
            f"the model's plans prepare scans with {min(unknown)}, which Tubule does not reproduce. "
            "Predict with the nnU-Net that trained it."
        )


def nonzero_box(image: np.ndarray) -> tuple[slice, ...]:
    """Return the box outside which all channels are zero; the whole of an image that holds nothing else."""
    filled = np.asarray(image.any(axis=0))
    rows = np.asarray(filled.any(axis=2))
    spans = map(np.flatnonzero, (rows.any(axis=1), rows.any(axis=0), filled.any(axis=(0, 1))))
    return tuple(slice(span[0], span[-1] + 1) if len(span) else slice(0, None) for span in spans)


def normalised(image: np.ndarray, configuration: dict[str, Any], properties: dict[str, Any]) -> np.ndarray:
    """Return a float32 copy of a cropped image, with the intensities that the network was trained on."""
    result = image.astype(np.float32, order="C")
    masked = configuration["use_mask_for_norm"]
    inside = None
    if any(masked):
        from scipy.ndimage import binary_fill_holes

        inside = binary_fill_holes(result.any(axis=0)).astype(np.int8) - 1
    for channel, name in enumerate(configuration["normalization_schemes"]):
        scheme = getattr(default_normalization_schemes, name)(masked[channel], properties[str(channel)])
        try:
            result[channel] = scheme.run(result[channel], inside)
        except AssertionError as error:
            raise InputError(f"cannot be normalised as the model asks ({error}).") from error
    return result


def spacing_as_read(grid: Grid) -> Sequence[float]:
    """Return the spacing that nnU-Net's reader reports, to its last digit.

    A tilted grid's axes are off by a rounding error, and at a ratio of exactly 3 that would decide how slices
    are resampled.
    """
    if isinstance(grid.header, Nifti1Header):
        stated = grid.header["pixdim"][1 : 1 + len(grid.shape)]
        return stated.tolist() if np.allclose(stated, grid.spacing, rtol=1e-4, atol=0) else grid.spacing
    is_tilted = np.count_nonzero(grid.affine[:3, : len(grid.shape)]) > len(grid.shape)
    return [float(f"{size:.12g}") for size in grid.spacing] if is_tilted else grid.spacing


def resampling(shape: Sequence[int], spacing: Sequence[float], configuration: dict[str, Any]) -> Resampling:
    """Return the way to the network's grid and back. A 2D configuration keeps the slices."""
    target = [spacing[0], *configuration["spacing"]][-3:]
    if configuration["resampling_fn_data"] == "no_resampling_hack":
        target = list(spacing)
    sizes = (
        max(1, round(own / wanted * size)) for own, wanted, size in zip(spacing, target, shape, strict=True)
    )
    orders = []
    for what in _RESAMPLED:
        old, new = (target, spacing) if what == "probabilities" else (spacing, target)
        thick = _thick_axis(old, new, configuration[f"resampling_fn_{what}_kwargs"])
        within, across = _orders(configuration, what)
        orders.append(tuple(across if axis == thick else within for axis in range(3)))
    return Resampling(tuple(sizes), *orders)


def _orders(configuration: dict[str, Any], what: str) -> tuple[int, int]:
    """Return the spline orders within thick slices and across them; -1 for what is no spline."""
    options = configuration[f"resampling_fn_{what}_kwargs"]
    match configuration[f"resampling_fn_{what}"]:
        case "resample_data_or_seg_to_shape":
            return options.get("order", 3), options.get("order_z", 0)
        case "resample_torch_fornnunet":
            modes = {"nearest-exact": 0, "linear": 1}
            return 1, modes.get(options.get("aniso_axis_mode", "nearest-exact"), -1)
        case "no_resampling_hack":
            return 0, 0
    return -1, -1


def _thick_axis(old: Sequence[float], new: Sequence[float], options: dict[str, Any]) -> int | None:
    forced = options.get("force_separate_z")
    limit = options.get("separate_z_anisotropy_threshold", _ANISOTROPY)
    for spacing in (old, new):
        if forced or (forced is None and max(spacing) / min(spacing) > limit):
            thickest = [axis for axis, size in enumerate(spacing) if size == max(spacing)]
            return thickest[0] if len(thickest) == 1 else None
    return None
