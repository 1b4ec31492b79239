"""Small trees to review: a trunk along the last axis, with an arm to each side, of which the left has a twig."""

from dataclasses import replace

import numpy as np

from tubule import Grid, Image, io
from tubule.phantoms import Tube, draw

NAMES = {1: "trunk", 2: "L-arm", 3: "R-arm", 4: "twig"}
CASES = ("a", "b", "c")


def at(x, z, ndim):
    return (x, 8, z) if ndim == 3 else (x, z)


def tree(ndim, lean=0):
    """`lean` moves the right arm's tip."""

    def tube(start, end, radius, label):
        return Tube.through([at(*start, ndim), at(*end, ndim)], radius, label)

    tubes = [
        tube((40, 4), (40, 76), (6, 4), 1),
        tube((40, 30), (6, 50), 2.5, 2),
        tube((40, 50), (74, 70 + lean), 2.5, 3),
        tube((23, 40), (20, 66), 1.6, 4),
    ]
    return draw(tubes, (80, 17, 82) if ndim == 3 else (80, 82), [1] * ndim, overlap="first")


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def write_cohort(folder, ndim):
    """Write truth/, masks/, scans/, and wrong/ with the right arm taken for the left and a speck in a corner.

    Volumes are NIfTI in RAS order, and pictures are PNG.
    """
    for lean, case in enumerate(CASES):
        labels, file = tree(ndim, lean), case + (".nii.gz" if ndim == 3 else ".png")
        grid = Grid.from_spacing(labels.shape)
        grid = replace(grid, has_spacing=True, has_orientation=True) if ndim == 3 else grid
        wrong = np.array([0, 1, 2, 2, 4])[labels]
        wrong[at(slice(70, 73), slice(8, 11), ndim)] = 1
        io.write_labels(folder / "truth" / file, labels, grid, names=NAMES)
        io.write_labels(folder / "wrong" / file, wrong, grid)
        io.write_labels(folder / "masks" / file, (labels > 0) * (1 if ndim == 3 else 255), grid)
        scan = 100 * (labels > 0) + np.indices(labels.shape)[0]
        io.write_image(folder / "scans" / file, Image(scan[None].astype(np.uint8), grid))
    io.write_json(
        folder / "wrong" / "dataset.json", {"labels": {name: value for value, name in NAMES.items()}}
    )
    return folder
