"""`atlas` and `refine` match classes by name, and refined labels keep their numbers."""

import json

import numpy as np
import pytest

from tubule import read_labels, write_labels
from tubule.jobs.atlas import learn_atlas
from tubule.jobs.refine import refine_files
from tubule.phantoms.anatomy import NAMES

OWN = np.array([0, 3, 1, 2, 5, 4, 30, 6])
OWN_NAMES = {int(OWN[value]): name for value, name in NAMES.items()}


@pytest.fixture
def faulty(unseen):
    unseen[1, 1, 1] = 6
    return unseen


@pytest.fixture
def refined(tmp_path, atlas):
    atlas.save(tmp_path / "atlas.npz")
    return lambda folder: refine_files(tmp_path / folder, tmp_path / f"{folder}-out", tmp_path / "atlas.npz")


@pytest.mark.parametrize("named_in", ["file", "dataset.json"])
def test_other_numbers_give_the_same_result_in_those_numbers(tmp_path, refined, faulty, placed, named_in):
    grid = placed(faulty).grid
    write_labels(tmp_path / "plain" / "a.nii.gz", faulty, grid)
    write_labels(
        tmp_path / "own" / "a.nii.gz", OWN[faulty], grid, names=OWN_NAMES if named_in == "file" else {}
    )
    if named_in == "dataset.json":
        (tmp_path / "own" / "dataset.json").write_text(json.dumps({"labels": OWN_NAMES}))
    plain, own = refined("plain"), refined("own")
    assert np.array_equal(read_labels(own.files["a"]).array, OWN[read_labels(plain.files["a"]).array])
    assert read_labels(own.files["a"]).names == OWN_NAMES
    expected = [OWN[change["label"]] for change in plain.cases["a"]["changes"]]
    assert [change["label"] for change in own.cases["a"]["changes"]] == expected
    assert 30 in expected


def test_a_class_that_the_atlas_has_under_no_such_name_is_refused(tmp_path, refined, unseen, placed):
    write_labels(tmp_path / "own" / "a.nii.gz", unseen, placed(unseen).grid, names=NAMES | {6: "bile duct"})
    assert "bile duct matches none" in refined("own").errors["a"]


def test_an_atlas_knows_each_mask_by_its_name(tmp_path, placed):
    labels = np.zeros((40, 40), int)
    labels[4:36, 18:23], labels[8:11, 23:38], labels[28:31, 3:18] = 1, 2, 3
    for case in range(2):
        for value, name in {1: "aorta", 2: "accessory", 3: "renal"}.items():
            if case or name != "accessory":
                write_labels(
                    tmp_path / "in" / f"p{case}" / f"{name}.nii", labels == value, placed(labels).grid
                )
    atlas = learn_atlas(tmp_path / "in", tmp_path / "atlas.npz")
    presence = {atlas.names[fact.value]: fact.presence for fact in atlas.facts()}
    assert presence == {"accessory": 0.5, "aorta": 1, "renal": 1}
