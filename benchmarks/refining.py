"""Atlases and refining on real trees. Give the names of some parts, or none for the first.

- times: learning and refining, beside nnU-Net's post-processing. About a minute and a half.
- patients: bare masks of TopBrain, cross-validated, as other patients and scans would show them.
- few: the same with atlases of three cases and of one.
- mechanisms: what naming loses without each of its parts.
- harm: good predictions of other people's models, with atlases of labels alone.

Atlases are kept in the folder that ATLASES names, if it is set. With 0.2.0 on the path, `patients` and `few` give
its figures on the same folds.
"""

import harness  # isort: skip

import os
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import patients

from tubule import Atlas, InputError, Volume, evaluate, io, read_labels, refine

FOLDS = 3
INPUTS = {
    "Upright": patients.upright,
    "Turned by 20 to 35 degrees": patients.turned,
    "At 0.7 scale": patients.child,
    "A 50 mm slab": patients.slab,
    "A box round the circle of Willis": patients.box,
    "One M1 and all beyond it occluded": patients.occluded,
}


@cache
def folder(*parts):
    """The label maps go without their classes' names, so an atlas has to find the two sides itself."""
    return {name: read_labels(path) for name, path in io.list_cases(harness.DATA.joinpath(*parts)).items()}


def brains():
    return list(folder("topbrain", "labelsTr").values())


@cache
def fold_atlas(fold, count, with_names=False):
    """Of 12 cases, or of the first few of them, from a different place in each fold."""
    kept = (
        Path(os.environ["ATLASES"], f"{count}_{fold}.npz")
        if "ATLASES" in os.environ and not with_names
        else None
    )
    if kept and kept.exists():
        return Atlas.load(kept)
    others = [volume for number, volume in enumerate(brains()) if number % FOLDS != fold]
    if with_names:
        names = io.read_names(harness.DATA / "topbrain" / "dataset.json")
        others = [replace(volume, names=names) for volume in others]
    atlas = Atlas.learn((others[4 * fold :] + others[: 4 * fold])[:count])
    if kept:
        atlas.save(kept)
    return atlas


def named(show, count=12, change=lambda atlas: atlas, with_names=False):
    """Yield each patient's truth as it is shown, and the result for its bare mask; None if that is refused."""
    for number, volume in enumerate(brains()):
        truth = show(volume, number)
        try:
            yield truth, refine(patients.bare(truth), change(fold_atlas(number % FOLDS, count, with_names)))
        except InputError:
            yield truth, None


def dice(truth, found):
    return (
        evaluate(truth, found.foreground, metrics="dice", threads=1, warn=False).summary["dice"]
        if found
        else 0
    )


def print_dice(title, results):
    scores = [dice(*pair) for pair in results]
    harness.print_row(title, f"{np.mean(scores):.3f}", f"{min(scores):.3f}", scores.count(0))


def any_patient():
    harness.print_header("Bare mask", "Mean Dice", "Worst case", "Refused")
    upright = list(named(patients.upright))
    for title, show in INPUTS.items():
        print_dice(title, upright if show is patients.upright else named(show))

    found = np.concatenate([patients.errors_found(*pair) for pair in upright])
    print(f"\nThe first 15 doubts come within 5 mm of {found.sum():.0f} of the {len(found)} errors.")
    if hasattr(upright[0][1], "expected_dice"):
        true, expected = np.transpose(
            [(dice(truth, result), result.expected_dice) for truth, result in upright]
        )
        correlation = np.corrcoef(true, expected)[0, 1]
        print(f"Dice is {true.mean():.3f}, and expected to be {expected.mean():.3f}; r = {correlation:.2f}.")
    sure, right = np.concatenate([patients.confidence_and_precision(*pair) for pair in upright]).T
    harness.print_header("A class's confidence", "Classes", "Its mean", "Share of their voxels that is right")
    for low, high in ((0, 0.7), (0.7, 0.9), (0.9, 0.97), (0.97, 1)):
        rows = (sure > low) & (sure <= high)
        harness.print_row(f"{low} to {high}", rows.sum(), sure[rows].mean(), right[rows].mean())
    kept = [
        dice(truth, refine(truth, fold_atlas(number % FOLDS, 12))) for number, truth in enumerate(brains())
    ]
    print(f"\nThe true labels keep a Dice of {np.mean(kept):.4f}, and of {min(kept):.4f} at worst.")


def few():
    harness.print_header("Atlas", "Mean Dice", "Worst case", "Refused")
    print_dice("Of 3 cases", named(patients.upright, 3))
    print_dice("Of 1 case", named(patients.upright, 1))
    print_dice("Of 1 case whose classes have names", named(patients.upright, 1, with_names=True))


