"""Checks on the model that a training starts from, and on the cases that it already knows."""

import logging
from collections.abc import Collection
from pathlib import Path

from tubule.integrations.nnunet.project import Project
from tubule.integrations.nnunet.settings import ModelNotes
from tubule.jobs.train.seen import Recogniser
from tubule.wording import some_of

UNKNOWN_CASES = (
    "The pretrained model has no record of all that it was trained on. If that includes cases that are scored "
    "here, their scores are too good."
)
ALL_KNOWN = (
    "The pretrained model was trained on every test case, so these scores are too good, and say nothing about "
    "new scans. Give --test with other cases, in a new folder."
)

log = logging.getLogger("tubule")


def pretrained_checkpoint(project: Project, name: str) -> str | None:
    """Return the checkpoint that a configuration starts from, if any."""
    return ModelNotes.of(project.configuration(name)).settings.pretrained


def check_pretrained(project: Project, name: str, held_out: Collection[str], recogniser: Recogniser) -> None:
    """Refuse a pretrained network that does not fit a configuration, and warn if it knows `held_out` cases."""
    if (checkpoint := pretrained_checkpoint(project, name)) is None:
        return
    from tubule.integrations.nnunet.pretrained import check_fit

    configuration = project.configuration(name)
    channels, outputs = project.network_ends()
    coarse_classes = outputs - 1 if configuration.get("previous_stage") else 0
    check_fit(Path(checkpoint), configuration["architecture"], channels + coarse_classes)
    log.info(f"Training starts from the weights in {checkpoint}.")
    seen = recogniser.by_checkpoint(checkpoint)
    if known := recogniser.among(held_out, seen):
        log.warning(
            f"{checkpoint} was trained on {some_of(known)}, which this training holds out. Their scores would "
            "be too good. Split the cases as that model's run did, or start from another model."
        )
    if not seen.is_complete:
        log.warning(UNKNOWN_CASES)


def left_out_text(known: Collection[str]) -> str:
    """Say which cases are not scored, and why."""
    return (
        f"The pretrained model was trained on {some_of(known)}, or on cases of their groups. Their scores would "
        "be too good, so they are left out."
    )
