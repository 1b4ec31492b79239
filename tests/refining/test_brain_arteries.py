from dataclasses import replace

import numpy as np
import pytest

from tubule import Atlas, InputError, refine
from tubule.foreground import Foreground
from tubule.phantoms import Phantom, Tube, ring
from tubule.volume import Grid, Volume

SPACING = (0.6, 0.6, 0.6)
# A plain circle of Willis in LPS mm: the points and the radius of each artery of the left side.
LEFT = {
    "ICA": ([(15, 0, 0), (12, -7, -13), (14, 8, -22), (30, 20, -38), (30, 20, -60)], 2.2),
    "M1": ([(15, 0, 0), (25, -2, 1), (35, -2, 1)], 1.4),
    "M2": ([(35, -2, 1), (42, 5, 12), (42, 25, 28), (50, 45, 40)], 1.0),
    "A1": ([(15, 0, 0), (8, -3, 1), (2.5, -7, 2)], 1.1),
    "A2": ([(2.5, -7, 2), (2.5, -20, 18), (2.5, -18, 34), (2.5, 15, 46)], 1.0),
    "P1": ([(0, 16, 0), (9, 14, 2)], 1.1),
    "P2": ([(9, 14, 2), (19, 24, 0), (18, 42, 3), (12, 70, 8)], 1.0),
    "VA": ([(0, 22, -28), (7, 30, -40), (12, 40, -55)], 1.5),
}


def brain():
    arteries = {"BA": ([(0, 16, 0), (0, 17, -14), (0, 22, -28)], 1.7)}
    for name, (points, radius) in LEFT.items():
        arteries[f"L-{name}"] = points, radius
        arteries[f"R-{name}"] = np.multiply(points, (-1, 1, 1)), radius
    tubes = [Tube.through(*artery, labels=value) for value, artery in enumerate(arteries.values(), 1)]
    return Phantom.around(tubes, SPACING).labels, list(arteries)


def in_lps(mask):
    return Volume(Foreground.from_array(mask), Grid(mask.shape, np.diag([-0.6, -0.6, 0.6, 1])))


def test_it_names_a_textbook_circle_of_willis():
    labels, names = brain()
    named = refine(in_lps(labels > 0), Atlas.load("brain-arteries"))
    found = [named.names[np.bincount(named.array[labels == value]).argmax()] for value in range(1, 18)]
    assert found == names
    assert np.array_equal(named.array > 0, labels > 0)


def test_it_refuses_another_anatomy_and_a_mask_without_sides():
    atlas = Atlas.load("brain-arteries")
    with pytest.raises(InputError, match="cannot be named"):
        refine(in_lps(Phantom.around(ring(), SPACING).labels > 0), atlas)
    mask = in_lps(brain()[0] > 0)
    with pytest.raises(InputError, match="which side is left"):
        refine(replace(mask, grid=replace(mask.grid, has_orientation=False)), atlas)
