"""A fold's tubule.json: what it trains on, how it went, and whether it may be continued."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from tubule.errors import InputError
from tubule.execution.threads import map_threads
from tubule.integrations.nnunet.folds import FoldFolder
from tubule.integrations.nnunet.project import training_identity
from tubule.integrations.nnunet.records import FORMAT, digest_files, read_record, refuse_changes, versions
from tubule.integrations.nnunet.settings import Settings
from tubule.integrations.nnunet.skeletons import case_files

_ACROSS_RESUMING = ("peak_memory", "pretrained_sha256")


def begin_record(trainer: Any) -> dict[str, Any]:
    """Describe a trainer's run, and refuse to mix it with a different one in the same folder."""
    folder = FoldFolder.at(Path(trainer.output_folder))
    data = Path(trainer.preprocessed_dataset_folder)
    train, validation = (sorted(map(str, cases)) for cases in trainer.do_split())
    cases = sorted({*train, *validation})
    digests = map_threads(lambda case: digest_files(case_files(data, case)), cases, trainer.threads)
    identity = training_identity(trainer.configuration_manager.configuration) | {
        "split": {"train": train, "validation": validation},
        "data": dict(zip(cases, digests, strict=True)),
    }
    record = {"format_version": FORMAT, **identity, "versions": versions(), "device": trainer.device.type}
    record |= {"steps": trainer.num_iterations_per_epoch, "peak_memory": 0}
    if not folder.begun:
        return record
    if trainer.current_epoch == 0:
        raise InputError(f"{folder.path} holds a run already. Continue it with --c, or delete that folder.")
    if folder.record.exists():
        before = read_record(folder.record)
        if before["settings"]:
            before["settings"] = asdict(Settings.stored(before["settings"]))
        remedy = "Restore them, or plan a configuration with another --name."
        refuse_changes({key: before[key] for key in identity}, identity, source=folder.path, remedy=remedy)
        record |= {key: before[key] for key in _ACROSS_RESUMING if key in before}
    return record
