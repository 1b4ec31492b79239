"""Tell, before any work, whether a scan is clearly of another kind than a model's training data."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

QUANTILES = "image_quantiles"
"""Where a channel's intensity properties hold `pooled_quantiles`. Stock plans describe only the foreground."""

_SAMPLES = 10**6
_ALL_AXES_OFF, _ONE_AXIS_OFF = 5, 20
"""Factors of spacing. Thick slices alone differ by up to ten; other units differ by ten along every axis."""
_ORDINARY_MM = 1.0
"""Scanners give about this or less, however coarse the copies were that a model trained on."""
_SPAN_OFF = 5
_OFFSET = 1024
_SOFT_TISSUE, _AIR = (-150, 150), (-1015, -200)
"""Hounsfield units. The air leaves out -1024, with which scanners pad their images."""


def pooled_quantiles(images: Iterable[np.ndarray]) -> list[float]:
    """Return the percentiles 0 to 100 of some images' voxels together."""
    return np.percentile(np.concatenate([_sample(image) for image in images]), np.arange(101)).tolist()


def spacing_misfit(spacing: Sequence[float], usual: Sequence[float]) -> str | None:
    """Say how a scan's spacing is beyond belief for a model, if it is.

    >>> spacing_misfit((0.5, 0.5, 5), (0.5, 0.5, 0.5))
    >>> spacing_misfit((0.4, 0.4, 0.6), (6, 6, 6))
    >>> spacing_misfit((0.1, 0.1), (1, 1))
    'has a spacing of 0.1 x 0.1 mm, but the model was trained on 1 x 1 mm. Check the units in its header'
    """
    coarser = np.divide(spacing, usual)
    finer = np.minimum(usual, _ORDINARY_MM) / spacing
    if all(factors.min() < _ALL_AXES_OFF and factors.max() < _ONE_AXIS_OFF for factors in (coarser, finer)):
        return None
    own, trained = (" x ".join(f"{size:.3g}" for size in sizes) for sizes in (spacing, usual))
    return (
        f"has a spacing of {own} mm, but the model was trained on {trained} mm. Check the units in its header"
    )


def intensity_misfit(channel: np.ndarray, trained: dict[str, Any]) -> str | None:
    """Say how a channel is on another scale than a model's, for normalisations that do not adapt to a scan."""
    lowest = float(channel.min())
    highest = float(channel.max())
    sample = _sample(channel)
    if lowest == highest:
        return None
    if QUANTILES in trained:
        usual = np.array(trained[QUANTILES])
        low = usual[1]
        high = max(usual[-2], trained["percentile_99_5"])
        what = "images"
        too_wide = np.ptp(np.percentile(sample, (1, 99))) > _SPAN_OFF * np.ptp(usual)
        in_hounsfield = _share(usual, _SOFT_TISSUE, _OFFSET) < 0.05
        without_offset = _lacks_offset(usual)
    else:
        low = trained["percentile_00_5"]
        high = trained["percentile_99_5"]
        what = "foreground"
        too_wide = without_offset = False
        # Without the offset, tissue would lie near 1024, and air near 0 but never below it.
        in_hounsfield = trained["median"] < _OFFSET + _SOFT_TISSUE[0] and not 0 <= trained["min"] <= low < 50
    found = (
        f"has values from {lowest:.4g} to {highest:.4g}, but the model was trained on {what} "
        f"from {low:.4g} to {high:.4g}."
    )
    if in_hounsfield and _lacks_offset(sample):
        return f"{found} It looks like a CT that was stored without its offset of -{_OFFSET}"
    if without_offset and _share(sample, _AIR) > 0.02 and _share(sample, _SOFT_TISSUE, _OFFSET) < 0.05:
        return f"{found} It looks like a CT in Hounsfield units, and the training scans lacked their offset"
    # Padding with zeros would hide that all the rest lies out of range.
    values = sample[sample != 0] if sample.any() else sample
    apart = highest < low or np.percentile(values, 0.1) > high
    if apart or too_wide or _SPAN_OFF * (highest - lowest) < high - low:
        return f"{found} Check its scale and offset"
    return None


def _sample(image: np.ndarray) -> np.ndarray:
    stride = math.ceil((image.size / _SAMPLES) ** (1 / np.count_nonzero(np.greater(image.shape, 1))))
    return image[(slice(None, None, stride),) * image.ndim].astype(float).ravel()


def _share(values: np.ndarray, band: tuple[int, int], shift: int = 0) -> float:
    return float(np.mean((values > band[0] + shift) & (values < band[1] + shift)))


def _lacks_offset(values: np.ndarray) -> bool:
    """Tell whether there is no air, and a peak where soft tissue would be; bone spreads far wider."""
    below, peak, above = (_share(values, _SOFT_TISSUE, _OFFSET + shift) for shift in (-300, 0, 300))
    return peak > max(0.05, below + above) and _share(values, _AIR) < 0.005
