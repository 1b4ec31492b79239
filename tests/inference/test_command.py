"""The command and the Python calls, on a model with random weights."""

import json
import random
import shutil

import numpy as np
import pydicom
import pytest
import torch
from clusters import local_cluster
from file_makers import affine_of, save, save_dicom
from mirrored_tubes import tubule
from PIL import Image
from stock_models import write_model

from tubule import read_labels
from tubule.errors import InputError
from tubule.execution.stages import Hardware
from tubule.integrations.nnunet.checkpoints import read_checkpoint
from tubule.integrations.nnunet.records import digest_files
from tubule.io import list_cases, onto_grid, read_image
from tubule.io.probabilities import find_probabilities, read_probabilities
from tubule.jobs.predict import Predictor, predict

SCAN = np.random.default_rng(0).normal(100, 30, (20, 18, 14)).astype(np.float32)
AFFINE = affine_of(spacing=(1, 1, 1))
ONE = Hardware(threads=1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), folds=2, scheme="CTNormalization")


@pytest.fixture
def scans(tmp_path):
    for name, array in (("a 10:30", SCAN), ("a 10_30", SCAN[::-1])):
        save(tmp_path / "scans" / f"{name}.nii.gz", array, AFFINE)
    return tmp_path / "scans"


def run(*arguments, **options):
    return tubule("predict", *arguments, "--threads", 1, **options)


def arrays(folder):
    return {name: read_labels(path).array.tolist() for name, path in list_cases(folder).items()}


def test_the_command_the_call_and_a_loaded_model_agree(model, scans, tmp_path):
    said = run(
        model, scans, "-o", tmp_path / "command", "--folds", 1, "--step", 0.7, "--probabilities"
    ).stderr
    assert "Tiles of a 10:30: 8 of 8" in said
    assert "Predicting: 2 of 2" in said
    made = predict(str(model), str(scans), str(tmp_path / "call"), folds=[1], step=0.7, hardware=ONE)
    expected = arrays(tmp_path / "command")
    assert arrays(tmp_path / "call") == expected
    assert list(made.files) == list(expected) == ["a 10:30", "a 10_30"]

    loaded, path = Predictor(model, folds=[1], step=0.7, hardware=ONE), scans / "a 10:30.nii.gz"
    for scan in (path, str(path), read_image(path), SCAN, SCAN[None]):
        assert loaded(scan, spacing=(1, 1, 1)).array.tolist() == expected["a 10:30"]
    assert Predictor(model, folds=[0], step=0.7, hardware=ONE)(path).array.tolist() != expected["a 10:30"]
    labels = tmp_path / "command" / path.name
    stored = read_probabilities(find_probabilities(labels), read_labels(labels))
    assert np.array_equal(stored.values, loaded.segment(path).probabilities.values)


def test_a_picture_may_be_given_as_image_libraries_return_it(tmp_path):
    loaded = Predictor(write_model(tmp_path, patch=(16, 16), spacing=(999, 1, 1), channels=3), hardware=ONE)
    picture = SCAN[..., :3].clip(0, 255).astype(np.uint8)
    Image.fromarray(picture).save(tmp_path / "picture.png")
    assert np.array_equal(loaded(picture).array, loaded(tmp_path / "picture.png").array)
    with pytest.raises(InputError, match="2D with 3 channel"):
        loaded(picture[0, 0])


def test_a_call_leaves_torch_and_the_generators_as_they_were(model):
    def state():
        switches = torch.get_num_threads(), torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")
        return switches, random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = state()
    Predictor(model, hardware=Hardware(threads=torch.get_num_threads() + 1))(SCAN)
    assert state() == before


def test_an_ensemble_takes_the_class_with_the_highest_mean_probability(model, scans, tmp_path):
    other, path = write_model(tmp_path, spacing=(1.3, 1.3, 1.3), seed=5), scans / "a 10:30.nii.gz"
    dense = np.zeros((4, *SCAN.shape))
    for member in (model, other):
        found = Predictor(member, hardware=ONE).segment(path).probabilities
        voxels = tuple(found.support.voxels.T)
        dense[0] += 255
        dense[0][voxels] += found.background - 255.0
        for classes, values in zip(found.classes.T, found.values.T, strict=True):
            dense[classes, *voxels] += values
    run(model, other, path, "-o", tmp_path / "both.nii")
    labels = read_labels(tmp_path / "both.nii").array
    assert np.array_equal(np.take_along_axis(dense, labels[None], 0)[0], dense.max(0))
    alone, twice = (Predictor([model] * count, hardware=ONE)(path).array for count in (1, 2))
    assert np.array_equal(alone, twice)
    assert not np.array_equal(alone, labels)
    with pytest.raises(InputError, match="An ensemble needs the same"):
        Predictor([model, write_model(tmp_path / "two", labels={"background": 0, "a": 1})])


def test_scans_of_another_kind_are_refused_and_spare_the_rest(model, scans, tmp_path):
    save(scans / "shifted.nii", SCAN + 1024, AFFINE)
    for name, size in (("metres", 0.001), ("small", 0.02), ("microns", 1000)):
        save(scans / f"{name}.nii", SCAN, affine_of(spacing=(size,) * 3))
    said = run(model, scans, "-o", tmp_path / "labels", fails=True).stderr
    assert "4 of 6 cases failed" in said
    assert "small.nii has a spacing of 0.02 x 0.02 x 0.02 mm, but the model was trained on 1 x 1 x 1" in said
    assert f"shifted.nii has values from {SCAN.min() + 1024:.0f} to" in said
    assert said.count("--force") == 4
    said = run(model, scans, "-o", tmp_path / "labels", "--force", fails=True).stderr
    assert "1 of 6 cases failed" in said
    assert "microns.nii would have 14000 x 18000 x 20000 voxels" in said


