"""Where a prediction fails, found by walking each map's centreline through the other map."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np
from numpy.typing import ArrayLike

from tubule._kernels.lazy import lazy
from tubule.errors import InputError
from tubule.findings import KINDS, Finding, Kind, Walk
from tubule.foreground import Foreground
from tubule.geometry import Reorientation
from tubule.geometry.resampling import to_index
from tubule.metrics.overlap import tally
from tubule.metrics.scored_part import as_pair
from tubule.metrics.specks import find_specks
from tubule.skeleton import Skeleton, skeletonize
from tubule.volume import Grid, Labels, Volume

MAX_LISTED = 1000
"""Of each kind in a case, the longest findings are listed. The others are only counted."""

TOO_DENSE = "The prediction is far denser than the truth, so it is scored but not searched for findings"

_LEAST_VOXELS = 3  # A shorter branch or wrong stretch is within the play of two centrelines.
_ROUNDING = 1 - 1e-6  # Lengths often equal the least one, but for rounding.
# A search takes time by the prediction's runs, and memory by its voxels. Each may reach a multiple of the
# truth's, plus an amount that costs little.
_RUNS_FACTOR, _SPARE_RUNS = 3, 100_000
_VOXELS_FACTOR, _SPARE_VOXELS = 5, 2_000_000

_Stretch = tuple[Kind, np.ndarray, float | None]
"""A fault's kind, its rows on a centreline, and any gap."""


@dataclass(frozen=True)
class Faults:
    """What went wrong in one case.

    Attributes
    ----------
    findings : list of Finding
        By kind, the longest first; of each kind at most 1,000.
    confusion : dict
        `{true class: {predicted class: mm}}` along the truth's centreline. Class 0 is background.
    counts : dict or None
        The number of each kind, listed or not. None if the prediction was too dense to search.
    """

    findings: list[Finding]
    confusion: dict[int, dict[int, float]]
    counts: dict[Kind, int] | None


def find_faults(
    truth: Labels,
    prediction: Labels,
    *,
    spacing: ArrayLike | None = None,
    min_length: float | None = None,
    threads: int | None = None,
) -> Faults:
    """Locate breaks, false bridges, missed and false branches, stretches of the wrong class, and specks.

    Parameters
    ----------
    truth, prediction : array_like or Volume
        2D or 3D label maps, as for `evaluate`. Positions follow the truth's affine, if it is a `Volume`.
    spacing : sequence of float, optional
        Voxel size in mm along each array axis.
    min_length : float, optional
        Branches, wrong stretches and specks shorter than this many mm are left out. By default that is three
        voxels, and every speck is kept. Breaks, false bridges and wholly missed components always are.
    threads : int, optional
        All cores by default. The result does not depend on it.

    Returns
    -------
    Faults

    Examples
    --------
    >>> import numpy as np
    >>> truth = np.zeros((7, 7, 40), int)
    >>> truth[2:5, 2:5] = 4
    >>> prediction = truth.copy()
    >>> prediction[..., 20:25] = 0
    >>> [(one.kind, one.label, one.length, one.voxel) for one in find_faults(truth, prediction).findings]
    [('break', 4, 5.0, (3, 3, 22))]
    """
    true, predicted, own = as_pair(truth, prediction, spacing, threads)
    faults = FaultFinder(true, own, min_length=min_length, threads=threads).find(predicted.foreground)
    if faults.counts is None:
        logging.getLogger("tubule").warning("%s.", TOO_DENSE)
    return faults


