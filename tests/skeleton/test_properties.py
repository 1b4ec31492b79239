"""What holds for any input."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.morphology import skeletonize as scikit_skeletonize

from tubule import InputError, betti_numbers, skeletonize
from tubule.skeleton import METHODS, mpc


def random_case(seed):
    rng = np.random.default_rng(seed)
    ndim = 2 + (seed % 3 > 0)
    shape = rng.integers(2, 70 if ndim == 2 else 28, ndim)
    field = ndimage.gaussian_filter(rng.normal(size=shape), rng.choice([0, 0.6, 1, 2]))
    scores = rng.normal(size=(rng.choice([1, 2, 5, 20]), *shape))
    classes = ndimage.gaussian_filter(scores, [0] + [rng.choice([0, 1, 3])] * ndim).argmax(axis=0) + 1
    labels = classes * (field >= np.quantile(field, rng.choice([0, 0.5, 0.7, 0.9])))
    return labels.astype(np.uint8), rng.choice([0.3, 0.5, 1, 1, 2.5], ndim)


def pieces_of(mask):
    return ndimage.label(mask, np.ones((3,) * mask.ndim))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(30))
def test_the_skeleton_is_a_graph_of_neighbours_inside_every_component(seed, method):
    labels, spacing = random_case(seed)
    labels.flags.writeable = False
    skeleton = skeletonize(labels, spacing=spacing, method=method)
    mask = skeleton.to_mask()
    components, count = pieces_of(labels)
    assert mask.dtype == labels.dtype
    np.testing.assert_array_equal(np.argwhere(mask), skeleton.voxels)
    np.testing.assert_array_equal(skeleton.labels, labels[mask > 0])
    assert set(components[mask > 0]) == set(range(1, count + 1))
    assert (np.abs(np.diff(skeleton.voxels[skeleton.edges], axis=1)).max(axis=2) == 1).all()
    assert len({frozenset(edge) for edge in skeleton.edges.tolist()}) == len(skeleton.edges)


@pytest.mark.parametrize("seed", range(60))
def test_every_class_and_every_large_piece_has_a_skeleton(seed):
    labels, spacing = random_case(seed)
    on_skeleton = skeletonize(labels, spacing=spacing).to_mask() > 0
    for value in np.unique(labels[labels > 0]):
        pieces, _ = pieces_of(labels == value)
        covered = set(pieces[on_skeleton]) - {0}
        assert covered
        assert covered >= set(np.flatnonzero(np.bincount(pieces.ravel()) >= 30)) - {0}


@pytest.mark.parametrize("seed", range(30))
def test_a_mask_keeps_its_components_and_gains_no_loop(seed):
    labels, spacing = random_case(seed)
    skeleton = skeletonize(labels > 0, spacing=spacing)
    components, loops, *_ = betti_numbers(labels > 0)
    assert len(set(skeleton.topology.components[skeleton.roots])) == components
    assert skeleton.loop_count <= loops


@pytest.mark.parametrize("seed", range(40))
def test_padding_unit_layout_and_threads_change_nothing(seed, monkeypatch):
    monkeypatch.setattr(mpc, "_SMALLEST_SHARE", 1)
    labels, spacing = random_case(seed)
    expected = skeletonize(labels, spacing=spacing, threads=1)
    before = np.arange(labels.ndim) + 1
    variants = [
        (skeletonize(np.pad(labels, [(side, 2) for side in before]), spacing=spacing, threads=1), before, 1),
        (skeletonize(labels, spacing=spacing * 0.0037, threads=1), 0, 0.0037),
        (skeletonize(np.asfortranarray(labels, np.int32), spacing=spacing, threads=1), 0, 1),
        (skeletonize(labels, spacing=spacing, threads=3), 0, 1),
    ]
    for skeleton, shift, scale in variants:
        np.testing.assert_array_equal(skeleton.voxels - shift, expected.voxels)
        np.testing.assert_array_equal(skeleton.edges, expected.edges)
        np.testing.assert_allclose(skeleton.radii, expected.radii * scale)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(2, 2, 32), (3, 3, 30), (4, 4, 32), (6, 6, 32), (8, 8, 8), (1, 1, 1)])
@pytest.mark.parametrize("open_faces", [False, True])
def test_bars_that_thinning_erases_keep_a_skeleton(shape, method, open_faces):
    skeleton = skeletonize(np.ones(shape, bool), method=method, open_faces=open_faces)
    assert len(skeleton.roots) == 1
    assert np.isfinite(skeleton.radii).all()
    assert method == "lee" or np.ptp(skeleton.voxels[:, 2]) >= shape[2] - shape[0] - 2


@pytest.mark.parametrize("seed", range(12))
def test_lee_is_scikit_images_lee_with_the_masks_loops(seed):
    rng = np.random.default_rng(seed)
    mask = ndimage.gaussian_filter(rng.normal(size=(60, 60) if seed % 2 else (20, 20, 20)), 1.5) > 0.03
    expected = scikit_skeletonize(mask, method="lee")
    components, _ = pieces_of(mask)
    survives = np.isin(components, components[expected])
    skeleton = skeletonize(mask, method="lee")
    np.testing.assert_array_equal(skeleton.to_mask() & survives, expected)
    assert skeleton.loop_count == betti_numbers(mask)[1]


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_map_gives_an_empty_skeleton(method):
    skeleton = skeletonize(np.zeros((4, 5, 6), np.int16), method=method).pruned(3)
    assert (skeleton.voxels.shape, skeleton.edges.shape, skeleton.radii.shape) == ((0, 3), (0, 2), (0,))
    assert (skeleton.branches(), skeleton.class_totals(), skeleton.loop_count) == ([], {}, 0)
    np.testing.assert_array_equal(skeleton.to_mask(), np.zeros((4, 5, 6)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": np.full((3, 3), 0.5)}, "whole numbers"),
        ({"labels": np.ones((2, 2, 2, 2), int)}, "2D or 3D"),
        ({"spacing": (1, 1)}, "need 3 values"),
        ({"spacing": (1, 0, 1)}, "positive and finite"),
        ({"spacing": (1, np.nan, 1)}, "positive and finite"),
        ({"spacing": (1, np.inf, 1)}, "positive and finite"),
        ({"method": "thin"}, "'mpc', 'paper', 'lee'"),
        ({"preset": "aorta"}, "belongs to"),
        ({"method": "paper", "preset": "liver"}, "'aorta', 'airway'"),
        ({"root": (0, 0, 3)}, "not an index"),
        ({"threads": 0}, "at least 1"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        skeletonize(**{"labels": np.ones((3, 3, 3), int)} | options)
