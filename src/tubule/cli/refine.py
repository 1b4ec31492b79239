"""`tubule refine`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from tubule.cli import inputs, options

_COLUMNS = {
    "named": ("unnamed",),
    "renamed": ("wrong_class",),
    "removed": ("false_branch", "speck"),
    "joined": ("break",),
    "added": ("missed_branch",),
}


@click.command()
@click.argument("source", metavar="INPUT", type=click.Path(exists=True, path_type=Path))
@options.out("A label file, or a folder in which the files keep their names.", required=True)
@click.option(
    "--atlas",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The file that `tubule atlas` wrote, or a model's fold_0/atlas.npz.",
)
@click.option(
    "--bare/--named",
    default=None,
    help="Name the input from nothing, or start from its classes.  [default: bare if it is a binary mask]",
)
@click.option(
    "--probabilities/--no-probabilities",
    default=True,
    help="Use the probabilities that lie beside a label file, if any do.",
)
@options.overwrite
@options.as_json
@inputs.reading
@options.cohort
def command(source: Path, out: Path, as_json: bool, **given: Any) -> None:
    """Name and clean predictions, or name bare masks, from the whole tree.

    Beside each output, CASE.changes.json lists every change and the places to check.

    \b
    Examples:
      tubule refine predictions -o refined --atlas atlas.npz
      tubule refine mask.nii.gz -o named.nii.gz --atlas atlas.npz
    """
    from tubule import io
    from tubule.cli.terminal import print_table, progress
    from tubule.errors import InputError
    from tubule.jobs.refine import refine_files

    result = refine_files(source, out, reading=inputs.take_reading(given), progress=progress, **given)
    if as_json:
        click.echo(io.json_text(result.to_json()))
    elif result.cases:
        rows = []
        for name, case in result.cases.items():
            kinds = Counter(change["kind"] for change in case["changes"])
            counts = (sum(kinds[kind] for kind in column) for column in _COLUMNS.values())
            rows.append([name, *counts, len(case["doubts"]), "yes" if case["probabilities"] else "no"])
        print_table(["case", *_COLUMNS, "places to check", "probabilities"], rows)
    if result.errors:
        raise InputError("\n".join(result.errors.values()))
