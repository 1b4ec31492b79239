import io
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from file_makers import restored, save, save_dicom
from manual import run_python
from mirrored_tubes import AFFINE, LEFT, NAMES, RIGHT, case, dice, tubule, write_dataset

from tubule import Atlas, Predictor, predict, read_labels
from tubule.integrations.nnunet.checkpoints import read_checkpoint
from tubule.io import to_lps
from tubule.refining.steps import Steps

IMAGE, TRUTH = case(30)


@pytest.fixture(scope="module")
def expected(out, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    tubule("predict", out, save(folder / "scan.nii.gz", IMAGE, AFFINE), "-o", folder / "labels.nii.gz")
    labels = read_labels(folder / "labels.nii.gz")
    assert min(dice(TRUTH, labels.array, value) for value in NAMES) > 0.7
    assert labels.names == NAMES
    return labels.array


def test_every_orientation_and_format_gives_the_same_anatomy_on_its_own_grid(model, expected, tmp_path):
    alone = shutil.copytree(model, tmp_path / "model")
    stored = {}
    for number, ending in zip(range(1, 48, 5), [".nii", ".nrrd", ".mha", ".nii.gz", ".mhd"] * 2, strict=True):
        stored[f"{number}{ending}"] = array, affine = restored(IMAGE, AFFINE, number)
        save(tmp_path / "in" / f"{number}{ending}", np.ascontiguousarray(array), affine)
    tubule("predict", alone, tmp_path / "in", "-o", tmp_path / "labels")
    for name, (_, affine) in stored.items():
        labels = read_labels(tmp_path / "labels" / name)
        np.testing.assert_allclose(labels.affine, affine, atol=1e-5)
        np.testing.assert_array_equal(to_lps(labels).array, expected)


def test_files_without_a_header_are_taken_as_the_training_files_were_stored(model, tmp_path):
    scan = save(tmp_path / "scan.nii.gz", IMAGE, AFFINE)
    tubule("predict", model, scan, "-o", tmp_path / "alone" / "labels.nii.gz", "--no-refine")
    expected = read_labels(tmp_path / "alone" / "labels.nii.gz").array  # An atlas in mm needs a spacing.
    save(tmp_path / "in" / "stack.tif", IMAGE.T.copy())
    save(tmp_path / "in" / "array.npy", IMAGE)
    assert "no orientation" in tubule("predict", model, tmp_path / "in", "-o", tmp_path).stderr
    np.testing.assert_array_equal(read_labels(tmp_path / "stack.tif").array.T, expected)
    np.testing.assert_array_equal(read_labels(tmp_path / "array.npy").array, expected)


def test_a_dicom_series_is_an_image(model, expected, tmp_path):
    save_dicom(tmp_path / "series", np.round(1000 * IMAGE).astype(np.int16), AFFINE)
    tubule("predict", model, tmp_path / "series", "-o", tmp_path / "labels")
    assert np.mean(to_lps(read_labels(tmp_path / "labels" / "series.nii.gz")).array == expected) > 0.999


def test_bad_files_do_not_cost_the_others_and_finished_cases_are_skipped(model, tmp_path):
    images, labels = tmp_path / "in", tmp_path / "labels"
    for name in ("good", "two_0000", "two_0001", "other_0000"):
        save(images / f"{name}.nii.gz", IMAGE, AFFINE)
    save(images / "flat.npy", IMAGE[0])
    save(images / "holes.nii.gz", np.where(TRUTH, np.nan, IMAGE), AFFINE)
    (images / "broken.nii.gz").write_bytes((images / "good.nii.gz").read_bytes()[:900])
    errors = tubule("predict", model, images, "-o", labels, fails=True).stderr
    for text in (
        "broken.nii.gz",
        "two_0000.nii.gz has 2 channel(s)",
        "1: angiogram",
        "flat.npy has shape",
        "NaN",
    ):
        assert text in errors
    written = {path.name: path.stat().st_mtime_ns for path in labels.glob("*.gz")}
    assert set(written) == {"good.nii.gz", "other.nii.gz"}
    assert "Skipped 2" in tubule("predict", model, images, "-o", labels, fails=True).stderr
    assert {path.name: path.stat().st_mtime_ns for path in labels.glob("*.gz")} == written


def test_labels_of_another_image_do_not_pass_for_finished_and_inputs_are_safe(model, tmp_path):
    scan = save(tmp_path / "scan.nii.gz", IMAGE, AFFINE)
    tubule("predict", model, scan, "-o", tmp_path / "labels")
    save(scan, case(31)[0], AFFINE)
    assert "another image" in tubule("predict", model, scan, "-o", tmp_path / "labels", fails=True).stderr
    tubule("predict", model, scan, "-o", tmp_path / "labels", "--overwrite")
    assert (
        "over the input" in tubule("predict", model, scan, "-o", tmp_path, "--overwrite", fails=True).stderr
    )


def test_the_atlas_is_applied_as_the_refine_command_applies_it(model, tmp_path):
    atlas = shutil.copytree(model, tmp_path / "model") / "fold_0" / "atlas.npz"
    replace(Atlas.load(atlas), chosen=Steps(outline=0.1)).save(atlas)
    scans = tmp_path / "in"
    save(scans / "scan.nii", IMAGE, AFFINE)
    made = predict(tmp_path / "model", scans, tmp_path / "delivered")
    tubule("predict", tmp_path / "model", scans, "-o", tmp_path / "plain", "--no-refine", "--probabilities")
    tubule("refine", tmp_path / "plain", "-o", tmp_path / "later", "--atlas", atlas)
    delivered, later, plain = (
        read_labels(tmp_path / name / "scan.nii").array for name in ("delivered", "later", "plain")
    )
    assert np.array_equal(delivered, later)
    assert not np.array_equal(delivered, plain)
    assert made.changes["scan"]["changes"]
    assert predict(tmp_path / "model", scans, tmp_path / "delivered").changes == made.changes
    predict(tmp_path / "model", scans, tmp_path / "delivered", refine=False, overwrite=True).require_all()
    assert not (tmp_path / "delivered" / "scan.changes.json").exists()


def test_the_python_in_the_manual_runs(out, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(out, "out")
    save(tmp_path / "scans" / "case.nii.gz", IMAGE, AFFINE)
    names = run_python("predicting")
    assert np.array_equal(names["volume"].array, expected)
    assert dice(names["bare"].array, expected, LEFT) > 0.9


def test_a_folder_without_images_is_an_error(model, tmp_path):
    assert "no image" in tubule("predict", model, tmp_path, "-o", tmp_path / "labels", fails=True).stderr


def test_the_folds_that_are_there_are_averaged(model, expected, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    checkpoint = read_checkpoint(copy / "fold_0" / "checkpoint_final.pth")
    checkpoint["network_weights"]["decoder.seg_layers.1.bias"][1] += 1000
    (copy / "fold_1").mkdir()
    (copy / "fold_3").mkdir()
    torch.save(checkpoint, copy / "fold_3" / "checkpoint_final.pth")
    result = tubule(
        "predict",
        copy,
        save(tmp_path / "scan.nii", IMAGE, AFFINE),
        "-o",
        tmp_path / "labels.nii",
        "--no-refine",
    )
    assert "fold_1 has no checkpoint" in result.stderr
    assert (read_labels(tmp_path / "labels.nii").array == LEFT).all()


def test_a_checkpoint_with_other_objects_than_numbers_is_not_opened(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    file, scan = copy / "fold_0" / "checkpoint_final.pth", save(tmp_path / "scan.nii", IMAGE, AFFINE)
    checkpoint = read_checkpoint(file)
    torch.save(checkpoint | {"_best_ema": np.float32(0.5)}, file)
    tubule("predict", copy, scan, "-o", tmp_path / "stock.nii")
    torch.save(checkpoint | {"_best_ema": io.StringIO()}, file)
    assert "could run code" in tubule("predict", copy, scan, "-o", tmp_path / "no.nii", fails=True).stderr


STOCK = """
import os, sys
sys.modules["tubule"] = None
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.model_sharing.model_export import export_pretrained_model
from nnunetv2.model_sharing.model_import import install_model_from_zip_file
torch.set_num_threads(1)
export_pretrained_model("Dataset001_Tubule", "model.zip", ("tubule",), "TubuleTrainer", "nnUNetPlans", (0,))
os.environ["nnUNet_results"] = "elsewhere"
install_model_from_zip_file("model.zip")
predictor = nnUNetPredictor(device=torch.device("cpu"))
folder = "elsewhere/Dataset001_Tubule/TubuleTrainer__nnUNetPlans__tubule"
predictor.initialize_from_trained_model_folder(folder, None)
assert predictor.use_mirroring and predictor.allowed_mirroring_axes is None
predictor.predict_from_files_sequential([["scan_0000.nii.gz"]], ["labels"])
"""


def test_stock_nnunet_exports_installs_and_predicts_without_tubule(model, tmp_path, monkeypatch):
    save(tmp_path / "scan_0000.nii.gz", *restored(IMAGE, AFFINE, 13))
    monkeypatch.setenv("nnUNet_results", str(model.parents[1]))
    subprocess.run([sys.executable, "-c", STOCK], cwd=tmp_path, check=True)
    assert zipfile.is_zipfile(tmp_path / "model.zip")
    stock = to_lps(read_labels(tmp_path / "labels.nii.gz")).array
    own = to_lps(Predictor(model, refine=False)(tmp_path / "scan_0000.nii.gz")).array
    assert min(dice(np.array([0, *NAMES])[stock], own, value) for value in NAMES) > 0.999


def test_mirroring_keeps_sides_apart_and_makes_prediction_symmetric(tmp_path):
    data, out = write_dataset(tmp_path / "data"), tmp_path / "out"
    result = tubule("train", data, "-o", out, "--quick", "--epochs", 3, "--steps", 40, "--mirror", "auto")
    assert "swaps L-ICA with R-ICA" in result.stderr
    save(tmp_path / "in" / "scan.nii", IMAGE, AFFINE)
    save(tmp_path / "in" / "mirrored.nii", IMAGE[::-1], AFFINE)
    tubule("predict", out, tmp_path / "in", "-o", tmp_path, "--no-refine")
    labels, mirrored = (read_labels(tmp_path / name).array for name in ("scan.nii", "mirrored.nii"))
    assert min(dice(TRUTH, labels, value) for value in NAMES) > 0.7
    np.testing.assert_array_equal(mirrored[::-1] == LEFT, labels == RIGHT)
    assert (
        read_checkpoint(next(out.rglob("checkpoint_final.pth")))["inference_allowed_mirroring_axes"] is None
    )
