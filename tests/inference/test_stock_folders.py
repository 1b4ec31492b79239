"""Stock models as people publish them: slimmed, edited, with fold_all, a post-processing and a project."""

import json
import logging
import pickle
from unittest import mock

import nibabel
import numpy as np
import pytest
import SimpleITK
import torch
from nnunetv2.imageio.nibabel_reader_writer import NibabelIOWithReorient
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO
from nnunetv2.postprocessing.remove_connected_components import (
    remove_all_but_largest_component_from_segmentation as stock_largest,
)
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation
from stock_models import stock_prediction, write_model

from tubule import InputError, Predictor, predict
from tubule.dataset import Classes
from tubule.execution.stages import Hardware
from tubule.integrations.nnunet.checkpoints import read_checkpoint
from tubule.integrations.nnunet.preprocessing import spacing_as_read
from tubule.integrations.nnunet.settings import KEY, ModelNotes
from tubule.io.images import read_grid

ONE = Hardware("cpu", threads=1)
LPS = np.diag([-1.0, -1, 1])


def write_scan(path, spacing=(1, 1, 1), turn=LPS, shape=(19, 21, 16)):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=shape), 1)
    affine = np.eye(4)
    affine[:3, :3] = turn * spacing
    image = nibabel.Nifti1Image((100 + 30 * noise / noise.std()).astype(np.float32), affine)
    image.set_qform(affine, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(image, path)
    return path


@pytest.fixture
def scan(tmp_path):
    return write_scan(tmp_path / "scans" / "a.nii.gz")


def stock(folder, path):
    array, properties = SimpleITKIO().read_images([str(path)])
    return stock_prediction(folder, array, properties["spacing"])[0].T


def ours(folder, path, **options):
    return Predictor(folder, exact=True, hardware=ONE, **options)(path).array


def assert_alike(labels, expected):
    assert len(np.unique(expected)) > 1
    assert np.mean(labels == expected) > 0.999


def edit_checkpoint(folder, **changes):
    file = folder / "fold_0" / "checkpoint_final.pth"
    torch.save(read_checkpoint(file) | changes, file)


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_slimmed_checkpoint_takes_its_plans_from_the_folder(tmp_path, scan):
    folder = write_model(tmp_path)
    edit_checkpoint(folder, init_args={"configuration": "3d_fullres"})
    assert_alike(ours(folder, scan), stock(folder, scan))
    (folder / "plans.json").unlink()
    with pytest.raises(InputError, match=r"plans\.json"):
        Predictor(folder)


def test_edited_files_count_as_in_nnunet_and_make_another_model(tmp_path, scan):
    folder = write_model(tmp_path)
    before = Predictor(folder).origin()
    edit_json(folder / "plans.json", continue_training=False)
    assert Predictor(folder).origin() == before
    edit_json(folder / "plans.json", transpose_forward=[2, 0, 1], transpose_backward=[1, 2, 0])
    edit_json(folder / "dataset.json", labels={"background": 0, "X": 1, "Y": 2, "Z": 3})
    assert_alike(ours(folder, scan), stock(folder, scan))
    assert Predictor(folder).names == {1: "X", 2: "Y", 3: "Z"}
    assert Predictor(folder).origin() != before


def test_fold_all_is_never_averaged_with_the_numbered_folds(tmp_path, scan):
    folder = write_model(tmp_path, folds=2)
    (folder / "fold_1").rename(folder / "fold_all")
    assert_alike(ours(folder, scan), stock(folder, scan))
    alone = ours(folder, scan, folds=["all"])
    (folder / "fold_0" / "checkpoint_final.pth").unlink()
    assert np.array_equal(ours(folder, scan), alone)


@pytest.mark.parametrize("spacing", [(0.5, 0.5, 1.5), (0.4, 0.4, 1.2), (1, 1, 3)])
def test_a_tilted_scan_has_the_spacing_that_nnunet_reads(tmp_path, spacing):
    pytest.importorskip("nibabel", "5.5", reason="Earlier ones change the last digit when they reorient.")
    for turn in Rotation.from_rotvec(np.random.default_rng(0).uniform(-0.2, 0.2, (8, 3))).as_matrix():
        path = write_scan(tmp_path / "a.nii.gz", spacing, turn @ LPS, (4, 4, 4))
        for reader in (SimpleITKIO, NibabelIOWithReorient):
            expected = reader().read_images([str(path)])[1]["spacing"][::-1]
            assert list(spacing_as_read(read_grid(path))) == list(expected)
        image = SimpleITK.Image([4, 4, 4], SimpleITK.sitkUInt8)
        image.SetSpacing(spacing)
        image.SetDirection(turn.ravel())
        SimpleITK.WriteImage(image, tmp_path / "a.mha")
        assert spacing_as_read(read_grid(tmp_path / "a.mha")) == list(spacing)


def test_a_coarse_model_takes_an_ordinary_scan_but_not_one_in_centimetres(tmp_path):
    folder = write_model(tmp_path, spacing=(6, 6, 6))
    path = write_scan(tmp_path / "a.nii.gz", (0.8, 0.8, 1), shape=(60, 60, 40))
    assert_alike(ours(folder, path), stock(folder, path))
    with pytest.raises(InputError, match="Check the units"):
        ours(folder, write_scan(path, (0.08, 0.08, 0.1)))


def test_a_model_of_slices_takes_a_single_one(tmp_path):
    path = write_scan(tmp_path / "a.nii.gz", shape=(25, 27, 1))
    folder = write_model(tmp_path, "2d", patch=(16, 16))
    assert_alike(ours(folder, path), stock(folder, path))
    with pytest.raises(InputError, match="trained on volumes"):
        ours(write_model(tmp_path), path)


@pytest.mark.parametrize("value", [np.ones(2), np.True_, np.arange(3, dtype="u1"), np.str_("a")], ids=repr)
def test_a_checkpoint_may_hold_plain_arrays(tmp_path, value):
    torch.save({"network_weights": {}, "init_args": {}, "logging": value}, tmp_path / "a.pth")
    assert np.array_equal(read_checkpoint(tmp_path / "a.pth")["logging"], value)


def test_a_checkpoint_may_not_hold_arrays_of_objects(tmp_path):
    torch.save({"network_weights": {}, "init_args": {}, "logging": np.array([{}])}, tmp_path / "a.pth")
    with pytest.raises(InputError, match="could run code"):
        read_checkpoint(tmp_path / "a.pth")


def test_an_ensemble_needs_the_same_values_and_order_of_channels(tmp_path):
    def model(name, values=(1, 2, 3), channels=("T1", "T2")):
        notes = ModelNotes(classes=Classes(values).to_json()).to_json()
        folder = write_model(tmp_path / name, channels=2, **{KEY: notes})
        arguments = read_checkpoint(folder / "fold_0" / "checkpoint_final.pth")["init_args"]
        arguments["dataset_json"]["channel_names"] = dict(zip("01", channels, strict=True))
        edit_checkpoint(folder, init_args=arguments)
        return folder

    first = model("first")
    assert Predictor([first, model("same", channels=("t1", "t2"))]).channels == ["T1", "T2"]
    for other in (model("values", values=(1, 7, 9)), model("order", channels=("T2", "T1"))):
        with pytest.raises(InputError, match="An ensemble needs the same"):
            Predictor([first, other])


def as_ras(path):
    turned = path.with_name("ras.nii.gz")
    nibabel.save(nibabel.as_closest_canonical(nibabel.load(path)), turned)
    return turned


@pytest.mark.parametrize(
    "place",
    [
        "nnUNet_results/Dataset001_Random/nnUNetTrainer__nnUNetPlans__3d_fullres/fold_0/validation",
        "nnUNet_preprocessed/Dataset001_Random/gt_segmentations",
        "nnUNet_raw/Dataset001_Random/labelsTr",
        "elsewhere/Dataset001_Random/imagesTr",
    ],
)
def test_the_orientation_comes_from_the_model_or_its_project(tmp_path, scan, monkeypatch, place):
    monkeypatch.setenv("nnUNet_raw", str(tmp_path / "elsewhere"))
    folder = write_model(tmp_path / "nnUNet_results" / "Dataset001_Random")
    for name, turn in (("a", np.eye(3)), ("b", LPS), ("c", LPS)):
        write_scan(tmp_path / place / f"{name}.nii.gz", turn=turn, shape=(3, 3, 3))
    assert_alike(ours(folder, as_ras(scan))[::-1, ::-1], stock(folder, scan))


def test_an_unknown_orientation_can_be_stated_and_else_scans_must_agree(tmp_path, scan, caplog):
    folder, scans = write_model(tmp_path), [scan, as_ras(scan)]
    with caplog.at_level(logging.WARNING):
        assert np.mean(ours(folder, scans[1])[::-1, ::-1] == stock(folder, scan)) < 0.9
    assert "--orientation" in caplog.text
    assert_alike(ours(folder, scans[1], orientation="lps")[::-1, ::-1], stock(folder, scan))
    with pytest.raises(InputError, match=r"a.nii.gz is LPS, .*ras.nii.gz is RAS"):
        Predictor(folder).refuse_mixed_orientations(scans)
    Predictor(folder, orientation="LPS").refuse_mixed_orientations(scans)
    with pytest.raises(InputError, match="one of L or R"):
        Predictor(folder, orientation="LRS")


def write_postprocessing(folder, steps):
    folder.mkdir(parents=True, exist_ok=True)
    kwargs = [{"labels_or_regions": step} for step in steps]
    stored = {"postprocessing_fns": [stock_largest.__name__] * len(steps), "postprocessing_kwargs": kwargs}
    (folder / "postprocessing.json").write_text(json.dumps(stored))


@pytest.mark.parametrize("steps", [[[1, 2, 3], 2], [(1, 3), 1, 3], [3]], ids=str)
def test_the_post_processing_is_nnunet_s_and_never_unasked(tmp_path, scan, steps):
    folder = write_model(tmp_path, folds=2)
    write_postprocessing(folder / "crossval_results_folds_0", [])
    write_postprocessing(folder / "crossval_results_folds_0_1", steps)
    expected = plain = ours(folder, scan)
    for step in steps:
        expected = stock_largest(expected, step)
    assert not np.array_equal(expected, plain)
    assert np.array_equal(ours(folder, scan, postprocess=True), expected)


def test_an_ensemble_has_a_post_processing_of_its_own(tmp_path, scan):
    folders = [write_model(tmp_path), write_model(tmp_path, "3d_lowres", seed=1)]
    write_postprocessing(
        tmp_path / "ensembles" / f"ensemble___{folders[0].name}___{folders[1].name}___0", [1]
    )
    assert np.array_equal(ours(folders, scan, postprocess=True), stock_largest(ours(folders, scan), 1))


def test_a_pickled_post_processing_is_not_opened(tmp_path):
    folder = write_model(tmp_path)
    (folder / "postprocessing.pkl").write_bytes(pickle.dumps(([], [])))
    with mock.patch("pickle.load") as load, pytest.raises(InputError, match="pkl is not opened"):
        Predictor(folder, postprocess=True)
    load.assert_not_called()


def test_predict_refuses_mixed_scans_and_knows_its_new_options_as_another_result(tmp_path, scan):
    folder, out = write_model(tmp_path), tmp_path / "out"
    write_postprocessing(folder, [1])
    as_ras(scan)
    with pytest.raises(InputError, match="differ in orientation"):
        predict(folder, scan.parent, out, hardware=ONE)
    assert not out.exists()
    predict(folder, scan.parent, out, orientation="LPS", hardware=ONE).require_all()
    again = predict(folder, scan, out, orientation="RAS", postprocess=True, hardware=ONE)
    assert "another post-processing and orientation" in again.failures["a"]
