"""From a rule's wish to a patch that a network can train on."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from tubule.errors import InputError, check_choice
from tubule.planning.network import Network
from tubule.planning.rules import context_patch, fdps, lattice, most_similar, round_up

RULES = ("fdps", "paper", "control", "context", "unchanged")

_THICK = 3
"""nnU-Net's ratio of anisotropy, both for spacings and for the patch shape that means dummy-2D."""
_LEAST_FILL = 0.85
"""A fitted patch may give up this much volume for better proportions; a lattice of 32 is coarse."""
_LEAST_CONTEXTS = 2
"""Small patches with a side of fewer context lengths confuse the zones of a trunk."""


@dataclass(frozen=True)
class Layout:
    """A patch with its network and its images. Every sequence is in the axis order of nnU-Net's plans.

    Attributes
    ----------
    spacing, image : tuple of float
        The voxel size and the median image size in voxels, after nnU-Net's resampling.
    outputs : int
        The number of classes, background included.
    """

    patch: tuple[int, ...]
    network: Network
    spacing: tuple[float, ...]
    image: tuple[float, ...]
    outputs: int

    @property
    def memory(self) -> int:
        """Feature-map elements of one sample."""
        return self.network.memory(self.patch, self.outputs)

    @property
    def dummy_2d(self) -> bool:
        """Whether nnU-Net rotates this 3D patch in plane only, which it decides from the sides alone."""
        return bool(_dummy_2d(np.array([self.patch]))[0])

    def resized(self, patch: Sequence[int]) -> "Layout":
        """Keep the network if the patch fits it. Otherwise derive its strides anew, and pad the patch."""
        if self.network.fits(patch):
            return replace(self, patch=tuple(patch))
        halvings = max(self.network.divisors).bit_length() - 1
        network = self.network.derived(patch, self.spacing, halvings=halvings)
        return replace(self, patch=round_up(patch, network.divisors), network=network)


@dataclass(frozen=True)
class PatchPlan:
    """What a rule made of a layout, and in `notes` every departure from the rule and every side effect."""

    rule: str
    before: Layout
    after: Layout
    notes: tuple[str, ...]


def plan_patch(
    parent: Layout, rule: str, *, dimensions: ArrayLike, context_length: ArrayLike, small: bool = False
) -> PatchPlan:
    """Apply one of `RULES` to the parent's patch. The measures are in the parent's axis order.

    "fdps" and "context" stay on the stride lattice, within the parent's memory and within the images, and
    leave dummy-2D augmentation as it was. "paper" and "control" are literal, and only made divisible.
    In a `small` parent, as that of a quick run, "fdps" also leaves the context that tells classes apart.
    """
    check_choice("rule", rule, RULES)
    notes: list[str] = []
    if rule == "fdps":
        after = _safe_fdps(parent, np.array(dimensions, float), notes)
        if small and _loses_context(parent, after, context_length):
            after = parent
            notes = [
                f"FDPS would cut a side of this small patch to under {_LEAST_CONTEXTS} context lengths, too "
                "little to tell the classes apart, so the parent's patch stays."
            ]
    elif rule == "context":
        after = _safe_context(parent, np.asarray(context_length, float), notes)
    elif rule == "paper":
        wanted = fdps(parent.patch, dimensions)
        after = parent.resized(wanted)
        if after.patch != wanted:
            notes.append("The paper's patch was padded to a multiple of the network's strides.")
    elif rule == "control":
        sides = np.array(parent.patch, float)
        sides[sides.argmax()] *= max(1, math.prod(fdps(parent.patch, dimensions)) / sides.prod())
        after = parent.resized(round_up(sides.round(6), parent.network.divisors))
    else:
        after = parent
    return PatchPlan(rule, parent, after, (*notes, *_side_effects(parent, after)))


