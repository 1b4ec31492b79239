"""DICOM-SEG, against highdicom's reader and writer."""

import highdicom
import numpy as np
import pydicom
import pytest
from click.testing import CliRunner
from dicom_series import KINDS, save_series
from file_makers import restored

import tubule
from tubule import InputError, read_labels
from tubule.cli import main
from tubule.errors import MissingExtraError
from tubule.foreground import Foreground
from tubule.io import label_maps, list_images, onto_grid, read_grid, read_names
from tubule.io.colour_tables import read_colours
from tubule.volume import Grid, Volume, as_volume

NAMES = {1: "Artère", 2: "vein", 5: "absent", 300: "duct"}


def labels_on(grid, values=(1, 2, 300)):
    labels = np.random.default_rng(0).choice([0, 0, *values], grid.shape)
    labels[:, :, [0, 3, -1]] = 0
    return labels


def volume_of(labels, affine, names=NAMES):
    return Volume(Foreground.from_array(labels), Grid(labels.shape, affine), dict(names))


def by_highdicom(path, series, pixels, kind="BINARY", count=2, **options):
    """Store `pixels`, which are (slices, rows, columns), or have a last axis of segments."""
    tissue = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    colour = highdicom.color.CIELabColor.from_rgb(200, 30, 90)
    segments = [
        highdicom.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL", display_color=colour)
        for number, name in enumerate(["artery", "vein"][:count], 1)
    ]
    sources = [pydicom.dcmread(file) for file in sorted(series.iterdir())]
    identity = highdicom.UID(), 1, highdicom.UID(), 1, "a", "b", "c", "d"
    highdicom.seg.Segmentation(sources, pixels, kind, segments, *identity, **options).save_as(path)
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_labels_in_any_storage_order_come_back_voxel_for_voxel(tmp_path, kind):
    series, grid = save_series(tmp_path / "series", **KINDS[kind])
    labels = labels_on(grid)
    tubule.export(volume_of(*restored(labels, grid.affine, 29)), tmp_path / "a.dcm", image=series)
    back = read_labels(tmp_path / "a.dcm")
    np.testing.assert_array_equal(back.array, labels)
    np.testing.assert_allclose(back.affine, grid.affine, atol=1e-4)
    np.testing.assert_array_equal(onto_grid(back, read_grid(series)).array, labels)
    assert back.names == read_names(tmp_path / "a.dcm") == NAMES


@pytest.mark.parametrize("kind", KINDS)
def test_highdicom_finds_each_frame_on_the_slice_that_it_refers_to(tmp_path, kind):
    series, grid = save_series(tmp_path / "series", **KINDS[kind])
    labels = labels_on(grid)
    tubule.export(volume_of(labels, grid.affine), tmp_path / "a.dcm", image=series)
    written = highdicom.seg.segread(tmp_path / "a.dcm")
    options = {"combine_segments": True, "assert_missing_frames_are_empty": True}
    if series.is_dir():
        instances = [pydicom.dcmread(file).SOPInstanceUID for file in sorted(series.iterdir())]
        pixels = written.get_pixels_by_source_instance(instances, **options)
    else:
        pixels = written.get_pixels_by_source_frame(
            pydicom.dcmread(series).SOPInstanceUID, range(1, 7), **options
        )
    in_file_order = labels.T[:: -1 if "reversed" in kind else 1]
    np.testing.assert_array_equal(np.array([0, *NAMES])[pixels], in_file_order)
    assert [segment.SegmentLabel for segment in written.SegmentSequence] == list(NAMES.values())
    colour = highdicom.color.CIELabColor.from_dicom_value(
        written.SegmentSequence[0].RecommendedDisplayCIELabValue
    )
    assert (colour.to_rgb(clip=True), written.PatientName) == ((230, 159, 0), "Anonym^Müller")


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [
        ("BINARY", pydicom.uid.ExplicitVRLittleEndian),
        ("BINARY", pydicom.uid.ImplicitVRLittleEndian),
        ("LABELMAP", pydicom.uid.RLELossless),
        ("FRACTIONAL", pydicom.uid.ExplicitVRLittleEndian),
    ],
)
def test_another_program_s_segmentation_is_read_in_its_place(tmp_path, kind, syntax):
    series, grid = save_series(tmp_path / "series", (8, 5, 7), **KINDS["oblique"])
    labels = labels_on(grid, (1, 2)).astype("u1")
    volume = read_labels(
        path := by_highdicom(tmp_path / "SEG1", series, labels.T, kind, transfer_syntax_uid=syntax)
    )
    np.testing.assert_array_equal(onto_grid(volume, grid).array, labels)
    assert volume.names == {1: "artery", 2: "vein"}
    assert read_colours([path], volume.names) == {1: "#c81e5a", 2: "#c81e5a"}


def test_overlapping_segments_need_a_priority(tmp_path):
    series, _ = save_series(tmp_path / "series")
    path = by_highdicom(tmp_path / "a.dcm", series, np.ones((6, 5, 7, 2), "u1"))
    with pytest.raises(InputError, match="overlap in 210 voxels"):
        read_labels(path)
    assert (read_labels(path, priority="vein").array == 2).all()


