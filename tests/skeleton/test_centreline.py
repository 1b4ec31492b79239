"""The smooth centreline, and the lengths, roots and paths that follow from it."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from tubule import InputError, read_labels, skeletonize
from tubule.phantoms import Phantom, Tube

TURNS = np.linspace(0, 8 * np.pi, 400)


def traced(tubes, spacing):
    phantom = Phantom.around(tubes, spacing)
    return skeletonize(phantom.labels, spacing=spacing), [tube.points for tube in phantom.tubes]


@pytest.mark.parametrize(
    "curve",
    [
        np.column_stack([4 * np.cos(TURNS), 4 * np.sin(TURNS), 2.2 * TURNS]),
        np.column_stack([4 * np.cos(TURNS), 3.2 * TURNS]),
    ],
    ids=["helix", "wave"],
)
def test_tight_bends_keep_their_length(curve):
    tube = Tube.through(curve, 1.5)
    skeleton, (axis,) = traced([tube], (1,) * curve.shape[1])
    (branch,) = skeleton.branches()
    ends = KDTree(axis).query(skeleton.voxels[branch.rows[[0, -1]]])[1] / (len(axis) - 1)
    assert np.ptp(ends) > 0.95
    assert branch.length == pytest.approx(np.ptp(ends) * tube.length, rel=0.03)


def test_the_line_lies_far_closer_to_the_axis_than_voxels_can():
    skeleton, (axis,) = traced([Tube.through([(0, 0, 0), (40, 13, 22)], 4)], (1, 1, 2))
    offsets = np.cross(
        skeleton.centreline - axis[0], (axis[-1] - axis[0]) / np.linalg.norm(axis[-1] - axis[0])
    )
    assert np.linalg.norm(offsets, axis=1).mean() < 0.1


def test_a_bare_ring_closes_smoothly():
    skeleton, (axis,) = traced(
        [Tube.through(14 * np.column_stack([np.cos(TURNS), np.sin(TURNS)])[:102], 3)], (1, 1)
    )
    assert [branch.length for branch in skeleton.branches()] == pytest.approx([28 * np.pi], rel=0.02)
    assert KDTree(axis).query(skeleton.centreline[:, :2])[0].max() < 0.5


@pytest.mark.parametrize("method", ["mpc", "lee"])
@pytest.mark.parametrize("seed", range(4))
def test_branches_edges_and_paths_share_one_length_and_every_class_on_an_edge_has_a_branch(seed, method):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random((2, 20, 20, 20)), (0, 1, 1, 1))
    skeleton = skeletonize((noise[0] > 0.53) * (1 + noise[1].argsort(axis=0) // 5), method=method)
    total = sum(branch.length for branch in skeleton.branches())
    joined = skeleton.topology.parted.edges
    assert skeleton.to_networkx().edge_subgraph(map(tuple, joined)).size("length") == pytest.approx(total)
    assert {branch.label for branch in skeleton.branches()} == set(skeleton.labels[joined].ravel())
    rows = np.flatnonzero(skeleton.topology.components == np.bincount(skeleton.topology.components).argmax())
    route = skeleton.path(*skeleton.voxels[rows[[0, -1]]])
    assert np.linalg.norm(np.diff(route.points, axis=0), axis=1).sum() == pytest.approx(route.distances[-1])
    assert sum(branch.length for branch in skeleton.along(route).branches()) == pytest.approx(
        route.distances[-1]
    )


def test_a_class_that_lies_wholly_in_a_junction_has_a_branch():
    labels = np.zeros((21, 21), np.uint8)
    labels[10, :], labels[:10, 10] = 1, 2
    labels[10, 9:12] = 3
    totals = skeletonize(labels, method="lee").class_totals()
    assert all(total.branches and total.length > 0.9 for total in totals.values())
    assert set(totals) == {1, 2, 3}


def test_a_path_takes_the_thick_way_round_a_loop_and_not_the_thin_short_cut():
    bow = Tube.through([(0, 0), (0, 20), (25, 30), (0, 40), (0, 60)], 4)
    skeleton, (axis, _) = traced([bow, Tube.through([(0, 20), (0, 40)], 1)], (0.5, 0.5))
    assert skeleton.loop_count == 1
    assert skeleton.path(axis[0], axis[-1], ras=True).radii.min() > 3


def test_a_point_snaps_to_the_axis_of_its_own_vessel_and_a_far_one_is_refused():
    labels = np.zeros((40, 120), np.uint8)
    labels[2:17], labels[17:20] = 1, 2
    skeleton = skeletonize(labels, spacing=(2, 2))
    assert skeleton.voxels[skeleton.nearest((16, 60))].tolist() == [9, 60]
    assert skeleton.voxels[skeleton.nearest((42, 120, 0), ras=True)].tolist() == [18, 60]
    with pytest.raises(InputError, match=r"22 mm from the nearest vessel, which is at index \[19, 60\]"):
        skeleton.rooted_at((30, 60))
    with pytest.raises(InputError, match="--ras"):
        skeleton.rooted_at((-30, 60))


def test_a_tree_whose_trunk_has_no_tip_starts_at_the_trunk():
    arms = [Tube.through([(0, y), (x, y + way * 30)], 1) for y, way in ((0, -1), (30, 1)) for x in (-20, 20)]
    skeleton, _ = traced([Tube.through([(0, 0), (0, 30)], (5, 4)), *arms], (0.5, 0.5))
    assert skeleton.radii[skeleton.roots] > 3.5


@pytest.mark.parametrize("case", ["013", "025"])
def test_every_class_of_a_real_brain_has_a_length(real_data, case):
    volume = read_labels(real_data / "topbrain" / "labelsTr" / f"topcow_ct_{case}.nii.gz")
    totals = skeletonize(volume).class_totals()
    assert [
        value for value, total in totals.items() if total.length > 0
    ] == volume.foreground.classes.tolist()


def test_a_path_down_the_real_aorta_stays_in_it(real_data):
    skeleton = skeletonize(read_labels(real_data / "aorta" / "labels.nii.gz"))
    assert set(skeleton.path((52, 45, 89), (46, 76, 0)).labels) <= {1, 2}
