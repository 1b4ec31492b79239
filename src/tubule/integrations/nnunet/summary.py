"""The scores of a fold's validation cases, as nnU-Net's export and model selection read them."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tubule.foreground import Foreground
from tubule.io import write_text
from tubule.metrics.overlap import shared_by_classes

ClassScores = dict[int, dict[str, float]]
"""nnU-Net's scores of each class."""


def class_scores(
    truth: Foreground, prediction: Foreground, classes: Iterable[int], ignore: int | None
) -> ClassScores:
    """Count as nnU-Net does: outside the ignore label, and with NaN for a class that neither map has."""
    trues, predicted, shared = shared_by_classes(truth, prediction)
    ignored, scores = trues == ignore, {}
    counted = math.prod(truth.shape) - int(truth.lengths[truth.values == ignore].sum())
    for value in classes:
        own = predicted == value
        hits = int(shared[own & (trues == value)].sum())
        in_truth = int(truth.lengths[truth.values == value].sum())
        found = int(prediction.lengths[prediction.values == value].sum() - shared[own & ignored].sum())
        union = in_truth + found - hits
        scores[value] = {
            "Dice": 2 * hits / (in_truth + found) if union else math.nan,
            "IoU": hits / union if union else math.nan,
            "FP": found - hits,
            "TP": hits,
            "FN": in_truth - hits,
            "TN": counted - union,
            "n_pred": found,
            "n_ref": in_truth,
        }
    return scores


def class_means(cases: Sequence[ClassScores]) -> ClassScores:
    """Average each class's scores over the cases in which they are defined."""
    return {value: _mean([case[value] for case in cases]) for value in cases[0]}


def write_summary(path: Path, cases: Mapping[str, ClassScores]) -> None:
    """Write summary.json, given the scores of each prediction by its file's name."""
    means = class_means(list(cases.values()))
    each = [
        {"metrics": scores, "reference_file": name, "prediction_file": name} for name, scores in cases.items()
    ]
    summary = {"foreground_mean": _mean(list(means.values())), "mean": means, "metric_per_case": each}
    write_text(path, json.dumps(summary, indent=4))  # nnU-Net expects NaN where our own files have null.


def read_summary(path: Path) -> dict[str, float]:
    """Return the means over the classes that occur, from a summary that we or nnU-Net wrote."""
    summary: dict[str, Any] = json.loads(path.read_bytes())
    return _mean(list(summary["mean"].values()))


def _mean(rows: list[dict[str, float]]) -> dict[str, float]:
    table = np.ma.masked_invalid([[row[key] for key in rows[0]] for row in rows])
    return dict(zip(rows[0], table.mean(axis=0).filled(np.nan).tolist(), strict=True))
