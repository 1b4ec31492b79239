"""A skeleton as trees: which vessels are joined, where each tree starts, and what comes before each row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tubule._kernels.lazy import lazy
from tubule.sides import side_pairs
from tubule.skeleton.connections import Connections
from tubule.skeleton.parting import Kind, Parting, kind_of
from tubule.skeleton.roots import Rooting

_OF_CLASS, _OF_ALL, _BRANCHING = 1 / 3, 0.08, 3
"""A class is a tree of its own, and no branch of another such, if its own roots feed these shares and tips."""

_FRAGMENT = 0.25
"""A piece of a chosen class with less than this share of the largest one's rows is a stray, and gets no root."""

_TOO_DEAR = 3.0
"""A chosen class starts at a tip of its own unless the tree is this many times surer against that than a doubt."""


class Choice(NamedTuple):
    """The rows at which the user starts a tree, and the classes at whose proximal end."""

    rows: tuple[int, ...] = ()
    classes: tuple[int, ...] = ()


class Found(NamedTuple):
    """What the shape alone says."""

    rooting: Rooting
    idle: np.ndarray
    """Flags the rows that only led to a touch or a crossing, and belong to no vessel."""
    touches: np.ndarray
    """Flags the edges of the whole graph at which two strangers touch."""


@dataclass(frozen=True, eq=False)
class Trees:
    """The trees of the graph of a `parting`. Its classes have these `names`."""

    parting: Parting
    names: Mapping[int, str]
    choice: Choice

    @lazy
    def _classes(self) -> tuple[np.ndarray, np.ndarray]:
        """The values of the classes, and each row's place among them."""
        return np.unique(self.parting.graph.labels.astype(np.int64), return_inverse=True)

    def _rooted(self, touches: np.ndarray, favoured: np.ndarray) -> Found:
        graph, idle = self.parting.without(touches)
        hidden = (graph.degrees == 1) & (self.parting.graph.degrees > 1)
        rooting = Rooting(graph, self.parting.places, self.parting.voxel_size, favoured, hidden)
        return Found(rooting, idle, touches)

    @lazy
    def found(self) -> Found:
        """A first choice of roots shows which classes are strangers or twins, and a second heeds that."""
        graph, (values, classes) = self.parting.graph, self._classes
        one, other = classes[graph.edges].T
        kinds = np.array([kind_of(self.names.get(value, "")) for value in values.tolist()], int)
        first = self._rooted(_are_unlike(kinds[one], kinds[other]), np.zeros(len(classes), bool))
        if (one == other).all() or not len(first.rooting.graph.edges):
            return first

        sources = np.full(len(classes), -1)
        sources[first.rooting.basins[first.rooting.roots]] = classes[first.rooting.roots]
        sources = sources[first.rooting.basins]  # The class of each row's root.
        heads = _commonest(sources, classes)
        kinds = np.where((kinds == Kind.UNKNOWN) & (heads >= 0), kinds[heads], kinds)
        apart = self._are_trees(sources == classes) | self.parting.are_woven(values)
        touches = _are_unlike(kinds[one], kinds[other]) | (apart[one] & apart[other] & (one != other))

        # Shape cannot tell two vertebral arteries that join from a fork. But if one feeds a tree, so does its twin.
        is_feeder = 2 * np.bincount(classes) < np.bincount(sources + 1, minlength=len(values) + 1)[1:]
        feeders = set(values[is_feeder & (heads == np.arange(len(values)))].tolist())
        twins = {value for pair in side_pairs(self.names) if feeders.intersection(pair) for value in pair}
        favoured = np.isin(graph.labels, list(twins - feeders)) & (graph.degrees == 1)
        return (
            self._rooted(touches, favoured) if favoured.any() or (touches != first.touches).any() else first
        )

    def _are_trees(self, is_self_fed: np.ndarray) -> np.ndarray:
        """Flag the classes of which a large, branching part is fed from a root in that class."""
        classes = self._classes[1]
        is_tip = self.parting.graph.degrees == 1
        sizes = np.bincount(classes, is_self_fed)
        tips = np.bincount(classes, is_self_fed & is_tip)
        is_large = sizes > np.maximum(_OF_CLASS * np.bincount(classes), _OF_ALL * len(classes))
        return is_large & (tips >= _BRANCHING)

    @property
    def parted(self) -> Connections:
        """The graph without touches and crossings."""
        return self.found.rooting.graph

    @property
    def basins(self) -> np.ndarray:
        """A number for each row, shared by those that one of the likeliest roots feeds."""
        return self.found.rooting.basins if len(self.parted.edges) else self.parted.components

    @lazy
    def likeliest(self) -> tuple[np.ndarray, np.ndarray]:
        """The roots that the shape suggests, and which of them are guessed. A lone row is its own root."""
        rooting = self.found.rooting
        lone = np.flatnonzero((self.parted.degrees == 0) & ~self.found.idle)
        if not len(self.parted.edges):
            return lone, np.ones(len(lone), bool)
        return np.append(rooting.roots, lone), np.append(rooting.guessed, np.ones(len(lone), bool))

    def with_choice(self, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the roots and which are guessed. Vessels that are joined to a chosen root have no other.

        `costs` are those of the ways from the likeliest roots.
        """
        chosen = dict.fromkeys(self.choice.rows, False)
        for value in self.choice.classes:
            chosen = dict(self._proximal_ends(value, costs)) | chosen
        (roots, guessed), components = self.likeliest, self.parted.components
        kept = ~np.isin(components[roots], components[list(chosen)])
        return np.append(list(chosen), roots[kept]).astype(int), np.append(
            list(chosen.values()), guessed[kept]
        ) > 0

    def _proximal_ends(self, value: int, costs: np.ndarray) -> list[tuple[int, bool]]:
        """Return the start of a class in each component, and whether another of its tips would do as well."""
        parted, ends = self.parted, []
        rows = np.flatnonzero((parted.labels == value) & (parted.degrees > 0))
        components, sizes = np.unique(parted.components[rows], return_counts=True)
        for component in components[sizes >= _FRAGMENT * sizes.max(initial=0)]:
            own = rows[parted.components[rows] == component]
            tips = own[parted.degrees[own] == 1]
            surcharges = self.found.rooting.surcharges(tips)
            entry = own[costs[own].argmin()]
            is_inner = costs[entry] == 0 and parted.degrees[entry] > 1
            if is_inner or surcharges.min(initial=np.inf) > _TOO_DEAR:
                ends.append((int(entry), False))
            else:
                rivals = np.count_nonzero(surcharges < max(surcharges.min(), 0) + 1) - 1
                ends.append((int(tips[surcharges.argmin()]), bool(rivals > 0)))
        return ends


def _are_unlike(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (one != other) & (one != Kind.UNKNOWN) & (other != Kind.UNKNOWN)


def _commonest(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the value that most members of each group have. Groups count from 0, and values from -1."""
    pairs, counts = np.unique(groups * (values.max() + 2) + values + 1, return_counts=True)
    group, value = np.divmod(pairs[np.argsort(counts, kind="stable")], values.max() + 2)
    commonest = np.empty(groups.max() + 1, int)
    commonest[group] = value - 1  # The largest share is written last, and stays.
    return commonest
