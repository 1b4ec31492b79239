"""Each feature through Python and the command line, on generated inputs that nothing was tuned to.

It needs no data. Rows are sorted by their ratio to the fastest peer, the worst first.
Arguments choose among the inputs, as in: python benchmarks/sizes.py "usual tree" 2D
"""

from harness import command_cost, peak_megabytes, print_header, print_row, seconds, tight_crop, tubule_cost  # isort: skip

import logging
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import peers

import tubule
from tubule.exports import FORMATS, write_skeleton
from tubule.jobs.anatomy import write_anatomy
from tubule.phantoms import Phantom, Tube, arch, draw, tapering_tree
from tubule.volume import Grid, Volume, as_foreground

SEED = 7001
VERIFY = """
import sys
from nnunetv2.experiment_planning.verify_dataset_integrity import verify_dataset_integrity
verify_dataset_integrity(sys.argv[1], 1)
"""


def in_scan(tubes, size):
    """Draw tubes with voxels of `size` mm, and leave a third of each side empty, as a scan would."""
    labels = Phantom.around(tubes, (size,) * 3).labels
    return np.pad(labels, [(side // 4,) * 2 for side in labels.shape]), (size,) * 3


def tangle(shape, count, radii, classes=1):
    random = np.random.default_rng(SEED)
    starts = random.uniform(0, 1, (count, 1, len(shape))) * shape
    courses = starts + random.normal(0, min(shape) / 8, (count, 4, len(shape))).cumsum(axis=1)
    tubes = [Tube.through(course, radii, 1 + index % classes) for index, course in enumerate(courses)]
    return draw(tubes, shape, (1,) * len(shape), seed=SEED), (1.0,) * len(shape)


def spoiled(labels, specks=0):
    """Return a prediction: the labels moved by a voxel, with every 25th slice cut out, and with specks."""
    prediction = np.roll(labels, 1, axis=-1)
    prediction[::25] = 0
    prediction.flat[np.random.default_rng(SEED).integers(labels.size, size=specks)] = 1
    return prediction


INPUTS = {
    "small tree": lambda: in_scan(tapering_tree(SEED), 1.5),
    "usual tree": lambda: in_scan(tapering_tree(SEED), 0.5),
    "large tree": lambda: in_scan(tapering_tree(SEED), 0.5 / 10 ** (1 / 3)),
    "thick arch": lambda: in_scan(arch(SEED), 0.6),
    "dense mesh": lambda: tangle((160, 160, 160), 250, (2.5, 1.2)),
    "40 classes": lambda: tangle((256, 256, 200), 40, (3, 1.2), classes=40),
    "2D": lambda: tangle((1024, 1024), 40, (4, 1.2), classes=2),
}


def row(feature, name, ours, theirs, peer):
    print(f"{feature}, {name}: {ours[0]:.3g} s against {theirs:.3g} s", file=sys.stderr)
    return feature, name, *ours, peer, theirs, theirs / ours[0]


def call_cost(function):
    function()
    return seconds(function, repeats=7, budget=0.7), peak_megabytes(function)


def fastest(functions):
    """Return the time and the name of the fastest peer."""
    return min((seconds(function, repeats=3, budget=0.5), name) for name, function in functions.items())


def scoring_row(name, labels, prediction, spacing):
    crops = peers.class_crops(labels, prediction)
    ours = call_cost(partial(tubule.evaluate, labels, prediction, spacing=spacing, threads=1))
    theirs = fastest({"three libraries": lambda: [peers.four_scores(*pair, spacing) for pair in crops]})
    return row("`evaluate`", name, ours, *theirs)


def in_python(name, labels, spacing, path):
    mask = tight_crop(labels)[0] > 0
    others = {"Lee": partial(peers.lee, mask)}
    if mask.ndim == 3:
        others["wavefront"] = partial(peers.wavefront, np.argwhere(mask), spacing)
    trace = partial(tubule.skeletonize, labels, spacing=spacing, threads=1)
    yield row("`skeletonize`", name, call_cost(trace), *fastest(others))
    yield scoring_row(name, labels, spoiled(labels), spacing)
    ours = call_cost(partial(tubule.fractal_dimension, labels))
    yield row(
        "`fractal_dimension`", name, ours, *fastest({"NumPy": partial(peers.fractal_dimension, labels)})
    )
    ours = call_cost(lambda: tubule.read_labels(path).array)
    yield row("`read_labels`", name, ours, *fastest({"nibabel": partial(peers.load, path)}))


def past_the_paper(name, labels, spacing, folders, scratch):
    """Time refining and measuring. Only the time counts here, so the atlas learns from the truth itself."""
    truth, prediction = (tubule.read_labels(folder / "0.nii.gz") for folder in folders)
    atlas, (crop,) = tubule.Atlas.learn([truth]), tight_crop(prediction.array)
    atlas.save(scratch / "atlas.npz")

    def refine():
        assert tubule.refine(Volume(as_foreground(prediction.array), truth.grid), atlas).message is None

    yield row(
        "`refine`", name, call_cost(refine), *fastest({"largest pieces": partial(peers.largest_pieces, crop)})
    )
    ours = call_cost(partial(tubule.measure, labels, spacing=spacing, threads=1))
    theirs = fastest({"Lee and xs3d": partial(peers.section_areas, *tight_crop(labels), spacing)})
    yield row("`measure`", name, ours, *theirs)


def as_commands(name, truths, predictions, scratch):
    out, other = ["-o", scratch / "ours", "--overwrite"], scratch / "theirs"
    for command, ours, theirs in [
        ("skeleton", [truths, *out], [truths, other]),
        ("evaluate", [truths, predictions], [truths, predictions]),
        ("plan", [truths], [truths]),
        ("refine", [predictions, *out, "--atlas", scratch / "atlas.npz"], [predictions, other]),
        ("measure", [truths, *out], [truths, other]),
    ]:
        peer = command_cost(sys.executable, peers.__file__, command, *theirs, budget=1.5)[0]
        yield row(f"`tubule {command}`", name, tubule_cost(command, *ours), peer, "a script")


def checking(count, scratch):
    write_anatomy(folder := scratch / f"Dataset{count:03d}_Anatomy", seeds=range(SEED, SEED + count))
    peer = command_cost(sys.executable, "-c", VERIFY, folder)[0]
    return row("`tubule check`", f"{count} cases", tubule_cost("check", folder), peer, "nnU-Net")


def without_peer(name, labels, spacing, folders, scratch):
    """Time the exports beside the tracing that they follow, and the report beside the bare scores."""
    volume = tubule.read_labels(folders[0] / "0.nii.gz")
    trace = partial(tubule.skeletonize, volume, threads=1)
    writers = [
        partial(write_skeleton, scratch / f"out.{kind.replace('mask', 'nii.gz')}", trace(), volume=volume)
        for kind in FORMATS
    ]
    bare, full = (
        tubule_cost("evaluate", *folders, *extra) for extra in ([], ["-o", scratch / "r", "--overwrite"])
    )
    times = [1000 * call_cost(function)[0] for function in (trace, *writers)]
    return name, f"{np.count_nonzero(labels):,}", f"{labels.size:,}", *times, bare[0], *full


def write_cases(folder, labels, spacing, count=1):
    folders = folder / "truths", folder / "predictions"
    for target, array in zip(folders, (labels, spoiled(labels)), strict=True):
        for index in range(count):
            tubule.write_labels(target / f"{index}.nii.gz", array, Grid.from_spacing(array.shape, spacing))
    return folders


def main(scratch, names):
    rows, extras = [], []
    for name in names or INPUTS:
        labels, spacing = INPUTS[name]()
        folders = write_cases(scratch / name, labels, spacing)
        rows += in_python(name, labels, spacing, folders[0] / "0.nii.gz")
        rows += past_the_paper(name, labels, spacing, folders, scratch)
        rows += as_commands(name, *folders, scratch)
        extras.append(without_peer(name, labels, spacing, folders, scratch))
        if name == "usual tree":
            rows.append(scoring_row("usual tree, 5,000 specks", labels, spoiled(labels, 5000), spacing))
            rows += as_commands("10 usual trees", *write_cases(scratch / "ten", labels, spacing, 10), scratch)
    rows += [checking(count, scratch) for count in (6, 60) if not names]

    print_header("Feature", "Input", "Seconds", "Peak MB", "Peer", "Its seconds", "Ratio")
    for cells in sorted(rows, key=lambda cells: cells[-1]):
        print_row(*cells)
    titles = [f"{kind}, ms" for kind in ("Tracing", *FORMATS)]
    print_header("Input", "Foreground", "Volume", *titles, "Scores, s", "With report, s", "Its peak MB")
    for cells in extras:
        print_row(*cells)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), sys.argv[1:])
