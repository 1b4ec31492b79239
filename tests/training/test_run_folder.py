"""A repeated run keeps what its user has added or changed."""

import shutil

import pytest
from mirrored_tubes import SCHEDULE, tubule

from tubule import run


@pytest.fixture
def copy(out, tmp_path):
    return shutil.copytree(out, tmp_path / "out")


def test_no_refine_deletes_only_the_networks_labels_that_are_unchanged(copy, data):
    corrected, untouched = sorted((copy / "network").iterdir())
    added = shutil.copy(untouched, copy / "network" / "mine.nii.gz")
    corrected.write_bytes(untouched.read_bytes())
    assert "It stays" in tubule("run", data, "-o", copy, *SCHEDULE, "--no-refine").stderr
    assert set((copy / "network").iterdir()) == {corrected, added}
    assert not (copy / "methods").exists() and not list(copy.glob("predictions/*.json"))


@pytest.mark.parametrize("pattern", ["cases.csv", "predictions/*.nii.gz"])
def test_an_edited_result_is_replaced_only_with_overwrite(copy, data, pattern):
    path = min(copy.glob(pattern))
    path.write_text("edited")
    assert "was changed after" in tubule("run", data, "-o", copy, *SCHEDULE, fails=True).stderr
    assert path.read_bytes() == b"edited"
    run(data, copy, quick=True, epochs=3, steps=40, overwrite=True)
    assert path.read_bytes() != b"edited"


def test_a_run_that_lost_its_manifest_goes_on_and_sets_aside_what_differs(copy, data):
    shutil.rmtree(copy / ".tubule")
    path = min(copy.glob("predictions/*.nii.gz"))
    path.write_text("edited")
    tubule("run", data, "-o", copy, *SCHEDULE)
    assert [one.read_text() for one in copy.glob("replaced/predictions/*")] == ["edited"]
