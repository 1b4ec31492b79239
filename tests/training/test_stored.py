"""What release 0.1.0 stored still opens, and its commands can be repeated."""

import json
import tarfile
from pathlib import Path

import pytest
from mirrored_tubes import NAMES, dice, tubule

from tubule import read_labels
from tubule.dataset import open_dataset, split_cases
from tubule.integrations.nnunet.project import project_in
from tubule.integrations.nnunet.records import read_record
from tubule.integrations.nnunet.settings import Settings
from tubule.jobs.ablate import collect
from tubule.jobs.evaluate.files import read_evaluation
from tubule.jobs.run import run
from tubule.jobs.source import Source
from tubule.report import plan_tables

RUN = ("run", "data", "-o", "run", "--quick", "--epochs", 3, "--steps", 70)
ABLATE = ("ablate", "data", "-o", "ablation", "--quick", "--epochs", 1, "--steps", 30, "--seeds", 2)


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "stored_0_1_0" / "stored.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    monkeypatch.chdir(tmp_path)


def read(path):
    return json.loads(Path(path).read_text())


def contents(*patterns):
    return {path: path.read_bytes() for pattern in patterns for path in Path().glob(pattern)}


def test_its_model_predicts_the_same_labels():
    tubule("predict", "run", "scan.nii.gz", "-o", "now.nii.gz")
    then, now = read_labels("labels.nii.gz"), read_labels("now.nii.gz")
    assert now.foreground.classes.tolist() == then.foreground.classes.tolist()
    assert min(dice(then.array, now.array, value) for value in then.foreground.classes) >= 0.99


def test_its_plan_split_and_scores_are_read():
    plan = read_record(Path("plan/plan.json"))
    assert f"{plan['fractal_dimension'][0]:.3f}" in str(plan_tables(plan))
    split = split_cases(open_dataset("data"), split="run/split.json")
    assert list(split.test) == read("run/run.json")["split"]["test"]
    scores = read_evaluation(Path("run/scores.json"))
    assert (scores.summary, scores.names) == (read("run/scores.json")["summary"], NAMES)


def test_its_plan_can_be_made_again_in_place():
    before = read("plan/plan.json")
    assert "--overwrite" in tubule("plan", "data", "-o", "plan", fails=True).stderr
    tubule("plan", "data", "-o", "plan", "--overwrite")
    assert read("plan/plan.json")["fractal_dimension"] == pytest.approx(before["fractal_dimension"])


def test_repeating_its_run_changes_nothing_until_refining_is_asked_for():
    kept = ("run/run.json", "run/split.json", "run/plans/*", "run/**/*.pth")
    before, scores = contents(*kept, "run/predictions/*.gz"), read("run/scores.json")["summary"]
    assert "add --refine" in tubule(*RUN).stderr
    assert contents(*kept, "run/predictions/*.gz") == before
    assert read("run/scores.json")["summary"]["dice"] == pytest.approx(scores["dice"])

    tubule(*RUN, "--refine")
    assert contents(*kept).items() <= before.items()
    assert project_in(Path("run")).fold("tubule", 0).atlas.exists()
    alone = read("run/scores.json")["beside"]["Network alone"]["summary"]
    assert alone["dice"] == pytest.approx(scores["dice"], abs=0.01)


def test_a_new_default_does_not_count_as_a_change_but_a_given_setting_does(monkeypatch):
    monkeypatch.setattr(Settings.__init__, "__defaults__", ("context", *Settings.__init__.__defaults__[1:]))
    assert Settings().rule == "context"
    assert "trained already" in tubule(*RUN).stderr
    assert 'rule was "fdps" and is now "context"' in tubule(*RUN, "--rule", "context", fails=True).stderr


def test_the_call_in_its_manual_works():
    before = read("run/scores.json")
    scores = run(Source(Path("data")), Path("run"), Settings(quick=True, epochs=3, steps=70)).scores.to_json()
    assert scores["summary"]["dice"] == pytest.approx(before["summary"]["dice"])
    assert list(scores["cases"]) == list(before["cases"])


def test_its_ablation_is_collected_and_repeated_but_cannot_grow():
    def table():
        # The last digits of an interval depend on SciPy's release.
        text = Path("ablation/ablation.json").read_text()
        return json.loads(text, parse_float=lambda number: round(float(number), 6))

    before = table()
    collect("ablation")
    assert "Epoch" not in tubule(*ABLATE).stderr
    after = table()
    assert list(after["arms"]) == list(before["arms"])
    for name, arm in before["arms"].items():
        assert all(own.pop("in_truth") for own in after["arms"][name]["classes"].values())
        assert after["arms"][name].items() >= arm.items()
    assert "another -o" in tubule(*ABLATE, "--add", "paper", fails=True).stderr
