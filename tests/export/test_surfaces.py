"""Surfaces and their caps, against geometry and trimesh."""

import numpy as np
import pytest
import trimesh
from file_makers import OBLIQUE, ORIENTATIONS, affine_of
from scipy.spatial import ConvexHull

import tubule
from tubule.foreground import Foreground
from tubule.meshing import surface_of
from tubule.meshing._kernels.cutting import fill_outline
from tubule.meshing.caps import with_caps
from tubule.phantoms import Phantom, Tube, tapering_tree
from tubule.volume import Grid, Volume, as_volume

TO_LPS = np.array([-1, -1, 1])


def solid(mesh):
    """Join points by their place, as a reader of STL does."""
    made = trimesh.Trimesh(mesh.points, mesh.triangles)
    assert made.is_watertight
    assert made.is_winding_consistent
    return made


def rod(radius, direction, length=24, *, spacing=(1, 1, 1), flat=True, size=None):
    """Return a straight vessel around the middle of its array, and that middle in LPS."""
    size = size or length + 2 * radius + 6
    middle = size / 2 + np.array([0.3, 0.1, 0.45])
    offsets = np.moveaxis(np.indices(np.divide(size, spacing).astype(int)), 0, -1) * spacing - middle
    along = offsets @ direction
    across = np.linalg.norm(offsets - along.clip(-length / 2, length / 2)[..., None] * direction, axis=-1)
    return as_volume((across <= radius) & ((abs(along) <= length / 2) | (not flat)), spacing), middle * TO_LPS


def some_direction(seed):
    direction = np.random.default_rng(seed).normal(size=3)
    return direction / np.linalg.norm(direction)


def columns(table, prefix=""):
    return np.array([table[prefix + axis] for axis in "xyz"]).T


def cuts_itself(mesh):
    """Try every edge against every triangle that it has no corner of."""
    made = trimesh.Trimesh(mesh.points, mesh.triangles, process=False)
    corners, edges = made.triangles, made.edges_unique
    for edge, (start, end) in zip(edges, made.vertices[edges], strict=True):
        near = corners[np.linalg.norm(made.triangles_center - start, axis=1) < 2]
        near = near[~(near[:, :, None] == made.vertices[edge]).all(axis=3).any(axis=(1, 2))]
        sides = np.stack([near[:, 1] - near[:, 0], near[:, 2] - near[:, 0], 0 * near[:, 0] + start - end], 2)
        usable = abs(np.linalg.det(sides)) > 1e-9
        u, v, along = np.linalg.solve(sides[usable], (start - near[usable, 0])[..., None])[..., 0].T
        if (np.min([u, v, 1 - u - v, along, 1 - along], axis=0) > 1e-4).any():
            return True
    return False


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5, 0.7, 0.9])
def test_noise_gets_a_closed_surface_with_the_topology_of_its_voxels(share):
    mask = np.random.default_rng(0).random((12, 11, 13)) < share
    made, (pieces, loops, cavities) = solid(surface_of(as_volume(mask))), tubule.betti_numbers(mask)
    assert made.body_count == pieces + cavities
    assert made.euler_number == 2 * (pieces - loops + cavities)
    assert made.volume == pytest.approx(mask.sum(), rel=0.05)


def test_walls_that_smoothing_would_push_through_each_other_stay_apart(monkeypatch):
    volume = as_volume(np.random.default_rng(1).random((7, 7, 7)) < 0.6)
    assert not cuts_itself(surface_of(volume))
    monkeypatch.setattr("tubule.meshing.surface._MOST_RETREATS", 0)
    assert cuts_itself(surface_of(volume))


