"""Move labels to another grid by nearest neighbour."""

import numpy as np

from tubule.foreground import Foreground
from tubule.volume import Grid, Volume


def to_index(source: Grid, target: Grid, voxels: np.ndarray) -> np.ndarray:
    """Map (N, ndim) indices of `source` to those of `target`, which need not be whole."""
    axes = target.affine[:3, : len(target.shape)]
    return (source.to_world(voxels) - target.affine[:3, 3]) @ np.linalg.pinv(axes).T


def reach(volume: Volume, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and stop, in the indices of `grid`, of a box that holds the volume's foreground."""
    runs, ndim = volume.foreground.runs, len(grid.shape)
    ends = np.concatenate([runs[:, :3], runs[:, [0, 1, 3]] - (0, 0, 1)])[:, -ndim:]
    centres = to_index(volume.grid, grid, ends)
    steps = to_index(volume.grid, grid, np.eye(ndim)) - to_index(volume.grid, grid, np.zeros((1, ndim)))
    half_voxel = np.abs(steps).sum(axis=0) / 2
    low = np.ceil(centres.min(axis=0) - half_voxel)
    high = np.floor(centres.max(axis=0) + half_voxel) + 1
    return low.astype(int), high.astype(int)


def resampled(volume: Volume, grid: Grid) -> Foreground:
    """Look up the nearest voxel, a plane at a time, within the box that the foreground can reach."""
    source, ndim = volume.foreground, len(grid.shape)
    voxels = [np.empty((0, ndim), int)]
    labels = [np.empty(0, np.int64)]
    if source.count:
        low, high = np.clip(np.add(reach(volume, grid), [[-1], [1]]), 0, grid.shape)
        plane = np.indices((1, *(high - low)[1:])).reshape(ndim, -1).T + low
        for step in np.eye(ndim, dtype=int)[0] * np.arange(high[0] - low[0])[:, None]:
            nearest = np.floor(to_index(grid, volume.grid, plane + step) + 0.5).clip(-1, max(source.shape))
            found = source.locate(nearest)
            voxels.append(plane[found >= 0] + step)
            labels.append(source.labels[found[found >= 0]])
    return Foreground.from_voxels(np.concatenate(voxels), np.concatenate(labels), grid.shape)