def _safe_fdps(parent: Layout, dimensions: np.ndarray, notes: list[str]) -> Layout:
    thick = np.array(parent.spacing) > _THICK * min(parent.spacing)
    if thick.any():
        notes.append(
            "The slices are over 3 times thicker than the finest spacing, so that axis keeps its side."
        )
    if np.isnan(dimensions[~thick]).any():
        notes.append("An axis too short to have a fractal dimension keeps its side.")
    dimensions[thick] = np.nan
    wanted = fdps(parent.patch, dimensions)
    if wanted == parent.patch:
        notes.append(
            "FDPS leaves the patch as it is: its sides are equal or in order, or the dimensions tie."
        )
    return _fit(parent, wanted, wanted, np.isnan(dimensions), notes)


def _loses_context(parent: Layout, after: Layout, lengths: ArrayLike) -> bool:
    least = np.minimum(parent.patch, _LEAST_CONTEXTS * np.divide(lengths, parent.spacing))
    return parent.outputs > 2 and bool(np.less(after.patch, least).any())


def _safe_context(parent: Layout, lengths: np.ndarray, notes: list[str]) -> Layout:
    wanted = parent.patch
    with suppress(InputError):  # Only a parent that is off its own lattice leaves no patch near its volume.
        wanted = context_patch(
            lengths, spacing=parent.spacing, divisors=parent.network.divisors, budget=math.prod(parent.patch)
        )
    return _fit(parent, wanted, lengths / parent.spacing, np.zeros(len(lengths), bool), notes)


def _fit(
    parent: Layout, wanted: tuple[int, ...], proportions: ArrayLike, fixed: np.ndarray, notes: list[str]
) -> Layout:
    """Return the wanted patch if it is safe, or else the safe one on the parent's lattice most like it."""
    layout = parent.resized(wanted)
    faults = {
        "is off the stride lattice": layout.patch != wanted,
        "needs more memory than the parent": layout.memory > parent.memory,
        "leaves much of the parent's memory unused": math.prod(wanted)
        < _LEAST_FILL * math.prod(parent.patch),
        "is larger than the images": np.greater(
            wanted, round_up(parent.image, layout.network.divisors)
        ).any(),
        "would switch dummy-2D augmentation": layout.dummy_2d != parent.dummy_2d,
    }
    if not any(faults.values()):
        return layout
    divisors = np.array(parent.network.divisors)
    largest = np.array(round_up(parent.image, divisors))
    kept = np.minimum(round_up(parent.patch, divisors), largest)
    # With the network unchanged, memory is proportional to volume.
    patches = lattice(
        divisors,
        np.where(fixed, kept, np.minimum(2 * divisors, kept)),
        np.where(fixed, kept, largest),
        math.prod(parent.patch),
    )
    patches = patches[(_dummy_2d(patches) == parent.dummy_2d) & (patches.prod(axis=1) > divisors.prod())]
    reasons = " and ".join(reason for reason, applies in faults.items() if applies)
    if not len(patches):
        notes.append(f"The rule's patch {reasons}, and no other is safe, so the parent's stays.")
        return parent.resized(parent.patch)
    volumes = patches.prod(axis=1)
    patch = most_similar(patches[volumes >= _LEAST_FILL * volumes.max()], proportions, volumes.max())
    notes.append(f"The rule's patch {reasons}. It was rounded to the most similar safe one.")
    return replace(parent, patch=patch)


def _dummy_2d(patches: np.ndarray) -> np.ndarray:
    return (patches.max(axis=1) > _THICK * patches[:, 0]) & (patches.shape[1] == 3)


def _side_effects(before: Layout, after: Layout) -> list[str]:
    notes = []
    if after.network != before.network:
        notes.append(
            f"The patch is no multiple of the parent's total strides {before.network.divisors}, so the "
            f"network was derived anew, with {after.network.divisors} and {after.network.stages} stages."
        )
    if after.memory > before.memory:
        notes.append(f"This patch needs {after.memory / before.memory:.2f} times the parent's GPU memory.")
    if after.dummy_2d != before.dummy_2d:
        notes.append(f"This patch switches dummy-2D augmentation {'on' if after.dummy_2d else 'off'}.")
    if len(after.patch) == 2 and len({max(one.patch) > 1.5 * min(one.patch) for one in (before, after)}) == 2:
        notes.append(
            "nnU-Net rotates a 2D patch by up to 15 degrees if it is long and 180 if not; that changes."
        )
    return notes
