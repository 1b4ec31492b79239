"""Our validation summary and post-processing against nnU-Net's own."""

import json
import multiprocessing.pool

import nibabel
import numpy as np
import pytest
from nnunetv2.postprocessing.remove_connected_components import apply_postprocessing, determine_postprocessing

from tubule.foreground import Foreground
from tubule.integrations.nnunet.postprocessing import Postprocessing
from tubule.integrations.nnunet.summary import class_scores, write_summary


def pair(rng, *, apart, ignore):
    """Return three bars, of which the last may be in two pieces, and a prediction with holes and specks."""
    truth = np.zeros((12, 12, 14), np.uint8)
    for value in (1, 2, 3):
        start = 3 * value - 2 if apart else 2 * value
        truth[start : start + 2, 4:6] = value
    if apart:
        truth[:, :, 6:8] *= truth[:, :, 6:8] != 3
    prediction = truth * (rng.random(truth.shape) > 0.1)
    specks = rng.random(truth.shape) < 0.01
    prediction[specks] = rng.integers(1, 4, specks.sum())
    if ignore:
        truth[:, 5:, :3] = ignore
    return truth, prediction


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize(
    ("classes", "apart", "ignore", "expected"),
    [
        (3, False, None, {"foreground": True}),
        (3, True, None, {"foreground": False, "classes": (1, 2)}),
        (3, True, 4, {"foreground": False, "classes": (1, 2)}),
        (4, False, None, {"foreground": False, "classes": (1, 2, 3)}),
        (1, False, None, {"foreground": True, "classes": ()}),
    ],
)
def test_the_choice_its_labels_and_the_summary_are_nnunet_s(
    classes, apart, ignore, expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        multiprocessing.context.SpawnContext, "Pool", lambda *_: multiprocessing.pool.ThreadPool(1)
    )
    rng = np.random.default_rng(classes)
    *cases, (_, unseen) = (
        np.minimum(pair(rng, apart=apart, ignore=ignore), ignore or classes) for _ in range(4)
    )
    for side, folder in enumerate(("truth", "prediction")):
        (tmp_path / folder).mkdir()
        for index, arrays in enumerate(cases):
            nibabel.Nifti1Image(arrays[side], np.eye(4)).to_filename(tmp_path / folder / f"{index}.nii.gz")
    values = list(range(1, classes + 1))
    labels = (
        {"background": 0}
        | {f"class {value}": value for value in values}
        | ({"ignore": ignore} if ignore else {})
    )
    plans, description = {"image_reader_writer": "NibabelIO"}, {"labels": labels, "file_ending": ".nii.gz"}
    steps, options = determine_postprocessing(
        str(tmp_path / "prediction"), str(tmp_path / "truth"), plans, description, 1
    )

    truths, predictions = (list(map(Foreground.from_array, side)) for side in zip(*cases, strict=True))
    rule = Postprocessing.choose(truths, predictions, values, ignore)
    assert vars(rule).items() >= expected.items()
    assert [one["labels_or_regions"] for one in options] == [values] * rule.foreground + list(rule.classes)
    for array in (
        unseen,
        unseen * (rng.random(unseen.shape) < 0.05),
        0 * unseen,
    ):  # With ties, and with nothing.
        kept = rule.apply(Foreground.from_array(array)).to_array()
        np.testing.assert_array_equal(kept, apply_postprocessing(array, steps, options))

    scores = {
        str(index): class_scores(*both, values, ignore)
        for index, both in enumerate(zip(truths, predictions, strict=True))
    }
    write_summary(tmp_path / "ours.json", scores)
    ours, theirs = (
        json.loads((tmp_path / name).read_text()) for name in ("ours.json", "prediction/summary.json")
    )
    assert ours.keys() == theirs.keys()
    for value, means in theirs["mean"].items():
        assert ours["mean"][value] == pytest.approx(means, nan_ok=True)
