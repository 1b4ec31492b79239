"""`tubule ablate`."""

from pathlib import Path
from typing import Any

import click

from tubule.ablation.arms import ARMS, DEFAULTS, LOSS_TITLES, PAPER_TABLE
from tubule.cli import options, run, training_options
from tubule.cli.terminal import print_table, printable, progress

_AS_IN_RUN = ("quick", "medium", "patch", "epochs", "steps", "seed", "mirror", "mirror_axis", "configuration")


def _words(_context: click.Context, _option: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    return [word for text in lists for word in text.replace(",", " ").split()]


@click.command(params=[option for option in run.command.params if option.name in _AS_IN_RUN])
@click.argument("dataset", required=False, type=click.Path(path_type=Path))
@options.out("A new folder, or an ablation to continue.", required=True)
@click.option(
    "--loss",
    "losses",
    multiple=True,
    type=click.Choice(list(LOSS_TITLES)),
    help="A loss to train the four arms with; repeat it for more.  [default: skeleton-recall]",
)
@click.option(
    "--arms",
    multiple=True,
    metavar="ARM,...",
    callback=_words,
    help=f"Among {', '.join(ARMS)}.  [default: {','.join([*PAPER_TABLE, DEFAULTS])}]",
)
@click.option("--add", multiple=True, metavar="ARM,...", callback=_words, help="Arms to train beside those.")
@click.option(
    "--refine/--no-refine",
    default=None,
    help="Also score each network with nnU-Net's post-processing, and refined.  [default: refine]",
)
@click.option(
    "--seeds", type=click.IntRange(1, 1000), default=3, show_default=True, help="Trainings of each arm."
)
@click.option(
    "--plan", "plan_only", is_flag=True, help="Print the plan, preprocess, write slurm.sh, and stop."
)
@click.option(
    "--job",
    "only",
    multiple=True,
    metavar="ARM:SEED",
    help="Do only this job, or without a seed all of an arm's. May be repeated.",
)
@click.option(
    "--collect", "collect_only", is_flag=True, help="Only gather what has finished. Needs no DATASET."
)
@training_options.overwrite
@training_options.source
@training_options.channels
@training_options.hardware
@options.as_json
def command(out: Path, collect_only: bool, as_json: bool, **values: Any) -> None:
    """Find out what FDPS, MPC-Skel and Tubule's own additions give on your data.

    Trains plain nnU-Net, a skeleton loss with neither, either and both of the paper's parts, and Tubule's
    defaults, on one split and with several seeds. Each is scored alone, with nnU-Net's post-processing, and
    refined. OUT gets the scores and their differences with 95% intervals, as ablation.json, .csv, .md, .tex
    and report.html. Repeat the command to continue it, or to add arms or seeds.

    \b
    Examples:
      tubule ablate vessels -o out --quick
      tubule ablate vessels -o out --quick --arms plain,baseline,paper,defaults
      tubule ablate vessels -o out --loss cal --add paper --seeds 5 --plan
      sbatch out/slurm.sh
      tubule ablate -o out --collect
    """
    from tubule.ablation.text_tables import TextTable, findings, tables
    from tubule.io import json_text
    from tubule.jobs.ablate import ablate, collect

    def show(table: TextTable) -> None:
        click.echo(table.title)
        print_table(table.header, table.rows, text_columns=table.text_columns)
        click.echo(printable(table.note) + "\n")

    if collect_only and (values["plan_only"] or values["only"]):
        raise click.UsageError("--collect does no job, so it cannot go with --plan or --job.")
    if not collect_only and values["dataset"] is None:
        raise click.UsageError("Missing argument 'DATASET'.")
    if collect_only:
        ablation = collect(out, overwrite=values["overwrite"])
    else:
        ablation = ablate(out=out, progress=progress, **values)
    if as_json:
        click.echo(json_text(ablation.results))
    elif values["plan_only"] and ablation.plan:
        show(ablation.plan)
    else:
        for table in tables(ablation.results):
            show(table)
        click.echo(printable("\n".join(findings(ablation.results))))
    if values["plan_only"]:
        click.echo(printable(f"Repeat without --plan to train here, or submit {out / 'slurm.sh'}."), err=True)
    else:
        click.echo(
            printable(f"Wrote {out / 'ablation'}.json, .csv, .md, .tex and {ablation.report}."), err=True
        )
    if ablation.failures:
        raise click.ClickException(printable("\n".join(ablation.failures)))
