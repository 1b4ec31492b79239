"""The same plain nnU-Net with and without Tubule: alone, with nnU-Net's post-processing, and refined.

python benchmarks/strength.py brain coronary --sizes quick medium --keep DIR

Each size is one training with Dice + CE and nnU-Net's own sampling, so the rows show how the gain changes with
the network's strength. The 95% intervals are Student's, over the test cases. Without arguments, it trains for
a moment on the generated anatomy.
"""

import harness  # isort: skip

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from runs import SETS, data_arguments
from scipy import stats

from tubule.ablation.comparison import POSTPROCESSED, REFINED


def with_interval(values):
    low, high = stats.t.interval(0.95, len(values) - 1, values.mean(), stats.sem(values))
    return f"{values.mean():.1f} ({low:.1f} to {high:.1f})"


def print_scores(name, size, file):
    alone = json.loads(file.read_text())
    stages = alone, alone["beside"][POSTPROCESSED], alone["beside"][REFINED]
    for key, title, factor in (("dice", "Dice (%)", 100), ("betti0_error", "Betti-0 error", 1)):
        own, kept, refined = (
            factor * np.array([stage["cases"][case]["summary"][key] for case in alone["cases"]], float)
            for stage in stages
        )
        harness.print_row(
            name, size, len(own), title, *map(with_interval, (own, kept, refined, refined - kept))
        )


def main(names, sizes, schedule, scratch):
    harness.print_header(
        "Data", "Size", "Cases", "Score", "Alone", "Post-processed", "Refined", "Gain over post-processed"
    )
    for name in names:
        for size in sizes:
            out = scratch / f"{name}-plain-{size}"
            options = [f"--{size}", "--arms", "plain", "--seeds", "1", *schedule]
            harness.tubule_cost(
                "ablate", *data_arguments(name, scratch), "-o", out, *options, repeats=1, warm=False
            )
            print_scores(name, size, out / "jobs" / "plain_seed0" / "scores.json")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=", ".join(SETS[1:]))
    parser.add_argument("--sizes", nargs="+", choices=["quick", "medium"], default=["quick"])
    parser.add_argument("--keep", type=Path, help="A folder for the runs, in which they can be continued.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := given.keep or Path(temporary)).mkdir(exist_ok=True)
        main(given.sets or ["anatomy"], given.sizes, [] if given.sets else ["--epochs", "1"], folder)
