"""The default skeleton: minimum-cost paths that know classes, walls and loops."""

from functools import partial

import numpy as np

from tubule._kernels.graphs import cut_into_chains, spanning_forest, walk_from
from tubule.execution.threads import map_threads, thread_count
from tubule.foreground import Foreground
from tubule.skeleton._kernels.balls import balls_holding
from tubule.skeleton._kernels.branching import longest_chains, reach_bare_pieces, trace_branches
from tubule.skeleton._kernels.centring import centre_chains
from tubule.skeleton._kernels.contacts import NECK
from tubule.skeleton._kernels.loops import CLOSES_LOOP, classify_edges, close_loops, widest_crossings
from tubule.skeleton._kernels.owners import inherit_owners
from tubule.skeleton._kernels.paths import list_edges
from tubule.skeleton._kernels.radii import radii_to_wall
from tubule.skeleton._kernels.rims import without_rim_spurs
from tubule.skeleton._kernels.search import cheapest_paths, highest_per_group
from tubule.skeleton._kernels.space import FEATURE, Sketch, Space
from tubule.skeleton._kernels.tidy import find_rungs, neck_ratios, without_stubs
from tubule.skeleton.traced import Traced, edges_among, falling_order
from tubule.skeleton.walls import as_pieces, build_space

_SMALLEST_SHARE = 50_000
"""Fewer voxels than this are not worth a thread."""

_FINE_BITS = 18
"""Dropping this many of a float32's 23 fraction bits leaves 32 levels an octave: depths within 3%."""

_SLACK = 0.25
"""A voxel may go ahead of its turn by this share of its cost, which is less than the grid's noise in it."""

_CHAINS_PER_CALL = 4096
"""Python sees Ctrl-C only between kernels."""

_SIGNIFICANT_DIGITS = 6
"""Headers hold spacings as float32, so further digits are noise."""


