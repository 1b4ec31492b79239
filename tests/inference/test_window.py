"""The sliding window and its parts, with functions in the place of trained networks."""

import logging
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
from skimage.transform import resize
from stock_models import architecture
from torch.nn import functional

from tubule.inference import Resampling, TileNetwork, segment
from tubule.inference.resizing import ResampledImage
from tubule.inference.speed import accelerate, half_precision
from tubule.inference.tiling import TileAxis
from tubule.integrations.nnunet.devices import borrowed_torch

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def one_thread():
    with borrowed_torch(1):
        yield


def tube_scan():
    """A thin bright tube that runs along the seams of tiles, and a speck where eight of them meet."""
    image = np.zeros((1, 96, 80, 112), np.float32)
    image[0, 4:90, 15:17, 15:17] = image[0, 63:65, 63:65, 79:81] = 1
    return image


def short_sighted(seen):
    """Return a network that finds what is bright, but only weakly within two voxels of a tile's faces."""
    sight = functional.pad(torch.ones(12, 12, 12), [2] * 6, value=0.45)

    def forward(tiles):
        seen.append(tiles.float())
        return torch.cat([torch.zeros_like(tiles), 20 * tiles * sight - 10], 1)

    return TileNetwork.of_logits(forward, (16, 16, 16), 2)


def test_tiles_overlap_only_near_foreground_and_nothing_is_lost():
    image, seen, counted = tube_scan(), [], []

    def progress(_, total):
        counted.append(total)
        return nullcontext(lambda: counted.append(-1))

    labels, _ = segment(image, short_sighted(seen), progress=progress)
    assert np.array_equal(labels.to_array(), image[0])
    assert (counted[0], sum(counted)) == (11 * 9 * 13, 0)
    assert 6 * 5 * 7 < len(torch.cat(seen)) < 6 * 5 * 7 + 100


def test_a_network_that_is_never_sure_keeps_its_labels_and_a_bounded_support(monkeypatch):
    image = np.random.default_rng(0).uniform(-2, 0.1, (1, 40, 30, 30)).astype(np.float32)
    network = TileNetwork.of_logits(lambda tiles: torch.cat([0 * tiles, tiles], 1), (16, 16, 16), 2)
    assert segment(image, network)[1].support.count == image.size
    monkeypatch.setattr("tubule.inference.export._MOST_DOUBTS", 9000)
    labels, found = segment(image, network)
    kept = image[0][found.support.to_array(bool)]
    assert 8000 < len(kept) <= 9000
    assert kept.min() > -0.5
    assert np.abs(found.values[:, 0] - 255 / (1 + np.exp(-kept))).max() < 0.51
    for result in (labels, segment(image, network, probabilities=False)[0]):
        assert np.array_equal(result.to_array(), image[0] > 0)


@pytest.mark.parametrize("seed", range(4))
def test_the_network_sees_every_voxel(seed):
    random, seen = np.random.default_rng(seed), []
    shape, patch = random.integers(60, 100, 3), random.integers(8, 70, 3)
    numbers = np.arange(1, shape.prod() + 1, dtype=np.float32).reshape(1, *shape)

    def blind(tiles):
        seen.append(tiles.flatten().int())
        return torch.cat([tiles * 0 + 20, tiles * 0], 1)

    labels, found = segment(
        numbers, TileNetwork.of_logits(blind, patch.tolist(), 2), step=random.uniform(0.3, 1)
    )
    assert torch.cat(seen).bincount(minlength=numbers.size + 1)[1:].all()
    assert labels.count == found.support.count == 0


def test_tiles_lie_where_nnunet_puts_them():
    from nnunetv2.inference.sliding_window_prediction import compute_steps_for_sliding_window

    random = np.random.default_rng(0)
    for side, more, step in zip(*random.integers(8, 200, (2, 300)), random.uniform(0.2, 1, 300), strict=True):
        for share in (step, 0.5):
            expected = compute_steps_for_sliding_window([side + more], [side], share)[0]
            assert TileAxis(side + more, side, share).starts == expected


@pytest.mark.parametrize("order", [0, 1, 3])
def test_slabs_are_resized_as_scikit_image_resizes_the_whole(order):
    image, shape = np.random.default_rng(order).normal(size=(45, 9, 70)).astype(np.float32), (61, 13, 37)
    source = ResampledImage(torch.from_numpy(image[None]), None, Resampling(shape, (order,) * 3))
    slabs = [source.planes(slice(start, start + 7), CPU)[0] for start in range(0, 61, 7)]
    expected = resize(image, shape, order, mode="edge", anti_aliasing=False)
    np.testing.assert_allclose(torch.cat(slabs), expected, atol=1e-5)


def test_resized_labels_are_those_with_the_largest_share():
    labels, shape = np.random.default_rng(0).integers(0, 4, (9, 8, 7), np.int16), (14, 16, 5)
    source = ResampledImage(torch.zeros(1, *labels.shape), torch.from_numpy(labels), Resampling(shape))
    chosen = source.planes(slice(0, 14), CPU)[1:].long().numpy()
    shares = np.array(
        [resize(1.0 * (labels == n), shape, 1, mode="edge", anti_aliasing=False) for n in range(4)]
    )
    np.testing.assert_allclose(np.take_along_axis(shares, chosen, 0)[0], shares.max(0), atol=1e-5)


@pytest.mark.parametrize(("failures", "remedy"), [(1, "blended on the CPU"), (2, "runs on the CPU")])
def test_a_gpu_that_runs_out_of_memory_is_left(caplog, failures, remedy):
    image, errors = tube_scan()[:, :32, :32, :32], [torch.OutOfMemoryError("CUDA out of memory")] * failures

    def forward(tiles):
        if errors:
            raise errors.pop()
        return torch.cat([1 - tiles, tiles], 1)

    with caplog.at_level(logging.WARNING, "tubule"):
        labels, _ = segment(
            image, TileNetwork.of_logits(forward, (16, 16, 16), 2), device=torch.device("cpu", 0)
        )
    assert np.array_equal(labels.to_array(), image[0])
    assert remedy in caplog.messages[-1]


def test_nan_from_a_network_is_no_background():
    with pytest.raises(FloatingPointError):
        segment(
            np.zeros((1, 4, 4, 4), "f"),
            TileNetwork.of_logits(lambda x: torch.cat([x, x / x], 1), (4, 4, 4), 2),
        )


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("options", [{}, {"norm": "BatchNorm"}, {"residual": True}], ids=str)
def test_a_rewritten_network_computes_the_same(ndim, options):
    """This fails first if torch changes `mkldnn_convolution` or `_is_avx512_bf16_supported`."""
    torch.manual_seed(0)
    plans = architecture(ndim, (4, 8, 16), **options)
    network = get_network_from_plans(*plans.values(), 2, 3, deep_supervision=False)
    tiles = torch.randn(2, 2, *[12, 16, 20][:ndim])
    with torch.no_grad():
        network(tiles + 1)  # Batch norm learns statistics that differ from its first ones.
        expected = network.eval()(tiles)
        torch.testing.assert_close(accelerate(network)(tiles), expected, atol=1e-4, rtol=1e-4)
        with torch.autocast("cpu", half_precision(CPU), enabled=half_precision(CPU) is not None):
            assert (network(tiles) - expected).std() < 0.03 * expected.std()
