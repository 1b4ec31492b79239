"""What a review leaves in its folder, whatever happens, and what other commands make of that."""

import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from review_cases import NAMES, at, tree

from tubule import Atlas, Grid, InputError, io
from tubule.cli import main
from tubule.dataset import open_dataset
from tubule.jobs.refine import refine_files
from tubule.jobs.review import opened
from tubule.jobs.review.session import NotSavedError, StaleError


def edit(session, case, action, point=None, mode="stretch", **details):
    revision = session.case(case)["state"]["revision"]
    selection = point and {"mode": mode, "point": list(point)}
    return session.edit(case, {"revision": revision, "action": action, "selection": selection, **details})


def classes_of(session, case):
    state = session.case(case)["state"]
    return [state["classes"][number - 1]["name"] for number in state["present"]]


def statuses(session):
    return {case["name"]: case["status"] for case in session.overview()["cases"]}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def tubule(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.mark.parametrize("ndim", [2, 3])
def test_other_commands_find_the_confirmed_cases_alone_with_their_names(cohorts, tmp_path, ndim):
    out, cohort = tmp_path / "checked", cohorts[ndim]
    inputs = {path: path.read_bytes() for path in cohort.rglob("*.*")}
    with opened(cohort / "wrong", out, images=cohort / "scans") as session:
        edit(session, 1, "remove", at(71, 9, ndim))
        assert "holds no label maps" in tubule("measure", out, "-o", tmp_path / "none").output
        edit(session, 0, "rename", at(57, 60, ndim), name="spur")
        edit(session, 0, "confirm")
        edit(session, 2, "confirm")
        edit(session, 2, "remove", at(71, 9, ndim))
        assert statuses(session) == {"a": "confirmed", "b": "corrected", "c": "corrected"}
    assert {path: path.read_bytes() for path in cohort.rglob("*.*")} == inputs

    assert tubule("measure", out, "-o", tmp_path / "measured").exit_code == 0
    rows = (tmp_path / "measured" / "classes.csv").read_text().splitlines()[1:]
    assert {row.split(",")[0] for row in rows} == {"a"} and any("spur" in row for row in rows)
    scores = json.loads(tubule("evaluate", out, cohort / "wrong", "--json").stdout)
    assert list(scores["cases"]) == ["a"]
    assert tubule("atlas", out, "-o", tmp_path / "atlas.npz").exit_code == 0
    learned = Atlas.load(tmp_path / "atlas.npz")
    assert learned.case_count == 1 and learned.names[5] == "spur"
    dataset = open_dataset(out)
    assert list(dataset.cases) == ["a"] and not dataset.problems and dataset.names == NAMES | {5: "spur"}
    assert dataset.cases["a"].images[0].parent == cohort / "scans"


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mhd", ".tif"])
def test_a_confirmed_file_has_its_input_s_grid_and_goes_with_the_confirmation(tmp_path, ending):
    affine = np.array([[0, -0.5, 0, 7], [0.75, 0, 0, -3], [0, 0, -2, 11], [0, 0, 0, 1]])
    source, out = tmp_path / "in" / f"a{ending}", tmp_path / "out"
    io.write_labels(source, tree(3), Grid(tree(3).shape, affine))
    with opened(source, out) as session:
        edit(session, 0, "confirm")
    found, given = io.read_labels(out / source.name), io.read_labels(source)
    assert np.array_equal(found.array, given.array) and np.allclose(found.affine, given.affine)
    with opened(source, out) as session:
        assert session.case(0)["state"]["history"] == []
        edit(session, 0, "reopen")
    assert sorted(path.name for path in out.glob("[!.]*")) == ["dataset.json", "review"]


@pytest.mark.parametrize("ending", [".png", ".tif", ".npy", ".nii.gz", ".nrrd", ".seg.nrrd", ".mha", ".gipl"])
def test_many_typed_names_beside_an_unnamed_rest_come_back_from_any_format(tmp_path, ending):
    labels, names = 255 * (tree(2) > 0), [f'Ästchen {number}: "a=b" <左>' for number in range(20)]
    io.write_labels(tmp_path / "in" / f"a{ending}", labels, Grid.from_spacing(labels.shape))
    with opened(tmp_path / "in", tmp_path / "out") as session:
        for number, name in enumerate(names):
            way = {"mode": "between", "point": [40, 8 + 3 * number], "end": [40, 10 + 3 * number]}
            edit(session, 0, "rename", name=name, selection=way)
        edit(session, 0, "confirm")
    with opened(tmp_path / "in", tmp_path / "out") as session:
        assert len(session.case(0)["state"]["history"]) == len(names)
    found = io.Reading().near(tmp_path / "out").labels(tmp_path / "out" / f"a{ending}")
    assert {found.names[value] for value in found.foreground.classes} == {*names, "unnamed"}


def test_the_log_says_what_was_changed(cohorts, tmp_path):
    with opened(cohorts[3] / "wrong", tmp_path) as session:
        edit(session, 0, "rename", (57, 8, 60), name="r_arm")
    log = json.loads((tmp_path / "review" / "logs" / "a.json").read_text())
    (entry,) = log["corrections"]
    assert log["format_version"] == 1 and log["confirmed"] is None
    assert (entry["text"], entry["point"], entry["voxels"]) == (
        "Renamed L-arm to R-arm",
        [57, 8, 60],
        (tree(3) == 3).sum(),
    )


class Killed(BaseException):
    pass


@pytest.mark.parametrize("failure", [Killed(), OSError(28, "No space left on device")], ids=["kill", "full"])
@pytest.mark.parametrize("actions", [("remove", "confirm"), ("confirm", "remove")])
def test_wherever_a_save_is_cut_off_the_folder_holds_one_state_or_the_other(
    cohorts, tmp_path, monkeypatch, failure, actions
):
    """A kill is a copy of the folder before a file is moved, since no clean-up would run."""
    source, replace, outcomes = cohorts[2] / "wrong" / "a.png", Path.replace, set()
    for allowed in range(5):
        out, left, moves = tmp_path / f"out{allowed}", tmp_path / f"left{allowed}", iter(range(allowed))

        def move(path, target, out=out, left=left, moves=moves):
            if next(moves, None) is None and not left.exists():
                shutil.copytree(out, left)
                raise failure
            return replace(path, target)

        with opened(source, out) as session:
            edit(session, 0, actions[0], (71, 9))
            with monkeypatch.context() as patch:
                patch.setattr(Path, "replace", move)
                try:
                    edit(session, 0, actions[1], (71, 9))
                except (Killed, NotSavedError):
                    assert len(session.case(0)["state"]["history"]) == (actions[0] == "remove")
        folder = left if isinstance(failure, Killed) and left.exists() else out
        with opened(source, folder) as session:
            state = session.case(0)["state"]
        assert (folder / "a.png").exists() == (state["status"] == "confirmed")
        if state["status"] == "confirmed":
            assert (io.read_labels(folder / "a.png").array[71, 9] == 0) == (len(state["history"]) == 1)
        outcomes.add((state["status"], len(state["history"])))
    first = {("corrected", 1), ("confirmed", 1)}, {("confirmed", 0), ("corrected", 0), ("corrected", 1)}
    assert outcomes == first[actions[0] == "confirm"]


def test_a_second_review_of_the_folder_is_refused_and_a_copy_goes_on(cohorts, tmp_path):
    with opened(cohorts[2] / "wrong", tmp_path / "out") as session:
        edit(session, 0, "confirm")
        refused = tubule("review", cohorts[2] / "masks", "-o", tmp_path / "out", "--no-browser")
        assert refused.exit_code == 1 and "another command" in refused.output
    shutil.copytree(tmp_path / "out", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    with opened(cohorts[2] / "wrong", tmp_path / "copy") as session:
        assert statuses(session)["a"] == "confirmed"
        edit(session, 0, "remove", (71, 9))
    assert not (tmp_path / "copy" / "a.png").exists()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("wrong", "holds the inputs"),
        ("scans", "holds the inputs"),
        (".", "holds the inputs"),
        ("truth", "no review has confirmed"),
    ],
)
def test_a_folder_with_other_maps_is_refused_and_left_alone(cohorts, tmp_path, out, message):
    folder = shutil.copytree(cohorts[2], tmp_path / "cohort")
    before = sorted(folder.rglob("*"))
    result = tubule(
        "review", folder / "wrong", "-o", folder / out, "--images", folder / "scans", "--no-browser"
    )
    assert result.exit_code == 1 and message in result.output and sorted(folder.rglob("*")) == before


