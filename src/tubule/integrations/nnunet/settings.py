"""Tubule's block in a plans configuration: how to train, and what prediction must know about the data."""

from dataclasses import asdict, dataclass
from typing import Any

from tubule.errors import InputError, check_choice, check_format
from tubule.integrations.nnunet.records import FORMAT
from tubule.planning import RULES

LOSSES = ("skeleton-recall", "cbdice", "cal", "cldice", "dice-ce")
SKELETONS = ("mpc", "paper", "paper-airway", "lee", "reference")
KEY = "tubule"
AS_PUBLISHED: dict[str, Any] = {"focus": False}
"""The settings that switch off what Tubule adds to the paper's training."""


@dataclass(frozen=True)
class QuickSize:
    """The fixed amount of work of a quick run, so that its result does not depend on the machine's speed."""

    voxels: int
    halvings: int
    features: int
    batch: int
    epochs: int
    steps: int


QUICK = {
    2: QuickSize(voxels=256**2, halvings=5, features=8, batch=4, epochs=20, steps=150),
    3: QuickSize(voxels=40**3, halvings=3, features=16, batch=3, epochs=20, steps=100),
}
_STOCK_EPOCHS, _STOCK_STEPS = 1000, 250


@dataclass(frozen=True)
class Settings:
    """How one configuration trains.

    Attributes
    ----------
    epochs, steps : int or None
        Epochs, and steps in each. None means nnU-Net's 1000 and 250, or those of `QUICK`.
    quick : bool
        A small network, patch and schedule, with the Muon optimiser and light augmentation.
    focus : bool
        In a quick run, draw patches by class and at hard background, and add the loss of the merged classes.
    mirror : str or None
        "auto" to pair classes by their names, pairs such as "L-ICA:R-ICA,5:7", or "unpaired" to swap none.
        None turns mirroring off.
    mirror_axis : int or None
        The array axis from left to right, for files whose header does not tell.
    patch : tuple of int or None
        The patch that the rule starts from, in voxels along the axes as a plan prints them.
    pretrained : str or None
        The absolute path of a checkpoint whose weights, but for the output layers, each fold starts from.
    """

    rule: str = "fdps"
    loss: str = "skeleton-recall"
    skeleton: str = "mpc"
    epochs: int | None = None
    steps: int | None = None
    seed: int = 0
    quick: bool = False
    mirror: str | None = None
    mirror_axis: int | None = None
    pretrained: str | None = None
    focus: bool = True
    patch: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, RULES)
        check_choice("loss", self.loss, LOSSES)
        check_choice("skeleton", self.skeleton, SKELETONS)
        for name, least in (("epochs", 1), ("steps", 1), ("seed", 0)):
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"{name} is {value}, but must be at least {least}.")
        if self.patch is not None:
            if len(self.patch) not in (2, 3) or not all(
                side % 1 == 0 and 4 <= side <= 4096 for side in self.patch
            ):
                raise InputError(f"patch is {self.patch}, but must be 2 or 3 whole numbers from 4 to 4096.")
            object.__setattr__(self, "patch", tuple(map(int, self.patch)))  # JSON gives a list.
        if self.mirror_axis is not None and self.mirror is None:
            raise InputError("--mirror-axis has no effect without --mirror.")

    def schedule(self, ndim: int) -> tuple[int, int]:
        """Return the epochs and steps, with the defaults for those left open."""
        size = QUICK[ndim]
        epochs, steps = (size.epochs, size.steps) if self.quick else (_STOCK_EPOCHS, _STOCK_STEPS)
        return self.epochs or epochs, self.steps or steps


@dataclass(frozen=True)
class Mirror:
    """The left-right axis of the patch, and the pairs of the network's classes that a flip swaps."""

    axis: int
    pairs: tuple[tuple[int, int], ...]

    def swapped(self, count: int) -> list[int]:
        """Return what each of the first `count` classes becomes in a mirror."""
        partners = {a: b for pair in self.pairs for a, b in (pair, pair[::-1])}
        return [partners.get(value, value) for value in range(count)]


@dataclass(frozen=True)
class ModelNotes:
    """All that Tubule keeps in a configuration. nnU-Net copies it into the model's folder and checkpoints.

    Attributes
    ----------
    orientation : str or None
        The axis codes of most training files, such as "LPS".
    in_pixels : bool
        Whether the training files had no spacing.
    classes : dict or None
        `Classes.to_json()`, where the network's classes stand for other values of the user's.
    """

    settings: Settings = Settings()
    mirror: Mirror | None = None
    orientation: str | None = None
    in_pixels: bool = False
    classes: dict[str, Any] | None = None

    @classmethod
    def of(cls, configuration: dict[str, Any]) -> "ModelNotes":
        """Read the block of a resolved configuration. One that Tubule did not plan has the defaults."""
        if KEY not in configuration:
            return cls()
        stored = dict(check_format(configuration[KEY], FORMAT, "this plans configuration"))
        del stored["format_version"]
        if mirror := stored["mirror"]:
            stored["mirror"] = Mirror(mirror["axis"], tuple((a, b) for a, b in mirror["pairs"]))
        return cls(Settings(**AS_PUBLISHED | stored.pop("settings")), **stored)

    def to_json(self) -> dict[str, Any]:
        """Return what `of` reads."""
        return {"format_version": FORMAT, **asdict(self)}
