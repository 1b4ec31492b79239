"""Draw the manual's pictures with Tubule's own functions.

Without arguments it draws those of generated vessels. Those of refining and of the report need a finished run.
"""

import io
import json
import shutil
from pathlib import Path

import click
import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LightSource, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import tubule
from tubule import phantoms
from tubule.colours import PALETTE, class_colour
from tubule.dataset import open_dataset
from tubule.drawing import encoded
from tubule.io import list_cases, onto_grid, to_lps
from tubule.jobs.evaluate.files import read_evaluation
from tubule.metrics import Scores
from tubule.phantoms import Phantom, Tube
from tubule.volume import Grid, Image, Volume

HERE = Path(__file__).parent
ORANGE, SKY, _, RED, _, BLUE, _ = PALETTE
GREY = "#55616e"


def panels(
    rows: int, columns: int, size: tuple[float, float], **options: object
) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=size, layout="constrained")
    every = figure.subplots(rows, columns, squeeze=False, **options).ravel()
    for axes in every:
        axes.set(xticks=[], yticks=[], frame_on=False)
    return figure, every


def save(figure: Figure | bytes, path: Path) -> None:
    """A palette of 256 colours keeps the file small."""
    data = figure if isinstance(figure, bytes) else encoded(figure, "png", dpi=120, bbox_inches="tight")
    picture = PIL.Image.open(io.BytesIO(data)).convert("RGB")
    picture.quantize(method=PIL.Image.Quantize.MAXCOVERAGE, dither=PIL.Image.Dither.NONE).save(
        path, optimize=True
    )


def coloured(labels: np.ndarray, opacity: float = 1.0) -> np.ndarray:
    colours = [(*to_rgb(class_colour(value)), opacity) for value in range(1, int(labels.max()) + 1)]
    return np.array([(1, 1, 1, 0), *colours])[labels]


def fdps() -> Figure:
    """Rods along each axis of an upright tree, and the patch that follows from their counts."""
    courses = [
        ([(4, 48), (50, 46), (90, 50), (140, 47)], (3.5, 1.5)),
        ([(30, 47), (52, 28), (90, 22), (132, 20)], (2.5, 1.2)),
        ([(42, 47), (66, 68), (100, 74), (138, 77)], (2.5, 1.2)),
        ([(70, 25), (92, 35), (125, 34)], (1.6, 1.1)),
        ([(84, 71), (104, 61), (134, 62)], (1.6, 1.1)),
    ]
    tubes = [Tube.through([(*point, 0) for point in points], radii) for points, radii in courses]
    tree = phantoms.draw(tubes, (144, 96, 1), (1, 1, 1))[..., 0]
    dimensions, rod, before = tubule.fractal_dimension(tree), 12, (80, 40)
    after = tubule.fdps(before, dimensions)

    figure, (*counting, patch) = panels(1, 3, (8, 4.4))
    for axis, (axes, name) in enumerate(zip(counting, ("head to foot", "left to right"), strict=True)):
        sides = np.where(np.arange(2) == axis, rod, 1)
        corners = np.unique(np.argwhere(tree) // sides, axis=0) * sides - 0.5
        for row, column in corners:
            axes.add_patch(Rectangle((column, row), *sides[::-1], fill=False, color=BLUE, linewidth=0.4))
        axes.set_title(f"Rods {name}", fontsize=11)
        axes.set_xlabel(f"{len(corners)} rods of {rod} voxels cover it.\nDimension {dimensions[axis]:.2f}")
    for (height, width), colour, dashes in ((before, GREY, "--"), (after, BLUE, "-")):
        corner = (48 - width / 2, 80 - height / 2)
        patch.add_patch(Rectangle(corner, width, height, fill=False, color=colour, linestyle=dashes, lw=1.8))
    patch.set_title("Patch before (dashed), after", fontsize=11)
    patch.set_xlabel("The axis of higher dimension\ngets the shorter side.")
    for axes in (*counting, patch):
        axes.imshow(coloured(tree, 0.8))
    return figure


def skeleton() -> Figure:
    """The default skeleton beside Lee's thinning, on two shapes with rough walls."""
    shapes = {"An arch in zones": phantoms.arch(2), "Vessels that touch": phantoms.touching_pair(2)}
    figure, every = panels(2, 2, (8, 4.8), height_ratios=(3.4, 1))
    for pair, (name, tubes) in zip(every.reshape(2, 2), shapes.items(), strict=True):
        points = np.concatenate([tube.points for tube in tubes])
        face_on = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][[1, 0, 2]]
        face_on[0] *= np.sign((points[0] - points.mean(axis=0)) @ face_on[0])
        turned = [Tube(tube.points @ face_on.T, tube.radii, tube.labels) for tube in tubes]
        labels = Phantom.around(turned, (0.6, 0.6, 0.6), roughness=0.3, seed=2).labels
        nearest = np.take_along_axis(labels, (labels > 0).argmax(axis=2)[..., None], axis=2)[..., 0]
        for axes, method in zip(pair, ("lee", "mpc"), strict=True):
            traced = tubule.skeletonize(labels, spacing=(0.6, 0.6, 0.6), method=method)
            axes.imshow(coloured(nearest, 0.55))
            axes.add_collection(LineCollection(traced.voxels[traced.edges][..., 1::-1], color="k", lw=0.9))
        pair[0].set_ylabel(name.replace(" that", "\nthat"))
    every[0].set_title("Lee's thinning", fontsize=11)
    every[1].set_title("Tubule's default", fontsize=11)
    return figure


