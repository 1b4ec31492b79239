"""What prediction needs of a GPU, shown without one."""

from unittest import mock

import numpy as np
import pytest
import torch
from mps_table import lacking_on_mps
from stock_models import architecture, write_model
from torch.utils._python_dispatch import TorchDispatchMode

from tubule import InputError, Predictor
from tubule.inference import TileNetwork, segment, segmenting
from tubule.integrations.nnunet.devices import choose_device
from tubule.integrations.nnunet.networks import combine

META = torch.device("meta")
REGIONS = {"labels": {"background": 0, "whole": [1, 2], "core": 2}, "regions": [1, 2]}
MODELS = {
    "plain": {},
    "2D": {"patch": (16, 16)},
    "regions, mirrored": {**REGIONS, "flips": (0, 1), "architecture": architecture(3, residual=True)},
    "cascade": {"previous_stage": "3d_lowres"},
}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.seen.add(function)
        return function(*arguments, **keywords or {})


@pytest.mark.skipif(torch.__version__ < "2.8", reason="Apple's GPU is not used with this torch.")
@pytest.mark.parametrize("name", MODELS)
def test_apple_s_gpu_has_every_operation(tmp_path, name):
    write_model(tmp_path, "3d_lowres", spacing=(1.5, 1.5, 1.5))
    predictor = Predictor(write_model(tmp_path, **MODELS[name]))
    scan = np.random.default_rng(0).normal(100, 30, (17, 18, 14))
    with mock.patch("tubule.inference.speed._IS_X86", False), Operations() as operations:
        predictor.segment(scan, spacing=(1.2, 1, 0.9))
    assert torch.ops.aten.index_select.default in operations.seen
    assert lacking_on_mps(operations.seen) == set()
    assert lacking_on_mps([torch.ops.aten.take.default]) == {"take"}


def segmented_on_a_gpu_that_raises(error):
    bright = TileNetwork.of_logits(lambda tiles: torch.cat([1 - tiles, tiles], 1), (1, 2, 2), 2)
    window = segmenting.Window

    def failing(*arguments, placement, **options):
        if placement.network == META:
            raise error
        return window(*arguments, placement=placement, **options)

    with mock.patch.object(segmenting, "Window", failing):
        return segment(np.eye(3, dtype="f")[None, None], bright, device=META)[0].to_array()[0]


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("MPS backend out of memory"),
        RuntimeError("Invalid buffer size: 9.75 GB"),
        RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("GET was unable to find an engine to execute this computation"),
        NotImplementedError("The operator 'aten::avg_pool3d.out' is not currently implemented for MPS"),
    ],
    ids=str,
)
def test_a_gpu_that_cannot_do_the_work_leaves_it_to_the_cpu(error):
    assert np.array_equal(segmented_on_a_gpu_that_raises(error), np.eye(3))


def test_other_errors_are_not_hidden():
    with pytest.raises(RuntimeError, match="assert"):
        segmented_on_a_gpu_that_raises(RuntimeError("CUDA error: device-side assert triggered"))


def test_an_interrupted_move_leaves_no_fold_behind():
    folds = [torch.nn.Conv3d(1, 2, 1) for _ in range(2)]
    forward = combine(folds, (2, 2, 2), 2, regions=(), flips=(), mirror=None, coarse=()).forward
    tiles = torch.zeros(1, 1, 2, 2, 2, device=META)
    with mock.patch.object(folds[1], "to", side_effect=torch.OutOfMemoryError), pytest.raises(RuntimeError):
        forward(tiles)
    forward(tiles)
    assert [fold.weight.device for fold in folds] == [META, META]


def test_apple_s_gpu_is_not_used_with_a_torch_that_cannot_run_the_network(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.8.0"))
    assert choose_device(None).type == "mps"
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.7.1"))
    assert choose_device(None).type == "cpu"
    with pytest.raises(InputError, match=r"needs torch 2\.8"):
        choose_device("mps")
