import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from tubule.inference import winograd
from tubule.integrations.nnunet.devices import borrowed_torch


@pytest.mark.parametrize("seed", range(6))
def test_the_result_is_torch_s_for_any_shape_and_threads(seed):
    generator = np.random.default_rng(seed)
    shape, channels = generator.integers(1, 23, 3).tolist(), 16 * generator.integers(1, 4, 1 + seed % 2)
    torch.manual_seed(seed)
    parts = [torch.randn(2, int(count), *shape) for count in channels]
    weight = torch.randn(16 * int(generator.integers(1, 4)), int(channels.sum()), 3, 3, 3)
    expected = functional.conv3d(torch.cat(parts, 1).double(), weight.double(), padding=1)
    with borrowed_torch(1 + seed % 3):
        found = winograd.convolve(parts, weight).movedim(-1, 1)
    assert (found - expected).abs().max() < 3e-4 * expected.std()


@pytest.mark.parametrize("threads", [1, 3])
def test_training_gets_torch_s_gradients(threads):
    torch.manual_seed(threads)
    plain = nn.Sequential(
        nn.Conv3d(16, 32, 3, padding=1), nn.SiLU(inplace=True), nn.Conv3d(32, 16, 3, padding=1, bias=False)
    )
    fast, features = copy.deepcopy(plain), torch.randn(2, 16, 13, 18, 23, requires_grad=True)
    winograd.for_training(fast)
    assert "Differentiable" in fast(features).grad_fn.name()
    with borrowed_torch(threads):
        found, expected = (
            torch.autograd.grad(network(features).square().sum(), [features, *network.parameters()])
            for network in (fast, plain)
        )
    for own, stock in zip(found, expected, strict=True):
        assert (own - stock).abs().max() < 1e-3 * stock.std()