def axes() -> Figure:
    """One slice stored in two orientations, and as a picture."""
    shape, spacing = np.array((12, 1, 5)), (1, 1, 2)
    vessel = np.zeros((5, 12), int)
    vessel[:, 6:8] = vessel[3, 2:6] = 1
    grids = {
        "A NIfTI stored as RAS": (Grid(tuple(shape), np.diag([*spacing, 1.0])), (9, 0, 3)),
        "The same scan stored as LPS": (
            Grid(tuple(shape), np.array([[-1, 0, 0, 11], [0, -1, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1.0]])),
            (2, 0, 3),
        ),
    }
    figure, every = panels(1, 3, (9, 3.5))

    def arrow(one: Axes, start: tuple[float, float], end: tuple[float, float], name: str) -> None:
        style = {"arrowstyle": "<-", "color": BLUE, "shrinkB": 0}
        one.annotate(name, start, end, color=BLUE, arrowprops=style, ha="center", va="center", size=11)

    for one in every:
        one.pcolormesh(np.arange(13), 2 * np.arange(6), coloured(vessel, 0.7), edgecolor="#c9d0d7", lw=0.5)
        one.add_patch(Rectangle((2, 6), 1, 2, color=RED))
        one.set(xlim=(-2, 14), ylim=(-1.5, 11.5), aspect="equal")
    for one, (title, (grid, index)) in zip(every, grids.items(), strict=False):
        rightwards = np.sign(grid.affine[0, 0])  # Seen from the front, the patient's right is on the left.
        corner = (6 + 6.6 * rightwards, -0.6)
        arrow(one, corner, (corner[0] - 5 * rightwards, -0.6), "i")
        arrow(one, corner, (corner[0], 4.5), "k")
        for name, x, y, turn in (("right", -0.7, 8, 90), ("left", 12.8, 8, 90), ("head", 6, 10.7, 0)):
            one.text(x, y, name, color=GREY, ha="center", va="center", rotation=turn)
        place = ", ".join(f"{value:g}" for value in grid.to_world(index))
        one.set_title(title, fontsize=11)
        one.set_xlabel(f"The red voxel is array{list(index)}.\nIt lies at ({place}) in RAS mm.")
    arrow(every[2], (-0.6, 10.6), (5.5, 10.6), "column")
    arrow(every[2], (-0.6, 10.6), (-0.6, 5), "row  ")
    every[2].set_title("A TIFF or PNG", fontsize=11)
    every[2].set_xlabel("The red voxel is array[1, 2].\nThe file does not say where the head is.")
    return figure