def test_what_is_no_label_map_is_refused(tmp_path):
    series, _ = save_series(tmp_path / "series")
    with pytest.raises(InputError, match="modality CT, but labels must be a whole DICOM-SEG"):
        read_labels(series / "IM1")
    for shares in (np.random.default_rng(0).random((6, 5, 7)), np.full((6, 5, 7), 0.2)):
        with pytest.raises(InputError, match="holds probabilities"):
            read_labels(by_highdicom(tmp_path / "a.dcm", series, shares, "FRACTIONAL", count=1))
    path = by_highdicom(tmp_path / "a.dcm", series, np.ones((6, 5, 7), "u1"))
    data = path.read_bytes()
    for size in (len(data) - 5, len(data) - 900):
        path.write_bytes(data[:size])
        with pytest.raises(InputError, match=r"cut short|damaged"):
            read_labels(path)


@pytest.mark.parametrize("shift", [(0.5, 0, 0), (0, 0, 1), (0, 0, 500)])
def test_labels_that_do_not_lie_on_the_series_are_refused(tmp_path, shift):
    series, grid = save_series(tmp_path / "series")
    affine = grid.affine.copy()
    affine[:3, 3] = grid.to_world(shift)
    with pytest.raises(InputError, match="different grids"):
        tubule.export(volume_of(labels_on(grid), affine), tmp_path / "a.dcm", image=series)
    with pytest.raises(InputError, match="do not say where they lie"):
        tubule.export(as_volume(labels_on(grid)), tmp_path / "a.dcm", image=series)
    assert not (tmp_path / "a.dcm").exists()


def test_cropped_labels_and_empty_ones_get_the_whole_grid(tmp_path):
    series, grid = save_series(tmp_path / "series")
    affine = grid.affine.copy()
    affine[:3, 3] = grid.to_world((2, 1, 3))
    for value in (4, 0):
        tubule.export(volume_of(np.full((2, 2, 2), value), affine, {}), tmp_path / "a.dcm", image=series)
        expected = np.pad(np.full((2, 2, 2), value), [(2, 3), (1, 2), (3, 1)])
        np.testing.assert_array_equal(read_labels(tmp_path / "a.dcm").array, expected)


def test_a_series_with_a_slice_missing_is_refused(tmp_path):
    series, grid = save_series(tmp_path / "series")
    (series / "IM3").unlink()
    with pytest.raises(InputError, match="some are missing"):
        tubule.export(volume_of(labels_on(grid), grid.affine), tmp_path / "a.dcm", image=series)


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_what_an_anonymiser_left_and_awkward_names_are_no_obstacle(tmp_path):
    series, grid = save_series(
        tmp_path / "series", PatientSex="ANON", PatientBirthDate="none", PatientName="x"
    )
    for file in series.iterdir():
        header = pydicom.dcmread(file)
        del header.StudyID, header.SliceThickness, header.FrameOfReferenceUID
        header.save_as(file)
    tubule.export(
        volume_of(labels_on(grid), grid.affine, {1: "a\\b\n", 2: "é" * 99}), tmp_path / "a.dcm", image=series
    )
    assert read_labels(tmp_path / "a.dcm").names == {1: "a/b", 2: "é" * 32, 300: "Segment_300"}


@pytest.mark.parametrize("lacking", [(), ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")])
def test_a_single_slice_or_an_angiogram_gets_a_2d_segmentation(tmp_path, lacking):
    series, _ = save_series(tmp_path / "series", (7, 5, 1))
    header = pydicom.dcmread(series / "IM1")
    for key in lacking:
        del header[key]
    header.save_as(series / "IM1")
    labels = np.random.default_rng(0).choice(3, (7, 5))
    tubule.export(
        Volume(Foreground.from_array(labels), read_grid(series / "IM1")),
        tmp_path / "a.dcm",
        image=series / "IM1",
    )
    np.testing.assert_array_equal(read_labels(tmp_path / "a.dcm").array, labels)
    np.testing.assert_array_equal(pydicom.dcmread(tmp_path / "a.dcm").pixel_array[1], labels.T == 2)


def test_a_cohort_is_exported_against_its_series_and_scored_as_dicom_seg(tmp_path):
    for case in ("one", "two"):
        _, grid = save_series(tmp_path / "scans" / case)
        tubule.write_labels(tmp_path / "labels" / f"{case}.nii.gz", labels_on(grid), grid, names=NAMES)
    tubule.export(tmp_path / "labels", tmp_path / "seg", format="dcm", image=tmp_path / "scans")
    assert list(label_maps(tmp_path / "seg")) == ["one", "two"]
    result = CliRunner().invoke(main, ["evaluate", str(tmp_path / "labels"), str(tmp_path / "seg"), "--json"])
    assert '"dice": 1.0' in result.stdout, result.output


def test_a_segmentation_may_lie_in_the_folder_of_its_series(tmp_path):
    series, grid = save_series(tmp_path / "series")
    for _ in range(2):
        tubule.export(volume_of(labels_on(grid), grid.affine), series / "a.dcm", image=series)
    assert list_images(series) == {"series": (series,)}
    with pytest.raises(InputError, match="written over the input"):
        (series / "IM1").rename(series / "1.dcm")
        tubule.export(volume_of(labels_on(grid), grid.affine), series / "1.dcm", image=series, overwrite=True)


def test_without_highdicom_the_install_line_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr("tubule.errors.find_spec", lambda _: None)
    with pytest.raises(MissingExtraError, match=r"pip install \"tubule\[dicom\]\""):
        tubule.export(as_volume(np.ones((2, 2, 2))), tmp_path / "a.dcm", image=tmp_path)
