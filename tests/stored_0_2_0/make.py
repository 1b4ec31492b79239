"""Write stored.tar.xz: generated data, and what release 0.2.0 made of them.

Run it with that release's `src` and `tests` on the path. The network is made narrow to keep the file small.
"""

import contextlib
import shutil
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from file_makers import save
from mirrored_tubes import AFFINE, case, tubule, write_dataset

from tubule.integrations.nnunet.settings import QUICK

LEFT_OUT = (".lock", ".png", ".txt", ".npy", ".sh", ".html", "debug.json", "checkpoint_best.pth")


def kept(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    # An ablation's results outlive its models and their data.
    spare = (
        member.name.startswith("ablation/nnunet") and not member.name.endswith(".json") and member.isfile()
    )
    return None if spare or member.name.endswith(LEFT_OUT) else member


def main(archive):
    QUICK[3] = replace(QUICK[3], features=4)
    write_dataset(Path("data"))
    scans = {30: Path("scans/a.nii.gz"), 31: Path("scans/b.nii.gz")}
    for seed, path in [*enumerate(sorted(Path("data/images").iterdir())), *scans.items()]:
        save(path, np.uint8(10 + np.round(8 * case(seed)[0])), AFFINE)
    tubule("run", "data", "-o", "run", "--quick", "--epochs", 3, "--steps", 70, "--threads", 1)
    tubule("predict", "run", "scans", "-o", "predicted", "--probabilities", "--threads", 1)
    tubule("evaluate", "data/labels", "run/predictions", "run/network", "--only-predicted", "-o", "scores")
    tubule("plan", "data", "-o", "plan")
    options = ("--quick", "--epochs", 1, "--steps", 30, "--seeds", 2, "--threads", 1)
    tubule("ablate", "data", "-o", "ablation", "--arms", "baseline,defaults", *options)
    for examples in Path("run").rglob("examples"):  # They are predicted again when needed.
        shutil.rmtree(examples)
    with tarfile.open(archive, "w:xz") as file:
        for name in ("data", "run", "scans", "predicted", "scores", "plan", "ablation"):
            file.add(name, filter=kept)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(Path(__file__).with_name("stored.tar.xz"))