def sections() -> Figure:
    """Cross-sections along a narrowed vessel with a side branch, and the diameters of an oval one."""
    along = np.linspace(0, 80, 81)
    course = np.column_stack([along, 7 * np.sin(along / 14), 0 * along])
    radii = 4.2 - along / 80 - 1.7 * np.exp(-(((along - 55) / 5) ** 2))
    tubes = [Tube.through(course, radii), Tube.through([course[22], (34, 24, 0)], 2)]
    labels = Phantom.around(tubes, (0.4, 0.4, 0.4)).labels
    cuts = tubule.measure(labels, spacing=(0.4, 0.4, 0.4), root=(12, 12, 12)).profiles
    places, clear = np.column_stack([cuts["x"], cuts["y"]]), cuts["mark"] == ""
    across = np.column_stack([-cuts["normal_y"], cuts["normal_x"]]) * cuts["inscribed_diameter"][:, None] / 2
    lines = np.stack([places - across, places + across], axis=1)

    figure = Figure(figsize=(8.6, 4.4), layout="constrained")
    parts = figure.subplot_mosaic([["vessel", "oval"], ["profile", "oval"]], width_ratios=(2, 1))
    vessel, profile, oval = parts["vessel"], parts["profile"], parts["oval"]
    extent = 0.4 * (np.array([0, labels.shape[0], 0, labels.shape[1]]) - 0.5)
    vessel.imshow(coloured(labels.max(axis=2).T, 0.5), origin="lower", extent=extent)
    vessel.add_collection(LineCollection(lines[::4], colors=np.where(clear[::4], BLUE, GREY), linewidth=0.9))
    vessel.set_title("Sections at right angles to the centreline", fontsize=11)
    side = cuts["branch"] == cuts["branch"][cuts["y"].argmax()]
    for rows, colour, name in ((clear, BLUE, "measured"), (~clear, "#a5adb5", "at a junction or an end")):
        shown = rows & ~side
        profile.plot(
            cuts["root_distance"][shown],
            cuts["equivalent_diameter"][shown],
            ".",
            color=colour,
            ms=3,
            label=name,
        )
    profile.set(xlabel="Distance along the trunk (mm)", ylabel="Equivalent diameter (mm)", ylim=(0, 10))
    profile.spines[["top", "right"]].set_visible(False)
    profile.legend(frameon=False, loc="lower left", ncols=2, markerscale=3)

    x, y = np.mgrid[-20:21, -10:11] * 0.4
    tube = np.pad(np.repeat(((x / 7) ** 2 + (y / 3.35) ** 2 <= 1)[..., None], 150, axis=2), 1)
    cuts = tubule.measure(tube, spacing=(0.4, 0.4, 0.4)).profiles
    size = {key: np.median(cuts[f"{key}_diameter"]) for key in ("max", "min", "equivalent")}
    oval.pcolormesh(x, y, coloured(tube[1:-1, 1:-1, 75].astype(int), 0.5))
    oval.plot([-size["max"] / 2, size["max"] / 2], [0, 0], color=RED, label=f"greatest: {size['max']:.1f} mm")
    oval.plot([0, 0], [-size["min"] / 2, size["min"] / 2], color=BLUE, label=f"least: {size['min']:.1f} mm")
    name = f"equivalent, of a circle with\nthe same area: {size['equivalent']:.1f} mm"
    circle = size["equivalent"] / 2 * np.exp(1j * np.linspace(0, 2 * np.pi, 99))
    oval.plot(circle.real, circle.imag, "k--", linewidth=1, label=name)
    oval.set_aspect("equal")
    oval.set_title("The diameters of one section", fontsize=11)
    oval.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, 0))
    for one in (vessel, oval):
        one.set_axis_off()
    return figure


