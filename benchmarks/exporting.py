"""`tubule export` and surfaces as input, beside the usual scripts: in Python and as commands, file to file.

With `--quick`, only the small input and one airway. Each peer is a function here, which this file also runs as
a command, so that it pays for its own imports alone.
"""

import harness  # isort: skip

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

SMALL, AIRWAY = "vmtk/mask.nii.gz", "airways/neu204/ATM_224_0000.nii.gz"
MANY_CLASSES, DENSE = "topbrain/labelsTr/topcow_ct_001.nii.gz", "trees/capillaries.nii.gz"


def skimage_surface(source, out):
    """Marching cubes on the whole volume, and ten rounds of Taubin's smoothing."""
    import nibabel
    import trimesh
    from skimage.measure import marching_cubes

    image = nibabel.load(source)
    points, triangles, *_ = marching_cubes(np.asarray(image.dataobj).T > 0, 0.5)
    mesh = trimesh.Trimesh(
        nibabel.affines.apply_affine(image.affine, points[:, ::-1]), triangles, process=False
    )
    trimesh.smoothing.filter_taubin(mesh).export(out)


def vtk_surface(source, out):
    """Flying edges and a windowed sinc, as in Slicer."""
    from vtkmodules import vtkFiltersCore, vtkIOGeometry, vtkIOImage

    reader = vtkIOImage.vtkNIFTIImageReader(file_name=str(source))
    edges = vtkFiltersCore.vtkFlyingEdges3D(compute_normals=False, compute_scalars=False)
    edges.SetValue(0, 0.5)
    smooth = vtkFiltersCore.vtkWindowedSincPolyDataFilter(number_of_iterations=20, normalize_coordinates=True)
    writer = vtkIOGeometry.vtkSTLWriter(file_name=str(out), file_type=2)
    reader >> edges >> smooth >> writer
    writer.Write()


def vtk_stencil(source, out, size):
    """Fill a surface with voxels of a given size."""
    from vtkmodules import vtkImagingStencil, vtkIOGeometry, vtkIOImage

    reader, size = vtkIOGeometry.vtkSTLReader(file_name=str(source)), float(size)
    reader.Update()
    low, high = np.reshape(reader.GetOutput().GetBounds(), (3, 2)).T
    extent = [end for count in np.ceil((high - low) / size) for end in (0, int(count))]
    stencil = vtkImagingStencil.vtkPolyDataToImageStencil(
        output_origin=low, output_spacing=[size] * 3, output_whole_extent=extent
    )
    image = vtkImagingStencil.vtkImageStencilToImage(inside_value=1, outside_value=0)
    writer = vtkIOImage.vtkNIFTIImageWriter(file_name=str(out))
    reader >> stencil >> image >> writer
    writer.Write()


def highdicom_write(source, out, series):
    import highdicom
    import nibabel
    import pydicom

    headers = [pydicom.dcmread(file, stop_before_pixels=True) for file in sorted(Path(series).iterdir())]
    pixels = np.ascontiguousarray(np.asarray(nibabel.load(source).dataobj).T, "u1")
    tissue = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    segments = [
        highdicom.seg.SegmentDescription(n, str(n), tissue, tissue, "MANUAL")
        for n in range(1, pixels.max() + 1)
    ]
    identity = highdicom.UID(), 1, highdicom.UID(), 1, "a", "b", "c", "d"
    highdicom.seg.Segmentation(headers, pixels, "BINARY", segments, *identity).save_as(out)


def highdicom_read(source, out):
    import highdicom
    import nibabel

    volume = highdicom.seg.segread(source).get_volume(combine_segments=True, skip_overlap_checks=True)
    nibabel.save(nibabel.Nifti1Image(volume.array.T, volume.affine[:, [2, 1, 0, 3]]), out)


def itk_convert(source, out):
    import SimpleITK as sitk

    sitk.WriteImage(sitk.ReadImage(source), out, True, 1)


def numpy_probabilities(source, out, labels):
    """From nnU-Net's dense file."""
    import nibabel

    vessel = 1 - np.load(source)["probabilities"][0].T
    nibabel.save(nibabel.Nifti1Image(vessel, nibabel.load(labels).affine), out)


def compare(title, source, out, peer, *more, peer_source=None, options=(), **keywords):
    """Print a row: both ways of Tubule, both of the peer, and the commands' peak memory."""
    import tubule

    peer_arguments = [str(path) for path in (peer_source or source, out.with_name(f"peer_{out.name}"), *more)]
    ours = partial(tubule.export, source, out, overwrite=True, threads=1, **keywords)
    own = harness.seconds(ours, repeats=3, budget=2.0)
    other = harness.seconds(partial(peer, *peer_arguments), repeats=2, budget=1.0)
    command, peak = harness.tubule_cost("export", source, "-o", out, "--overwrite", *options, repeats=1)
    script, script_peak = harness.command_cost(
        sys.executable, __file__, peer.__name__, *peer_arguments, repeats=1
    )
    ratios = f"{other:.3g} ({other / own:.1f}x)", f"{script:.2f} ({script / command:.1f}x)"
    harness.print_row(title, peer.__name__, own, ratios[0], command, ratios[1], peak, script_peak)


