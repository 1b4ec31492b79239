"""Atlases, cross-validation and fine-tuning."""

import json
import shutil
from collections import defaultdict

import numpy as np
import pytest
import torch
from file_makers import save
from mirrored_tubes import AFFINE, BRIEF, SCHEDULE, case, tubule, weights, write_dataset

from tubule import read_labels
from tubule.foreground import Foreground
from tubule.integrations.nnunet.project import project_in
from tubule.jobs.train import cross_validation, fold_atlas, train
from tubule.jobs.train.examples import Example
from tubule.refining import Atlas
from tubule.volume import Grid, Volume


def read(path):
    return json.loads(path.read_text())


def stamps(folder, *patterns):
    return {path: path.stat().st_mtime_ns for pattern in patterns for path in folder.rglob(pattern)}


@pytest.fixture
def copy(out, tmp_path):
    return shutil.copytree(out, tmp_path / "out")


@pytest.fixture
def names(data):
    """Tell which case a truth belongs to."""
    known = {read_labels(path).array.tobytes(): path.name.split(".")[0] for path in data.glob("labels/*")}
    return lambda truths: {known[truth.array.tobytes()] for truth in truths}


@pytest.fixture
def shown(monkeypatch, names):
    """Record the cases that each atlas learns from, how many of them are predicted, and those it is tried on."""
    calls, learn, validated = defaultdict(list), Atlas.learn, Atlas.validated

    def learning(truths, **options):
        calls["learned"].append(names(truths))
        calls["predicted"].append(sum(one is not None for one in options["predictions"]))
        return learn(truths, **options)

    def trying(self, truths, *others, **options):
        calls["tried"].append(names(truths))
        return validated(self, truths, *others, **options)

    monkeypatch.setattr(Atlas, "learn", learning)
    monkeypatch.setattr(Atlas, "validated", trying)
    return calls


def test_a_deleted_atlas_and_predictions_are_all_that_is_made_again(copy, data, shown, monkeypatch):
    fold, split, before = (
        project_in(copy).fold("tubule", 0),
        read(copy / "split.json"),
        read(copy / "scores.json"),
    )
    kept = stamps(copy, "*.pth", "*.b2nd", "case_*.nii.gz")
    fold.atlas.unlink()
    shutil.rmtree(copy / "predictions")
    monkeypatch.setitem(fold_atlas._PREDICTED_VOXELS, 3, 2 * 20 * 16 * 16)
    tubule("run", data, "-o", copy, *SCHEDULE)
    assert shown == {"learned": [set(split["train"])], "predicted": [2], "tried": [set(split["validation"])]}
    assert fold.atlas.exists()
    assert stamps(copy, "*.pth", "*.b2nd", "case_*.nii.gz") == kept
    assert (
        read(copy / "scores.json")["beside"]["Network alone"]["summary"]
        == before["beside"]["Network alone"]["summary"]
    )


def test_without_refining_the_network_s_own_labels_are_delivered(out, copy, data):
    tubule("run", data, "-o", copy, *SCHEDULE, "--no-refine")
    for path in out.glob("network/*.nii.gz"):
        np.testing.assert_array_equal(
            read_labels(copy / "predictions" / path.name).array, read_labels(path).array
        )
    assert (
        read(copy / "scores.json")["summary"]
        == read(out / "scores.json")["beside"]["Network alone"]["summary"]
    )
    assert not read(copy / "scores.json").get("beside")


def test_unlabelled_voxels_take_the_network_s_labels():
    truth, labels = (
        Volume(Foreground.from_array([row]), Grid.from_spacing((1, 4)))
        for row in ([1, 9, 9, 0], [2, 2, 0, 2])
    )
    assert Example(truth, labels).settled(9).array.tolist() == [[1, 2, 0, 0]]
    assert Example(truth).settled(9).array.tolist() == [[1, 0, 0, 0]]