def refining(run: Path, dataset: Path, case: str | None = None) -> Figure:
    """A test case of a finished run, before and after refining. By default, that with the median gain."""
    evaluation, cases = read_evaluation(run / "scores.json"), open_dataset(dataset)
    after, before = evaluation.methods.values()
    by_gain = sorted(
        after.cases, key=lambda one: after.cases[one].summary["dice"] - before.cases[one].summary["dice"]
    )
    case = case or by_gain[len(by_gain) // 2]
    image, truth = cases.read(case)
    maps = {"The network alone": ("network", before), "Refined": ("predictions", after)}
    figure, every = panels(1, 3, (9, 3.5))
    for one, (title, (folder, scores)) in zip(every, maps.items(), strict=False):
        _draw_case(
            one, onto_grid(tubule.read_labels(list_cases(run / folder)[case]), truth.grid), image, title
        )
        summary = scores.cases[case].summary
        one.set_xlabel(f"Dice {summary['dice']:.2f}, Betti-0 error {summary['betti0_error']:.1f}")
    _draw_case(every[2], truth, image, "The truth")
    every[2].set_xlabel("Each colour is a class.")
    return figure


def story(run: Path, dataset: Path, case: str | None = None) -> Figure:
    """A 2D test case from the network's labels to its widths. By default, that whose gain shows best."""
    after, before = read_evaluation(run / "scores.json").methods.values()

    def dice(scores: Scores, name: str) -> float:
        return scores.cases[name].summary["dice"]

    def listed(name: str) -> dict:
        return json.loads((run / "predictions" / f"{name}.changes.json").read_text())

    def renamed(name: str) -> int:
        return sum(change["voxels"] for change in listed(name)["changes"] if change["kind"] == "wrong_class")

    case = case or max(after.cases, key=lambda name: (dice(after, name) - dice(before, name)) * renamed(name))
    image = open_dataset(dataset).read(case)[0]
    alone, refined = (tubule.read_labels(list_cases(run / part)[case]) for part in ("network", "predictions"))
    figure, (segment, name, check, measure) = panels(1, 4, (11, 3.3))
    _draw_case(segment, alone, image, "Segment")
    segment.set_xlabel(f"The network alone: Dice {dice(before, case):.2f}")
    _draw_case(name, refined, image, "Name")
    name.set_xlabel(f"From the whole tree: Dice {dice(after, case):.2f}")

    _draw_case(check, refined, image, "Check")
    doubts = listed(case)["doubts"][:3]
    for row, column in (doubt["voxel"] for doubt in doubts):
        check.plot(column, row, "o", markersize=20, markerfacecolor="none", markeredgecolor="white", mew=2)
    check.set_xlabel("The places most in doubt")

    _draw_case(measure, Volume(refined.foreground.relabelled(0), refined.grid), image, "Measure")
    cuts = tubule.measure(refined.array).profiles
    dots = measure.scatter(cuts["y"], cuts["x"], c=cuts["width"], s=5, cmap="plasma")
    figure.colorbar(dots, ax=measure, shrink=0.7)
    measure.set_xlabel("Widths, in pixels")
    return figure


def _draw_case(axes: Axes, volume: Volume, image: Image, title: str) -> None:
    """Draw 2D labels over their image, and 3D ones from the front, lit from the left."""
    axes.set_title(title, fontsize=11)
    if volume.array.ndim == 2:
        axes.imshow(image.array.mean(axis=0), cmap="gray")
        axes.imshow(coloured(volume.array), interpolation="nearest")
        return
    volume = to_lps(volume)
    labels, (across, deep, up) = volume.array.transpose(2, 0, 1)[::-1], volume.spacing
    depth = (labels > 0).argmax(axis=2)
    picture = coloured(np.take_along_axis(labels, depth[..., None], axis=2)[..., 0])
    light = LightSource(altdeg=65).hillshade(-depth * deep, dx=across, dy=up)
    picture[..., :3] *= 0.7 + 0.3 * light[..., None]
    axes.imshow(picture, aspect=up / across, interpolation="nearest")


def report(run: Path) -> bytes:
    """The view of a run's report, as Chromium shows it."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 580}, offline=True)
        page.goto((run / "report.html").resolve().as_uri())
        return page.locator(".viewer[aria-busy=false]").screenshot()


PICTURES = {picture.__name__: picture for picture in (fdps, skeleton, sections, axes)}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(PICTURES)))
@click.option("--refining", "run", nargs=2, type=Path, metavar="RUN DATASET", help="A run, and its data set.")
@click.option("--case", help="The test case to draw; by default the one with the median gain in Dice.")
@click.option("--report", "shown", type=Path, metavar="RUN", help="A run whose report is to be shown.")
@click.option("-o", "--out", type=Path, default=HERE, help="The folder of the pictures.")
def main(
    names: tuple[str, ...], run: tuple[Path, Path] | None, case: str | None, shown: Path | None, out: Path
) -> None:
    if run:
        save(refining(*run, case), out / "refining.png")
        save(story(*run, case), out / "story.png")
    if shown:
        save(report(shown), out / "report.png")
    for name in names or (() if run or shown else PICTURES):
        save(PICTURES[name](), out / f"{name}.png")


if __name__ == "__main__":
    main()
