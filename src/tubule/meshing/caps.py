"""Cut each end of a surface square to its centreline and cap it, as flow simulation needs."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from tubule.geometry.meshes import Mesh
from tubule.meshing._kernels.cutting import beyond_plane, fill_outline, rim_of, rings_of
from tubule.meshing.ends import End, centreline_ends, cropped_ends
from tubule.volume import Volume

_FULL_SECTION, _EASING = 0.98, 0.02
"""A cut has left the rounded or slanted end once it has this share of the area at the next plane.

The share falls with each plane, so that a tapering vessel is not cut back to its fork.
"""

_REACH_RADII = 3.0
"""What a cut takes lies within this many radii, beyond the way to the tip. More would be another vessel."""

_CLEARANCE = 0.05
"""In voxels. Points nearer to a cut are moved back along the wall, so that it makes no slivers."""

_WALL = 1


class Capped(NamedTuple):
    """A surface with flat ends.

    Attributes
    ----------
    mesh : Mesh
        With `patches`.
    table : dict of columns
        A row for each cap, the largest first: its `id` and `name` in the mesh, its `class` and `class_name`, its
        centre `x`, `y`, `z` and outward normal `normal_x`, `normal_y`, `normal_z` in LPS, its `area` in mm², and
        the `diameter` of a circle of that area.
    uncut : (N, 3) float
        The tips, in LPS mm, of the ends that stay part of the wall: sacs, and those too short to cut.
    """

    mesh: Mesh
    table: dict[str, list]
    uncut: np.ndarray


class _Cut(NamedTuple):
    """A plane's outward normal, the points that it takes, the edges that it crosses and where, and its section."""

    normal: np.ndarray
    beyond: np.ndarray
    rim: np.ndarray
    outline: np.ndarray
    centre: np.ndarray
    area: float


class _Wall:
    """A surface from which ends are taken, one after another."""

    def __init__(self, mesh: Mesh, voxel: float) -> None:
        self.points, self.voxel = mesh.points.astype(float), voxel
        self.bounds, self.nexts, self.lasts = rings_of(mesh.triangles.view(np.uint32), len(mesh.points))
        self.taken = np.zeros(len(mesh.points), bool)
        self.tree = KDTree(mesh.points, balanced_tree=False, compact_nodes=False)

    def has(self, end: End) -> bool:
        """Tell whether an end is still there."""
        return not self.taken[self._seed(end)]

    def take(self, end: End) -> _Cut | None:
        """Take an end off where the vessel first has its full section; None if it cannot be cut."""
        outer = None
        for number, cut in enumerate(filter(None, self._cuts(end))):
            if outer and outer.area >= (_FULL_SECTION - number * _EASING) * cut.area:
                break
            outer = cut
        else:
            if not (outer and end.is_vessel):
                return None
        self.taken[outer.beyond] = self.taken[outer.rim[:, 1]] = True
        return outer

    def _seed(self, end: End) -> int:
        return int(self.tree.query(end.apex)[1])

    def _cuts(self, end: End) -> Iterator[_Cut | None]:
        seed = self._seed(end)
        for origin, normal in zip(end.origins, end.normals, strict=True):
            reach = math.dist(origin, end.apex) + _REACH_RADII * end.radius + 2 * self.voxel
            beyond = beyond_plane(
                self.points, self.bounds, self.nexts, seed, origin, normal, reach, self.taken
            )
            rim = rim_of(beyond, self.bounds, self.nexts, self.lasts)
            cut = self._section(origin, normal, beyond, rim) if len(rim) else None
            # A section around another point than the centreline's has run into a neighbour.
            yield cut if cut and math.dist(cut.centre, origin) < end.radius else None

    def _section(
        self, origin: np.ndarray, normal: np.ndarray, beyond: np.ndarray, rim: np.ndarray
    ) -> _Cut | None:
        ends = self.points[rim] - origin
        heights = ends @ normal
        gaps = np.abs(heights).clip(_CLEARANCE * self.voxel)
        crossings = ends[:, 0] + (ends[:, 1] - ends[:, 0]) * (gaps[:, 0] / gaps.sum(axis=1))[:, None]
        outline = crossings - np.outer(crossings @ normal, normal)
        following = np.roll(outline, -1, axis=0)
        areas = np.cross(outline, following) @ normal / 2
        if (area := float(areas.sum())) <= 0:
            return None
        return _Cut(
            normal, beyond, rim, origin + outline, origin + areas @ (outline + following) / (3 * area), area
        )


