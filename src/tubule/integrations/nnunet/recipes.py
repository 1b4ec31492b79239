"""The fixed work of `--quick` and `--medium`, so that a result does not depend on the machine's speed."""

from dataclasses import dataclass, replace

EDITION = 2
"""Raised whenever a recipe changes. A run keeps the edition that it began with."""


@dataclass(frozen=True)
class Recipe:
    """A small network, and how it is trained.

    Attributes
    ----------
    voxels : int
        The most that a patch holds.
    features : tuple of int
        Those of each stage, from the full resolution down. No axis is halved more often than they allow.
    convolutions : tuple of int
        How many each stage of the encoder has. The last number also holds for the stages below.
    bias : bool
        Whether convolutions have one. The batch norm behind each takes it out again.
    settles : bool
        Whether the rate falls to zero step by step, and batch norm averages over the end of the training.
    by_class : bool
        Whether focusing draws a class first, and then a patch.
    merged : float
        The weight that focusing gives the loss of all classes as one. It finds thin vessels before the
        network can name them, but more of it leaves the naming behind.
    coarse : bool
        Whether focusing keeps Dice + CE at the coarser resolutions, where names are learned soonest.
    """

    voxels: int
    features: tuple[int, ...]
    convolutions: tuple[int, ...]
    batch: int
    epochs: int
    steps: int
    by_class: bool
    merged: float
    coarse: bool = True
    bias: bool = False
    settles: bool = True


# The full resolution costs most and tells least about a name, so its stage is narrow and shallow.
# In 3D the others' widths are multiples of 16, which Winograd's convolution needs.
# A picture's patch holds most of its classes anyway, and drawing by class would only make rare ones too likely.
QUICK = {
    2: Recipe(256**2, (8, 16, 24, 48, 96, 128), (1, 1, 2), 4, epochs=17, steps=100, by_class=False, merged=0),
    3: Recipe(40**3, (8, 32, 48, 96), (1, 1, 2), 3, epochs=16, steps=100, by_class=True, merged=1),
}
MEDIUM = {
    2: replace(QUICK[2], voxels=320**2, features=(16, 24, 48, 96, 128, 192, 192), epochs=36, steps=150),
    3: replace(QUICK[3], voxels=64**3, features=(16, 32, 64, 96, 128), batch=2, epochs=25, merged=0.5),
}
_FIRST = Recipe(
    40**3,
    (16, 16, 32, 64),
    (1, 2),
    3,
    epochs=20,
    steps=100,
    by_class=True,
    merged=1,
    coarse=False,
    bias=True,
    settles=False,
)
FIRST_QUICK = {
    2: replace(_FIRST, voxels=256**2, features=(8, 16, 32, 64, 96, 128), batch=4, steps=150),
    3: _FIRST,
}
"""Edition 1, with which runs of release 0.2.0 continue."""
