import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from tubule import Atlas, InputError, evaluate, read_labels, refine, write_labels
from tubule.cli import main
from tubule.findings.differences import Patch
from tubule.jobs.refine import refine_files
from tubule.refining.storage import write_changes


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def stored(atlas, tmp_path):
    atlas.save(tmp_path / "atlas.npz")
    return tmp_path / "atlas.npz"


@pytest.fixture
def masks(anatomies, placed, tmp_path):
    for name, labels in zip(("a.nii.gz", "b.nrrd"), anatomies[7:], strict=True):
        write_labels(tmp_path / "masks" / name, labels > 0, like=placed(labels).grid)
    return tmp_path / "masks"


def test_the_facts_are_those_of_the_anatomy(atlas):
    facts = {fact.value: fact for fact in atlas.facts()}
    assert all(fact.presence == 1 for fact in facts.values())
    assert {1, 3} <= set(facts[2].touches) and facts[7].touches == [1]
    assert atlas.anatomy.partners.tolist() == [0, 1, 2, 3, 5, 4, 6, 7]


def test_sides_are_found_without_names_and_absence_is_counted(anatomies, placed):
    atlas = Atlas.learn(
        [placed(labels * ((labels != 6) | (case > 0)), {}) for case, labels in enumerate(anatomies[:4])]
    )
    assert atlas.anatomy.partners.tolist() == [0, 1, 2, 3, 5, 4, 6, 7]
    assert atlas.facts()[5].presence == 0.75


def test_a_stored_atlas_is_plain_arrays_and_refines_alike_without_torch(atlas, stored, unseen, placed, masks):
    mask = placed(unseen > 0, {})
    assert np.array_equal(refine(mask, Atlas.load(stored)).array, refine(mask, atlas).array)
    with np.load(stored, allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind in "iufU" for name in arrays)
    script = "import sys, tubule as t; t.refine(t.read_labels(sys.argv[1]), t.Atlas.load(sys.argv[2]))"
    script += "; print('torch' in sys.modules)"
    assert (
        subprocess.check_output([sys.executable, "-c", script, masks / "b.nrrd", stored], text=True)
        == "False\n"
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "newer release"),
        ({"contacts": np.zeros((2, 2))}, "damaged"),
        ({"member_0_layer_1": np.zeros((5, 5))}, "damaged"),
        ({"template_means": np.zeros((3, 8, 3))}, "damaged"),
        ({"partners": np.arange(8) * 9}, "damaged"),
        ({"presence": np.full(8, np.nan)}, "damaged"),
        ({"classes": np.array([{}], object)}, "damaged"),
    ],
)
def test_a_spoilt_or_newer_atlas_is_refused(stored, change, message):
    np.savez(stored, **dict(np.load(stored)) | change)
    with pytest.raises(InputError, match=f"atlas.npz.*{message}"):
        Atlas.load(stored)


def test_an_atlas_that_is_cut_short_is_refused(stored):
    stored.write_bytes(stored.read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        Atlas.load(stored)


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([], "not empty"),
        ([np.zeros((4, 4), int)], "not empty"),
        ([np.ones((4, 4), int), np.ones((4, 4, 4), int)], "2D and some"),
        ([np.arange(400).reshape(20, 20)], "at most 255"),
    ],
)
def test_unfit_cases_are_refused(cases, message):
    with pytest.raises(InputError, match=message):
        Atlas.learn(cases)


def test_the_command_learns_what_python_does_and_stores_no_case_name(atlas, anatomies, placed, tmp_path):
    for number, labels in enumerate(anatomies[:6]):
        write_labels(tmp_path / "labels" / f"secret{number}.nii.gz", labels, like=placed(labels).grid)
    (tmp_path / "dataset.json").write_text(
        json.dumps({"labels": {name: value for value, name in atlas.names.items()}})
    )
    result = command("atlas", tmp_path / "labels", "-o", tmp_path / "atlas.npz")
    assert result.exit_code == 0 and "left branch" in result.stdout
    assert np.array_equal(Atlas.load(tmp_path / "atlas.npz").namer.members[0][0], atlas.namer.members[0][0])
    assert not any("secret" in str(array) for array in np.load(tmp_path / "atlas.npz").values())


