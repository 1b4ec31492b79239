"""`tubule predict`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from tubule.cli import allocator, options, training_options
from tubule.cli.terminal import printable, progress
from tubule.jobs.predict import predict
from tubule.jobs.predict.predictor import CHECKPOINTS


def _folds(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int | str]:
    words = (text or "").replace(",", " ").split()
    if not all(word.isdecimal() or word == "all" for word in words):
        raise click.BadParameter(f"{text!r} must be folds with commas between, such as 0,2.")
    return [word if word == "all" else int(word) for word in words]


@click.command()
@click.argument(
    "models",
    metavar="MODEL...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@click.argument("images", type=click.Path(exists=True, path_type=Path))
@options.out("A folder; for one case also a file.", required=True)
@click.option(
    "--folds",
    metavar="K,...",
    callback=_folds,
    help="The folds to average.  [default: the finished numbered ones]",
)
@click.option("--checkpoint", type=click.Choice(CHECKPOINTS), default="final", show_default=True)
@click.option("--refine/--no-refine", default=True, help="Apply the model's atlas.  [default: if it has one]")
@click.option(
    "--postprocess",
    is_flag=True,
    help="Apply a stock model's own post-processing, which can hide an occlusion.",
)
@click.option(
    "--orientation",
    metavar="CODES",
    help="How the training files were stored, such as LPS.  [default: as the model's files tell]",
)
@click.option(
    "--probabilities", is_flag=True, help="Also write the probabilities, which tubule refine reads."
)
@click.option("--dicom-seg", is_flag=True, help="Write the labels of DICOM scans as CASE.dcm, a DICOM-SEG.")
@click.option(
    "--step",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.5,
    show_default=True,
    help="The distance between tiles, as a share of their side.",
)
@click.option("--exact", is_flag=True, help="Run every tile in float32, which is several times slower.")
@click.option("--force", is_flag=True, help="Predict scans whose spacing or intensities are not the model's.")
@click.option("--overwrite", is_flag=True, help="Predict finished cases again, and replace other files.")
@options.spacing
@training_options.hardware
@options.scheduler
def command(models: tuple[Path, ...], images: Path, out: Path, **values: Any) -> None:
    """Segment images with a model, or an ensemble of several, and print the label files.

    MODEL is the OUT of a run, or any nnU-Net v2 model's folder. IMAGES is a file, a DICOM series, or a
    folder of either. Labels are written on each image's own grid. Finished cases are skipped.

    \b
    Examples:
      tubule predict out new_scans -o labels
      tubule predict out scan.nrrd -o vessels.nii.gz
    """
    allocator.reuse_freed_memory()
    hardware = training_options.as_hardware(options.take(values, "device", "threads"))
    made = predict(models, images, out, hardware=hardware, progress=partial(progress, say_end=True), **values)
    for path in made.files.values():
        click.echo(printable(str(path)))
    if made.skipped:
        click.echo(
            f"Skipped {len(made.skipped)} finished case(s). --overwrite predicts them again.", err=True
        )
    made.require_all()
