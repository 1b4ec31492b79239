"""Random networks leave most voxels nearly undecided, so any slip shows in the labels."""

import json

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from stock_models import TORCH_RESAMPLER, architecture, stock_prediction, write_model

from tubule.errors import InputError
from tubule.geometry import PICTURE
from tubule.integrations.nnunet.checkpoints import read_checkpoint
from tubule.integrations.nnunet.devices import borrowed_torch
from tubule.integrations.nnunet.model import Model
from tubule.volume import Grid, Image

MANY = {"background": 0} | {f"class {value}": value for value in range(1, 8)}
REGIONS = {"background": 0, "whole": [1, 2, 3], "core": [2, 3], "rim": 3}
CASES = {
    "same spacing": ({}, (1, 1, 1)),
    "finer and coarser": ({}, (1.3, 0.7, 1.1)),
    "thick slices": ({"scheme": "CTNormalization"}, (1.1, 3.3, 0.9)),
    "thick model": ({"spacing": (3.1, 0.9, 0.9), "patch": (8, 16, 16)}, (1.3, 1, 1)),
    "transposed": ({"transpose": (2, 0, 1), "spacing": (1.4, 1, 0.9)}, (1, 1.1, 1.2)),
    "smaller than a tile": ({"patch": (32, 16, 40)}, (1, 1.2, 1)),
    "2D on a volume": ({"patch": (16, 16), "flips": (0, 1)}, (2, 0.8, 1.2)),
    "ResEnc": ({"architecture": architecture(3, residual=True)}, (1, 1, 1.1)),
    "batch norm": ({"architecture": architecture(3, (8, 8), norm="BatchNorm")}, (1, 1, 1)),
    "wide": ({"architecture": architecture(3, (16, 32))}, (1, 1, 1)),
    "wide, batch norm": ({"architecture": architecture(3, (16, 16), norm="BatchNorm")}, (1, 1, 1)),
    "more classes than features": ({"labels": MANY}, (0.8, 1.2, 1)),
    "folds": ({"folds": 3, "labels": MANY}, (1, 1, 1)),
    "mirroring": ({"flips": (0, 1, 2), "labels": MANY}, (1, 1, 1)),
    "regions": ({"labels": REGIONS, "regions": [1, 2, 3]}, (1, 0.8, 1)),
    "masked channels": ({"channels": 2, "use_mask_for_norm": [True, False]}, (1.2, 1, 1)),
    "torch's resampler": (TORCH_RESAMPLER, (1.3, 0.7, 1.1)),
}


@pytest.fixture(autouse=True)
def one_thread():
    with borrowed_torch(1):
        yield


