"""Score one case: each class, the merged foreground, and their summary."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tubule.execution.threads import map_threads, thread_count
from tubule.foreground import Foreground
from tubule.geometry import PICTURE, Reorientation
from tubule.metrics.airways import AirwayTree
from tubule.metrics.betti import largest_component as keep_largest
from tubule.metrics.catalogue import METRICS
from tubule.metrics.pairs import Mask, Pair, Rules
from tubule.metrics.protocols import Protocol, choose_protocol
from tubule.metrics.scored_part import Box, ScoredPart, as_pair, check_same_shape
from tubule.selection import Choice
from tubule.volume import Grid, Labels, Volume, as_foreground

FORMAT_VERSION = 2

ERASED_WARNING = (
    "Thinning erased whole components, which clDice then does not see (the default protocol keeps a voxel of "
    "each, but a challenge does not)"
)

_WORTH_THREADS = 100_000  # Foreground voxels; with fewer, threads only wait for each other.

Row = dict[str, float]


@dataclass(frozen=True)
class Scores:
    """The scores of one case: shares as fractions, distances in mm, and counts.

    Attributes
    ----------
    summary : dict of str to float
        The protocol's scores: means over classes, or values of the merged foreground. NaN without any class.
    per_class : dict of int to dict
        Each class's own scores. A class that only one map has is infinitely far, unless the protocol or the
        caller sets a penalty.
    merged : dict of str to float
        The scores that the protocol takes of the merged foreground.
    matched : dict of str to float
        Means over the classes that both maps have.
    missed, spurious : tuple of int
        The classes of the truth alone, and of the prediction alone.
    penalty : float
        The distance in mm that stands for inf in the summary.
    erased : bool
        Whether thinning left a component without a skeleton, as it may under a named protocol.
    protocol : Protocol
        The rules that were applied.
    """

    summary: Row
    per_class: dict[int, Row]
    merged: Row
    matched: Row
    missed: tuple[int, ...]
    spurious: tuple[int, ...]
    penalty: float
    erased: bool
    protocol: Protocol

    def __repr__(self) -> str:
        values = ", ".join(f"{metric}={value:.4g}" for metric, value in self.summary.items())
        return f"<Scores {values}; protocol {self.protocol.name}, {self.protocol.surface} surfaces>"

    def to_json(self) -> dict[str, Any]:
        """Return all fields with the format's version, ready for `tubule.io.write_json`."""
        return {"format_version": FORMAT_VERSION, **vars(self), "protocol": self.protocol.to_json()}


