"""Every score by name: how it is computed, shown and compared."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tubule.metrics.pairs import Pair
from tubule.metrics.surfaces import FROM_PREDICTION, FROM_TRUTH, SurfaceDistances
from tubule.wording import as_float, length_text


@dataclass(frozen=True)
class Metric:
    """One score. A share lies in [0, 1] and is better when higher; the other kinds are better when lower."""

    title: str
    kind: Literal["share", "distance", "count"]
    compute: Callable[[Pair], float]
    needs_tree: bool = False

    @property
    def higher_is_better(self) -> bool:
        """True for shares."""
        return self.kind == "share"

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest possible value."""
        return 0.0, 1.0 if self.kind == "share" else float("inf")

    def text(self, value: float | str | None, *, percent: bool, digits: int = 3, sign: str = "") -> str:
        """Format a value from memory or from JSON. A share is in percent, or else has `digits` decimals."""
        if math.isnan(score := as_float(value)):
            return "-"
        if self.kind == "distance":
            return length_text(score, sign=sign)
        if self.kind == "count":
            return f"{score:{sign}.2f}"
        return f"{100 * score:{sign}.2f}" if percent else f"{score:{sign}.{digits}f}"


def _distance(title: str, score: Callable[[SurfaceDistances], float]) -> Metric:
    return Metric(title, "distance", lambda pair: pair.surface_score(score))


def _of_tree(title: str, compute: Callable[[Pair], float]) -> Metric:
    return Metric(title, "share", compute, needs_tree=True)


METRICS = {
    "dice": Metric("Dice", "share", Pair.dice),
    "cldice": Metric("clDice", "share", Pair.cldice),
    "hd95": _distance("HD95", SurfaceDistances.hd95),
    "betti0_error": Metric("Betti-0 error", "count", lambda pair: pair.betti_error(0)),
    "precision": Metric("Precision", "share", Pair.precision),
    "sensitivity": Metric("Sensitivity", "share", Pair.sensitivity),
    "hd": _distance("HD", SurfaceDistances.hd),
    "assd": _distance("ASSD", SurfaceDistances.mean),
    "asd_truth": _distance("ASD from truth", lambda surfaces: surfaces.mean([FROM_TRUTH])),
    "asd_prediction": _distance("ASD from prediction", lambda surfaces: surfaces.mean([FROM_PREDICTION])),
    "nsd": Metric("NSD", "share", Pair.nsd),
    "betti1_error": Metric("Betti-1 error", "count", lambda pair: pair.betti_error(1)),
    "betti2_error": Metric("Betti-2 error", "count", lambda pair: pair.betti_error(2)),
    "tree_length_detected": _of_tree("Tree length detected", Pair.tree_length_detected),
    "branches_detected": _of_tree("Branches detected", Pair.branches_detected),
    "branch_accuracy": _of_tree("Branch accuracy", lambda pair: pair.branch_labels.accuracy()),
    "branch_f1": _of_tree("Branch F1", lambda pair: pair.branch_labels.f1()),
    "subtree_consistency": _of_tree(
        "Subtree consistency", lambda pair: pair.branch_labels.subtree_consistency()
    ),
    "topological_distance": Metric(
        "Topological distance",
        "count",
        lambda pair: pair.branch_labels.topological_distance(),
        needs_tree=True,
    ),
    "hierarchy_accuracy": _of_tree(
        "Hierarchy accuracy", lambda pair: pair.branch_labels.hierarchy_accuracy()
    ),
}