def test_another_patient_of_the_same_name_is_not_mixed_in(cohorts, tmp_path):
    shutil.copy(cohorts[2] / "wrong" / "b.png", tmp_path / "a.png")
    with opened(cohorts[2] / "wrong", tmp_path / "out") as session:
        edit(session, 0, "confirm")
    with (
        opened(tmp_path / "a.png", tmp_path / "out") as session,
        pytest.raises(InputError, match="not those that were"),
    ):
        session.case(0)


@pytest.mark.parametrize(
    ("content", "message"), [('{"format_version": 1', "a.json"), ('{"format_version": 99}', "newer")]
)
def test_a_log_that_cannot_be_read_is_kept_and_spares_the_other_cases(cohorts, tmp_path, content, message):
    with opened(cohorts[2] / "wrong", tmp_path) as session:
        edit(session, 0, "confirm")
    (log := tmp_path / "review" / "logs" / "a.json").write_text(content)
    with opened(cohorts[2] / "wrong", tmp_path) as session:
        with pytest.raises(InputError, match=message):
            session.case(0)
        edit(session, 1, "confirm")
    assert log.read_text() == content and list(io.list_cases(tmp_path)) == ["a", "b"]


def test_what_another_program_did_to_a_confirmed_file_is_kept(cohorts, tmp_path):
    with opened(cohorts[3] / "truth", tmp_path) as session:
        seen = edit(session, 0, "confirm")["revision"]
        volume = io.read_labels(tmp_path / "a.nii.gz")
        painted = volume.array.copy()
        painted[2:5, 2:5, 2:5] = 4
        io.write_labels(tmp_path / "a.nii.gz", painted, volume)
        os.utime(tmp_path / "a.nii.gz", (0, 0))
        with pytest.raises(StaleError):
            session.edit(0, {"revision": seen, "action": "reopen"})
        edit(session, 0, "remove", (57, 8, 60))
        edit(session, 0, "confirm")
    assert np.array_equal(io.read_labels(tmp_path / "a.nii.gz").array, np.where(painted == 3, 0, painted))


