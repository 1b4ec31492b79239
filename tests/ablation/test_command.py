import csv
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import asdict

import nibabel
import numpy as np
import pytest
from filelock import FileLock
from manual import run_python
from mirrored_tubes import NAMES, dice, tubule, weights, write_dataset

from tubule.integrations.nnunet.project import project_in
from tubule.integrations.nnunet.settings import AS_PUBLISHED, Settings
from tubule.io import json_text
from tubule.jobs.ablate import ablate

OPTIONS = (
    "--quick",
    "--epochs",
    "2",
    "--steps",
    "8",
    "--seeds",
    "2",
    "--arms",
    "plain,baseline,fdps,defaults",
    "--threads",
    "1",
    "--device",
    "cpu",
)
BASELINE = "skeleton-recall"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("tubes") / "it's $(touch ran) `touch ran` & {more}")


@pytest.fixture(scope="module")
def planned(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planned") / "out"
    return folder, tubule("ablate", data, "-o", folder, *OPTIONS, "--plan")


@pytest.fixture(scope="module")
def finished(data, planned, tmp_path_factory):
    folder = shutil.copytree(planned[0], tmp_path_factory.mktemp("finished") / "out")
    return folder, tubule("ablate", data, "-o", folder, *OPTIONS)


@pytest.fixture
def out(planned, tmp_path):
    return shutil.copytree(planned[0], tmp_path / "my $HOME;\nout")


def stored(folder):
    return json.loads((folder / "ablation.json").read_text())


def model(folder, name):
    return project_in(folder).model_folder(name)


def test_the_plan_comes_with_its_cost_and_trains_nothing(planned):
    folder, result = planned
    assert "each of 2 epochs of 8 steps" in result.stdout
    assert "roughly" in result.stdout
    assert stored(folder)["jobs"]["finished"] == 0
    assert not list(folder.rglob("*.pth"))


def test_the_default_is_plain_nnunet_the_paper_s_four_arms_and_our_defaults(data, out):
    options = [word for word in OPTIONS if word != "--arms" and "," not in word]
    tubule("ablate", data, "-o", out, *options, "--plan")
    assert {
        name: (arm["loss"], arm["rule"], arm["skeleton"]) for name, arm in stored(out)["arms"].items()
    } == {
        "plain": ("dice-ce", "unchanged", "reference"),
        BASELINE: (BASELINE, "unchanged", "reference"),
        f"{BASELINE}_fdps": (BASELINE, "fdps", "reference"),
        f"{BASELINE}_mpc": (BASELINE, "unchanged", "mpc"),
        f"{BASELINE}_both": (BASELINE, "fdps", "mpc"),
        "defaults": (Settings().loss, Settings().rule, Settings().skeleton),
    }
    both, defaults = (
        project_in(out).configuration(f"{arm}_seed0")["tubule"]["settings"]
        for arm in (f"{BASELINE}_both", "defaults")
    )
    assert both.items() >= AS_PUBLISHED.items()
    assert defaults == asdict(Settings(quick=True, epochs=2, steps=8))


def test_all_arms_share_one_split_and_schedule(finished):
    folder, result = finished
    arms, project = stored(folder)["arms"], project_in(folder)
    records = [json.loads(path.read_text()) for path in project.results.rglob("tubule.json")]
    assert len({json.dumps([one["split"], one["data"], one["steps"]]) for one in records}) == 1
    assert len({json.dumps(one["settings"]) for one in records}) == stored(folder)["jobs"]["total"]
    assert all(arm["seconds"] > 0 and arm["seeds"] == [0, 1] for arm in arms.values())
    assert result.stderr.index("trainings are left") < result.stderr.index("Epoch 1")
    assert "includes zero" in result.stdout


def test_the_manual_compares_two_arms(finished, monkeypatch):
    monkeypatch.chdir(finished[0].parent)
    means = [stored(finished[0])["arms"][arm]["scores"]["dice"]["mean"] for arm in ("defaults", "plain")]
    assert run_python("ablation")["gain"]["mean"] == pytest.approx(means[0] - means[1])


def test_identical_arms_are_trained_once(finished):
    folder, result = finished
    arms = stored(folder)["arms"]
    assert arms[f"{BASELINE}_fdps"]["patch"] == arms[BASELINE]["patch"]
    assert [arm["same_as"] for arm in arms.values()] == [None, None, BASELINE, None]
    assert len(list(folder.rglob("checkpoint_final.pth"))) == 6
    assert "(same as Skeleton Recall)" in result.stdout


@pytest.mark.parametrize(
    ("stage", "labels"), [("alone", "predictions"), ("postprocessed",) * 2, ("refined",) * 2]
)
def test_the_table_holds_the_scores_of_the_predictions(data, finished, stage, labels):
    folder, _ = finished
    values = []
    for path in folder.glob(f"jobs/plain_seed*/{labels}/*.nii.gz"):
        pair = [np.asarray(nibabel.load(one).dataobj) for one in (data / "labels" / path.name, path)]
        values.append(np.mean([dice(*pair, value) for value in NAMES]))
    with (folder / "ablation.csv").open(encoding="utf-8-sig") as file:
        first = next(row for row in csv.DictReader(file) if row["stage"] == stage)
    assert len(values) == 2 * len(stored(folder)["cases"])
    assert (first["arm"], float(first["mean"])) == ("plain", pytest.approx(np.mean(values)))


def test_shared_files_show_no_paths_and_no_markup_of_the_users(data, finished):
    for name in ("ablation.json", "ablation.csv", "ablation.md", "ablation.tex", "report.html"):
        text = (finished[0] / name).read_text(encoding="utf-8")
        assert str(data.parent) not in text
        assert str(finished[0]) not in text
        assert name.endswith("json") or "<b>trunk" not in text


@pytest.mark.parametrize("name", ["ablation.tex", "slurm.sh"])
def test_a_file_that_the_user_changed_is_replaced_only_when_asked(data, out, name):
    (out / name).write_text("mine")
    assert name in tubule("ablate", data, "-o", out, *OPTIONS, fails=True).stderr
    assert ((out / name).read_text(), list(out.rglob("*.pth"))) == ("mine", [])
    tubule("ablate", data, "-o", out, *OPTIONS, "--plan", "--overwrite")
    assert (out / name).read_text() != "mine"


def test_refusals_are_read_from_the_lists_of_changes(finished, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "out")
    case = stored(out)["cases"][0]
    for path in out.glob("jobs/plain_seed*/refined/*.changes.json"):
        is_refused = path == out / "jobs" / "plain_seed1" / "refined" / f"{case}.changes.json"
        path.write_text(json.dumps({"message": "It does not fit." if is_refused else None}))
    tubule("ablate", "-o", out, "--collect")
    assert stored(out)["arms"]["plain"]["after"]["refined"]["refused"] == [[], [case]]
    for name in ("ablation.md", "report.html"):
        assert "Refining refused 1 of" in (out / name).read_text(encoding="utf-8")


def test_a_repeat_trains_nothing_and_may_add_arms_and_seeds(data, finished, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "out")
    assert "Epoch" not in tubule("ablate", data, "-o", out, *OPTIONS).stderr
    again = ablate(str(data), str(out), arms=["plain"], seeds=2, quick=True, epochs=2, steps=8)
    assert json.loads(json_text(again.results)) == stored(finished[0])
    tubule("ablate", data, "-o", out, *OPTIONS, "--loss", "cal", "--add", "paper", "--seeds", 3, "--plan")
    before, after = stored(finished[0]), stored(out)
    assert after["arms"]["plain"] == before["arms"]["plain"]
    assert {"plain:2", "cal_paper:0"} <= set(after["pending"])


def test_collecting_needs_neither_data_nor_models_nor_torch(finished, tmp_path):
    skipped = shutil.ignore_patterns("nnunet", "ablation.*", "plain_seed1")
    out = shutil.copytree(finished[0], tmp_path / "out", ignore=skipped)
    script = "import sys; sys.modules['torch'] = None; from tubule.cli import main; main()"
    command = [sys.executable, "-c", script, "ablate", "-o", out, "--collect", "--json"]
    result = json.loads(subprocess.check_output(command))
    assert result == stored(out)
    assert result["pending"] == ["plain:1"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs bash and SIGKILL")
def test_a_killed_slurm_task_resumes_to_the_same_weights(data, finished, out, monkeypatch):
    monkeypatch.chdir(out.parent)
    tubule("ablate", data, "-o", out.name, *OPTIONS, "--plan")
    assert "#SBATCH --array=0-5\n" in (out / "slurm.sh").read_text()
    fold = model(out, f"{BASELINE}_seed1") / "fold_0"
    task = subprocess.Popen(
        ["bash", out / "slurm.sh"],
        cwd=data,
        env=os.environ | {"SLURM_ARRAY_TASK_ID": "4", "TUBULE_SAVE_SECONDS": "0"},
    )
    while task.poll() is None and not any(fold.glob("checkpoint_*.pth")):
        time.sleep(0.005)
    task.kill()
    assert task.wait() < 0
    with FileLock(fold / ".lock", timeout=10):  # No orphan goes on training, or scores.
        time.sleep(1)
    assert not list(out.rglob("scores.json"))
    assert not list(out.parent.rglob("ran"))

    tubule("ablate", data, "-o", out, *OPTIONS, "--job", f"{BASELINE}_fdps:1")
    assert weights(fold).equal(weights(model(finished[0], f"{BASELINE}_seed1")))
    assert not weights(fold).equal(weights(model(finished[0], f"{BASELINE}_seed0")))
    assert stored(out)["jobs"]["finished"] == 1


def test_a_job_that_fails_or_is_taken_spares_the_others(data, out):
    broken = model(out, "plain_seed0") / "fold_0"
    broken.mkdir(parents=True)
    (broken / "checkpoint_final.pth").write_text("damaged")
    (out / "jobs" / "plain_seed1").mkdir(parents=True)
    with FileLock(out / "jobs" / "plain_seed1" / ".lock"):
        result = tubule(
            "ablate", data, "-o", out, *OPTIONS, "--job", "plain", "--job", f"{BASELINE}:1", fails=True
        )
    assert "Error: Job plain:0 failed" in result.stderr
    assert "plain:1 is running in another process" in result.stderr
    assert [arm["seeds"] for arm in stored(out)["arms"].values()][:2] == [[], [1]]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (("--steps", 9), "steps was 8 and is now 9"),
        (("--job", "plain:2"), "there is no job 'plain:2'"),
        (("--add", "best"), "an arm is 'best'"),
        (("--collect", "--plan"), "cannot go with"),
    ],
)
def test_mistakes_change_nothing(data, out, more, message):
    before = (out / "design.json").read_bytes()
    assert message in tubule("ablate", data, "-o", out, *OPTIONS, *more, fails=True).stderr
    assert (out / "design.json").read_bytes() == before


def test_collecting_refuses_other_folders_and_newer_formats(out, tmp_path):
    assert "not the -o of an ablation" in tubule("ablate", "-o", tmp_path, "--collect", fails=True).stderr
    (out / "design.json").write_text('{"format_version": 99}')
    assert "Upgrade Tubule" in tubule("ablate", "-o", out, "--collect", fails=True).stderr
