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


def _numbers_by_class(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> dict[str | None, float]:
    numbers: dict[str | None, float] = {}
    for text in texts:
        classes, _, number = text.rpartition("=")
        try:
            numbers[classes or None] = float(number)
        except ValueError:
            raise click.BadParameter(f"{text!r} must be a number, or CLASS=NUMBER such as aorta=1.") from None
    return numbers


def _limit(name: str, meaning: str) -> options.Decorator:
    return click.option(name, multiple=True, metavar="N|CLASS=N", callback=_numbers_by_class, help=meaning)


@click.command()
@click.argument("source", metavar="INPUT", type=click.Path(exists=True, path_type=Path))
@options.out("A label file, or a folder in which the files keep their names.", required=True)
@click.option(
    "--atlas",
    metavar="FILE",
    help="The file that `tubule atlas` wrote, a model's fold_0/atlas.npz, or a shipped atlas's name.",
)
@click.option(
    "--bare/--named",
    default=None,
    help="Name the input from nothing, or start from its classes.  [default: bare if it is a binary mask]",
)
@click.option("--remove-unnamed", is_flag=True, help="Remove the parts of a bare mask that fit no class.")
@click.option(
    "--probabilities/--no-probabilities",
    default=True,
    help="Use the probabilities that lie beside a label file, if any do.",
)
@_limit("--min-voxels", "Without an atlas: remove a class's pieces of fewer voxels.")
@_limit("--min-volume", "Without an atlas: remove a class's pieces of less volume, in mm³ (2D: mm²).")
@_limit("--keep-largest", "Without an atlas: keep only so many pieces of a class, the largest.")
@options.overwrite
@options.as_json
@inputs.reading
@options.cohort
def command(source: Path, out: Path, as_json: bool, **given: Any) -> None:
    """Name and clean predictions, or name bare masks, from the whole tree.

    Beside each output, CASE.changes.json lists every change and the places to check. Without an atlas, only
    the islands that you describe are removed, which can hide an occlusion.

    \b
    Examples:
      tubule refine predictions -o refined --atlas atlas.npz
      tubule refine mask.nii.gz -o named.nii.gz --atlas atlas.npz
      tubule refine predictions -o cleaned --min-voxels 20 --keep-largest aorta=1
    """
    from tubule import io
    from tubule.cli.terminal import progress
    from tubule.errors import InputError
    from tubule.jobs.refine import refine_files

    result = refine_files(source, out, reading=inputs.take_reading(given), progress=progress, **given)
    if as_json:
        click.echo(io.json_text(result.to_json()))
    elif result.cases:
        _print_cases(result.cases, by_atlas=given["atlas"] is not None)
    if result.errors:
        raise InputError("\n".join(result.errors.values()))


def _print_cases(cases: dict[str, dict[str, Any]], *, by_atlas: bool) -> None:
    from tubule.cli.terminal import print_table
    from tubule.wording import number

    rows = []
    if not by_atlas:
        for name, case in cases.items():
            rows.append([name, len(case["changes"]), sum(change["voxels"] for change in case["changes"])])
        print_table(["case", "pieces removed", "voxels removed"], rows)
        return
    least_sure_first = sorted(cases.items(), key=lambda item: item[1]["expected_dice"] or 0)
    for name, case in least_sure_first:
        kinds = Counter(change["kind"] for change in case["changes"])
        counts = (sum(kinds[kind] for kind in column) for column in _COLUMNS.values())
        used = "yes" if case["probabilities"] else "no"
        rows.append([name, number(case["expected_dice"], 2), *counts, len(case["doubts"]), used])
    print_table(["case", "expected Dice", *_COLUMNS, "doubts", "probabilities"], rows)
