"""Whole vessels, and the lines that they lie on.

A line follows the natural continuation from branch to branch, also into another class and across a gap.
A vessel is a stretch of a line in one class.
"""

from typing import NamedTuple

import numpy as np

from tubule._kernels.graphs import cut_into_chains
from tubule.measuring._kernels.mouths import Track, share_mouths
from tubule.measuring.continuation import Pairing, pair_arms
from tubule.measuring.courses import counting
from tubule.measuring.groups import least_rows
from tubule.measuring.legs import Legs
from tubule.skeleton import Skeleton
from tubule.skeleton.topology import Topology

_PASSING_RADII, _PASSING_VOXELS = 2.5, 2.0
"""A line only passes through a class that it is in for no longer than this, if it leaves or returns to its own."""


class Lines(NamedTuple):
    """The lines of a skeleton. Legs, lines and vessels count from 0.

    Attributes
    ----------
    entries, sizes : (N,) int
        The arm by which each leg is entered, in order along the lines, and its number of points.
    line, vessel, is_aside : (N,)
        Of each leg. One that is aside is part of its vessel's lumen, but not of its course: a sac, or the way
        from the axis to the mouth of another class.
    classes, parents : (V,) int
        Of each vessel. Its parent is the one that it starts on or continues, or -1.
    track, rows
        The legs' points in that order, and their rows in the skeleton.
    ends, joints : (L, 2) int
        The arms at each line's start and end, and the points of the lines that they lie on, or -1.
    owners, radii, in_mouth, domes, is_sac
        See `share_mouths`.
    """

    legs: Legs
    pairing: Pairing
    entries: np.ndarray
    sizes: np.ndarray
    line: np.ndarray
    vessel: np.ndarray
    is_aside: np.ndarray
    classes: np.ndarray
    parents: np.ndarray
    track: Track
    rows: np.ndarray
    ends: np.ndarray
    joints: np.ndarray
    owners: np.ndarray
    radii: np.ndarray
    in_mouth: np.ndarray
    domes: np.ndarray
    is_sac: np.ndarray

    @property
    def vessel_of_branch(self) -> np.ndarray:
        """(B,) the vessel of each branch's bulkiest leg."""
        legs = self.legs
        return self.vessel[least_rows(legs.branch, -_bulks(legs), len(legs.courses.lengths))]


def vessel_numbers(skeleton: Skeleton) -> np.ndarray:
    """Return the vessel of each of `skeleton.branches()`, counted from 1 as in the tables of `measure`."""
    return follow(skeleton.topology).vessel_of_branch + 1


