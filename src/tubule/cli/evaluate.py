"""`tubule evaluate`."""

from pathlib import Path
from typing import Any

import click

from tubule.cli import inputs, options

_PATH = click.Path(exists=True, path_type=Path)
_MM = click.FloatRange(min=0)
_RULES = ("metrics", "surface", "tolerance", "penalty", "largest_component", "axis_order", "binary")


def _split(_context: click.Context, _option: click.Parameter, lists: tuple[str, ...]) -> list[str] | None:
    return " ".join(lists).lower().replace(",", " ").split() if lists else None


@click.command()
@click.argument("truth", type=_PATH)
@click.argument("predictions", metavar="PREDICTION...", type=_PATH, nargs=-1, required=True)
@options.out("A folder for report.html, JSON, CSV and Slicer points; or one .json or .csv file.")
@options.overwrite
@options.as_json
@click.option(
    "--protocol",
    metavar="NAME",
    help="A challenge's rules: paper, topcow, aortaseg24, atm22, atm26_track1 or atm26_track2.",
)
@click.option(
    "--metrics",
    multiple=True,
    metavar="NAME,...",
    callback=_split,
    help="Scores in place of dice, cldice, hd95 and betti0_error. Also: precision, sensitivity, hd, assd, "
    "nsd, betti1_error, betti2_error, tree_length_detected, branches_detected.",
)
@click.option(
    "--surface",
    metavar="NAME",
    help="Convention for distances: monai, medpy, topcow or surface_distance.  [default: monai]",
)
@click.option("--tolerance", type=_MM, metavar="MM", help="Add NSD at this tolerance.")
@click.option(
    "--penalty",
    type=_MM,
    metavar="MM",
    help="Distance of a class that one map lacks.  [default: the volume's diagonal]",
)
@click.option("--binary", is_flag=True, help="Score all foreground as one class.")
@options.classes
@click.option(
    "--only-predicted",
    is_flag=True,
    help="Score only the cases that every method has a prediction for.  [default: the others are misses]",
)
@click.option(
    "--pool", is_flag=True, help="Score the folders together, as the folds of one cross-validation."
)
@click.option(
    "--ignore",
    type=click.IntRange(min=0),
    metavar="VALUE",
    help="The truth's value for unlabelled voxels; 0 for none.  [default: from dataset.json]",
)
@click.option(
    "--largest-component/--all-components",
    default=None,
    help="Score only the prediction's largest component.  [default: as the protocol says]",
)
@click.option(
    "--axis-order",
    metavar="lps|xyz|zyx",
    help="Thin files in this order.  [default: lps, or as the protocol says]",
)
@click.option(
    "--findings/--no-findings",
    default=None,
    help="Locate breaks, bridges, missed branches, wrong classes and specks.  [default: with an output folder]",
)
@click.option(
    "--min-length",
    type=_MM,
    metavar="MM",
    help="Leave out shorter branches, wrong stretches and specks.  [default: 3 voxels, but all specks]",
)
@click.option("--skeletons", type=_PATH, help="The truths' centrelines, as ATM26 supplies them.")
@click.option("--branches", type=_PATH, help="The truths' maps of branch ids.")
@click.option("--edges", type=_PATH, help="The truths' parent and child branches, as (2, E) .npy files.")
@click.option("--boxes", type=_PATH, help="TopCoW's .txt regions to crop to.")
@inputs.reading
@inputs.structures
@options.cohort
def command(
    truth: Path, predictions: tuple[Path, ...], out: Path | None, as_json: bool, **given: Any
) -> None:
    """Score predictions against the truth: two files, or two folders whose files pair by name.

    With several predictions, rank them. A missing or unreadable prediction is scored as a miss. An nnU-Net
    model's folder stands for the validation cases of its folds, pooled.

    \b
    Examples:
      tubule evaluate labels predictions -o scores
      tubule evaluate truth.nii.gz prediction.nrrd --protocol topcow --json
      tubule evaluate labels model_a model_b --metrics dice,assd
      tubule evaluate labelsTr nnUNetTrainer__nnUNetPlans__3d_fullres
    """
    from tubule.cli.score_tables import print_scores
    from tubule.cli.terminal import printable, progress
    from tubule.errors import InputError
    from tubule.io import json_text
    from tubule.jobs.evaluate import evaluate_files
    from tubule.jobs.evaluate.files import REPORT, is_folder
    from tubule.metrics import choose_protocol

    protocol = choose_protocol(given.pop("protocol"), **options.take(given, *_RULES))
    reading = inputs.take_reading(given)
    evaluation = evaluate_files(
        truth, predictions, out, protocol=protocol, reading=reading, progress=progress, **given
    )
    if as_json:
        click.echo(json_text(evaluation.to_json()))
    else:
        print_scores(evaluation)
    if out and is_folder(out):
        click.echo(printable(f"Wrote {out / REPORT}."), err=True)
    if evaluation.errors:
        raise InputError("\n".join(evaluation.errors))
