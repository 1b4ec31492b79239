"""Walks over a skeleton's graph, given as rows of two nodes."""

import numpy as np

from tubule._kernels.components import unite
from tubule._kernels.jit import kernel


@kernel
def adjacency(edges: np.ndarray, node_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `starts, others, through`: node `n` reaches `others[starts[n]:starts[n + 1]]` by those edges."""
    starts = np.zeros(node_count + 2, np.int32)
    for edge in range(len(edges)):
        starts[edges[edge, 0] + 2] += 1
        starts[edges[edge, 1] + 2] += 1
    for node in range(node_count):
        starts[node + 2] += starts[node + 1]
    others, through = np.empty(2 * len(edges), np.int32), np.empty(2 * len(edges), np.int32)
    for edge in range(len(edges)):
        for side in range(2):
            at = starts[edges[edge, side] + 1]
            others[at], through[at] = edges[edge, 1 - side], edge
            starts[edges[edge, side] + 1] += 1
    return starts[:-1], others, through


@kernel
def spanning_forest(edges: np.ndarray, node_count: int) -> np.ndarray:
    """Flag each edge that joins what the edges before it left apart."""
    parent = np.arange(node_count, dtype=np.int32)
    joins = np.empty(len(edges), np.bool_)
    for edge in range(len(edges)):
        joins[edge] = unite(parent, edges[edge, 0], edges[edge, 1])
    return joins


@kernel
def cut_into_chains(edges: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut a graph into chains that end at `stops`, tips and junctions; a bare ring ends where it starts.

    Return `bounds, nodes, through`: chain `c` is `nodes[bounds[c]:bounds[c + 1]]`, and `through` is the edge
    that leads to each of its nodes, -1 for the first.
    """
    starts, others, leading = adjacency(edges, len(stops))
    used = np.zeros(len(edges), np.bool_)
    nodes, through = np.empty(2 * len(edges), np.int32), np.empty(2 * len(edges), np.int32)
    bounds = np.zeros(len(edges) + 1, np.int32)
    count, size = 0, 0
    for rings in range(2):
        for first in range(len(stops)):
            if not (rings or stops[first] or starts[first + 1] - starts[first] != 2):
                continue
            for at in range(starts[first], starts[first + 1]):
                if used[leading[at]]:
                    continue
                nodes[size], through[size] = first, -1
                size += 1
                while True:
                    node, edge = others[at], leading[at]
                    nodes[size], through[size], used[edge] = node, edge, True
                    size += 1
                    if node == first or stops[node] or starts[node + 1] - starts[node] != 2:
                        break
                    at = starts[node] + (leading[starts[node]] == edge)
                count += 1
                bounds[count] = size
    return bounds[: count + 1], nodes[:size], through[:size]


@kernel
def walk_from(
    edges: np.ndarray, lengths: np.ndarray, node_count: int, arrows: np.ndarray, reaches: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Follow each arrow, a row `(from, to)`, onwards until its reach is spent, never back through its start.

    Return rows `(arrow, node)` for the nodes that it meets, and the distance of each from the arrow's head.
    """
    starts, others, through = adjacency(edges, node_count)
    met, distances = [(0, 0)][:0], [0.0][:0]
    seen = np.full(node_count, -1)
    for arrow in range(len(arrows)):
        seen[arrows[arrow, 0]] = seen[arrows[arrow, 1]] = arrow
        front = len(met)
        met.append((arrow, np.int64(arrows[arrow, 1])))
        distances.append(0.0)
        while front < len(met):
            node = met[front][1]
            for at in range(starts[node], starts[node + 1]):
                distance = distances[front] + lengths[through[at]]
                if seen[others[at]] != arrow and distance <= reaches[arrow]:
                    seen[others[at]] = arrow
                    met.append((arrow, np.int64(others[at])))
                    distances.append(distance)
            front += 1
    table = np.empty((len(met), 2), np.int64)
    for row in range(len(met)):
        table[row, 0], table[row, 1] = met[row]
    return table, np.array(distances)
