"""`tubule train`."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from tubule.cli import options, training_options
from tubule.cli.terminal import printable, progress


@click.command()
@training_options.dataset
@options.out("Prepare the data and train here, as `run` does.")
@click.option(
    "-f",
    "--fold",
    "folds",
    default="0",
    show_default=True,
    metavar="N,...|each|all",
    help="Folds by number; each for every fold in turn; all for one model on all their cases.",
)
@training_options.settings
@training_options.pretrained
@training_options.refine
@training_options.project
@training_options.source
@training_options.channels
@training_options.hardware
@training_options.gpus
@training_options.overwrite
def command(**values: Any) -> None:
    """Train a model and learn its atlas, and print its folder.

    Without -o, DATASET is a preprocessed nnU-Net project, by folder, name or number: its data and splits are
    reused, and the model goes to nnUNet_results. With -o, this is `tubule run` up to the end of training.
    Either way, repeating the command continues it. Several folds end with one table of their validation cases.

    \b
    Examples:
      tubule train 501 -c 3d_fullres --fold each
      tubule train vessels -o out --quick
      tubule train vessels -o tuned --quick --pretrained out
    """
    from tubule.cli.score_tables import print_scores
    from tubule.jobs.train import train

    model = train(progress=progress, **values)
    if model.cross_validation:
        with redirect_stdout(sys.stderr):  # Scripts take the model's folder from standard output.
            print_scores(model.cross_validation)
        click.echo(printable(f"Wrote {model.report}, with its tables beside it."), err=True)
    click.echo(printable(str(model.folder)))
