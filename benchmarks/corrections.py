"""How far ten corrections on the review page take a bare brain mask. Every case is named by an atlas without it.

A scripted reviewer, who knows the truth, makes the one correction that gains most. `--sizes 3 --folds 1` takes
about a minute.
"""

import harness  # isort: skip

import argparse
import tempfile
from pathlib import Path

import numpy as np

from tubule import Atlas, InputError, evaluate, io
from tubule.findings import classes_at, grouped
from tubule.jobs.review import opened
from tubule.refining.pieces import Pieces, painted
from tubule.reviewing.editor import mirror_classes

BRAINS = harness.DATA / "topbrain"
SCORED_AFTER = (0, 5, 10)
FOLDS = 3
MISTAKES_SEEN = 8
"""The reviewer weighs what could be done about so many of the costliest mistakes."""
PLACES_TRIED = 5
"""And clicks at so many places in each."""


def confusion(truth, labels, width):
    return np.bincount(truth * width + labels, minlength=width**2).reshape(width, width)


def mean_dice(counts):
    sizes = counts.sum(axis=0) + counts.sum(axis=1)
    return np.mean(2 * counts.diagonal()[sizes > 0] / sizes[sizes > 0])


def mistakes(editor, truth):
    """Return the voxels of each connected piece with one wrong name, the costliest first."""
    wrong = np.flatnonzero(editor.labels != truth)
    kinds = np.where(editor.labels != truth, editor.labels * (truth.max() + 1) + truth, 0)
    pieces, sizes = grouped(wrong, Pieces(painted(editor.support, kinds)).of_voxel), np.bincount(truth)
    given = np.bincount(editor.labels)
    pieces.sort(key=lambda one: -len(one) * (1 / sizes[truth[one[0]]] + 1 / given[editor.labels[one[0]]]))
    return pieces[:MISTAKES_SEEN]


def selections(editor, piece):
    """Yield what a reviewer might select for a mistake, by clicks at its ends and its middle."""
    on_axis = np.intersect1d(piece, editor.scaffold.numbers)
    voxels = editor.voxels[on_axis if len(on_axis) else piece]
    places = [voxels[np.square(voxels - voxels.mean(axis=0)).sum(axis=1).argmin()]]
    while len(places) < min(PLACES_TRIED, len(voxels)):
        places.append(voxels[np.square(voxels[:, None] - places).sum(axis=2).min(axis=1).argmax()])
    points = [place.tolist() for place in places]
    yield {"mode": "stretch", "point": points[0]}
    yield {"mode": "class", "point": points[0]}
    for at, point in enumerate(points):
        yield {"mode": "branch", "point": point}
        for one_name in (False, True):
            for mode in ("beyond", "subtree", "before"):
                yield {"mode": mode, "point": point, "one_name": one_name}
            for end in points[:at]:
                yield {"mode": "between", "point": point, "end": end, "one_name": one_name}


def best_correction(case, truth):
    """Return the request that gains most Dice."""
    editor, names = case.editor, case.table.names
    width, mirrors = max(names) + 1, mirror_classes(names)
    mirrored = np.array([mirrors.get(label, label) for label in range(width)])
    counts, options = confusion(truth, editor.labels, width), []
    for piece in mistakes(editor, truth):
        label = truth[piece[0]]
        for selection in selections(editor, piece):
            try:
                chosen = np.flatnonzero(case.select(selection))
            except InputError:  # No vessel joins the two points.
                continue
            true, given = truth[chosen], editor.labels[chosen]
            rest = counts - confusion(true, given, width)
            outcomes = [({"action": "rename", "name": names[label]}, label)]
            if mirrored[editor.labels[piece[0]]] == label:
                outcomes.append(({"action": "swap_sides"}, mirrored[given]))
            for request, labels in outcomes:
                score = mean_dice(rest + confusion(true, labels, width))
                options.append((score, request | {"selection": selection}))
    return max(options, key=lambda option: option[0])[1]


def reviewed(truth, atlas, folder):
    """Correct a case through the calls that the page makes, and score the file that confirming it gives."""
    io.write_labels(folder / "masks" / "case.nii.gz", truth.foreground.merged(), like=truth.grid)
    reading, scores = io.Reading(names=truth.names), []
    with opened(folder / "masks", folder / "checked", atlas=atlas, reading=reading) as session:

        def send(request):
            session.edit(0, request | {"revision": session.case(0)["state"]["revision"]})

        for turn in range(max(SCORED_AFTER) + 1):
            if turn:
                with session.opened(0) as case:
                    request = best_correction(case, classes_at(truth.foreground, case.editor.support.voxels))
                send(request)
            if turn in SCORED_AFTER:
                send({"action": "confirm"})
                checked = io.read_labels(folder / "checked" / "case.nii.gz")
                scores.append(evaluate(truth, checked, metrics=("dice",), threads=1).summary["dice"])
    return scores


def main(kept, sizes, folds):
    names = io.read_names(BRAINS / "dataset.json")
    brains = [io.read_labels(path, names=names) for path in io.list_cases(BRAINS / "labelsTr").values()]
    harness.print_header(
        "Cases in the atlas", *(f"Dice after {count}" for count in SCORED_AFTER), "Worst case"
    )
    for size in sizes:
        scores = []
        for fold in range(folds):
            others = [brain for number, brain in enumerate(brains) if number % FOLDS != fold]
            if not (atlas := kept / f"{size}_{fold}.npz").exists():
                Atlas.learn(np.roll(others, -fold * len(others) // FOLDS)[:size]).save(atlas)
            for truth in brains[fold::FOLDS]:
                with tempfile.TemporaryDirectory() as folder:
                    scores.append(reviewed(truth, atlas, Path(folder)))
        harness.print_row(size, *np.mean(scores, axis=0), np.min(scores, axis=0)[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[12, 3], help="Cases in the atlas, up to 12.")
    parser.add_argument("--folds", type=int, default=FOLDS, help="Each has six cases.")
    parser.add_argument("--atlases", type=Path, help="A folder that keeps them for the next run.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(given.atlases or Path(scratch), given.sizes, given.folds)
