"""Closed surfaces, as other programs save them, read as label maps."""

import csv
import logging

import numpy as np
import pytest
import trimesh
from click.testing import CliRunner
from vtkmodules import vtkFiltersCore, vtkFiltersSources, vtkIOGeometry, vtkIOXML
from vtkmodules.vtkCommonCore import vtkStringArray

import tubule
from tubule import InputError, read_labels
from tubule.cli import main
from tubule.errors import MissingExtraError
from tubule.io import label_maps

CENTRE = np.array([10, -30, 200])
VOLUME = 64 / 2 * np.sin(2 * np.pi / 64) * 2**2 * 30


def cylinder(capping=True):
    """Its sides are rectangles, its caps are polygons, and the two share no points."""
    source = vtkFiltersSources.vtkCylinderSource(
        radius=2, height=30, resolution=64, center=CENTRE, capping=capping
    )
    source.Update()
    return source.GetOutput()


def through(step, surface):
    step.SetInputData(surface)
    step.Update()
    return step.GetOutput()


def save(path, surface, *settings):
    is_stl = path.suffix.lower() == ".stl"
    writer = vtkIOGeometry.vtkSTLWriter() if is_stl else vtkIOXML.vtkXMLPolyDataWriter()
    writer.SetFileName(str(path))
    writer.SetInputData(through(vtkFiltersCore.vtkTriangleFilter(), surface) if is_stl else surface)
    for setting in settings:
        getattr(writer, setting)()
    writer.Write()
    return path


def assert_is_the_cylinder(path, signs=(-1, -1, 1)):
    volume = read_labels(path)
    assert volume.foreground.count * np.prod(volume.spacing) == pytest.approx(VOLUME, rel=0.03)
    np.testing.assert_allclose(
        volume.grid.to_world(volume.foreground.voxels).mean(axis=0), CENTRE * signs, atol=0.05
    )


@pytest.mark.parametrize(
    "settings",
    [
        (),
        ("EncodeAppendedDataOff", "SetHeaderTypeToUInt64"),
        ("SetDataModeToBinary", "SetCompressorTypeToLZ4"),
        ("SetDataModeToBinary", "SetCompressorTypeToNone", "SetByteOrderToBigEndian"),
        ("SetDataModeToAscii",),
    ],
)
def test_each_encoding_of_vtp_gives_the_solid(tmp_path, settings):
    assert_is_the_cylinder(save(tmp_path / "a.vtp", cylinder(), *settings))


def test_triangle_strips_give_the_solid(tmp_path):
    strips = through(vtkFiltersCore.vtkStripper(), through(vtkFiltersCore.vtkTriangleFilter(), cylinder()))
    assert_is_the_cylinder(save(tmp_path / "a.VTP", strips))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace(b"\n", b"\r\n").upper(),
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r").replace(b"vertex ", b"vertex\t"),
        lambda text: text.replace(b"endfacet\n", b"endfacet\nendsolid a\nsolid vertex 1\n", 1),
    ],
)
def test_text_stl_gives_the_solid(tmp_path, change):
    path = save(tmp_path / "a.stl", cylinder(), "SetFileTypeToASCII")
    path.write_bytes(change(path.read_bytes()))
    assert_is_the_cylinder(path)


@pytest.mark.parametrize(
    ("title", "signs"),
    [
        (b"solid by CAD", (-1, -1, 1)),
        (b"3D Slicer output. SPACE=LPS", (-1, -1, 1)),
        (b"SPACE=RAS", (1, 1, 1)),
    ],
)
def test_binary_stl_lies_in_the_space_that_its_title_names(tmp_path, title, signs):
    path = save(tmp_path / "a.STL", cylinder(), "SetFileTypeToBinary")
    path.write_bytes(title.ljust(80) + path.read_bytes()[80:])
    assert_is_the_cylinder(path, signs)


def test_vtp_lies_in_the_space_that_slicer_names(tmp_path):
    surface, space = cylinder(), vtkStringArray(name="SPACE")
    space.InsertNextValue("RAS")
    surface.GetFieldData().AddArray(space)
    assert_is_the_cylinder(save(tmp_path / "a.vtp", surface), (1, 1, 1))


@pytest.mark.parametrize("flipped", [slice(0), slice(None), slice(None, None, 3)])
def test_the_side_that_triangles_face_does_not_matter(tmp_path, flipped):
    mesh = trimesh.creation.cylinder(2, 30, sections=64).apply_translation(CENTRE)
    mesh.faces[flipped] = mesh.faces[flipped, ::-1]
    mesh.export(tmp_path / "a.stl")
    assert_is_the_cylinder(tmp_path / "a.stl")


