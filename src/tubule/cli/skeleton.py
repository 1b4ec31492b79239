"""`tubule skeleton`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tubule.cli import inputs, options

if TYPE_CHECKING:
    from tubule.jobs.skeleton import SkeletonTotals

_COUNTS = ("branches", "tips", "junctions", "components", "loops")


@click.command()
@click.argument("source", metavar="INPUT", type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A file (.swc, .vtp, .graphml, .csv for the branch table or the profile of a --path, .png for a "
    "picture, or a label format for a mask), which can be repeated; or a folder for one file per case.",
)
@click.option(
    "--format",
    "formats",
    multiple=True,
    type=click.Choice(["mask", "swc", "vtp", "graphml", "csv", "png"], case_sensitive=False),
    help="What to write into an output folder; can be repeated.  [default: mask]",
)
@options.overwrite
@options.as_json
@click.option(
    "--method",
    type=click.Choice(["mpc", "paper", "lee"]),
    default="mpc",
    show_default=True,
    help="Ours, MPC-Skel as published, or Lee's thinning.",
)
@click.option(
    "--preset", type=click.Choice(["aorta", "airway"]), help="For --method paper.  [default: aorta]"
)
@options.tracing
@inputs.reading
@inputs.structures
@options.cohort
def command(source: Path, outputs: tuple[Path, ...], as_json: bool, **given: Any) -> None:
    """Find the centrelines of a label map, or of each one in a folder, and print their totals.

    A folder with a single file as its output is one label map, with a mask for each structure.

    \b
    Examples:
      tubule skeleton case.nii.gz -o centreline.vtp -o branches.csv -o picture.png
      tubule skeleton labels -o skeletons --format mask --format swc
      tubule skeleton case.nii.gz --path 60,80,20 64,70,140 -o profile.csv
    """
    from tubule import io
    from tubule.cli.terminal import progress
    from tubule.errors import InputError
    from tubule.jobs.skeleton import skeletonize_files

    result = skeletonize_files(
        source, outputs, reading=inputs.take_reading(given), progress=progress, **given
    )
    if as_json:
        click.echo(io.json_text(result.to_json()))
    elif result.cases:
        _print_totals(result.cases, by_class=len(result.cases) + len(result.errors) == 1)
    if result.errors:
        raise InputError("\n".join(result.errors.values()))


def _print_totals(cases: "dict[str, SkeletonTotals]", *, by_class: bool) -> None:
    from tubule.cli.terminal import print_table

    def cells(totals: Any) -> list[object]:
        return [f"{totals.length:.5g}", *(getattr(totals, key, "") for key in _COUNTS)]

    rows = [[name, *cells(case)] for name, case in cases.items()]
    if by_class:
        (case,) = cases.values()
        rows += [
            [f"  {value} {case.names.get(value, '')}", *cells(total)] for value, total in case.classes.items()
        ]
    units = " or ".join(sorted({case.unit for case in cases.values()}))
    print_table(["case", f"length ({units})", *_COUNTS], rows)
