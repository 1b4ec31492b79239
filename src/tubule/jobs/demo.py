"""`tubule demo`: a quick run on generated vessels."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

from tubule.errors import require
from tubule.integrations.nnunet.records import RUN_RECORD, read_record
from tubule.io.atomic import PathLike
from tubule.jobs.anatomy import write_generated
from tubule.jobs.run import Run, run
from tubule.jobs.train.run_folder import refuse_foreign
from tubule.jobs.train.workspace import DEMO_DATA
from tubule.phantoms.demo import NAMES, demo_case

_CASES = 30


def demo(out: PathLike = "tubule-demo", **options: Any) -> Run:
    """Generate the data in `out`, and do a quick run on them.

    Parameters
    ----------
    out : path
        A new folder, or a demo to continue.
    **options
        As in `tubule.run`.

    Returns
    -------
    Run
        The scores of the test cases, and where the model, the predictions and the report are.
    """
    require("nnunetv2")
    data = Path(out) / DEMO_DATA
    schedule = {"epochs": 10, "steps": 50}  # These vessels are easy.
    if data.exists() and data.with_name(RUN_RECORD).exists():
        schedule = {key: read_record(data.with_name(RUN_RECORD))["settings"][key] for key in schedule}
    else:
        refuse_foreign(Path(out), [DEMO_DATA])
        logging.getLogger("tubule").info(f"Generating {_CASES} noisy scans of branching vessels in {data}.")
        write_generated(data, {f"tree_{seed:02d}": partial(demo_case, seed) for seed in range(_CASES)}, NAMES)
    options |= {key: options.get(key) or value for key, value in schedule.items()}
    options["quick"] = True
    return run(data, out, **options)
