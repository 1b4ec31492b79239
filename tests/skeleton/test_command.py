"""`tubule skeleton`. Each export is opened by a reader that is not ours."""

import csv
import json
import re
import sys

import morphio
import networkx
import nibabel
import numpy as np
import pytest
import SimpleITK
from click.testing import CliRunner
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from tubule import io, measure, read_labels
from tubule.cli import main
from tubule.jobs.skeleton import skeletonize_files
from tubule.phantoms import Phantom, ring

SPACING = (0.7, 0.8, 1.1)
NAME = "=1+1 <b>&$\\frac$"


def run(*arguments):
    return CliRunner().invoke(main, ["skeleton", *map(str, arguments)], catch_exceptions=False)


def read_vtp(path):
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A ring on an oblique, mirrored grid: its folder with every export, and its true axes in RAS mm."""
    folder = tmp_path_factory.mktemp("ring")
    phantom = Phantom.around(ring(2), SPACING)
    turn = Rotation.from_euler("xz", (20, 35), degrees=True).as_matrix() * (-1, 1, 1)
    affine = nibabel.affines.from_matvec(turn * SPACING, (100, -50, 30))
    nibabel.save(nibabel.Nifti1Image(phantom.labels, affine), folder / "ring.nii.gz")
    (folder / "names.csv").write_text(f"value,name\n1,{NAME}\n")
    endings = ("nii.gz", "swc", "vtp", "graphml", "csv", "png")
    outputs = [word for ending in endings for word in ("-o", folder / "out" / f"ring.{ending}")]
    result = run(folder / "ring.nii.gz", *outputs, "--names", folder / "names.csv")
    assert result.exit_code == 0
    assert "loop cut" in result.stderr
    axes = np.concatenate([tube.points for tube in phantom.tubes]) @ turn.T + (100, -50, 30)
    return folder, phantom, axes


def assert_on_axes(points, axes):
    assert KDTree(axes).query(points)[0].max() < 1.7


def test_the_mask_has_the_inputs_grid_and_classes(case):
    folder, phantom, axes = case
    mask = nibabel.load(folder / "out" / "ring.nii.gz")
    array = np.asarray(mask.dataobj)
    np.testing.assert_array_equal(mask.affine, nibabel.load(folder / "ring.nii.gz").affine)
    np.testing.assert_array_equal(array[array > 0], phantom.labels[array > 0])
    assert_on_axes(nibabel.affines.apply_affine(mask.affine, np.argwhere(array)), axes)


def test_swc_is_one_tree_with_parents_first_and_names_its_cut(case):
    path = case[0] / "out" / "ring.swc"
    table = np.loadtxt(path)
    assert table[:, 0].tolist() == list(range(1, len(table) + 1))
    assert (table[:, 6] < table[:, 0]).all()
    assert (table[:, 6] == -1).sum() == 1
    assert_on_axes(table[:, 2:5], case[2])
    (cut,) = [line.replace(",", "").split() for line in path.read_text().splitlines() if "loop cut" in line]
    assert np.linalg.norm(table[int(cut[5]) - 1, 2:5] - table[int(cut[7]) - 1, 2:5]) < 1.6


def test_morphio_reads_the_swc_whatever_the_classes_and_its_header_has_them(tmp_path):
    labels = np.zeros((21, 21), np.uint8)
    labels[10, :], labels[:10, 10], labels[:5, 10] = 1, 20, 200
    np.save(tmp_path / "fork.npy", labels)
    run(tmp_path / "fork.npy", "-o", tmp_path / "fork.swc")
    assert len(morphio.Morphology(tmp_path / "fork.swc").sections) == 3
    voxels = np.loadtxt(tmp_path / "fork.swc")[:, 2:4].round().astype(int)
    classes = np.zeros(len(voxels))
    for value, spans in re.findall(r"# class (\d+): nodes (.*)", (tmp_path / "fork.swc").read_text()):
        for first, last in re.findall(r"(\d+)-(\d+)", spans):
            classes[int(first) - 1 : int(last)] = int(value)
    arms = (voxels != 10).any(axis=1)
    np.testing.assert_array_equal(classes[arms], labels[tuple(voxels[arms].T)])


def test_every_export_has_the_printed_length_and_the_call_agrees(case, tmp_path):
    ends = case[2][[0, -1]]
    files = [tmp_path / f"path.{ending}" for ending in ("swc", "graphml", "csv", "vtp")]
    words = [word for file in files for word in ("-o", file)] + [",".join(map(str, end)) for end in ends]
    printed = json.loads(
        run(case[0] / "ring.nii.gz", "--json", "--ras", *words[:-2], "--path", *words[-2:]).stdout
    )
    called = skeletonize_files(str(case[0] / "ring.nii.gz"), path=ends, ras=True)
    assert json.loads(io.json_text(called.to_json())) == printed
    lines = read_vtp(files[3])
    order = vtk_to_numpy(lines.GetLines().GetConnectivityArray())
    for points in (np.loadtxt(files[0])[:, 2:5], vtk_to_numpy(lines.GetPoints().GetData())[order]):
        assert np.linalg.norm(np.diff(points, axis=0), axis=1).sum() == pytest.approx(
            called.cases["ring"].length
        )
    assert networkx.read_graphml(files[1]).size("length") == pytest.approx(called.cases["ring"].length)
    assert np.loadtxt(files[2], delimiter=",", skiprows=1, usecols=0)[-1] == pytest.approx(
        called.cases["ring"].length
    )


def test_vtk_reads_lines_radii_classes_and_the_space(case):
    data = read_vtp(case[0] / "out" / "ring.vtp")
    assert_on_axes(vtk_to_numpy(data.GetPoints().GetData()), case[2])
    assert data.GetNumberOfLines() == 11
    assert data.GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "RAS"
    assert set(vtk_to_numpy(data.GetPointData().GetArray("Class"))) == set(range(1, 9))
    assert vtk_to_numpy(data.GetPointData().GetArray("Radius")).max() == pytest.approx(
        case[1].tubes[0].radii[0], abs=0.5
    )


def test_a_metaimage_gets_a_vtp_in_its_own_lps_coordinates(case, tmp_path):
    SimpleITK.WriteImage(SimpleITK.ReadImage(case[0] / "ring.nii.gz"), tmp_path / "ring.mha")
    run(tmp_path / "ring.mha", "-o", tmp_path / "ring.vtp")
    data = read_vtp(tmp_path / "ring.vtp")
    assert data.GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "LPS"
    assert_on_axes(vtk_to_numpy(data.GetPoints().GetData()) * (-1, -1, 1), case[2])


def test_graphml_keeps_the_loop_and_the_name_as_text(case):
    graph = networkx.read_graphml(case[0] / "out" / "ring.graphml")
    assert len(networkx.cycle_basis(graph)) == 1
    assert_on_axes([[node[axis] for axis in "xyz"] for node in graph.nodes.values()], case[2])
    assert {node.get("name") for node in graph.nodes.values()} == {NAME, None}


def test_the_branch_table_adds_up_to_the_drawn_length_and_holds_no_formula(case):
    rows = list(csv.DictReader((case[0] / "out" / "ring.csv").read_text().splitlines()))
    drawn = sum(tube.length for tube in case[1].tubes)
    assert sum(float(row["length_mm"]) for row in rows) == pytest.approx(drawn, rel=0.03)
    assert {row["name"] for row in rows} == {"'" + NAME, ""}
    assert_on_axes([[float(row[f"end_{axis}_mm"]) for axis in "ras"] for row in rows], case[2])


def test_the_picture_shows_the_classes_in_colour(case):
    pixels = np.asarray(Image.open(case[0] / "out" / "ring.png").convert("RGB"), int)
    views = pixels[: len(pixels) * 4 // 5]
    assert (np.ptp(views, axis=2) > 40).mean() > 0.01


def test_a_path_is_written_as_a_radius_profile(tmp_path):
    bar = np.zeros((9, 9, 40), np.uint8)
    bar[2:7, 2:7] = 1
    np.save(tmp_path / "bar.npy", bar)
    run(tmp_path / "bar.npy", "--spacing", "2,2,2", "--path", "4,4,10", "4,4,30", "-o", tmp_path / "path.csv")
    profile = np.loadtxt(tmp_path / "path.csv", delimiter=",", skiprows=1, usecols=(0, 1))
    np.testing.assert_allclose(profile, np.column_stack([np.arange(21) * 2, np.full(21, 5)]), atol=0.01)


def test_a_bad_file_in_a_folder_costs_no_other_and_results_are_not_overwritten(tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(np.eye(20, dtype=np.uint8)).save(tmp_path / "in" / "line.png")
    Image.fromarray(np.zeros((5, 5), np.uint8)).save(tmp_path / "in" / "empty.png")
    (tmp_path / "in" / "cut.nii.gz").write_bytes(b"\x1f\x8b")
    formats = [word for kind in ("mask", "swc", "vtp", "graphml", "csv") for word in ("--format", kind)]
    result = run(tmp_path / "in", "-o", tmp_path / "out", "--json", *formats)
    assert result.exit_code == 1
    assert "cut.nii.gz" in result.stderr
    assert json.loads(result.stdout)["cases"]["line"]["length"] == pytest.approx(19 * 2**0.5)
    np.testing.assert_array_equal(Image.open(tmp_path / "out" / "line.png"), np.eye(20))
    assert len(list((tmp_path / "out").glob("[!.]*"))) == 10
    (tmp_path / "out" / "line.png").write_text("someone's own")
    assert "--overwrite" in run(tmp_path / "in", "-o", tmp_path / "out").stderr


@pytest.mark.parametrize(
    ("output", "message"),
    [("ring.nii.gz", "over the input"), ("ring.obj", ".graphml"), ("ring.jpg", "can be written")],
)
def test_a_bad_output_is_refused(case, output, message):
    result = run(case[0] / "ring.nii.gz", "-o", case[0] / output)
    assert result.exit_code == 1
    assert message in result.stderr


def test_a_scan_and_a_names_file_are_not_replaced(case, tmp_path):
    (scan := tmp_path / "ring.nii.gz").write_bytes(b"a scan")
    assert "--overwrite" in run(case[0] / "ring.nii.gz", "-o", scan).stderr
    assert scan.read_bytes() == b"a scan"
    names = case[0] / "names.csv"
    assert (
        "over the input" in run(case[0] / "ring.nii.gz", "--names", names, "-o", names, "--overwrite").stderr
    )


@pytest.mark.skipif(sys.platform == "win32", reason="no colon in a file's name")
def test_cases_with_like_names_get_a_file_each(tmp_path):
    for name in ("scan 10:30", "scan 10_30"):
        np.save(tmp_path / f"{name}.npy", np.eye(5, dtype=np.uint8))
    run(tmp_path, "-o", tmp_path / "out", "--format", "swc")
    assert len(list((tmp_path / "out").glob("[!.]*"))) == 2


@pytest.mark.filterwarnings("error")
def test_a_picture_takes_any_script_and_only_the_chosen_classes(tmp_path):
    np.save(tmp_path / "two.npy", np.diag([1, 1, 1, 0, 2, 2, 2]))
    reading = io.Reading(names={1: "大动脉", 2: "vein"})
    result = skeletonize_files(tmp_path / "two.npy", tmp_path / "two.png", classes="大动脉", reading=reading)
    assert (list(result.cases["two"].classes), result.errors) == ([1], {})
    assert (tmp_path / "two.png").read_bytes().startswith(b"\x89PNG")


def test_every_export_carries_the_numbers_of_the_measured_branches_and_vessels(case):
    out, tables = case[0] / "out", measure(read_labels(case[0] / "ring.nii.gz"))
    vessels = dict(zip(tables.branches["branch"].tolist(), tables.branches["vessel"].tolist(), strict=True))
    ends = np.column_stack([tables.branches[f"end_{axis}"] for axis in "xyz"])
    with (out / "ring.csv").open(encoding="utf-8-sig") as file:
        assert {int(row["branch"]): int(row["vessel"]) for row in csv.DictReader(file)} == vessels

    data = read_vtp(out / "ring.vtp")
    branch, vessel = (
        vtk_to_numpy(data.GetCellData().GetArray(name)).tolist() for name in ("Branch", "Vessel")
    )
    assert dict(zip(branch, vessel, strict=True)) == vessels
    for cell, number in enumerate(branch):
        assert vtk_to_numpy(data.GetCell(cell).GetPoints().GetData())[-1] == pytest.approx(
            ends[number - 1], abs=1e-3
        )

    nodes = [node for _, node in networkx.read_graphml(out / "ring.graphml").nodes(data=True)]
    assert {node["branch"]: node["vessel"] for node in nodes} == vessels
    assert [node["branch"] for node in nodes] == vtk_to_numpy(data.GetPointData().GetArray("Branch")).tolist()

    places, found = (
        np.loadtxt(out / "ring.swc")[:, 2:5],
        KDTree([[node[axis] for axis in "xyz"] for node in nodes]),
    )
    listed = re.findall(r"# branch (\d+) of vessel (\d+): nodes (\d+)-(\d+)", (out / "ring.swc").read_text())
    assert {int(branch): int(vessel) for branch, vessel, _, _ in listed} == vessels
    for branch, _, first, last in listed:
        assert nodes[found.query(places[(int(first) + int(last)) // 2 - 1])[1]]["branch"] == int(branch)
