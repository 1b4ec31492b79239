"""Whole runs on one thread: their CPU time, and their scores alone and refined.

python benchmarks/runs.py [demo anatomy brain coronary chest retina two-photon] [--medium] [--avx2] [--keep DIR]

--avx2 makes a newer processor compute as an older one does, in float32.
"""

import harness  # isort: skip

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from skimage.filters import threshold_otsu

from tubule import evaluate, read_labels
from tubule.io import read_image
from tubule.jobs.anatomy import write_anatomy
from tubule.jobs.train.scorer import ALONE

SETS = ("demo", "anatomy", "brain", "coronary", "chest", "retina", "two-photon")
SCORES = ("Dice", "clDice", "HD95", "Betti-0 error")
STACKS = harness.DATA / "twophoton"
STACK_SPACING = (0.005, 0.001, 0.001)
GROUPS = """case,group
poon2015_BBB_Leakage,bbb
poon2015_BBB_noLeakage,bbb
santos2015_lowContrastVessels,santos
santos2015_mixedSizelowContrastVessels,santos
"""


def data_arguments(name, scratch):
    """Return the arguments that name a data set, after generating it in `scratch` where that is needed."""
    own = scratch / f"{name}-data"
    if name == "anatomy":
        write_anatomy(own)
        return [own]
    if name == "brain":
        topbrain, script = harness.DATA / "topbrain", harness.DATA.parent / "tools" / "simulate_scans.py"
        if not own.exists():
            names = ["--names", topbrain / "dataset.json"]
            subprocess.run([sys.executable, script, topbrain / "labelsTr", own, *names], check=True)
        return [own]
    if name == "two-photon":
        (groups := scratch / "groups.csv").write_text(GROUPS)
        return [STACKS, "--spacing", ",".join(map(str, STACK_SPACING)), "--groups", groups]
    if name == "chest":
        return [harness.DATA / name]
    return [harness.DATA / name / "training", "--test", harness.DATA / name / "test"]


def thresholded(case):
    image = read_image(STACKS / "images" / f"{case}.tif").array[0]
    truth = read_labels(STACKS / "labels" / f"{case}.tif").array
    return list(evaluate(truth > 0, image > threshold_otsu(image), spacing=STACK_SPACING).summary.values())


def main(names, size, scratch):
    harness.print_header("Run", "CPU time (s)", "Peak MB", "Cases", *SCORES)
    for name in names:
        out = scratch / f"{name}-{size}"
        command = ["demo"] if name == "demo" else ["run", *data_arguments(name, scratch), f"--{size}"]
        seconds, peak = harness.tubule_cost(*command, "-o", out, repeats=1, warm=False)
        scores = json.loads((out / "scores.json").read_text())
        alone = scores.get("beside", {}).get(ALONE, scores)["summary"]
        cells = (f"{alone[key]:.3g} → {refined:.3g}" for key, refined in scores["summary"].items())
        harness.print_row(name, round(seconds), peak, len(scores["cases"]), *cells)
        if name == "two-photon":
            means = np.mean(list(map(thresholded, scores["cases"])), axis=0)
            harness.print_row("two-photon, Otsu's threshold", "", "", len(scores["cases"]), *means.tolist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["demo"], help=", ".join(SETS))
    parser.add_argument("--medium", action="store_true")
    parser.add_argument("--avx2", action="store_true")
    parser.add_argument("--keep", type=Path, help="A folder for the runs, in which they can be continued.")
    given = parser.parse_args()
    if given.avx2:
        os.environ |= {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    with tempfile.TemporaryDirectory() as temporary:
        (folder := given.keep or Path(temporary)).mkdir(exist_ok=True)
        main(given.sets, "medium" if given.medium else "quick", folder)
