"""What release 0.2.0 stored still opens, and its runs and predictions continue."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from mirrored_tubes import NAMES, dice, tubule

from tubule import Atlas, read_labels
from tubule.integrations.nnunet.project import project_in
from tubule.io.probabilities import find_probabilities, read_probabilities
from tubule.jobs.ablate import collect
from tubule.jobs.evaluate.files import read_evaluation

RUN = ("run", "data", "-o", "run", "--quick", "--epochs", 3, "--steps", 70)
PREDICT = ("predict", "run", "scans", "-o", "predicted", "--probabilities")
ABLATE = ("ablate", "data", "-o", "ablation", "--arms", "baseline,defaults", "--seeds", 2, "--quick")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "stored_0_2_0" / "stored.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    monkeypatch.chdir(tmp_path)


def read(path):
    return json.loads(Path(path).read_text())


def stamps(*patterns):
    return {path: path.stat().st_mtime_ns for pattern in patterns for path in Path().glob(pattern)}


def test_its_model_and_atlas_give_the_same_labels():
    assert Atlas.load(project_in(Path("run")).fold("tubule", 0).atlas).names == NAMES
    tubule("predict", "run", "scans/a.nii.gz", "-o", "now.nii.gz")
    then, now = read_labels("predicted/a.nii.gz"), read_labels("now.nii.gz")
    assert now.foreground.classes.tolist() == then.foreground.classes.tolist() != []
    assert min(dice(then.array, now.array, value) for value in then.foreground.classes) >= 0.98


def test_its_probabilities_and_scores_are_read():
    labels = Path("predicted/a.nii.gz")
    assert read_probabilities(find_probabilities(labels), read_labels(labels)).support.count
    for path in ("run/scores.json", "scores/scores.json"):
        then, now = read(path), read_evaluation(path).to_json()
        assert now.get("summary") == then.get("summary")
        assert now.get("methods", {}).keys() == then.get("methods", {}).keys()


def test_its_predictions_are_finished_and_its_records_are_needed_only_once():
    before = stamps("predicted/*.gz", "predicted/*/*.npz")
    assert "Skipped 2" in tubule(*PREDICT).stderr
    shutil.rmtree("predicted/.tubule-predictions")
    assert "Skipped 2" in tubule(*PREDICT).stderr
    assert stamps("predicted/*.gz", "predicted/*/*.npz") == before
    assert "another step" in tubule(*PREDICT, "--step", 1, fails=True).stderr


@pytest.mark.parametrize("record", ["whole", "", '{"format_version": 2, "writing": ["labels"]}'])
def test_a_corrected_prediction_is_kept_whatever_became_of_its_record(record):
    corrected = Path("predicted/b.nii.gz").read_bytes()
    Path("predicted/a.nii.gz").write_bytes(corrected)
    if record != "whole":
        Path("predicted/.tubule-predictions/a.nii.gz.json").write_text(record)
    assert "--overwrite" in tubule(*PREDICT, fails=True).stderr
    assert Path("predicted/a.nii.gz").read_bytes() == corrected
    tubule(*PREDICT, "--overwrite")
    assert Path("predicted/a.nii.gz").read_bytes() != corrected


def test_its_run_continues_and_loses_nothing_that_may_have_been_edited():
    kept = ("run/run.json", "run/split.json", "run/plans/*", "run/**/*.pth", "run/**/atlas.npz")
    before, scores = stamps(*kept, "run/predictions/*.gz", "run/network/*"), read("run/scores.json")
    notes = Path("run/cases.csv").read_text() + "my notes\n"
    Path("run/cases.csv").write_text(notes)
    assert "replaced" in tubule(*RUN).stderr
    assert stamps(*kept, "run/predictions/*.gz", "run/network/*") == before
    assert read("run/scores.json")["summary"] == pytest.approx(scores["summary"])
    assert Path("run/replaced/cases.csv").read_text() == notes

    assert "replaced" not in tubule(*RUN, "--no-refine").stderr
    assert not Path("run/network").exists()


def test_its_ablation_is_collected_and_repeated():
    before = read("ablation/ablation.json")["arms"]
    collect("ablation")
    assert "Epoch" not in tubule(*ABLATE, "--epochs", 1, "--steps", 30).stderr
    after = read("ablation/ablation.json")["arms"]
    assert {name: arm["seeds"] for name, arm in after.items()} == {
        name: arm["seeds"] for name, arm in before.items()
    }


def test_its_other_outputs_need_overwrite_once():
    for command in (
        ("plan", "data", "-o", "plan"),
        ("evaluate", "data/labels", "run/predictions", "run/network", "--only-predicted", "-o", "scores"),
    ):
        assert "--overwrite" in tubule(*command, fails=True).stderr
        tubule(*command, "--overwrite")
        tubule(*command)
