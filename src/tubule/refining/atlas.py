"""An atlas: how it is learned, validated and stored."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from typing import NamedTuple

import numpy as np

from tubule.errors import InputError
from tubule.execution.stages import Progress, silent
from tubule.execution.threads import one_blas_thread
from tubule.probabilities import Probabilities
from tubule.refining.calibration import Calibration
from tubule.refining.knowledge import Anatomy
from tubule.refining.learning import (
    checked,
    class_values,
    predicted,
    predicted_examples,
    solid_values,
    true_examples,
)
from tubule.refining.misfits import foreground_volume, is_flooded
from tubule.refining.namer import Namer
from tubule.refining.refiner import Refiner
from tubule.refining.steps import Steps
from tubule.refining.teaching import teach
from tubule.sides import side_pairs
from tubule.volume import Labels, as_volume


class ClassFacts(NamedTuple):
    """The share of the cases that have a class, its mean number of pieces, and what it touches in most."""

    value: int
    presence: float
    pieces: float
    touches: list[int]


@dataclass(frozen=True, eq=False)
class Atlas:
    """What labelled cases say about an anatomy. It holds no case's name or voxels.

    Attributes
    ----------
    classes, solid : (K,) int
        The values of the vessel classes, and of the solid organs, which refining leaves alone.
    names : dict
    case_count : int
    largest : float
        The most foreground that a case had, in mm³.
    has_spacing, has_orientation : bool
        Whether the cases' files gave those.
    anatomy : Anatomy
        What is usual for each class; see `facts`.
    namer : Namer
        The classifier.
    calibration : Calibration
        How often the namer's names are right.
    chosen : Steps or None
        The steps that helped on validation cases; None if it was never validated.
    model_calibration : Calibration or None
        How often the names were right that those steps gave there.

    Examples
    --------
    >>> from tubule import refine
    >>> labels = np.zeros((40, 40), int)
    >>> labels[4:36, 18:23], labels[8:11, 23:38] = 1, 2
    >>> named = refine(labels > 0, Atlas.learn([labels]))
    >>> int(named.array[30, 20]), int(named.array[9, 35])
    (1, 2)
    """

    classes: np.ndarray
    solid: np.ndarray
    names: dict[int, str]
    case_count: int
    largest: float
    has_spacing: bool
    has_orientation: bool
    anatomy: Anatomy
    namer: Namer
    calibration: Calibration
    chosen: Steps | None = None
    model_calibration: Calibration | None = None

    @classmethod
    @one_blas_thread
    def learn(
        cls,
        volumes: Iterable[Labels],
        *,
        predictions: Iterable[Labels | None] | None = None,
        probabilities: Iterable[Probabilities | None] | None = None,
        effort: float = 1.0,
        seed: int = 0,
        progress: Progress = silent,
    ) -> "Atlas":
        """Learn from label maps that show whole cases of one anatomy.

        Parameters
        ----------
        volumes : iterable of Volume or array
            All 2D or all 3D. An array is measured in pixels, and its axes are taken as they are.
            A class named "unnamed" is part of the tree, but is not learned.
        predictions, probabilities : iterable, optional
            A model's labels and probabilities for the same cases, in their order; None where there are none.
            From them the atlas learns which stretches are false, and how far to trust the model's names.
        effort : float
            How long to learn, against the usual time. More pays with hundreds of cases.
        seed : int
        progress : callable, optional
            Opens each stage, given its name and size, and yields the function that counts a step.

        Returns
        -------
        Atlas
        """
        if not 0 < effort < np.inf:
            raise InputError(f"effort is {effort}, but must be above 0.")
        truths = checked([as_volume(labels) for labels in volumes])
        made = predicted(truths, predictions, probabilities)
        values, names = class_values(truths, [case.labels for case in made])
        solid = solid_values(truths)
        classes = np.setdiff1d(values, solid)
        largest = max(map(foreground_volume, truths))
        made = [case for case in made if not is_flooded(case.labels, case.probabilities, largest)]
        with progress("Tracing", len(truths) + len(made)) as advance:
            facts, examples = true_examples(truths, classes, solid, advance)
            examples += predicted_examples(made, classes, solid, advance)
        sides = side_pairs({row: names.get(value, "") for row, value in enumerate(classes.tolist(), 1)})
        anatomy = Anatomy.of(facts, sides)
        placed = truths[0].grid.has_spacing, all(truth.grid.has_orientation for truth in truths)
        return cls(
            classes,
            solid,
            names,
            len(facts),
            largest,
            *placed,
            anatomy,
            *teach(examples, anatomy, effort, seed, progress),
        )

    @one_blas_thread
    def validated(
        self,
        truths: Iterable[Labels],
        predictions: Iterable[Labels],
        probabilities: Iterable[Probabilities | None] | None = None,
    ) -> "Atlas":
        """Return this atlas with only the steps that help on these cases, which it must not have learned from."""
        from tubule.refining.tuning import calibrate, choose_steps

        made = predicted([as_volume(labels) for labels in truths], predictions, probabilities)
        made = [case for case in made if not is_flooded(case.labels, case.probabilities, self.largest)]
        refiners = [
            Refiner(case.prepared(self.classes, self.solid), self.anatomy, self.namer) for case in made
        ]
        steps = choose_steps(refiners, [case.truth.foreground for case in made], self.case_count)
        true_labels = [case.true_labels(self.classes, self.solid) for case in made]
        return replace(
            self, chosen=steps, model_calibration=calibrate(refiners, true_labels, steps, self.calibration)
        )

    @property
    def steps(self) -> tuple[str, ...]:
        """The names of the steps that refining takes."""
        return (self.chosen or Steps()).kept

    @property
    def unnamed(self) -> int:
        """The value that naming gives to the parts of a mask that fit no class."""
        return int(max([*self.classes, *self.solid])) + 1

    @property
    def ndim(self) -> int:
        """2 or 3."""
        return self.anatomy.spreads.shape[1]

    def facts(self) -> list[ClassFacts]:
        """Return what is known of each vessel class."""
        anatomy, values = self.anatomy, np.r_[0, self.classes]
        return [
            ClassFacts(
                int(values[row]),
                anatomy.presence[row],
                anatomy.mean_pieces[row],
                values[anatomy.contacts[row] >= 0.5].tolist(),
            )
            for row in range(1, len(values))
        ]

    def save(self, path: str | PathLike[str]) -> None:
        """Write one .npz file of plain arrays, whole or not at all."""
        from tubule.refining.storage import write

        write(path, self)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Atlas":
        """Read what `save` wrote, or an atlas that comes with Tubule by its name. Nothing is unpickled."""
        from tubule.refining.storage import atlas_path, read

        return cls(**read(atlas_path(path)))
