"""Cleaning without an atlas."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import ndimage

from tubule import Grid, InputError, read_labels, write_labels
from tubule.cli import main
from tubule.refining.islands import remove_islands
from tubule.volume import as_volume


def noise(seed, shape):
    generator = np.random.default_rng(seed)
    return np.where(generator.random(shape) < 0.25, generator.integers(1, 4, shape), 0)


def cleaned_by_scipy(labels, least_size):
    """`least_size` is given a class and the sizes of its pieces."""
    cleaned = labels.copy()
    for value in (1, 2, 3):
        pieces = ndimage.label(labels == value, np.ones((3,) * labels.ndim))[0]
        sizes = np.bincount(pieces.ravel())
        cleaned[(pieces > 0) & (sizes[pieces] < least_size(value, np.sort(sizes[1:])))] = 0
    return cleaned


@pytest.mark.parametrize("shape", [(30, 31), (9, 10, 11)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_what_goes_is_what_scipy_counts(seed, shape):
    labels = noise(seed, shape)
    volume, voxel = as_volume(labels, (0.5,) * len(shape)), 0.5 ** len(shape)
    for limits, least_size in (
        ({"min_voxels": 3}, lambda value, sizes: 3),
        ({"min_volume": {None: 2 * voxel, 2: 3.5 * voxel}}, lambda value, sizes: 4 if value == 2 else 2),
        ({"keep_largest": {"1-2": 2}}, lambda value, sizes: sizes[-2] if value < 3 else 0),
    ):
        cleaned = remove_islands(volume, **limits)
        assert np.array_equal(cleaned.array, cleaned_by_scipy(labels, least_size))
        assert sum(change.voxels for change in cleaned.changes) == np.count_nonzero(cleaned.array != labels)
        assert all(labels[c.voxel] == c.label and not cleaned.array[c.voxel] for c in cleaned.changes)


def test_a_removed_vessel_has_the_length_of_its_course():
    labels = np.zeros((60, 60), int)
    labels[:, :12] = labels[10:50, 20:23] = labels[47:50, 20:58] = labels[2, 40] = 1
    bent, speck = remove_islands(labels, keep_largest=1).changes
    assert bent.length == pytest.approx(38.5 + 36.5, rel=0.07)
    assert (speck.kind, speck.length, speck.reason) == ("speck", 1, "its class keeps 1 piece")


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"min_volume": 2}, "no spacing"),
        ({"keep_largest": 0}, "above 0"),
        ({"min_voxels": 1.5}, "whole number"),
        ({"min_voxels": float("nan")}, "whole number"),
        ({"min_voxels": {"aorta": 2}}, "no class is named"),
    ],
)
def test_a_limit_that_cannot_be_used_is_refused(limits, cause):
    with pytest.raises(InputError, match=cause):
        remove_islands(noise(0, (8, 8)), **limits)


def test_the_command_removes_only_what_it_is_asked_to(tmp_path):
    labels = noise(0, (9, 10, 11))
    write_labels(tmp_path / "in" / "a.nii.gz", labels, Grid.from_spacing(labels.shape, (1, 1, 1)))
    (tmp_path / "in" / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "aorta": 2}}))
    line = ["refine", str(tmp_path / "in"), "-o", str(tmp_path / "out")]
    assert "nothing to refine by" in CliRunner().invoke(main, line).output
    assert not (tmp_path / "out").exists()
    for _ in range(2):
        assert CliRunner().invoke(main, [*line, "--keep-largest", "aorta=1"]).exit_code == 0
    expected = cleaned_by_scipy(labels, lambda value, sizes: sizes[-1] if value == 2 else 0)
    assert np.array_equal(read_labels(tmp_path / "out" / "a.nii.gz").array, expected)
    changes = json.loads((tmp_path / "out" / "a.changes.json").read_text())["changes"]
    assert sum(change["voxels"] for change in changes) == np.count_nonzero(expected != labels)
