"""The two walls of a vessel in a 2D picture, where the mouth of another hides one."""

import numpy as np

from tubule.measuring.courses import Courses, dots
from tubule.skeleton._kernels.sections import Cuts


def across(normals: np.ndarray) -> np.ndarray:
    """Return the directions in the picture at right angles to these."""
    return np.cross([1.0, 0.0, 0.0], normals)


def wall_points(cuts: Cuts, normals: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the (M, 2, 3) points at which sections meet their two walls; NaN at a mouth."""
    is_half, ways = cuts.seen == 0.5, across(normals)
    reach = np.where(is_half, 0, cuts.areas / 2)[:, None, None] * np.array([-1, 1])[:, None] * ways[:, None]
    is_second = dots(cuts.centroids - places, ways) > 0
    is_wall = (cuts.seen == 1)[:, None] | (is_half[:, None] & np.column_stack([~is_second, is_second]))
    return np.where(is_wall[..., None], cuts.centroids[:, None] + reach, np.nan)


def bridge_mouths(cuts: Cuts, walls: np.ndarray, course: Courses, normals: np.ndarray) -> None:
    """Give the sections with only one wall their width and centre.

    The hidden wall runs straight from lip to lip. Where the other narrows meanwhile, it is taken to do so too.
    """
    ways, at = across(normals), np.arange(len(walls))
    offsets = np.einsum("ijk,ik->ij", walls - course.points[:, None], ways) * [-1, 1]
    is_whole = np.isfinite(offsets).all(axis=1)
    halves = np.flatnonzero(cuts.seen == 0.5)
    before = np.maximum.accumulate(np.where(is_whole, at, -1))[halves]
    after = np.minimum.accumulate(np.where(is_whole, at, len(at))[::-1])[::-1][halves]
    piece = course.line[halves]
    has_lips = (before >= course.firsts[piece]) & (after <= course.lasts[piece])
    before, after = np.where(has_lips, before, halves), np.where(has_lips, after, halves)
    share = ((halves - before) / np.maximum(after - before, 1))[:, None]
    straight = offsets[before] + share * (offsets[after] - offsets[before])
    seen = np.fmax(*offsets[halves].T)[:, None]
    narrowing = np.fmin(np.fmax(*(offsets[halves] - straight).T), 0)[:, None]
    mended = np.where(
        np.isnan(offsets[halves]), np.where(has_lips[:, None], straight + narrowing, seen), seen
    )
    cuts.areas[halves] = np.maximum(mended.sum(axis=1), 0)
    cuts.widths[halves] = cuts.areas[halves, None]
    cuts.centroids[halves] = course.points[halves] + np.diff(mended) / 2 * ways[halves]
