"""Close the loops that a tree of paths leaves open.

Every voxel belongs to a cell: the short stretch of skeleton that owns it. Where two cells touch but are not
joined, either a third cell touches both and the gap is only a fold, such as the crotch of a fork, or the
vessel runs round a hole.
"""

import numpy as np

from tubule._kernels.components import unite
from tubule._kernels.graphs import adjacency
from tubule._kernels.intrinsics import lowest_bit, wide
from tubule._kernels.jit import helper, kernel, routine
from tubule._kernels.neighbours import CENTRE, FORWARD, OWN_ROW, neighbour, neighbours_within
from tubule.skeleton._kernels.paths import add_edge, commit, head_for, walk_in
from tubule.skeleton._kernels.space import Sketch, Space, gap

IMPLIED, IN_FOREST, CLOSES_LOOP = 1, 2, 3

_LEAST_HOLE = 2.0
"""A loop runs round a hole of at least this radius, in voxels of the finest spacing."""

_CROSSINGS_PER_CELL = 4
"""A first guess at the room needed, which is doubled whenever it runs out."""


@kernel
def widest_crossings(space: Space, cells: np.ndarray, cell_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the deepest pair of voxels between each two cells that touch out of sequence, and its depth."""
    first = np.full(cell_count, -1, np.int32)
    room = _CROSSINGS_PER_CELL * cell_count + CENTRE  # A voxel has `CENTRE` neighbours with higher numbers.
    # Rows: the two voxels, the higher cell, and the next row of the same lower cell.
    table, widths = np.empty((room, 4), np.int32), np.empty(room, np.float32)
    count, voxel = 0, 0
    while True:
        count, voxel = _collect(space, cells, first, table, widths, count, voxel)
        if voxel == len(space.links):
            return table[:count], widths[:count]
        table, widths = np.concatenate((table, table)), np.concatenate((widths, widths))


@helper
def _collect(
    space: Space,
    cells: np.ndarray,
    first: np.ndarray,
    table: np.ndarray,
    widths: np.ndarray,
    count: int,
    start: int,
) -> tuple[int, int]:
    for voxel in range(start, len(space.links)):
        if count + CENTRE > len(table):
            return count, voxel
        in_sequence = neighbours_within(
            cells, cells[voxel] - 1, 2, space.present, space.middle, voxel, OWN_ROW
        )
        bits = space.links[voxel] & FORWARD & ~in_sequence
        while bits:
            other = neighbour(space.present, space.middle, voxel, lowest_bit(bits))
            bits &= bits - 1
            low, high = min(cells[voxel], cells[other]), max(cells[voxel], cells[other])
            row = first[low]
            while row >= 0 and table[row, 2] != high:
                row = table[row, 3]
            if row < 0:
                row, count = count, count + 1
                table[row, 2], table[row, 3], first[low], widths[row] = high, first[low], row, 0
            width = space.depths[voxel] + space.depths[other]
            if width > widths[row]:
                table[row, 0], table[row, 1], widths[row] = voxel, other, width
    return count, len(space.links)


@kernel
def classify_edges(edges: np.ndarray, node_count: int) -> np.ndarray:
    """Return the role of each edge, given in order of preference, if every triangle of the graph is solid.

    The first edges that connect it are `IN_FOREST`. An edge is `IMPLIED` once it repeats one with a role, or
    makes a triangle with two. Each other edge `CLOSES_LOOP` when its turn comes.
    """
    starts, others, through = adjacency(edges, node_count)
    roles = np.zeros(len(edges), np.uint8)
    stack, size = np.empty(len(edges), np.int32), 0
    parent = np.arange(node_count, dtype=np.int32)
    for edge in range(len(edges)):
        if unite(parent, edges[edge, 0], edges[edge, 1]):
            roles[edge], stack[size] = IN_FOREST, edge
            size += 1
    to_one = np.full(node_count, -1, np.int32)
    for candidate in range(len(edges) + 1):
        while size:
            size -= 1
            one, other = edges[stack[size], 0], edges[stack[size], 1]
            for at in range(starts[one], starts[one + 1]):
                if to_one[others[at]] < 0:
                    to_one[others[at]] = through[at]
            for at in range(starts[other], starts[other + 1]):
                near, far = through[at], to_one[others[at]]
                implied = -1
                if others[at] == one and not roles[near]:
                    implied = near
                elif far >= 0 and (roles[near] == 0) != (roles[far] == 0):
                    implied = far if roles[near] else near
                if implied >= 0:
                    roles[implied], stack[size] = IMPLIED, implied
                    size += 1
            for at in range(starts[one], starts[one + 1]):
                to_one[others[at]] = -1
        if candidate < len(edges) and not roles[candidate]:
            roles[candidate], stack[0], size = CLOSES_LOOP, candidate, 1
    return roles


@kernel
def close_loops(space: Space, sketch: Sketch, crossings: np.ndarray) -> None:
    """Lay a path through each crossing, from the skeleton on one side to that on the other."""
    path = sketch.path
    way, walked = np.empty(len(path), np.int32), np.empty(len(sketch.queue), np.float32)
    for crossing in range(len(crossings)):
        count = _to_owner(space, sketch, crossings[crossing, 0])
        for at in range(count):
            way[at] = path[count - 1 - at]
        for voxel in path[: _to_owner(space, sketch, crossings[crossing, 1])]:
            way[count] = voxel
            count += 1
        start, end, middle = way[0], way[count - 1], crossings[crossing, 0]
        radius = (space.depths[start] + space.depths[end]) / 2 + _LEAST_HOLE * space.spacing.min()
        shortest = 2 * np.pi * radius - gap(space, start, middle) - gap(space, middle, end)
        if _is_within(space, sketch, start, end, shortest, walked):
            continue
        # The way may touch either side early, so only the stretch from one side to the other is laid.
        first, last = 0, 1
        while last < count - 1:
            if sketch.traced[way[last]]:
                if not _is_within(space, sketch, start, way[last], np.pi * radius, walked):
                    break
                first = last
            last += 1
        for at in range(first, last + 1):
            path[at] = way[at]
        commit(space, sketch, first + 1, last + 1, last + 1)
        add_edge(space, sketch, way[first], way[first + 1])


@routine
def _to_owner(space: Space, sketch: Sketch, voxel: int) -> int:
    """Set `path` to lead from `voxel` to its owner; return its count."""
    count = walk_in(sketch, sketch.ways, voxel)
    return head_for(space, sketch, count, wide(sketch.owners[sketch.path[count - 1]]))


@routine
def _is_within(space: Space, sketch: Sketch, start: int, end: int, length: float, walked: np.ndarray) -> bool:
    """Return whether a way along the skeleton from `start` to `end` is shorter than `length`."""
    queue, traced = sketch.queue, sketch.traced
    queue[0], walked[0], traced[start] = start, 0, 0
    taken, count = 0, 1
    while taken < count:
        bits = wide(sketch.joins[queue[taken]])
        while bits:
            other = neighbour(space.present, space.middle, queue[taken], lowest_bit(bits))
            bits &= bits - 1
            queue[count], walked[count] = other, walked[taken] + gap(space, queue[taken], other)
            if traced[other] and walked[count] < length:
                traced[other] = 0
                count += 1
        taken += 1
    reached = not traced[end]
    for voxel in queue[:count]:
        traced[voxel] = 1
    return reached