def evaluate(
    truth: Labels,
    prediction: Labels,
    *,
    spacing: ArrayLike | None = None,
    protocol: str | Protocol | None = None,
    metrics: str | Sequence[str] | None = None,
    surface: str | None = None,
    tolerance: float | None = None,
    penalty: float | None = None,
    largest_component: bool | None = None,
    classes: Choice | None = None,
    ignore: int | None = None,
    box: Box | None = None,
    skeleton: Labels | None = None,
    branches: Labels | None = None,
    edges: ArrayLike | None = None,
    threads: int | None = None,
    warn: bool = True,
) -> Scores:
    """Score a predicted label map against the truth.

    By default Dice, HD95 and the Betti-0 error are averaged over the classes in either map, and clDice is
    taken on the merged foreground. Two volumes get the scores that `tubule evaluate` gives their files.

    Parameters
    ----------
    truth, prediction : array_like or Volume
        2D or 3D label maps. A `Volume` brings its spacing and names, and is thinned in the protocol's axis
        order. Arrays must have one shape, and are thinned as given.
    spacing : sequence of float, optional
        Voxel size in mm along each array axis; 1 by default.
    protocol : str or Protocol, optional
        "paper", "topcow", "aortaseg24", "atm22", "atm26_track1" or "atm26_track2".
    metrics : sequence of str, optional
        The scores to compute in place of the protocol's; see `tubule.metrics.METRICS`.
    surface : {"monai", "medpy", "topcow", "surface_distance"}, optional
        The convention for surface distances, in place of the protocol's ("monai" by default).
    tolerance : float, optional
        The tolerance of NSD in mm. Without `metrics`, it adds NSD.
    penalty : float, optional
        The distance in mm of a class that only one map has. By default the volume's diagonal enters means.
    largest_component : bool, optional
        Score only the prediction's largest component, or all of it, whatever the protocol says.
    classes : iterable of int, or str, optional
        Score these classes alone, or groups of them such as `"aorta=1+2,rest"`; see `Selection`. A chosen
        class that neither map has gets a row of NaN.
    ignore : int, optional
        The truth's value for voxels that nobody labelled. They count as background in both maps.
    box : sequence of (start, stop), optional
        Crop both maps to these indices first, as TopCoW does.
    skeleton, branches : array_like, optional
        The truth's centreline and its map of branch ids, for the scores of airway trees. By default they
        are derived as in ATM22.
    edges : (2, E) array_like of int, optional
        Parent and child branches, each as its id minus 1, as ATM26 supplies them.
    threads : int, optional
        Threads over classes; all cores by default. The result does not depend on it.
    warn : bool
        Log a warning if thinning erased a component.

    Returns
    -------
    Scores

    Examples
    --------
    >>> truth = np.zeros((5, 5, 20), int)
    >>> truth[2, 2, :10], truth[2, 2, 10:] = 1, 2
    >>> scores = evaluate(truth, np.minimum(truth, 1), spacing=(1, 1, 0.5))
    >>> round(scores.summary["dice"], 3), scores.summary["cldice"], scores.missed
    (0.333, 1.0, (2,))
    """
    rules = choose_protocol(
        protocol,
        metrics=metrics,
        surface=surface,
        tolerance=tolerance,
        penalty=penalty,
        largest_component=largest_component,
    )
    threads = thread_count(threads)
    true, predicted, own = as_pair(truth, prediction, spacing, threads)
    if not isinstance(truth, Volume) and not isinstance(prediction, Volume):
        rules = replace(rules, axis_order="given")
    part = ScoredPart(true, own, ignore=ignore, classes=classes, box=box, binary=rules.classes == "binary")
    tree = {}
    for name, supplied in (("skeleton", skeleton), ("branches", branches)):
        if supplied is not None:
            check_same_shape(own.shape, labels := as_foreground(supplied), name)
            tree[name] = part.of_tree(Volume(labels, own), (name, "truth"))
    scores = CaseScorer(part.truth, rules, tree, edges).score(part.of(predicted).foreground, threads)
    if warn and scores.erased:
        logging.getLogger("tubule").warning("%s.", ERASED_WARNING)
    if part.selection and rules.classes != "binary":
        chosen = part.selection.resolve((), true.names)[0].values()
        absent = {value: dict.fromkeys(rules.class_metrics, math.nan) for value in chosen}
        scores = replace(scores, per_class=dict(sorted((absent | scores.per_class).items())))
    return scores


def class_means(rows: Iterable[Row], metrics: Iterable[str], penalty: float) -> Row:
    """Average each score over rows, with `penalty` for inf and without NaN."""
    rows = list(rows)
    means = {}
    for metric in metrics:
        values = [penalty if row[metric] == math.inf else row[metric] for row in rows]
        defined = [value for value in values if not math.isnan(value)]
        means[metric] = math.fsum(defined) / len(defined) if defined else math.nan
    return means


