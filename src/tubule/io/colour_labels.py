"""Classes drawn as flat colours. A colour is the same class in every file, whatever else the file holds."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from tubule.errors import InputError
from tubule.foreground import Foreground

MAX_COLOURS = 64

# Red arteries, blue veins and green crossings are the custom for retinal images.
_PURE = {0xFF0000: "red", 0x0000FF: "blue", 0x00FF00: "green"}
_PURE |= {0xFFFF00: "yellow", 0x00FFFF: "cyan", 0xFF00FF: "magenta"}
_CLASS_OF_PURE = {colour: number for number, colour in enumerate(_PURE, 1)}
_GREY = 0x010101
_MIXED = 1 << 24  # Added to any other colour, so that it meets no grey level.


def packed(chunks: Iterable[np.ndarray], channels: int) -> Iterator[np.ndarray]:
    """Yield each pixel as 0xRRGGBB; a transparent pixel is black."""
    for chunk in chunks:
        if chunk.dtype != np.uint8:
            raise InputError(f"it has {channels} channels of {chunk.dtype}, but colour labels must be 8-bit.")
        pixels = chunk.reshape(-1, channels).astype(np.uint32)
        codes = (
            pixels[:, 0] * _GREY if channels < 3 else pixels[:, 0] << 16 | pixels[:, 1] << 8 | pixels[:, 2]
        )
        yield codes if channels % 2 else np.where(pixels[:, -1] > 0, codes, 0)


def classes_from_colours(colours: Foreground) -> tuple[Foreground, dict[int, str]]:
    """Turn runs of packed colours into classes, and name those that are not grey."""
    codes = colours.classes.tolist()
    if any(code % _GREY for code in codes):
        if len(codes) > MAX_COLOURS:
            raise InputError(
                f"it has {len(codes):,} colours, but labels may have {MAX_COLOURS}. It is a photograph, or "
                "was smoothed or saved as JPEG on its way. Export the labels with flat colours."
            )
        if colours.count == np.prod(colours.shape):
            raise InputError(
                "it has no black or transparent pixel, so its background is unknown. Make it black."
            )
    values = [_CLASS_OF_PURE.get(code, _MIXED + code if code % _GREY else code // _GREY) for code in codes]
    if len(set(values)) < len(values):
        raise InputError(
            "it mixes pure colours with nearly black greys. Export the labels with flat colours."
        )
    names = {
        value: _PURE.get(code, f"#{code:06x}")
        for value, code in zip(values, codes, strict=True)
        if code % _GREY
    }
    return colours.relabelled(np.array(values, np.int64)[np.searchsorted(codes, colours.values)]), names


def painted_colour(name: str) -> str | None:
    """Return the CSS colour of a class that was named after it; None for any other name."""
    pure = {word: f"#{code:06x}" for code, word in _PURE.items()}
    return name if re.fullmatch("#[0-9a-f]{6}", name) else pure.get(name)


def colours_of(labels: np.ndarray) -> np.ndarray | None:
    """Return the RGB picture that reads as `labels`; None if some class is no colour's."""
    values, inverse = np.unique(labels, return_inverse=True)
    if not ((values < 256) | (values // _MIXED == 1)).all():
        return None
    pure = dict(enumerate(_PURE, 1))
    codes = [pure.get(value, value * _GREY if value < 256 else value - _MIXED) for value in values.tolist()]
    return (np.array(codes)[:, None] >> [16, 8, 0]).astype(np.uint8)[inverse.reshape(labels.shape)]
