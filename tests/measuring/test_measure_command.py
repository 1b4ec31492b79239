"""`tubule measure`, and the call that it makes."""

import csv
import json

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner
from clusters import local_cluster
from PIL import Image

from tubule import io
from tubule.cli import main
from tubule.jobs.measure import TABLES, measure_files
from tubule.measuring import measure
from tubule.phantoms import Phantom, Tube

NAME = "=1+1 <b>$\\frac$"
AFFINE = np.array([[-0.8, 0, 0, 300], [0, 0.8, 0, -200], [0, 0, 1, 700], [0, 0, 0, 1]])


def run(*arguments):
    return CliRunner().invoke(main, ["measure", *map(str, arguments)], catch_exceptions=False)


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """A folder with two forks and their scans, and the RAS ends of the first fork's three arms."""
    folder = tmp_path_factory.mktemp("cohort")
    for part in ("labels", "images"):
        (folder / part).mkdir()
    for name, radius in (("b", 3), ("a", 4)):
        arms = [
            ([(0, 0, 0), (0, 0, 30)], radius, 1),
            ([(0, 0, 30), (18, 0, 54)], 2, 2),
            ([(0, 0, 30), (-12, 0, 46)], 2, 3),
        ]
        phantom = Phantom.around([Tube.through(*arm) for arm in arms], (0.8, 0.8, 1))
        nibabel.save(nibabel.Nifti1Image(phantom.labels, AFFINE), folder / "labels" / f"{name}.nii.gz")
        nibabel.save(
            nibabel.Nifti1Image(phantom.labels * 50, AFFINE), folder / "images" / f"{name}_0000.nii.gz"
        )
    (folder / "names.csv").write_text(f"value,name\n1,{NAME}\n2,left\n3,right\n")
    ends = [tube.points[end] / phantom.spacing for tube, end in zip(phantom.tubes, (0, -1, -1), strict=True)]
    return folder, nibabel.affines.apply_affine(AFFINE, ends)


@pytest.fixture(scope="module")
def written(cohort):
    folder = cohort[0]
    options = ["--names", folder / "names.csv", "--image", folder / "images", "--pictures", 1]
    result = run(folder / "labels", "-o", folder / "out", "--json", *options)
    assert result.exit_code == 0
    return folder / "out", json.loads(result.stdout)


def test_command_job_and_function_give_the_same_tables(cohort, written, tmp_path):
    folder, out = cohort[0], written[0]
    reading = io.Reading(names=folder / "names.csv")
    result = measure_files(str(folder / "labels"), str(tmp_path), reading=reading, pictures=0, threads=1)
    assert json.loads(io.json_text(result.to_json())) == written[1]
    for table in TABLES:
        assert (tmp_path / f"{table}.csv").read_bytes() == (out / f"{table}.csv").read_bytes()
    assert {row["case"] for row in rows_of(out / "vessels.csv")} == {"a", "b"}
    profiles = measure(io.read_labels(folder / "labels" / "b.nii.gz")).profiles
    areas = [float(row["area"] or "nan") for row in rows_of(out / "profiles.csv") if row["case"] == "b"]
    np.testing.assert_allclose(areas, profiles["area"], rtol=1e-5)


def test_the_branch_table_is_in_ras_with_names_as_text_and_gaps_left_empty(cohort, written):
    trunk, *_ = rows_of(written[0] / "branches.csv")
    assert [float(trunk[f"start_{axis}"]) for axis in "xyz"] == pytest.approx(cohort[1][0], abs=1.2)
    assert (trunk["name"], trunk["angle_to_parent"], trunk["unit"]) == ("'" + NAME, "", "mm")


def test_the_report_keeps_names_as_text_and_says_what_it_holds(written):
    page = (written[0] / "report.html").read_text(encoding="utf-8")
    assert "<b>$" not in page
    assert "surfaces of 1 of the 2 cases" in page
    assert "holds parts of the scans" in page


