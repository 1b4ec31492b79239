import numpy as np
import pytest
from scipy import ndimage

from tubule import Grid
from tubule.phantoms import Phantom, Tube
from tubule.report.measurements.straightening import Ribbon, coverage, intensities


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_straightened_arc_is_a_level_band_with_round_sections(ndim):
    angles = np.linspace(0, 3, 60)
    arc = 15 * np.column_stack([np.cos(angles), np.sin(angles), angles / 3])[:, :ndim]
    phantom = Phantom.around([Tube.through(arc, 3)], (0.5,) * ndim)
    grid, tube = Grid.from_spacing(phantom.labels.shape, phantom.spacing), phantom.tubes[0]
    points, offsets = np.pad(tube.points, ((0, 0), (0, 3 - ndim))), np.linspace(-3.7, 3.7, 31)
    face = np.array([0, 0, 1.0]) if ndim == 2 else None
    ribbon = Ribbon.along(points, np.linspace(0, tube.length, len(points)), 90, bend=1, face=face)
    band = coverage(phantom.labels, 1, grid, ribbon.strip(offsets))
    assert (band[:, np.abs(offsets) < 2.4] > 0.5).all()
    assert (band[:, np.abs(offsets) > 3.5] < 0.5).all()
    if ndim == 3:
        section = coverage(phantom.labels, 1, grid, ribbon.section(20, offsets))
        assert section.sum() * (offsets[1] - offsets[0]) ** 2 == pytest.approx(np.pi * 9, rel=0.05)


def test_a_ribbon_along_a_helix_does_not_twist():
    angles = np.linspace(0, 12, 2000)
    helix = np.column_stack([4 * np.cos(angles), 4 * np.sin(angles), 3 * angles])
    ribbon = Ribbon.along(helix, 5 * angles, 600, bend=0.1, face=None)
    aside = np.cross(ribbon.tangents, ribbon.across)
    assert np.abs((np.diff(ribbon.across, axis=0) * aside[1:]).sum(axis=1)).max() < 1e-3
    # Against the helix's own normal, such a frame turns by the torsion, which is 3 / 25 for each mm.
    inwards = -np.column_stack([np.cos(ribbon.distances / 5), np.sin(ribbon.distances / 5), np.zeros(600)])
    turn = np.unwrap(np.arctan2((inwards * aside).sum(axis=1), (inwards * ribbon.across).sum(axis=1)))
    assert turn[-1] - turn[0] == pytest.approx(60 * 3 / 25, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_samples_are_scipy_s_on_any_grid_and_unknown_outside_it(seed):
    rng = np.random.default_rng(seed)
    scan, affine = rng.integers(-1000, 1000, (1, 6, 7, 8)).astype(np.int16), np.eye(4)
    affine[:3] = rng.normal(size=(3, 4)) + 2 * np.eye(3, 4)
    grid, indices = Grid(scan.shape[1:], affine), rng.uniform(0, (5, 6, 7), (50, 3))
    expected = ndimage.map_coordinates(scan[0], indices.T, float, order=1)
    np.testing.assert_allclose(intensities(scan, grid, grid.to_world(indices)), expected, atol=0.01)
    assert np.isnan(intensities(scan, grid, grid.to_world([(-1, 3, 3), (3, 3, 8)]))).all()
