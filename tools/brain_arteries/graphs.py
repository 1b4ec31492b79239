"""Read the artery graphs of GNN-ART-LABEL, and give their edges the atlas's names."""

import gzip
import json
from pathlib import Path

import networkx as nx
import numpy as np

SIDED = ("ICA", "M1", "M2", "A1", "A2", "P1", "P2", "Pcom", "OA", "VA")
CLASSES = ["BA", "Acom", *(f"{side}-{name}" for name in SIDED for side in "LR"), "other"]
_SPELLINGS = {"AComm": "Acom", "PComm": "Pcom", "M3": "M2"}
_TREES = {f"{side}-{name}" for name in ("M2", "A2", "P2") for side in "LR"}
_NEEDED = _TREES | {"BA", "L-ICA", "R-ICA", "L-M1", "R-M1"}


def read_graphs(folder: Path, split: str) -> list[nx.Graph]:
    """Return one of the authors' splits. Places are in LPS mm, and `graph.graph` has the node of each landmark."""
    names = json.loads((folder / "names.json").read_text())
    graphs = []
    for file in sorted(folder.glob("*.json.gz")):
        cases = json.loads(gzip.decompress(file.read_bytes()))
        graphs += [_graph(case, names) for case in cases if case["split"] == split]
    return graphs


def is_complete(graph: nx.Graph) -> bool:
    """Tell whether a graph names all the arteries that every patient has."""
    return {name for *_, name in graph.edges(data="name")} >= _NEEDED


def _graph(case: dict, names: dict) -> nx.Graph:
    graph = nx.Graph()
    for number, (*place, radius, landmark) in enumerate(case["nodes"]):
        graph.add_node(number, place=np.array(place), radius=radius)
        graph.graph[names["landmarks"][str(int(landmark))]] = number
    for one, other, length, radius, vessel, _ in case["edges"]:
        if one != other:
            name = _class_name(names["vessels"].get(str(int(vessel)), "other"))
            graph.add_edge(int(one), int(other), length=length, radius=radius, name=name)
    _name_twigs(graph)
    return graph


def _class_name(theirs: str) -> str:
    name, _, side = theirs.partition("_")
    name = _SPELLINGS.get(name, name)
    return f"{side}-{name}" if side else name


def _name_twigs(graph: nx.Graph) -> None:
    """An unnamed part that touches only one distal tree belongs to it."""
    unnamed = graph.edge_subgraph(edge for edge, data in graph.edges.items() if data["name"] == "other")
    for nodes in list(nx.connected_components(unnamed)):
        touched = {name for *_, name in graph.edges(nodes, data="name")} - {"other"}
        if len(touched) == 1 and touched <= _TREES:
            for edge in unnamed.subgraph(nodes).edges:
                graph.edges[edge]["name"] = min(touched)
