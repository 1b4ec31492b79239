"""A truth and a prediction as two masks, with the work that their scores share done once."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tubule._kernels.lazy import lazy
from tubule.foreground import Foreground
from tubule.metrics.airways import AirwayTree
from tubule.metrics.betti import betti_numbers
from tubule.metrics.labelling import BranchLabels
from tubule.metrics.overlap import shared_count
from tubule.metrics.surfaces import SurfaceDistances
from tubule.skeleton.thinning import Method, thin_to_points
from tubule.tiles import Tiles


@dataclass(eq=False)
class Mask:
    """The non-zero voxels of a map."""

    foreground: Foreground
    keep_components: bool
    erased: int = field(default=0, init=False)
    """How many components are missing from `skeleton`, once that is built."""

    @lazy
    def tiles(self) -> Tiles:
        return Tiles.of(self.foreground)

    @lazy
    def betti(self) -> tuple[int, ...]:
        return (*betti_numbers(self.foreground), 0)[:3]

    @lazy
    def skeleton(self) -> np.ndarray:
        """(N, 3) indices of the voxels that scikit-image's `skeletonize` leaves."""
        method: Method = "lee" if self.foreground.ndim == 3 else "zhang"
        points, centres = thin_to_points(self.foreground, self.tiles, method)
        if self.keep_components:
            return np.concatenate([points, centres])
        self.erased = len(centres)
        return points

    def share_of(self, points: np.ndarray) -> float:
        """Return the share of points that lie in the mask; 0 without points."""
        return np.count_nonzero(self.foreground.locate(points) >= 0) / max(len(points), 1)


@dataclass(frozen=True, eq=False)
class Rules:
    """What the scores of one case have in common. See `Protocol` for the settings."""

    spacing: tuple[float, ...]
    tree: AirwayTree
    surface: str
    tolerance: float | None
    smoothing: float
    cldice_on_tree: bool
    truth_is_one_piece: bool
    binary: bool


@dataclass(eq=False)
class Pair:
    """One class, or the merged foreground, in both maps."""

    truth: Mask
    prediction: Mask
    rules: Rules

    @lazy
    def _shared(self) -> int:
        return shared_count(self.truth.foreground, self.prediction.foreground)

    @lazy
    def _surfaces(self) -> SurfaceDistances:
        return SurfaceDistances(
            self.truth.tiles, self.prediction.tiles, self.rules.spacing, self.rules.surface
        )

    @lazy
    def branch_labels(self) -> BranchLabels:
        return BranchLabels(self.rules.tree, self.prediction.foreground)

    def _ratio(self, part: int, whole: int) -> float:
        return (part + self.rules.smoothing) / (whole + self.rules.smoothing) if whole else 0.0

    def dice(self) -> float:
        return self._ratio(2 * self._shared, self.truth.foreground.count + self.prediction.foreground.count)

    def precision(self) -> float:
        return self._ratio(self._shared, self.prediction.foreground.count)

    def sensitivity(self) -> float:
        size = self.truth.foreground.count
        return 1 - self._ratio(size - self._shared, size) if size else 0.0

    def cldice(self) -> float:
        centreline = self._tree_centreline() if self.rules.cldice_on_tree else self.truth.skeleton
        if self.rules.cldice_on_tree and not len(centreline):
            return np.nan
        precision = self.truth.share_of(self.prediction.skeleton)
        recall = self.prediction.share_of(centreline)
        return 2 * precision * recall / (precision + recall) if precision + recall else 0.0

    def _tree_centreline(self) -> np.ndarray:
        tree = self.rules.tree
        if self.rules.binary:
            return tree.points
        return tree.points[self.truth.foreground.locate(tree.points) >= 0]

    def surface_score(self, score: Callable[[SurfaceDistances], float], unmatched: float = np.inf) -> float:
        """Return a score of the surfaces, or `unmatched` if either mask is empty."""
        both = self.truth.foreground.count and self.prediction.foreground.count
        return score(self._surfaces) if both else unmatched

    def nsd(self) -> float:
        return self.surface_score(lambda surfaces: surfaces.share_within(self.rules.tolerance or 0.0), 0.0)

    def betti_error(self, degree: int) -> float:
        if degree:
            return abs(self.prediction.betti[degree] - self.truth.betti[degree])
        pieces = 1 if self.rules.truth_is_one_piece else self.truth.foreground.components()[0]
        return abs(self.prediction.foreground.components()[0] - pieces)

    def tree_length_detected(self) -> float:
        return self._ratio(
            self.rules.tree.count_found(self.prediction.foreground), len(self.rules.tree.points)
        )

    def branches_detected(self) -> float:
        detected, branches = self.rules.tree.count_detected(self.prediction.foreground)
        return detected / branches
