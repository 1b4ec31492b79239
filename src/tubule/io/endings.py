"""Which ending is which format."""

import re
from pathlib import Path
from typing import NamedTuple

from tubule.errors import InputError
from tubule.io.atomic import PathLike


class Format(NamedTuple):
    """The module of `formats` that reads a kind of file, the kind's name, and how such a file starts."""

    module: str
    title: str
    signatures: tuple[bytes, ...] = ()
    writable: bool = True


_GZIP = (b"\x1f\x8b",)
_NRRD = Format("nrrd", "NRRD", (b"NRRD",))
_TIFF = Format("tiff", "TIFF", (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))
_JPEG = Format("pictures", "JPEG", (b"\xff\xd8\xff",), writable=False)
_PPM = Format("pictures", "PPM", (b"P1", b"P2", b"P3", b"P4", b"P5", b"P6"), writable=False)
FORMATS = {  # An ending stands before any shorter one that it ends in.
    ".nii.gz": Format("nifti", "gzipped NIfTI", _GZIP),
    ".nii": Format("nifti", "plain NIfTI", (b"\x5c\1\0\0", b"\0\0\1\x5c", b"\x1c\2\0\0", b"\0\0\2\x1c")),
    **dict.fromkeys([".seg.nrrd", ".nrrd", ".seg.nhdr", ".nhdr"], _NRRD),
    **dict.fromkeys([".mha", ".mhd"], Format("metaimage", "MetaImage")),
    ".gipl.gz": Format("gipl", "gzipped GIPL", _GZIP),
    ".gipl": Format("gipl", "GIPL"),
    **dict.fromkeys([".ome.tif", ".ome.tiff", ".tif", ".tiff"], _TIFF),
    ".png": Format("pictures", "PNG", (b"\x89PNG",)),
    ".npy": Format("npy", "NumPy", (b"\x93NUMPY",)),
    ".npz": Format("npy", "zipped NumPy", (b"PK",)),
    **dict.fromkeys([".jpg", ".jpeg"], _JPEG),
    ".gif": Format("pictures", "GIF", (b"GIF8",), writable=False),
    ".bmp": Format("pictures", "BMP", (b"BM",), writable=False),
    **dict.fromkeys([".ppm", ".pgm", ".pbm"], _PPM),
    ".ppm.gz": Format("pictures", "gzipped PPM", _GZIP, writable=False),
}
ENDINGS = tuple(FORMATS)
SURFACE_ENDINGS = (".stl", ".vtp")
"""Of the surfaces that are read as label maps."""
READABLE = f"{' '.join(ENDINGS)}, and for labels also .dcm {' '.join(SURFACE_ENDINGS)}"

_SEGMENTATION_CLASSES = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.66\.[47]\b")
_DICOM_META_BYTES = 512
"""A DICOM file says within these what kind of object it holds."""


def ending_of(path: PathLike) -> str | None:
    """Return the ending that picks a file's format, in lower case; None if it is no format of ours.

    >>> ending_of("Case 1.v2.NII.GZ")
    '.nii.gz'
    """
    name = Path(path).name.lower()
    return next((ending for ending in ENDINGS if name.endswith(ending)), None)


def surface_ending(path: PathLike) -> str | None:
    """Return the ending of a surface that can be read, in lower case; None for any other file."""
    suffix = Path(path).suffix.lower()
    return suffix if suffix in SURFACE_ENDINGS else None


def output_ending(source: PathLike) -> str:
    """Return the ending for labels made from `source`: its own, if labels can be written in that format.

    >>> output_ending("a.nrrd"), output_ending("a.jpg"), output_ending("a.dcm")
    ('.nrrd', '.png', '.nii.gz')
    """
    if Path(source).is_dir() or not (ending := ending_of(source)):
        return ".nii.gz"
    return ending if FORMATS[ending].writable else ".png"


def writable_ending(path: PathLike) -> str:
    """Return the ending of an output, and refuse one in which labels cannot be written."""
    if not ((ending := ending_of(path)) and FORMATS[ending].writable):
        known = " ".join(ending for ending in ENDINGS if FORMATS[ending].writable)
        raise InputError(f"{path}: its ending names no format that can be written. Use one of {known}")
    return ending


def verified_ending(path: Path) -> str:
    """Return the ending of an input, and refuse a file that does not start as its ending says."""
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise InputError("the file is empty. Copy or download it again.")
    if (ending := ending_of(path)) is None:
        raise InputError(f"its ending names no format that can be read. These can: {READABLE}")
    expected = FORMATS[ending]
    found = [other for other, kind in FORMATS.items() if start.startswith(kind.signatures)]
    # A GIPL file starts with its sizes, which may look like anything.
    if ending != ".gipl" and (ending not in found if expected.signatures else found):
        likely = next((other for other in found if not other.startswith((".seg", ".ome"))), None)
        remedy = f"It looks like a {likely} file: correct its ending." if likely else "Export it again."
        raise InputError(f"it is not a {expected.title} file, as its ending says. {remedy}")
    return ending


def is_dicom(path: Path) -> bool:
    """Tell whether a file is a DICOM slice, which often has no ending."""
    if not path.is_file() or path.name.upper() == "DICOMDIR" or ending_of(path):
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".dcm" or file.read(132)[128:] == b"DICM"


def is_dicom_seg(path: Path) -> bool:
    """Tell whether a file is a DICOM segmentation, and not a slice of a scan."""
    if not is_dicom(path):
        return False
    with path.open("rb") as file:
        return bool(_SEGMENTATION_CLASSES.search(file.read(_DICOM_META_BYTES)))