def test_one_value_is_one_structure_however_the_inputs_number_them(tmp_path):
    labels, grid = tree(3), Grid.from_spacing(tree(3).shape, (1, 1, 1))
    io.write_labels(tmp_path / "in" / "a.nii.gz", labels, grid, names=NAMES)
    io.write_labels(
        tmp_path / "in" / "b.nii.gz", (5 - labels) % 5, grid, names={5 - v: n for v, n in NAMES.items()}
    )
    io.write_labels(tmp_path / "in" / "c.nii.gz", np.where(labels == 4, 5, labels), grid)
    with opened(tmp_path / "in", tmp_path / "out") as session:
        edit(session, 0, "rename", (21, 8, 58), name="spur")
        for case in range(3):
            edit(session, case, "confirm")
    a, b, c = map(io.read_labels, io.list_cases(tmp_path / "out").values())
    assert np.array_equal(b.array, labels)
    assert [one.names[one.array[21, 8, 58]] for one in (a, b, c)] == ["spur", "twig", "class 5"]


def test_a_bare_mask_is_not_taken_for_the_first_class(cohorts, tmp_path):
    reading = io.Reading(names=NAMES)
    with opened(cohorts[3] / "masks", tmp_path / "bare", reading=reading) as session:
        assert classes_of(session, 0) == ["unnamed"]
    with opened(cohorts[3] / "masks", tmp_path / "named", reading=reading, bare=False) as session:
        assert classes_of(session, 0) == ["trunk"]


