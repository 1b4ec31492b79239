"""Give each edge of a graph a path. The graphs hold only its ends, its length and its mean radius."""

from collections.abc import Callable
from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy.interpolate import CubicSpline

STEP = 0.35
"""The mm between the points of a path."""
_JITTER = 1.5
"""The mm by which a patient's waypoints stray from the usual ones."""
_WAVELENGTH = 30
"""The mm of an artery's shortest winding."""
_MOST_SWING = 0.2
"""A path strays from its line by at most this share of its length."""


@dataclass(frozen=True)
class Course:
    """The textbook way of an artery from a landmark, as waypoints in mm: outward, backward and upward.

    It winds by at most `swing` mm along those axes. `first` is the usual length of its first segment.
    """

    names: tuple[str, ...]
    landmark: str
    waypoints: list[tuple[int, int, int]]
    swing: tuple[float, float, float]
    first: float = 0


# fmt: off
COURSES = (
    # The siphon, the petrous canal and the neck.
    Course(("ICA",), "ICA/MCA/ACA_{side}", [
        (0, 0, 0), (-2, 0, -6), (-4, -6, -11), (-2, -9, -15), (-1, -2, -18), (-2, 7, -19), (0, 8, -30),
        (8, 14, -35), (17, 22, -38), (17, 23, -50), (14, 20, -75), (14, 18, -150),
    ], (1, 1, 1)),
    # Through the foramen magnum, round the atlas, and down the transverse foramina.
    Course(("VA",), "BA/VA", [
        (0, 0, 0), (6, 7, -10), (11, 17, -22), (13, 23, -33), (22, 27, -39), (31, 19, -40), (29, 13, -50),
        (26, 12, -60), (15, 11, -67), (14, 10, -130),
    ], (2, 2, 2)),
    # To the midline, and round the corpus callosum.
    Course(("A1", "A2"), "ICA/MCA/ACA_{side}", [
        (0, 0, 0), (-7, -2, 1), (-13, -6, 1), (-14, -11, 8), (-14, -22, 18), (-14, -23, 30), (-14, -8, 42),
        (-14, 25, 47), (-14, 90, 45),
    ], (0.5, 5, 5), first=17),
    # Round the midbrain.
    Course(("P1", "P2"), "PCA/BA", [
        (0, 0, 0), (8, -2, 2), (17, 5, -1), (20, 18, 0), (15, 32, 5), (12, 50, 8), (10, 110, 10),
    ], (3, 3, 3), first=10),
)
# fmt: on


@dataclass(frozen=True)
class Path:
    """The (N, 3) points of an edge, with a radius and a class name for each."""

    points: np.ndarray
    radii: np.ndarray
    names: np.ndarray


def blind_paths(graph: nx.Graph, rng: np.random.Generator) -> dict[tuple[int, int], Path]:
    """Wind each edge at random, whatever its name."""
    paths = {}
    for one, other, edge in graph.edges(data=True):
        shares = _shares(edge["length"])
        line = _line(graph.nodes[one]["place"], graph.nodes[other]["place"], shares)
        paths[one, other] = _wound(line, edge, np.full(3, np.inf), rng)
    return paths


def usual_paths(graph: nx.Graph, rng: np.random.Generator, neck: float) -> list[Path]:
    """Lead the great arteries through their nodes along their textbook courses, and `neck` mm further down."""
    paths, bends = blind_paths(graph, rng), []
    extra = []
    for course in COURSES:
        for side, outward in (("L", 1), ("R", -1)):
            names = [f"{side}-{name}" for name in course.names]
            artery = graph.edge_subgraph(edge for edge in paths if graph.edges[edge]["name"] in names)
            origin = graph.graph.get(course.landmark.format(side=side))
            if origin not in artery:
                continue
            curve = _curve(course, outward, rng)
            along = nx.single_source_dijkstra_path_length(artery, origin, weight="length")
            offsets = {node: graph.nodes[node]["place"] - curve(along[node]) for node in along}
            is_merged = course.first and all(name != names[0] for *_, name in artery.edges(data="name"))
            for one, other in [edge for edge in paths if edge in artery.edges and edge[0] in along]:
                edge = graph.edges[one, other]
                shares = _shares(edge["length"])
                distances = along[one] + shares * (along[other] - along[one])
                line = curve(distances) + _line(offsets[one], offsets[other], shares)
                path = paths[one, other] = _wound(line, edge, np.array(course.swing), rng)
                if is_merged:  # The graphs name A1 and P1 only where a communicating artery ends them.
                    path.names[distances < course.first] = names[0]
                    if course.names[0] == "A1" and distances.min() < course.first <= distances.max():
                        bends.append(path.points[np.abs(distances - course.first).argmin()])
            if not course.first and neck:
                end = max(along, key=along.__getitem__)
                points = curve(along[end] + np.arange(0, neck, STEP)) + offsets[end]
                radius = np.median([radius for *_, radius in artery.edges(data="radius")])
                extra.append(Path(points, np.full(len(points), radius), _names(names[0], len(points))))
    return [*paths.values(), *extra, *_communicating(bends, rng)]


def _communicating(bends: list[np.ndarray], rng: np.random.Generator) -> list[Path]:
    """Nearly everyone has an Acom, but only a third of the graphs do."""
    if len(bends) != 2 or (length := np.linalg.norm(bends[0] - bends[1])) > 9:
        return []
    points = _line(*bends, _shares(length))
    return [Path(points, np.full(len(points), rng.uniform(0.6, 1.1)), _names("Acom", len(points)))]


def _curve(course: Course, outward: int, rng: np.random.Generator) -> Callable[..., np.ndarray]:
    """Return the place along a course at each distance from its start. Beyond its end it stays there."""
    points = np.array(course.waypoints) + rng.normal(0, _JITTER, (len(course.waypoints), 3)) * np.minimum(
        course.swing, 1
    )
    distances = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    spline = CubicSpline(distances, points * (outward, 1, 1), bc_type="natural")
    return lambda along: spline(np.minimum(along, distances[-1]))


def _shares(length: float) -> np.ndarray:
    return np.linspace(0, 1, int(length / STEP) + 2)


def _line(start: np.ndarray, end: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return start + shares[:, None] * (end - start)


def _names(name: str, count: int) -> np.ndarray:
    return np.full(count, name, object)


def _wound(line: np.ndarray, edge: dict, swing: np.ndarray, rng: np.random.Generator) -> Path:
    """Add waves to a line until it is as long as its edge, or swings as far as it may."""
    orders = np.arange(1, 2 + int(2 * edge["length"] / _WAVELENGTH))
    waves = np.sin(np.pi * np.outer(np.linspace(0, 1, len(line)), orders))
    waves = waves @ (rng.normal(size=(len(orders), 3)) / orders[:, None] ** 0.5)
    waves *= np.minimum(swing, _MOST_SWING * edge["length"]) / (np.abs(waves).max(axis=0) + 1e-9)
    candidates = line + np.linspace(0, 1, 11)[:, None, None] * waves
    lengths = np.linalg.norm(np.diff(candidates, axis=1), axis=2).sum(axis=1)
    points = candidates[np.abs(lengths - edge["length"]).argmin()]
    return Path(points, np.full(len(points), edge["radius"]), _names(edge["name"], len(points)))
