"""The four tables of a label map."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tubule.execution.threads import one_blas_thread
from tubule.measuring.branches import (
    angles_to_parents,
    row_owners,
    strahler_orders,
    summaries,
    voxels_of_rows,
)
from tubule.measuring.courses import Courses
from tubule.measuring.profiles import MARKS, Sections, cut_branches
from tubule.skeleton import Skeleton
from tubule.skeleton.tracing import Vessels

Columns = dict[str, np.ndarray]
"""A table, as arrays of one length by their titles. `pandas.DataFrame` takes it as it is."""


@dataclass(frozen=True, eq=False, repr=False)
class Measurements:
    """Tables of a label map, or of a cohort. What is undefined is NaN, and positions are RAS.

    Attributes
    ----------
    classes : Columns
        A row for each class.
    generations : Columns
        A row for each generation of each class.
    branches : Columns
        A row for each branch, numbered from 1. A root's `parent` is 0.
    profiles : Columns
        A row for each cross-section.
    """

    classes: Columns
    generations: Columns
    branches: Columns
    profiles: Columns

    def __repr__(self) -> str:
        sizes = (len(table["class"]) for table in (self.classes, self.branches, self.profiles))
        return "<Measurements of {} classes, {} branches and {} sections>".format(*sizes)

    @classmethod
    def of_cohort(cls, cases: Mapping[str, "Measurements"]) -> "Measurements":
        """Join the tables of some cases, with a first column `case`."""
        return cls(
            *(_joined({name: vars(case)[key] for name, case in cases.items()}) for key in cls.__annotations__)
        )


def _joined(tables: Mapping[str, Columns]) -> Columns:
    sizes = [len(table["class"]) for table in tables.values()]
    joined = {"case": np.array(list(tables), object).repeat(sizes)}
    for title in max(tables.values(), key=len):  # Only a 2D case has a width.
        parts = zip(tables.values(), sizes, strict=True)
        joined[title] = np.concatenate(
            [table[title] if title in table else np.full(n, np.nan) for table, n in parts]
        )
    return joined


@one_blas_thread
def tabulate(vessels: Vessels, skeleton: Skeleton) -> Measurements:
    """Measure `skeleton`, which is what is kept of `vessels`."""
    topology, cutter = skeleton.topology, skeleton.topology.centreline.cutter
    courses = Courses(topology)
    sections = cut_branches(topology, courses)
    voxel_volume = float(cutter.basis.diagonal().prod())
    voxels = voxels_of_rows(vessels.volume.foreground, vessels.whole)
    voxels = voxels[np.sort(vessels.route.rows)] if vessels.route else voxels
    volumes = np.bincount(row_owners(skeleton) + 1, voxels, len(courses.lengths) + 1)[1:] * voxel_volume

    branches = _branches(skeleton, courses, sections, volumes)
    tables = (
        _classes(vessels, skeleton, branches, voxel_volume),
        _generations(branches),
        branches,
        _profiles(skeleton, sections, branches),
    )
    return Measurements(*(_described(table, skeleton) for table in tables))


def _described(table: Columns, skeleton: Skeleton) -> Columns:
    """Put each class's name after its value, and the unit of length last."""
    values, of_row = np.unique(table["class"], return_inverse=True)
    names = np.array([skeleton.names.get(value, "") for value in values.tolist()], object)[of_row]
    columns = list(table.items())
    columns.insert(list(table).index("class") + 1, ("name", names))
    unit = np.array([skeleton.grid.unit], object)
    return dict(columns, unit=unit.repeat(len(names)))


def _xyz(prefix: str, points: np.ndarray) -> Columns:
    return dict(zip((prefix + axis for axis in "xyz"), points.T, strict=True))


