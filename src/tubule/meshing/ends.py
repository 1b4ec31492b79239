"""The ends of a tree, and the planes at which each could be cut."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from tubule.foreground import Foreground
from tubule.skeleton import skeletonize
from tubule.volume import Volume

_TO_LPS = (-1, -1, 1)

_MOST_RADII = 6.0
"""No end is cut back farther than this. It allows for a vessel that leaves the scan at 20 degrees to its face."""

_STEP_RADII = 0.5
"""From one plane to the next, and at least a voxel."""

_SWELLING_VOXELS = 4.0
"""Within this distance of an end, smoothing has widened the vessel by what it took off the rim."""

_CHORD_RADII, _CHORD_VOXELS = 1.0, 3.0
"""The direction at a plane is that of the chord this far to both sides."""

_FULL_AT_FACE = 0.75
"""A cropped vessel has at the face this share of its section a step farther in. One that touches it has less."""

_SAC_WIDTH, _SAC_RADII = 1.4, 3.0
"""An end is a sac if it is this much wider than a neck within so many of its radii. An aortic root has 1.2."""


@dataclass(frozen=True, eq=False)
class End:
    """A vessel's end, in LPS mm.

    Attributes
    ----------
    apex : (3,) float
        A point by the wall that closes it.
    origins, normals : (M, 3) float
        A point on the axis and the outward normal of each plane, from the outermost inwards. A sac has none.
    radius : float
    label : int
        Its class.
    is_vessel : bool
        It is surely a vessel, so it is cut even if its section keeps growing. A short one may be a bulge.
    """

    apex: np.ndarray
    origins: np.ndarray
    normals: np.ndarray
    radius: float
    label: int
    is_vessel: bool


def centreline_ends(volume: Volume, threads: int | None) -> list[End]:
    """Return the tips of all classes taken as one vessel, the thickest first, with planes square to the line."""
    skeleton = skeletonize(volume, merge_classes=True, open_faces=True, threads=threads)
    if not len(skeleton.edges):
        return []
    degrees = skeleton.topology.degrees
    places = skeleton.centreline * _TO_LPS
    bounds, chains, _ = skeleton.topology.chains([])
    voxel = float(np.cbrt(np.prod(volume.spacing)))
    ends = [
        _end_of(
            places[rows], skeleton.radii[rows], skeleton.labels[rows], voxel, has_fork=degrees[rows[-1]] > 1
        )
        for start, stop in pairwise(bounds.tolist())
        for rows in (chains[start:stop], chains[start:stop][::-1])
        if degrees[rows[0]] == 1
    ]
    return sorted(ends, key=lambda end: -end.radius)


def _end_of(
    places: np.ndarray, radii: np.ndarray, labels: np.ndarray, voxel: float, *, has_fork: bool
) -> End:
    """Lay the planes along a chain of the centreline, which starts at its tip."""
    walked = np.append(0, np.linalg.norm(np.diff(places, axis=0), axis=1).cumsum())
    room = max(walked[-1] - radii[-1], 0) if has_fork else walked[-1] / 2
    near = walked <= np.minimum(room, _MOST_RADII * np.maximum.accumulate(radii))
    radius = float(np.median(radii[near]))
    label = _commonest(labels[near])

    def at(distances: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(distances, walked, column) for column in places.T])

    step = max(_STEP_RADII * radius, voxel)
    half = max(_CHORD_RADII * radius, _CHORD_VOXELS * voxel)
    # The line stops a ball's radius short of the wall, so the first planes lie beyond its tip.
    first, is_long = min(step - radii[0], 0), room > radius
    if is_long:
        first = min(max(step, _SWELLING_VOXELS * voxel) - radii[0], room / 2)
    distances = np.arange(
        first, min(room, _MOST_RADII * radius) + step if is_long else first + 1.5 * step, step
    )
    chords = at(distances - half) - at(np.maximum(distances, 0) + half)
    normals = chords / np.linalg.norm(chords, axis=1, keepdims=True).clip(1e-12)
    origins = at(distances) - normals * np.minimum(distances, 0)[:, None]
    apex = places[0] + normals[0] * radii[0]
    widest = radii[walked <= radii[0]].max()
    neck = radii[(walked <= min(room, _SAC_RADII * widest)) & (walked >= min(room, widest))].min(
        initial=widest
    )
    count = 0 if widest > _SAC_WIDTH * neck + voxel else len(origins)
    return End(apex, origins[:count], normals[:count], radius, label, is_long)


def cropped_ends(volume: Volume) -> Iterator[End]:
    """Yield each place where a vessel leaves the labels' bounding box, with one plane parallel to that face.

    A vessel that is cropped just beyond a fork has no centreline of its own, and shows only here.
    """
    labels = volume.foreground
    for axis, side in product(range(3), (0, 1)):
        face = _slice(labels, axis, labels.box[side, axis] - side)
        way = (1, -1)[side]
        inward = volume.affine[:3, axis] * _TO_LPS * way
        across = np.cross(*np.delete(volume.affine[:3, :3].T, axis, axis=0)) * _TO_LPS
        normal = across / np.linalg.norm(across) * -np.sign(across @ inward)
        count, patches = _patches(face)
        for members in (patches == patch for patch in range(count)):
            voxels = face.voxels[members]
            radius = float(np.sqrt(len(voxels) * np.linalg.norm(across) / np.pi))
            if not _is_cropped(labels, voxels, axis, way, radius / volume.spacing[axis]):
                continue
            points = volume.grid.to_world(voxels) * _TO_LPS
            centre = points.mean(axis=0)
            apex = points[np.linalg.norm(points - centre, axis=1).argmin()] - inward / 2
            label = _commonest(face.labels[members])
            yield End(apex, np.array([centre + inward]), np.array([normal]), radius, label, is_vessel=True)


def _is_cropped(labels: Foreground, voxels: np.ndarray, axis: int, way: int, radius: float) -> bool:
    """Tell whether a patch on a face, of a `radius` in slices, has the vessel's full section.

    A near slice tells it where a branch leaves a little farther in, and a far one where the wall is rough.
    """
    for depth in (2, max(round(_STEP_RADII * radius), 2)):
        share = 1 - (1 - _FULL_AT_FACE) * min(depth / (_STEP_RADII * radius), 1)
        if len(voxels) >= share * _section_size(labels, voxels, axis, way * depth):
            return True
    return False


def _section_size(labels: Foreground, voxels: np.ndarray, axis: int, shift: int) -> float:
    """Count the voxels of the patches that lie under these in another slice; infinity if there are none."""
    moved = voxels + shift * np.eye(3, dtype=int)[axis]
    layer = _slice(labels, axis, moved[0, axis])
    patches, under = _patches(layer)[1], layer.locate(moved)
    return np.isin(patches, patches[under[under >= 0]]).sum() or np.inf


def _patches(layer: Foreground) -> tuple[int, np.ndarray]:
    count, patch_of_run = layer.components()
    return count, patch_of_run.repeat(layer.lengths)


def _commonest(labels: np.ndarray) -> int:
    return Counter(labels.tolist()).most_common(1)[0][0]


def _slice(labels: Foreground, axis: int, index: int) -> Foreground:
    """Return the voxels that have this index along an axis."""
    runs = labels.runs.copy()
    if axis == 2:
        runs[:, 2:] = runs[:, 2:].clip(index, index + 1)
    inside = runs[:, 2] < runs[:, 3] if axis == 2 else runs[:, axis] == index
    return Foreground(labels.shape, runs[inside], labels.values[inside])
