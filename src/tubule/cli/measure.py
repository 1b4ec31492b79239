"""`tubule measure`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tubule.cli import inputs, options

if TYPE_CHECKING:
    from tubule.jobs.measure import MeasuredCohort
    from tubule.measuring import Columns

_WORST = 5
"""Lesions to print. The report and the table have all."""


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

    Writes report.html, and the tables vessels.csv, lesions.csv (stenoses, aneurysms and occlusions),
    junctions.csv, dissections.csv, classes.csv, generations.csv, branches.csv and profiles.csv (a row for each
    cross-section).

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
        _print_lesions(result.tables.lesions)
        click.echo(printable(f"Report: {result.report}"))
    if result.errors:
        raise InputError("\n".join(result.errors.values()))


def _print_totals(result: "MeasuredCohort") -> None:
    """Print a line for each case, and for a single case one for each class. Each unit has a table of its own."""
    from tubule.cli.terminal import print_table
    from tubule.wording import length_text

    profiles = result.tables.profiles
    flat = set(profiles["case"][profiles["width"] > 0]) if "width" in profiles else set()
    groups: dict[tuple[str, bool], list[list[object]]] = {}
    for name, classes in result.to_json()["cases"].items():
        length, volume, count = (
            sum(row[key] for row in classes.values()) for key in ("length", "volume", "branches")
        )
        unit = next((row["unit"] for row in classes.values()), "mm")
        rows = groups.setdefault((unit, name in flat), [])
        rows.append([name, length_text(length, 1), length_text(volume, 1), count])
        for value, row in classes.items() if len(result.cases) == 1 else ():
            sizes = (length_text(row[key], 1) for key in ("length", "volume"))
            diameter = length_text(row["equivalent_diameter"]).replace("nan", "-")
            rows.append([f"  {value} {row['name']}", *sizes, row["branches"], diameter])
    for (unit, is_flat), rows in groups.items():
        size, diameter = (f"area ({unit}^2)", "width") if is_flat else (f"volume ({unit}^3)", "diameter")
        header = ["case", f"length ({unit})", size, "branches"]
        if len(result.cases) == 1:
            header.append(f"mean {diameter} ({unit})")
        print_table(header, rows)


def _print_lesions(lesions: "Columns") -> None:
    """Print the worst lesions that have no caveat, and count the rest."""
    from tubule.cli.terminal import print_table
    from tubule.wording import counted, length_text

    sound = [row for row, caveat in enumerate(lesions["caveat"]) if not caveat]
    rows = [
        [
            lesions["case"][row],
            f"{lesions['class'][row]} {lesions['name'][row]}".strip(),
            lesions["kind"][row],
            f"{lesions['percent'][row]:.0f}%",
            *(
                f"{length_text(lesions[key][row], 1)} {lesions['unit'][row]}"
                for key in ("diameter", "reference_diameter")
            ),
        ]
        for row in sorted(sound, key=lambda row: -lesions["severity"][row])[:_WORST]
    ]
    if rows:
        print_table(["case", "class", "worst lesions", "degree", "diameter", "reference"], rows)
    click.echo(
        f"{counted(len(sound), 'lesion')} without a caveat, and {len(lesions['caveat']) - len(sound):,} with one."
    )
