"""What labelled cases say about each class: where it lies, what it touches, and how many pieces it has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tubule.foreground import Foreground
from tubule.refining.pieces import Pieces
from tubule.refining.symmetry import SIDED, find_partners
from tubule.refining.tree import Tree

_LEAST_DEVIATION = 0.1
"""A few cases may agree by chance, so each middle varies by at least this share of the anatomy's size."""


@dataclass(frozen=True, eq=False)
class CaseAnatomy:
    """One labelled case. Each array has a row for the background and then one for each class."""

    spread: np.ndarray
    lengths: np.ndarray
    places: np.ndarray
    widths: np.ndarray
    pieces: np.ndarray
    smallest: np.ndarray
    contacts: np.ndarray

    @classmethod
    def of(cls, labels: Foreground, voxel: float, tree: Tree, shares: np.ndarray) -> "CaseAnatomy":
        """Measure labels with voxels of a given volume, whose tree has (N, 1 + classes) shares of each."""
        pieces, width = Pieces(labels), shares.shape[1]
        contacts = np.zeros((width, width), bool)
        smallest = np.full(width, np.inf)
        contacts[tuple(pieces.classes[pieces.contacts[0]].T)] = True
        np.minimum.at(smallest, pieces.classes, pieces.sizes * voxel)
        lengths, places, widths = class_means(tree, shares)
        return cls(
            tree.spread,
            lengths,
            places,
            widths,
            np.bincount(pieces.classes, minlength=width),
            smallest,
            contacts,
        )


def class_means(tree: Tree, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each class's length, its middle from the tree's centre, and the logarithm of its radius."""
    weights = shares.T * tree.lengths
    lengths = weights.sum(axis=1)
    means = weights @ np.column_stack([tree.points - tree.centre, np.log(tree.radii)])
    means /= np.where(lengths > 0, lengths, 1)[:, None]
    return lengths, means[:, :-1], means[:, -1]


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The cases' facts in summary, again with a row for the background and one for each class.

    Attributes
    ----------
    spreads : (2, ndim)
        The least and the greatest deviation of a case's centreline along each world axis, in mm.
    presence : (C,)
        The share of the cases that have each class.
    log_lengths : (2, C)
        The mean and the deviation of the logarithm of its length.
    places : (2, C, ndim)
        The mean and the deviation of its middle, in mm from the tree's centre.
    log_radii : (C,)
    pieces : (3, C)
        The median, the mean and the 95th percentile of its number of pieces.
    smallest : (C,)
        The volume of its smallest piece, in the tenth of the cases where that is least.
    contacts : (C, C)
        Of the cases that have the rarer of two classes, the share in which they touch.
    partners : (C,)
        What each class is in a mirror. All are themselves if the anatomy has no left and right.
    """

    spreads: np.ndarray
    presence: np.ndarray
    log_lengths: np.ndarray
    places: np.ndarray
    log_radii: np.ndarray
    pieces: np.ndarray
    smallest: np.ndarray
    contacts: np.ndarray
    partners: np.ndarray

    @classmethod
    def of(cls, cases: Sequence[CaseAnatomy], named: Sequence[tuple[int, int]] = ()) -> "Anatomy":
        """Summarise some cases. A left and a right class, `named` so or not, pool their contacts."""
        spreads, lengths, places, widths, pieces, smallest, contacts = (
            np.array([getattr(case, name) for case in cases]) for name in CaseAnatomy.__dataclass_fields__
        )
        present, size = pieces > 0, _size(spreads)

        def each(values: np.ndarray, *summaries: object) -> np.ndarray:
            columns = [
                values[has, index] if has.any() else np.ones_like(values[:1, 0])
                for index, has in enumerate(present.T)
            ]
            return np.array([[summary(column, axis=0) for column in columns] for summary in summaries])  # type: ignore[operator]

        log_lengths = each(np.log(lengths + 0.01 * size), np.mean, np.std)
        middles = each(places, np.mean, np.std)
        log_radii = each(widths, np.mean)[0]
        counts, touches = present.sum(axis=0), contacts.sum(axis=0)
        partners = find_partners(
            places / size, log_radii, log_lengths[0], present, touches / counts.clip(1)[:, None], named
        )
        counts = counts + counts[partners]
        touches = touches + touches[partners][:, partners]
        return cls(
            np.array([spreads.min(axis=0), spreads.max(axis=0)]),
            counts / (2 * len(cases)),
            log_lengths,
            middles,
            log_radii,
            each(pieces, np.median, np.mean, lambda column, axis: np.percentile(column, 95, method="higher")),
            each(smallest, lambda column, axis: np.percentile(column, 10))[0],
            (touches / np.minimum.outer(counts, counts).clip(1)).clip(max=1),
            partners,
        )

    @property
    def size(self) -> float:
        """The mm that all lengths of the namer are measured in."""
        return _size(self.spreads)

    @property
    def median_pieces(self) -> np.ndarray:
        """Each class's usual number of pieces."""
        return self.pieces[0]

    @property
    def mean_pieces(self) -> np.ndarray:
        """Their mean."""
        return self.pieces[1]

    @property
    def most_pieces(self) -> np.ndarray:
        """The number that 95% of the cases stay within."""
        return self.pieces[2]

    @property
    def is_symmetric(self) -> bool:
        """Whether a mirror image is a case of this anatomy too."""
        return bool((self.partners != np.arange(len(self.partners))).any())

    @property
    def unpaired(self) -> np.ndarray:
        """Flag the classes of one side that have no partner, though the anatomy has a left and a right."""
        sided = np.abs(self.places[0, :, 0]) > SIDED * self.size
        return (
            sided & (self.partners == np.arange(len(self.partners))) & (self.presence > 0) & self.is_symmetric
        )

    def distances(self, places: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return how many deviations each place lies from its class's usual middle."""
        middles, deviations = self.places[:, classes]
        return np.linalg.norm((places - middles) / np.hypot(deviations, _LEAST_DEVIATION * self.size), axis=1)


def _size(spreads: np.ndarray) -> float:
    return float(np.linalg.norm(spreads.min(axis=0) + spreads.max(axis=0)) / 2)
