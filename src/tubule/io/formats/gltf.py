"""glTF 2.0, as one .glb or .gltf file, with a named and coloured object for each class."""

import base64
import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tubule.colours import colour_bytes
from tubule.geometry.meshes import Mesh
from tubule.io.atomic import replacing
from tubule.wording import class_name

_FLOAT, _UNSIGNED_INT = 5126, 5125
_VERTEX_BUFFER, _INDEX_BUFFER = 34962, 34963


def write(
    path: Path, meshes: Mapping[int, Mesh], names: Mapping[int, str], colours: Mapping[int, str]
) -> None:
    tables: dict[str, list[Any]] = {
        key: [] for key in ("nodes", "meshes", "materials", "accessors", "bufferViews")
    }
    data = bytearray()

    def store(values: np.ndarray, target: int, **accessor: Any) -> int:
        view = {"buffer": 0, "byteOffset": len(data), "byteLength": values.nbytes, "target": target}
        data.extend(values.tobytes())
        tables["accessors"].append(
            {"bufferView": len(tables["bufferViews"]), "count": len(values), **accessor}
        )
        tables["bufferViews"].append(view)
        return len(tables["accessors"]) - 1

    for number, (value, mesh) in enumerate(meshes.items()):
        name = class_name(value, names)
        vectors = {"componentType": _FLOAT, "type": "VEC3"}
        columns = np.ascontiguousarray(mesh.points.T)
        box = {"min": columns.min(axis=1).tolist(), "max": columns.max(axis=1).tolist()}
        attributes = {
            "POSITION": store(mesh.points, _VERTEX_BUFFER, **vectors, **box),
            "NORMAL": store(_normals(mesh), _VERTEX_BUFFER, **vectors),
        }
        indices = store(mesh.triangles.ravel(), _INDEX_BUFFER, componentType=_UNSIGNED_INT, type="SCALAR")
        primitive = {"attributes": attributes, "indices": indices, "material": number}
        look = {
            "baseColorFactor": [*_linear(colour_bytes(value, colours)), 1],
            "metallicFactor": 0,
            "roughnessFactor": 0.6,
        }
        tables["nodes"].append({"name": name, "mesh": number, "extras": {"class": value}})
        tables["meshes"].append({"name": name, "primitives": [primitive]})
        tables["materials"].append({"name": name, "pbrMetallicRoughness": look})
    is_binary = path.suffix.lower() == ".glb"
    buffer: dict[str, Any] = {"byteLength": len(data)}
    if not is_binary:
        buffer["uri"] = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    asset = {"version": "2.0", "generator": "Tubule", "extras": {"space": "LPS", "unit": "mm"}}
    scenes = [{"nodes": list(range(len(meshes)))}]
    text = json.dumps({"asset": asset, "scene": 0, "scenes": scenes, **tables, "buffers": [buffer]}).encode()
    text += b" " * (-len(text) % 4)
    with replacing(path) as temporary, temporary.open("wb") as file:
        if is_binary:
            file.write(struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + len(data), len(text), b"JSON"))
            file.writelines([text, struct.pack("<I4s", len(data), b"BIN"), data])
        else:
            file.write(text)


def _normals(mesh: Mesh) -> np.ndarray:
    """Return each point's normal. Without them, viewers shade each triangle flat."""
    first, second, third = (mesh.points.take(corners, axis=0) for corners in mesh.triangles.T)
    areas = np.cross(second - first, third - first)
    sums = np.column_stack([np.bincount(mesh.triangles.ravel(), column.repeat(3)) for column in areas.T])
    return (sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-300)).astype("<f4")


def _linear(colour: bytes) -> list[float]:
    """glTF's colours are linear in light, where sRGB's are not."""
    shares = np.array(list(colour)) / 255
    return np.where(shares > 0.04045, ((shares + 0.055) / 1.055) ** 2.4, shares / 12.92).tolist()
