"""Passes over a forest whose nodes are numbered from the tips inwards, so each parent follows its children."""

import heapq

import numpy as np

from tubule._kernels.components import unite
from tubule._kernels.jit import kernel


@kernel
def peel(edges: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Span a graph by its earliest edges, and root each tree at its centre of mass.

    Return the nodes in their new order, and the new number of each one's parent; a root has -1.
    """
    count = len(masses)
    sets = np.arange(count, dtype=np.int32)
    degrees = np.zeros(count, np.int64)
    around = np.zeros(count, np.int64)
    for edge in range(len(edges)):
        one, other = edges[edge, 0], edges[edge, 1]
        if unite(sets, one, other):
            degrees[one] += 1
            degrees[other] += 1
            around[one] += other  # Once a node has one neighbour left, this sum is that one.
            around[other] += one
    carried = masses.copy()
    tips = [(carried[node], node) for node in range(count) if degrees[node] <= 1]
    heapq.heapify(tips)
    order, places = np.empty(count, np.int64), np.empty(count, np.int64)
    for place in range(count):
        node = heapq.heappop(tips)[1]
        order[place], places[node] = node, place
        if degrees[node]:
            parent = around[node]
            around[parent] -= node
            degrees[parent] -= 1
            carried[parent] += carried[node]
            if degrees[parent] == 1:
                heapq.heappush(tips, (carried[parent], parent))
    parents = np.full(count, -1)
    for place in range(count):
        if degrees[order[place]]:
            parents[place] = places[around[order[place]]]
    return order, parents


@kernel
def sum_both_ways(
    parents: np.ndarray, decays: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum rows of values over each node's own subtree, and over the rest of its tree, fading at each edge."""
    outward, inward = values.copy(), np.zeros_like(values)
    for node in range(len(parents)):
        parent, decay = parents[node], decays[node]
        if parent >= 0:
            for column in range(values.shape[1]):
                outward[parent, column] += decay * outward[node, column]
    for node in range(len(parents) - 1, -1, -1):
        parent, decay = parents[node], decays[node]
        if parent >= 0:
            for column in range(values.shape[1]):
                others = inward[parent, column] + outward[parent, column] - decay * outward[node, column]
                inward[node, column] = decay * others
    return outward, inward


@kernel
def landmarks(
    parents: np.ndarray, steps: np.ndarray, masses: np.ndarray, twig: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return four nodes for each node, and the way to each: the next fork inwards and outwards, and the origin
    and the tip of its vessel, which runs on into the heavier side at each fork. A `twig` makes no fork."""
    count = len(parents)
    carried, reach, heavier = masses.copy(), np.zeros(count), np.full(count, -1)
    sides = np.zeros(count, np.int64)
    nodes, ways = np.empty((count, 4), np.int64), np.zeros((count, 4))
    for node in range(count):
        nodes[node] = node
        child = heavier[node]
        if child >= 0:
            nodes[node, 3], ways[node, 3] = nodes[child, 3], ways[child, 3] + steps[child]
            if sides[node] < 2:
                nodes[node, 1], ways[node, 1] = nodes[child, 1], ways[child, 1] + steps[child]
        parent = parents[node]
        if parent >= 0:
            carried[parent] += carried[node]
            reach[parent] = max(reach[parent], reach[node] + steps[node])
            sides[parent] += reach[node] > twig
            if heavier[parent] < 0 or carried[node] > carried[heavier[parent]]:
                heavier[parent] = node
    for node in range(count - 1, -1, -1):
        parent = parents[node]
        if parent >= 0:
            for column, begins in ((0, sides[parent] >= 2), (2, heavier[parent] != node)):
                nodes[node, column] = parent if begins else nodes[parent, column]
                ways[node, column] = steps[node] + (0.0 if begins else ways[parent, column])
    return nodes, ways


@kernel
def density_around(cells: np.ndarray, weights: np.ndarray, rows: np.ndarray, depth: int) -> np.ndarray:
    """Spread weights over a grid, and read it at some of their places and one cell away in each direction.

    `cells` holds (N, 3) positions of at least 1, and `depth` is 1 for a plane and 3 for a volume.
    """
    grid = np.zeros(
        (int(cells[:, 0].max()) + 3, int(cells[:, 1].max()) + 3, int(cells[:, 2].max()) + 3), np.float32
    )
    found = np.zeros((len(rows), 9 * depth), np.float32)
    first = (3 - depth) // 2 - 1
    for turn in range(len(cells) + len(rows)):
        row = turn - len(cells)
        node = turn if row < 0 else rows[row]
        for corner in range(8 if depth == 3 else 4):
            di, dj, dk = corner >> 2, corner >> 1 & 1, corner & 1
            i, j, k = int(cells[node, 0]) + di, int(cells[node, 1]) + dj, int(cells[node, 2]) + dk
            share = (
                (1 - abs(cells[node, 0] - i)) * (1 - abs(cells[node, 1] - j)) * (1 - abs(cells[node, 2] - k))
            )
            if row < 0:
                grid[i, j, k] += share * weights[node]
                continue
            for a in range(depth):
                for b in range(3):
                    for c in range(3):
                        found[row, 9 * a + 3 * b + c] += share * grid[i + a + first, j + b - 1, k + c - 1]
    return found


@kernel
def best_names(
    parents: np.ndarray,
    costs: np.ndarray,
    factors: np.ndarray,
    pairs: np.ndarray,
    prices: np.ndarray,
    worst: float,
) -> np.ndarray:
    """Choose the names of all nodes at once, for the least sum of their (N, C) costs and those of changes.

    A change costs its price if it is a row of `pairs` and else `worst`, times the child's factor.
    """
    count, names = costs.shape
    totals, choices, offers = costs.copy(), np.empty((count, names), np.uint8), np.empty(names)
    for node in range(count):
        if parents[node] < 0:
            continue
        own, choice, factor = totals[node], choices[node], factors[node]
        cheapest = own.argmin()
        anything = own[cheapest] + factor * worst
        for name in range(names):
            offers[name], choice[name] = (own[name], name) if own[name] <= anything else (anything, cheapest)
        for pair in range(len(pairs)):
            name, offer = pairs[pair, 0], own[pairs[pair, 1]] + factor * prices[pair]
            if offer < offers[name]:
                offers[name], choice[name] = offer, pairs[pair, 1]
        for name in range(names):
            totals[parents[node], name] += offers[name]
    chosen = np.empty(count, np.int64)
    for node in range(count - 1, -1, -1):
        chosen[node] = totals[node].argmin() if parents[node] < 0 else choices[node, chosen[parents[node]]]
    return chosen


@kernel
def first_of_stretch(parents: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """Return, for each node, the innermost one that it reaches through edges that are `joined`."""
    firsts = np.arange(len(parents))
    for node in range(len(parents) - 1, -1, -1):
        if parents[node] >= 0 and joined[node]:
            firsts[node] = firsts[parents[node]]
    return firsts
