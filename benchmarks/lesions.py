"""Lesions: in drawn vessels, warped into real maps, and between five teams' masks of two airways.

`python benchmarks/lesions.py 100` draws 100 vessels for each cell of the first table. The default is 10.
"""

import sys

import harness
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

import tubule
from tubule.phantoms.diseased import KINDS, diseased_vessel

FIRST_SEED = 10_000
"""No constant was chosen on seeds from here on."""

SETTINGS = (
    # Least and greatest radius in voxels, and the thickest slices for aneurysms and for the rest; None is 2D.
    ("Radius 6 to 8 voxels", (6, 8), (1, 2.5), (1, 1.4)),
    ("Slices 2.5 to 4 times as thick", (6, 8), (2.5, 4), (2.5, 4)),
    ("Radius 4 voxels", (4, 4), (1, 2.5), (1, 1.4)),
    ("Radius 2.5 voxels", (2.5, 2.5), (1, 1.4), (1, 1.4)),
    ("2D, radius 6 to 8 pixels", (6, 8), None, None),
)
LISTED_AS = {"fusiform": "aneurysm", "saccular": "aneurysm"}

REAL = {
    "Aorta": (["aorta/labels.nii.gz"], "aorta=1+2,rest", [1], 8),
    "Coronary arteries": ([f"coronary_3d/case_{n}.nii.gz" for n in (1, 3, 5)], None, [1], 3),
    "Brain arteries": (
        [f"topbrain/labelsTr/topcow_ct_{n:03}.nii.gz" for n in (4, 15, 25)],
        None,
        [1, 4, 5, 6, 7],
        3,
    ),
}
"""Files, how their classes are grouped, the classes that get lesions, and the sites in each file."""


def places_of(table):
    return np.column_stack([table[axis] for axis in "xyz"])


def nearest(lesions, kind, place, reach):
    """Return the row of the lesion of some kind at a place, or None."""
    apart = np.linalg.norm(places_of(lesions)[:, : len(place)] - place, axis=1)
    rows = np.flatnonzero((lesions["kind"] == kind) & (apart < reach))
    return rows[apart[rows].argmin()] if len(rows) else None


def judge(vessel):
    """Return whether all is right, and whether a lesion is wrong or missed without any caveat to say so."""
    tables = tubule.measure(vessel.labels, spacing=vessel.spacing, threads=1)
    lesions, kind = tables.lesions, LISTED_AS.get(vessel.kind, vessel.kind)
    row = nearest(lesions, kind, vessel.place, 2 * vessel.reference)
    if row is None:
        is_found = kind == "healthy"
    elif kind == "stenosis":
        is_found = abs(lesions["percent"][row] - vessel.percent) <= 8
    else:
        error = abs(lesions["diameter"][row] - vessel.diameter)
        is_found = kind == "occlusion" or error <= max(0.05 * vessel.diameter, min(vessel.spacing))
    is_false = (
        (lesions["percent"] >= 30) & (lesions["caveat"] == "") & (np.arange(len(lesions["kind"])) != row)
    )
    length = tables.vessels["length"][tables.vessels["volume"].argmax()]
    is_right = is_found and not is_false.any() and abs(length / vessel.length - 1) <= 0.07
    return is_right, is_false.any() or not (is_found or (row is not None and lesions["caveat"][row]))


def drawn(count):
    harness.print_header(f"Right, in % of {count}", *KINDS, "Lesion wrong without a caveat, %")
    for title, radii, thick, thin in SETTINGS:
        results = np.zeros((len(KINDS), count, 2))
        for row, kind in enumerate(KINDS):
            for number in range(count):
                rng, slices = np.random.default_rng(FIRST_SEED + number), thick if kind in LISTED_AS else thin
                spacing = (1, 1) if slices is None else (1, 1, rng.uniform(*slices))
                vessel = diseased_vessel(
                    kind, radius=rng.uniform(*radii), spacing=spacing, seed=FIRST_SEED + number
                )
                results[row, number] = judge(vessel)
        harness.print_row(title, *(100 * results[..., 0].mean(axis=1)), 100 * results[..., 1].mean())


def warped(labels, spacing, profile, at, factor, half):
    """Scale a vessel's lumen by `factor` at one section, and by less over `half` mm to either side."""
    axis, along, radius = places_of(profile), profile["vessel_distance"], profile["max_diameter"][at] / 2
    outer, labels = 2 * radius * max(factor, 1), labels.copy()
    corners = np.array([axis[at] - half - outer, axis[at] + half + outer]) / spacing
    box = tuple(map(slice, *corners.astype(int).clip(0, labels.shape)))
    points = np.moveaxis(np.mgrid[box], 0, -1) * spacing
    near = abs(along - along[at]) < half + outer
    distances, feet = KDTree(axis[near]).query(points)
    factors = 1 + (factor - 1) * np.cos(np.pi / 2 * ((along[near] - along[at]) / half).clip(-1, 1))[feet] ** 2
    wall = factors * radius
    sources = np.where(
        distances < wall, distances / factors, radius + (distances - wall) * (outer - radius) / (outer - wall)
    )
    scales = np.where(distances < outer, sources / np.maximum(distances, 1e-9), 1)
    indices = np.moveaxis(
        (axis[near][feet] + scales[..., None] * (points - axis[near][feet])) / spacing, -1, 0
    )
    values = np.unique(labels[box])
    shares = [
        ndimage.map_coordinates(labels == value, indices, float, order=1, mode="nearest") for value in values
    ]
    labels[box] = values[np.argmax(shares, axis=0)]
    return labels


