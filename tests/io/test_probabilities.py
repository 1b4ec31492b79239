import numpy as np
import pytest

from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.geometry import Reorientation
from tubule.io import list_cases, write_labels
from tubule.io.probabilities import (
    find_probabilities,
    probabilities_path,
    read_probabilities,
    write_probabilities,
)
from tubule.probabilities import Probabilities
from tubule.volume import Grid, Volume


def dense_case(shape=(6, 6, 6), seed=0):
    random = np.random.default_rng(seed)
    weights = random.random((7, *shape)) ** 4
    weights[0] += 1000 * (random.random(shape) < 0.8)
    dense = (weights / weights.sum(axis=0)).astype(np.float32)
    return dense, Volume(Foreground.from_array(dense.argmax(axis=0)), Grid(shape, np.diag([-1, 2, 3, 1.0])))


def assert_holds(found, dense):
    unsure = dense[0] < 0.95
    assert np.array_equal(found.support.to_array(), unsure)
    table = dense[:, unsure].T * 255
    assert np.abs(found.background - table[:, 0]).max() < 0.51
    assert np.abs(found.values - np.take_along_axis(table, found.classes, axis=1)).max() < 0.51
    assert np.abs(found.values + np.sort(-table[:, 1:], axis=1)[:, :4]).max() < 0.51


@pytest.mark.parametrize("turn", [Reorientation((0, 1, 2)), Reorientation((2, 0, 1), (0, 2))])
def test_a_file_is_read_in_the_storage_order_of_its_labels(tmp_path, turn):
    dense, volume = dense_case((4, 5, 6))
    write_labels(tmp_path / "a.nii.gz", volume, volume)
    assert find_probabilities(tmp_path / "a.nii.gz") is None
    path = probabilities_path(tmp_path / "a.nii.gz")
    write_probabilities(path, Probabilities.from_channels(dense), volume.grid)
    assert list(list_cases(tmp_path)) == ["a"]
    found = read_probabilities(find_probabilities(tmp_path / "a.nii.gz"), turn.apply(volume))
    assert_holds(found, turn.apply(dense))


@pytest.mark.parametrize("turn", [Reorientation((2, 1, 0)), Reorientation((2, 1, 0), (2,))])
def test_the_files_of_nnunet_are_read_whichever_reader_it_used(tmp_path, turn):
    dense, volume = dense_case()
    np.savez_compressed(tmp_path / "a.npz", probabilities=turn.apply(dense).copy())
    assert_holds(read_probabilities(find_probabilities(tmp_path / "a.nii.gz"), volume), dense)


def test_probabilities_of_another_scan_or_of_regions_are_refused(tmp_path):
    dense, volume = dense_case()
    write_probabilities(tmp_path / "a.npz", Probabilities.from_channels(dense), volume.grid)
    with pytest.raises(InputError, match="do not fit"):
        read_probabilities(tmp_path / "a.npz", dense_case(seed=1)[1])
    np.savez(tmp_path / "b.npz", probabilities=dense[1:].transpose(0, 3, 2, 1).copy())
    with pytest.raises(InputError, match="regions"):
        read_probabilities(tmp_path / "b.npz", volume)


@pytest.mark.parametrize("stored", [(2, 1, 0), (0, 1, 2)])
@pytest.mark.parametrize("mirrored_mask", [False, True])
def test_the_axis_order_of_nnunet_is_found_though_no_voxel_is_sure(tmp_path, stored, mirrored_mask):
    labels = np.zeros((8, 8, 8), int)
    labels[:3, 2, 5:] = 1
    labels[5:, 2, :3] = 2 if mirrored_mask else 0  # Then only the classes tell the orders apart.
    dense = np.stack([np.where(labels == value, 0.9, 0.05) for value in range(3)]).astype(np.float32)
    np.savez(tmp_path / "a.npz", probabilities=Reorientation(stored).apply(dense).copy())
    grid = Grid(labels.shape, np.diag([-1, -1, 1, 1.0]))
    assert_holds(read_probabilities(tmp_path / "a.npz", Volume(Foreground.from_array(labels), grid)), dense)
    with pytest.raises(InputError, match="do not fit"):
        read_probabilities(tmp_path / "a.npz", Volume(Foreground.from_array(np.roll(labels, 2, 1)), grid))


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_a_file_of_nnunet_that_is_cut_short_is_an_error(tmp_path, kept):
    (dense, volume), path = dense_case(), tmp_path / "a.npz"
    np.savez_compressed(path, probabilities=dense.transpose(0, 3, 2, 1).copy())
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"a\.npz: the file is cut short"):
        read_probabilities(find_probabilities(tmp_path / "a.nii.gz"), volume)
