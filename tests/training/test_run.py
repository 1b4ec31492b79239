import json
import logging
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import blosc2
import numpy as np
import pytest
import torch
from file_makers import save
from manual import blocks, commands, run_python
from mirrored_tubes import (
    AFFINE,
    BRIEF,
    LEFT,
    NAMES,
    RIGHT,
    SCHEDULE,
    case,
    dice,
    tubule,
    weights,
    write_dataset,
)
from PIL import Image
from scipy import ndimage

from tubule import InputError, fractal_dimension, read_labels
from tubule.execution.workers import Workers
from tubule.integrations.nnunet import checkpoints, preparation
from tubule.integrations.nnunet.project import project_in
from tubule.integrations.nnunet.recipes import QUICK
from tubule.io import read_image
from tubule.jobs.plan.request import Request
from tubule.jobs.predict import case as predicted_case
from tubule.jobs.run import run
from tubule.jobs.train import fold_atlas, staging, train
from tubule.jobs.train.workspace import Workspace


def read(path):
    return json.loads(path.read_text())


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture(scope="module")
def brief(data, tmp_path_factory):
    """The folder of an unbroken run of four steps."""
    folder = tmp_path_factory.mktemp("brief")
    tubule("run", data, "-o", folder, *BRIEF)
    return folder


def test_a_run_learns_sides_and_scores_its_test_cases_in_the_user_s_values(out):
    scores, split = read(out / "scores.json"), read(out / "split.json")
    assert [len(split[part]) for part in ("train", "validation", "test")] == [4, 1, 2]
    assert list(scores["cases"]) == split["test"]
    assert scores["summary"]["dice"] > 0.8
    prediction = read_labels(out / "predictions" / f"{split['test'][0]}.nii.gz")
    assert prediction.foreground.classes.tolist() == list(NAMES)
    np.testing.assert_allclose(prediction.affine, AFFINE)


def test_only_training_cases_are_measured(out, data):
    train = read(out / "split.json")["train"]
    expected = np.mean(
        [fractal_dimension(read_labels(data / "labels" / f"{name}.nii.gz")) for name in train], axis=0
    )
    assert read(out / "plans" / "tubule.json")["fractal_dimension"] == pytest.approx(expected)