def test_a_folder_keeps_its_names_and_one_bad_case_spares_the_rest(atlas, stored, masks, tmp_path):
    (masks / "broken.nii.gz").write_text("no scan")
    result = command("refine", masks, "-o", tmp_path / "out", "--atlas", stored, "--json")
    assert result.exit_code == 1 and "broken.nii.gz" in result.stderr
    for name in ("a.nii.gz", "b.nrrd"):
        expected = refine(read_labels(masks / name), atlas)
        listed = json.loads((tmp_path / "out" / f"{name[0]}.changes.json").read_text())
        assert np.array_equal(read_labels(tmp_path / "out" / name).array, expected.array)
        assert listed["changes"] == json.loads(result.stdout)["cases"][name[0]]["changes"]
        assert len(listed["changes"]) == len(expected.changes)


def test_no_input_and_no_foreign_file_is_written_over(stored, masks, tmp_path):
    before = (masks / "a.nii.gz").read_bytes(), stored.read_bytes()
    (tmp_path / "mine.nii.gz").write_text("mine")
    for source, out in ((masks, masks), (masks / "a.nii.gz", stored)):
        assert command("refine", source, "-o", out, "--atlas", stored, "--overwrite").exit_code == 1
    assert command("atlas", masks, "-o", masks / "a.nii.gz", "--overwrite").exit_code == 1
    with pytest.raises(InputError, match="--overwrite"):
        refine_files(str(masks / "a.nii.gz"), str(tmp_path / "mine.nii.gz"), str(stored))
    assert before == ((masks / "a.nii.gz").read_bytes(), stored.read_bytes())


def test_an_atlas_of_0_2_0_names_as_it_did_and_keeps_its_steps(unseen, placed, tmp_path):
    """That release learned it from the first six anatomies and their predictions, and reached a Dice of 0.964."""
    old = Atlas.load(Path(__file__).parent / "data" / "atlas_0_2_0.npz")
    assert (old.steps, old.case_count, old.names[4]) == (("sweep",), 6, "left branch")
    named = refine(placed(unseen > 0, {}), old)
    assert evaluate(unseen, named.array, metrics="dice").summary["dice"] > 0.95
    strewn = unseen.copy()
    strewn[3:5, 3:5, 60:66] = 2
    assert np.array_equal(refine(placed(strewn), old).array, unseen)
    old.save(tmp_path / "again.npz")
    assert np.array_equal(
        refine(placed(unseen > 0, {}), Atlas.load(tmp_path / "again.npz")).array, named.array
    )


def test_learning_counts_its_steps(anatomies, placed):
    counted = {}

    @contextmanager
    def progress(title, total):
        steps = []
        yield lambda: steps.append(1)
        counted[title] = len(steps), total

    Atlas.learn([placed(anatomies[0])], effort=0.2, progress=progress)
    assert list(counted) == ["Tracing", "Learning"]
    assert all(done == total > 0 for done, total in counted.values())


def test_doubts_are_written_as_slicer_points_and_changes_can_be_undone(atlas, unseen, placed, tmp_path):
    unseen[3:5, 3:5, 60:66] = 2
    unseen[(unseen == 4) & (np.indices(unseen.shape)[0] < 12)] = 5
    refined = refine(placed(unseen), atlas)
    write_changes(tmp_path / "a.nii.gz", refined)
    (markup,) = json.loads((tmp_path / "a.doubts.mrk.json").read_text())["markups"]
    in_ras = [np.multiply(point["position"], (-1, -1, 1)) for point in markup["controlPoints"]]
    assert markup["coordinateSystem"] == "LPS" and len(in_ras) > 0
    assert np.allclose(in_ras, [doubt.voxel for doubt in refined.doubts])
    patch = Patch.from_text(json.loads((tmp_path / "a.changes.json").read_text())["patch"], unseen.shape)
    assert np.array_equal(patch.undone(refined.foreground).to_array(), unseen)
