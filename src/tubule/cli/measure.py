"""`tubule measure`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tubule.cli import inputs, options

if TYPE_CHECKING:
    from tubule.jobs.measure import MeasuredCohort


@click.command()
@click.argument("source", metavar="INPUT", type=click.Path(exists=True, path_type=Path))
@options.out("The folder for the tables and the report.", required=True)
@click.option(
    "--image",
    type=click.Path(exists=True, path_type=Path),
    help="The scan, or a folder of scans named like the label maps. The report then straightens the vessels.",
)
@click.option(
    "--pictures",
    type=click.IntRange(min=0),
    metavar="CASES",
    help="The most cases whose surface and scan the report holds, the worst first. The others show their "
    "centrelines.  [default: as many as fit in 20 MB]",
)
@options.overwrite
@options.as_json
@options.tracing
@inputs.reading
@inputs.structures
@options.cohort
def command(source: Path, out: Path, as_json: bool, **given: Any) -> None:
    """Measure the vessels of a label map, or of each one in a folder.

    Writes classes.csv, generations.csv, branches.csv, profiles.csv (a row for each cross-section) and
    report.html.

    \b
    Examples:
      tubule measure labels -o measured
      tubule measure case.nii.gz -o measured --image ct.nii.gz --classes aorta=1+2,rest
      tubule measure case.nii.gz -o measured --ras --path -7,188,674 8,146,543
    """
    from tubule import io
    from tubule.cli.terminal import printable, progress
    from tubule.errors import InputError
    from tubule.jobs.measure import measure_files

    result = measure_files(source, out, reading=inputs.take_reading(given), progress=progress, **given)
    if as_json:
        click.echo(io.json_text(result.to_json()))
    else:
        _print_totals(result)
        click.echo(printable(f"Report: {result.report}"))
    if result.errors:
        raise InputError("\n".join(result.errors.values()))


def _print_totals(result: "MeasuredCohort") -> None:
    """Print a line for each case, and for a single case one for each class."""
    from tubule.cli.terminal import print_table
    from tubule.wording import length_text

    rows: list[list[object]] = []
    for name, classes in result.to_json()["cases"].items():
        length, volume, count = (
            sum(row[key] for row in classes.values()) for key in ("length", "volume", "branches")
        )
        rows.append([name, length_text(length, 1), length_text(volume, 1), count])
        for value, row in classes.items() if len(result.cases) == 1 else ():
            sizes = (length_text(row[key], 1) for key in ("length", "volume"))
            diameter = length_text(row["equivalent_diameter"]).replace("nan", "-")
            rows.append([f"  {value} {row['name']}", *sizes, row["branches"], diameter])
    unit = " or ".join(sorted(set(result.tables.classes["unit"]))) or "mm"
    size, diameter = (
        (f"area ({unit}^2)", "width")
        if "width" in result.tables.profiles
        else (f"volume ({unit}^3)", "diameter")
    )
    header = ["case", f"length ({unit})", size, "branches", f"mean {diameter} ({unit})"]
    print_table(header[: 4 + (len(result.cases) == 1)], rows)
