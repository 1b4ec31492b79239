"""Whole vessels, and the lines that they lie on.

A line follows the natural continuation from branch to branch, also into another class and across a gap.
A vessel is a stretch of a line in one class.
"""

from typing import NamedTuple

import numpy as np

from tubule._kernels.graphs import cut_into_chains
from tubule.measuring._kernels.mouths import Track, share_mouths
from tubule.measuring.continuation import Pairing, pair_arms
from tubule.skeleton import Skeleton
from tubule.skeleton.topology import Topology


class Lines(NamedTuple):
    """The lines of a skeleton. Branches, lines and vessels count from 0.

    Attributes
    ----------
    entries : (B,) int
        The arm by which each branch is entered, in order along the lines.
    line, vessel : (B,) int
        Of each branch.
    track, rows
        The branches' points in that order, and their rows in the skeleton.
    ends, joints : (L, 2) int
        The arms at each line's start and end, and the points of the lines that they lie on, or -1.
    owners, radii, domes, is_sac
        See `share_mouths`.
    """

    pairing: Pairing
    entries: np.ndarray
    line: np.ndarray
    vessel: np.ndarray
    track: Track
    rows: np.ndarray
    ends: np.ndarray
    joints: np.ndarray
    owners: np.ndarray
    radii: np.ndarray
    domes: np.ndarray
    is_sac: np.ndarray


def vessel_numbers(skeleton: Skeleton) -> np.ndarray:
    """Return the vessel of each of `skeleton.branches()`, counted from 1 as in the tables of `measure`."""
    return follow(skeleton.topology).vessel + 1


def follow(topology: Topology) -> Lines:
    """Join the branches into lines and vessels."""
    pairing, branches = pair_arms(topology), topology.branches
    entries, counts = _chains(
        pairing.partners, np.array([one.length * one.mean_radius**2 for one in branches])
    )
    order, line_of_entry = entries // 2, np.arange(len(counts)).repeat(counts)
    parts = [branches[arm // 2].rows[:: -1 if arm % 2 else 1] for arm in entries.tolist()]
    rows, sizes = np.concatenate([np.zeros(0, int), *parts]), np.array([len(part) for part in parts], int)
    classes = np.array([branch.label for branch in branches], np.int64)[order]
    points = np.empty(2 * len(branches), int)
    points[entries], points[entries ^ 1] = sizes.cumsum() - sizes, sizes.cumsum() - 1
    ends = np.column_stack([entries[counts.cumsum() - counts], entries[counts.cumsum() - 1] ^ 1])
    track = Track(
        topology.places[rows],
        topology.radii[rows].astype(float),
        topology.labels[rows].astype(np.int64),
        classes.repeat(sizes),
        line_of_entry.repeat(sizes),
        points[ends[:, 0]],
        points[ends[:, 1]],
    )
    hosts = _hosts(pairing)[ends]
    joints = np.where(track.line[points[hosts]] == np.arange(len(ends))[:, None], -1, points[hosts])
    spacing = topology.centreline.cutter.grid.spacing
    mouths = share_mouths(
        track,
        joints,
        pairing.arms.calibres[ends],
        pairing.at_tip[ends],
        float(np.mean(spacing)),
        min(spacing),
    )

    line, stretch = np.empty((2, len(branches)), int)
    line[order] = line_of_entry
    stretch[order] = ((np.diff(line_of_entry, prepend=-1) != 0) | (np.diff(classes, prepend=0) != 0)).cumsum()
    # A sac is a part of the vessel that it sits on, unless it has a class of its own.
    is_sac = mouths[-1]
    for sac, end in np.argwhere((joints >= 0) & is_sac[:, None]).tolist():
        if track.classes[joints[sac, end]] == track.classes[points[ends[sac, end]]]:
            stretch[stretch == stretch[ends[sac, end] // 2]] = stretch[hosts[sac, end] // 2]
    _, first_branches, vessel = np.unique(stretch, return_index=True, return_inverse=True)
    vessel = np.argsort(np.argsort(first_branches))[vessel]
    return Lines(pairing, entries, line, vessel, track, rows, ends, joints, *mouths)


def _chains(partners: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the arms that enter the branches, line after line, and their counts. Most weight runs forwards."""
    arms = np.arange(len(partners))
    edges = np.concatenate([arms.reshape(-1, 2), np.column_stack([arms, partners])[partners > arms]])
    bounds, nodes, through = cut_into_chains(edges.astype(np.int32), np.zeros(len(arms), bool))
    exits = np.flatnonzero((through >= 0) & (through < len(weights)))
    entries, chain = nodes[exits - 1].astype(int), np.searchsorted(bounds, exits, side="right") - 1
    against = np.where(entries % 2, 1, -1) * weights[entries // 2]
    is_turned = (np.bincount(chain, against) > 0)[chain]
    order = np.lexsort([np.where(is_turned, -exits, exits), chain])
    return (entries ^ is_turned)[order], np.bincount(chain)


def _hosts(pairing: Pairing) -> np.ndarray:
    """Return for each arm the main arm of its node: the thickest that runs on through it, or else of all."""
    best_first = np.lexsort([-pairing.arms.calibres, pairing.arms.is_stub, pairing.partners < 0])
    return best_first[np.unique(pairing.nodes[best_first], return_index=True)[1]][pairing.nodes]
