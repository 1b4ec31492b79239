"""What is compared with what."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from tubule.errors import check_choice
from tubule.planning import RULES

LOSS_TITLES = {"skeleton-recall": "Skeleton Recall", "cbdice": "cbDice", "cal": "CAL", "cldice": "clDice"}

_VARIANTS = {  # The title, the patch rule and the skeleton.
    "fdps": ("FDPS", "fdps", "reference"),
    "mpc": ("MPC-Skel", "unchanged", "mpc"),
    "both": ("FDPS + MPC-Skel", "fdps", "mpc"),
    "paper": ("both as published", "paper", "paper"),
    "paper-airway": ("both as published for airways", "paper", "paper-airway"),
    "control": ("enlarged patch", "control", "reference"),
    "context": ("context length + MPC-Skel", "context", "mpc"),
}
DEFAULTS = "defaults"
"""The arm that trains as `tubule run` does."""
PAPER_TABLE = ("plain", "baseline", "fdps", "mpc", "both")
"""Plain nnU-Net, and the paper's four arms."""
ARMS = ("plain", "baseline", *_VARIANTS, DEFAULTS, *(f"{DEFAULTS}-{rule}" for rule in RULES))
"""All that can be asked for."""


@dataclass(frozen=True)
class Arm:
    """One way to train.

    Attributes
    ----------
    baseline : str or None
        The arm that it is compared with; None for a baseline.
    additions : bool
        Whether it trains with what Tubule adds to the published methods.
    """

    name: str
    title: str
    loss: str
    rule: str
    skeleton: str
    baseline: str | None
    additions: bool = False

    @classmethod
    def of(cls, name: str, stored: Mapping[str, Any]) -> "Arm":
        """Read an entry of the `arms` in ablation.json."""
        return cls(name, **{field.name: stored[field.name] for field in fields(cls) if field.name in stored})


def choose_arms(
    losses: Sequence[str] = (), wanted: Collection[str] = PAPER_TABLE, defaults: Sequence[str] = ()
) -> list[Arm]:
    """Return the `wanted` among `ARMS`: the paper's once for each loss, and the others once.

    `defaults` are the loss, the patch rule and the skeleton of `tubule run`.

    Examples
    --------
    >>> arms = choose_arms(["cal"], ["baseline", "paper", "defaults-context"], ("cal", "fdps", "mpc"))
    >>> [(arm.name, arm.rule, arm.baseline) for arm in arms]
    [('cal', 'unchanged', None), ('cal_paper', 'paper', 'cal'), ('defaults-context', 'context', 'defaults')]
    """
    for word in wanted:
        check_choice("an arm", word, ARMS)
    losses = list(dict.fromkeys(losses or ["skeleton-recall"]))
    arms = [("plain", Arm("plain", "Plain nnU-Net", "dice-ce", "unchanged", "reference", losses[0]))]
    for loss in losses:
        check_choice("loss", loss, LOSS_TITLES)
        arms.append(("baseline", Arm(loss, LOSS_TITLES[loss], loss, "unchanged", "reference", None)))
        arms += [
            (word, Arm(f"{loss}_{word}", f"{LOSS_TITLES[loss]} + {title}", loss, rule, skeleton, loss))
            for word, (title, rule, skeleton) in _VARIANTS.items()
        ]
    if defaults:
        loss, usual, skeleton = defaults
        arms.append((DEFAULTS, Arm(DEFAULTS, "Tubule's defaults", loss, usual, skeleton, losses[0], True)))
        for rule in RULES:
            word = f"{DEFAULTS}-{rule}"
            title = f"Tubule's defaults with the rule {rule}"
            arms.append((word, Arm(word, title, loss, rule, skeleton, DEFAULTS, True)))
    return [arm for word, arm in arms if word in wanted]
