"""SWC, VTP and GraphML."""

import json
import logging
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from tubule.exports.numbers import Numbers
from tubule.io import replacing, write_text, xml_text
from tubule.io.atomic import PathLike
from tubule.skeleton import Skeleton

FORMAT_VERSION = 3

_SWC_TYPE = 5
"""SWC's "custom". Readers take 1 for a soma, and refuse a type above 19 or one that changes between forks."""


def write_swc(path: PathLike, skeleton: Skeleton) -> None:
    """Write a tree for each root, parents first. The header has each class's and branch's nodes, and each cut."""
    parents, points = skeleton.parents, skeleton.centreline
    children = np.flatnonzero(parents >= 0)
    is_cut = ~skeleton.topology.among(np.column_stack([children, parents[children]]))
    order = _depth_first(parents)
    ids = np.argsort(order) + 1
    cuts = [
        "loop cut between nodes {} and {}, at {:.5g} {:.5g} {:.5g}".format(
            *ids[edge], *points[edge].mean(axis=0)
        )
        for edge in skeleton.edges[is_cut]
    ]
    header = [f"Tubule skeleton, format {FORMAT_VERSION}; RAS mm", *_class_lines(skeleton, order)]
    header += [*_branch_lines(skeleton, order), *cuts]
    lines = [f"# {line}" for line in (*header, "id type x y z radius parent")]
    parent_ids = np.where(parents < 0, -1, ids[np.maximum(parents, 0)])
    columns = (ids, np.full(len(ids), _SWC_TYPE), *points.T, skeleton.radii, parent_ids)
    lines += map(
        "{} {} {:.9g} {:.9g} {:.9g} {:.6g} {}".format, *(column[order].tolist() for column in columns)
    )
    write_text(path, "\n".join(lines) + "\n")
    if cuts:
        logging.getLogger("tubule").warning(
            "SWC cannot hold a loop: %s has %d cut, listed in its header. First %s RAS mm.",
            path,
            len(cuts),
            cuts[0],
        )


def _depth_first(parents: np.ndarray) -> np.ndarray:
    """Order the rows of a forest so that each unbranched stretch is consecutive."""
    children: dict[int, list[int]] = {}
    for row, parent in enumerate(np.maximum(parents, -1).tolist()):
        children.setdefault(parent, []).append(row)
    order, pending = [], children.get(-1, [])[::-1]
    while pending:
        order.append(pending.pop())
        pending += children.get(order[-1], [])
    return np.array(order, int)


def _class_lines(skeleton: Skeleton, order: np.ndarray) -> list[str]:
    """Return lines such as `class 3 "left ICA": nodes 1-40 52-60`."""
    names = {value: f" {json.dumps(name)}" for value, name in skeleton.names.items()}
    spans = _spans(skeleton.labels[order].astype(np.int64))
    return [f"class {value}{names.get(value, '')}: nodes {nodes}" for value, nodes in spans.items()]


def _branch_lines(skeleton: Skeleton, order: np.ndarray) -> list[str]:
    """Return lines such as `branch 7 of vessel 2: nodes 41-51`."""
    numbers = Numbers.of_branches(skeleton)
    spans = _spans(numbers.of_rows(skeleton).branch[order])
    return [
        f"branch {branch} of vessel {numbers.vessel[branch - 1]}: nodes {nodes}"
        for branch, nodes in spans.items()
        if branch
    ]


def _spans(values: np.ndarray) -> dict[int, str]:
    """Return the nodes that have each value, such as `1-40 52-60`."""
    spans: dict[int, list[str]] = {}
    for start, stop in pairwise([*np.flatnonzero(np.diff(values, prepend=-1)).tolist(), len(values)]):
        spans.setdefault(int(values[start]), []).append(f"{start + 1}-{stop}")
    return {value: " ".join(spans[value]) for value in sorted(spans)}


