"""`tubule review`."""

from pathlib import Path
from typing import Any

import click

from tubule.cli import allocator, inputs, options


@click.command()
@click.argument("source", metavar="INPUT", type=click.Path(exists=True, path_type=Path))
@options.out("The folder for confirmed label maps and logs. A review there is continued.", required=True)
@click.option(
    "--images",
    type=click.Path(exists=True, path_type=Path),
    help="The scan, or a folder of scans that are named like the cases.",
)
@click.option(
    "--atlas",
    metavar="FILE|NAME",
    help="Name or refine each case first, rank the cases and offer the likeliest names.",
)
@click.option(
    "--bare/--named",
    default=None,
    help="Name the input from nothing, or start from its classes.  [default: bare if it is a binary mask]",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="For `ssh -L`.  [default: any free one]"
)
@click.option("--browser/--no-browser", default=True, help="Open the page, or only print its address.")
@inputs.reading
def command(source: Path, out: Path, **given: Any) -> None:
    """Check and correct predictions, named masks or bare masks on a page in the browser.

    Each correction is saved at once. A case's label map appears in the output folder when you confirm it.

    \b
    Examples:
      tubule review predictions -o checked --images scans --atlas atlas.npz
      tubule review masks -o checked --port 8800 --no-browser
    """
    from tubule.jobs.review import review

    def announce(address: str) -> None:
        click.echo(address)
        click.echo("The review is at this address. Press Ctrl-C to end it.", err=True)

    allocator.share_one_heap()
    result = review(source, out, reading=inputs.take_reading(given), announce=announce, **given)
    counts = result.counts
    click.echo(
        ", ".join(f"{counts[status]:,} {status}" for status in ("confirmed", "corrected", "unseen")) + "."
    )