@pytest.mark.parametrize("radius", [0.9, 1.3])
@pytest.mark.parametrize("direction", [(1, 0, 0), (0, 1, 1), (1, 1, 1), (1, 0.2, 0.1), (3, -5, 4)])
def test_a_thin_vessel_stays_whole_and_keeps_its_volume_and_length(radius, direction):
    direction = direction / np.linalg.norm(direction)
    volume, _ = rod(radius, direction)
    made = solid(surface_of(volume))
    assert made.body_count == 1
    assert made.volume == pytest.approx(volume.foreground.count, rel=0.02)
    assert np.ptp(made.vertices @ (direction * TO_LPS)) == pytest.approx(24, abs=1.5)


def test_a_thin_branch_keeps_its_volume_beside_a_thick_trunk():
    tubes = [Tube.through([(0, 0, 0), (0, 0, 20)], 10), Tube.through([(0, 0, 10), (50, 9, 14)], 1.3)]
    labels = Phantom.around(tubes, (1, 1, 1)).labels
    made = solid(surface_of(as_volume(labels)))
    sections = (
        trimesh.intersections.mesh_plane(made, (1, 0, 0), (-x, 0, 0)) for x in np.arange(29.6, 54.5, 0.5)
    )
    areas = [ConvexHull(lines.reshape(-1, 3)[:, 1:]).volume for lines in sections]
    assert np.mean(areas) == pytest.approx(labels[30:55].sum() / 25, rel=0.05)


def test_a_ball_is_round_and_has_no_steps():
    offsets = np.moveaxis(np.indices((36, 36, 36)), 0, -1) - 17.3
    made = solid(surface_of(as_volume(np.linalg.norm(offsets, axis=-1) < 15)))
    outward = made.triangles_center - 17.3 * TO_LPS
    assert abs(np.linalg.norm(outward, axis=1) - 15).max() < 0.5
    assert (
        np.degrees(
            trimesh.geometry.vector_angle(np.stack([trimesh.util.unitize(outward), made.face_normals], 1))
        ).mean()
        < 4
    )
    assert made.area == pytest.approx(4 * np.pi * 15**2, rel=0.01)  # Plain marching cubes gives 8% more.


def test_a_short_stenosis_is_not_filled_in():
    tube = Tube.through([(0, 0, 0), (40, 9, 5)], [5] * 5 + [2] + [5] * 5)
    phantom = Phantom.around([tube], (1, 1, 1))
    points = surface_of(as_volume(phantom.labels)).points * TO_LPS
    throat = phantom.tubes[0].points[phantom.tubes[0].radii.argmin()]
    assert np.linalg.norm(points - throat, axis=1).min() == pytest.approx(2, abs=0.35)


@pytest.mark.parametrize("directions", ORIENTATIONS[::7] + OBLIQUE)
def test_the_surface_lies_in_lps_and_faces_outwards_in_every_orientation(directions):
    labels = np.zeros((9, 12, 15), "u1")
    labels[:4, 3:8, 2:8], labels[:4, 3:8, 8:] = 3, 7
    volume = Volume(Foreground.from_array(labels), Grid(labels.shape, affine_of(directions)))
    mesh = surface_of(volume)
    made = solid(mesh)
    assert made.volume == pytest.approx(4 * 5 * 13 * 0.75, rel=0.01)
    np.testing.assert_allclose(made.center_mass, volume.grid.to_world([1.5, 5, 8]) * TO_LPS, atol=0.1)
    indices = trimesh.transform_points(made.triangles_center * TO_LPS, np.linalg.inv(volume.affine))
    assert set(mesh.classes[indices[:, 2] < 6.5]) == {3}
    assert set(mesh.classes[indices[:, 2] > 8.5]) == {7}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("end", [{"flat": True}, {"flat": False}, {"length": 200, "size": 44}])