def with_caps(mesh: Mesh, volume: Volume, *, threads: int | None = None) -> Capped:
    """Cut the ends of `mesh`, the surface of `volume`. All classes count as one vessel."""
    wall = _Wall(mesh, min(volume.spacing))
    tips = centreline_ends(volume, threads)
    cuts = [(cut, end.label) for end in (*tips, *cropped_ends(volume)) if (cut := wall.take(end))]
    uncut = [end.apex for end in tips if wall.has(end)]
    cuts.sort(key=lambda pair: -pair[0].area)
    names = {_WALL: "wall"} | {
        number: _cap_name(number, label, volume.names) for number, (_, label) in enumerate(cuts, _WALL + 1)
    }
    centres, normals = (
        np.reshape([getattr(cut, key) for cut, _ in cuts], (-1, 3)) for key in ("centre", "normal")
    )
    areas = np.array([cut.area for cut, _ in cuts])
    table = {
        "id": list(names)[1:],
        "name": list(names.values())[1:],
        "class": [label for _, label in cuts],
        "class_name": [volume.names.get(label, "") for _, label in cuts],
        **dict(zip(("x", "y", "z"), centres.T.tolist(), strict=True)),
        **dict(zip(("normal_x", "normal_y", "normal_z"), normals.T.tolist(), strict=True)),
        "area": areas.tolist(),
        "diameter": np.sqrt(4 * areas / np.pi).tolist(),
    }
    return Capped(replace(_rebuilt(mesh, wall, cuts), patch_names=names), table, np.reshape(uncut, (-1, 3)))


def _cap_name(number: int, label: int, names: Mapping[int, str]) -> str:
    """Return a name of plain letters, digits and underscores, as solvers need for a boundary."""
    plain = unicodedata.normalize("NFKD", names.get(label, "")).encode("ascii", "ignore").decode()
    return "_".join(["cap", str(number), *re.findall("[A-Za-z0-9]+", plain)])


def _rebuilt(mesh: Mesh, wall: _Wall, cuts: list[tuple[_Cut, int]]) -> Mesh:
    """Drop the triangles that the cuts touch, and put in what stays of them and the caps."""
    assert mesh.classes is not None
    is_gone = np.zeros(len(mesh.points), bool)
    for cut, _ in cuts:
        is_gone[cut.beyond] = True
    stays = ~is_gone[mesh.triangles].any(axis=1)
    points = [wall.points]
    triangles = [mesh.triangles[stays]]
    classes = [mesh.classes[stays]]
    patches = [np.full(len(triangles[0]), _WALL)]
    count = len(mesh.points)
    for number, (cut, label) in enumerate(cuts, _WALL + 1):
        outer, new = cut.rim[:, 1], count + np.arange(len(cut.rim))
        heights = (wall.points[outer] - cut.centre) @ cut.normal
        wall.points[outer] -= np.outer((heights + _CLEARANCE * wall.voxel).clip(0), cut.normal)
        next_outer, next_new = np.roll(outer, -1), np.roll(new, -1)
        skirt = np.concatenate(
            [
                np.column_stack([outer, next_new, new]),
                np.column_stack([outer, next_outer, next_new])[outer != next_outer],
            ]
        )
        across = np.linalg.svd(cut.normal[None])[2][1]
        cap = new[
            fill_outline((cut.outline - cut.centre) @ np.array([across, np.cross(cut.normal, across)]).T)
        ]
        points.append(cut.outline)
        triangles += [skirt, cap]
        classes.append(np.full(len(skirt) + len(cap), label))
        patches += [np.full(len(skirt), _WALL), np.full(len(cap), number)]
        count += len(new)
    is_used = np.append(~is_gone, np.ones(count - len(is_gone), bool))
    return Mesh(
        np.concatenate(points)[is_used].astype(np.float32),
        (is_used.cumsum(dtype=np.int32) - 1)[np.concatenate(triangles)],
        np.concatenate(classes),
        np.concatenate(patches),
    )
