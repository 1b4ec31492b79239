"""Triangle meshes, as surfaces are written and read."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Mesh:
    """A surface of triangles.

    Attributes
    ----------
    points : (N, 3) float32
        In LPS mm, as Slicer and ParaView take them.
    triangles : (M, 3) int32
        Rows of `points`, anticlockwise as seen from outside.
    classes : (M,) int, optional
        The class behind each triangle.
    patches : (M,) int, optional
        Of a surface with caps: 1 for the wall, and from 2 on for the caps, as VMTK numbers them.
    patch_names : dict of int to str
        The name of each patch.
    """

    points: np.ndarray
    triangles: np.ndarray
    classes: np.ndarray | None = None
    patches: np.ndarray | None = None
    patch_names: dict[int, str] = field(default_factory=dict)
