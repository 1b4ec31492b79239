"""Cross-sections: their errors on oblique tubes, the centreline beside VMTK's, and speed beside xs3d."""

import harness
import numpy as np
import xs3d
from scipy.spatial import KDTree

import tubule
from tubule.measuring import measure
from tubule.measuring.examination import examine
from tubule.measuring.profiles import Survey, section_step
from tubule.phantoms.ovals import oblique_tube
from tubule.skeleton.tracing import Tracing

TREES = {
    "Airway, ATM 224": "airways/timi/ATM_224_0000.nii.gz",
    "Airway, ATM 305": "airways/neu204/ATM_305_0000.nii.gz",
    "Coronary vessels": "coronary_3d/case_1.nii.gz",
    "Aorta": "aorta/labels.nii.gz",
}


def errors():
    harness.print_header(
        "Voxel, mm", "Least radius, mm", "Shape", "Area, %", "Diameters, %", "One section: area", "Diameters"
    )
    for spacing, least in (
        ((1, 1, 1), 3),
        ((0.7, 0.7, 1.25), 3.75),
        ((0.7, 0.7, 1.25), 2.1),
        ((0.5, 0.5, 1.5), 4.5),
    ):
        for ratio in (1, 2):
            tubes = []
            for seed in range(100, 112):
                found = measure(oblique_tube(least, ratio * least, spacing, seed), spacing=spacing).profiles
                sizes = np.column_stack([found[key] for key in ("area", "min_diameter", "max_diameter")])
                exact = np.pi * ratio * least**2, 2 * least, 2 * ratio * least
                tubes.append(100 * (sizes[found["mark"] == ""] / exact - 1))
            worst = np.abs([tube.mean(axis=0) for tube in tubes]).max(axis=0)
            single = np.percentile(np.abs(np.concatenate(tubes)), 95, axis=0)
            cells = (f"{error:.1f}" for error in (worst[0], worst[1:].max(), single[0], single[1:].max()))
            harness.print_row(" x ".join(map(str, spacing)), least, ("round", "oval, 2:1")[ratio - 1], *cells)


def beside_vmtk():
    table = np.loadtxt(harness.DATA / "vmtk" / "centerline.csv", delimiter=",", skiprows=1)
    skeleton = tubule.skeletonize(tubule.read_labels(harness.DATA / "vmtk" / "mask.nii.gz"))
    harness.print_header("Line", "Length, mm", "VMTK's", "Mean distance, mm", "Mean difference of radii, mm")
    for line in np.unique(table[:, 0]):
        points, radii = table[table[:, 0] == line, 1:4], table[table[:, 0] == line, 4]
        route = skeleton.path(points[0], points[-1], ras=True)
        apart, nearest = KDTree(points).query(route.points)
        length = np.linalg.norm(np.diff(points[nearest[0] : nearest[-1] + 1], axis=0), axis=1).sum()
        harness.print_row(
            int(line), route.distances[-1], length, apart.mean(), np.abs(route.radii - radii[nearest]).mean()
        )


def beside_xs3d(name, volume):
    """Time every section of a tree. xs3d gets a cropped array for each class, its buffer, and finds areas alone."""
    vessels = Tracing().trace(volume, 1)
    topology, found = vessels.whole.topology, examine(vessels, vessels.whole)
    sections = found.sections
    survey = Survey(sections.stations, found.lumens, section_step(topology))
    survey.centre()
    (labels,) = harness.tight_crop(volume.array)
    voxels = (
        np.rint(topology.centreline.cutter.to_indices(sections.places)).astype(int) - volume.foreground.box[0]
    )
    classes = labels[tuple(voxels.clip(0, np.array(labels.shape) - 1).T)]
    masks = {value: np.asfortranarray(labels == value) for value in volume.foreground.classes.tolist()}
    points = [
        (masks[classes[at]], voxels[at].astype("f4"), sections.normals[at].astype("f4"))
        for at in np.flatnonzero(classes)
    ]
    spacing, areas = np.array(volume.spacing, "f4"), np.zeros(len(classes))
    xs3d.set_shape(points[0][0])

    def own():
        survey.cut_again(np.ones(len(classes), bool))
        return survey.sizes(found.spans.is_off)

    def peer():
        areas[classes > 0] = [
            xs3d.cross_sectional_area(*point, spacing, use_persistent_data=True) for point in points
        ]

    ours, theirs, whole = harness.seconds_in_turns([own, peer, lambda: measure(volume, threads=1)], 3)
    clear = (sections.mark == 0) & (areas > 0)
    agreement = np.median(sections.area[clear] / areas[clear])
    harness.print_row(name, len(classes), ours, theirs, theirs / ours, agreement, whole)


if __name__ == "__main__":
    errors()
    if harness.DATA.is_dir():
        beside_vmtk()
        harness.print_header(
            "Tree", "Sections", "Tubule, s", "xs3d, s", "Speed-up", "Ratio of areas", "All of measure, s"
        )
        for name, file in TREES.items():
            beside_xs3d(name, tubule.read_labels(harness.DATA / file))
