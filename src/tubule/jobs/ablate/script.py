"""Write the Slurm script whose tasks repeat a request, each for one job."""

import csv
import io
import os
from collections.abc import Iterable, Sequence

from tubule.execution.slurm import array_script
from tubule.io import replacing, write_json
from tubule.jobs.ablate.results import Job, claiming
from tubule.jobs.train.workspace import Workspace

_CORES = 8  # Enough to keep one GPU fed with augmented patches.


def write_script(workspace: Workspace, jobs: Sequence[Job], **repeated: Iterable[object]) -> None:
    """Write slurm.sh. `repeated` has the values of the options that only `ablate` has."""
    out, request = workspace.out, workspace.request
    source, hardware = request.source, request.hardware
    names, cores = source.names_file, hardware.threads or _CORES
    script, own_names = out / "slurm.sh", out / "names.json"
    if source.names and not names:
        names = own_names
    options = request.changes | {
        "output": out,
        "configuration": request.configuration,
        "refine" if workspace.refine else "no-refine": True,
        "test": source.test,
        "split": source.split,
        "groups": source.groups,
        "spacing": source.spacing,
        "names": names,
        "priority": source.priority,
        "resample": source.resample,
        "channels": source.channels,
        # Named, so that a node with a broken driver fails at once and does not spend a day on its CPU.
        "device": hardware.device or "cuda",
        "threads": cores,
    }
    pairs = [*options.items(), *((name, value) for name, values in repeated.items() for value in values)]
    arguments = [*filter(None, (_argument(name, value) for name, value in pairs)), "--", str(source.path)]
    text = array_script(list(map(str, jobs)), arguments, gpu=hardware.device != "cpu", cores=cores)
    files = [script, own_names] if names is own_names else [script]
    with claiming(out, files, overwrite=request.overwrite) as claim, claim.writing():
        if source.names and names is own_names:
            write_json(own_names, {"labels": {name: value for value, name in source.names.items()}})
        with replacing(script) as temporary:
            temporary.write_bytes(os.fsencode(text))  # A path need not be UTF-8.


def _argument(name: str, value: object) -> str | None:
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, list | tuple):
        csv.writer(row := io.StringIO(), lineterminator="").writerow(value)
        value = row.getvalue() if value else None
    if value is None or value is False:
        return None
    return flag if value is True else f"{flag}={value}"
