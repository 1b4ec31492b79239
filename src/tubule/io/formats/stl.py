"""STL. Like Slicer, it takes points as LPS unless the header says SPACE=RAS."""

import re
from pathlib import Path

import numpy as np

from tubule.errors import InputError
from tubule.geometry.meshes import Mesh
from tubule.io.atomic import replacing

_TITLE_BYTES = 80
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_VERTEX = re.compile(rb"^\s*vertex\s([^\r\n]*)", re.MULTILINE)
_FACETS_AT_ONCE = 2**15
_TEXT_FACET = b"facet normal %.4f %.4f %.4f\nouter loop\n%b%b%bendloop\nendfacet\n"


def read(path: Path) -> Mesh:
    data = path.read_bytes()
    start = _TITLE_BYTES + 4
    # Many binary files also start with "solid", but no text has a zero byte.
    if b"\0" in data[:start]:
        # A program that streams its triangles may leave their count at 0.
        count = (
            int.from_bytes(data[_TITLE_BYTES:start], "little") or max(len(data) - start, 0) // _FACET.itemsize
        )
        if len(data) < start + count * _FACET.itemsize:
            raise EOFError
        points = np.frombuffer(data, _FACET, count, start)["corners"].reshape(-1, 3)
    else:
        points = _text_points(data.lower())
    signs = np.array([-1, -1, 1], np.float32)
    in_lps = points * signs if b"SPACE=RAS" in data[:_TITLE_BYTES] else points
    return Mesh(in_lps, np.arange(len(points), dtype=np.int32).reshape(-1, 3))


def _text_points(text: bytes) -> np.ndarray:
    if b"solid" not in text[:_TITLE_BYTES]:
        raise InputError("it is not an STL file, as its ending says. Export it again.")
    if text.rfind(b"endsolid") < text.rfind(b"endfacet"):
        raise EOFError
    lines = _VERTEX.findall(text.replace(b"\r", b"\n"))
    return np.array(b" ".join(lines).split(), np.float32).reshape(len(lines), 3)


def write(path: Path, mesh: Mesh) -> None:
    """Write binary STL; or, with patches, a named solid for each, which only the text form can hold."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        if mesh.patches is None:
            file.write(
                b"Tubule surface. SPACE=LPS".ljust(_TITLE_BYTES) + len(mesh.triangles).to_bytes(4, "little")
            )
            file.writelines(_facets(mesh.points, part).data for part in _parts(mesh.triangles))
            return
        lines = (
            b"vertex %.9g %.9g %.9g\n" * len(mesh.points) % tuple(mesh.points.ravel().tolist())
        ).splitlines(True)
        vertices = np.array(lines, object)
        order = np.argsort(mesh.patches, kind="stable")
        for number, name in mesh.patch_names.items():
            start, stop = np.searchsorted(mesh.patches, [number, number + 1], sorter=order)
            file.write(f"solid {name}\n".encode())
            for part in _parts(mesh.triangles[order[start:stop]]):
                cells = np.hstack([_facets(mesh.points, part)["normal"].astype(object), vertices[part]])
                file.write(_TEXT_FACET * len(part) % tuple(cells.ravel()))
            file.write(f"endsolid {name}\n".encode())


def _parts(triangles: np.ndarray) -> list[np.ndarray]:
    return np.array_split(triangles, 1 + len(triangles) // _FACETS_AT_ONCE)


def _facets(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    facets = np.zeros(len(triangles), _FACET)
    facets["corners"] = corners = points.take(triangles, axis=0)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facets["normal"] = normals / np.sqrt(np.einsum("ij,ij->i", normals, normals)).clip(1e-30)[:, None]
    return facets
