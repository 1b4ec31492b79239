"""`tubule plan`."""

from typing import Any

import click

from tubule.cli import options, training_options
from tubule.cli.terminal import print_table, printable, progress
from tubule.io import json_text
from tubule.jobs.plan import plan
from tubule.report import Table, plan_tables


@click.command()
@training_options.dataset
@options.out("A folder for plan.json, box_counts.png and report.html.")
@click.option("--dry-run", is_flag=True, help="Leave the project's plans as they are.")
@options.overwrite
@training_options.settings
@training_options.pretrained
@training_options.project
@training_options.source
@options.threads
@options.scheduler
@options.as_json
def command(as_json: bool, **values: Any) -> None:
    """Measure the shapes of the training cases, and choose the patch.

    DATASET is a data set, or a plain folder of label maps. If it belongs to an nnU-Net project, a
    configuration is added to the plans, and the commands that train it are printed.

    \b
    Examples:
      tubule plan labels -o plan
      tubule plan 501 -c 3d_fullres --rule context
    """
    made = plan(progress=progress, **values)
    if as_json:
        click.echo(json_text(made))
        return
    for block in plan_tables(made):
        if isinstance(block, Table):
            click.echo()
            print_table(block.header, block.rows, text_columns=block.text_columns)
            click.echo()
        else:
            click.echo(printable(block.text))
    if commands := made.get("commands"):
        lines = ["", "To train:", *commands["tubule"], "", "Or with stock nnU-Net:", *commands["nnunet"]]
        click.echo(printable("\n".join(lines)))
