"""Training inside a user's own nnU-Net project."""

import itertools
import json
import multiprocessing.pool
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from file_makers import save
from mirrored_tubes import AFFINE, BRIEF, case, tubule, weights
from nnunetv2.training.dataloading.nnunet_dataset import nnUNetDatasetBlosc2

from tubule import InputError, read_labels
from tubule.dataset import open_dataset
from tubule.execution.stages import Hardware
from tubule.execution.workers import Workers
from tubule.integrations.nnunet import launch, preparation, skeletons
from tubule.integrations.nnunet.project import environment
from tubule.integrations.nnunet.settings import LOSSES
from tubule.integrations.nnunet.thin_vessels import warn_of_broken_classes
from tubule.integrations.nnunet.trainer import TubuleTrainer
from tubule.jobs.train.fold_network import train_network

CPU = torch.device("cpu")


@pytest.fixture
def raw(project):
    return project.folder.parents[1] / "nnUNet_raw" / project.folder.name


@pytest.fixture
def no_pools(monkeypatch):
    """nnU-Net validates in new processes, each of which takes seconds to import torch."""
    monkeypatch.setattr(
        multiprocessing.context.SpawnContext, "Pool", lambda *_: multiprocessing.pool.ThreadPool(1)
    )


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_the_printed_stock_command_trains_what_tubule_train_does(project, raw, no_pools, monkeypatch):
    monkeypatch.setenv("nnUNet_raw", str(raw.parent))
    commands = json.loads(tubule("plan", 1, *BRIEF, "--json").stdout)["commands"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {
        "PATH": path,
        "nnUNet_n_proc_DA": "0",
        "nnUNet_def_n_proc": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    subprocess.run(commands["nnunet"][0], shell=True, check=True, env=variables)
    folder = project.model_folder("3d_fullres_tubule")
    stock = weights(folder)
    shutil.rmtree(folder)
    result = tubule(*commands["tubule"][0].split()[1:], "--device", "cpu")
    assert result.stdout.strip() == str(folder)
    assert (folder / "fold_0" / "validation" / "summary.json").exists()
    assert torch.equal(weights(folder), stock)


def test_folds_come_from_splits_final_and_a_trained_configuration_never_changes(project, raw, no_pools):
    cases = [f"case_{index:04d}" for index in range(5)]
    splits = [{"train": cases[:3], "val": cases[3:]}, {"train": cases[2:], "val": cases[:2]}]
    (project.folder / "splits_final.json").write_text(json.dumps(splits))
    assert "among 0, 1" in tubule("train", raw, *BRIEF, "--fold", 2, fails=True).stderr
    tubule("train", raw, *BRIEF, "--fold", "each")
    tubule("train", raw, "--fold", "all")
    folder = project.model_folder("3d_fullres_tubule")
    trained = [
        json.loads(path.read_text())["split"]["train"] for path in sorted(folder.glob("*/tubule.json"))
    ]
    assert trained == [cases[:3], cases[2:], cases]
    assert len(list(folder.glob("fold_*/atlas.npz"))) == 3
    pooled = json.loads((folder / "cross-validation" / "scores.json").read_text())
    assert sorted(pooled["cases"]) == [*cases[:2], *cases[3:]]
    plans = project.plans_file.read_bytes()
    assert "epochs was 2 and is now 5" in tubule("plan", raw, "--epochs", 5, fails=True).stderr
    assert "already" in tubule("plan", raw, "--name", "2d", fails=True).stderr
    assert project.plans_file.read_bytes() == plans


def test_the_trainer_neither_overwrites_a_run_nor_continues_a_different_one(project, out):
    shutil.copytree(out / "nnunet" / "nnUNet_results", project.results)
    description = project.description()
    with environment(project.environment() | {"nnUNet_n_proc_DA": "0"}):
        fresh = TubuleTrainer(project.plans() | {"continue_training": False}, "tubule", 0, description, CPU)
        with pytest.raises(InputError, match="--c"):
            fresh.run_training()
        edit(project.plans_file, lambda plans: plans["configurations"]["tubule"].update(batch_size=7))
        with pytest.raises(InputError, match="batch_size was 3 and is now 7"):
            launch.make_trainer(project, "tubule", 0, CPU).run_training()


def test_a_project_fine_tunes_a_stock_model(project, raw, model, tmp_path):
    checkpoint = torch.load(model / "fold_0" / "checkpoint_final.pth")
    del checkpoint["init_args"]["plans"]["configurations"]["tubule"]["tubule"]
    (tmp_path / "stock" / "fold_3").mkdir(parents=True)
    torch.save(checkpoint, path := tmp_path / "stock" / "fold_3" / "checkpoint_final.pth")
    tubule("train", raw, *BRIEF, "--no-refine", "--pretrained", tmp_path / "stock")
    fold = project.fold("3d_fullres_tubule", 0)
    assert json.loads(fold.record.read_text())["settings"]["pretrained"] == str(path)
    assert json.loads(fold.summary.read_text())["foreground_mean"]["Dice"] > 0.5  # After four steps.


def test_a_project_without_its_images_is_validated_by_nnunet_and_gets_an_atlas(project, raw, no_pools):
    shutil.rmtree(raw)
    tubule("train", project.folder, *BRIEF)
    fold = project.fold("3d_fullres_tubule", 0)
    assert (fold.summary.exists(), fold.atlas.exists(), fold.examples.exists()) == (True, True, False)


def test_a_class_that_the_project_s_preprocessing_broke_is_named(project, raw, caplog):
    edit(project.plans_file, lambda plans: plans["configurations"]["3d_fullres"].update(spacing=[1.01] * 3))
    path = raw / "labelsTr" / "case_0002.nii.gz"
    labels = read_labels(path)
    save(
        path,
        np.where(np.indices(labels.array.shape).sum(axis=0), labels.array, 4).astype("u1"),
        labels.affine,
    )
    warn_of_broken_classes(project, "3d_fullres", open_dataset(raw, labels_only=True))
    assert "erases class 4 in case_0002." in caplog.text


def test_regions_are_refused_with_the_reason(project, raw):
    edit(project.folder / "dataset.json", lambda description: description["labels"].update(sides=[1, 2]))
    for command in ("plan", "train"):
        assert "no formulas for regions" in tubule(command, raw, fails=True).stderr


@pytest.mark.parametrize(
    ("loss", "skeleton"), [*itertools.product(LOSSES, ["mpc", "reference"]), ("cal", "paper")]
)
def test_every_loss_trains_with_either_skeleton(project, raw, loss, skeleton):
    tubule("plan", raw, "--quick", "--epochs", 1, "--steps", 2, "--loss", loss, "--skeleton", skeleton)
    curves = train_network(project, "3d_fullres_tubule", 0, Hardware())["curves"]
    assert np.isfinite(list(curves.values())).all()
    assert ("train_cbdice" in curves) == (loss == "cbdice")
    assert (project.folder / "tubule_skeletons").exists() == (skeleton != "reference")


def test_a_2d_network_on_volumes_gets_a_skeleton_in_every_slice(project, raw):
    preparation.preprocess(raw, project, "2d", Workers(1))
    tubule("plan", raw, "-c", "2d", *BRIEF)
    train_network(project, "2d_tubule", 0, Hardware())
    data = project.folder / "nnUNetPlans_2d"
    dataset = nnUNetDatasetBlosc2(str(data))
    voxels = skeletons.SkeletonCache(data, "mpc", [1.0, 1.0], None).voxels(dataset, "case_0000")
    labels = dataset.load_case("case_0000")[1][0]
    assert {(z, labels[z, y, x]) for z, y, x in voxels} == {
        (z, labels[z, y, x]) for z, y, x in np.argwhere(labels > 0)
    }


def test_a_cascade_trains_stage_by_stage_and_predicts_from_its_last_folder(project, raw, no_pools, tmp_path):
    def add_cascade(plans):
        configurations = plans["configurations"]
        low = {"data_identifier": "low", "spacing": [1.25] * 3, "next_stage": "cascade"}
        configurations["3d_lowres"] = configurations["3d_fullres"] | low
        configurations["cascade"] = {"inherits_from": "3d_fullres", "previous_stage": "3d_lowres"}

    edit(project.plans_file, add_cascade)
    preparation.preprocess(raw, project, "3d_lowres", Workers(1))
    refusal = tubule("train", raw, "-c", "cascade", *BRIEF, "--mirror", "auto", fails=True)
    assert "-c 3d_lowres_tubule" in refusal.stderr
    tubule("train", raw, "-c", "3d_lowres_tubule", "--fold", "all")
    folder = tubule("train", raw, "-c", "cascade_tubule").stdout.strip()
    tubule("predict", folder, save(tmp_path / "scan.nii", case(30)[0], AFFINE), "-o", tmp_path / "labels.nii")
    assert read_labels(tmp_path / "labels.nii").array.shape == (20, 16, 16)


def test_a_skeleton_is_built_once_and_again_when_labels_or_settings_change(project, monkeypatch):
    built, original = [], skeletons.skeletonize
    monkeypatch.setattr(
        skeletons, "skeletonize", lambda *a, **k: built.append(k["method"]) or original(*a, **k)
    )
    data = project.folder / "nnUNetPlans_3d_fullres"
    dataset = nnUNetDatasetBlosc2(str(data))

    def voxels(method="lee"):
        return skeletons.SkeletonCache(data, method, [1.0] * 3, None).voxels(dataset, "case_0000").tolist()

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(voxels, ["lee"] * 4)
    assert (built, others) == (["lee"], [first] * 3)
    labels = dataset.load_case("case_0000")[1][0].clip(0)
    assert voxels("paper-airway") == original(labels, method="paper", preset="airway").voxels.tolist()
    shutil.copyfile(data / "case_0001_seg.b2nd", data / "case_0000_seg.b2nd")
    assert voxels() != first
    assert built == ["lee", "paper", "lee"]


RANK = """
import os, sys
from pathlib import Path
import torch
import torch.distributed as dist
from nnunetv2.training.nnUNetTrainer import nnUNetTrainer as stock
from tubule.integrations.nnunet import launch
from tubule.integrations.nnunet.project import environment
from tubule.integrations.nnunet.project import project_in

folder, rank = Path(sys.argv[1]), int(sys.argv[2])
torch.set_num_threads(1)
dist.init_process_group("gloo", store=dist.FileStore(str(folder / "store"), 2), rank=rank, world_size=2)
project = project_in(folder)
with environment(project.environment() | {"nnUNet_n_proc_DA": "0"}):
    trainer = launch.make_trainer(project, "3d_fullres_tubule", 0, torch.device("cpu"))
    # Under DDP nnU-Net takes CUDA for granted in these three places.
    trainer.device, trainer.grad_scaler = torch.device("cpu"), None
    stock.DDP = lambda network, device_ids: torch.nn.parallel.DistributedDataParallel(network)
    trainer.run_training()
torch.save([tensor.detach() for tensor in trainer.network.parameters()], folder / f"rank_{rank}.pt")
dist.barrier()
os._exit(0)  # Gloo's threads can abort a process while Python shuts down.
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface as Linux does")
def test_two_ranks_stay_in_step_and_save_one_portable_model(project, raw, tmp_path):
    tubule("plan", raw, "--epochs", 2, "--steps", 2)
    edit(
        project.plans_file, lambda plans: plans["configurations"]["3d_fullres_tubule"].update(batch_dice=True)
    )
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, tmp_path, rank], env=variables) for rank in "01"]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (torch.load(tmp_path / f"rank_{rank}.pt") for rank in "01")
    assert all(map(torch.equal, first, second))
    assert len(list(project.folder.glob("tubule_skeletons/*.npy"))) == 5
    model = project.model_folder("3d_fullres_tubule")
    tubule("predict", model, save(tmp_path / "scan.nii", case(30)[0], AFFINE), "-o", tmp_path / "labels.nii")
