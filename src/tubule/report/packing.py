"""Data as text that a page holds and its scripts unpack. See scripts/runs.js for the way back."""

import base64
import io
import zlib

import numpy as np

from tubule.report.blocks import Figure

_LEVEL = 4
"""Of zlib. Higher ones take twice as long and save a few percent."""


def deflated(data: bytes) -> str:
    """Return bytes compressed, in base64."""
    return base64.b64encode(zlib.compress(data, _LEVEL)).decode()


def packed_table(table: np.ndarray) -> str:
    """Deflate the steps down each column of integers, with their signs in the lowest bit and low bytes first."""
    steps = np.diff(table.T, prepend=0).astype(np.int32).ravel()
    unsigned = ((steps << 1) ^ (steps >> 31)).astype("<u4")
    return deflated(unsigned.view(np.uint8).reshape(-1, 4).T.tobytes())


def jpeg_url(grey: np.ndarray, longest_side: int | None = None) -> str:
    """Return a picture of bytes as a URL that holds it."""
    from PIL import Image

    picture, buffer = Image.fromarray(grey), io.BytesIO()
    if longest_side:
        picture.thumbnail((longest_side, longest_side))
    picture.save(buffer, "JPEG", quality=85, optimize=True)
    return Figure(buffer.getvalue(), "image/jpeg").url
