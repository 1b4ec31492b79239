"""Read the records that releases 0.1.0 and 0.2.0 kept of predictions, before there was a manifest."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tubule.errors import InputError
from tubule.integrations.nnunet.records import digest_files
from tubule.io import read_json, read_labels
from tubule.io.outputs import with_data_files

_NAME = ".tubule-predictions"


@dataclass(frozen=True)
class OldRecord:
    """What a case's labels came from, and the hashes of its files by role. Release 0.1.0 kept no hashes."""

    origin: dict[str, Any]
    hashes: dict[str, str] | None

    @classmethod
    def of(cls, labels: Path) -> "OldRecord | None":
        """Return the record of a label file. One that is damaged or unfinished proves nothing, and is None."""
        own = labels.parent / _NAME / f"{labels.name}.json"
        whole_folder = labels.parent / f"{_NAME}.json"
        try:
            if own.exists():
                stored = read_json(own)
                return cls(dict(stored["origin"]), dict(stored["hashes"]))
            if whole_folder.exists():
                origin = read_json(whole_folder)["files"][labels.name] | {"refining": None}
                read_labels(labels)  # That release could leave an empty file.
                return cls(origin, None)
        except (InputError, KeyError, TypeError, ValueError):
            pass
        return None

    def unchanged(self, files: Mapping[str, Path]) -> list[Path]:
        """Return those of a case's files, given by role, that are proven to be as they were predicted."""
        hashes = self.hashes or {}
        return [
            path
            for role, path in files.items()
            if role in hashes and hashes[role] == digest_files(filter(Path.is_file, with_data_files([path])))
        ]
