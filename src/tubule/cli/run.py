"""`tubule run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tubule.cli import options, training_options
from tubule.cli.terminal import printable, progress

if TYPE_CHECKING:
    from tubule.jobs.run import Run


@click.command()
@training_options.dataset
@options.out("A new folder, or a run to continue.", required=True)
@training_options.settings
@training_options.pretrained
@training_options.refine
@training_options.source
@training_options.channels
@training_options.hardware
@training_options.gpus
@training_options.overwrite
@options.as_json
def command(out: Path, as_json: bool, **values: Any) -> None:
    """Check, split, plan, skeletonise, train, predict, refine and score.

    DATASET is an nnU-Net raw folder, or holds images/ and labels/ whose files pair by name. OUT gets the
    model, the predictions for the test cases, scores.json and report.html. If the run is stopped, repeat the
    command and it goes on.

    \b
    Examples:
      tubule run vessels -o out --quick
      tubule run stacks -o out --spacing 0.005,0.001,0.001 --groups groups.csv
      tubule run Dataset001_Aorta -o out --loss cal --skeleton reference
    """
    from tubule.jobs.run import run

    print_result(run(out=out, progress=progress, **values), as_json)


def print_result(result: "Run", as_json: bool) -> None:
    """Print a run's closing table, and say where the rest is."""
    from tubule.cli.score_tables import print_scores
    from tubule.io import json_text

    if as_json:
        click.echo(json_text(result.scores.to_json()))
    else:
        print_scores(result.scores)
    click.echo(printable(f"Wrote {result.out / 'scores.json'} and {result.report}."), err=True)
    if result.warning:  # Once more, since a long table has pushed it off the screen.
        click.echo(printable(f"Warning: {result.warning}"), err=True)
