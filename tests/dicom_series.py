"""DICOM scans as scanners and anonymisers leave them, written with pydicom."""

import numpy as np
import pydicom
from pydicom import Dataset, uid
from scipy.spatial.transform import Rotation

from tubule.volume import Grid

OBLIQUE = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix()
KINDS = {
    "axial": {},
    "reversed": {"backwards": True},
    "oblique": {"directions": OBLIQUE},
    "sagittal": {"directions": np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]])},
    "tilted": {"tilt": 0.3},
    "multi-frame": {"multi_frame": True},
    "reversed oblique multi-frame": {"multi_frame": True, "backwards": True, "directions": OBLIQUE},
}


def dataset(**attributes):
    made = Dataset()
    made.update(attributes)
    return made


def save_series(
    folder, shape=(7, 5, 6), *, directions=None, tilt=0, backwards=False, multi_frame=False, **more
):
    """Store an empty scan of (columns, rows, slices), and return its path and grid."""
    folder.mkdir(parents=True)
    directions = np.eye(3) if directions is None else directions
    affine = np.eye(4)
    affine[:3] = np.column_stack([directions @ [[0.7, 0, 0], [0, 0.5, tilt], [0, 0, 2]], (-20, 31.5, -400)])
    order = range(shape[2])[:: -1 if backwards else 1]
    places = [[round(float(x), 5) for x in (affine @ (0, 0, k, 1))[:3]] for k in order]
    plane = {"ImageOrientationPatient": directions.T[:2].ravel().round(7).tolist()}
    sizes = {"PixelSpacing": [0.5, 0.7], "SliceThickness": 3}  # The slices overlap.
    common = {
        **dict.fromkeys(
            ["PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"]
        ),
        **{
            key: uid.generate_uid()
            for key in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
        },
        **{
            "SpecificCharacterSet": "ISO_IR 100",
            "PatientName": "Anonym^Müller",
            "PatientID": "7",
            "Modality": "CT",
        },
        **{
            "Rows": shape[1],
            "Columns": shape[0],
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
        },
        **{"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15, "PixelRepresentation": 0},
        **more,
    }

    def save(name, frames, **own):
        pixels = bytes(2 * frames * shape[0] * shape[1])
        file = dataset(**common | own, SOPInstanceUID=uid.generate_uid(), PixelData=pixels)
        file.file_meta = pydicom.dataset.FileMetaDataset(
            dataset(TransferSyntaxUID=uid.ExplicitVRLittleEndian)
        )
        file.save_as(folder / name, enforce_file_format=True)

    grid = Grid(shape, np.diag([-1, -1, 1, 1]) @ affine)
    if multi_frame:
        shared = dataset(
            PlaneOrientationSequence=[dataset(**plane)], PixelMeasuresSequence=[dataset(**sizes)]
        )
        own = [dataset(PlanePositionSequence=[dataset(ImagePositionPatient=place)]) for place in places]
        groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": own}
        save("scan.dcm", shape[2], SOPClassUID=uid.EnhancedCTImageStorage, NumberOfFrames=shape[2], **groups)
        return folder / "scan.dcm", grid
    for number, place in enumerate(places, 1):
        own = {"ImagePositionPatient": place, "InstanceNumber": number, **plane, **sizes}
        save(f"IM{number}", 1, SOPClassUID=uid.CTImageStorage, **own)
    return folder, grid
