"""VTK's XML polygons. VTK reads them, since they come in many encodings; writing one of those needs no VTK."""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from tubule.colours import colour_bytes
from tubule.errors import InputError, require
from tubule.geometry.meshes import Mesh
from tubule.io.atomic import replacing
from tubule.wording import class_name

_TYPES = {"f": "Float", "i": "Int", "u": "UInt"}


def read(path: Path) -> Mesh:
    require("vtkmodules")
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonCore import vtkCommand
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    with path.open("rb") as file:
        if b"PolyData" not in file.read(4096):
            raise InputError("it is not a VTP file, as its ending says. Save it as VTK XML PolyData.")
    faults = []
    reader, splitter = vtkXMLPolyDataReader(), vtkTriangleFilter()
    # With an observer, VTK prints no errors of its own.
    for listen in (reader.SetReaderErrorObserver, reader.SetParserErrorObserver):
        listen(reader.GetCommand(reader.AddObserver(vtkCommand.ErrorEvent, lambda *_: faults.append(True))))
    reader.GetExecutive().AddObserver(vtkCommand.ErrorEvent, lambda *_: faults.append(True))
    reader.SetFileName(str(path))
    reader.Update()
    if faults:
        raise InputError("the file is cut short or damaged. Copy or export it again.")
    surface = reader.GetOutput()
    if not surface.GetNumberOfPoints():
        return Mesh(np.empty((0, 3), np.float32), np.empty((0, 3), np.int32))
    points = vtk_to_numpy(surface.GetPoints().GetData())
    space = surface.GetFieldData().GetAbstractArray("SPACE")
    for cells in (surface.GetPolys(), surface.GetStrips()):  # VTK's filters do not check this.
        corners = vtk_to_numpy(cells.GetConnectivityArray())
        if not cells.IsValid() or (len(corners) and not 0 <= corners.min() <= corners.max() < len(points)):
            raise InputError(
                "the surface is broken: its polygons name points that it lacks. Export it again."
            )
    if surface.GetNumberOfStrips() or surface.GetPolys().IsHomogeneous() != 3:
        splitter.SetInputData(surface)
        splitter.Update()
        surface = splitter.GetOutput()
    is_ras = space is not None and space.GetVariantValue(0).ToString() == "RAS"
    triangles = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return Mesh(points * ((-1, -1, 1) if is_ras else 1), triangles.astype(np.int32))


def write(path: Path, mesh: Mesh, names: Mapping[int, str], colours: Mapping[int, str]) -> None:
    root = Element("VTKFile", type="PolyData", version="1.0", byte_order="LittleEndian", header_type="UInt64")
    data = SubElement(root, "PolyData")
    fields = SubElement(data, "FieldData")
    _add_texts(fields, "SPACE", ["LPS"])  # Slicer reads the coordinate system from it.
    piece = SubElement(
        data, "Piece", NumberOfPoints=str(len(mesh.points)), NumberOfPolys=str(len(mesh.triangles))
    )
    cells = SubElement(piece, "CellData")
    if mesh.classes is not None:
        values = np.unique(mesh.classes)
        table = b"".join(colour_bytes(value, colours) for value in values.tolist())
        rgb = np.frombuffer(table, np.uint8).reshape(-1, 3)
        _add_numbers(fields, "ClassValues", values)
        _add_texts(fields, "ClassNames", [class_name(value, names) for value in values.tolist()])
        _add_numbers(cells, "Class", mesh.classes.astype(np.min_scalar_type(values.max(initial=0))))
        _add_numbers(cells, "Colour", rgb.take(np.searchsorted(values, mesh.classes), axis=0))
        cells.set("Scalars", "Class")
    if mesh.patches is not None:
        _add_texts(fields, "PatchNames", mesh.patch_names.values())
        for name in ("CellEntityIds", "ModelFaceID"):  # As VMTK and SimVascular call it.
            _add_numbers(cells, name, mesh.patches.astype("<i4"))
    _add_numbers(SubElement(piece, "Points"), "Points", mesh.points)
    polygons = SubElement(piece, "Polys")
    _add_numbers(polygons, "connectivity", mesh.triangles.ravel())
    _add_numbers(polygons, "offsets", np.arange(3, mesh.triangles.size + 1, 3, dtype="<i4"))
    with replacing(path) as temporary:
        ElementTree(root).write(temporary, "utf-8")


def _add_numbers(parent: Element, name: str, values: np.ndarray) -> None:
    kind = f"{_TYPES[values.dtype.kind]}{8 * values.itemsize}"
    sizes = {"NumberOfTuples": str(len(values)), "NumberOfComponents": str((*values.shape, 1)[1])}
    array = SubElement(parent, "DataArray", sizes, type=kind, Name=name, format="binary")
    array.text = base64.b64encode(values.nbytes.to_bytes(8, "little") + values.tobytes()).decode()


def _add_texts(parent: Element, name: str, texts: Iterable[str]) -> None:
    """VTK spells a text as the codes of its bytes, and ends it with 0."""
    encoded = [text.replace("\0", "").encode(errors="replace") + b"\0" for text in texts]
    array = SubElement(
        parent, "Array", type="String", Name=name, NumberOfTuples=str(len(encoded)), format="ascii"
    )
    array.text = " ".join(map(str, np.frombuffer(b"".join(encoded), np.int8).tolist()))
