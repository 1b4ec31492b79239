"""One value is one structure in every case of a cohort, whichever files a patient lacks."""

import json

import numpy as np
import pytest

from tubule import Grid, write_labels
from tubule.dataset import check_dataset, open_dataset
from tubule.io import Reading, label_maps

ROWS = {"accessory": 1, "aorta": 4, "renal": 7}
GRID = Grid.from_spacing((10, 6, 6), (1, 1, 1))


def drawn(values):
    labels = np.zeros(GRID.shape, np.uint8)
    for name, value in values.items():
        labels[ROWS[name], 1:5, 2] = value
    return labels


def write_masks(folder, names):
    for name in names:
        write_labels(folder / f"{name}.nii.gz", drawn({name: 1}), GRID)


def write_segments(folder, names):
    values = {name: value for value, name in enumerate(names, 1)}
    write_labels(f"{folder}.seg.nrrd", drawn(values), GRID, names=dict(enumerate(names, 1)))


def values_by_row(source, reading):
    maps = label_maps(source)
    reading = reading.for_cohort(source, maps)
    volumes = [reading.labels(path) for path in maps.values()]
    found = {name: {int(volume.array[row, 2, 2]) for volume in volumes} - {0} for name, row in ROWS.items()}
    return found, reading.class_names


@pytest.mark.parametrize("write", [write_masks, write_segments])
@pytest.mark.parametrize("seed", range(4))
def test_a_missing_structure_moves_no_other(tmp_path, write, seed):
    generator = np.random.default_rng(seed)
    for case in range(3):
        write(tmp_path / "labels" / f"p{case}", generator.permutation(list(ROWS))[:2].tolist())
    write(tmp_path / "labels" / "whole", list(ROWS))
    found, names = values_by_row(tmp_path / "labels", Reading())
    assert found == {name: {value} for value, name in names.items()}
    assert names == check_dataset(open_dataset(tmp_path / "labels", labels_only=True)).dataset.names


@pytest.mark.parametrize("write", [write_masks, write_segments])
def test_a_dataset_json_fixes_the_values_that_it_names(tmp_path, write):
    write(tmp_path / "labels" / "p0", ["aorta", "renal"])
    write(tmp_path / "labels" / "p1", ["accessory", "aorta", "renal"])
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "Aorta": 9}}))
    found, names = values_by_row(tmp_path / "labels", Reading())
    assert found["aorta"] == {9}
    assert found == {name.lower(): {value} for value, name in names.items()}


def test_names_that_no_file_shares_merely_rename(tmp_path):
    write_segments(tmp_path / "p0", ["aorta", "renal"])
    found, names = values_by_row(tmp_path, Reading(names={1: "Hauptschlagader"}))
    assert (found["aorta"], found["renal"], names) == ({1}, {2}, {1: "Hauptschlagader", 2: "renal"})