def sites(tables, classes, count, rng):
    """Choose sections of long, thick vessels, in or out of junctions, that have no lesion near them yet."""
    vessels, found = tables.vessels, []
    for vessel in vessels["vessel"][
        np.isin(vessels["class"], classes) & (vessels["equivalent_diameter"] > 2.4)
    ]:
        profile = tables.profile(vessel)
        along, sizes = profile["vessel_distance"], profile["reference_diameter"]
        fits = (along > 2 * sizes) & (along < along[-1] - 2 * sizes) & (sizes > 2.7)
        fits &= abs(profile["equivalent_diameter"] / sizes - 1) < 0.1
        for place in places_of(tables.lesions):
            fits &= np.linalg.norm(places_of(profile) - place, axis=1) > 3 * sizes
        found += [(profile, at) for at in np.flatnonzero(fits)]
    return [found[at] for at in rng.choice(len(found), count, replace=False)]


def in_real_maps(rounds):
    harness.print_header(
        "Map", "Lesion", "Warped in", "Found", "Without a caveat", "Median error", "Greatest error"
    )
    rng = np.random.default_rng(FIRST_SEED)
    for title, (files, grouping, classes, count) in REAL.items():
        results = {"stenosis": [], "aneurysm": []}
        for file in files:
            volume = tubule.read_labels(harness.DATA / file)
            (labels,), options = (
                harness.tight_crop(volume.array),
                {"spacing": volume.spacing, "classes": grouping, "threads": 1},
            )
            labels = np.pad(labels, 8)
            for profile, at in sites(tubule.measure(labels, **options), classes, count * rounds, rng):
                size = profile["reference_diameter"][at]
                for kind, factor in (
                    ("stenosis", rng.uniform(0.3, 0.5)),
                    ("aneurysm", rng.uniform(1.6, 2.2)),
                ):
                    ill = warped(labels, volume.spacing, profile, at, factor, rng.uniform(1, 2) * size)
                    lesions = tubule.measure(ill, **options).lesions
                    if (row := nearest(lesions, kind, places_of(profile)[at], size)) is None:
                        results[kind].append((np.nan, False))
                    elif kind == "stenosis":
                        expected = 100 * (1 - factor * profile["equivalent_diameter"][at] / size)
                        results[kind].append((lesions["percent"][row] - expected, not lesions["caveat"][row]))
                    else:
                        error = 100 * (lesions["diameter"][row] / (factor * profile["max_diameter"][at]) - 1)
                        results[kind].append((error, not lesions["caveat"][row]))
        for kind, rows in results.items():
            errors, is_sound = np.abs(rows).T
            unit = " points" if kind == "stenosis" else "%"
            figures = (f"{figure(errors):.1f}{unit}" for figure in (np.nanmedian, np.nanmax))
            harness.print_row(
                title, kind, len(rows), np.isfinite(errors).sum(), int(is_sound.sum()), *figures
            )


def in_airways():
    """Count the stenoses of 50% or more, and those that another team's mask has within 5 mm, at 30% or more."""
    harness.print_header(
        "Airway", "Masks", "Stenoses of 50%", "Without a caveat", "Of those, in another mask"
    )
    for case in ("ATM_224", "ATM_305"):
        files = sorted(harness.DATA.glob(f"airways/*/{case}*"))
        tables = [tubule.measure(tubule.read_labels(file), threads=1).lesions for file in files]
        team = np.concatenate([[number] * len(table["kind"]) for number, table in enumerate(tables)])
        joined = {title: np.concatenate([table[title] for table in tables]) for title in tables[0]}
        degrees, places = np.where(joined["kind"] == "stenosis", joined["percent"], 0), places_of(joined)
        sound = np.flatnonzero((degrees >= 50) & (joined["caveat"] == ""))
        again = sum(
            ((np.linalg.norm(places - places[row], axis=1) < 5) & (team != team[row]) & (degrees >= 30)).any()
            for row in sound
        )
        harness.print_row(case, len(files), (degrees >= 50).sum(), len(sound), again)


if __name__ == "__main__":
    vessels_per_cell = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    drawn(vessels_per_cell)
    if harness.DATA.is_dir():
        in_real_maps(1 if vessels_per_cell < 100 else 3)
        in_airways()
