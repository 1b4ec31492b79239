"""A place where a label map is wrong, and the kinds of such places."""

from dataclasses import dataclass
from typing import Literal, get_args

Kind = Literal["break", "false_bridge", "missed_branch", "wrong_class", "false_branch", "speck"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Finding:
    """One fault. Lengths are in mm.

    Attributes
    ----------
    kind : {"break", "false_bridge", "missed_branch", "wrong_class", "false_branch", "speck"}
    label : int
        The true class; for a false bridge, a false branch or a speck, the predicted one.
    other_label : int or None
        The class that was predicted instead, for a wrong class.
    length : float
        Along the centreline; for a speck, the longest side of its box.
    gap : float or None
        The straight distance between the two ends that a break parts, or that a false bridge joins.
    position : tuple of float
        The middle of the stretch, in RAS mm.
    voxel : tuple of int
        The same place as an array index.
    """

    kind: Kind
    label: int
    other_label: int | None
    length: float
    gap: float | None
    position: tuple[float, ...]
    voxel: tuple[int, ...]
