import json
import shutil

import numpy as np
from click.testing import CliRunner
from file_makers import affine_of, restored, save, save_dataset, some_labels

from tubule.cli import main
from tubule.jobs.check import check as check_job
from tubule.jobs.source import Source


def check(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)], catch_exceptions=False)


def test_a_sound_set_passes_with_its_names_as_text(tmp_path):
    (tmp_path / "names.csv").write_text("1,[bold]artery\n2,\x1b[2Jvein\n")
    result = check(save_dataset(tmp_path / "data"), "--names", tmp_path / "names.csv")
    assert result.exit_code == 0 and "No problems." in result.stdout
    assert "[bold]artery" in result.stdout and "\\x1b[2Jvein" in result.stdout


def test_every_problem_is_listed_at_once(tmp_path):
    root = save_dataset(tmp_path / "data", 9, suffix="Tr")
    (root / "dataset.json").write_text(json.dumps({"labels": {"a": 1, "b": 2, "never": 3}}))
    (root / "imagesTr/case0_0000.nii.gz").unlink()
    save(root / "labelsTr/case1.nii.gz", some_labels(values=(1,)), affine_of(origin=(0, 0, 0)))
    save(root / "imagesTr/case2_0000.nii.gz", *restored(some_labels(), affine_of(), 9))
    save(root / "labelsTr/case3.nii.gz", some_labels(values=(7,)))
    save(root / "imagesTr/case4_0000.nii.gz", np.full((5, 6, 7), np.nan))
    (root / "labelsTr/case5.nii.gz").write_bytes(b"\x1f\x8b")
    shutil.copy(root / "imagesTr/case6_0000.nii.gz", root / "imagesTr/case7_0000.nii.gz")
    (tmp_path / "split.csv").write_text("case6,test\n")
    result = check(root, "--split", tmp_path / "split.csv", "--json")
    messages = {problem["kind"]: problem["message"] for problem in json.loads(result.stdout)["problems"]}
    culprits = {"pairs": 0, "grids": 1, "orientations": 2, "undeclared": 3, "non-finite": 4, "unreadable": 5}
    assert result.exit_code == 1 and "never" in messages.pop("unseen")
    for kind, index in (culprits | {"duplicates": 7, "split": 6}).items():
        assert f"case{index}" in messages.pop(kind)
    assert not messages and "5 errors, 3 warnings" in check(root).stdout


def test_a_training_image_among_the_unlabelled_test_images_is_found(tmp_path):
    save_dataset(tmp_path, suffix="Tr")
    save(tmp_path / "imagesTs/new_0000.nii.gz", some_labels())
    assert check(tmp_path).exit_code == 0
    shutil.copy(tmp_path / "imagesTr/case1_0000.nii.gz", tmp_path / "imagesTs/copy_0000.nii.gz")
    assert "copy_0000.nii.gz is the same as" in check(tmp_path).stdout


def test_a_folder_that_is_no_data_set_gives_one_message(tmp_path):
    save_dataset(tmp_path / "training")
    result = check(tmp_path)
    assert result.exit_code == 1 and result.stderr.count("\n") == 1 and "training?" in result.stderr


def test_the_command_prints_what_the_call_returns(tmp_path):
    root = save_dataset(tmp_path / "data", 6)
    (tmp_path / "data/dataset.json").write_text('{"labels": {"a": 1, "ignore": 2}}')
    (groups := tmp_path / "groups.csv").write_text(
        "case,group\ncase0,a\ncase1,a\ncase2,a\ncase3,b\ncase4,b\n"
    )
    result = check_job(Source(str(root), groups=str(groups)))
    assert (result.groups, result.ignore, result.errors) == ({3: 1, 2: 1, 1: 1}, 2, [])
    assert json.loads(check(root, "--groups", groups, "--json").stdout) == result.to_json()
    shown = check(root, "--groups", groups)
    assert "1 group of 3 cases, 1 group of 2 cases" in shown.stdout
    assert "dataset.json: class names, the ignore value 2" in shown.stderr
