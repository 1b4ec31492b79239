"""What a run writes down about itself, and how a repeat is compared with it."""

import hashlib
import json
import platform
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tubule.errors import InputError, check_format
from tubule.io import json_text, read_json

FORMAT = 3
"""The version of the block in the plans, of run.json and of a fold's record."""

RUN_RECORD = "run.json"
_SHOWN = 6


def read_record(path: Path) -> dict[str, Any]:
    """Read a JSON file that carries a format version."""
    return check_format(read_json(path), FORMAT, path)


def versions() -> dict[str, str]:
    """Return the versions of the software that shapes a model."""
    packages = ("tubule", "nnunetv2", "batchgeneratorsv2", "torch", "numpy")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def digest_files(paths: Iterable[Path]) -> str:
    """Hash the contents of files."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def refuse_changes(before: dict[str, Any], now: dict[str, Any], *, source: object, remedy: str) -> None:
    """Raise an error that names each difference between a stored record and the one asked for now."""
    before, now = json.loads(json_text([before, now]))
    changes = list(_differences(before, now, ()))
    if changes:
        more = f"; and {len(changes) - _SHOWN} more" if len(changes) > _SHOWN else ""
        raise InputError(
            f"{source} was made with other settings or data: {'; '.join(changes[:_SHOWN])}{more}. {remedy}"
        )


def _differences(before: Any, now: Any, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _differences(before.get(key), now.get(key), (*path, key))
    elif before != now:
        name, old, new = (
            " ".join(path),
            *("not set" if value is None else json.dumps(value) for value in (before, now)),
        )
        if max(len(old), len(new)) < 60:
            yield f"{name} was {old} and is now {new}"
        else:
            yield f"{name} {'is new' if before is None else 'is gone' if now is None else 'changed'}"
