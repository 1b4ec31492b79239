"""Random shapes, scored by us and by MONAI, SciPy and scikit-image."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import euler_number, marching_cubes, mesh_surface_area
from skimage.morphology import skeletonize

from tubule.findings import nearest
from tubule.foreground import Foreground, as_points
from tubule.metrics import betti_numbers, evaluate
from tubule.metrics.airways import AirwayTree
from tubule.metrics.betti import filled, largest_component
from tubule.metrics.elements import element_sizes
from tubule.tiles import Tiles

SHAPES = [(12, 14, 70), (5, 1, 9), (1, 20, 20), (40, 130), (7, 3)]


def random_mask(rng, shape):
    kind = rng.integers(8)
    mask = np.full(shape, kind == 0)
    if kind > 1:
        field = ndimage.gaussian_filter(rng.random(shape), rng.choice([0, 1, 2.5]))
        mask = field < np.quantile(field, rng.choice([0.02, 0.2, 0.5, 0.8]))
    mask.flat[rng.integers(mask.size)] = True
    return mask


def random_pairs(shape, count=25):
    """Blobs and noise, single voxels and full arrays; half of the predictions are close to their truth."""
    rng = np.random.default_rng(shape)
    for _ in range(count):
        truth = random_mask(rng, shape)
        prediction = (
            random_mask(rng, shape) if rng.random() < 0.5 else np.roll(truth, 1, rng.integers(len(shape)))
        )
        yield truth, prediction, rng.choice([0.4, 0.7, 1.0, 2.5], len(shape)).tolist()


def directed(source, target, spacing, connectivity):
    block = ndimage.generate_binary_structure(source.ndim, connectivity)
    source, target = (mask & ~ndimage.binary_erosion(mask, block) for mask in (source, target))
    return ndimage.distance_transform_edt(~target, spacing)[source]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("shape", [(12, 14, 70), (40, 130)])
def test_overlap_and_distances_equal_monai(shape):
    import torch
    from monai import metrics

    for truth, prediction, spacing in random_pairs(shape):
        pair = [torch.from_numpy(mask.copy())[None, None] for mask in (prediction, truth)]
        options = {"include_background": True, "spacing": spacing}
        expected = {
            "dice": metrics.compute_dice(*pair),
            "hd95": metrics.compute_hausdorff_distance(*pair, percentile=95, **options),
            "hd": metrics.compute_hausdorff_distance(*pair, **options),
            "assd": metrics.compute_average_surface_distance(*pair, symmetric=True, **options),
            "nsd": metrics.compute_surface_dice(*pair, [1.55], **options),
        }
        ours = evaluate(truth, prediction, spacing=spacing, metrics=list(expected), tolerance=1.55)
        assert ours.summary == pytest.approx(
            {name: value.item() for name, value in expected.items()}, rel=1e-4
        )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("surface", ["monai", "medpy", "topcow"])
def test_distances_equal_scipys_transform_in_any_order_of_asking(shape, surface):
    rng = np.random.default_rng(0)
    for truth, prediction, spacing in random_pairs(shape):
        connectivity = len(shape) if surface == "topcow" else 1
        lists = (
            directed(truth, prediction, spacing, connectivity),
            directed(prediction, truth, spacing, connectivity),
        )
        pooled = np.concatenate(lists)
        expected = {
            "hd95": max(np.percentile(one, 95) for one in ([pooled] if surface == "medpy" else lists)),
            "nsd": np.mean(pooled <= 2.8 + 1e-9),
            "asd_truth": lists[0].mean(),
            "hd": pooled.max(),
        }
        order = rng.permutation(list(expected)).tolist()
        ours = evaluate(truth, prediction, spacing=spacing, metrics=order, surface=surface, tolerance=2.8)
        assert ours.summary == pytest.approx(expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_cldice_equals_scikit_images_thinning(shape):
    for truth, prediction, _ in random_pairs(shape):
        one, other = (
            mask[line].sum() / max(line.sum(), 1)
            for mask, line in ((truth, skeletonize(prediction)), (prediction, skeletonize(truth)))
        )
        ours = evaluate(truth, prediction, protocol="topcow", metrics="cldice", warn=False)
        assert ours.summary["cldice"] == pytest.approx(2 * one * other / max(one + other, 1e-12))
        assert evaluate(truth, truth, metrics="cldice").summary["cldice"] == 1


@pytest.mark.parametrize("shape", SHAPES)
def test_betti_numbers_equal_labelling_and_the_euler_number(shape):
    for mask, _, _ in random_pairs(shape):
        pieces = ndimage.label(mask, np.ones((3,) * len(shape)))[1]
        hollows = ndimage.label(~np.pad(mask, 1))[1] - 1
        loops = pieces + hollows - euler_number(mask, connectivity=len(shape))
        assert betti_numbers(mask) == ((pieces, loops, hollows) if len(shape) == 3 else (pieces, hollows))
    assert betti_numbers(np.zeros(shape, bool)) == (0,) * len(shape)


@pytest.mark.parametrize("shape", SHAPES)
def test_filling_and_the_largest_component_equal_scipy(shape):
    for mask, _, _ in random_pairs(shape):
        pieces = ndimage.label(mask)[0]
        largest = pieces == np.bincount(pieces[mask]).argmax()
        ours = filled(largest_component(Foreground.from_array(mask), diagonal=False))
        assert np.array_equal(ours.to_array(), ndimage.binary_fill_holes(largest))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_nearest_voxel_is_scipys_also_in_a_tie(shape):
    points = as_points(np.argwhere(np.ones(shape)))
    for mask, _, _ in random_pairs(shape):
        distances, indices = ndimage.distance_transform_edt(~mask, return_indices=True)
        ours, voxels = nearest(Tiles.of(Foreground.from_array(mask)), points, (1.0,) * len(shape))
        assert np.allclose(ours, distances.ravel())
        assert np.array_equal(voxels[:, -len(shape) :].T, indices.reshape(len(shape), -1))


def test_centreline_segments_equal_scipys_convolution_also_at_the_arrays_edge():
    rng = np.random.default_rng(0)
    for _ in range(5):
        field = ndimage.gaussian_filter(rng.random((24, 24, 70)), 2)
        line = skeletonize(field > np.quantile(field, 0.6))[4:-4, 4:-4]
        crowding = ndimage.convolve(line.astype(int), np.ones((3, 3, 3), int), mode="nearest")
        pieces = ndimage.label(line & (crowding <= 3), np.ones((3, 3, 3)))[0]
        expected = ndimage.label(
            (np.bincount(pieces.ravel()) >= 5)[pieces] & (pieces > 0), np.ones((3, 3, 3))
        )[0]
        tree = AirwayTree(Foreground.from_array(line), None, skeleton=Foreground.from_array(line))
        assert np.array_equal(tree.segments.to_array(), expected)


def test_element_areas_equal_lorensens_marching_cubes():
    spacing = (0.5, 1.3, 2.9)
    for code in range(1, 255):
        block = (code >> np.arange(8) & 1).reshape(2, 2, 2).astype(float)
        mesh = marching_cubes(
            1 - block if block.sum() > 4 else block, 0.5, spacing=spacing, method="lorensen"
        )
        assert element_sizes(spacing)[code] == pytest.approx(mesh_surface_area(*mesh[:2]))


def test_each_class_scores_as_its_own_mask_with_any_layout_and_thread_count():
    rng = np.random.default_rng(0)
    truth, prediction = (
        np.digitize(ndimage.gaussian_filter(rng.random((40, 50, 70)), 2), [0.49, 0.5, 0.51]) for _ in "tp"
    )
    options = {"spacing": (2, 1, 0.5), "metrics": ["dice", "cldice", "hd95", "betti0_error", "betti1_error"]}
    before = truth.copy()
    scores = evaluate(truth, prediction, threads=1, **options)
    assert scores.per_class == {
        c: evaluate(truth == c, prediction == c, **options).summary for c in (1, 2, 3)
    }
    assert evaluate(np.asfortranarray(truth), prediction.astype(">i2"), threads=3, **options) == scores
    assert np.array_equal(truth, before)
