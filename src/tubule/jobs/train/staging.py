"""Copy the cases that a model may see into an nnU-Net raw folder: one orientation, consecutive classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tubule.dataset import Classes, Dataset
from tubule.execution.threads import map_threads, thread_count
from tubule.geometry.axes import AxisOrder
from tubule.geometry.grids import Reorientation
from tubule.io import write_image, write_json, write_labels
from tubule.volume import Grid, Image, Volume

ENDING = ".nii.gz"
_CASES_AT_ONCE = 4


@dataclass(frozen=True)
class Staging:
    """Cases get plain numbers for names, since nnU-Net gives meaning to parts of a file name.

    `frame` says how most of the user's images are stored.
    """

    dataset: Dataset
    cases: Sequence[str]
    classes: Classes
    channels: Sequence[str]
    frame: AxisOrder

    @property
    def identifiers(self) -> dict[str, str]:
        """The name that nnU-Net knows each case by."""
        return {name: f"case_{index:04d}" for index, name in enumerate(sorted(self.cases))}

    @property
    def reader(self) -> str:
        """A reader that turns volumes to RAS lets stock nnU-Net, too, predict in any orientation."""
        return "NibabelIOWithReorient" if len(self.frame.orientation or "") == 3 else "SimpleITKIO"

    def write(
        self, raw: Path, labels_copy: Path, threads: int | None, advance: Callable[[], None]
    ) -> dict[str, Any]:
        """Write the cases that are still missing, then dataset.json, which is also returned."""
        files: dict[str, Any] = {
            identifier: {
                "images": [
                    f"imagesTr/{identifier}_{channel:04d}{ENDING}" for channel in range(len(self.channels))
                ],
                "label": f"labelsTr/{identifier}{ENDING}",
            }
            for identifier in self.identifiers.values()
        }

        def convert(item: tuple[str, str]) -> None:
            name, identifier = item
            images = (raw / path for path in files[identifier]["images"])
            labels = raw / files[identifier]["label"]
            if not (labels.exists() and (labels_copy / labels.name).exists()):
                self._convert(name, list(images), [labels_copy / labels.name, labels])

        for _ in map_threads(convert, self.identifiers.items(), min(thread_count(threads), _CASES_AT_ONCE)):
            advance()
        description = {
            "channel_names": dict(enumerate(self.channels)),
            "labels": self.classes.nnunet_labels(),
            "numTraining": len(files),
            "file_ending": ENDING,
            "overwrite_image_reader_writer": self.reader,
            "pictures": self.frame.slowest_first,
            "dataset": files,
        }
        write_json(raw / "dataset.json", description)
        return description

    def _convert(self, name: str, images: list[Path], label_files: list[Path]) -> None:
        image, labels = self.dataset.read(name)
        staged = self.staged(labels)
        for channel, path in zip(self._turn(image.grid).apply(image.array), images, strict=True):
            write_image(path, Image(channel[None], staged.grid))
        for path in label_files:
            write_labels(path, staged.foreground, like=staged.grid)

    def staged(self, labels: Volume) -> Volume:
        """Return labels that lie on their image's grid as nnU-Net's folders hold them."""
        turn = self._turn(labels.grid)
        encoded = turn.apply(self.classes.encode(labels))
        spacing = [labels.spacing[axis] for axis in turn.axes]
        return Volume(encoded, Grid(encoded.shape, np.diag([*spacing, 1.0, 1.0][:4])))

    def _turn(self, grid: Grid) -> Reorientation:
        stored = AxisOrder.of(grid).assuming(self.frame.orientation)
        # The readers reverse a NIfTI file's axes.
        wanted = AxisOrder.of_reader(self.reader, self.frame.orientation).reversed()
        return stored.towards(wanted, len(grid.shape))
