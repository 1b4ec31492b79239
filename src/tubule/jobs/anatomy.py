"""Write generated vessels as a data set."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from tubule.io import write_image, write_json, write_labels
from tubule.jobs.train.run_folder import refuse_foreign
from tubule.phantoms import Phantom
from tubule.phantoms.anatomy import NAMES, NOISE, anatomy_case
from tubule.volume import Grid, Image


def write_anatomy(folder: str | PathLike[str], *, seeds: range = range(60), noise: float = NOISE) -> None:
    """Fill a new folder with an nnU-Net raw data set of one `anatomy_case` for each seed."""
    refuse_foreign(Path(folder))
    cases = {f"anatomy_{seed:03d}": partial(anatomy_case, seed, noise=noise) for seed in seeds}
    write_generated(Path(folder), cases, NAMES)


def write_generated(
    folder: Path, cases: Mapping[str, Callable[[], tuple[np.ndarray, Phantom]]], names: Mapping[int, str]
) -> None:
    """Write an nnU-Net raw folder, drawing the image and labels of each case that it does not have yet."""
    for name, draw in cases.items():
        if not (path := folder / "labelsTr" / f"{name}.nii.gz").exists():
            image, phantom = draw()
            grid = replace(Grid.from_spacing(image.shape, phantom.spacing), has_orientation=True)
            write_image(folder / "imagesTr" / f"{name}_0000.nii.gz", Image(image[None], grid))
            write_labels(path, phantom.labels, like=grid)
    description = {
        "channel_names": {"0": "angiogram"},
        "labels": {"background": 0} | {name: value for value, name in names.items()},
        "numTraining": len(cases),
        "file_ending": ".nii.gz",
    }
    write_json(folder / "dataset.json", description)
