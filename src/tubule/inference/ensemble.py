"""Average the results of several models, which may each work on a grid of their own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from tubule.findings.lookup import classes_at
from tubule.foreground import Foreground
from tubule.probabilities import MOST_CLASSES, SURE_BACKGROUND, Probabilities, Segmentation

_VOXELS_AT_ONCE = 2**16
_OWN_LABEL = 0.25
"""Less than a step of 1/255: it only decides between classes that rounding has made equal."""


def average(members: Sequence[Segmentation]) -> Segmentation:
    """Return the likeliest class by the mean probability. Outside its support, a member is sure of background."""
    if len(members) == 1:
        return members[0]
    shape = members[0].volume.grid.shape
    tables = [member.probabilities for member in members]
    classes = reduce(np.union1d, (table.classes for table in tables), np.zeros(1, np.uint8))
    support = Foreground.from_array(reduce(np.logical_or, (table.support.to_array(bool) for table in tables)))
    labels, kept, likeliest, values, background = [], [], [], [], []
    for voxels in np.array_split(support.voxels, 1 + support.count // _VOXELS_AT_ONCE):
        sums, votes = np.zeros((2, len(voxels), len(classes)), np.float32)
        for member, table in zip(members, tables, strict=True):
            numbers = table.support.locate(voxels)
            rows = np.flatnonzero(numbers >= 0)
            own = numbers[numbers >= 0]
            sums[numbers < 0, 0] += 255
            sums[rows, 0] += table.background[own]
            sums[rows[:, None], np.searchsorted(classes, table.classes[own])] += table.values[own]
            chosen = classes_at(member.volume.foreground, voxels)
            votes[np.arange(len(voxels)), np.searchsorted(classes, chosen)] += _OWN_LABEL
        labels.append(classes[(sums + votes).argmax(axis=1)])
        kept.append(sums[:, 0] < 255 * SURE_BACKGROUND * len(members))
        means = np.rint(sums[kept[-1]] / len(members)).astype(np.uint8)
        order = 1 + np.argsort(~means[:, 1:], axis=1, kind="stable")[:, :MOST_CLASSES]
        likeliest.append(classes[order])
        values.append(np.take_along_axis(means, order, axis=1))
        background.append(means[:, 0])
    foreground, unsure = (
        Foreground.from_voxels(support.voxels, np.concatenate(parts), shape) for parts in (labels, kept)
    )
    return Segmentation(
        replace(members[0].volume, foreground=foreground),
        Probabilities(unsure, *map(np.concatenate, (likeliest, values, background))),
    )
