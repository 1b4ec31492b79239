"""Choose which of the cheapest paths are branches. Lengths are in units of the largest spacing."""

import numpy as np

from tubule._kernels.intrinsics import lowest_bit, wide
from tubule._kernels.jit import helper, kernel, routine
from tubule._kernels.neighbours import dot, neighbour
from tubule.skeleton._kernels.balls import ball_holding, farthest_ball
from tubule.skeleton._kernels.owners import claim, inherit_owners
from tubule.skeleton._kernels.paths import commit, draw_line, follow, head_for, in_sight, last_ball, walk_in
from tubule.skeleton._kernels.rays import NO_RAY, fit_ray, nearest_to, slide
from tubule.skeleton._kernels.space import FEATURE, Sketch, Space, dot3, finest, gap, moved, offset, unit

_SLENDERNESS = 1.5
"""A branch stands out of its parent by more than this many of its own radii, plus `FEATURE`.

The parent's radius only allows for a rough wall, so a thick trunk does not swallow a short thin branch.
"""

_ROUGHNESS = 0.2
"""The share of its radius by which a vessel's wall may bulge."""

_THICKER = 1.25
"""A vessel this many times thicker than its branch is a trunk, and no twin in a fork."""

_MERGE = 4.0
"""Twins that part at 15 degrees or more have merged within this many radii and voxels."""

_OWN_SECTION = 0.9
"""A branch's section reaches less far than this share of its height above the parent; a rim's reaches further."""

_SLANT = 3.0
"""A branch that keeps close to its parent is still a tube if this many times longer than its section reaches."""

_WAIST = 0.9
"""Two vessels side by side meet at less than this share of the depth in their middles."""

_HEADING_SPAN = 3
"""A path's heading is taken over this many voxels to either side, which evens out its staircase."""

_SLAB = 0.6
"""Half the thickness of a section: enough that no diagonal step leaves a gap in it."""

_TRIALS = 4
"""A voxel that lay in this many sections of no tube is rim. Without a limit, a solid block takes quadratic time."""

_TRUNK = 0.7
"""A trunk goes on where its ball keeps this share of its radius, and has ended where it falls below."""

_TRUNK_SPAN = 2.5
"""A path that leaves a trunk for a side branch has done so within this many of the trunk's radii."""

_ROUND = 1.7
"""The wall of a round vessel is within this many depths of its axis, even on a cut at a slant."""

_PASSED = 0.85
"""A ball is on the skeleton already if that comes within this share of its radius."""

_FULL = 0.9
"""A line that has ended goes on only to a ball of this share of its last. A smaller one lies in a corner."""

_BEHIND = -0.5
"""The cosine of 120 degrees. The arms of a vessel that only passes by lie at about 90."""