def trace_mpc(
    foreground: Foreground, spacing: np.ndarray, *, open_faces: bool, threads: int | None
) -> Traced:
    """Trace a map that has foreground. `spacing` has three values in mm."""
    # Rounding makes the voxels independent of the unit of length.
    relative = np.array([float(f"{size:.{_SIGNIFICANT_DIGITS}g}") for size in spacing / spacing.max()])
    pieces, required = as_pieces(foreground)
    shares = _shares(pieces, min(thread_count(threads), foreground.count // _SMALLEST_SHARE))
    trace = partial(_trace, required=required, spacing=relative, open_faces=open_faces)
    whole = Traced.together(list(map_threads(trace, shares, len(shares))))
    return whole._replace(radii=whole.radii * spacing.max())


def _shares(pieces: Foreground, count: int) -> list[Foreground]:
    """Deal whole components into up to `count` maps of about equal size."""
    if count < 2:
        return [pieces]
    _, of_run = pieces.components()
    sizes = np.bincount(of_run, pieces.lengths)
    share_of_run = ((sizes.cumsum() - sizes / 2) * count // pieces.count)[of_run]
    return [pieces.relabelled(pieces.values * (share_of_run == share)) for share in np.unique(share_of_run)]


def _trace(pieces: Foreground, required: np.ndarray, spacing: np.ndarray, open_faces: bool) -> Traced:
    space, lumen, vessel_of_piece = build_space(pieces, required, spacing, open_faces=open_faces)
    parents, order = _search(space, vessel_of_piece)
    sketch = _empty_sketch(parents)
    candidates, lengths = longest_chains(space, parents, order)
    candidates = candidates.take(falling_order(lengths), axis=0)
    for first in range(0, len(candidates), _CHAINS_PER_CALL):
        trace_branches(space, sketch, parents, candidates[first : first + _CHAINS_PER_CALL])

    _cover_pieces(space, sketch, parents, order, pieces, required)
    close_loops(space, sketch, _loop_crossings(space, sketch, parents, order))

    numbers = _traced(sketch)
    edges = list_edges(space, sketch, numbers)
    numbers, edges = _pruned(space, numbers, edges, required)
    opened = _without_touches(space, numbers, edges)
    if len(opened) < len(edges):
        numbers, edges = _pruned(space, numbers, opened, required)
    numbers, edges = _centred(space, numbers, edges)
    balls = numbers.copy()
    detours = _detours(space, lumen, numbers, edges)
    if detours.any():
        balls[detours] = balls_holding(space._replace(links=lumen), numbers[detours])
    radii = radii_to_wall(space.middle, lumen, space.depths, spacing[-pieces.ndim :], balls)
    return Traced(space.voxels[numbers], edges, radii)


def _detours(space: Space, lumen: np.ndarray, numbers: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Flag the nodes that lie beside a pinhole or bubble, and those that swerve towards them within a radius."""
    flags = lumen[numbers] != space.links[numbers]
    arrows = np.concatenate([edges, edges[:, ::-1]])
    arrows = arrows[flags[arrows[:, 0]] & ~flags[arrows[:, 1]]].astype(np.int32)
    if len(arrows):
        lengths = np.linalg.norm(np.diff(space.voxels[numbers[edges]], axis=1)[:, 0] * space.spacing, axis=1)
        reaches = space.depths[numbers[arrows[:, 0]]].astype(float)
        flags[walk_from(edges.astype(np.int32), lengths, len(numbers), arrows, reaches)[0][:, 1]] = True
    return flags


def _centred(space: Space, numbers: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each flat vessel a single axis, and redraw the chains through the middles of their sections."""
    while True:
        degrees = np.bincount(edges.ravel(), minlength=len(numbers))
        bounds, nodes, _ = cut_into_chains(edges, np.zeros(len(numbers), bool))
        kept = without_rim_spurs(space, numbers, degrees, bounds, nodes)
        if kept.all():
            break
        numbers, edges = numbers[kept], edges_among(edges, kept)
    bounds, voxels = centre_chains(space, bounds, numbers[nodes], degrees[nodes] == 1)
    numbers, nodes = np.unique(np.concatenate([voxels, numbers[degrees == 0]]), return_inverse=True)
    steps = np.delete(np.arange(len(voxels)), bounds[:-1])
    return numbers, np.column_stack([nodes[steps - 1], nodes[steps]])


def _pruned(
    space: Space, numbers: np.ndarray, edges: np.ndarray, required: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    kept = without_stubs(space, numbers, edges, required)
    return numbers[kept], edges_among(edges, kept)


def _search(space: Space, vessel_of_piece: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Search once from the deepest voxel of each vessel, at a cost of `depth ** -4` a voxel.

    That cost centres a path equally well in thick and thin tubes.
    """
    deepest = highest_per_group(space.depths, space.pieces, len(vessel_of_piece))
    deepest = np.sort(deepest[deepest >= 0])
    roots = highest_per_group(
        space.depths[deepest], vessel_of_piece[space.pieces[deepest]], len(vessel_of_piece)
    )
    levels = space.depths.view(np.int32) >> _FINE_BITS
    costs = 1 / np.square(np.square((levels << _FINE_BITS).view(np.float32)))
    levels -= levels.min()
    return cheapest_paths(
        space.present, space.middle, space.links, costs, levels, deepest[roots[roots >= 0]], _SLACK
    )


def _empty_sketch(parents: np.ndarray) -> Sketch:
    count = len(parents)
    return Sketch(
        traced=np.zeros(count + 2, np.uint8),
        owners=np.full(count + 1, -1, np.int32),
        ways=np.append(parents, np.int32(-1)),
        cells=np.empty(count, np.int32),
        cell_count=np.zeros(1, np.int64),
        joins=np.zeros(count, np.int32),
        trials=np.zeros(count, np.uint8),
        path=np.empty(2 * count + 1, np.int32),
        queue=np.empty(count + 1, np.int32),
    )


def _traced(sketch: Sketch) -> np.ndarray:
    return np.flatnonzero(sketch.traced.view(bool)).astype(np.int32)


def _cover_pieces(
    space: Space,
    sketch: Sketch,
    parents: np.ndarray,
    order: np.ndarray,
    pieces: Foreground,
    required: np.ndarray,
) -> None:
    """Add a branch to each required piece that has none."""
    traced = _traced(sketch)
    widest = np.zeros(len(required), np.float32)
    np.maximum.at(widest, space.pieces[traced], space.depths[traced])
    volumes = (
        np.bincount(np.maximum(pieces.values, 0), pieces.lengths, len(required) + 1)[1:]
        * space.spacing.prod()
    )
    # A stub's class may reach into the trunk as far as its axis. That piece is far smaller than the ball there.
    bare = required & (volumes > 0) & ((widest == 0) | (volumes < widest**3)) & (len(required) > 1)
    if bare.any():
        reach_bare_pieces(space, sketch, parents, order, bare, np.where(widest == 0, -np.inf, FEATURE / 2))


def _loop_crossings(space: Space, sketch: Sketch, parents: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return one pair of neighbouring voxels, as deep as can be, across each opening left in a loop."""
    cell_count = int(sketch.cell_count[0]) + 1
    cells = np.zeros(len(parents) + 2, np.int32)
    sketch.cells.take(inherit_owners(sketch, parents, order), out=cells[:-2], mode="wrap")
    table, widths = widest_crossings(space, cells, cell_count)
    crossings = table[falling_order(widths), :2]
    numbers = _traced(sketch)
    joined = cells[numbers][list_edges(space, sketch, numbers)]
    joined = joined[joined[:, 0] != joined[:, 1]]
    roles = classify_edges(np.concatenate([joined, cells[crossings]]), cell_count)
    return crossings[roles[len(joined) :] == CLOSES_LOOP]


def _without_touches(space: Space, numbers: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Open the loops that exist only because two vessels touch, narrowest touch first."""
    degrees = np.bincount(edges.ravel(), minlength=len(numbers))
    bounds, nodes, through = cut_into_chains(edges, np.zeros(len(numbers), bool))
    ratios = neck_ratios(space, numbers, degrees, bounds, nodes, through)
    rungs = through[((bounds[:-1] + bounds[1:]) // 2)[find_rungs(space, numbers, degrees, bounds, nodes)]]
    ratios[rungs] = np.minimum(ratios[rungs], NECK)
    widest_first = np.argsort(-ratios, kind="stable")
    edges = edges.take(widest_first, axis=0)
    return edges[spanning_forest(edges, len(numbers)) | (ratios[widest_first] == 1)]
