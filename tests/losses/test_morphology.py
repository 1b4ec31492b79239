import numpy as np
import pytest
import torch
from losses import dense
from scipy import ndimage
from torch.testing import assert_close

from tubule.losses import morphology, operators, patch_distance

SHAPES = [(9, 14, 11), (20, 3, 7), (1, 9, 9), (5, 1, 30), (6, 7, 1), (33, 21), (1, 40), (150, 3)]


def blobs(shape, share, seed):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).random((2, 2, *shape)), (0, 0, *[1.5] * len(shape))
    )
    return torch.from_numpy(noise <= np.quantile(noise, share))


@pytest.mark.parametrize("back_end", [patch_distance.by_kernel, patch_distance.by_torch])
@pytest.mark.parametrize("shape", [*SHAPES, (250, 90)], ids=str)
def test_both_distance_transforms_equal_scipy(shape, back_end):
    for seed, share in enumerate([0, 0.01, 0.3, 0.9, 1]):
        seeds, wanted = blobs(shape, share, seed), blobs(shape, [1, 0.3][seed % 2], seed + 9)
        exact = dense.for_each_map(ndimage.distance_transform_edt, (~seeds).float())
        exact[~seeds.flatten(2).any(2)] = torch.inf
        assert_close(back_end(seeds, wanted), exact.where(wanted, 0))


@pytest.mark.parametrize("iterations", [0, 1, 3, 10, None])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_ridge_is_the_soft_skeleton_of_a_mask(shape, iterations):
    for seed, share in enumerate([0.3, 0.95, 1]):
        mask = blobs(shape, share, seed)
        expected = dense.soft_skeleton(mask.float(), sum(shape) if iterations is None else iterations)
        assert torch.equal(morphology.ridge(mask, iterations), expected > 0)
        assert torch.equal(operators.ridge(mask, iterations), expected > 0)


@pytest.mark.parametrize("shape", [(2, 2, 6, 7, 8), (1, 2, 12, 9)], ids=str)
def test_the_soft_skeleton_has_the_gradient_of_pooling(shape):
    values, weights = torch.rand(2, *shape, dtype=torch.float64, generator=torch.manual_seed(1))
    values.requires_grad_()
    ours, pooled = morphology.soft_skeleton(values, 3), dense.soft_skeleton(values, 3)
    assert_close(ours, pooled)
    assert_close(torch.autograd.grad(ours, values, weights), torch.autograd.grad(pooled, values, weights))
