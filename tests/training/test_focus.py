from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet

from tubule.integrations.nnunet.focus import DrawnCases, FocusedLoss
from tubule.integrations.nnunet.muon import Muon
from tubule.losses import ConnectivityAwareLoss, DiceCELoss, SkeletonRecallLoss


def test_a_rare_class_is_drawn_more_often_than_its_cases_and_background_looks_like_it():
    image = np.zeros((1, 40, 40, 40), np.float32)
    image[:, :20] = 1
    places = {
        name: {1: np.array([[0, 10, 10, 10]]), 2: np.array([[0, 10, 30, 30]] * (name == 0))}
        for name in range(16)
    }
    cases = SimpleNamespace(
        identifiers=list(places),
        load_case=lambda name: (image, name, None, {"class_locations": places[name]}),
    )
    np.random.seed(0)
    drawn = DrawnCases(cases, [6, 6, 6], [1, 2, 3])
    samples = [drawn.load_case(5) for _ in range(1000)]
    chosen = [(name, *next(iter(facts["class_locations"].items()))) for _, name, _, facts in samples]
    assert Counter(value for _, value, _ in chosen)[2] == pytest.approx(
        1000 / 5, rel=0.2
    )  # 1 to the root of 16.
    assert {name for name, value, _ in chosen if value == 2} == {0}
    centres = np.concatenate([centre for *_, centre in chosen])[:, 1:]
    assert (centres[:, 0] < 20).mean() > 0.98 and centres.min() >= 3 and centres.max() <= 37


@pytest.mark.parametrize("kind", [DiceCELoss, SkeletonRecallLoss, ConnectivityAwareLoss])
def test_with_room_for_every_voxel_the_focused_loss_is_the_dense_one(kind, monkeypatch):
    monkeypatch.setattr("tubule.integrations.nnunet.focus._HARD_BACKGROUND", 1)
    torch.manual_seed(0)
    network = PlainConvUNet(1, 3, 4, torch.nn.Conv2d, 3, (1, 2, 2), 1, 4, 1, deep_supervision=True)
    image, labels = torch.randn(2, 1, 16, 16), torch.randint(5, (2, 1, 16, 16), dtype=torch.int16)
    plain, thin = kind(ignore_label=4, batch_dice=True), torch.rand(labels.shape) < 0.1
    levels = [labels, labels[..., ::2, ::2]]
    prepared, (logits, coarse) = plain.prepare(levels, thin), network(image)
    vessel = 1 - logits.softmax(1)[:, :1]
    merged = torch.cat([1 - vessel, vessel], 1).log(), torch.where(labels == 4, 4, labels > 0)
    expected = plain(logits, labels, prepared=prepared[:1]) + plain(*merged, prepared=prepared[:1]) / 4
    expected += DiceCELoss(ignore_label=4, batch_dice=True)(coarse, levels[1]) / 2

    focused = FocusedLoss(plain, merged=0.25, coarse=True)
    focused.watch(network.decoder.seg_layers)
    focused.labels = labels
    assert focused(network(image), [*levels, thin, *prepared]).item() == pytest.approx(
        expected.item(), abs=1e-4
    )


def test_no_convolution_gets_a_new_shape_when_the_number_of_hard_voxels_changes():
    torch.manual_seed(0)
    network = PlainConvUNet(1, 3, 4, torch.nn.Conv2d, 3, (1, 2, 2), 1, 4, 1, deep_supervision=True)
    focused, shapes, counts = FocusedLoss(DiceCELoss(), merged=1, coarse=True), [], set()
    focused.watch(network.decoder.seg_layers)

    class Convolutions(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.conv2d:
                shapes[-1].append(args[0].shape)
            return function(*args, **kwargs or {})

    for share in (0.1, 0.3):
        focused.labels = (torch.rand(2, 1, 16, 16) < share).short()
        shapes.append([])
        with Convolutions():
            counts.add(network(torch.randn(2, 1, 16, 16))[0].numel())
    assert len(counts) == 2
    assert shapes[0] == shapes[1] != []


def test_muon_steps_along_the_nearest_orthogonal_matrix_and_elsewhere_as_adamw():
    torch.manual_seed(0)
    kernel, bias, twin = (torch.zeros(shape, requires_grad=True) for shape in ((8, 8, 3, 3), 8, 8))
    kernel.grad, bias.grad = (
        torch.randn(8, 8, 3, 3) * torch.logspace(0, -1, 8)[:, None, None, None],
        torch.randn(8),
    )
    twin.grad = bias.grad
    Muon([kernel, bias], torch.float32).step()
    torch.optim.AdamW([twin], lr=0.02 / 30).step()
    left, _, right = torch.linalg.svd(kernel.grad.flatten(1), full_matrices=False)
    assert torch.cosine_similarity(-kernel.flatten(), (left @ right).flatten(), dim=0) > 0.97
    assert torch.allclose(bias, twin)
