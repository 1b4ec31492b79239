"""A Slurm array script with one task for each job of an ablation."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

_TEMPLATE = """\
#!/bin/bash
#SBATCH --job-name=tubule-ablate
#SBATCH --array=0-{last}
{resources}
# Submit with sbatch, and give it your partition and limits: sbatch -p gpu --time=48:00:00 slurm.sh
# A task that is stopped continues when it is submitted again.
set -euo pipefail

jobs=(
{jobs}
)
cd {folder}
exec {python} -m tubule ablate --job "${{jobs[$SLURM_ARRAY_TASK_ID]}}" {arguments}
"""


def array_script(jobs: Sequence[str], arguments: Sequence[str], *, gpu: bool, cores: int) -> str:
    """Return a script that runs `tubule ablate` with these arguments, in this folder and this Python.

    Slurm has quoting rules of its own, so no text of the user's stands in a directive.
    """
    resources = [f"--cpus-per-task={cores}", "--mem=32G", "--time=24:00:00"]
    if gpu:
        resources.append("--gres=gpu:1")
    return _TEMPLATE.format(
        last=len(jobs) - 1,
        resources="\n".join(f"#SBATCH {resource}" for resource in resources),
        jobs="\n".join(f"  {shlex.quote(job)}" for job in jobs),
        folder=shlex.quote(str(Path.cwd())),
        python=shlex.quote(sys.executable),
        arguments=shlex.join(arguments),
    )