def test_the_run_is_recorded_and_its_log_has_each_term(out, model):
    record, fold = read(out / "run.json"), read(model / "fold_0" / "tubule.json")
    assert record["settings"]["loss"] == fold["settings"]["loss"] == "skeleton-recall"
    assert record["versions"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    assert len({entry["image"] for entry in record["data"].values()}) == 7
    assert min(fold["seconds"], fold["peak_memory"]) > 0
    curves = fold["curves"]
    terms = [curves[f"train_{name}"] for name in ("ce", "dice", "skeleton_recall", "merged", "coarse")]
    assert np.sum(terms, axis=0) == pytest.approx(curves["train_loss"], abs=1e-4)
    assert curves["validation_present_recall"][-1] > 0.7
    assert "present_recall" in next(model.glob("fold_0/training_log*")).read_text()


def test_the_report_stands_alone(out, data):
    page = (out / "report.html").read_bytes().decode()
    assert "&lt;b&gt;trunk" in page
    assert page.count('src="data:image/') == page.count("src=") == 4
    assert not any(text in page for text in ("<b>", str(data.parent), "://"))
    # Base64 may spell any word by chance.
    assert re.findall(r"http.{0,6}", re.sub(r"[A-Za-z0-9+/]{40,}", "", page)) == ["http-equiv"]


def test_test_cases_shape_nothing(brief, data, tmp_path):
    changed = shutil.copytree(data, tmp_path / "data")
    for index, name in enumerate(read(brief / "split.json")["test"]):
        for folder, array in zip(("images", "labels"), case(50 + index), strict=True):
            save(changed / folder / f"{name}.nii.gz", np.tile(array, (1, 2, 1)), AFFINE)
    tubule("train", changed, "-o", tmp_path / "out", *BRIEF)
    assert project_in(tmp_path / "out").plans() == project_in(brief).plans()
    np.testing.assert_equal(
        *(dict(np.load(project_in(one).fold("tubule", 0).atlas)) for one in (tmp_path / "out", brief))
    )
    assert torch.equal(weights(tmp_path / "out"), weights(brief))


def test_mixed_orientations_train_as_uniform_ones_do(brief, tmp_path):
    tubule("run", write_dataset(tmp_path / "data", turned=(0, 1, 3, 4, 6)), "-o", tmp_path / "out", *BRIEF)
    assert torch.equal(weights(tmp_path / "out"), weights(brief))
    assert (
        read(tmp_path / "out" / "scores.json")["summary"]["dice"]
        == read(brief / "scores.json")["summary"]["dice"]
    )


def test_an_image_without_orientation_is_read_like_most_training_files(tmp_path):
    data = write_dataset(tmp_path / "data", turned=range(1, 7))
    tubule("train", data, "-o", tmp_path / "out", *SCHEDULE)
    np.save(tmp_path / "bare.npy", read_image(data / "images" / "scan 1.nii.gz").array[0])
    tubule("predict", tmp_path / "out", tmp_path / "bare.npy", "-o", tmp_path / "labels.npy")
    assert (
        dice(read_labels(data / "labels" / "scan 1.nii.gz").array, np.load(tmp_path / "labels.npy"), LEFT)
        > 0.7
    )


def test_a_run_stopped_at_every_stage_ends_as_an_unbroken_one(brief, data, tmp_path, monkeypatch):
    stages = [
        (staging, "write_image", 3),
        (preparation._Planner, "plan_experiment", 1),
        (preparation, "TemporaryDirectory", 3),
        (checkpoints, "write_checkpoint", 2),
        (fold_atlas, "tried", 1),
        (predicted_case, "write_changes", 2),
    ]
    for owner, name, fatal in stages:
        calls = iter(range(1, 99))

        def interrupted(*arguments, original=getattr(owner, name), calls=calls, fatal=fatal, **options):  # noqa: B008
            if next(calls) >= fatal:
                raise KeyboardInterrupt
            return original(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(owner, name, interrupted)
            assert "Aborted" in tubule("run", data, "-o", tmp_path, *BRIEF, fails=True).stderr
    assert "trained already" in tubule("run", data, "-o", tmp_path, *BRIEF).stderr
    assert torch.equal(weights(tmp_path), weights(brief))
    assert read(tmp_path / "scores.json") == read(brief / "scores.json")


def test_a_killed_run_goes_on_from_its_last_epoch(out, data, tmp_path):
    command = [sys.executable, "-m", "tubule", "run", data, "-o", tmp_path, "--threads", 1, *SCHEDULE]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Epoch 2/"))
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "Epoch 2/" not in tubule("run", data, "-o", tmp_path, *SCHEDULE).stderr
    assert torch.equal(weights(tmp_path), weights(out))


def test_another_seed_gives_another_model(brief, data, tmp_path):
    tubule("train", data, "-o", tmp_path, *BRIEF, "--seed", 1, "--split", brief / "split.json")
    assert not torch.equal(weights(tmp_path), weights(brief))


def test_a_repeat_with_other_settings_or_data_is_refused_by_name(brief, data, tmp_path):
    before = snapshot(brief)
    assert (
        'loss was "skeleton-recall" and is now "cal"'
        in tubule("run", data, "-o", brief, *BRIEF, "--loss", "cal", fails=True).stderr
    )
    changed = shutil.copytree(data, tmp_path / "data")
    save(changed / "labels" / "scan 2.nii.gz", case(40)[1], AFFINE)
    assert "data scan 2 labels changed" in tubule("run", changed, "-o", brief, *BRIEF, fails=True).stderr
    assert snapshot(brief) == before


@pytest.mark.parametrize("command", ["run", "demo"])
def test_a_folder_with_other_results_is_left_alone(command, data, tmp_path):
    (tmp_path / "scores.json").write_text("mine")
    assert "scores.json" in tubule(command, *[data] * (command == "run"), "-o", tmp_path, fails=True).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_run_from_a_newer_release_is_refused(data, tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    assert "Upgrade" in tubule("run", data, "-o", tmp_path, fails=True).stderr


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: (root / "images" / "scan 1.nii.gz").unlink(), "scan 1.nii.gz has no image"),
        (
            lambda root: save(root / "labels" / "scan 1.nii.gz", case(1)[1][::2], 2 * AFFINE),
            "different grids",
        ),
        (
            lambda root: (root / "images" / "scan 1.nii.gz").write_bytes(b""),
            "scan 1.nii.gz: the file is empty",
        ),
        (lambda root: [save(path, 0 * case(1)[1], AFFINE) for path in root.glob("labels/*")], "foreground"),
        (lambda root: [path.unlink() for path in root.glob("*/scan [2-9]*")], "too few cases"),
        (lambda root: write_dataset(root, both=[LEFT, RIGHT]), "regions"),
    ],
)
def test_bad_input_stops_before_anything_is_written(spoil, message, tmp_path):
    spoil(write_dataset(tmp_path / "data"))
    assert message in tubule("run", tmp_path / "data", "-o", tmp_path / "out", *BRIEF, fails=True).stderr
    assert not (tmp_path / "out").exists()