def _branches(skeleton: Skeleton, courses: Courses, sections: Sections, volumes: np.ndarray) -> Columns:
    topology, branches, points = skeleton.topology, skeleton.branches(), skeleton.centreline
    ends = courses.rows[np.column_stack([courses.firsts, courses.lasts])]
    parents = np.array([-1 if branch.parent is None else branch.parent for branch in branches], int)
    return {
        "branch": np.arange(len(branches)) + 1,
        "parent": parents + 1,
        "class": np.array([branch.label for branch in branches], np.int64),
        "generation": np.array([branch.generation for branch in branches], int),
        "strahler_order": strahler_orders(parents),
        "length": courses.lengths,
        "volume": volumes,
        "tortuosity": np.array([branch.tortuosity for branch in branches]),
        "angle_to_parent": angles_to_parents(topology, courses, sections, parents),
        "inscribed_diameter": np.array([2 * branch.mean_radius for branch in branches]),
        **summaries(sections, topology.centreline.graph.degrees[topology.rows[ends]] == 1),
        **_xyz("start_", points[ends[:, 0]]),
        **_xyz("end_", points[ends[:, 1]]),
    }


def _profiles(skeleton: Skeleton, sections: Sections, branches: Columns) -> Columns:
    cutter = skeleton.topology.centreline.cutter
    reached = np.zeros(len(branches["branch"]) + 1)
    for branch, parent, length in zip(
        *(branches[key] for key in ("branch", "parent", "length")), strict=True
    ):
        reached[branch] = reached[parent] + length
    points = cutter.to_world(sections.places)
    sizes = ("area", "equivalent_diameter", "min_diameter", "max_diameter", "inscribed_diameter")
    return {
        "branch": sections.branch + 1,
        "class": branches["class"][sections.branch],
        "distance": sections.distance,
        "root_distance": reached[branches["parent"]][sections.branch] + sections.distance,
        **{title: getattr(sections, title) for title in sizes},
        **({"width": sections.equivalent_diameter} if cutter.lumen.ndim == 2 else {}),
        "curvature": sections.curvature,
        "mark": np.array([MARKS[mark] for mark in range(len(MARKS))], object)[sections.mark],
        **_xyz("", points),
        **_xyz("normal_", cutter.to_world(sections.places + sections.normals) - points),
    }


def _totals(branches: Columns, groups: np.ndarray, count: int) -> Columns:
    """Add up the branches of each group. The mean diameter is that of all their unmarked sections."""
    sections = np.bincount(groups, branches["sections"], count)
    summed = np.bincount(groups, np.nan_to_num(branches["equivalent_diameter"]) * branches["sections"], count)
    narrowest, widest = np.full((2, count), np.nan)
    np.fmin.at(narrowest, groups, branches["narrowest_diameter"])
    np.fmax.at(widest, groups, branches["widest_diameter"])
    return {
        "volume": np.bincount(groups, branches["volume"], count).astype(float),
        "length": np.bincount(groups, branches["length"], count).astype(float),
        "branches": np.bincount(groups, minlength=count),
        "equivalent_diameter": summed / np.where(sections, sections, np.nan),
        "narrowest_diameter": narrowest,
        "widest_diameter": widest,
    }


def _generations(branches: Columns) -> Columns:
    keys, groups = np.unique(
        np.column_stack([branches["class"], branches["generation"]]), axis=0, return_inverse=True
    )
    return {"class": keys[:, 0], "generation": keys[:, 1], **_totals(branches, groups.ravel(), len(keys))}


def _classes(vessels: Vessels, skeleton: Skeleton, branches: Columns, voxel_volume: float) -> Columns:
    labels, topology = vessels.volume.foreground, skeleton.topology
    values = np.unique(skeleton.labels).astype(np.int64) if vessels.route else labels.classes

    def count(classes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(np.searchsorted(values, classes), weights, len(values))

    table = {"class": values, **_totals(branches, np.searchsorted(values, branches["class"]), len(values))}
    table["tips"] = count(skeleton.labels[topology.degrees == 1])
    table["junctions"] = count(skeleton.labels[topology.junctions])
    if not vessels.route:  # Specks count too, though no branch reaches them.
        table["volume"] = count(labels.values, labels.lengths) * voxel_volume
        table["pieces"] = np.array(list(labels.piece_counts().values()), int)
    return table