def test_a_path_in_ras_has_the_length_that_skeleton_gives_it(cohort, tmp_path):
    file, ends = cohort[0] / "labels" / "a.nii.gz", [",".join(map(str, end)) for end in cohort[1][1:]]
    options = ["--ras", "--path", *ends, "--json"]
    classes = json.loads(run(file, "-o", tmp_path, "--pictures", 0, *options).stdout)["cases"]["a"]
    traced = json.loads(CliRunner().invoke(main, ["skeleton", str(file), *options]).stdout)["cases"]["a"]
    assert sum(row["length"] for row in classes.values()) == pytest.approx(traced["length"])
    assert traced["length"] == pytest.approx(50, abs=3)
    along = [float(row["root_distance"]) for row in rows_of(tmp_path / "profiles.csv")]
    assert along == sorted(along)
    assert along[-1] == pytest.approx(traced["length"], abs=0.5)


def test_classes_are_grouped_by_name(cohort, tmp_path):
    names = ["--names", cohort[0] / "names.csv"]
    result = run(
        cohort[0] / "labels" / "a.nii.gz",
        "-o",
        tmp_path,
        "--classes",
        "arms=left+right",
        "--pictures",
        0,
        *names,
    )
    assert [(row["class"], row["name"]) for row in rows_of(tmp_path / "classes.csv")] == [("2", "arms")]
    assert "2 arms" in result.stdout


def test_a_mixed_cohort_with_a_bad_and_an_empty_case_keeps_the_others(tmp_path):
    (source := tmp_path / "in").mkdir()
    Image.fromarray(np.pad(np.ones((3, 30), np.uint8), 2)).save(source / "flat.png")
    np.save(source / "solid.npy", np.pad(np.ones((3, 3, 30), np.uint8), 2))
    np.save(source / "empty.npy", np.zeros((3, 3, 3), np.uint8))
    (source / "cut.nii.gz").write_bytes(b"\x1f\x8b")
    result = run(source, "-o", tmp_path / "out")
    assert (result.exit_code, "cut.nii.gz" in result.stderr) == (1, True)
    rows = [row for row in rows_of(tmp_path / "out" / "profiles.csv") if not row["mark"]]
    assert {(row["case"], row["width"], row["unit"]) for row in rows} == {
        ("flat", "3.0", "pixels"),
        ("solid", "", "pixels"),
    }
    assert "1 case failed" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_no_input_and_no_foreign_file_is_replaced(cohort, tmp_path):
    (names := tmp_path / "classes.csv").write_text(text := "value,name\n1,trunk\n")
    command = [cohort[0] / "labels" / "a.nii.gz", "-o", tmp_path, "--pictures", 0]
    assert "over the input" in run(*command, "--names", names, "--overwrite").stderr
    assert "--overwrite" in run(*command).stderr
    assert names.read_text() == text
    assert run(*command, "--overwrite").exit_code == run(*command).exit_code == 0


def test_a_scan_of_another_place_or_a_missing_one_is_refused(cohort, tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.zeros((9, 9, 9), np.int16), np.eye(4)), tmp_path / "a.nii.gz")
    labels, options = cohort[0] / "labels", ["-o", tmp_path / "out", "--image", tmp_path]
    assert "is not the scan of" in run(labels / "a.nii.gz", *options).stderr
    assert "no scan for 1 of the 2 label maps, such as 'b'" in run(labels, *options).stderr
    assert not (tmp_path / "out").exists()


def test_a_cluster_writes_the_same_tables(cohort, written, tmp_path):
    with local_cluster() as address:
        run(
            cohort[0] / "labels",
            "-o",
            tmp_path,
            "--names",
            cohort[0] / "names.csv",
            "--scheduler",
            address,
            "--pictures",
            1,
        )
    assert (tmp_path / "profiles.csv").read_bytes() == (written[0] / "profiles.csv").read_bytes()
    assert "surfaces of 1 of the 2 cases" in (tmp_path / "report.html").read_text(encoding="utf-8")
