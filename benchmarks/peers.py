"""What users would run without Tubule, on tight crops. Each peer imports only what it needs.

As a script, it is the peer of a command: python benchmarks/peers.py {skeleton,evaluate,plan,refine,measure} PATH...
"""

from harness import tight_crop  # isort: skip

import sys
from functools import partial
from pathlib import Path

import numpy as np


def load(path):
    """Return a NIfTI file's array and spacing."""
    import nibabel

    image = nibabel.load(path)
    return np.asarray(image.dataobj), tuple(map(float, image.header.get_zooms()))


def lee(mask):
    from skimage.morphology import skeletonize

    return skeletonize(mask, method="lee")


def wavefront(voxels, spacing):
    import sparsecubes

    return sparsecubes.wavefront_skeletonize(voxels, spacing=spacing, surface=True)


def mikan_scores(truth, prediction, spacing, names):
    import mikan

    return mikan.ArrayEvaluator(truth, prediction, spacing[::-1]).labels(1).metrics(names)


def flat_scores(truth, prediction, spacing):
    """Return Dice and HD95 in 2D, which mikan-rs lacks. Trees are faster here than distance transforms."""
    from scipy import ndimage
    from scipy.spatial import KDTree

    edges = [np.argwhere(mask > ndimage.binary_erosion(mask)) * spacing for mask in (truth, prediction)]
    distances = [KDTree(one).query(other)[0] for one, other in (edges, edges[::-1])]
    return dice(truth, prediction), max(np.percentile(directed, 95) for directed in distances)


def dice(truth, prediction):
    return 2 * np.count_nonzero(truth & prediction) / (np.count_nonzero(truth) + np.count_nonzero(prediction))


def cldice(truth, prediction):
    from skimage.morphology import skeletonize

    shares = [
        other[line].mean() if line.any() else 0
        for other, line in (
            (truth, skeletonize(prediction.view(bool))),
            (prediction, skeletonize(truth.view(bool))),
        )
    ]
    return 2 * np.prod(shares) / max(sum(shares), 1e-9)


def betti0_error(truth, prediction):
    import cc3d

    one, other = (
        cc3d.connected_components(mask.view(bool), return_N=True)[1] for mask in (truth, prediction)
    )
    return abs(one - other)


def four_scores(truth, prediction, spacing):
    first = flat_scores if truth.ndim == 2 else partial(mikan_scores, names=["dice", "hd95"])
    return first(truth, prediction, spacing), cldice(truth, prediction), betti0_error(truth, prediction)


def class_crops(truth, prediction):
    """Return each class's two masks, cut to their joint box."""
    from scipy import ndimage

    crops = []
    found = (ndimage.find_objects(one, truth.max()) for one in (truth, prediction))
    for value, boxes in enumerate(zip(*found, strict=True), 1):
        if all(boxes):
            box = tuple(
                slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(*boxes, strict=True)
            )
            masks = (np.ascontiguousarray(labels[box] == value) for labels in (truth, prediction))
            crops.append([mask.view(np.uint8) for mask in masks])
    return crops


def fractal_dimension(labels, *, skip_empty=True):
    """Count rods on the dense mask; with `skip_empty`, after dropping the lines without foreground."""
    mask, slopes = labels > 0, []
    for axis, size in enumerate(mask.shape):
        lines = np.moveaxis(mask, axis, 0)
        lines = np.ascontiguousarray(lines[:, mask.any(axis)] if skip_empty else lines).reshape(size, -1)
        lengths = np.arange(2, size // 2 + 1)
        counts = []
        for length in lengths:
            whole = size // length * length
            rods = lines[:whole].reshape(-1, length, lines.shape[1]).any(axis=1)
            counts.append(np.count_nonzero(rods) + np.count_nonzero(lines[whole:].any(axis=0)))
        slopes.append(np.polyfit(-np.log(lengths), np.log(counts), 1)[0])
    return slopes


def largest_pieces(labels):
    """nnU-Net's post-processing in its fastest form: the largest piece of the whole, then of each class."""
    import cc3d
    from scipy import ndimage

    labels = labels * (cc3d.largest_k(labels > 0, 1) > 0)
    for value, box in enumerate(ndimage.find_objects(labels) if labels.max() > 1 else (), 1):
        if box:
            own = labels[box] == value
            labels[box][own & (cc3d.largest_k(own, 1) == 0)] = 0
    return labels


def section_areas(labels, spacing):
    """Thin each class, take the direction at each voxel from its neighbours, and let xs3d cut there."""
    import xs3d
    from scipy import ndimage
    from scipy.spatial import KDTree

    labels, spacing, areas = np.atleast_3d(labels), np.array([*spacing, 1][:3], "f4"), []
    for value, box in enumerate(ndimage.find_objects(labels), 1):
        mask = np.asfortranarray(labels[box] == value) if box else np.zeros((1, 1, 1), bool)
        if len(points := np.argwhere(lee(mask)).astype("f4")) > 5:
            near = (points * spacing)[KDTree(points).query(points, 5)[1]]
            normals = np.linalg.svd(near - near.mean(axis=1, keepdims=True))[2][:, 0]
            xs3d.set_shape(mask)
            for point, normal in zip(points, normals, strict=True):
                areas.append(
                    xs3d.cross_sectional_area(mask, point, normal, spacing, use_persistent_data=True)
                )
    return areas


def _files(path):
    return sorted(path.glob("*.nii.gz")) if path.is_dir() else [path]


def skeleton_script(source, output):
    """Thin each file and save the mask, which is all that `tubule skeleton` is asked for."""
    import nibabel
    from scipy import ndimage

    output.mkdir(exist_ok=True)
    for path in _files(source):
        labels = load(path)[0]
        (box,) = ndimage.find_objects((labels > 0).view(np.uint8))
        mask = np.zeros_like(labels)
        mask[box] = labels[box] * lee(labels[box] > 0)
        nibabel.save(nibabel.Nifti1Image(mask, nibabel.load(path).affine), output / path.name)


def evaluate_script(truths, predictions):
    for one, other in zip(_files(truths), _files(predictions), strict=True):
        (truth, spacing), (prediction, _) = load(one), load(other)
        print([four_scores(*pair, spacing) for pair in class_crops(*tight_crop(truth, prediction))])


def refine_script(source, output):
    import nibabel
    from scipy import ndimage

    output.mkdir(exist_ok=True)
    for path in _files(source):
        labels = load(path)[0]
        (box,) = ndimage.find_objects((labels > 0).view(np.uint8))
        labels[box] = largest_pieces(labels[box])
        nibabel.save(nibabel.Nifti1Image(labels, nibabel.load(path).affine), output / path.name)


def measure_script(source, output):
    output.mkdir(exist_ok=True)
    for path in _files(source):
        labels, spacing = load(path)
        np.savetxt(output / f"{path.name}.csv", section_areas(*tight_crop(labels), spacing))


def plan_script(folder):
    print(np.mean([fractal_dimension(load(path)[0]) for path in _files(folder)], axis=0))


if __name__ == "__main__":
    globals()[f"{sys.argv[1]}_script"](*map(Path, sys.argv[2:]))