@kernel
def longest_chains(space: Space, parents: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut the tree of paths into chains that each lead to the farthest voxel behind their start.

    Return the chains long enough to matter, as rows of tip and the voxel that they leave, and their lengths.
    """
    steps = np.empty(len(parents), np.float32)
    for voxel in range(len(parents)):
        steps[voxel] = gap(space, voxel, max(parents[voxel], 0))
    # A height's bits lie above its tip's number, so one integer comparison picks the longer chain.
    longest = np.arange(len(parents))
    chains, lengths = np.empty((len(order), 2), np.int32), np.empty(len(order), np.float32)
    count = 0
    for voxel in order[::-1]:
        parent, chain = parents[np.uint32(voxel)], longest[np.uint32(voxel)]
        height = np.float32(np.inf)
        if parent >= 0:
            height = np.int32(chain >> 32).view(np.float32) + steps[np.uint32(voxel)]
            chain = wide(np.float32(height).view(np.int32)) << 32 | chain & _LOW_HALF
            rival = longest[parent]
            longest[parent], chain = max(chain, rival), min(chain, rival)
            height = np.int32(chain >> 32).view(np.float32)
        chains[count, 0], chains[count, 1], lengths[count] = chain & _LOW_HALF, parent, height
        count += height > FEATURE
    return chains[:count], lengths[:count]


@kernel
def trace_branches(space: Space, sketch: Sketch, parents: np.ndarray, chains: np.ndarray) -> None:
    """Add those `chains`, given longest first, that stand out of the skeleton so far."""
    for chain in range(len(chains)):
        tip, origin = chains[chain, 0], chains[chain, 1]
        if origin < 0:
            sketch.path[0] = tip
            count = follow(sketch, parents, wide(1))
            claim(space, sketch, commit(space, sketch, _from_corner(space, sketch.path, count), count, count))
        if sketch.owners[tip] < 0:
            _try_branch(space, sketch, parents, tip, origin >= 0 and parents[origin] < 0)


@routine
def _try_branch(space: Space, sketch: Sketch, parents: np.ndarray, tip: int, leaves_root: bool) -> None:
    for _ in range(2):  # What was trimmed off a thick end may be a thin branch in its own right.
        count = walk_in(sketch, parents, tip)
        if count < 2:
            return
        is_apart = _stands_out(space, sketch, count) or _lies_alongside(space, sketch, count)
        if is_apart and _is_tubular(space, sketch, count):
            _attach(space, sketch, parents, _from_corner(space, sketch.path, count - 1), count)
        elif not (
            _end_trunk(space, sketch, parents, count)
            or (leaves_root and _carry_on(space, sketch, parents, count))
        ):
            return


@helper
def _is_tip(sketch: Sketch, voxel: int) -> bool:
    return sketch.joins[voxel] & (sketch.joins[voxel] - 1) == 0


@routine
def _carry_on(space: Space, sketch: Sketch, parents: np.ndarray, count: int) -> bool:
    """Lengthen the first path through its root, which is no end, if the path in hand starts just beyond that."""
    path = sketch.path
    tip, root = wide(path[0]), wide(sketch.owners[path[count - 1]])
    if gap(space, tip, root) > _MERGE * (space.depths[root] + 1):
        return False
    root = slide(space, sketch, root, tip, NO_RAY)
    if parents[root] >= 0 or not _is_tip(sketch, root) or nearest_to(space, sketch, root, tip) != root:
        return False
    count = follow(sketch, parents, count)
    if path[count - 1] != root:
        return False
    claim(space, sketch, commit(space, sketch, _from_corner(space, path, count), count, count - 1))
    return True


@routine
def _end_trunk(space: Space, sketch: Sketch, parents: np.ndarray, count: int) -> bool:
    """Add the short end of a trunk, if that is where the path in hand starts. Return whether it is.

    The skeleton leaves a trunk for its last branches. On thick slices the longest path may also be one that
    turns back to the wall, well before the end.
    """
    path, depths = sketch.path, space.depths
    owner = wide(sketch.owners[path[count - 1]])
    if depths[path[count - 1]] < max(FEATURE * finest(space), _TRUNK * depths[owner]):
        return False
    # A path from a wall reaches the axis late, so its own last ball may be a small one beside that.
    ball = ball_holding(space, wide(path[_from_corner(space, path, count)]))
    nearest = nearest_to(space, sketch, owner, ball)
    if depths[ball] < _TRUNK * depths[nearest] or gap(space, nearest, ball) < _PASSED * depths[ball]:
        return False
    is_tip = _is_tip(sketch, nearest)
    if _trunk_arms(space, sketch, nearest, ball) < (1 if is_tip else 2):
        return False
    end = farthest_ball(space, sketch.owners, ball, nearest)
    if not _is_round(space, sketch, nearest, end):
        return False
    if not is_tip:
        path[0], path[1] = end, parents[end]
        _attach(space, sketch, parents, wide(0), max(walk_in(sketch, parents, end), wide(2)))
    elif depths[ball] >= _FULL * depths[nearest]:
        path[0] = end
        count = head_for(space, sketch, wide(1), nearest)
        claim(space, sketch, commit(space, sketch, wide(0), count, count))
    else:
        return False
    return True


@routine
def _is_round(space: Space, sketch: Sketch, start: int, ball: int) -> bool:
    """Return whether a ball fills its vessel across the way from `start`. A flat one has balls beside its axis."""
    way, reach = unit(offset(space, start, ball)), _ROUND * space.depths[ball] + finest(space)
    for i in range(-1, 2):
        for j in range(-1, 2):
            for k in range(-1, 2):
                step = (float(i), float(j), float(k))
                across = moved(step, way, -dot3(step, way))
                if dot3(across, across) > 0.5:
                    sketch.queue[0] = ball
                    if draw_line(space, sketch.queue, wide(1), moved((0.0, 0.0, 0.0), unit(across), reach))[
                        1
                    ]:
                        return False
    return True


@routine
def _trunk_arms(space: Space, sketch: Sketch, nearest: int, ball: int) -> int:
    """Count the skeleton's arms round `nearest`, if a trunk comes there from the side away from a ball; else 0."""
    queue, traced, depths = sketch.queue, sketch.traced, space.depths
    queue[0], traced[nearest] = nearest, 0
    taken, found, thick_arms, thin_arms, passes = 0, 1, 0, 0, False
    while taken < found:
        voxel = wide(queue[taken])
        taken += 1
        apart = gap(space, nearest, voxel)
        if depths[voxel] < _TRUNK * depths[ball]:
            thin_arms += 1
        elif apart > _TRUNK_SPAN * depths[nearest]:
            thick_arms += 1
            ahead = dot(space.voxels, space.spacing, nearest, ball, nearest, voxel)
            passes |= ahead > _BEHIND * apart * gap(space, nearest, ball)
        else:
            bits = wide(sketch.joins[voxel])
            while bits:
                other = neighbour(space.present, space.middle, voxel, lowest_bit(bits))
                bits &= bits - 1
                if traced[other]:
                    queue[found], traced[other] = other, 0
                    found += 1
    for member in queue[:found]:
        traced[member] = 1
    return thick_arms + thin_arms if thick_arms and not passes else 0


_LOW_HALF = 0xFFFFFFFF


@routine
def _is_tubular(space: Space, sketch: Sketch, count: int) -> bool:
    """Return whether the path is somewhere narrower than it is long, which the rim of a flat vessel is not."""
    path = sketch.path
    owner = wide(sketch.owners[path[count - 1]])
    top = gap(space, path[0], slide(space, sketch, owner, wide(path[0]), NO_RAY))
    for quarter in (3, 2, 1):
        at = (count - 1) * quarter // 4
        length = gap(space, path[0], path[at])
        if length < FEATURE or sketch.trials[path[at]] >= _TRIALS:
            continue
        # A path may cross a rim at a slant, so its rise counts for more than its length.
        rise = top - gap(space, path[at], slide(space, sketch, owner, wide(path[at]), NO_RAY))
        behind, ahead = path[max(at - _HEADING_SPAN, 0)], path[min(at + _HEADING_SPAN, count - 1)]
        if _section_fits(space, sketch, path[at], behind, ahead, max(_OWN_SECTION * rise, length / _SLANT)):
            return True
    return False


@helper
def _section_fits(space: Space, sketch: Sketch, centre: int, behind: int, ahead: int, radius: float) -> bool:
    """Return whether the cross-section at `centre`, across the line `behind` to `ahead`, is a tube's own.

    It must lie within `radius`, and meet what the skeleton owns at a neck or not at all.
    """
    owners, queue, depths = sketch.owners, sketch.queue, space.depths
    thickness = _SLAB * gap(space, behind, ahead)
    queue[0], owners[centre] = centre, centre
    taken, count, fits = 0, 1, True
    while taken < count and fits:
        voxel = queue[taken]
        fits = gap(space, centre, voxel) <= radius and sketch.trials[voxel] < _TRIALS
        bits = wide(space.links[voxel])
        while bits:
            other = neighbour(space.present, space.middle, voxel, lowest_bit(bits))
            bits &= bits - 1
            if (
                owners[other] == centre
                or abs(dot(space.voxels, space.spacing, behind, ahead, centre, other)) >= thickness
            ):
                continue
            if owners[other] < 0:
                queue[count], owners[other] = other, centre
                count += 1
            elif min(depths[voxel], depths[other]) > _WAIST * depths[centre]:
                fits = False
        taken += 1
    for voxel in queue[:count]:
        owners[voxel] = -1
    for voxel in queue[: 0 if fits else taken]:
        sketch.trials[voxel] = min(sketch.trials[voxel] + 1, _TRIALS)
    return fits


@helper
def _stands_out(space: Space, sketch: Sketch, count: int) -> bool:
    path, depths = sketch.path, space.depths
    nearest = wide(sketch.owners[path[count - 1]])
    needed = _SLENDERNESS * depths[path[count - 2]] + FEATURE + _ROUGHNESS * depths[nearest]
    for at in range(count - 2, -1, -1):
        for thorough in (False, True):  # The slower search is seldom needed.
            if gap(space, path[at], nearest) - depths[nearest] <= needed:
                break
            voxel = wide(path[at])
            nearest = (
                nearest_to(space, sketch, nearest, voxel)
                if thorough
                else slide(space, sketch, nearest, voxel, NO_RAY)
            )
            if thorough and gap(space, voxel, nearest) - depths[nearest] > needed:
                return True
    return False


@helper
def _lies_alongside(space: Space, sketch: Sketch, count: int) -> bool:
    """Return whether the path is a long vessel close beside its parent, with a neck or a gap between them."""
    path, depths = sketch.path, space.depths
    depth, nearest = depths[path[count // 2]], wide(sketch.owners[path[count - 1]])
    if gap(space, path[0], path[count - 1]) < _MERGE * (depth + 1):
        return False
    for quarter in (3, 2, 1):
        voxel = wide(path[count * quarter // 4])
        nearest = nearest_to(space, sketch, nearest, voxel)
        if depth > FEATURE:
            is_apart = not in_sight(space, sketch.queue, voxel, nearest)
        else:  # The neck beside so thin a vessel could be the grid's noise.
            sketch.queue[0] = voxel
            is_apart = not draw_line(space, sketch.queue, wide(1), offset(space, voxel, nearest))[1]
        if not is_apart:
            return False
    return True


@helper
def _from_corner(space: Space, path: np.ndarray, count: int) -> int:
    """Return the place of the last ball on a path from a corner, which the grid's noise may have pushed out."""
    return last_ball(space, path, count, FEATURE * finest(space) + 1)


@routine
def _attach(space: Space, sketch: Sketch, parents: np.ndarray, first: int, count: int) -> int:
    """Join `path[first:count]`, which ends in an owned voxel, to the skeleton; return as `commit` does."""
    path, depths = sketch.path, space.depths
    owner = wide(sketch.owners[path[count - 1]])
    mouth = max(first, count - 2)
    if depths[owner] > _THICKER * depths[path[mouth]]:
        # The cheapest path would veer towards the root, so a side branch is carried straight on instead.
        mouth = max(first, mouth - 1)
        behind = mouth
        while behind > first and gap(space, path[behind], path[mouth]) < 2 * depths[owner]:
            behind -= 1
        ray = fit_ray(space, path[behind : mouth + 1], owner)
        count = head_for(space, sketch, mouth + 1, slide(space, sketch, owner, wide(path[mouth]), ray))
    else:
        # Twins merge along their cheapest paths, but in a flat vessel those may stay side by side up to the root.
        reach = _MERGE * (depths[owner] + 1)
        while not sketch.traced[path[count - 1]] and gap(space, path[mouth], path[count - 1]) < reach:
            path[count] = parents[path[count - 1]]
            count += 1
        if not sketch.traced[path[count - 1]]:
            count = head_for(space, sketch, count, slide(space, sketch, owner, wide(path[count - 1]), NO_RAY))
    new = commit(space, sketch, first, count, mouth)
    claim(space, sketch, new)
    return new


@kernel
def reach_bare_pieces(
    space: Space,
    sketch: Sketch,
    parents: np.ndarray,
    order: np.ndarray,
    bare: np.ndarray,
    heights: np.ndarray,
) -> None:
    """Give each piece flagged as `bare` a branch to the part that stands out most, if by more than its height."""
    owners = inherit_owners(sketch, parents, order)
    tips = np.full(len(bare), -1, np.int32)
    for voxel in range(len(parents)):
        piece = space.pieces[voxel]
        if piece >= 0 and bare[piece]:
            height = gap(space, voxel, owners[voxel]) - (1 + _ROUGHNESS) * space.depths[owners[voxel]]
            if height > heights[piece]:
                tips[piece], heights[piece] = voxel, height
    path = sketch.path
    for voxel in order[::-1]:  # Far pieces first, as their paths may cross nearer ones.
        piece = space.pieces[voxel]
        if tips[piece] != voxel or not bare[piece]:
            continue
        path[0] = voxel
        count, inside = follow(sketch, parents, 1), 1
        while inside < count and space.pieces[path[inside]] == piece:
            inside += 1
        first = _from_corner(space, path, inside)
        count = first + 1
        while sketch.owners[path[count - 1]] < 0:  # What the skeleton owns may also lie before the last ball.
            count += 1
        new = _attach(space, sketch, parents, first, count)
        for crossed in sketch.queue[:new]:
            bare[space.pieces[crossed]] = False