class FaultFinder:
    """Find the faults of predictions on one truth's grid. The truth is traced only once.

    All maps are turned to LPS first, so that storage does not matter. A finding's voxel is an index into
    the truth's `own` grid.
    """

    def __init__(
        self, truth: Volume, own: Grid, *, min_length: float | None = None, threads: int | None = None
    ) -> None:
        self._least_speck = (min_length or 0) * _ROUNDING
        if min_length is None:
            min_length = _LEAST_VOXELS * math.prod(truth.spacing) ** (1 / len(truth.spacing))
        if not 0 <= min_length < math.inf:
            raise InputError(f"min_length is {min_length}, but must be a finite length in mm, at least 0.")
        self._least, self._threads = min_length * _ROUNDING, threads
        self._turn = Reorientation.to_lps(truth.grid)
        self._own = own
        self._truth = self._turn.apply(truth)

    @lazy
    def skeleton(self) -> Skeleton:
        """The truth's centreline, in LPS."""
        return skeletonize(self._truth, threads=self._threads)

    def find(self, prediction: Foreground) -> Faults:
        """Return a prediction's faults."""
        truth = self._truth.foreground
        grid = self._truth.grid
        predicted = self._turn.apply(prediction)
        along_truth = Walk(self.skeleton, predicted)
        confusion: dict[int, dict[int, float]] = {}
        table = tally(along_truth.labels, along_truth.found, along_truth.lengths)
        for label, other, length in zip(*(column.tolist() for column in table), strict=True):
            confusion.setdefault(label, {})[other] = length
        if (
            len(predicted.runs) > _RUNS_FACTOR * len(truth.runs) + _SPARE_RUNS
            or predicted.count > _VOXELS_FACTOR * truth.count + _SPARE_VOXELS
        ):
            return Faults([], confusion, None)

        # Thinning keeps every contact, whereas the default method takes vessels that touch apart.
        along_prediction = Walk(skeletonize(Volume(predicted, grid), method="lee"), truth)
        findings = []
        explained = [_beside_truth(along_prediction, self._least)]
        for walk, search in ((along_truth, _lost), (along_prediction, _invented), (along_truth, _misnamed)):
            for kind, rows, gap in search(walk, self._least):
                instead = int(walk.found[rows[0]]) if kind == "wrong_class" else None
                findings.append(walk.finding(kind, rows, gap=gap, other=instead))
                explained.append(walk.points[rows])
        findings.sort(key=lambda finding: (KINDS.index(finding.kind), -finding.length))
        counts = Counter(finding.kind for finding in findings)
        kinds = groupby(findings, lambda finding: finding.kind)
        listed = [finding for _, own in kinds for finding in islice(own, MAX_LISTED)]
        specks, counts["speck"] = find_specks(
            truth, predicted, np.concatenate(explained), grid, self._least_speck, MAX_LISTED
        )
        return Faults(self._reindexed(listed + specks), confusion, dict(+counts))

    def _reindexed(self, findings: list[Finding]) -> list[Finding]:
        voxels = np.reshape([finding.voxel for finding in findings], (-1, len(self._own.shape)))
        voxels = np.rint(to_index(self._truth.grid, self._own, voxels)).astype(int).tolist()
        return [replace(one, voxel=tuple(voxel)) for one, voxel in zip(findings, voxels, strict=True)]


def _lost(walk: Walk, least: float) -> Iterator[_Stretch]:
    predicted = set(walk.other.classes.tolist())
    for rows, gap in walk.gaps():
        yield "break" if walk.main_class(rows) in predicted else "missed_branch", rows, gap
    for rows in walk.loose_branches(least, islands=True):
        yield "missed_branch", rows, None


def _invented(walk: Walk, least: float) -> Iterator[_Stretch]:
    for rows, gap in walk.gaps():
        yield "false_bridge", rows, gap
    for rows in walk.loose_branches(least, islands=False):
        yield "false_branch", rows, None


def _misnamed(walk: Walk, least: float) -> Iterator[_Stretch]:
    wrong = (walk.found != walk.labels) & ~walk.bare
    # Where a branch is missed, its stub lies inside the vessels that it should have left.
    for rows in walk.cut(wrong):
        wrong[rows] = not (walk.is_sliver(rows) and walk.touches_bare(rows))
    for rows in walk.cut(wrong, walk.labels, walk.found):
        if walk.lengths[rows].sum() >= least:
            yield "wrong_class", rows, None


def _beside_truth(walk: Walk, least: float) -> np.ndarray:
    """Return the points where the prediction runs beside a true vessel, and so is no speck."""
    stretches = walk.pieces(walk.off_centre)
    return walk.points[walk.off_centre & (np.bincount(stretches, walk.lengths)[stretches] >= least)]
