"""Find which classes are each other's mirror image. A wrong pair would teach wrong names, so doubt means none."""

from collections.abc import Sequence

import numpy as np

# Distances are in units of the anatomy's size.
SIDED = 0.15
"""A class whose middle lies farther from the midline belongs to one side."""
_ALIKE = 0.5
"""Partners differ by less than this in their mirrored middles, and in the logarithms of their radii."""
_UNPAIRED = 1.0
"""What it costs to leave a class of one side alone. Two classes that differ by more are no pair."""
_BY_CONTACTS = 0.7
"""Partners touch each other's partners, which tells apart small vessels that leave side by side."""
_MIDLINE = 0.2
"""What it costs to take a class for its own mirror image. Few are, and a pair near the midline looks so too."""
_PAIRED_SHARE, _KEPT_CONTACTS = 0.7, 0.6
"""In an anatomy with two sides, so many sided classes have partners, and a mirror keeps so many contacts."""
_ROUNDS = 4


def find_partners(
    places: np.ndarray,
    log_radii: np.ndarray,
    log_lengths: np.ndarray,
    present: np.ndarray,
    contacts: np.ndarray,
    named: Sequence[tuple[int, int]],
) -> np.ndarray:
    """Return what each class is in a mirror; all are themselves if the anatomy has no left and right.

    `places` are the (cases, C, ndim) middles of the classes that are `present`, and `contacts` says how often
    each touches each. Pairs are the `named` ones, and if there are none, those that lie and touch alike.
    """
    alone = np.arange(present.shape[1])
    presence = present.mean(axis=0)
    middles = (places * present[..., None]).sum(axis=0) / present.sum(axis=0).clip(1)[:, None]
    widths = np.abs(log_radii[:, None] - log_radii)
    unlike = widths / 2 + np.abs(log_lengths[:, None] - log_lengths) / 8
    seen = np.outer(presence, presence) > 0
    partners = alone.copy()
    for pair in named:
        partners[list(pair)] = pair[::-1]
    likest = partners
    for _ in range(_ROUNDS):
        sideways, distances = _mirrored(middles, presence, likest)
        if not named:
            costs = own = np.where(seen, distances + unlike, _UNPAIRED)
            for _ in range(2):
                costs = own + _BY_CONTACTS * _unlike_contacts(costs, contacts)
            likest = costs.argmin(axis=1)
            partners = _matched(costs, seen & (distances < _ALIKE) & (widths < _ALIKE))

    # Names alone do not do: the heart's left and right arteries are no mirror images.
    weights = presence * (np.abs(sideways) > SIDED) * (presence[partners] > 0)
    paired = (partners != alone) & (distances[alone, partners] < _ALIKE)
    known = contacts * seen[partners][:, partners]
    kept = np.minimum(known, known[partners][:, partners]).sum() >= _KEPT_CONTACTS * known.sum()
    return partners if kept and weights @ paired > _PAIRED_SHARE * weights.sum() else alone


def _mirrored(
    middles: np.ndarray, presence: np.ndarray, partners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each middle lies from the midplane, and how far its mirror image from each other middle.

    The plane is that between the partners so far, as a few cases may all be turned.
    """
    weights = presence * presence[partners]
    gaps = middles - middles[partners]
    normal = (weights * gaps[:, 0]) @ gaps + np.eye(middles.shape[1])[0]
    normal /= np.linalg.norm(normal)
    sideways = middles @ normal
    sideways -= np.clip(weights @ sideways / max(weights.sum(), 1e-9), -SIDED, SIDED)
    images = middles - 2 * sideways[:, None] * normal
    return sideways, np.linalg.norm(images[:, None] - middles, axis=2)


def _unlike_contacts(costs: np.ndarray, contacts: np.ndarray) -> np.ndarray:
    """Return for each two classes what it costs, on average, to pair what one touches with what the other does."""
    usual = contacts >= contacts.max(axis=1, keepdims=True) / 2
    usual &= contacts > 0
    best = np.array([costs[:, touched].min(axis=1, initial=_ALIKE) for touched in usual])
    means = usual @ best.T / usual.sum(axis=1, keepdims=True).clip(1)
    return (means + means.T) / 2


def _matched(costs: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """Pair the classes that gain most by it, against being their own mirror images or having none."""
    partners = np.arange(len(costs))
    single = np.minimum(costs.diagonal() + _MIDLINE, _UNPAIRED)
    gains = single[:, None] + single - costs - costs.T
    hopeful = possible & (gains > 0)
    for one, other in np.argwhere(hopeful)[np.argsort(-gains[hopeful], kind="stable")]:
        if partners[one] == one and partners[other] == other:
            partners[[one, other]] = other, one
    return partners