def scan(shape=(22, 27, 25), channels=1):
    """Smooth noise with a border and a notch of zeros, in the order of nnU-Net's readers."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(channels, *shape)), (0, 1, 1, 1))
    array = (100 + 30 * noise / noise.std()).astype(np.float32)
    array[:, :, :2] = array[..., -3:] = array[:, :, :6, :5] = 0
    return array


def ours(folder, array, spacing, **options):
    image = Image(array.transpose(0, 3, 2, 1), Grid.from_spacing(array.shape[:0:-1], spacing[::-1]))
    result = Model(folder, torch.device("cpu")).segment(image, exact=True, **options)
    return result.volume.array.T, result.probabilities.turned((2, 1, 0))


def assert_same(labels, expected, least=0.9995):
    assert np.sort(np.bincount(expected.ravel()))[-2] > 0.02 * expected.size
    foreground = np.count_nonzero(labels) + np.count_nonzero(expected)
    assert 2 * np.count_nonzero((labels == expected) & (labels > 0)) / foreground > least


@pytest.mark.parametrize("name", CASES)
def test_labels_and_probabilities_are_those_of_nnunet(tmp_path, name):
    options, spacing = CASES[name]
    folder, array = write_model(tmp_path, **options), scan(channels=options.get("channels", 1))
    expected, dense = stock_prediction(folder, array, spacing)
    labels, found = ours(folder, array, spacing)
    assert_same(labels, expected)
    if name != "regions":
        support = found.support.to_array() > 0
        assert np.mean(support == (dense[0] < 0.95)) > 0.999
        table = 255 * dense[:, support].T
        assert np.percentile(np.abs(np.take_along_axis(table, found.classes, 1) - found.values), 99) < 1
        assert np.percentile(np.abs(table[:, 0] - found.background), 99) < 1


@pytest.mark.parametrize("step", [0.3, 1])
def test_other_steps(tmp_path, step):
    folder = write_model(tmp_path)
    expected, _ = stock_prediction(folder, scan(), (1, 1, 1), step=step)
    assert_same(ours(folder, scan(), (1, 1, 1), step=step)[0], expected)


def test_a_colour_picture(tmp_path):
    folder = write_model(tmp_path, "2d", patch=(32, 16), spacing=(999, 1, 1), channels=3)
    array = scan((1, 90, 70), 3)
    image = Image(array[:, 0], Grid((90, 70), np.eye(4), False, False, PICTURE))
    labels = Model(folder, torch.device("cpu")).segment(image, exact=True).volume.array
    assert_same(labels, stock_prediction(folder, array, (999, 1, 1))[0][0])


@pytest.mark.parametrize(("spacing", "least"), [((1, 1, 1), 0.9995), ((1.2, 0.9, 1.1), 0.995)])
def test_a_cascade(tmp_path, spacing, least):
    """Where resampled labels tie exactly, nnU-Net's rounding decides, and each such voxel sways many here."""
    first = write_model(tmp_path, "3d_lowres", spacing=(1.7, 1.7, 1.7))
    second = write_model(tmp_path, "3d_cascade_fullres", previous_stage="3d_lowres", seed=1)
    array = scan() + 1
    coarse = stock_prediction(first, array, spacing)[0][None].astype(np.int16)
    labels, expected = ours(second, array, spacing)[0], stock_prediction(second, array, spacing, coarse)[0]
    assert_same(labels, expected, least)


def rewrite(folder, change):
    file = folder / "fold_0" / "checkpoint_final.pth"
    checkpoint = read_checkpoint(file)
    plans = checkpoint["init_args"]["plans"]
    change(checkpoint, plans["configurations"]["3d_fullres"])
    torch.save(checkpoint, file)
    (folder / "plans.json").write_text(json.dumps(plans))


def test_a_trainer_that_builds_another_network_than_its_plans_name(tmp_path):
    folder = write_model(tmp_path, architecture=architecture(3, norm="BatchNorm"))
    expected = ours(folder, scan(), (1, 1, 1))[0]
    rewrite(folder, lambda checkpoint, _: checkpoint.update(trainer_name="NotInstalled"))
    assert np.array_equal(ours(folder, scan(), (1, 1, 1))[0], expected)
    rewrite(folder, lambda _, configuration: configuration.update(architecture=architecture(3)))
    with pytest.raises(InputError, match="NotInstalled builds its own"):
        ours(folder, scan(), (1, 1, 1))
    rewrite(folder, lambda checkpoint, _: checkpoint.update(trainer_name="nnUNetTrainerBN"))
    assert np.array_equal(ours(folder, scan(), (1, 1, 1))[0], expected)


def test_plans_of_early_releases(tmp_path):
    folder = write_model(tmp_path)
    expected = ours(folder, scan(), (1, 1, 1))[0]

    def age(_, configuration):
        options = configuration.pop("architecture")["arch_kwargs"]
        configuration.update(
            UNet_class_name="PlainConvUNet",
            UNet_base_num_features=4,
            unet_max_num_features=320,
            n_conv_per_stage_encoder=[2, 2],
            n_conv_per_stage_decoder=[2],
            num_pool_per_axis=[1, 1, 1],
            pool_op_kernel_sizes=options["strides"],
            conv_kernel_sizes=options["kernel_sizes"],
        )

    rewrite(folder, age)
    assert np.array_equal(ours(folder, scan(), (1, 1, 1))[0], expected)


@pytest.mark.parametrize("key", ["preprocessor_name", "resampling_fn_data"])
def test_plans_that_name_foreign_code_are_refused(tmp_path, key):
    with pytest.raises(InputError, match="homemade"):
        Model(write_model(tmp_path, **{key: "homemade"}), torch.device("cpu"))
