"""The voxels in which two label maps differ, and label maps as one line of text."""

import base64
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tubule.errors import InputError
from tubule.findings.lookup import classes_at
from tubule.foreground import Foreground


class Patch(NamedTuple):
    """What some voxels held before a change, and after it. One that was or became background is in only one.

    Examples
    --------
    >>> before, after = Foreground.from_array([[1, 1, 2, 0]]), Foreground.from_array([[1, 3, 0, 3]])
    >>> patch = Patch.from_text(Patch.between(before, after).to_text(), before.shape)
    >>> patch.undone(after).to_array().tolist()
    [[1, 1, 2, 0]]
    """

    old: Foreground
    new: Foreground

    @classmethod
    def between(cls, before: Foreground, after: Foreground) -> "Patch":
        """Compare two maps of one shape."""
        return cls(_unlike(before, after), _unlike(after, before))

    def undone(self, after: Foreground) -> Foreground | None:
        """Return the map before the change; None if `after` is not what the change left."""
        if _unlike(self.new, after).count:
            return None
        rest = _unlike(after, self.new)
        return None if classes_at(rest, self.old.voxels).any() else rest.joined(self.old)

    def to_text(self) -> str:
        """Return both sides as `labels_to_text` does, with a space between."""
        return " ".join(map(labels_to_text, self))

    @classmethod
    def from_text(cls, text: str, shape: Sequence[int]) -> "Patch":
        """Read what `to_text` gave for maps of this shape."""
        old, _, new = text.partition(" ")
        return cls(labels_from_text(old, shape), labels_from_text(new, shape))


def labels_to_text(labels: Foreground) -> str:
    """Return base64 of three deflated rows of little-endian int64: each run's gap, length and class.

    The gap is the number of voxels, in C order, since the end of the run before.
    """
    starts = np.ravel_multi_index(tuple(labels.runs[:, :3].T), labels.shape3)
    gaps = starts - np.append(0, starts + labels.lengths)[:-1]
    table = np.array([gaps, labels.lengths, labels.values], "<i8")
    return base64.b64encode(zlib.compress(table.tobytes(), 1)).decode()


def labels_from_text(text: str, shape: Sequence[int]) -> Foreground:
    """Read what `labels_to_text` gave for a map of this shape."""
    try:
        gaps, lengths, values = np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8").reshape(3, -1)
        i, j, k = np.unravel_index(np.cumsum(gaps + lengths) - lengths, (1, *shape)[-3:])
        # Kernels do not check indices.
        if (gaps < 0).any() or (lengths < 1).any() or (lengths > shape[-1] - k).any() or (values < 1).any():
            raise ValueError("a run is out of place")
    except (ValueError, zlib.error) as error:
        raise InputError("its stored voxels are damaged, or belong to a map of another shape.") from error
    runs = np.column_stack([i, j, k, k + lengths]).astype(np.int32)
    return Foreground(tuple(shape), runs, values.astype(np.int64))


def _unlike(labels: Foreground, other: Foreground) -> Foreground:
    """Keep the voxels of `labels` at which `other` holds something else."""
    differs = classes_at(other, labels.voxels) != labels.labels
    return Foreground.from_voxels(labels.voxels[differs], labels.labels[differs], labels.shape)
