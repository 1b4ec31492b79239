"""Merge separately stored structures into one label map."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from tubule.checks import name_key
from tubule.errors import InputError
from tubule.foreground import Foreground

_PAIRS_SHOWN = 5


def merge_structures(
    parts: Sequence[Foreground], names: Mapping[int, str], priority: Sequence[str] = ()
) -> Foreground:
    """Join maps of one shape that have different classes.

    A voxel in several goes to the class whose name comes first in `priority`. If that does not decide every
    such voxel, the overlap is refused with its count.
    """
    shape = parts[0].shape
    runs = np.concatenate([part.runs for part in parts])
    values = np.concatenate([part.values for part in parts])
    row_starts = (runs[:, 0].astype(np.int64) * shape[-2] + runs[:, 1]) * shape[-1]
    starts, stops = row_starts + runs[:, 2], row_starts + runs[:, 3]
    # Cut the runs wherever any begins or ends, so that two pieces are either equal or apart.
    cuts = np.unique(np.concatenate([starts, stops]))
    first = np.searchsorted(cuts, starts)
    counts = np.searchsorted(cuts, stops) - first
    piece = np.arange(counts.sum()) + np.repeat(first - np.cumsum(counts) + counts, counts)
    values = np.repeat(values, counts)
    ranks = _ranks(values, names, priority)
    order = np.lexsort((values, ranks, piece))
    piece = piece[order]
    values = values[order]
    ranks = ranks[order]
    wins = np.diff(piece, prepend=-1) > 0
    lengths = cuts[piece + 1] - cuts[piece]
    if len(tied := np.flatnonzero(wins[:-1] & ~wins[1:] & (ranks[:-1] == ranks[1:]))):
        raise InputError(_overlap_message(values[tied], values[tied + 1], lengths[tied], names))
    rows, columns = np.divmod(cuts[piece[wins]], shape[-1])
    pieces = np.column_stack([*np.divmod(rows, shape[-2]), columns, columns + lengths[wins]]).astype(np.int32)
    return Foreground(shape, pieces, values[wins]).relabelled(values[wins])


def _ranks(values: np.ndarray, names: Mapping[int, str], priority: Sequence[str]) -> np.ndarray:
    """Return each value's place in `priority`; all that it leaves out share the last."""
    place = {name_key(name): rank for rank, name in reversed(list(enumerate(priority)))}
    classes, inverse = np.unique(values, return_inverse=True)
    keys = [name_key(names.get(value, str(value))) for value in classes.tolist()]
    return np.array([place.get(key, len(priority)) for key in keys], int)[inverse]


def _overlap_message(
    ones: np.ndarray, others: np.ndarray, lengths: np.ndarray, names: Mapping[int, str]
) -> str:
    voxels: Counter[tuple[str, str]] = Counter()
    for one, other, length in zip(ones.tolist(), others.tolist(), lengths.tolist(), strict=True):
        voxels[names.get(one, str(one)), names.get(other, str(other))] += length
    pairs = voxels.most_common(_PAIRS_SHOWN)
    listed = "; ".join(f"'{one}' and '{other}': {count}" for (one, other), count in pairs)
    if len(voxels) > len(pairs):
        listed += "; ..."
    involved = dict.fromkeys(name for pair in voxels for name in pair)
    return (
        f"its structures overlap in {voxels.total()} voxels ({listed}), but a voxel has one class. "
        f"Say which wins with --priority, which takes these names, strongest first: {','.join(involved)}"
    )