def test_no_pooled_case_is_refined_by_an_atlas_that_saw_it(data, tmp_path, shown, monkeypatch):
    (tmp_path / "groups.csv").write_text("case,group\n" + "".join(f"scan {n},p{n // 2}\n" for n in range(7)))
    (tmp_path / "split.csv").write_text(
        "case,split\n" + "".join(f"scan {n},{'train' if n > 3 else 'validation'}\n" for n in range(7))
    )
    judges, refine = [], cross_validation.refine
    monkeypatch.setattr(
        cross_validation, "refine", lambda *a, **k: judges.append(shown["tried"][-1]) or refine(*a, **k)
    )
    options = {
        "groups": tmp_path / "groups.csv",
        "split": str(tmp_path / "split.csv"),
        "quick": True,
        "epochs": 1,
        "steps": 30,
    }
    model = train(data, tmp_path / "out", folds="0,1", **options)

    def scans(*numbers):
        return {f"scan {number}" for number in numbers}

    assert shown["learned"] == [scans(4, 5, 6), scans(0, 1, 2, 3, 6)]
    assert judges[:4] == [scans(2, 3)] * 2 + [scans(0, 1)] * 2
    assert [judge <= scans(0, 1, 2, 3, 6) for judge in judges[4:]] == [True, True]
    stored = read(tmp_path / "out" / "cross-validation" / "scores.json")
    assert set(stored["cases"]) == set(stored["beside"]["Network alone"]["cases"]) == scans(*range(6))
    assert stored["summary"]["dice"] == model.cross_validation.summary["dice"]
    by_nnunet = read(project_in(tmp_path / "out").fold("tubule", 1).summary)["metric_per_case"][0]["metrics"]
    alone = stored["beside"]["Network alone"]["cases"]["scan 4"]["summary"]["dice"]
    assert alone == pytest.approx(np.mean([one["Dice"] for one in by_nnunet.values()]))
    assert model.report.exists()


def test_fine_tuning_starts_from_another_run_with_other_classes_and_sizes(out, tmp_path):
    source, root = (
        shutil.copytree(project_in(out).model_folder("tubule"), tmp_path / "source"),
        tmp_path / "data",
    )
    for seed in range(20, 24):
        image, labels = (np.tile(array, (2, 2, 2)) for array in case(seed))
        save(root / "images" / f"{seed}.nii.gz", image, AFFINE)
        save(root / "labels" / f"{seed}.nii.gz", np.uint8(labels > 0), AFFINE)
    command = ("train", root, "-o", tmp_path / "out", "--quick", "--epochs", 1, "--steps", 1, "--no-refine")
    assert "holds out" not in tubule(*command, "--pretrained", source).stderr
    first = [
        next(iter(torch.load(next(folder.rglob("checkpoint_final.pth")))["network_weights"].values()))
        for folder in (source, tmp_path / "out")
    ]
    assert torch.cosine_similarity(*(layer.flatten() for layer in first), dim=0) > 0.95
    assert read(tmp_path / "out" / "run.json")["settings"]["pretrained"].startswith(str(source))
    before = weights(tmp_path / "out")
    shutil.rmtree(source)
    tubule(*command, "--pretrained", source)
    assert torch.equal(weights(tmp_path / "out"), before)
    assert "pretrained" in tubule(*command, fails=True).stderr


def test_a_pretrained_model_that_knows_the_test_cases_is_named_whatever_they_are_called(out, data, tmp_path):
    known = read(out / "split.json")["train"][0]
    root = write_dataset(tmp_path / "data")
    for folder in ("images", "labels"):
        (root / folder / f"{known}.nii.gz").rename(root / folder / "renamed.nii.gz")
    (tmp_path / "split.csv").write_text("case,split\nrenamed,test\n")
    options = ("--split", tmp_path / "split.csv", "--no-refine", "--pretrained", out)
    assert (
        "was trained on renamed, which"
        in tubule("train", root, "-o", tmp_path / "out", *BRIEF, *options).stderr
    )


def test_a_pretrained_network_that_does_not_fit_is_refused_before_preprocessing(out, data, tmp_path):
    assert "does not fit" in tubule("run", data, "-o", tmp_path, "--pretrained", out, fails=True).stderr
    assert not list(tmp_path.glob("[!.]*"))
