"""Rank methods that were scored on the same cases, and compare them case by case."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tubule.metrics.catalogue import METRICS
from tubule.metrics.protocols import Protocol
from tubule.metrics.scoring import Row
from tubule.metrics.statistics import LEVEL, Estimate, holm, paired_difference, paired_test, resampled

Summaries = Mapping[str, Mapping[str, Row]]
"""Each method's summary of each case."""

Verdict = Literal["better", "worse", "unclear", "mean and median disagree", "no interval"]


@dataclass(frozen=True)
class Rank:
    """A method's place. Methods that tie share the better one.

    Attributes
    ----------
    mean_rank : float
        The mean of `ranks`.
    ranks : dict
        Its rank in each score that the ranking uses. Equal means share the mean of their ranks.
    mean_score : float
        The mean of those scores if the protocol ranks by it, and else NaN.
    kept : float
        The share of resamples of the cases in which it has the same place; NaN for a single case.
    """

    method: str
    rank: int
    mean_rank: float
    ranks: Row
    mean_score: float = math.nan
    kept: float = math.nan


class Difference(Estimate):
    """A score of `method` minus that of `against`, with Wilcoxon's `p` before and after Holm's correction."""

    method: str
    against: str
    metric: str
    p: float
    p_holm: float


def verdict(difference: Difference) -> Verdict:
    """Say how `method` compares with `against`. Every sentence, table and plot goes by this rule.

    Methods are ranked by their means, while the test is of the typical case. A difference is clear, "better"
    or "worse", only if both show it: the mean's interval excludes zero, the corrected p is significant, and the
    median does not point the other way.
    """
    if math.isnan(difference["low"]):
        return "no interval"
    if round(difference["mean"], 12) * round(difference["median"], 12) < 0:
        return "mean and median disagree"
    if difference["low"] <= 0 <= difference["high"] or not is_significant(difference):
        return "unclear"
    is_higher = difference["mean"] > 0
    return "better" if is_higher == METRICS[difference["metric"]].higher_is_better else "worse"


def is_significant(difference: Difference) -> bool:
    """Tell whether Wilcoxon's test finds a difference, after Holm's correction."""
    return difference["p_holm"] < round(1 - LEVEL, 12)


def rank(methods: Summaries, protocol: Protocol) -> list[Rank]:
    """Order methods by the protocol's rule, the best first."""
    metrics = protocol.ranking_metrics
    by_score = protocol.ranked_by == "mean_score"
    cases = sorted(next(iter(methods.values())))
    table = np.array([[[own[case][one] for case in cases] for one in metrics] for own in methods.values()])
    means = _means(table, axis=-1)[..., None]
    places, ranks = _places(means, protocol)
    kept = np.full(len(methods), math.nan)
    if len(cases) > 1:
        # Case numbers are resampled, so that all methods and scores get the same cases.
        drawn = resampled(np.arange(len(cases)), lambda rows, axis: _means(table[..., rows], axis))
        kept = (_places(drawn, protocol)[0] == places).mean(axis=-1)
    rows = [
        Rank(
            method=name,
            rank=int(places[at, 0]),
            mean_rank=float(ranks[at].mean()),
            ranks=dict(zip(metrics, ranks[at, :, 0].tolist(), strict=True)),
            mean_score=float(means[at].mean()) if by_score else math.nan,
            kept=float(kept[at]),
        )
        for at, name in enumerate(methods)
    ]
    return sorted(rows, key=lambda row: (row.rank, row.method))


def _means(table: np.ndarray, axis: int) -> np.ndarray:
    """Average without NaN, and without the warning of `np.nanmean` where nothing else is left."""
    with np.errstate(invalid="ignore"):
        return np.nansum(table, axis) / np.count_nonzero(~np.isnan(table), axis)


def _places(means: np.ndarray, protocol: Protocol) -> tuple[np.ndarray, np.ndarray]:
    """Take means shaped (methods, scores, samples); return each method's place, and its rank in each score."""
    from scipy.stats import rankdata

    signs = [[-1 if METRICS[metric].higher_is_better else 1] for metric in protocol.ranking_metrics]
    losses = np.where(np.isnan(means), np.inf, means * signs)
    ranks = rankdata(losses.round(12), axis=0)
    overall = (losses if protocol.ranked_by == "mean_score" else ranks).mean(axis=1)
    return rankdata(overall.round(12), method="min", axis=0), ranks


def compare(methods: Summaries, pairs: Iterable[tuple[str, str]], metrics: Iterable[str]) -> list[Difference]:
    """Describe and test each score of each pair `(method, against)`. Holm's correction covers them all."""
    differences: list[Difference] = []
    for method, against in pairs:
        for metric in metrics:
            own, other = (
                [methods[one][case][metric] for case in methods[method]] for one in (method, against)
            )
            estimate = paired_difference(own, other, limits=METRICS[metric].limits)
            p = paired_test(own, other)
            differences.append(
                {"method": method, "against": against, "metric": metric, **estimate, "p": p, "p_holm": p}
            )
    for difference, p in zip(differences, holm([one["p"] for one in differences]).tolist(), strict=True):
        difference["p_holm"] = p
    return differences