def mechanisms():
    from tubule.refining import applying, namer, teaching

    def with_namer(**changes):
        return lambda atlas: replace(
            atlas, namer=replace(atlas.namer, **{key: make(atlas.namer) for key, make in changes.items()})
        )

    def with_steps(**changes):
        return mock.patch.object(applying, "FOR_BARE_MASKS", replace(applying.FOR_BARE_MASKS, **changes))

    harness.print_header("Upright, without", "Mean Dice", "Worst case", "Refused")
    print_dice("Nothing", named(patients.upright))
    print_dice("Splitting nodes", named(patients.upright, change=with_namer(splits=lambda _: False)))
    print_dice(
        "Two of the perceptrons",
        named(patients.upright, change=with_namer(members=lambda one: one.members[:1])),
    )
    for title, patch in {
        "Three of the views": mock.patch.object(namer, "_VIEWS", 1),
        "The price of a change of name": with_steps(smoothing=0),
        "Sweeping": with_steps(sweep=None),
    }.items():
        with patch:
            print_dice(title, named(patients.upright))
    fold_atlas.cache_clear()
    with mock.patch.object(teaching, "_BALANCE", 0), mock.patch.dict(os.environ):
        os.environ.pop("ATLASES", None)
        print_dice("Drawing short classes more often", named(patients.upright))
    fold_atlas.cache_clear()


def harm():
    def print_means(title, pairs):
        rows = [list(evaluate(*pair, threads=1, warn=False).summary.values()) for pair in pairs]
        harness.print_row(title, *(f"{mean:.4g}" for mean in np.mean(rows, axis=0)))

    harness.print_header("Predictions", "Dice", "clDice", "HD95", "Betti-0 error")
    atlas, made = (
        Atlas.learn(folder("retina", "training", "labels").values()),
        folder("retina_wnet", "predictions"),
    )
    pairs = [(folder("retina", "test", "labels")[name], labels) for name, labels in made.items()]
    print_means("Retina", pairs)
    print_means("Retina, refined", [(truth, refine(labels, atlas)) for truth, labels in pairs])

    truths, before, after = folder("chest_predictions", "truth"), [], []
    for name, truth in truths.items():
        atlas = Atlas.learn(volume for other, volume in truths.items() if other != name)
        for model in ("crf", "cross_entropy", "focal"):
            labels = folder("chest_predictions", model)[name]
            before.append((truth, labels))
            after.append((truth, refine(labels, atlas)))
    print_means("Chest", before)
    print_means("Chest, refined by an atlas of the two other patients", after)
    old, new = (
        [row["dice"] for pair in pairs for row in evaluate(*pair, metrics="dice").per_class.values()]
        for pairs in (before, after)
    )
    print(f"\nThe most that one class of one chest loses is {np.subtract(old, new).max():.4f} of Dice.")


def post_processed(labels, classes):
    """What nnU-Net applies if it keeps its step for the foreground and for every class."""
    from nnunetv2.postprocessing.remove_connected_components import (
        remove_all_but_largest_component_from_segmentation as largest_only,
    )

    for chosen in (classes, *classes)[: None if len(classes) > 1 else 1]:
        labels = largest_only(labels, chosen)
    return labels


def times():
    airways = [*map(read_labels, sorted((harness.DATA / "airways").glob("*/*")))]
    harness.print_header(
        "Case", "Cases learned", "Learning (s)", "Refining (s)", "Peak MB", "Command (s)", "nnU-Net (s)"
    )
    largest = max(brains(), key=lambda volume: volume.foreground.count)
    for title, cases, volume in (
        ("Largest TopBrain case", brains(), largest),
        ("Airway", airways[1::2], airways[0]),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            harness.print_row(title, len(cases), *time_case(cases, volume, Path(scratch)))


def time_case(cases, volume, scratch):
    start = time.process_time()
    atlas = Atlas.learn(cases)
    learning = time.process_time() - start
    atlas.save(scratch / "atlas.npz")
    io.write_labels(scratch / "case.nii.gz", volume.foreground, like=volume.grid)
    files = scratch / "case.nii.gz", "-o", scratch / "out.nii.gz", "--atlas", scratch / "atlas.npz"

    def ours():
        fresh = Volume(volume.foreground.relabelled(volume.foreground.values), volume.grid)
        assert refine(fresh, atlas).message is None

    # Cropping is not part of nnU-Net's command, but is its fastest honest setting.
    (dense,), classes = harness.tight_crop(volume.array), volume.foreground.classes.tolist()
    post_processed(dense[:2], classes)
    return (
        learning,
        harness.seconds(ours),
        harness.peak_megabytes(ours),
        harness.tubule_cost("refine", *files, "--overwrite")[0],
        harness.seconds(lambda: post_processed(dense, classes), repeats=1),
    )


if __name__ == "__main__":
    parts = {"times": times, "patients": any_patient, "few": few, "mechanisms": mechanisms, "harm": harm}
    for part in sys.argv[1:] or ["times"]:
        parts[part]()
