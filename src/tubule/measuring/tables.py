"""Set out what has been measured as tables."""

import numpy as np

from tubule.execution.threads import one_blas_thread
from tubule.measuring import caveats
from tubule.measuring.branches import (
    Outsets,
    angles_to_parents,
    outsets,
    row_owners,
    strahler_orders,
    summaries,
    voxels_of_rows,
)
from tubule.measuring.columns import Columns, Measurements
from tubule.measuring.courses import distances
from tubule.measuring.examination import Examination, examine
from tubule.measuring.forks import fork_arms, fork_columns
from tubule.measuring.groups import extremes, means, slopes, taken
from tubule.measuring.profiles import MARKS
from tubule.measuring.sizes import equivalent_diameters
from tubule.skeleton import Skeleton
from tubule.skeleton.tracing import Vessels

_LESION_FIGURES = (
    *("diameter", "reference_diameter", "percent", "severity"),
    *("area", "min_diameter", "width_percent", "area_percent", "volume", "neck", "sac_diameter"),
)


@one_blas_thread
def tabulate(vessels: Vessels, skeleton: Skeleton) -> Measurements:
    """Measure `skeleton`, which is what is kept of `vessels`."""
    found = examine(vessels, skeleton)
    voxel_volume = float(found.lumens.cutter.basis.diagonal().prod())
    voxels = voxels_of_rows(found.lumens, vessels.whole)
    voxels = voxels[np.sort(vessels.route.rows)] if vessels.route else voxels
    volumes = np.bincount(row_owners(skeleton) + 1, voxels, len(skeleton.branches()) + 1)[1:] * voxel_volume

    maker = _TableMaker(skeleton, found)
    branches, lesions = maker.branches(volumes), maker.lesions()
    tables = (
        maker.vessels(branches, lesions),
        lesions,
        maker.junctions(),
        maker.dissections(),
        _classes(vessels, skeleton, branches, voxel_volume),
        _generations(branches),
        branches,
        maker.profiles(branches),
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


class _TableMaker:
    """The tables that rest on sections."""

    def __init__(self, skeleton: Skeleton, found: Examination) -> None:
        self.skeleton, self.found, self.sections = skeleton, found, found.sections
        topology, sections, self.cutter = skeleton.topology, found.sections, found.lumens.cutter
        branches = topology.branches
        self.courses, self.vessel_of_branch = found.lines.legs.courses, found.lines.vessel_of_branch
        self.arm_places = self.courses.points[
            np.column_stack([self.courses.firsts, self.courses.lasts]).ravel()
        ]
        self.outsets: Outsets = outsets(topology, self.courses, sections)
        self.is_guessed = np.array([branch.root_is_guessed for branch in branches], bool)
        self.vessel = found.spans.of_section
        self.vessel_distance = np.where(
            found.spans.is_off, np.nan, sections.along - found.spans.along[self.vessel, 0]
        )
        self.curvature = sections.course.curvatures(
            np.maximum(sections.stations.radii, 2 * topology.voxel_size)
        )

    def _xyz(self, prefix: str, places: np.ndarray) -> Columns:
        return _xyz(prefix, self.cutter.to_world(places))

    def _normals(self, normals: np.ndarray) -> Columns:
        return _xyz("normal_", self.cutter.to_world(normals) - self.cutter.to_world(np.zeros((1, 3))))

    def _is_unresolved(self, groups: np.ndarray, count: int) -> np.ndarray:
        at = np.flatnonzero(self.sections.counts)
        return (
            means(groups[at], self.sections.equivalent_diameter[at] / self.sections.grain[at], count)
            < caveats.LEAST_LUMEN
        )

    def _narrowing(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return each section's stenosis, if it lies between healthy ones or in a listed one, and its doubts."""
        sections, course = self.sections, self.sections.course
        passed = sections.is_healthy.cumsum()
        before = passed - (passed - sections.is_healthy)[course.firsts][course.line]
        is_judged = sections.is_healthy | ((before > 0) & (passed < passed[course.lasts][course.line]))
        doubts = {text: np.zeros(len(passed), bool) for text in caveats.OF_LESIONS}
        for lesion in self.found.lesions:
            if lesion.kind == "stenosis":
                is_judged[lesion.run] = True
                for text in lesion.doubts:
                    doubts[text][lesion.run] = True
        doubts[caveats.UNRESOLVED] |= sections.reference < caveats.LEAST_REFERENCE * self.sections.grain
        return np.where(
            is_judged, 100 * (1 - sections.equivalent_diameter / sections.reference), np.nan
        ), doubts

    def branches(self, volumes: np.ndarray) -> Columns:
        branches = self.skeleton.branches()
        stations = self.sections.stations
        parents = np.array([-1 if branch.parent is None else branch.parent for branch in branches], int)
        narrowing, doubts = self._narrowing()
        figures = summaries(self.sections, self.curvature, narrowing, len(branches))
        is_tightest = stations.distance == figures["stenosis_at"][stations.branch]
        reasons = {
            text: np.bincount(stations.branch, flags & is_tightest) > 0 for text, flags in doubts.items()
        }
        reasons[caveats.UNRESOLVED] |= self._is_unresolved(stations.branch, len(branches))
        reasons[caveats.NO_REFERENCE] |= np.isnan(figures["stenosis_percent"])
        return {
            "branch": np.arange(len(branches)) + 1,
            "parent": parents + 1,
            "class": np.array([branch.label for branch in branches], np.int64),
            "generation": np.array([branch.generation for branch in branches], int),
            "strahler_order": strahler_orders(parents),
            "length": self.courses.lengths,
            "volume": volumes,
            "tortuosity": np.array([branch.tortuosity for branch in branches]),
            "angle_to_parent": angles_to_parents(self.outsets, parents),
            "inscribed_diameter": np.array([2 * branch.mean_radius for branch in branches]),
            **figures,
            **self._xyz("start_", self.arm_places[::2]),
            **self._xyz("end_", self.arm_places[1::2]),
            "vessel": self.vessel_of_branch + 1,
            "caveat": caveats.joined(reasons | {caveats.GUESSED_ROOT: self.is_guessed}),
        }

    def profiles(self, branches: Columns) -> Columns:
        sections, stations = self.sections, self.sections.stations
        reached = np.zeros(len(branches["branch"]) + 1)
        for branch, parent, length in zip(
            *(branches[key].tolist() for key in ("branch", "parent", "length")), strict=True
        ):
            reached[branch] = reached[parent] + length
        sizes = ("area", "equivalent_diameter", "min_diameter", "max_diameter")
        table = {
            "branch": stations.branch + 1,
            "class": branches["class"][stations.branch],
            "distance": stations.distance,
            "root_distance": reached[branches["parent"]][stations.branch] + stations.distance,
            **{title: getattr(sections, title) for title in sizes},
            "inscribed_diameter": 2 * stations.radii,
            **({"width": sections.equivalent_diameter} if self.cutter.lumen.ndim == 2 else {}),
            "curvature": self.curvature,
            "mark": np.array([MARKS[mark] for mark in range(len(MARKS))], object)[sections.mark],
            **self._xyz("", sections.places),
            **self._normals(sections.normals),
            "vessel": self.vessel + 1,
            "vessel_distance": self.vessel_distance,
            "reference_diameter": np.where(self.found.spans.is_off, np.nan, sections.reference),
        }
        order = np.lexsort([stations.distance, stations.branch])
        return {title: column[order] for title, column in table.items()}

    def vessels(self, branches: Columns, lesions: Columns) -> Columns:
        spans = self.found.spans
        sections = self.sections
        of_branch = self.vessel_of_branch
        count = len(self.found.lines.classes)
        first_branches = sections.stations.branch[spans.sections[:, 0]]
        lengths = spans.along[:, 1] - spans.along[:, 0]
        chords = distances(spans.places[:, 0], spans.places[:, 1])
        at = np.flatnonzero(sections.counts)
        diameters = sections.equivalent_diameter
        healthy = at[sections.is_healthy[at]]
        worst = np.zeros(count, int)
        worst[lesions["vessel"][::-1] - 1] = lesions["lesion"][::-1]
        reasons = {
            caveats.UNRESOLVED: self._is_unresolved(self.vessel, count),
            caveats.AT_EDGE: spans.at_edge.any(axis=1),
            caveats.NO_REFERENCE: np.bincount(
                self.vessel, np.isfinite(sections.reference) & sections.counts, count
            )
            == 0,
            caveats.GUESSED_ROOT: self.is_guessed[first_branches],
        }
        return {
            "vessel": np.arange(count) + 1,
            "parent": self.found.lines.parents + 1,
            "class": self.found.lines.classes,
            "length": lengths,
            "tortuosity": np.divide(lengths, chords, out=np.full(count, np.inf), where=chords > 0).clip(1),
            "volume": np.bincount(of_branch, branches["volume"], count).astype(float),
            "branches": np.bincount(of_branch, minlength=count),
            "equivalent_diameter": means(self.vessel[at], diameters[at], count),
            "taper": -slopes(self.vessel[healthy], sections.along[healthy], diameters[healthy], count),
            **extremes(self.vessel[at], diameters[at], self.vessel_distance[at], count),
            "lesions": np.bincount(lesions["vessel"] - 1, minlength=count),
            "lesion": worst,
            "lesion_kind": np.append(np.array([""], object), lesions["kind"])[worst],
            "lesion_percent": taken(lesions["percent"], worst - 1),
            **self._xyz("start_", spans.places[:, 0]),
            **self._xyz("end_", spans.places[:, 1]),
            "caveat": caveats.joined(reasons),
        }

    def lesions(self) -> Columns:
        lesions = self.found.lesions

        def column(title: str, kind: type = float) -> np.ndarray:
            return np.array([getattr(lesion, title) for lesion in lesions], kind)

        at = column("worst", int)
        vessel = self.vessel[at]
        origins = self.found.spans.along[vessel, 0]
        return {
            "lesion": np.arange(len(lesions)) + 1,
            "kind": column("kind", object),
            "shape": column("shape", object),
            "vessel": vessel + 1,
            "branch": self.sections.stations.branch[at] + 1,
            "class": self.found.lines.classes[vessel],
            **self._xyz("", column("place").reshape(-1, 3)),
            **self._normals(self.sections.normals[at]),
            **{title: column(title) - origins for title in ("at", "start", "stop")},
            "length": column("length"),
            **{title: column(title) for title in _LESION_FIGURES},
            "caveat": column("caveat", object),
        }

    def junctions(self) -> Columns:
        arms, counts = fork_arms(self.found.lines)
        trunks = arms[:, 0] // 2
        vessel = self.vessel_of_branch[trunks]
        is_unresolved = self._is_unresolved(self.sections.stations.branch, len(self.is_guessed))
        reasons = {
            caveats.UNRESOLVED: is_unresolved[arms // 2].any(axis=1),
            caveats.GUESSED_ROOT: self.is_guessed[trunks],
        }
        return {
            "junction": np.arange(len(arms)) + 1,
            "vessel": vessel + 1,
            "class": self.found.lines.classes[vessel],
            **self._xyz("", self.arm_places[arms[:, 0]]),
            **fork_columns(arms, counts, self.outsets),
            "caveat": caveats.joined(reasons),
        }

    def dissections(self) -> Columns:
        empty = np.zeros(0, int), np.zeros(0, int), np.zeros((0, 3)), *np.zeros((3, 0))
        at, beside, places, true, false, greatest = map(
            np.concatenate, zip(empty, *self.found.dissections, strict=True)
        )
        return {
            "vessel": self.vessel[at] + 1,
            "false_vessel": self.vessel[beside] + 1,
            "class": self.found.lines.classes[self.vessel[at]],
            "vessel_distance": self.vessel_distance[at],
            **self._xyz("", places),
            "true_area": true,
            "false_area": false,
            "whole_area": true + false,
            "whole_diameter": equivalent_diameters(true + false, 3),
            "whole_max_diameter": greatest,
        }


def _totals(branches: Columns, groups: np.ndarray, count: int) -> Columns:
    """Add up the branches of each group. The mean diameter is that of all their sections that count."""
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
    labels = vessels.volume.foreground
    values = np.unique(skeleton.labels).astype(np.int64) if vessels.route else labels.classes

    def count(classes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(np.searchsorted(values, classes), weights, len(values))

    table = {"class": values, **_totals(branches, np.searchsorted(values, branches["class"]), len(values))}
    table["tips"] = count(skeleton.labels[skeleton.tips])
    table["junctions"] = count(skeleton.labels[skeleton.junctions])
    if not vessels.route:  # Specks count too, though no branch reaches them.
        table["volume"] = count(labels.values, labels.lengths) * voxel_volume
        table["pieces"] = np.array(list(labels.piece_counts().values()), int)
    return table