def save_series(folder, volume):
    """Store empty slices on a volume's grid, with one bit for each pixel. No one here reads those."""
    import pydicom

    folder.mkdir()
    header, to_lps = pydicom.Dataset(), np.diag([-1, -1, 1, 1]) @ volume.affine
    header.update(
        dict.fromkeys(["PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"])
    )
    header.update(dict.fromkeys(["StudyID", "StudyDate", "StudyTime"]) | {"Modality": "CT"})
    header.update(
        {
            f"{key}UID": pydicom.uid.generate_uid()
            for key in ("StudyInstance", "SeriesInstance", "FrameOfReference")
        }
    )
    header.SOPClassUID, header.SliceThickness = pydicom.uid.CTImageStorage, round(volume.spacing[2], 6)
    header.ensure_file_meta()
    header.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    header.SamplesPerPixel = header.BitsAllocated = 1
    header.Columns, header.Rows, count = volume.grid.shape
    header.PixelSpacing = np.round(volume.spacing[1::-1], 7).tolist()
    header.ImageOrientationPatient = (to_lps[:3, :2] / volume.spacing[:2]).T.ravel().round(7).tolist()
    header.add_new("PixelData", "OB", bytes(header.Rows * header.Columns // 8 + 2))
    for number in range(count):
        header.SOPInstanceUID = pydicom.uid.generate_uid()
        header.ImagePositionPatient = (to_lps @ (0, 0, number, 1))[:3].round(5).tolist()
        header.save_as(folder / f"{number:04d}.dcm", enforce_file_format=True)


def probabilities(name, folder):
    import tubule
    from tubule.io.probabilities import write_probabilities
    from tubule.probabilities import Probabilities

    volume = tubule.read_labels(harness.DATA / name)
    vessel = np.zeros(volume.grid.shape[::-1], "f4")
    vessel[volume.array.T > 0] = np.random.default_rng(0).uniform(0.5, 1, volume.foreground.count)
    np.savez_compressed(folder / "stock.npz", probabilities=[1 - vessel, vessel])
    write_probabilities(
        folder / "ours.npz", Probabilities.from_channels([1 - vessel.T, vessel.T]), volume.grid
    )
    del vessel
    arguments = folder / "ours.npz", folder / "p.nii.gz", numpy_probabilities, harness.DATA / name
    compare(f"Probabilities, {name}", *arguments, peer_source=folder / "stock.npz")


def main(folder, quick):
    import tubule

    harness.print_header(
        "", "Peer", "Python, s", "Peer, s", "Command, s", "Peer's script, s", "Peak, MB", "Peer's, MB"
    )
    for name in [SMALL, AIRWAY] if quick else [SMALL, MANY_CLASSES, AIRWAY, DENSE]:
        source = harness.DATA / name
        for peer in (skimage_surface, vtk_surface):
            compare(f"Surface, {name}", source, folder / "a.stl", peer)
        compare(f"NRRD, {name}", source, folder / "a.nrrd", itk_convert)
        if name != DENSE:
            save_series(series := folder / "series", tubule.read_labels(source))
            seg = folder / "a.dcm"
            compare(
                f"To DICOM-SEG, {name}",
                source,
                seg,
                highdicom_write,
                series,
                image=series,
                options=["--image", series],
            )
            compare(f"From DICOM-SEG, {name}", folder / "peer_a.dcm", folder / "a.nii.gz", highdicom_read)
            shutil.rmtree(series)
        if name in (SMALL, MANY_CLASSES):
            size = tubule.read_labels(folder / "a.stl").spacing[0]
            compare(
                f"From STL at {size:g} mm, {name}", folder / "a.stl", folder / "a.nii.gz", vtk_stencil, size
            )
            probabilities(name, folder)
    harness.print_header("The airway as", "Python, s", "Command, s", "Peak, MB")
    for ending, caps in (("vtp", False), ("glb", False), ("vtp", True), ("stl", True)):
        source, out = harness.DATA / AIRWAY, folder / f"b.{ending}"
        own = harness.seconds(partial(tubule.export, source, out, caps=caps, threads=1), repeats=2)
        options = ["--caps"] if caps else []
        harness.print_row(
            " ".join([ending, *options]),
            own,
            *harness.tubule_cost("export", source, "-o", out, *options, repeats=1),
        )


if __name__ == "__main__":
    if sys.argv[1:] in ([], ["--quick"]):
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch), quick=bool(sys.argv[1:]))
    else:
        globals()[sys.argv[1]](*sys.argv[2:])
