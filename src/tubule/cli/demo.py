"""`tubule demo`."""

from pathlib import Path
from typing import Any

import click

from tubule.cli import options, training_options
from tubule.cli.run import print_result
from tubule.cli.terminal import progress


@click.command()
@options.out("A new folder, or a demo to continue.", default="tubule-demo", show_default=True)
@training_options.method
@training_options.refine
@training_options.hardware
@training_options.overwrite
@options.as_json
def command(out: Path, as_json: bool, **values: Any) -> None:
    """Generate noisy scans of branching vessels, and do `tubule run --quick` on them.

    It takes a few minutes on a CPU, and downloads nothing.

    \b
    Example:
      tubule demo -o tubule-demo
    """
    from tubule.jobs.demo import demo

    print_result(demo(out, progress=progress, **values), as_json)