def test_rays_through_edges_and_corners_lose_no_voxel(tmp_path):
    trimesh.creation.box((8, 8, 8)).subdivide().subdivide().subdivide().subdivide().export(tmp_path / "a.stl")
    assert read_labels(tmp_path / "a.stl", spacing=(1, 1, 2)).foreground.count == 8 * 8 * 4


@pytest.mark.parametrize("thin", [0.3, 1])
def test_the_voxels_resolve_a_thin_branch_of_a_thick_trunk(tmp_path, caplog, thin):
    trunk = trimesh.creation.cylinder(8, 40, sections=64)
    (trunk + trimesh.creation.cylinder(thin, segment=[(0, 0, 0), (20, 0, 0)])).export(tmp_path / "a.stl")
    with caplog.at_level(logging.INFO, "tubule"):
        volume = read_labels(tmp_path / "a.stl")
    assert thin / 8 < volume.spacing[0] <= thin / 1.9
    assert f"voxels of {volume.spacing[0]:g} mm" in caplog.text
    assert tubule.betti_numbers(volume) == (1, 0, 0)  # Shells that overlap are united.


def test_measure_and_skeleton_take_a_folder_of_surfaces(tmp_path):
    save(tmp_path / "one.vtp", cylinder())
    save(tmp_path / "two.stl", cylinder())
    result = CliRunner().invoke(
        main, ["measure", str(tmp_path), "-o", str(tmp_path / "out"), "--pictures", "0"]
    )
    assert result.exit_code == 0, result.output
    assert "thinnest vessel, of 4 mm" in result.output or "thinnest vessel, of 3.9 mm" in result.output
    with (tmp_path / "out" / "profiles.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["case"] for row in rows} == {"one", "two"}
    assert np.nanmedian([float(row["equivalent_diameter"] or "nan") for row in rows]) == pytest.approx(
        4, rel=0.02
    )
    result = CliRunner().invoke(
        main, ["skeleton", str(tmp_path / "two.stl"), "-o", str(tmp_path / "line.vtp")]
    )
    assert result.exit_code == 0, result.output
    reader = vtkIOXML.vtkXMLPolyDataReader(file_name=str(tmp_path / "line.vtp"))
    reader.Update()
    np.testing.assert_allclose(reader.GetOutput().GetCenter(), CENTRE, atol=0.5)


def test_surfaces_beside_label_maps_are_no_cases(tmp_path):
    save(tmp_path / "line.vtp", cylinder())
    np.save(tmp_path / "a.npy", np.ones((2, 2, 2), "u1"))
    assert list(label_maps(tmp_path)) == ["a"]


@pytest.mark.parametrize("name", ["a.stl", "a.vtp"])
def test_an_open_surface_is_refused_with_the_place_of_a_hole(tmp_path, name):
    with pytest.raises(
        InputError, match=rf"{name}: the surface is open or broken: 128 edges.*\(.*, -[14]5, .*\)"
    ):
        read_labels(save(tmp_path / name, cylinder(capping=False)))


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("a.stl", "SetFileTypeToBinary"),
        ("a.stl", "SetFileTypeToASCII"),
        ("a.vtp", "SetDataModeToAppended"),
        ("a.vtp", "SetDataModeToAscii"),
    ],
)
def test_a_damaged_file_is_refused_without_noise(tmp_path, capfd, name, setting):
    path = save(tmp_path / name, cylinder(), setting)
    data = path.read_bytes()
    for damaged, cause in [
        (b"", "is empty"),
        (b"<html>Not found</html>", "is not a"),
        (data[: len(data) * 3 // 4], "cut short"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=cause):
            read_labels(path)
    assert capfd.readouterr().err == ""


def test_a_centreline_and_a_flat_sheet_are_refused(tmp_path):
    line = vtkFiltersSources.vtkLineSource()
    line.Update()
    with pytest.raises(InputError, match="holds no triangles"):
        read_labels(save(tmp_path / "a.vtp", line.GetOutput()))
    trimesh.Trimesh(np.eye(3), [[0, 1, 2], [2, 1, 0]]).export(tmp_path / "a.stl")
    with pytest.raises(InputError, match="encloses nothing"):
        read_labels(tmp_path / "a.stl")


def test_a_spacing_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="larger --spacing"):
        read_labels(save(tmp_path / "a.stl", cylinder()), spacing=(1e-4,) * 3)


def test_without_vtk_the_install_line_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr("tubule.errors.find_spec", lambda _: None)
    with pytest.raises(MissingExtraError, match=r"pip install \"tubule\[vtk\]\""):
        read_labels(save(tmp_path / "a.vtp", cylinder()))
