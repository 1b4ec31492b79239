"""Cases that a pretrained model has seen never count as held out."""

import json
import shutil

import pytest
from mirrored_tubes import BRIEF, tubule

from tubule.dataset import open_dataset
from tubule.execution.workers import Workers
from tubule.integrations.nnunet.folds import FoldFolder
from tubule.integrations.nnunet.project import project_in
from tubule.jobs.train.seen import Recogniser, Seen

PLAIN = (*BRIEF, "--no-refine")


def read(path):
    return json.loads(path.read_text())


def test_cross_validation_leaves_out_what_the_pretrained_model_trained_on(out, data, tmp_path):
    split = read(out / "split.json")
    said = tubule("train", data, "-o", tmp_path, *PLAIN, "--fold", "0,1", "--pretrained", out).stderr
    assert "too good" in said
    assert list(read(tmp_path / "cross-validation/scores.json")["cases"]) == split["validation"]
    assert "so they are left out" in (tmp_path / "cross-validation/report.html").read_text("utf-8")


def test_a_second_fine_tuning_remembers_the_first_model_after_it_is_gone(out, data, tmp_path):
    split, first = read(out / "split.json"), shutil.copytree(out, tmp_path / "first")
    (known, *others), (unknown, spare) = split["train"], split["test"]
    table = tmp_path / "split.csv"
    table.write_text(f"case,split\n{known},test\n{unknown},test\n{spare},validation\n")
    tubule("train", data, "-o", tmp_path / "second", *PLAIN, "--split", table, "--pretrained", first)
    shutil.rmtree(first)
    tubule(
        "run", data, "-o", tmp_path / "third", *PLAIN, "--split", table, "--pretrained", tmp_path / "second"
    )
    assert others and list(read(tmp_path / "third/scores.json")["cases"]) == [unknown]
    assert f"was trained on {known}," in (tmp_path / "third/report.html").read_text("utf-8")
    assert (tmp_path / "third/predictions" / f"{known}.nii.gz").exists()


@pytest.fixture
def recogniser(data, tmp_path):
    return Recogniser(open_dataset(data), Workers(1), tmp_path, groups=[("scan 0", "scan 1")])


def test_a_case_is_known_by_its_image_or_its_group_and_by_its_name_only_without_images(recogniser, tmp_path):
    fold, cases = FoldFolder(tmp_path / "model", 0), [f"scan {number}" for number in range(4)]
    recogniser.note_training(fold, ["scan 1", "scan 2"])
    assert recogniser.among(cases, recogniser.by_checkpoint(fold.checkpoint())) == cases[:3]
    namesake = Seen(images=frozenset(["another image"]), names=frozenset(["scan 3"]))
    assert recogniser.among(cases, namesake) == []
    assert recogniser.among(cases, Seen.by_name(["scan 3"])) == ["scan 3"]


def test_a_stock_model_is_known_by_the_splits_of_its_project(recogniser, tmp_path):
    for name, content in {
        "model/plans.json": {"dataset_name": "Dataset002_A"},
        "Dataset002_A/splits_final.json": [{"train": ["a"], "val": ["b"]}, {"train": ["b"], "val": ["a"]}],
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(json.dumps(content))
    seen = [
        recogniser.by_checkpoint(FoldFolder(tmp_path / "model", fold).checkpoint()) for fold in (1, "all", 2)
    ]
    assert seen == [Seen.by_name("b"), Seen.by_name("ab"), Seen(is_complete=False)]


def test_a_model_of_release_0_2_0_leads_to_the_one_that_it_started_from(out, recogniser, tmp_path):
    first, second = project_in(out).fold("tubule", 0), FoldFolder(tmp_path / "model", 0)
    second.path.mkdir(parents=True)
    second.seen.write_text(json.dumps({"format_version": 2, "images": ["own"]}))
    second.record.write_text(
        json.dumps({"format_version": 2, "settings": {"pretrained": str(first.checkpoint())}})
    )
    assert recogniser.by_checkpoint(second.checkpoint()).images == {"own", *read(first.seen)["images"]}
