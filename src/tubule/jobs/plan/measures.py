"""Measure the shapes of a data set's cases, with their axes brought into one order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tubule.dataset import Dataset
from tubule.errors import InputError
from tubule.execution.workers import Workers
from tubule.geometry.axes import AxisOrder
from tubule.planning import CaseShape, DatasetShape, measure_shape


@dataclass(frozen=True)
class Measures:
    """The shapes of some cases, along the axes of `frame`.

    Attributes
    ----------
    usual : AxisOrder
        How most of the files are stored.
    turned : tuple of str
        The cases that are stored otherwise.
    classes : int
        The number of foreground classes seen.
    """

    cases: tuple[str, ...]
    shape: DatasetShape
    frame: AxisOrder
    usual: AxisOrder
    turned: tuple[str, ...]
    in_pixels: bool
    classes: int

    @property
    def ndim(self) -> int:
        """2 or 3."""
        return len(self.shape.context_length)


@dataclass(frozen=True)
class _Measured:
    shape: CaseShape
    frame: AxisOrder
    has_spacing: bool
    classes: list[int]


def measure_cases(
    dataset: Dataset,
    cases: Sequence[str],
    workers: Workers,
    *,
    frames: tuple[AxisOrder, AxisOrder] | None = None,
    on_image_grid: bool = False,
) -> Measures:
    """Measure the cases along the axes in which most are stored, unless `frames` gives `(usual, frame)`."""

    def measure(names: Sequence[str], frames: tuple[AxisOrder, AxisOrder] | None) -> dict[str, _Measured]:
        return workers.map_all("Measuring", partial(_measure, dataset, frames, on_image_grid), names)

    found = measure(cases, frames)
    examples = {len(case.shape.shape): name for name, case in found.items()}
    if len(examples) > 1:
        flat, solid = (dataset.cases[examples[ndim]].labels for ndim in (2, 3))
        raise InputError(f"{flat} is 2D and {solid} is 3D. A data set must be one or the other.")
    if not any(case.classes for case in found.values()):
        raise InputError(
            f"{dataset.root}: the label maps have no foreground, so there is no shape to measure."
        )
    usual, frame = frames or (AxisOrder.most_common(case.frame for case in found.values()),) * 2
    turned = tuple(name for name, case in found.items() if case.frame.assuming(usual.orientation) != usual)
    if turned and frames is None:
        found |= measure(turned, (usual, frame))
    seen = {value for case in found.values() for value in case.classes}
    return Measures(
        tuple(cases),
        DatasetShape([case.shape for case in found.values()]),
        frame,
        usual,
        turned,
        in_pixels=not any(case.has_spacing for case in found.values()),
        classes=len(seen),
    )


def _measure(
    dataset: Dataset, frames: tuple[AxisOrder, AxisOrder] | None, on_image_grid: bool, name: str
) -> _Measured:
    volume = dataset.read(name)[1] if on_image_grid else dataset.read_labels(name)
    stored = AxisOrder.of(volume.grid)
    if frames is not None:
        usual, frame = frames
        volume = stored.assuming(usual.orientation).towards(frame, len(volume.grid.shape)).apply(volume)
    foreground = volume.foreground.without(dataset.ignore)
    shape = measure_shape(foreground, spacing=volume.spacing)
    return _Measured(shape, stored, volume.grid.has_spacing, foreground.classes.tolist())
