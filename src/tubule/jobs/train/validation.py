"""Score a fold on its whole validation cases, and say so if it has learned nothing."""

import logging

from tubule.integrations.nnunet.folds import FoldFolder
from tubule.integrations.nnunet.project import Project
from tubule.integrations.nnunet.records import read_record
from tubule.integrations.nnunet.summary import class_scores, read_summary, write_summary
from tubule.io import write_labels
from tubule.jobs.train.examples import Examples
from tubule.wording import number

_LEAST_DICE = 0.1
"""Below this mean, a result is of no use for anything."""
_FAR_OFF = 5
"""A prediction with so many times more or fewer voxels than the truth has not found the vessels."""

log = logging.getLogger("tubule")


def validate(examples: Examples, project: Project) -> None:
    """Fill the fold's `validation` folder as nnU-Net would, unless that is done."""
    fold, material = examples.fold, examples.material
    if fold.summary.exists():
        return
    labels = project.description()["labels"]
    cases = examples.split["validation"]
    scores = {}
    classes = range(1, project.network_ends()[1])
    with examples.progress("Validating", len(cases)) as advance:
        for case in cases:
            example = examples.read(case)
            path = fold.validation / (case + material.ending)
            assert example.labels is not None
            truth, prediction = map(material.staged, (example.truth, example.labels))
            write_labels(path, prediction.foreground, like=prediction.grid)
            scores[path.name] = class_scores(
                truth.foreground, prediction.foreground, classes, labels.get("ignore")
            )
            advance()
    write_summary(fold.summary, scores)
    log.info(f"Mean Dice of the whole validation cases: {number(read_summary(fold.summary)['Dice'])}.")


def learned_nothing(fold: FoldFolder, test_dice: float | None = None) -> str | None:
    """Log and return a warning if the mean Dice, by default of the validation cases, is next to zero."""
    summary, record = read_summary(fold.summary), read_record(fold.record)
    dice, cases = (summary["Dice"], "validation") if test_dice is None else (test_dice, "test")
    if not dice < _LEAST_DICE:
        return None
    epochs = len(record["curves"]["train_loss"])
    longer = f"Train longer in a new folder, such as with --epochs {4 * epochs}"
    if record["settings"]["quick"]:
        longer += ", or with --medium"
    look = "Also make sure, in a viewer, that the labels lie on vessels that the images show."
    if summary["Dice"] >= _LEAST_DICE:
        advice = (
            f"Its validation cases reach {number(summary['Dice'])}, so the test cases probably differ from the "
            "training cases, in their intensities, spacing or class values. `tubule check` compares them."
        )
    elif summary["n_pred"] * _FAR_OFF < summary["n_ref"]:
        advice = f"It marks next to no voxel as vessel. {longer}. {look}"
    elif summary["n_pred"] > _FAR_OFF * summary["n_ref"]:
        advice = f"It marks far too much as vessel. {longer}. {look}"
    else:
        advice = f"It marks about as much as the labels do, but in other places or classes. {longer}. {look}"
    warning = (
        f"The model of fold {fold.fold} has learned nothing of use: the mean Dice of its {cases} cases is "
        f"{number(dice)}. {advice}"
    )
    log.warning(warning)
    return warning
