"""The table of junctions."""

import numpy as np

from tubule.measuring.branches import Outsets
from tubule.measuring.courses import angles, counting
from tubule.measuring.vessels import Lines


def fork_arms(lines: Lines) -> tuple[np.ndarray, np.ndarray]:
    """Return each junction's (J, 3) trunk and two thickest other arms of branches, and its number of those others.

    The trunk is the arm that arrives. Where vessels flow together, it is the one that leaves. A sac is no arm.
    """
    nodes, calibres = lines.legs.nodes, lines.pairing.arms.calibres
    arms = np.flatnonzero(~lines.is_sac[lines.line].repeat(2))
    arms = arms[np.bincount(nodes[arms])[nodes[arms]] > 2]
    ways = 2 * nodes[arms] + arms % 2
    is_alone = np.bincount(ways)[ways] == 1
    arms = arms[np.lexsort([-calibres[arms], ~is_alone, nodes[arms]])]
    sizes = np.unique(nodes[arms], return_counts=True)[1]
    chosen = arms[counting(sizes) < 3].reshape(-1, 3)
    order = np.argsort(chosen[:, 0], kind="stable")
    return (2 * lines.legs.branch[chosen // 2] + chosen % 2)[order], sizes[order] - 1


def fork_columns(arms: np.ndarray, counts: np.ndarray, outsets: Outsets) -> dict[str, np.ndarray]:
    """Return the branches, diameters and angle of the junctions that `fork_arms` found."""
    titles = ("parent", "daughter_1", "daughter_2")
    return {
        "kind": np.array(["confluence", "fork"], object)[arms[:, 0] % 2 | (arms[:, 1] % 2 == 0)],
        **{title: arms[:, at] // 2 + 1 for at, title in enumerate(titles)},
        "daughters": counts,
        **{f"{title}_diameter": outsets.diameters[arms[:, at]] for at, title in enumerate(titles)},
        "angle": np.degrees(angles(outsets.directions[arms[:, 1]], outsets.directions[arms[:, 2]])),
    }