def test_among_named_cases_one_that_shows_only_the_first_segment_keeps_it(tmp_path):
    labels, names = tree(2), {value: f"segment {value}" for value in NAMES}
    for case, shown in enumerate([labels == 1, *[labels] * 4]):
        io.write_labels(tmp_path / "in" / f"{case}.png", shown, Grid.from_spacing(labels.shape))
    with opened(tmp_path / "in", tmp_path / "out", reading=io.Reading(names=names)) as session:
        assert classes_of(session, 0) == ["segment 1"]
        edit(session, 0, "confirm")
    assert io.names_near(tmp_path / "out") == names


@pytest.mark.parametrize("name", ["", " - ", "background", "a\x00b", "x" * 101])
def test_a_name_that_no_file_could_keep_is_refused(cohorts, tmp_path, name):
    with opened(cohorts[2] / "masks", tmp_path) as session:
        with pytest.raises(InputError):
            edit(session, 0, "rename", (57, 60), name=name)
        assert statuses(session)["a"] == "unseen"


def test_an_empty_mask_can_be_confirmed(tmp_path):
    io.write_labels(tmp_path / "in" / "a.nii.gz", np.zeros((4, 5, 6), int), Grid.from_spacing((4, 5, 6)))
    with opened(tmp_path / "in", tmp_path / "out") as session:
        assert edit(session, 0, "confirm")["status"] == "confirmed"


def test_what_an_earlier_refining_changed_can_be_taken_back_without_the_atlas(cohorts, atlas, tmp_path):
    refine_files(cohorts[3] / "wrong" / "a.nii.gz", tmp_path / "refined" / "a.nii.gz", atlas)
    with opened(tmp_path / "refined", tmp_path / "out") as session:
        assert io.read_labels(tmp_path / "refined" / "a.nii.gz").array[71, 8, 9] == 0
        for change in range(len(session.case(0)["state"]["changes"])):
            edit(session, 0, "take_back", selection={"mode": "change", "change": change})
        edit(session, 0, "confirm")
    found, given = (
        io.read_labels(folder / "a.nii.gz") for folder in (tmp_path / "out", cohorts[3] / "wrong")
    )
    assert np.array_equal(found.array, given.array)


def test_the_least_sure_case_comes_first_also_at_once_the_next_day(cohorts, atlas, tmp_path):
    source = shutil.copytree(cohorts[3] / "truth", tmp_path / "in")
    volume = io.read_labels(source / "c.nii.gz")
    io.write_labels(source / "c.nii.gz", volume.array[:, :, ::-1] > 0, volume, names={})
    (source / "b.nii.gz").write_bytes(b"")
    with opened(source, tmp_path / "out", atlas=atlas) as session:
        assert list(statuses(session)) == ["a", "b", "c"]
        session.queue.start_survey()
        wait_for(lambda: session.overview()["surveyed"] == 3)
        assert list(statuses(session)) == ["c", "a", "b"] and "b.nii.gz" in session.queue.problems["b"]
        session.mark_place(2, {"point": [40, 8, 20]})
    with opened(source, tmp_path / "out", atlas=atlas) as session:
        assert list(statuses(session)) == ["c", "a", "b"]
        assert session.overview()["place"] == {"id": 2, "point": [40, 8, 20]}


def test_learning_names_only_the_unseen_cases_and_lasts(cohorts, tmp_path):
    with opened(cohorts[2] / "masks", tmp_path) as session:
        with pytest.raises(InputError, match="nothing to learn"):
            session.queue.start_learning()
        edit(session, 0, "rename", (40, 15), name="trunk")
        edit(session, 0, "rename", (57, 60), "branch", name="arm")
        edit(session, 0, "confirm")
        edit(session, 1, "remove", (21, 58), "branch")
        edit(session, 1, "undo")
        seen = session.case(2)["state"]["revision"]
        session.queue.start_learning()
        wait_for(lambda: not session.overview()["learning"])
        with pytest.raises(StaleError):
            session.edit(2, {"revision": seen, "action": "confirm"})
    with opened(cohorts[2] / "masks", tmp_path) as session:
        assert [classes_of(session, case) for case in (1, 2)] == [["unnamed"], ["trunk", "arm"]]
    assert Atlas.load(tmp_path / "review" / "learned" / "atlas.npz").case_count == 1
    assert list(io.list_cases(tmp_path)) == ["a"]