def test_without_quick_a_cpu_is_told_the_time_before_preprocessing(data, tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "preprocess", lambda *_: sys.exit(3))
    result = tubule("run", data, "-o", tmp_path, "--device", "cpu", fails=True)
    assert "1000 epochs of 250 steps will take roughly" in result.stderr
    own, stock = map(project_in(tmp_path).configuration, ("tubule", "3d_fullres"))
    assert (own["batch_size"], own["architecture"]) == (stock["batch_size"], stock["architecture"])


def test_colour_pictures_with_binary_masks_train_in_2d(tmp_path):
    for seed in range(4):
        image, labels = (np.tile(array[:, 8], (2, 1)) for array in case(seed))
        colours = np.clip(80 + 100 * image[..., None] * (1, 0.5, 0.2), 0, 255).astype(np.uint8)
        save(tmp_path / "data" / "images" / f"{seed}.png", colours)
        save(tmp_path / "data" / "labels" / f"{seed}.tif", np.uint8(255 - (seed == 0)) * (labels > 0))
    result = tubule("run", tmp_path / "data", "-o", tmp_path / "out", "--quick", "--epochs", 1, "--steps", 60)
    assert "pixels" in result.stderr
    (prediction,) = (tmp_path / "out" / "predictions").glob("*.png")
    assert np.unique(Image.open(prediction)).tolist() == [0, 255]
    assert read(tmp_path / "out" / "scores.json")["summary"]["dice"] > 0.7


def test_ignored_voxels_are_neither_learnt_nor_predicted(tmp_path):
    root = write_dataset(tmp_path / "data", ignore=99)
    for seed in range(7):
        labels = case(seed)[1]
        labels[:, :, 10:] = 99
        save(root / "labels" / f"scan {seed}.nii.gz", labels, AFFINE)
    assert "the ignore value 99" in tubule("run", root, "-o", tmp_path / "out", *BRIEF).stderr
    assert read(tmp_path / "out" / "run.json")["found"]["ignore label"] == 99
    assert set(read(tmp_path / "out" / "scores.json")["classes"]) == set(map(str, NAMES))
    skeletons = [np.load(path) for path in project_in(tmp_path / "out").folder.glob("tubule_skeletons/*.npy")]
    assert np.concatenate(skeletons)[:, 0].max() < 10


def test_without_the_train_extra_the_install_line_is_printed(data, tmp_path):
    script = "import sys; sys.modules.update(torch=None, nnunetv2=None); from tubule.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "run", data, "-o", tmp_path], capture_output=True, text=True
    )
    assert result.stderr.strip().endswith('pip install "tubule[train]"')


def test_the_demo_runs_on_its_own_data_and_the_tutorial_uses_its_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = tubule("demo", "--epochs", 1, "--steps", 2, "--json")
    assert len(json.loads(result.stdout)["cases"]) == 9
    assert "left branch" in Path("tubule-demo/report.html").read_bytes().decode()
    (block,) = [block for block in blocks("tutorial", "console") if "tubule predict" in block]
    for line in commands(block):
        tubule(*line)
    assert Path("skeleton.nii.gz").exists()


