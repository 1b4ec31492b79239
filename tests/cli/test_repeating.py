"""Every command follows the one rule for what it may write over."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from clusters import local_cluster
from file_makers import affine_of, save

from tubule.cli import main

COMMANDS = {
    "skeleton": ("labels", "-o", "out", "--format", "swc"),
    "measure": ("labels", "-o", "out", "--pictures", "0"),
    "evaluate": ("labels", "labels", "-o", "out"),
    "export": ("labels", "-o", "out", "--format", "stl"),
    "plan": ("labels", "-o", "out"),
    "atlas": ("labels", "-o", "out/atlas.npz"),
    "refine": ("labels", "-o", "out", "--atlas", "../atlas.npz"),
}
SUMMING_UP = ("measure", "evaluate", "plan", "atlas")


def tubule(*arguments):
    return CliRunner().invoke(main, [*arguments, "--threads", "1"], catch_exceptions=False)


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    for number in range(3):
        labels = np.zeros((12, 24, 24), np.uint8)
        labels[4:8, 10:14, 2 : 20 + number] = 1
        labels[5:8, 14:22, 8:11] = 2
        save(folder / "first" / "labels" / f"{number}.nii.gz", labels, affine_of())
    assert tubule("atlas", str(folder / "first/labels"), "-o", str(folder / "atlas.npz")).exit_code == 0
    return folder


@pytest.fixture(params=COMMANDS)
def command(request, studies, monkeypatch):
    """A command that has run once, in a study that was then moved."""
    arguments = (request.param, *COMMANDS[request.param])
    monkeypatch.chdir(study := shutil.copytree(studies / "first", studies / "new"))
    assert tubule(*arguments).exit_code == 0
    monkeypatch.chdir(studies)
    monkeypatch.chdir(study.rename(studies / f"moved {request.param}"))
    return arguments


def test_a_command_repeats_in_a_moved_study_and_keeps_what_is_not_its_own(command):
    files = sorted(path for path in Path("out").rglob("*") if path.is_file() and ".tubule" not in path.parts)
    lines = map(json.loads, Path("out/.tubule/manifest.jsonl").read_text().splitlines())
    assert sorted(Path("out", name) for line in lines for name in line.get("files", ())) == files

    shutil.copy("labels/0.nii.gz", "labels/added.nii.gz")
    assert tubule(*command).exit_code == 0

    Path("labels/added.nii.gz").unlink()
    assert ("other inputs" in tubule(*command).stderr) == (command[0] in SUMMING_UP)

    files[-1].write_text("edited")
    assert "--overwrite" in tubule(*command).stderr
    assert files[-1].read_bytes() == b"edited"


def test_workers_on_a_cluster_record_their_files(studies, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ("skeleton", str(studies / "first/labels"), "-o", "out", "--format", "swc")
    with local_cluster() as address:
        assert tubule(*arguments, "--scheduler", address).exit_code == 0
    assert len(list(Path("out").glob("*.swc"))) == 3
    assert tubule(*arguments).exit_code == 0
