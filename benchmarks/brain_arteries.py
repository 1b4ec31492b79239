"""The shipped atlas on TopBrain's arteries, and on the test split of the graphs that it was learned from.

python benchmarks/brain_arteries.py [ATLAS]

A1 to A3, P1 to P4, and M2 with M3 are each one class. Arteries that the graphs do not name are in the mask, but not
in the score. The test graphs are drawn without a look at their names.
"""

import harness  # isort: skip

import json
import sys
from pathlib import Path

import numpy as np

from tubule import Atlas, InputError, Volume, io, read_labels, refine
from tubule.findings import classes_at

sys.path.append(str(Path(__file__).parents[1] / "tools" / "brain_arteries"))
from courses import blind_paths
from drawing import SPACING, drawn
from graphs import read_graphs

SIDED = ("ICA", "M1", "M2", "ACA", "PCA", "Pcom", "OA", "VA")
SCORED = ["BA", "Acom", *(f"{side}-{name}" for name in SIDED for side in "LR")]
MERGED = {"M3": "M2"}
MERGED |= dict.fromkeys(("A1", "A2", "A1A2", "A3"), "ACA") | dict.fromkeys(
    ("P1", "P2", "P1P2", "P3P4"), "PCA"
)
FIRST_VEIN = 35


def scored(name):
    """Return a class's place among those that are scored, or -1."""
    side, dash, artery = name.rpartition("-")
    name = side + dash + MERGED.get(artery, artery)
    return SCORED.index(name) if name in SCORED else -1


def scored_at(volume, voxels):
    table = np.array([scored(volume.names.get(value, "")) for value in range(256)])
    return table[classes_at(volume.foreground, voxels)]


def named(truth, atlas):
    try:
        return refine(Volume(truth.foreground.merged(), truth.grid), atlas)
    except InputError:
        return Volume(truth.foreground.merged(), truth.grid)


def class_dice(truth, result):
    """NaN for a class that neither has."""
    true, found = (scored_at(volume, truth.foreground.voxels) for volume in (truth, result))
    true, found = (classes[true >= 0, None] == np.arange(len(SCORED)) for classes in (true, found))
    with np.errstate(invalid="ignore"):
        return 2 * (true & found).sum(axis=0) / (true.sum(axis=0) + found.sum(axis=0))


def topbrain(atlas):
    folder = harness.DATA / "topbrain"
    names = {
        value: name for name, value in json.loads((folder / "dataset.json").read_text())["labels"].items()
    }
    for path in io.list_cases(folder / "labelsTr").values():
        volume = read_labels(path)
        labels = volume.foreground
        arteries = labels.relabelled(np.where(labels.values < FIRST_VEIN, labels.values, 0))
        truth = Volume(arteries, volume.grid, names)
        yield class_dice(truth, named(truth, atlas))


def graphs(atlas):
    """Return the Dice of each case's classes, and whether the named edges at each junction are all right."""
    rng, dice, junctions = np.random.default_rng(0), [], []
    for graph in read_graphs(harness.DATA / "artery_graphs", "test"):
        paths = blind_paths(graph, rng)
        truth = drawn(paths.values())
        result = named(truth, atlas)
        dice.append(class_dice(truth, result))
        middles = np.array([path.points[len(path.points) // 2] for path in paths.values()])
        voxels = np.rint((middles - truth.grid.affine[:3, 3] * (-1, -1, 1)) / SPACING).astype(int)
        true = np.array([scored(path.names[0]) for path in paths.values()])
        wrong = np.array(list(paths))[(true >= 0) & (scored_at(result, voxels) != true)]
        junctions += [node not in wrong for node, degree in graph.degree if degree > 2]
    return dice, junctions


def main(atlas):
    real, (drawings, junctions) = list(topbrain(atlas)), graphs(atlas)
    harness.print_header("Dice", f"TopBrain, {len(real)} cases", f"Test graphs, {len(drawings)} cases")
    for name in ("BA", "Acom", *SIDED):
        columns = [(title.endswith(name) and title[1] == "-") or title == name for title in SCORED]
        harness.print_row(
            name, *(f"{np.nanmean(np.array(rows)[:, columns]):.2f}" for rows in (real, drawings))
        )
    for title, summary in (("Mean over the cases", np.mean), ("Worst case", np.min)):
        harness.print_row(title, *(f"{summary(np.nanmean(rows, axis=1)):.3f}" for rows in (real, drawings)))
    print(f"\nAt {np.mean(junctions):.1%} of the test graphs' junctions, every edge has its true name.")


if __name__ == "__main__":
    main(Atlas.load(sys.argv[1] if sys.argv[1:] else "brain-arteries"))
