"""A trained fold's own cases, each with its truth and with what the network makes of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tubule.dataset import Dataset
from tubule.execution.stages import Hardware, Progress
from tubule.foreground import Foreground
from tubule.integrations.nnunet.folds import FoldFolder
from tubule.integrations.nnunet.records import read_record
from tubule.io import output_ending, read_labels, write_labels
from tubule.io.probabilities import probabilities_path, read_probabilities, write_probabilities
from tubule.probabilities import Probabilities
from tubule.volume import Volume

if TYPE_CHECKING:
    from tubule.integrations.nnunet.model import Model


@dataclass(frozen=True)
class Material:
    """The labelled cases behind the folds of a project.

    Attributes
    ----------
    names : mapping of str to str
        The name in `dataset` of each case that nnU-Net knows.
    ending : str
        That of the project's label files.
    predicts : bool
        Whether a fold's model can be applied to them. If not, only nnU-Net's own validation is there.
    groups : sequence of tuple of str
        Names of cases that belong together.
    staged : callable
        Turns labels of `dataset` into those of the project.
    """

    dataset: Dataset
    names: Mapping[str, str]
    ending: str
    predicts: bool = True
    groups: Sequence[tuple[str, ...]] = ()
    staged: Callable[[Volume], Volume] = field(default=lambda labels: labels)


@dataclass(frozen=True)
class Example:
    """One case. `truth` may hold the ignore label, and `labels` are the network's."""

    truth: Volume
    labels: Volume | None = None
    probabilities: Probabilities | None = None

    def settled(self, ignore: int | None) -> Volume:
        """Return the truth with the network's labels where it is unlabelled, so that those pass for right."""
        if ignore not in self.truth.foreground.classes:
            return self.truth
        truth = self.truth.foreground.to_array()
        filling = self.labels.foreground.to_array() if self.labels else 0
        filled = Foreground.from_array(np.where(truth == ignore, filling, truth))
        return Volume(filled, self.truth.grid, self.truth.names)


@dataclass
class Examples:
    """Reads the cases of a finished fold by nnU-Net's names. Each is predicted once, and kept in the fold."""

    fold: FoldFolder
    material: Material
    hardware: Hardware
    progress: Progress

    @cached_property
    def split(self) -> dict[str, list[str]]:
        """The fold's "train" and "validation" cases. In the fold `all`, they are the same."""
        return read_record(self.fold.record)["split"]

    def file(self, case: str) -> Path:
        """Return where the network's labels of a case are kept."""
        if not self.material.predicts:
            return self.fold.validation / (case + self.material.ending)
        images = self.material.dataset.cases[self.material.names[case]].images
        return self.fold.examples / (case + output_ending(images[0]))

    def read(self, case: str, *, predict: bool = True) -> Example:
        """Return a case, with `predict` together with the network's labels."""
        dataset = self.material.dataset
        name = self.material.names[case]
        path = self.file(case)
        image, truth = dataset.read(name) if self.material.predicts else (None, dataset.read_labels(name))
        truth = Volume(truth.foreground, truth.grid, dataset.names or truth.names)
        if not predict or not (image or path.exists()):
            return Example(truth)
        if image and not path.exists():
            found = self._model.segment(image, source=name, force=True)
            write_probabilities(probabilities_path(path), found.probabilities, image.grid)
            write_labels(path, found.volume.foreground, like=image.grid, names=found.volume.names)
            return Example(
                truth, Volume(found.volume.foreground, truth.grid, truth.names), found.probabilities
            )
        labels = Volume(read_labels(path).foreground, truth.grid, truth.names)
        return Example(truth, labels, read_probabilities(probabilities_path(path), labels) if image else None)

    @cached_property
    def _model(self) -> "Model":
        from tubule.integrations.nnunet.devices import choose_device
        from tubule.integrations.nnunet.model import Model

        return Model(self.fold.model, choose_device(self.hardware.device), folds=[self.fold.fold])
