"""Keep a thin vessel whole when nnU-Net resamples a fine scan's labels to the usual spacing."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from nnunetv2.training.dataloading.nnunet_dataset import infer_dataset_class

from tubule.dataset import Dataset
from tubule.foreground import Foreground
from tubule.integrations.nnunet.project import Project
from tubule.skeleton import skeletonize
from tubule.wording import class_name, some_of

log = logging.getLogger("tubule")


def keep_whole(
    fine: np.ndarray, coarse: np.ndarray, spacing: Sequence[float], ignore: int | None
) -> list[int]:
    """Draw into `coarse` the centrelines of each class whose pieces the resampling of `fine` has changed.

    Only background is drawn on. Returns the classes that are broken or gone even so.

    Examples
    --------
    >>> fine, coarse = np.zeros((3, 3, 9), int), np.array([[[1, 0, 1]]])
    >>> fine[1, 1] = 1
    >>> keep_whole(fine, coarse, (1, 1, 1), None), coarse.tolist()
    ([], [[[1, 1, 1]]])
    """
    zoom = np.divide(coarse.shape, fine.shape)
    if (zoom >= 1).all():
        return []
    before = _labelled(fine, ignore)
    wanted = before.piece_counts()
    found = _labelled(coarse, ignore).piece_counts()
    changed = {value: own for value, own in before.by_class().items() if found.get(value) != wanted[value]}
    steps = np.linspace(0, 1, int(np.ceil(zoom.max())) + 1)[:, None, None]  # An axis may also be stretched.
    for value, own in changed.items():
        skeleton = skeletonize(own, spacing=spacing, threads=1)
        starts, ends = skeleton.voxels[skeleton.edges.T]
        points = np.concatenate([skeleton.voxels, *(starts + steps * (ends - starts))])
        index = tuple(((points + 0.5) * zoom).astype(int).T)
        coarse[index] = np.where(coarse[index] <= 0, value, coarse[index])
    return _broken(wanted, _labelled(coarse, ignore).piece_counts()) if changed else []


def warn_of_broken_classes(project: Project, name: str, dataset: Dataset) -> None:
    """Name what a project's own preprocessing has broken in its finer scans."""
    configuration = project.configuration(name)
    folder = str(project.folder / configuration["data_identifier"])
    preprocessed = infer_dataset_class(folder)(folder)
    broken = {}
    for case in preprocessed.identifiers:
        labels = dataset.read_labels(case)
        if np.prod(sorted(labels.spacing)[: len(configuration["spacing"])]) < np.prod(
            configuration["spacing"]
        ):
            after = _labelled(preprocessed.load_case(case)[1][0], dataset.ignore)
            broken[case] = _broken(
                labels.foreground.without(dataset.ignore).piece_counts(), after.piece_counts()
            )
    warn_broken(broken, dataset.names, "`tubule train -o OUT` keeps thin vessels whole.")


def warn_broken(broken: Mapping[str, Sequence[int]], names: Mapping[int, str], remedy: str) -> None:
    """Warn of the classes that resampling broke, given for each case."""
    if places := [f"{class_name(value, names)} in {case}" for case, own in broken.items() for value in own]:
        log.warning(f"Resampling to the training spacing breaks or erases {some_of(places)}. {remedy}")


def _labelled(labels: np.ndarray, ignore: int | None) -> Foreground:
    # nnU-Net marks what lies outside the image with -1.
    return Foreground.from_array(labels.clip(0)).without(ignore)


def _broken(before: Mapping[int, int], after: Mapping[int, int]) -> list[int]:
    return [value for value, count in before.items() if not 0 < after.get(value, 0) <= count]