def write_vtp(path: PathLike, skeleton: Skeleton, space: str) -> None:
    """Write a VTK polyline for each branch, with its numbers, and with `Radius` and `Class` at each point."""
    lines = _polylines(skeleton)
    numbers = Numbers.of_branches(skeleton)
    rows = np.concatenate([np.zeros(0, int), *lines])
    lone = np.flatnonzero(skeleton.topology.degrees == 0)
    root = Element("VTKFile", type="PolyData", version="1.0", byte_order="LittleEndian")
    data = SubElement(root, "PolyData")
    fields = SubElement(data, "FieldData")
    # Slicer reads the coordinate system from this field. VTK spells text as character codes.
    text = SubElement(fields, "Array", type="String", Name="SPACE", NumberOfTuples="1", format="ascii")
    text.text = " ".join(map(str, space.encode() + b"\0"))
    _add_array(fields, "TubuleFormat", np.array([FORMAT_VERSION]), NumberOfTuples="1")
    counts = {
        "NumberOfPoints": len(skeleton.voxels),
        "NumberOfVerts": len(lone),
        "NumberOfLines": len(lines),
    }
    piece = SubElement(data, "Piece", {name: str(count) for name, count in counts.items()})
    values = SubElement(piece, "PointData", Scalars="Radius")
    _add_array(values, "Radius", skeleton.radii)
    _add_array(values, "Class", skeleton.labels.astype(np.int64))
    cells = SubElement(piece, "CellData")
    of_cells = numbers.at(
        np.r_[np.zeros_like(lone), np.pad(numbers.branch, (0, len(lines) - len(numbers.branch)))]
    )
    for parent, found in ((values, numbers.of_rows(skeleton)), (cells, of_cells)):
        _add_array(parent, "Branch", found.branch)
        _add_array(parent, "Vessel", found.vessel)
    line_ends = np.cumsum([len(line) for line in lines], dtype=int)
    points = skeleton.centreline * ((-1, -1, 1) if space == "LPS" else 1)
    _add_array(SubElement(piece, "Points"), "Points", points, NumberOfComponents="3")
    for tag, members, ends in (("Verts", lone, np.arange(len(lone)) + 1), ("Lines", rows, line_ends)):
        cells = SubElement(piece, tag)
        _add_array(cells, "connectivity", members)
        _add_array(cells, "offsets", ends)
    write_text(path, tostring(root, encoding="unicode") + "\n")


def _polylines(skeleton: Skeleton) -> list[np.ndarray]:
    """Return the rows of each branch, and then of each edge that is on none: in a junction, touch or crossing."""
    lines = [branch.rows for branch in skeleton.branches()]
    steps = np.concatenate([skeleton.edges[:0], *(np.column_stack([rows[:-1], rows[1:]]) for rows in lines)])
    return lines + list(skeleton.edges[~skeleton.topology.among(steps)])


def _add_array(parent: Element, name: str, values: np.ndarray, **attributes: str) -> None:
    kind, pattern = ("Float64", "{:.9g}") if values.dtype.kind == "f" else ("Int64", "{}")
    array = SubElement(parent, "DataArray", attributes, type=kind, Name=name, format="ascii")
    array.text = " ".join(map(pattern.format, values.ravel().tolist()))


def write_graphml(path: PathLike, skeleton: Skeleton) -> None:
    """Write `Skeleton.to_networkx()`, with each node's branch and vessel, and its class's name if it has one."""
    import networkx

    graph = skeleton.to_networkx()
    graph.graph.update(space="RAS", unit="mm", tubule_format=FORMAT_VERSION)
    numbers = Numbers.of_branches(skeleton).of_rows(skeleton)
    for row, node in graph.nodes(data=True):
        node.update(branch=int(numbers.branch[row]), vessel=int(numbers.vessel[row]))
        if node["label"] in skeleton.names:
            node["name"] = xml_text(skeleton.names[node["label"]])
    with replacing(path) as temporary:
        networkx.write_graphml(graph, temporary, prettyprint=False, named_key_ids=True)