def follow(topology: Topology) -> Lines:
    """Join the branches into lines and vessels."""
    legs = Legs.of(topology)
    spacing = topology.centreline.cutter.grid.spacing
    pairing = pair_arms(topology, legs)
    entries, counts = _chains(pairing.partners, _bulks(legs))
    order = entries // 2
    line_of_entry = np.arange(len(counts)).repeat(counts)
    first_entries = counts.cumsum() - counts
    last_entries = counts.cumsum() - 1
    sizes = abs(legs.ends[entries ^ 1] - legs.ends[entries]) + 1
    rows = legs.rows[
        legs.ends[entries].repeat(sizes) + np.where(entries % 2, -1, 1).repeat(sizes) * counting(sizes)
    ]
    line = np.empty(len(order), int)
    points = np.empty(len(legs.ends), int)
    line[order], points[entries], points[entries ^ 1] = (
        line_of_entry,
        sizes.cumsum() - sizes,
        sizes.cumsum() - 1,
    )
    ends = np.column_stack([entries[first_entries], entries[last_entries] ^ 1])
    hosts = _hosts(legs.nodes, pairing)[ends]
    hosts[line[hosts // 2] == np.arange(len(ends))[:, None]] = -1
    joints = np.where(hosts >= 0, points[hosts], -1)

    classes, host_of_leg = _own_classes(legs, order, line_of_entry, hosts, max(spacing))
    track = Track(
        topology.places[rows],
        topology.radii[rows].astype(float),
        topology.labels[rows].astype(np.int64),
        classes[order].repeat(sizes),
        line_of_entry.repeat(sizes),
        points[ends[:, 0]],
        points[ends[:, 1]],
    )
    calibres = pairing.arms.calibres[ends]
    at_tip = pairing.at_tip[ends]
    owners, radii, in_mouth, domes, is_sac, is_stump = share_mouths(
        track, joints, calibres, at_tip, float(np.mean(spacing)), min(spacing)
    )
    # A sac or a stump is a part of the vessel that it sits on, unless it has a class of its own.
    sac_hosts = np.where(is_sac | is_stump, hosts.max(axis=1, initial=-1) // 2, -1)[line]
    host_of_leg = np.where((sac_hosts >= 0) & (classes[sac_hosts] == classes), sac_hosts, host_of_leg)
    is_aside = (host_of_leg >= 0) & (host_of_leg[host_of_leg] < 0)

    stretch = np.empty(len(order), int)
    stretch[order] = _starts(line_of_entry, classes[order]).cumsum()
    _, first_legs, vessel = np.unique(
        np.where(is_aside, stretch[host_of_leg], stretch), return_index=True, return_inverse=True
    )
    vessel = np.argsort(np.argsort(first_legs))[vessel]
    course = order[~is_aside[order]]
    starts = np.flatnonzero(_starts(vessel[course]))
    firsts = course[starts]
    before = np.where(_starts(line[course])[starts], hosts[line[firsts], 0] // 2, course[starts - 1])
    vessel_classes, parents = np.empty((2, len(first_legs)), np.int64)
    vessel_classes[vessel[firsts]] = classes[firsts]
    parents[vessel[firsts]] = np.where(before >= 0, vessel[before], -1)
    return Lines(
        legs,
        pairing,
        entries,
        sizes,
        line,
        vessel,
        is_aside,
        vessel_classes,
        parents,
        track,
        rows,
        ends,
        joints,
        owners,
        radii,
        in_mouth,
        domes,
        is_sac,
    )


def _bulks(legs: Legs) -> np.ndarray:
    volumes = (legs.courses.steps * legs.radii**2).cumsum()
    return volumes[legs.ends[1::2]] - volumes[legs.ends[::2]]


def _starts(*columns: np.ndarray) -> np.ndarray:
    """Flag the first row, and each one that differs from the row before in some column."""
    return np.any([np.diff(column, prepend=column[:1] - 1) != 0 for column in columns], axis=0)


def _own_classes(
    legs: Legs, order: np.ndarray, line: np.ndarray, hosts: np.ndarray, voxel: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each leg's class, passing over those that a line only passes through.

    Also return, for the legs that are still inside the class that their line leaves, a leg of that; else -1.
    """
    is_start = _starts(line, legs.classes[order])
    starts = np.flatnonzero(is_start)
    stretch = is_start.cumsum() - 1
    classes = legs.classes[order[starts]]
    line = line[starts]
    radii = np.zeros(len(starts))
    np.maximum.at(radii, stretch, legs.radii[legs.ends].reshape(-1, 2).max(axis=1)[order])
    is_short = np.bincount(stretch, legs.lengths[order]) < _PASSING_RADII * radii + _PASSING_VOXELS * voxel
    has_before = ~_starts(line)
    has_after = np.roll(has_before, -1)
    before = np.roll(classes, 1)
    after = np.roll(classes, -1)
    host = np.where(has_before, hosts[line, 1], hosts[line, 0]) // 2
    in_host = is_short & (has_before != has_after) & (host >= 0) & (legs.classes[host] == classes)
    in_host &= ~np.where(has_before, np.roll(in_host, 1), np.roll(in_host, -1))
    is_crossed = (
        is_short & has_before & has_after & (before == after) & ~np.roll(in_host, 1) & ~np.roll(in_host, -1)
    )
    is_crossed &= ~np.roll(is_crossed, 1)
    own, host_of_leg = np.empty((2, len(order)), np.int64)
    own[order] = np.where(in_host | is_crossed, np.where(has_before, before, after), classes)[stretch]
    host_of_leg[order] = np.where(in_host, host, -1)[stretch]
    return own, host_of_leg


def _chains(partners: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the arms that enter the legs, line after line, and their counts. Most weight runs forwards."""
    arms = np.arange(len(partners))
    edges = np.concatenate([arms.reshape(-1, 2), np.column_stack([arms, partners])[partners > arms]])
    bounds, nodes, through = cut_into_chains(edges.astype(np.int32), np.zeros(len(arms), bool))
    exits = np.flatnonzero((through >= 0) & (through < len(weights)))
    entries = nodes[exits - 1].astype(int)
    chain = np.searchsorted(bounds, exits, side="right") - 1
    against = np.where(entries % 2, 1, -1) * weights[entries // 2]
    is_turned = (np.bincount(chain, against) > 0)[chain]
    order = np.lexsort([np.where(is_turned, -exits, exits), chain])
    return (entries ^ is_turned)[order], np.bincount(chain)


def _hosts(nodes: np.ndarray, pairing: Pairing) -> np.ndarray:
    """Return for each arm the main arm of its node: the thickest that runs on through it, or else of all."""
    best_first = np.lexsort([-pairing.arms.calibres, pairing.partners < 0])
    return best_first[np.unique(nodes[best_first], return_index=True)[1]][nodes]
