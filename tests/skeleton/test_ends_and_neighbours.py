"""Shapes at which a centreline is easily cut short, lost, thinned or forked."""

import numpy as np
import pytest

from tubule import betti_numbers, read_labels, skeletonize
from tubule.phantoms import Phantom, Tube
from tubule.selection import Selection


@pytest.mark.parametrize("spacing", [(0.9, 0.9, 3.0), (0.9, 0.9, 5.0), (1.1, 1.1, 4.0)])
def test_an_aneurysm_does_not_shorten_the_far_end_on_thick_slices(spacing):
    angles = np.linspace(0, np.pi, 40)
    arch = np.column_stack([-35 * np.cos(angles), 0 * angles, 35 * np.sin(angles)])
    along = np.linspace(0, 380, 77)
    radii = 17 - 7 * along / 380 + 14 * np.exp(-np.square((along - 290) / 22))
    phantom = Phantom.around([Tube.through([(-35, 0, -50), *arch, (35, 0, -220)], radii)], spacing)
    (branch,) = skeletonize(phantom.labels, spacing=spacing).branches()
    assert branch.length == pytest.approx(380, abs=3 * max(spacing))


@pytest.mark.parametrize("seed", range(16))
def test_a_thin_branch_that_runs_close_beside_its_parent_keeps_its_line(seed):
    rng, ndim = np.random.default_rng(seed), 2 + seed % 2
    trunk, twig = rng.uniform(1.2, 5), rng.uniform(0.8, 1.2)
    apart = trunk + twig + (1.5 if ndim == 2 else 1.8)
    plane = np.linalg.qr(rng.normal(size=(ndim, ndim)))[0][:2]
    lines = ([(0, -20), (0, 60)], trunk), ([(0, 0), (apart, apart), (apart, 45)], twig)
    phantom = Phantom.around(
        [Tube.through(np.array(line) @ plane, size) for line, size in lines], (1,) * ndim
    )
    assert betti_numbers(phantom.labels)[:2] == (1, 0)
    skeleton = skeletonize(phantom.labels)
    assert len(skeleton.tips) == 3
    assert np.linalg.norm(skeleton.voxels - phantom.tubes[1].points[-1], axis=1).min() < 2.5


@pytest.mark.parametrize(("radius", "bubble"), [(9, 2), (8, 4), (12, 6)])
@pytest.mark.parametrize("way", [(17, 9, 58), (0, 0, 60), (35, 35, 35)])
def test_a_bubble_on_the_axis_does_not_lower_the_radius(radius, bubble, way):
    phantom = Phantom.around([Tube.through([(0, 0, 0), way], radius)], (1, 1, 1))
    middle = phantom.tubes[0].points.mean(axis=0)
    is_air = np.linalg.norm(np.moveaxis(np.indices(phantom.labels.shape), 0, -1) - middle, axis=-1) <= bubble
    (branch,) = skeletonize(phantom.labels * ~is_air).branches()
    assert branch.least_radius > radius - 1.2


@pytest.mark.parametrize("seed", range(16, 28))
def test_a_trunk_that_is_cut_just_beyond_a_side_branch_grows_no_fork(seed):
    rng = np.random.default_rng(seed)
    lean, stump = rng.uniform(-10, 10, 2), rng.uniform(22, 34)
    trunk = Tube.through([(0, 0, 90), (*lean, -20)], (14, 10.5))
    start = trunk.points[np.abs(trunk.points[:, 2] - stump).argmin()]
    branch = Tube.through([start, start - (0, 12, 5), start - (0, 17, 18), start - (10, 50, 18)], 3.3, 2)
    phantom = Phantom.around([trunk, branch], (1.5, 1.5, 1.5), roughness=0.5, seed=seed)
    cut = round((phantom.tubes[0].points[-1, 2] + 20) / 1.5)
    skeleton = skeletonize(phantom.labels[:, :, cut:], spacing=phantom.spacing)
    assert skeleton.labels[skeleton.tips].tolist().count(1) <= 2
    assert len(skeleton.junctions) <= 1


@pytest.mark.parametrize("open_faces", [False, True])
def test_the_cut_end_of_a_real_aorta_has_no_fork_of_its_own_class(real_data, open_faces):
    volume = Selection.of("1+2,rest").apply(read_labels(real_data / "aorta" / "labels.nii.gz"))
    skeleton = skeletonize(volume, open_faces=open_faces)
    tips = skeleton.tips[skeleton.voxels[skeleton.tips, 2] < 30]
    assert (skeleton.labels[tips] == 1).sum() <= 1
    assert {6, 7} <= set(skeleton.labels[tips].tolist())
