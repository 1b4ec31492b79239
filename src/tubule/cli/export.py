"""`tubule export`."""

from pathlib import Path
from typing import Any

import click

from tubule.cli import inputs, options


@click.command()
@click.argument("source", metavar="INPUT", type=click.Path(exists=True, path_type=Path))
@options.out(
    "A file: .stl, .vtp, .glb or .gltf for a surface, .dcm for DICOM-SEG, or a label format such as .nii.gz or "
    ".seg.nrrd. Or a folder, with --format.",
    required=True,
)
@click.option(
    "--format", metavar="ENDING", help="What to write into an output folder, such as stl or seg.nrrd."
)
@options.classes
@click.option(
    "--image",
    type=click.Path(exists=True, path_type=Path),
    help="The DICOM series that a DICOM-SEG refers to, or a scan on whose grid to put labels. For a cohort, a "
    "folder of them, named like the cases.",
)
@click.option(
    "--caps",
    is_flag=True,
    help="For flow simulation: cut each end square to the centreline, name the caps, and list them in a table.",
)
@click.option(
    "--probabilities", is_flag=True, help="Write the probabilities that are stored with the labels."
)
@options.overwrite
@options.as_json
@inputs.reading
@inputs.structures
@options.cohort
def command(source: Path, out: Path, as_json: bool, **given: Any) -> None:
    """Write a label map, or each one in a folder, for other programs.

    Surfaces are closed and smooth, in LPS mm. Stored probabilities become an image from 0 to 1: of any vessel,
    or of the chosen classes.

    \b
    Examples:
      tubule export case.nii.gz -o tree.stl
      tubule export case.nii.gz -o aorta.vtp --classes 1+2 --caps
      tubule export case.nii.gz -o case.dcm --image ct_series
      tubule export labels -o for_slicer --format seg.nrrd
      tubule export predictions/probabilities/case.npz -o vessel.nii.gz
    """
    from tubule import io
    from tubule.cli.terminal import printable, progress
    from tubule.errors import InputError
    from tubule.jobs.export import export
    from tubule.wording import counted

    result = export(source, out, reading=inputs.take_reading(given), progress=progress, **given)
    if as_json:
        click.echo(io.json_text(result.to_json()))
    for case in () if as_json else result.cases.values():
        caps = f" ({counted(len(case.caps['id']), 'cap')})" if case.caps else ""
        click.echo(printable(", ".join(map(str, case.files)) + caps))
    if result.errors:
        raise InputError("\n".join(result.errors.values()))