def test_caps_are_square_to_the_axis_however_the_vessel_ended(end, seed):
    direction = some_direction(seed)
    volume, middle = rod(4, direction, **{"length": 40, "spacing": (0.8, 0.8, 1.2), **end})
    mesh, table, uncut = with_caps(surface_of(volume), volume)
    made, offsets, axis = solid(mesh), columns(table) - middle, direction * TO_LPS
    assert (table["name"], len(uncut)) == (["cap_2", "cap_3"], 0)
    assert (columns(table, "normal_") @ axis * np.sign(offsets @ axis) > np.cos(np.radians(4))).all()
    assert np.linalg.norm(np.cross(offsets, axis), axis=1).max() < 0.3
    assert abs(offsets @ axis).min() > 12
    np.testing.assert_allclose(table["area"], np.pi * 4**2, rtol=0.08)
    for number, area, normal in zip(table["id"], table["area"], columns(table, "normal_"), strict=True):
        cap = mesh.patches == number
        assert made.area_faces[cap].sum() == pytest.approx(area, rel=1e-4)
        assert (made.face_normals[cap] @ normal > 0.999).all()


def test_every_end_of_a_tree_gets_a_cap_that_is_named_after_its_class():
    phantom = Phantom.around(tapering_tree(generations=3), (0.7, 0.7, 0.7))
    volume = as_volume(phantom.labels, phantom.spacing)
    volume.names.update(dict.fromkeys(volume.foreground.classes.tolist(), "Artère (left)"))
    mesh, table, uncut = with_caps(surface_of(volume), volume)
    assert (len(table["id"]), len(uncut)) == (len(tubule.skeletonize(volume, merge_classes=True).tips), 0)
    assert solid(mesh).euler_number == 2
    assert table["area"] == sorted(table["area"], reverse=True)
    assert list(mesh.patch_names.values())[:2] == ["wall", "cap_2_Artere_left"]


@pytest.mark.parametrize(("radius", "offset"), [(6, 8), (5, 11), (4, 4.5)])
def test_an_aneurysm_is_not_cut_open(radius, offset):
    parent = Tube.through([(0, 0, 0), (0, 0, 50)], 3)
    sac = [
        Tube.through([(0, 0, 25), (offset, 0, 25)], 2),
        Tube.through([(offset, 0, 25), (offset + 0.3, 0, 25)], radius),
    ]
    volume = as_volume(Phantom.around([parent, *sac], (0.6, 0.6, 0.6)).labels, (0.6, 0.6, 0.6))
    normals = columns(with_caps(surface_of(volume), volume).table, "normal_")
    np.testing.assert_allclose(abs(normals), [[0, 0, 1]] * 2, atol=0.05)


def test_a_trunk_that_is_cropped_just_beyond_a_fork_gets_its_cap():
    tubes = [Tube.through([(0, 0, 0), (0, 0, 90)], 10), Tube.through([(0, 0, 68), (35, 0, 68)], 3)]
    volume = as_volume(Phantom.around(tubes, (1, 1, 1)).labels[:, :, :87])
    capped = with_caps(surface_of(volume), volume)
    solid(capped.mesh)
    np.testing.assert_allclose(capped.table["area"], np.pi * np.array([100, 100, 9]), rtol=0.1)


def test_a_ring_has_no_caps():
    angles = np.linspace(0, 2 * np.pi, 40)
    ring = Tube.through(np.column_stack([15 * np.cos(angles), 15 * np.sin(angles), 0 * angles]), 3)
    volume = as_volume(Phantom.around([ring], (1, 1, 1)).labels)
    mesh, table, _ = with_caps(surface_of(volume), volume)
    assert (table["id"], solid(mesh).euler_number) == ([], 0)


def test_a_crescent_is_filled_without_overlap():
    angles = np.linspace(0.3, 2 * np.pi - 0.3, 30)
    arc = np.column_stack([np.cos(angles), np.sin(angles)])
    outline = np.concatenate([5 * arc, 4 * arc[::-1]])
    corners = outline[fill_outline(outline)]
    areas = np.linalg.det(corners[:, 1:] - corners[:, :1]) / 2
    assert areas.min() > 0
    assert areas.sum() == pytest.approx(29 * np.sin(angles[1] - angles[0]) * (25 - 16) / 2)