def test_an_empty_prediction_is_said(model, scans, tmp_path):
    file = shutil.copytree(model, tmp_path / "model") / "fold_0" / "checkpoint_final.pth"
    checkpoint = read_checkpoint(file)
    checkpoint["network_weights"]["decoder.seg_layers.0.bias"][0] += 1000
    torch.save(checkpoint, file)
    said = run(tmp_path / "model", scans, "-o", tmp_path / "labels", "--probabilities").stderr
    assert said.count("is empty") == 2
    labels = tmp_path / "labels" / "a 10_30.nii.gz"
    assert read_probabilities(find_probabilities(labels), read_labels(labels)).support.count == 0


@pytest.mark.parametrize("content", ["nothing", "truth"])
@pytest.mark.parametrize("predicted_before", [False, True])
def test_only_our_own_record_says_that_a_case_is_finished(model, scans, tmp_path, content, predicted_before):
    out = tmp_path / "labels"
    if predicted_before:
        run(model, scans, "-o", out)
    path = save(out / "a 10:30.nii.gz", np.uint8(SCAN > 130), AFFINE)
    foreign = path.read_bytes() if content == "truth" else b""
    path.write_bytes(foreign)
    made = predict(model, scans, out, hardware=ONE)
    assert list(made.files) == ["a 10_30"]
    assert "--overwrite" in made.failures["a 10:30"]
    assert path.read_bytes() == foreign
    run(model, scans, "-o", out, "--overwrite")
    assert len(predict(model, scans, out, hardware=ONE).skipped) == 2


def test_missing_files_are_added_and_stale_ones_go(model, scans, tmp_path):
    def again(**options):
        return predict(model, scans, tmp_path / "labels", hardware=ONE, **options)

    again()
    made = again(probabilities=True)
    assert not made.skipped
    assert len(again(probabilities=True).skipped) == len(again().skipped) == 2
    assert "another step" in again(step=1).failures["a 10:30"]
    assert all(path.exists() for path in made.probabilities.values())
    again(step=1, overwrite=True).require_all()
    assert not any(path.exists() for path in made.probabilities.values())


def test_a_case_that_was_interrupted_while_writing_is_done_again(model, scans, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tubule.jobs.predict.case.write_probabilities", interrupt)
        predict(model, scans, tmp_path / "labels", probabilities=True, hardware=ONE)
    assert list(list_cases(tmp_path / "labels")) == ["a 10:30"]
    made = predict(model, scans, tmp_path / "labels", probabilities=True, hardware=ONE)
    assert (len(made.probabilities), made.skipped) == (2, [])


def test_the_ledger_of_the_first_release_still_counts(model, scans, tmp_path):
    out = tmp_path / "labels"
    weights = digest_files(sorted(model.glob("*/checkpoint_final.pth")))
    files = {p.name: {"model": weights, "image": digest_files([p]), "spacing": None} for p in scans.iterdir()}
    save(out / "a 10:30.nii.gz", np.uint8(SCAN > 130), AFFINE)
    (out / "a 10_30.nii.gz").touch()
    (out / ".tubule-predictions.json").write_text(json.dumps({"format_version": 1, "files": files}))
    made = predict(model, scans, out, hardware=ONE)
    assert (made.skipped, list(made.failures)) == (["a 10:30"], ["a 10_30"])


def test_the_model_is_an_input(model, scans, tmp_path):
    atlas = shutil.copytree(model, tmp_path / "model") / "fold_0" / "atlas.npz"
    atlas.write_bytes(b"learned")
    options = ("-o", atlas, "--overwrite", "--no-refine")
    assert "over the input" in run(tmp_path / "model", scans / "a 10:30.nii.gz", *options, fails=True).stderr


def test_a_fold_that_was_asked_for_must_be_there(model, scans, tmp_path):
    assert "fold_4 has no" in run(model, scans, "-o", tmp_path, "--folds", "0,4", fails=True).stderr


def test_a_cluster_and_overlapping_cases_give_the_same_files(model, scans, tmp_path, monkeypatch):
    run(model, scans, "-o", tmp_path / "here")
    with local_cluster() as address:
        monkeypatch.chdir(tmp_path)
        run(model, "scans", "-o", "there", "--scheduler", address)
    assert arrays(tmp_path / "there") == arrays(tmp_path / "here")
    assert "Skipped 2" in run(model, scans, "-o", "there").stderr
    # Another device than the plain CPU is treated as a GPU is.
    monkeypatch.setattr("tubule.integrations.nnunet.devices.choose_device", lambda _: torch.device("cpu", 0))
    run(model, scans, "-o", "overlapping")
    assert arrays(tmp_path / "overlapping") == arrays(tmp_path / "here")


def test_a_dicom_series_can_get_a_dicom_segmentation(model, scans, tmp_path):
    save_dicom(tmp_path / "series" / "p1", SCAN.astype(np.int16), AFFINE)
    run(model, tmp_path / "series", "-o", tmp_path / "plain")
    run(model, tmp_path / "series", "-o", tmp_path / "seg", "--dicom-seg", "--probabilities")
    run(model, tmp_path / "series" / "p1", "-o", tmp_path / "one.dcm")
    expected = read_labels(tmp_path / "plain" / "p1.nii.gz")
    for path in (tmp_path / "seg" / "p1.dcm", tmp_path / "one.dcm"):
        assert pydicom.dcmread(path).Modality == "SEG"
        assert np.array_equal(onto_grid(read_labels(path), expected.grid).array, expected.array)
    assert "Skipped 1" in run(model, tmp_path / "series", "-o", tmp_path / "seg", "--dicom-seg").stderr
    assert "no DICOM series" in run(model, scans, "-o", tmp_path / "no", "--dicom-seg", fails=True).stderr
