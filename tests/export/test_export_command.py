"""`tubule export`, with its files opened by VTK, trimesh and ITK."""

import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk
import trimesh
from click.testing import CliRunner
from file_makers import affine_of, itk_affine, save
from vtkmodules import vtkIOGeometry, vtkIOXML
from vtkmodules.util.numpy_support import vtk_to_numpy

import tubule
from tubule import InputError, read_labels
from tubule.cli import main
from tubule.io import read_names
from tubule.io.colour_tables import read_colours
from tubule.io.probabilities import write_probabilities
from tubule.jobs.export import read_probability_map
from tubule.probabilities import Probabilities
from tubule.volume import Grid

NAMES = {1: "left ICA", 4: 'Artère <"b">'}
GRID = Grid((12, 12, 40), affine_of(spacing=(1, 1, 1)))
LABELS = np.zeros(GRID.shape, "u1")
LABELS[3:9, 3:9, 2:20], LABELS[3:9, 3:9, 20:38] = 1, 4


@pytest.fixture(autouse=True)
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tubule.write_labels("case.nii.gz", LABELS, GRID, names=NAMES)


def run(line, status=0):
    result = CliRunner().invoke(main, ["export", *line.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def opened(reader, path):
    reader.SetFileName(path)
    reader.Update()
    return reader.GetOutput()


def texts(array):
    return [array.GetValue(index) for index in range(array.GetNumberOfValues())]


@pytest.mark.parametrize(
    ("name", "reader"), [("a.stl", vtkIOGeometry.vtkSTLReader), ("a.vtp", vtkIOXML.vtkXMLPolyDataReader)]
)
@pytest.mark.parametrize(
    ("choice", "middle", "size"), [("", 19.5, 36**2), ("--classes left_ica", 10.5, 36 * 18)]
)
def test_vtk_finds_the_surface_where_itk_finds_the_voxels(name, reader, choice, middle, size):
    run(f"case.nii.gz -o {name} {choice}")
    surface = opened(reader(), name)
    triangles = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    mesh = trimesh.Trimesh(vtk_to_numpy(surface.GetPoints().GetData()), triangles, process=False)
    assert mesh.is_watertight
    assert mesh.volume == pytest.approx(size, rel=0.01)
    place = sitk.ReadImage("case.nii.gz").TransformContinuousIndexToPhysicalPoint((5.5, 5.5, middle))
    np.testing.assert_allclose(mesh.center_mass, place, atol=0.1)


def test_vtp_has_classes_names_colours_and_caps():
    run("case.nii.gz -o a.vtp --caps")
    surface = opened(vtkIOXML.vtkXMLPolyDataReader(), "a.vtp")
    fields, cells = surface.GetFieldData(), surface.GetCellData()
    assert texts(fields.GetAbstractArray("SPACE")) == ["LPS"]
    assert texts(fields.GetAbstractArray("ClassNames")) == list(NAMES.values())
    classes, patches = (vtk_to_numpy(cells.GetArray(name)) for name in ("Class", "CellEntityIds"))
    assert (vtk_to_numpy(cells.GetArray("Colour"))[classes == 1] == (230, 159, 0)).all()
    with open("a.vtp.caps.csv", encoding="utf-8-sig") as file:  # noqa: PTH123
        rows = list(csv.DictReader(file))
    assert texts(fields.GetAbstractArray("PatchNames")) == ["wall", *(row["name"] for row in rows)]
    assert {(row["class_name"], round(float(row["normal_z"]))) for row in rows} == {
        (NAMES[1], -1),
        (NAMES[4], 1),
    }
    for row in rows:
        assert set(classes[patches == int(row["id"])]) == {int(row["class"])}


def test_stl_with_caps_has_a_named_solid_for_each(tmp_path):
    caps = json.loads(run("case.nii.gz -o a.stl --caps --json").stdout)["cases"]["case"]["caps"]
    scene = trimesh.load("a.stl")
    assert set(scene.geometry) == {"wall", *caps["name"]}
    assert [scene.geometry[name].area for name in caps["name"]] == pytest.approx(caps["area"], rel=1e-4)
    assert tubule.betti_numbers(read_labels("a.stl")) == (1, 0, 0)
    run("case.nii.gz -o a.stl")
    assert not (tmp_path / "a.stl.caps.csv").exists()


@pytest.mark.parametrize("name", ["a.glb", "a.gltf"])
def test_gltf_has_a_closed_object_for_each_class_with_its_name_and_colour(name):
    run(f"case.nii.gz -o {name}")
    scene = trimesh.load(name)
    assert list(scene.geometry) == list(NAMES.values())
    assert all(
        part.is_watertight and part.volume == pytest.approx(648, rel=0.01) for part in scene.geometry.values()
    )
    np.testing.assert_allclose(scene.centroid, GRID.to_world((5.5, 5.5, 19.5)) * (-1, -1, 1), atol=0.2)
    linear = scene.geometry["left ICA"].visual.material.baseColorFactor[:3]
    np.testing.assert_allclose(linear, 255 * (np.array([230, 159, 0]) / 255) ** 2.2, atol=3)


def test_the_surface_of_a_tiff_lies_where_itk_puts_the_stack(tmp_path):
    image = sitk.GetImageFromArray(LABELS[:, 2:])
    sitk.WriteImage(image, "stack.tif")
    run("stack.tif -o a.stl")
    np.testing.assert_allclose(trimesh.load("a.stl").center_mass, (19.5, 3.5, 5.5), rtol=0.01)


@pytest.mark.parametrize("ending", [".nii", ".seg.nrrd", ".nhdr", ".mha", ".gipl.gz", ".tif", ".npy"])
def test_every_label_format_gets_the_voxels_names_and_the_user_s_colours(tmp_path, ending):
    (tmp_path / "snap.txt").write_text('0 0 0 0 0 0 0 "Clear Label"\n1 10 20 30 1 1 1 "left ICA"\n')
    files = (
        tubule.export("case.nii.gz", f"a{ending}", reading=tubule.io.Reading(names="snap.txt"))
        .cases["case"]
        .files
    )
    np.testing.assert_array_equal(read_labels(files[0]).array, LABELS)
    assert [file.suffix for file in files[1:]] == [".label"] if ending == ".seg.nrrd" else [".label", ".ctbl"]
    for file in files if ending in (".nii", ".seg.nrrd", ".nhdr") else files[1:]:
        assert read_names(file)[1].replace("_", " ") == "left ICA"
        assert read_colours([file], read_names(file)) == {1: "#0a141e", 4: "#d55e00"}
    if ending not in (".tif", ".npy"):
        np.testing.assert_allclose(itk_affine(sitk.ReadImage(files[0])), GRID.affine)


def test_a_picture_s_colours_stay():
    picture = np.zeros((4, 5, 3), "u1")
    picture[0], picture[1] = (255, 0, 0), (10, 200, 30)
    sitk.WriteImage(sitk.GetImageFromArray(picture, isVector=True), "a.png")
    run("a.png -o a.seg.nrrd")
    header = sitk.ReadImage("a.seg.nrrd")
    colours = [255 * np.array(header.GetMetaData(f"Segment{n}_Color").split(), float) for n in (0, 1)]
    np.testing.assert_allclose(colours, picture[:2, 0], atol=0.01)


def test_cropped_labels_are_put_on_the_grid_of_their_scan(tmp_path):
    save(tmp_path / "crop.nrrd", LABELS[3:9], affine_of(spacing=(1, 1, 1), origin=GRID.to_world((3, 0, 0))))
    run("crop.nrrd -o a.nii --image case.nii.gz")
    np.testing.assert_array_equal(read_labels("a.nii").array, LABELS)


def test_a_bad_case_costs_no_other_and_a_repeat_is_allowed(tmp_path):
    tubule.write_labels("in/good.nii", LABELS, GRID, names=NAMES)
    tubule.write_labels("in/empty.nii", 0 * LABELS, GRID)
    for _ in range(2):
        assert "empty.nii: it is empty, so it has no surface" in run("in -o out.v2 --format STL", 1).output
    assert [path.name for path in tmp_path.glob("out.v2/[!.]*")] == ["good.stl"]
    run("in -o tables --format mha")
    assert read_names("tables/colours/good.mha.label")[1] == "left ICA"


def test_a_folder_of_masks_becomes_one_file():
    for value, name in ((1, "artery"), (4, "vein")):
        tubule.write_labels(f"masks/{name}.nii", value == LABELS, GRID)
    run("masks -o a.seg.nrrd")
    assert read_labels("a.seg.nrrd").names == {1: "artery", 2: "vein"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("case.nii.gz -o a.obj", "names no format"),
        ("case.nii.gz -o out", "--format must say"),
        ("case.nii.gz -o a.stl --format vtp", "another format"),
        ("case.nii.gz -o a.dcm", "with --image"),
        ("case.nii.gz -o a.dcm --image case.nii.gz", "is no DICOM scan"),
        ("case.nii.gz -o a.glb --caps", "--caps needs"),
        ("case.nii.gz -o a.stl --classes 9", "none of the chosen classes"),
        ("case.nii.gz -o a.stl --classes aorta", "no class is named"),
        ("case.nii.gz -o a.nii --probabilities", "has no probabilities"),
        ("case.nii.gz -o case.nii.gz --overwrite", "written over the input"),
        ("flat.npy -o a.stl", "needs a 3D label map"),
        ("case.nii.gz -o flat.npy", "exists already"),
    ],
)
def test_a_mistake_gets_its_cause_and_writes_nothing(tmp_path, line, cause):
    np.save("flat.npy", LABELS[5])
    assert cause in run(line, 1).output
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["case.nii.gz", "flat.npy"]


@pytest.fixture
def beliefs():
    """Background and classes 1 to 4, of which 1 and 4 are the labels."""
    weights = (
        np.random.default_rng(0).random((5, *GRID.shape)) * (LABELS > 0)
        + 2 * (np.arange(5) == LABELS.T[..., None]).T
    )
    return (weights / weights.sum(axis=0)).astype("f4")


@pytest.mark.parametrize("source", ["probabilities/case.npz", "case.nii.gz --probabilities"])
@pytest.mark.parametrize(("choice", "channels"), [("", [1, 2, 3, 4]), ("--classes left_ICA,3", [1, 3])])
def test_probabilities_become_an_image_on_the_scan_s_grid(beliefs, source, choice, channels):
    write_probabilities("probabilities/case.npz", Probabilities.from_channels(beliefs), GRID)
    run(f"{source} -o p.nii.gz {choice}")
    image = sitk.ReadImage("p.nii.gz")
    np.testing.assert_allclose(sitk.GetArrayFromImage(image).T, beliefs[channels].sum(axis=0), atol=1 / 255)
    np.testing.assert_allclose(itk_affine(image), GRID.affine)


@pytest.mark.parametrize("ending", ["nrrd", "seg.nrrd", "mha", "gipl", "tif", "npy"])
def test_a_folder_of_probabilities_needs_no_labels(beliefs, ending):
    write_probabilities("alone/a.npz", Probabilities.from_channels(beliefs), GRID)
    run(f"alone -o maps --format {ending}")
    np.testing.assert_allclose(
        tubule.read_image(f"maps/a.{ending}").array[0], 1 - beliefs[0], atol=0.51 / 255
    )


def test_nnunet_s_probabilities_are_an_array_in_the_order_of_the_labels(tmp_path, beliefs):
    np.savez("case.npz", probabilities=beliefs.transpose(0, 3, 2, 1).copy())
    for path in ("case.npz", "case.nii.gz"):
        np.testing.assert_allclose(read_probability_map(path, classes=4).array, beliefs[4:], atol=0.51 / 255)
    with pytest.raises(InputError, match="no probabilities of the chosen classes"):
        read_probability_map("case.npz", classes=7)
    (tmp_path / "case.nii.gz").unlink()
    with pytest.raises(InputError, match="Put their label map beside them"):
        read_probability_map("case.npz")


def test_a_png_holds_probabilities_as_grey_levels():
    stored = Probabilities.from_channels(np.array([[[1, 0.2, 0]], [[0, 0.8, 1]]]))
    write_probabilities("a.npz", stored, Grid.from_spacing((1, 3)))
    run("a.npz -o a.png")
    assert tubule.read_image("a.png").array.tolist() == [[[0, 204, 255]]]
