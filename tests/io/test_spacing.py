"""A size that a file truly gives is kept, and any other is unknown."""

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image
from pydicom import uid

from tubule.errors import InputError
from tubule.io import onto_grid, read_grid, read_image, read_labels, write_labels

FRAMES = np.random.default_rng(0).integers(0, 200, (3, 6, 8), "u2")
XA = uid.XRayAngiographicImageStorage


def item(**fields):
    data = pydicom.Dataset()
    data.update(fields)
    return data


def save_dicom(path, kind, pixels=FRAMES[0], *, compress=False, **fields):
    data = item(SOPClassUID=kind, SOPInstanceUID="1.2.3", SeriesInstanceUID="1.2.4")
    data.set_pixel_data(pixels, "RGB" if pixels.shape[-1] == 3 else "MONOCHROME2", 8 * pixels.itemsize)
    data.update(fields)
    if compress:
        data.compress(uid.RLELossless, encoding_plugin="pydicom")
    path.parent.mkdir(exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def known_spacing(path, **options):
    grid = read_grid(path, **options)
    return pytest.approx(grid.spacing, rel=1e-4) if grid.has_spacing else None


def region(units=3):
    return item(
        PhysicalUnitsXDirection=units, PhysicalUnitsYDirection=3, PhysicalDeltaX=0.025, PhysicalDeltaY=0.02
    )


CALIBRATED = {"PixelSpacing": [0.2, 0.25]}
DETECTOR = {"ImagerPixelSpacing": [0.3, 0.4]}
GIVEN = (0.1, 0.1)


@pytest.mark.parametrize(
    "kind",
    [
        XA,
        uid.DigitalXRayImageStorageForPresentation,
        uid.SecondaryCaptureImageStorage,
        uid.OphthalmicPhotography16BitImageStorage,
    ],
)
@pytest.mark.parametrize(
    ("fields", "alone", "with_option"),
    [
        ({}, None, GIVEN),
        ({"PixelSpacing": [0, 0]}, None, GIVEN),
        ({"PixelSpacing": None, "PixelAspectRatio": [1, 2]}, None, GIVEN),
        (CALIBRATED, (0.25, 0.2), (0.25, 0.2)),
        (CALIBRATED | DETECTOR, (0.25, 0.2), (0.25, 0.2)),
        (DETECTOR, (0.4, 0.3), GIVEN),
        (DETECTOR | {"PixelSpacing": [0.3, 0.4]}, (0.4, 0.3), GIVEN),
        ({"SequenceOfUltrasoundRegions": [region(), region(units=4)]}, (0.25, 0.2), (0.25, 0.2)),
    ],
)
def test_the_pixel_size_of_a_single_dicom_frame(tmp_path, caplog, kind, fields, alone, with_option):
    path = save_dicom(tmp_path / "a.dcm", kind, **fields)
    assert known_spacing(path) == alone
    assert ("detector" in caplog.text) == (alone == (0.4, 0.3))
    assert known_spacing(path, spacing=GIVEN) == with_option


def test_a_film_has_no_spacing_and_a_stack_with_a_distance_has_one(tmp_path):
    assert known_spacing(save_dicom(tmp_path / "film.dcm", XA, FRAMES, **CALIBRATED)) is None
    kind = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    stack = save_dicom(tmp_path / "stack.dcm", kind, FRAMES, SpacingBetweenSlices=2, **CALIBRATED)
    assert known_spacing(stack) == (0.25, 0.2, 2)


def test_labels_that_itk_drew_on_an_x_ray_without_its_spacing_match_it(tmp_path):
    path = save_dicom(tmp_path / "a.dcm", XA, **CALIBRATED)
    sitk.WriteImage(sitk.GetImageFromArray(FRAMES[0]), tmp_path / "labels.nrrd")
    labels = onto_grid(read_labels(tmp_path / "labels.nrrd"), read_grid(path))
    assert np.array_equal(labels.array, read_image(path).array[0])


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha", ".tif", ".png"])
def test_labels_of_a_scan_without_a_spacing_have_none_either(tmp_path, ending):
    grid, path = read_grid(save_dicom(tmp_path / "a.dcm", XA)), tmp_path / f"a{ending}"
    write_labels(path, FRAMES[0].T, like=grid)
    assert known_spacing(path) is None
    labels = read_labels(path, spacing=(1, 1))
    write_labels(tmp_path / "b.nii", labels, like=labels)
    assert known_spacing(tmp_path / "b.nii") == (1, 1)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("where", ["header", "shared", "frames"])
@pytest.mark.parametrize(
    "kind", [uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, uid.EnhancedCTImageStorage, XA]
)
def test_frames_are_scaled_wherever_their_slope_is_stated(tmp_path, kind, where, compress):
    slopes = [2, 3, 0.5] if where == "frames" else [2, 2, 2]
    scales = [{"RescaleSlope": slope, "RescaleIntercept": -1024} for slope in slopes]
    groups = [item(PixelValueTransformationSequence=[item(**scale)]) for scale in scales]
    fields = {
        "header": scales[0],
        "shared": {"SharedFunctionalGroupsSequence": groups[:1]},
        "frames": {"PerFrameFunctionalGroupsSequence": groups},
    }[where]
    image = read_image(save_dicom(tmp_path / "a.dcm", kind, FRAMES, compress=compress, **fields))
    assert np.array_equal(image.array[0], FRAMES.T * np.array(slopes) - 1024)


def test_a_colour_film_keeps_its_channels(tmp_path):
    colours = np.stack([FRAMES, FRAMES // 2, FRAMES // 3], axis=-1).astype("u1")
    image = read_image(save_dicom(tmp_path / "a.dcm", uid.UltrasoundMultiFrameImageStorage, colours))
    assert np.array_equal(image.array, colours.T)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("pixels", [FRAMES, FRAMES[0]])
@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize("lost", [20, 60])
def test_a_dicom_file_that_is_cut_short_is_refused(tmp_path, pixels, compress, lost):
    path = save_dicom(tmp_path / "a.dcm", XA, pixels, compress=compress)
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(InputError, match=r"a\.dcm"):
        read_image(path)


@pytest.mark.parametrize("kind", [uid.CTImageStorage, XA])
def test_itk_puts_the_labels_of_a_tilted_gantry_where_it_puts_the_series(tmp_path, caplog, kind):
    cosines = [1, 0, 0, 0, 0.96, 0.28]
    for index, frame in enumerate(FRAMES):
        place = {"ImagePositionPatient": [5, 6, 2 * index], "ImageOrientationPatient": cosines}
        save_dicom(tmp_path / "scan" / f"{9 - index}.dcm", kind, frame, **place, **CALIBRATED)
    image = read_image(tmp_path / "scan")
    assert np.array_equal(image.array[0], FRAMES.T)
    assert image.grid.to_world([(4, 5, 2)])[0] == pytest.approx((-6, -6.96, 4.28))

    write_labels(tmp_path / "ours.nii.gz", FRAMES.T, like=image.grid)
    nibabel.Nifti1Image(FRAMES.T, image.grid.affine).to_filename(tmp_path / "sform_only.nii")
    other = read_labels(tmp_path / "sform_only.nii")
    write_labels(tmp_path / "copied.nii", other, like=other)
    for name in ("ours.nii.gz", "copied.nii"):
        in_itk = sitk.ReadImage(tmp_path / name)
        assert np.array_equal(sitk.GetArrayFromImage(in_itk), FRAMES)
        assert in_itk.GetSpacing() == pytest.approx((0.25, 0.2, 2))
        assert in_itk.TransformIndexToPhysicalPoint((4, 5, 0)) == pytest.approx((6, 6.96, 0.28))
        np.testing.assert_allclose(read_grid(tmp_path / name).affine, image.grid.affine, atol=1e-6)
    assert "disagree" not in caplog.text


def per(count, unit):
    return {"resolution": (count, count), "resolutionunit": unit}


def fiji(count, unit):
    return {"imagej": True, "resolution": (count, count), "metadata": {"unit": unit}}


def ome(microns):
    return {"ome": True, "metadata": {"PhysicalSizeX": microns, "PhysicalSizeY": microns}}


@pytest.mark.parametrize(
    ("options", "mm"),
    [
        *((per(dpi, "inch"), None) for dpi in (72, 150, 254, 300, 317, 1200)),
        *((per(count, "centimeter"), None) for count in (1, 28.35, 37.79, 78.74, 118, 118.11)),
        (per(100, "centimeter"), 0.1),
        (per(10000 / 0.65, "centimeter"), 0.00065),
        (fiji(300, "inch"), None),
        (fiji(317, "inch"), None),
        (fiji(118.11, "cm"), None),
        (fiji(2, "micron"), 0.0005),
        (fiji(1 / 0.127, "mm"), 0.127),
        (ome(352.7778), None),
        (ome(0.65), 0.00065),
    ],
)
def test_a_print_resolution_is_no_pixel_size(tmp_path, options, mm):
    tifffile.imwrite(tmp_path / "a.tif", FRAMES[0], **options)
    assert known_spacing(tmp_path / "a.tif") == (mm and (mm, mm))
    assert known_spacing(tmp_path / "a.tif", spacing=(7, 7)) == (mm or 7, mm or 7)


@pytest.mark.parametrize("ending", [".png", ".jpg", ".bmp", ".tif"])
def test_nor_are_the_dots_per_inch_of_a_picture(tmp_path, ending):
    Image.fromarray(FRAMES[0].astype("u1")).save(tmp_path / f"a{ending}", dpi=(300, 300))
    assert known_spacing(tmp_path / f"a{ending}") is None
