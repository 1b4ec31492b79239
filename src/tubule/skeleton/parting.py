"""Undo the places where two vessels share voxels but no blood: touches, and in a projection crossings."""

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from tubule._kernels.lazy import lazy
from tubule.skeleton.centreline import lengths_of
from tubule.skeleton.connections import Connections
from tubule.skeleton.overpasses import Crossings

_STUB_RADII = 2.0
"""A touch within this many radii and a voxel of a junction lies in the wall of that junction's vessel."""

_WOVEN, _WIDESPREAD = 3, 0.2
"""A class with so many crossings, and this share of all rows, is a tree of its own."""

_VEIN = re.compile(
    r"(?i:vein|venous|venul|\bvena|sinus(?! of))|\b([A-Z]{1,3}Vs?|[IS]VC|VoG|StS|[SI]SS|BVR)\b"
)
_ARTERY = re.compile(r"(?i:arter|aort|carotid)|\b([A-Z]{1,4}A|([AMP][1-4])+|[AP]com)\b")


class Kind(IntEnum):
    """What a class's name says that it is."""

    UNKNOWN = 0
    ARTERY = 1
    VEIN = 2


def kind_of(name: str) -> Kind:
    """Tell an artery from a vein by its name.

    >>> [kind_of(name).name for name in ("L-ICA", "portal_vein", "ICVs", "trachea", "arteriovenous")]
    ['ARTERY', 'VEIN', 'VEIN', 'UNKNOWN', 'UNKNOWN']
    """
    is_artery, is_vein = (bool(words.search(name.replace("_", " "))) for words in (_ARTERY, _VEIN))
    if is_artery == is_vein:
        return Kind.UNKNOWN
    return Kind.ARTERY if is_artery else Kind.VEIN


@dataclass(frozen=True, eq=False)
class Parting:
    """Parts the vessels of a `graph` whose rows lie at `places`. Only a `planar` one has crossings."""

    graph: Connections
    places: np.ndarray
    voxel_size: float
    planar: bool

    def without(self, touches: np.ndarray) -> tuple[Connections, np.ndarray]:
        """Return the graph without its crossings and the flagged edges, and flag the rows that this leaves idle.

        Those led from a vessel's axis to its wall, where the other one touched it.
        """
        graph = self.graph
        dropped = touches.copy()
        jumps = self.graph.edges[:0]
        if self._crossings:
            crossing = graph.among(self._crossings.stubs)
            jumps = self._crossings.jumps
            dropped, touches = dropped | crossing, touches & ~crossing
        if touches.any():
            dropped[self._stubs(touches)] = True
        if not dropped.any():
            return graph, np.zeros(len(graph.radii), bool)
        parted = Connections(np.concatenate([graph.edges[~dropped], jumps]), graph.radii, graph.labels)
        fed = np.bincount(graph.components, parted.degrees) > 0
        return parted, (parted.degrees == 0) & fed[graph.components]

    def _stubs(self, touches: np.ndarray) -> np.ndarray:
        """Return the edges that lead from a junction to a touch in its own vessel's wall."""
        graph, stubs = self.graph, [np.zeros(0, int)]
        bounds, rows, through = graph.chains([])
        touched = np.flatnonzero(touches[through] & (through >= 0))
        chains = np.searchsorted(bounds, touched, side="right") - 1
        for at, first, last in zip(touched, bounds[chains], bounds[chains + 1] - 1, strict=True):
            for end, edges in ((first, through[first + 1 : at]), (last, through[at + 1 : last + 1])):
                reach = _STUB_RADII * graph.radii[rows[end]] + self.voxel_size
                if graph.degrees[rows[end]] > 2 and lengths_of(graph.edges[edges], self.places).sum() < reach:
                    stubs.append(edges)
        return np.concatenate(stubs)

    @lazy
    def _crossings(self) -> Crossings | None:
        graph = self.graph
        has_borders = np.not_equal(*graph.labels[graph.edges].T).any()
        return Crossings(graph, self.places, self.voxel_size) if self.planar and has_borders else None

    def are_woven(self, values: np.ndarray) -> np.ndarray:
        """Flag the classes that run all over a picture and often cross others, as arteries and veins do."""
        counts = self._crossings.counts if self._crossings else {}
        shares = np.array([(self.graph.labels == value).mean() for value in values.tolist()])
        return np.array([counts.get(value, 0) >= _WOVEN for value in values.tolist()]) & (
            shares > _WIDESPREAD
        )