class CaseScorer:
    """Score predictions against one truth, whose centrelines and branches are found only once.

    `tree` may hold the truth's "skeleton" and "branches". All maps lie on the truth's grid.
    """

    def __init__(
        self, truth: Volume, protocol: Protocol, tree: Mapping[str, Foreground], edges: Any = None
    ) -> None:
        if protocol.axis_order == "lps" and not truth.grid.has_orientation:
            protocol = replace(protocol, axis_order="given")
        self._protocol = protocol
        self._turn = _thinning_order(truth.grid, protocol.axis_order)
        truth = self._turn.apply(truth)
        self._mask = partial(Mask, keep_components=protocol.keep_components)
        self._whole = self._mask(truth.foreground)
        self._classes = {value: self._mask(own) for value, own in truth.foreground.by_class().items()}
        diagonal = math.hypot(*np.multiply(truth.grid.shape, truth.spacing))
        self._penalty = diagonal if protocol.penalty is None else protocol.penalty
        supplied = {name: self._turn.apply(labels) for name, labels in tree.items()}
        self._rules = Rules(
            truth.spacing,
            AirwayTree(truth.foreground, lambda mask: self._mask(mask).skeleton, **supplied, edges=edges),
            protocol.surface,
            protocol.tolerance,
            protocol.smoothing,
            protocol.cldice_on_tree,
            protocol.truth_is_one_piece,
            protocol.classes == "binary",
        )

    def score(self, prediction: Foreground, threads: int) -> Scores:
        """Return a prediction's scores."""
        protocol, penalty = self._protocol, self._penalty
        true = set(self._classes)
        predicted = set(prediction.classes.tolist())
        present = true if protocol.classes == "truth" else true | predicted
        scored = sorted(value for value in present if value <= (protocol.highest_class or value))
        rows, merged, erased = self._rows(self._turn.apply(prediction), scored, threads)
        summary = class_means(rows.values(), protocol.class_metrics, penalty)
        summary |= class_means([merged], filter(protocol.is_merged, protocol.metrics), penalty)
        in_both = [rows[value] for value in scored if value in true and value in predicted]
        return Scores(
            summary={metric: summary[metric] for metric in protocol.metrics},
            per_class=rows,
            merged=merged,
            matched=class_means(in_both, protocol.class_metrics, penalty),
            missed=tuple(sorted(true - predicted)),
            spurious=tuple(sorted(predicted - true)),
            penalty=penalty,
            erased=erased,
            protocol=protocol,
        )

    def _rows(
        self, prediction: Foreground, classes: list[int], threads: int
    ) -> tuple[dict[int, Row], Row, bool]:
        """Return the row of each class, that of the merged foreground, and whether thinning erased any."""
        of_class, of_merged = self._protocol.class_metrics, self._protocol.merged_metrics
        maps = (prediction, keep_largest(prediction) if self._protocol.largest_component else prediction)
        if not classes and not any(METRICS[metric].needs_tree for metric in of_merged):
            return {}, dict.fromkeys(of_merged, math.nan), False
        if len({*self._classes, *prediction.classes}) == len(classes) == 1:
            row, erased = self._row(self._protocol.metrics, self._whole, *maps)
            own, merged = ({name: row[name] for name in names} for names in (of_class, of_merged))
            return {classes[0]: own}, merged, erased

        nothing = prediction.relabelled(0)
        split = {labels: labels.by_class() for labels in set(maps)}
        tasks = [(of_merged, self._whole, *maps)]
        for value in classes:
            truth = self._classes.get(value) or self._mask(nothing)
            whole, largest = (split[labels].get(value, nothing) for labels in maps)
            tasks.append((of_class, truth, whole, largest))
        threads = threads if self._whole.foreground.count + prediction.count > _WORTH_THREADS else 1
        (merged, *rows), lost = zip(*map_threads(lambda task: self._row(*task), tasks, threads), strict=True)
        return dict(zip(classes, rows, strict=True)), merged, any(lost)

    def _row(
        self, metrics: Sequence[str], truth: Mask, prediction: Foreground, largest: Foreground
    ) -> tuple[Row, bool]:
        """Score two masks. `largest` is the prediction within its largest component."""
        protocol = self._protocol
        whole = Pair(truth, self._mask(prediction), self._rules)
        trimmed = whole if largest is prediction else Pair(truth, self._mask(largest), self._rules)
        row = {}
        for metric in metrics:
            value = float(METRICS[metric].compute(trimmed if metric in protocol.largest_component else whole))
            row[metric] = value if value != math.inf or protocol.penalty is None else protocol.penalty
        return row, bool(truth.erased or whole.prediction.erased or trimmed.prediction.erased)


def _thinning_order(grid: Grid, axis_order: str) -> Reorientation:
    if axis_order == "lps":
        return Reorientation.to_lps(grid)
    reverse = axis_order == "zyx" and grid.header is not PICTURE  # Pages, rows and columns are z, y and x.
    axes = tuple(range(len(grid.shape)))
    return Reorientation(axes[::-1] if reverse else axes)