def test_the_python_in_the_manual_trains_and_predicts(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(QUICK, 3, replace(QUICK[3], epochs=1, steps=2))
    shutil.copytree(data, "my-data")
    shutil.copytree(data / "images", "scans")
    assert len(run_python("training")["result"].predictions) == 2
    assert len(list(Path("labels").glob("*.nii.gz"))) == 7


def test_the_call_agrees_with_the_command_and_leaves_global_state_alone(brief, data, tmp_path):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        switches = torch.get_num_threads(), torch.backends.cudnn.benchmark, torch.is_grad_enabled()
        return generators, switches, dict(os.environ), list(logging.getLogger().handlers)

    before = state()
    result = run(str(data), str(tmp_path), quick=True, epochs=2, steps=2)
    assert state() == before
    assert read(tmp_path / "scores.json") == read(brief / "scores.json")
    assert result.summary["dice"] == read(brief / "scores.json")["summary"]["dice"]
    with pytest.raises(InputError, match="'epoch'"):
        train(data, tmp_path, epoch=2)


def test_a_run_that_learned_nothing_ends_by_saying_so(out, tmp_path):
    root = write_dataset(tmp_path / "data")
    for path in root.glob("labels/*"):  # Specks that nothing in the images shows.
        specks = np.random.default_rng(list(path.name.encode())).random((20, 16, 16)) < 0.003
        save(path, np.uint8(LEFT * specks), AFFINE)
    last = tubule("run", root, "-o", tmp_path / "out", *BRIEF).stderr.splitlines()[-1]
    assert "has learned nothing" in last
    assert "--epochs 8" in last
    assert "learned nothing" in (tmp_path / "out" / "report.html").read_bytes().decode()
    assert "learned nothing" not in (out / "report.html").read_bytes().decode()


@pytest.mark.parametrize("option", ["--names", "--groups"])
def test_an_input_in_the_run_s_folder_is_refused(option, brief, data, tmp_path):
    out = shutil.copytree(brief, tmp_path / "out")
    text = {"--names": "value,name\n5,a\n9,b\n20,c\n", "--groups": "case,group\nscan 0,a\n"}[option]
    (out / "classes.csv").write_text(text)
    assert "lies in" in tubule("run", data, "-o", out, *BRIEF, option, out / "classes.csv", fails=True).stderr
    assert (out / "classes.csv").read_text() == text


def test_a_fine_scan_s_thin_vessel_stays_whole_or_is_named(tmp_path, caplog):
    for index, zoom in enumerate([1, 1, 1, 3]):
        labels, affine = np.zeros((16 * zoom,) * 3, np.uint8), np.diag([0.6 / zoom] * 3 + [1])
        labels[2 * zoom : 6 * zoom, 2 * zoom : 6 * zoom] = 1
        if zoom > 1:
            labels[tuple(np.linspace((22, 20, 3), (44, 45, 44), 99).astype(int).T)] = 2
            labels[12, 12] = 3  # Inside the trunk, where no voxel is free for it.
        save(tmp_path / "data" / "labels" / f"c{index}.nii.gz", labels, affine)
        save(tmp_path / "data" / "images" / f"c{index}.nii.gz", np.float32(labels + 1 + index), affine)
    workspace = Workspace.create(Request.of(tmp_path / "data", {"split": "3:1"}), tmp_path / "out")
    workspace.add("mine", workspace.settings)
    workspace.preprocess("mine")
    seen = blosc2.open(str(next(tmp_path.rglob("case_0003_seg.b2nd"))), mode="r")[0]
    assert seen.shape == (16, 16, 16)
    assert ndimage.label(seen == 2, np.ones((3, 3, 3)))[1] == 1
    assert np.ptp(np.argwhere(seen == 2), axis=0).max() >= 12
    assert "erases class 3 in c3." in caplog.text


def test_large_cases_are_preprocessed_one_at_a_time(project, monkeypatch):
    shutil.rmtree(project.folder / "nnUNetPlans_3d_fullres")
    busy, original = threading.Lock(), preparation.keep_whole

    def alone(*arguments):
        assert busy.acquire(blocking=False)
        time.sleep(0.05)
        busy.release()
        return original(*arguments)

    monkeypatch.setattr(preparation, "keep_whole", alone)
    monkeypatch.setattr(
        preparation, "_MOST_MEMORY", 1.5 * 20 * 16 * 16 * preparation._PREPROCESSING_BYTES / 1e9
    )
    assert len(preparation.preprocess(project.raw, project, "3d_fullres", Workers(4))) == 5
