"""Tubule's block in a plans configuration: how to train, and what prediction must know about the data."""

from dataclasses import asdict, dataclass
from typing import Any

from tubule.errors import InputError, check_choice, check_format
from tubule.integrations.nnunet import recipes
from tubule.integrations.nnunet.records import FORMAT
from tubule.planning import RULES

LOSSES = ("skeleton-recall", "cbdice", "cal", "cldice", "dice-ce")
SKELETONS = ("mpc", "paper", "paper-airway", "lee", "reference")
KEY = "tubule"
AS_PUBLISHED: dict[str, Any] = {"focus": False}
"""The settings that switch off what Tubule adds to the paper's training."""
_BEFORE_RECORDED: dict[str, Any] = {
    "rule": "fdps",
    "loss": "skeleton-recall",
    "skeleton": "mpc",
    "focus": False,
    "edition": 1,
}
"""What held in the releases that did not yet store these settings."""
_STOCK_EPOCHS, _STOCK_STEPS = 1000, 250


@dataclass(frozen=True)
class Settings:
    """How one configuration trains.

    Attributes
    ----------
    rule, loss, skeleton, seed, quick, medium, mirror, mirror_axis, focus, patch
        As in `tubule.run`.
    epochs, steps : int or None
        None means the number of the run's size.
    pretrained : str or None
        The absolute path of a checkpoint.
    edition : int
        That of the small networks' recipes, which a run keeps when a later release changes them.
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
    medium: bool = False
    edition: int = recipes.EDITION

    @classmethod
    def stored(cls, settings: dict[str, Any]) -> "Settings":
        """Read what any release has stored."""
        return cls(**_BEFORE_RECORDED | settings)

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
        if self.quick and self.medium:
            raise InputError("--quick and --medium are two sizes of a run. Give one of them.")

    @property
    def size(self) -> str | None:
        """The word "quick" or "medium", or None for nnU-Net's full size."""
        if self.medium:
            return "medium"
        return "quick" if self.quick else None

    def recipe(self, ndim: int) -> recipes.Recipe | None:
        """Return how a small network is made and trained, or None for a full-sized one."""
        if self.medium:
            return recipes.MEDIUM[ndim]
        if self.quick:
            return recipes.FIRST_QUICK[ndim] if self.edition == 1 else recipes.QUICK[ndim]
        return None

    def schedule(self, ndim: int) -> tuple[int, int]:
        """Return the epochs and steps, with the defaults for those left open."""
        recipe = self.recipe(ndim)
        epochs, steps = (recipe.epochs, recipe.steps) if recipe else (_STOCK_EPOCHS, _STOCK_STEPS)
        return self.epochs or epochs, self.steps or steps

    def idle_options(self) -> dict[str, str]:
        """Return the settings that have no effect beside the others, each with a sentence that says so."""
        idle = {}
        if not self.size:
            flag = "--focus" if self.focus else "--no-focus"
            idle["focus"] = f"{flag} has no effect: only --quick and --medium runs focus."
        if self.loss == "dice-ce":
            idle["skeleton"] = "--skeleton has no effect on the training: the loss dice-ce uses no skeleton."
        return idle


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
        return cls(Settings.stored(stored.pop("settings")), **stored)

    def to_json(self) -> dict[str, Any]:
        """Return what `of` reads."""
        return {"format_version": FORMAT, **asdict(self)}
